// Searches in a history of 1,000 turns of 10 steps, beside `git log` on the same trees.
//
// HISTORY_TURNS=<count> changes the number of turns, to compare the growth of time and memory.

import fs from 'node:fs'
import path from 'node:path'
import { Project } from '../npm/index.js'
import { CLI_COMMAND, Fixture, NATIVE_COMMAND, NODE_COMMAND, measureMedians } from './fixture.mjs'
import { TREES } from './trees.mjs'

const TURN_COUNT = Number(process.env.HISTORY_TURNS ?? 1000)
const STEP_COUNT = 10
const NEEDLE = 'needle_of_the_search'

/** Records edits in two sessions. Every tenth turn deletes a file. Returns the first deleted path. */
async function recordHistory(fixture) {
  const project = await Project.open(fixture.root, { home: fixture.home })
  const deletedPaths = fixture.files.splice(1000, Math.ceil(TURN_COUNT / 10))
  for (let turn = 0; turn < TURN_COUNT; turn++) {
    const recordEvent = (event, fields) => project.record({ event, host: 'bench', session: `s${turn % 2}`, ...fields })
    await recordEvent('prompt', { prompt: `prompt-${turn}: fix the failing test, and explain the cause` })
    for (let step = 0; step < STEP_COUNT; step++) {
      await recordEvent('tool-start', { tool: 'Bash', command: `make step-${step}` })
      fixture.editFiles()
      if (step === 0 && turn % 10 === 0) fs.rmSync(path.join(fixture.root, deletedPaths[turn / 10]))
      if (step === 0 && turn === TURN_COUNT >> 1) fs.appendFileSync(path.join(fixture.root, fixture.files[0]), NEEDLE)
      await recordEvent('tool-end', { tool: 'Bash' })
    }
    await recordEvent('turn-end')
  }
  fixture.waitUntilIdle()
  return deletedPaths[0]
}

/** Copies the store's objects to the shadow repository, with one commit for each distinct tree, and packs them. */
function createGitHistory(fixture) {
  const { store } = JSON.parse(fixture.runShell(`${NATIVE_COMMAND} status --json`))
  const lines = fs.readFileSync(path.join(store, 'history'), 'utf8').trim().split('\n')
  const trees = lines.map((line) => JSON.parse(line.slice(9)).tree).filter(Boolean)
  const commits = trees
    .filter((tree, index) => tree !== trees[index - 1])
    .map(
      (tree, index) =>
        `commit refs/heads/main\ncommitter b <b@example.com> ${index} +0000\ndata 0\nM 040000 ${tree} ""\n`,
    )
  fixture.resetGit()
  fs.cpSync(path.join(store, 'objects/pack'), path.join(fixture.baseDirectory, 'shadow/objects/pack'), {
    recursive: true,
  })
  fixture.runShell('git --git-dir ../shadow fast-import --quiet', commits.join('\n'))
  fixture.runShadowGit('git gc -q')
  return `${lines.length} records, ${commits.length} trees`
}

export async function benchmarkHistory(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'history', TREES.medium)
  fixture.resetRewind()
  const deletedPath = await recordHistory(fixture)
  const description = createGitHistory(fixture)
  const baselines = {
    scan: () => fixture.runHook('PostToolUse'),
    node: () => fixture.runShell(`exec ${NODE_COMMAND} -e 0`),
  }
  printRow(fixture, 'baselines', await measureMedians(9, baselines), description)
  for (const [label, args, expectedText, gitScript] of [
    ['list', 'list', `prompt-${TURN_COUNT - 1}:`],
    ['list --deleted', 'list --deleted', deletedPath.slice(2), 'git log --diff-filter=D --name-only main'],
    ['list --grep', 'list --grep prompt-7', ' prompt-7'],
    ['list --grep --json', 'list --grep prompt-7 --json', '"prompt-7'],
    ['list -S', `list -S ${NEEDLE}`, `prompt-${TURN_COUNT >> 1}:`, `git log -S ${NEEDLE} main`],
    ['restore -- PATH', `restore --dry-run -- ${deletedPath}`, deletedPath.slice(2)],
  ]) {
    const output = fixture.runShell(`exec /usr/bin/time -f %M -o ../memory ${NATIVE_COMMAND} ${args}`)
    if (!output.includes(expectedText)) throw new Error(`rewind ${args} didn't print ${expectedText}:\n${output}`)
    const memoryMb = Math.round(fs.readFileSync(path.join(fixture.baseDirectory, 'memory'), 'utf8') / 1024)
    const times = await measureMedians(gitScript ? 5 : 9, {
      native: () => fixture.runShell(`exec ${NATIVE_COMMAND} ${args}`),
      cli: () => fixture.runShell(`exec ${CLI_COMMAND} ${args}`),
      git: gitScript && (() => fixture.runShadowGit(gitScript)),
    })
    printRow(fixture, label, times, `memory ${memoryMb} MB`)
  }
  return fixture
}
