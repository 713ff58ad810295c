// Terminating a worker thread cancels its jobs, but may leave a callback queued forever. That window is too short
// to hit reliably, so these tests block the event loop and abort the job explicitly.

import assert from 'node:assert/strict'
import test from 'node:test'

import { runHost, writeHostProgram } from '../support/host-process.mjs'
import { createSandbox } from '../support/sandbox.mjs'

/** Aborts the call `jobSource` while it holds `lockName`, and asserts that it releases the lock and changes no file. */
function assertAbortReleasesLock(t, lockName, jobSource) {
  const sandbox = createSandbox(t, { f: 'v0' })
  sandbox.recordTurn('change it', () => sandbox.writeFile('f', 'v1'))
  const host = writeHostProgram(
    sandbox,
    `
    const lockPath = (await project.status()).store + '/${lockName}'
    // Node has no flock(2). 5 is LOCK_SH | LOCK_NB.
    const probeScript = 'open(my $lock, "<", $ARGV[0]) or exit; flock($lock, 5) or print "held"'
    const isLockHeld = () => execFileSync('perl', ['-e', probeScript, lockPath], { encoding: 'utf8' }) === 'held'
    const [{ id }] = await project.list()
    const controller = new AbortController()
    const { signal } = controller
    const result = ${jobSource}
    // An idle worker that holds the lock is waiting for the callback.
    waitUntilSync(() => isLockHeld() && (process.platform !== 'linux' || isIdle(listWorkerPids()[0])))
    controller.abort()
    waitUntilSync(() => !isLockHeld())
    await assert.rejects(result, { code: 'ABORTED' })`,
  )
  runHost(sandbox, host)
  assert.equal(sandbox.readFile('f'), 'v1')
}

test('abort ends a bisect while its test callback is pending', (t) => {
  assertAbortReleasesLock(t, 'bisect.lock', 'project.bisect(() => false, { signal })')
})

test('abort releases the store lock while the mayWrite callback is pending', (t) => {
  const buildToolCall = (confirm) =>
    `native.callAddon((handle) => native.addon.callPiTool(handle, () => !signal.aborted),
      { dir: '.', session: 's', request: { tool: 'restore', checkpoint: id, confirm: ${confirm} } }, { signal })`
  assertAbortReleasesLock(t, 'lock', `(await ${buildToolCall(false)}, ${buildToolCall(true)})`)
})
