// Times rewind against shadow git, jj and the bare system calls. docs/performance.md describes the method.
//
//   npm run bench [-- small medium linux huge wide deep binaries ignores history commands diffs capsule api transcripts bulk external turn scaling hosts]
//
// REWIND_BASELINE=<path of another native executable> adds that build to the checkpoint and restore rows as `baseline`.

import { spawn } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { Project } from '../npm/index.js'
import { benchmarkBulkData } from './bulk.mjs'
import { benchmarkExternalPaths } from './external.mjs'
import { benchmarkTranscripts } from './transcripts.mjs'
import {
  BASELINE_COMMAND,
  CLI_COMMAND,
  Fixture,
  NATIVE_COMMAND,
  NODE_COMMAND,
  buildFloor,
  hasJj,
  measureMedians,
  sleepSync,
} from './fixture.mjs'
import { benchmarkHosts } from './hosts.mjs'
import { benchmarkHistory } from './history.mjs'
import { TREES } from './trees.mjs'
import { benchmarkHookScaling, benchmarkTurn } from './turn.mjs'

const tempDirectory = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'rewind-bench-')))
const FLOOR_COMMAND = buildFloor()
const REWIND_CANDIDATES = ['hook', 'native', 'cli', 'api']

function printRow(fixture, label, times, note = '') {
  const formatMs = (value) => value.toFixed(value < 20 ? 2 : 0)
  const cells = Object.entries(times).map(([name, time]) => {
    const peers = ['git', 'jj'].filter((peer) => REWIND_CANDIDATES.includes(name) && times[peer])
    if (name === 'hook' && times.baseline) peers.unshift('baseline')
    // A regression is usually a few percent, so the baseline ratio has two decimals.
    const formatRatio = (peer) => `${(times[peer] / time).toFixed(peer === 'baseline' ? 2 : 1)}x ${peer}`
    const ratios = peers.map(formatRatio).join(', ')
    return `${name} ${formatMs(time)}${ratios && ` (${ratios})`}`
  })
  console.log(`${fixture.name.padEnd(9)}${label.padEnd(25)}${cells.join('  ')}  ${note}`.trimEnd())
}

const openProject = (fixture) => Project.open(fixture.root, { home: fixture.home })
const formatDiskUsage = (fixture, directory) => `${fixture.runShell(`du -sm ${directory}`).split('\t')[0]} MB`

async function benchmarkFirstCheckpoint(fixture) {
  const withSetup = (reset, run) => ({ before: () => (reset(), fixture.waitUntilIdle()), run })
  const times = await measureMedians(fixture.files.length > 40_000 || fixture.name === 'binaries' ? 1 : 5, {
    jj:
      hasJj &&
      withSetup(
        () => fixture.resetJj(),
        () => fixture.runShell('exec jj util snapshot 2>&1'),
      ),
    git: withSetup(
      () => fixture.resetGit(),
      () => fixture.createGitCheckpoint(),
    ),
    baseline:
      BASELINE_COMMAND &&
      withSetup(
        () => fixture.resetRewind(fixture.baselineHome),
        () => fixture.runBaselineHook('UserPromptSubmit'),
      ),
    hook: withSetup(
      () => fixture.resetRewind(),
      () => fixture.runHook('UserPromptSubmit'),
    ),
  })
  fixture.resetRewind()
  fixture.runHook('UserPromptSubmit', { prefix: '/usr/bin/time -f %M -o ../memory' })
  fixture.waitUntilIdle()
  const peakMemoryMb = Math.round(fs.readFileSync(path.join(fixture.baseDirectory, 'memory'), 'utf8') / 1024)
  const sizes = `store ${formatDiskUsage(fixture, '../rewind')}, git's ${formatDiskUsage(fixture, '../shadow')}`
  printRow(fixture, 'first checkpoint', times, `${fixture.files.length} files, memory ${peakMemoryMb} MB, ${sizes}`)
}

