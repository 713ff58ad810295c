// Runs random changes, saves, hooks, restores and gc, kills some commands and watchers, and compares the files with snapshots.
// Usage: npm run soak -- [seed] [operations]. One operation in ten is a kill.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSeededRandom } from '../support/sandbox.mjs'
import { applyRandomMutation } from '../support/random-mutation.mjs'
import { assertOldOrNew, isStagingPath, readRecords } from '../support/store.mjs'
import { listWatcherPids } from '../support/watcher.mjs'
import { buildRewindCommand, createTmpfsSandbox, KILL_FAULT, RENAMEAT2_UNSUPPORTED, traceSyscalls } from './strace.mjs'

const [seed = 1, operations = 10_000] = process.argv.slice(2).map(Number)
/** System calls at which to inject SIGKILL, each with its approximate count in one restore. */
const KILL_POINTS = [
  ['write', 12],
  ['fsync', 20],
  ['renameat2', 5],
  ['renameat2', 2],
  ['unlinkat', 4],
  ['openat', 90],
  ['close', 70],
]
const MAX_TRACKED_CHECKPOINTS = 25

test(`${operations} operations from seed ${seed} lose no data`, (t) => {
  const [sandbox, random] = [createTmpfsSandbox(t), createSeededRandom(seed)]
  sandbox.writeConfig({ maxRetainedTurns: 200, watch: 'always' })
  const checkpoints = []
  const counts = { operations: 0, changes: 0, commands: 0, kills: 0, interruptedRestores: 0, watchedHooks: 0 }
  const trackCheckpoint = (checkpoint) => checkpoints.push(checkpoint) > MAX_TRACKED_CHECKPOINTS && checkpoints.shift()
  const runCommand = (args, shouldKill) => {
    const [call, maxIndex] = random.pick(KILL_POINTS)
    const isPortable = shouldKill && call !== 'renameat2' && random() < 0.2
    const injections = [
      `${call}:${KILL_FAULT}:when=${1 + random.below(maxIndex)}`,
      ...(isPortable ? [RENAMEAT2_UNSUPPORTED] : []),
    ]
    const result = shouldKill
      ? traceSyscalls(sandbox, buildRewindCommand(...args), { injections, calls: [] })
      : sandbox.runProgram(buildRewindCommand(...args))
    const wasKilled = shouldKill && result.log.includes('killed by SIGKILL')
    counts.kills += Number(wasKilled)
    if (!wasKilled) assert.equal(result.status, 0, result.stdout + result.stderr)
    return wasKilled ? null : JSON.parse(result.stdout)
  }

  const runSave = (shouldKill) => {
    const saved = runCommand(['save'], shouldKill)
    if (saved) trackCheckpoint({ id: saved.id, files: sandbox.takeSnapshot() })
  }
  const runToolHook = (shouldKill) => {
    const watcherPids = listWatcherPids(sandbox)
    if (shouldKill && random() < 0.2) for (const pid of watcherPids) process.kill(pid, 'SIGKILL')
    else counts.watchedHooks += watcherPids.length
    if (random() < 0.2) assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'soak' })?.systemMessage, undefined)
    applyRandomMutation(sandbox.root, random)
    assert.equal(sandbox.runHook('PreToolUse', { tool_name: 'Bash', tool_input: { command: './script' } }), null)
    // Retention may drop a tool's checkpoint, so it is checked at once and isn't tracked.
    const { id } = readRecords(`${sandbox.store}/history`).at(-1)
    assert.deepEqual(sandbox.runJson('restore', id, '--dry-run').changes, [])
  }
  const runGc = (shouldKill) => runCommand(['gc'], shouldKill)
  const runRestore = (shouldKill) => {
    const [before, target] = [sandbox.takeSnapshot(), random.pick(checkpoints)]
    const outcome = runCommand(['restore', target.id, '-y'], shouldKill)
    if (outcome) {
      assert.deepEqual(sandbox.takeSnapshot(), target.files)
      if (!outcome.id) return
      trackCheckpoint({ id: outcome.id, files: before })
      if (random() < 0.3) {
        sandbox.runSuccessfully('undo', '-y')
        assert.deepEqual(sandbox.takeSnapshot(), before)
      }
      return
    }
    sandbox.runSuccessfully('save')
    assertOldOrNew(sandbox.takeSnapshot(), before, target.files)
    assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [])
    const isInterrupted = () =>
      sandbox.runJson('list', '-n', '1').warnings.some((warning) => warning.includes('interrupted'))
    if (!isInterrupted()) return
    counts.interruptedRestores++
    const [command, files] = random.pick([
      ['undo', before],
      ['redo', target.files],
    ])
    if (!runCommand([command, '-y'], random() < 0.3))
      sandbox.runSuccessfully(...(isInterrupted() ? [command, '-y'] : ['save']))
    assert.deepEqual(sandbox.takeSnapshot(), files)
  }

  runSave(false)
  for (; counts.operations < operations || counts.kills < operations / 10; counts.operations++) {
    const shouldKill = counts.kills < counts.operations / 10 && random() < 0.5
    if (!shouldKill && random() < 0.8) {
      counts.changes++
      applyRandomMutation(sandbox.root, random)
    } else {
      counts.commands++
      const commands = [runSave, runSave, runSave, runRestore, runRestore, runRestore, runRestore, runGc]
      random.pick([...commands, runToolHook, runToolHook, runToolHook])(shouldKill)
    }
    if (counts.operations % 1000 === 999) {
      sandbox.assertHealthy()
      console.error(counts.operations + 1, 'operations')
    }
  }
  for (const checkpoint of checkpoints) sandbox.assertRestores(checkpoint)
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
  assert.ok(counts.watchedHooks > 0)
  assert.notEqual(sandbox.runJson('status').watcher, 'disabled')
  t.diagnostic(JSON.stringify(counts))
})
