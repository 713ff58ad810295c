// Random changes and watcher faults, after which each hinted checkpoint must equal a full scan.
// WATCHER_SEEDS=100 runs more seeds.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { applyRandomMutation } from '../support/random-mutation.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'
import { waitUntilSync } from '../support/wait.mjs'
import {
  assertHookMatchesFullScan,
  createWatchedSandbox,
  listWatcherPids,
  signalWatcher,
  waitUntilHinted,
} from '../support/watcher.mjs'

const SEED_COUNT = Number(process.env.WATCHER_SEEDS ?? 3)
const STEP_COUNT = 80
const QUEUE_CAPACITY = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'))
const DIRECTORIES = ['src', 'src/lib', 'src/lib/deep', 'src/build', 'dist', 'dist/js', 'node_modules/pkg', 'venv/bin']
const FILE_NAMES = ['one.txt', 'two.txt', 'run.log']
const IGNORE_RULES = ['', 'dist', 'build\n*.log', 'lib', '*.txt\n!one.txt', '!dist', '!node_modules', 'deep/']

/** The changes that `applyRandomMutation` doesn't make. Each takes paths from a small set, so that they collide. */
function listMutations(sandbox, random) {
  const pickDirectory = () => {
    const directory = `tree/${random.pick(DIRECTORIES)}`
    fs.mkdirSync(sandbox.resolvePath(directory), { recursive: true })
    return directory
  }
  const writeFile = (name = `${pickDirectory()}/${random.pick(FILE_NAMES)}`) => {
    sandbox.writeFile(name, String(random()))
    return name
  }
  const renamePath = (from, to) => fs.renameSync(sandbox.resolvePath(from), sandbox.resolvePath(to))
  const removePath = (name) => fs.rmSync(sandbox.resolvePath(name), { recursive: true, force: true })
  return [
    () => writeFile(),
    () => writeFile(),
    () => removePath(pickDirectory()),
    function saveAtomically() {
      const directory = pickDirectory()
      renamePath(writeFile(`${directory}/.swap`), `${directory}/${random.pick(FILE_NAMES)}`)
    },
    function swapWithOutsideDirectory() {
      const directory = pickDirectory()
      fs.mkdirSync(sandbox.resolvePath('../outside'), { recursive: true })
      renamePath(directory, '../moved')
      renamePath('../outside', directory)
      renamePath('../moved', '../outside')
    },
    function renameDirectory() {
      renamePath(pickDirectory(), 'tree/renamed')
      const target = pickDirectory()
      removePath(target)
      renamePath('tree/renamed', target)
    },
    function editIgnoreRules() {
      const name = `${random.pick(['tree', pickDirectory()])}/${random.pick(['.gitignore', '.rewindignore'])}`
      sandbox.writeFile(name, random.pick(IGNORE_RULES))
    },
    function toggleMarker() {
      const marker = `${random.pick(['tree/venv', path.dirname(pickDirectory())])}/pyvenv.cfg`
      return sandbox.hasPath(marker) ? removePath(marker) : writeFile(marker)
    },
    () => sandbox.runGit('add', '-f', '--', writeFile()),
    () => sandbox.runGit('rm', '-rqf', '--cached', '--ignore-unmatch', '--', pickDirectory()),
    function writeThroughHardLink() {
      const original = writeFile()
      const link = `${pickDirectory()}/link`
      removePath(link)
      fs.linkSync(sandbox.resolvePath(original), sandbox.resolvePath(link))
      // If only an excluded directory has the link, one scan must see the link count first.
      assertHookMatchesFullScan(sandbox)
      writeFile(link)
    },
  ]
}

/** Faults, each of which applies `applyMutation` while the watcher `pid` can't read its events. */
function listFaults(sandbox, applyMutation) {
  const runWhileStopped = (pid, action) => {
    signalWatcher(pid, 'SIGSTOP')
    try {
      action()
    } finally {
      signalWatcher(pid, 'SIGCONT')
    }
  }
  return {
    kill(pid) {
      applyMutation()
      signalWatcher(pid, 'SIGKILL')
      applyMutation()
    },
    delayEvents: (pid) => runWhileStopped(pid, () => [1, 2, 3, 4].forEach(applyMutation)),
    stopDuringHook(pid) {
      runWhileStopped(pid, () => (applyMutation(), assertHookMatchesFullScan(sandbox), applyMutation()))
      waitUntilSync(() => !listWatcherPids(sandbox).includes(pid))
    },
    overflowQueue: (pid) =>
      runWhileStopped(pid, () => {
        // The kernel merges equal consecutive events, so two files alternate.
        const descriptors = ['burst-0', 'burst-1'].map((name) => fs.openSync(sandbox.resolvePath(name), 'w'))
        for (let index = 0; index <= QUEUE_CAPACITY; index++) fs.writeSync(descriptors[index % 2], 'x', 0)
        descriptors.forEach((descriptor) => fs.closeSync(descriptor))
        for (let count = 0; count < 4; count++) applyMutation()
      }),
  }
}

for (let seed = 1; seed <= SEED_COUNT; seed++) {
  test(`hinted checkpoints equal full scans, from seed ${seed}`, (t) => {
    const [sandbox, random] = [createWatchedSandbox(t, { 'random/file': '' }), createSeededRandom(seed)]
    sandbox.runGit('init', '-q')
    const mutations = listMutations(sandbox, random)
    const mutateFiles = () => applyRandomMutation(sandbox.resolvePath('random'), random)
    const applyMutation = () => (random() < 0.3 ? mutateFiles : random.pick(mutations))()
    // The last mutation runs a hook, which a fault must control.
    const mutateWithoutHook = () => random.pick([mutateFiles, ...mutations.slice(0, -1)])()
    const faults = Object.values(listFaults(sandbox, mutateWithoutHook))
    assertHookMatchesFullScan(sandbox, 'UserPromptSubmit')
    let hintedCount = 0
    for (let step = 1; step <= STEP_COUNT; step++) {
      if (step % 10 === 0) faults[(step / 10) % faults.length](waitUntilHinted(sandbox))
      else for (let count = random.below(4); count >= 0; count--) applyMutation()
      const event = random() < 0.1 ? 'UserPromptSubmit' : 'PostToolUse'
      hintedCount += Number(!assertHookMatchesFullScan(sandbox, event, `step ${step}`).isFullScan)
    }
    assert.ok(hintedCount > STEP_COUNT / 4, `only ${hintedCount} of ${STEP_COUNT} checkpoints used a hint`)
    sandbox.assertHealthy()
  })
}