async function benchmarkIncrementalCheckpoints(fixture) {
  const project = await openProject(fixture)
  const candidates = {
    hook: () => fixture.runHook(),
    baseline: BASELINE_COMMAND && (() => fixture.runBaselineHook()),
    cli: () => fixture.runShell(`exec ${CLI_COMMAND} save`),
    api: () => project.save(),
    git: () => fixture.createGitCheckpoint(),
    jj: hasJj && (() => fixture.runShell('exec jj util snapshot 2>&1')),
  }
  fixture.writeNameList()
  const lowerBounds = {
    floor: () => fixture.runShell(`exec ${FLOOR_COMMAND} ../names`),
    node: () => fixture.runShell(`exec ${NODE_COMMAND} -e 0`),
  }
  // Git rehashes a file until its index is at least one second newer than the file.
  sleepSync(1100)
  await measureMedians(2, candidates)
  printRow(fixture, 'nothing changed', await measureMedians(fixture.runCount, { ...candidates, ...lowerBounds }))
  const oneFileTimes = {}
  for (const [name, run] of Object.entries(candidates).filter(([, run]) => run)) {
    // An untimed run first saves the previous candidate's edits, so that each timed run sees one changed file.
    await run()
    fixture.waitUntilIdle()
    Object.assign(
      oneFileTimes,
      await measureMedians(fixture.runCount, { [name]: { before: () => (fixture.editFiles(), sleepSync(30)), run } }),
    )
  }
  printRow(fixture, 'one file changed', oneFileTimes)
}

async function benchmarkRestore(fixture, label, modifyFiles) {
  const project = await openProject(fixture)
  let target
  const withSetup = (saveCheckpoint, run) => ({
    before: async () => ((target = await saveCheckpoint()), modifyFiles(), fixture.waitUntilIdle()),
    run,
  })
  const withRewindSetup = (run) => withSetup(async () => (await project.save()).id, run)
  const runBaseline = (args) => fixture.runShell(`REWIND_HOME=${fixture.baselineHome} exec ${BASELINE_COMMAND} ${args}`)
  const getJjCommitId = () => fixture.runShell('jj log --no-graph -r @ -T commit_id 2>/dev/null')
  const times = await measureMedians(Math.min(fixture.runCount, 7), {
    native: withRewindSetup(() => fixture.runShell(`exec ${NATIVE_COMMAND} restore ${target} -y`)),
    cli: withRewindSetup(() => fixture.runShell(`exec ${CLI_COMMAND} restore ${target} -y`)),
    api: withRewindSetup(async () => project.apply(await project.planRestore(target))),
    baseline:
      BASELINE_COMMAND &&
      withSetup(
        () => JSON.parse(runBaseline('save --json')).id,
        () => runBaseline(`restore ${target} -y`),
      ),
    git: withSetup(
      () => fixture.createGitCheckpoint(),
      () => fixture.runShadowGit(`git add -A -f; git write-tree; git read-tree --reset -u ${target}`),
    ),
    jj: hasJj && withSetup(getJjCommitId, () => fixture.runShell(`exec jj restore --from ${target} 2>&1`)),
  })
  printRow(fixture, label, times)
}

/** Throws unless a restore reproduces every path, mode and checksum of the tree. */
function verifyRestore(fixture) {
  const listingScript =
    "find . -name .jj -o -printf '%p %y %m %l\\n' | sort | cksum; find . -type f -print0 | sort -z | xargs -0 cksum | cksum"
  const { id } = JSON.parse(fixture.runShell(`${NATIVE_COMMAND} save --json`))
  const expectedListing = fixture.runShell(listingScript)
  fixture.editFiles(100)
  fixture.runShell(
    `rm -r ${fixture.directoryToDelete}; chmod -R go= .; mkdir new; touch new/file; ${NATIVE_COMMAND} restore ${id} -y`,
  )
  if (fixture.runShell(listingScript) !== expectedListing)
    throw new Error(`${fixture.name}: the restored tree differs from the original`)
  console.log(`${fixture.name.padEnd(9)}modified and restored: every path, mode and checksum is equal`)
}

