// Finds and controls a sandbox's watcher processes, and compares hinted checkpoints with full scans.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { EXECUTABLE_PATH } from './sandbox.mjs'
import { createStoreSandbox, readRecords } from './store.mjs'
import { waitUntilSync } from './wait.mjs'

/** A directory that tests don't change, so that only a full scan opens it. */
const UNCHANGED_DIRECTORY = 'unchanged-directory'
const TOOL_CALL = { tool_name: 'Bash', tool_input: { command: './script' }, tool_use_id: 'call' }

/** The ids of the live watcher processes whose arguments are in `sandbox`. */
export function listWatcherPids(sandbox) {
  const isWatcher = (pid) => {
    try {
      const [, command, home] = fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')
      return command === 'watch-project' && home.startsWith(`${sandbox.base}/`)
    } catch {
      return false
    }
  }
  return fs
    .readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name) && isWatcher(name))
    .map(Number)
}

export const readProcessStatus = (pid, field) =>
  fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(new RegExp(`^${field}:\\s*(\\S+)`, 'm'))[1]

export function signalWatcher(pid, signal) {
  process.kill(pid, signal)
  if (signal === 'SIGSTOP') waitUntilSync(() => readProcessStatus(pid, 'State') === 'T')
}

/** The root tree of the last record in the only store of `rewindHome`. */
export function readLastTree(rewindHome) {
  const projects = path.join(rewindHome, 'projects')
  const [store] = fs.readdirSync(projects)
  return readRecords(path.join(projects, store, 'history')).at(-1).tree
}

/**
 * Runs a hook, and returns its `reply`, its `statCount` and whether it was a `isFullScan`. It runs on one core, so
 * that the walk stays on the traced thread.
 */
export function traceHook(sandbox, event = 'PostToolUse', fields = TOOL_CALL) {
  const logPath = path.join(sandbox.base, 'hook.log')
  const core = readProcessStatus('self', 'Cpus_allowed_list').match(/\d+/)[0]
  const prefix = ['taskset', '-c', core, 'strace', '-qq', '-o', logPath, '-e', 'trace=openat,%%stat']
  const input = sandbox.buildPayload(event, fields)
  const result = sandbox.runProgram([...prefix, EXECUTABLE_PATH, 'hook', 'codex'], { input })
  assert.equal(result.status, 0, result.stderr)
  const log = fs.readFileSync(logPath, 'latin1')
  return {
    reply: result.stdout,
    statCount: log.match(/^\w*stat\w*\(/gm).length,
    isFullScan: log.includes(`"${UNCHANGED_DIRECTORY}"`),
  }
}

/** Runs tool hooks until one uses a hint, and returns the watcher's process id. */
export function waitUntilHinted(sandbox) {
  waitUntilSync(() => !traceHook(sandbox).isFullScan && listWatcherPids(sandbox).length === 1)
  return listWatcherPids(sandbox)[0]
}

/** Runs the hook, then the same hook on a second store that has no watcher, and compares their trees. */
export function assertHookMatchesFullScan(sandbox, event = 'PostToolUse', message = undefined) {
  const fields = { ...TOOL_CALL, prompt: 'prompt' }
  const trace = traceHook(sandbox, event, fields)
  const referenceHome = path.join(sandbox.base, 'reference')
  fs.mkdirSync(referenceHome, { recursive: true })
  fs.writeFileSync(path.join(referenceHome, 'config.json'), JSON.stringify({ ...sandbox.config, watch: false }))
  sandbox.runHook(event, fields, { env: { REWIND_HOME: referenceHome } })
  assert.match(readLastTree(referenceHome), /^[0-9a-f]{40}$/)
  assert.equal(readLastTree(sandbox.rewindHome), readLastTree(referenceHome), message)
  assert.doesNotMatch(trace.reply, /watcher|protected/, message)
  return trace
}

/** A sandbox on tmpfs that has a watcher at any size. The test fails if a watcher outlives it. */
export function createWatchedSandbox(t, files = {}, config = {}) {
  const allFiles = { [`${UNCHANGED_DIRECTORY}/file`]: 'unchanged', ...files }
  const sandbox = createStoreSandbox(t, allFiles, { parentDirectory: '/dev/shm' })
  t.after(() => {
    try {
      waitUntilSync(() => listWatcherPids(sandbox).length === 0, 20_000)
    } finally {
      for (const pid of listWatcherPids(sandbox)) process.kill(pid, 'SIGKILL')
    }
  })
  sandbox.config = { watch: 'always', hookTimeoutSeconds: 60, ...config }
  sandbox.writeConfig(sandbox.config)
  return sandbox
}