async function benchmarkTree(name) {
  const fixture = new Fixture(tempDirectory, name, TREES[name])
  // These rows time a full scan. The `turn` and `scaling` suites time the watcher.
  fixture.config = { watch: false }
  await benchmarkFirstCheckpoint(fixture)
  if (fixture.directoryToDelete) verifyRestore(fixture)
  await benchmarkIncrementalCheckpoints(fixture)
  const count = Math.min(100, Math.ceil(fixture.files.length / 10))
  await benchmarkRestore(fixture, `restore ${count} files`, () => fixture.editFiles(count))
  if (fixture.directoryToDelete) {
    const fileCount = fixture.runShell(`find ${fixture.directoryToDelete} -type f | wc -l`).trim()
    await benchmarkRestore(fixture, `restore ${fileCount} deleted`, () =>
      fixture.runShell(`rm -r ${fixture.directoryToDelete}`),
    )
  }
  return fixture
}

/** Measures the time until the picker has drawn the newest prompt. */
function measureFirstScreen(fixture, command, prompt) {
  const start = performance.now()
  const script = `stty cols 120 rows 40; exec ${command}`
  const child = spawn('script', ['-qec', script, '/dev/null'], {
    cwd: fixture.root,
    env: { ...fixture.env, TERM: 'xterm' },
  })
  let [screen, ms] = ['', undefined]
  child.stdout.on('data', (chunk) => {
    if (ms === undefined && (screen += chunk).includes(prompt)) {
      ms = performance.now() - start
      child.stdin.write('q')
    }
  })
  return new Promise((resolve) => child.on('close', () => resolve({ ms })))
}

/** Measures the maximum event loop delay during each kind of call, and memory and descriptor use after 10,000 calls. */
async function benchmarkApi() {
  const fixture = new Fixture(tempDirectory, 'api', TREES.medium)
  const project = await openProject(fixture)
  const { id } = await project.save()
  const measureMaxDelay = (call) => async () => {
    const delays = monitorEventLoopDelay({ resolution: 1 })
    delays.enable()
    await sleep(5)
    await call()
    await sleep(5)
    delays.disable()
    return { ms: delays.max / 1e6 }
  }
  const restoreAll = async () => {
    const plan = await project.planRestore(id)
    await plan.diff()
    await project.apply(plan)
  }
  const maxDelays = await measureMedians(5, {
    idle: measureMaxDelay(() => sleep(100)),
    save: measureMaxDelay(() => project.save()),
    'restore-all': { before: () => fixture.runShell('rm -r ./*'), run: measureMaxDelay(restoreAll) },
  })
  printRow(fixture, 'longest loop stall', maxDelays)

  const smallProject = await openProject(new Fixture(tempDirectory, 'calls', TREES.small))
  const measureResourceUsage = async (calls) => {
    for (let count = 0; count < calls; count++)
      await (count % 2 ? smallProject.status() : smallProject.record({ event: 'session-start' }))
    return `${process.memoryUsage.rss() >> 20} MB and ${fs.readdirSync('/dev/fd').length} descriptors`
  }
  console.log(
    `${fixture.name.padEnd(9)}${await measureResourceUsage(2000)} after 2,000 calls; ${await measureResourceUsage(10_000)} after 10,000 more`,
  )
  return fixture
}

async function benchmarkCommands() {
  const fixture = new Fixture(tempDirectory, 'commands', TREES.medium)
  fixture.resetRewind()
  fixture.resetGit()
  const project = await openProject(fixture)
  const editedPath = 'perf/builtin-stat.c'
  const lines = fs.readFileSync(path.join(fixture.root, editedPath), 'utf8').split('\n')
  fixture.runShadowGit('git add -A -f; git commit -qm start')
  for (let turn = 0; turn < 1000; turn++) {
    const recordEvent = (event) => project.record({ event, host: 'bench', session: 'bench', prompt: `prompt-${turn}` })
    await recordEvent('prompt')
    await recordEvent('tool-start')
    lines[turn * 2] += ` // turn ${turn}`
    fs.writeFileSync(path.join(fixture.root, editedPath), lines.join('\n'))
    fixture.editFiles()
    await recordEvent('tool-end')
    await recordEvent('turn-end')
    fixture.runShadowGit('git commit -qam turn')
  }
  fixture.runShadowGit('git gc -q')
  fixture.waitUntilIdle()
  const createCandidates = (args, api, gitScript) => ({
    native: () => fixture.runShell(`exec ${NATIVE_COMMAND} ${args}`),
    cli: () => fixture.runShell(`exec ${CLI_COMMAND} ${args}`),
    api,
    git: gitScript && (() => fixture.runShadowGit(gitScript)),
  })
  printRow(
    fixture,
    'baselines',
    await measureMedians(20, {
      hook: () => fixture.runHook('PostToolUse'),
      node: () => fixture.runShell(`exec ${NODE_COMMAND} -e 0`),
    }),
  )
  printRow(
    fixture,
    'list',
    await measureMedians(
      20,
      createCandidates('list', () => project.list({ limit: 50 })),
    ),
  )
  printRow(
    fixture,
    'diff 3',
    await measureMedians(
      20,
      createCandidates('diff 3', async () => (await project.planRestore('3')).diff()),
    ),
  )
  printRow(
    fixture,
    'status',
    await measureMedians(
      20,
      createCandidates('status', () => project.status()),
    ),
  )
  const createPickerCandidate = (program) => () => measureFirstScreen(fixture, program, 'prompt-999')
  printRow(
    fixture,
    'picker',
    await measureMedians(10, {
      native: createPickerCandidate(NATIVE_COMMAND),
      cli: createPickerCandidate(CLI_COMMAND),
    }),
  )
  printRow(
    fixture,
    'blame',
    await measureMedians(
      5,
      createCandidates(`blame ${editedPath}`, () => project.blame(editedPath), `git blame ${editedPath}`),
    ),
  )
  const revertCandidates = createCandidates(
    'revert 500 -y',
    async () => project.apply(await project.planRevert('500')),
    'git revert -n HEAD~499',
  )
  const resetWorktree = () => (
    fixture.runShadowGit('git reset -q --hard'),
    fixture.runHook('PostToolUse'),
    fixture.waitUntilIdle()
  )
  printRow(
    fixture,
    'revert 500',
    await measureMedians(
      7,
      Object.fromEntries(Object.entries(revertCandidates).map(([name, run]) => [name, { before: resetWorktree, run }])),
    ),
  )

  const [fresh, old] = ['fresh', 'old'].map((name) => new Fixture(tempDirectory, name, TREES.small))
  for (let count = 0; count < 5000; count++) {
    old.editFiles()
    old.runHook(count % 10 ? 'PreToolUse' : 'UserPromptSubmit')
  }
  old.waitUntilIdle()
  const createHookCandidate = (hookFixture) => ({
    before: () => (hookFixture.editFiles(), sleepSync(5)),
    run: () => hookFixture.runHook(),
  })
  printRow(
    fixture,
    'hook after 5,000',
    await measureMedians(100, { fresh: createHookCandidate(fresh), old: createHookCandidate(old) }),
  )
  return fixture
}

/** Measures `diff` after editing every tenth file, and after deleting all files. */
async function benchmarkDiffs() {
  const fixture = new Fixture(tempDirectory, 'diffs', TREES.medium)
  fixture.resetRewind()
  fixture.resetGit()
  const project = await openProject(fixture)
  const [{ id }, commit] = [await project.save(), fixture.createGitCheckpoint()]
  for (const [label, modifyFiles] of [
    ['edited', () => fixture.editFiles(600)],
    ['deleted', () => fixture.runShell('rm -r ./*')],
  ]) {
    modifyFiles()
    fixture.runHook()
    fixture.createGitCheckpoint()
    for (const [format, color, renderPlan] of [
      ['patch', 'never', (plan) => plan.patch()],
      ['coloured', 'always', (plan) => plan.diff({ color: true })],
    ]) {
      const args = `diff ${id} --color=${color} >/dev/null`
      const times = await measureMedians(7, {
        native: () => fixture.runShell(`exec ${NATIVE_COMMAND} ${args}`),
        cli: () => fixture.runShell(`exec ${CLI_COMMAND} ${args}`),
        api: async () => renderPlan(await project.planRestore(id)),
        git: () =>
          fixture.runShadowGit(`git add -A -f; git diff -R --cached --binary --color=${color} ${commit} >/dev/null`),
      })
      printRow(fixture, `${label}, ${format}`, times)
    }
  }
  return fixture
}

async function benchmarkCapsule() {
  const fixture = new Fixture(tempDirectory, 'capsule', TREES.linux)
  fixture.runShell(
    'git init -q; git config gc.auto 0; git add -A -f; git commit -qm start; sleep 1.1; git status >/dev/null',
  )
  fixture.files = fixture.files.filter((file) => file.endsWith('.c'))
  fixture.editFiles(20)
  const project = await openProject(fixture)
  const saveCandidates = {
    native: () => fixture.runShell(`exec ${NATIVE_COMMAND} capsule save`),
    cli: () => fixture.runShell(`exec ${CLI_COMMAND} capsule save`),
  }
  const runGitDiff = () => fixture.runShell('exec git diff --binary > ../patch')
  printRow(
    fixture,
    'capsule save',
    await measureMedians(15, { ...saveCandidates, api: () => project.saveCapsule(), git: runGitDiff }),
  )
  const { name } = await project.saveCapsule()
  const withSetup = (run) => ({
    before: () => (fixture.runShell('git checkout -q .; git apply ../patch'), fixture.waitUntilIdle()),
    run,
  })
  const times = await measureMedians(7, {
    native: withSetup(() => fixture.runShell(`exec ${NATIVE_COMMAND} capsule restore ${name} -y`)),
    cli: withSetup(() => fixture.runShell(`exec ${CLI_COMMAND} capsule restore ${name} -y`)),
    api: withSetup(async () => project.apply(await project.planCapsule(name))),
    git: withSetup(() => fixture.runShell('exec git apply -R ../patch')),
  })
  printRow(fixture, 'capsule restore', times)
  return fixture
}

const suites = {
  ...Object.fromEntries(Object.keys(TREES).map((name) => [name, () => benchmarkTree(name)])),
  commands: benchmarkCommands,
  history: () => benchmarkHistory(tempDirectory, printRow),
  diffs: benchmarkDiffs,
  capsule: benchmarkCapsule,
  api: benchmarkApi,
  turn: () => benchmarkTurn(tempDirectory, printRow),
  scaling: () => benchmarkHookScaling(tempDirectory, printRow),
  hosts: () => benchmarkHosts(tempDirectory, printRow),
  external: () => benchmarkExternalPaths(tempDirectory, printRow),
  transcripts: () => benchmarkTranscripts(tempDirectory, printRow),
  bulk: () => benchmarkBulkData(tempDirectory, printRow),
}
const requestedSuites = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(suites)
console.log(
  `${os.cpus().length} x ${os.cpus()[0].model}, ${os.type()} ${os.release()}, Node ${process.version}. Medians in ms.`,
)
try {
  for (const name of requestedSuites) {
    if (!suites[name]) throw new Error(`Unknown suite ${name}; expected one of ${Object.keys(suites).join(', ')}.`)
    const fixture = await suites[name]()
    fixture.waitUntilIdle()
    fs.rmSync(fixture.baseDirectory, { recursive: true })
  }
} finally {
  fs.rmSync(tempDirectory, { recursive: true, force: true, maxRetries: 5 })
}
