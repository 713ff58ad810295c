// Retention with concurrent readers, on a full disk, and on a file system without fsync.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { createStoreSandbox, shiftTimestamps } from '../support/store.mjs'
import { buildRewindCommand, createTmpfsSandbox, injectFaultAtEachSyscall, KILL_FAULT } from './strace.mjs'
import { MIB } from '../support/data.mjs'
import { waitUntil } from '../support/wait.mjs'
import { createSandboxWithMount, fillFileSystem } from './mounts.mjs'

/** Starts rewind and stops it with SIGSTOP at its first `syscall` on `file`. Returns a function that resumes it. */
async function startStopped(t, sandbox, syscall, file, args) {
  const tracePath = path.join(sandbox.base, 'trace')
  sandbox.command = [
    'strace',
    '-f',
    '-o',
    tracePath,
    '-P',
    file,
    '-e',
    `inject=${syscall}:signal=STOP:when=1`,
    EXECUTABLE_PATH,
  ]
  const { child, done } = sandbox.startRewind(args, { detached: true })
  sandbox.command = [EXECUTABLE_PATH]
  t.after(() => child.exitCode === null && process.kill(-child.pid, 'SIGKILL'))
  await waitUntil(() => fs.existsSync(tracePath) && fs.readFileSync(tracePath, 'utf8').includes('stopped by SIGSTOP'))
  return () => {
    process.kill(-child.pid, 'SIGCONT')
    return done
  }
}

for (const args of [['doctor'], ['list', '--all'], ['diff', '3'], ['export', '3', '../exported'], ['blame', 'file']]) {
  test(`${args[0]} reports no damage when retention removes turns after it read the history`, async (t) => {
    const sandbox = createStoreSandbox(t)
    for (let turn = 1; turn <= 4; turn++)
      sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFile('file', `version ${turn}`))
    sandbox.writeConfig({ maxRetainedTurns: 1 })
    const resume = await startStopped(t, sandbox, 'close', path.join(sandbox.store, 'history'), args)
    assert.equal(sandbox.runJson('gc').removedTurns, 3)
    const { status, stdout, stderr } = await resume()
    // A plan pins no packs, so its patch is unreadable.
    if (args[0] === 'diff') assert.match(stderr, /retention/)
    else assert.equal(status, 0, stdout + stderr)
    assert.doesNotMatch(stdout + stderr, /damaged/)
  })
}

test("the maintenance process holds its lock from the start, and none of its caller's descriptors", async (t) => {
  const sandbox = createStoreSandbox(t, { file: 'first' })
  sandbox.runSuccessfully('save')
  shiftTimestamps(sandbox, 2)
  // The stopped strace keeps no descriptor 3 of its own: the shell opens it.
  const [tracePath, inheritedPath] = ['trace', 'leaked'].map((name) => path.join(sandbox.base, name))
  sandbox.command = [
    'strace',
    '-f',
    '-o',
    tracePath,
    '-e',
    'trace=setsid',
    '-e',
    'inject=setsid:signal=STOP',
    'sh',
    '-c',
    `exec "$0" save 3>'${inheritedPath}'`,
    EXECUTABLE_PATH,
  ]
  const { done } = sandbox.startRewind([])
  const findStoppedPid = () =>
    fs.existsSync(tracePath) && fs.readFileSync(tracePath, 'utf8').match(/^(\d+) +--- stopped by SIGSTOP/m)?.[1]
  await waitUntil(findStoppedPid)
  const descriptorDirectory = `/proc/${findStoppedPid()}/fd`
  const targets = fs
    .readdirSync(descriptorDirectory)
    .map((name) => fs.readlinkSync(path.join(descriptorDirectory, name)))
  const lock = path.join(sandbox.store, 'upkeep.lock')
  const lockStatus = sandbox.runProgram(['flock', '--nonblock', lock, 'true']).status
  process.kill(Number(findStoppedPid()), 'SIGCONT')
  await done
  assert.deepEqual([targets, lockStatus], [[lock, '/dev/null', '/dev/null'], 1])
})

test('a store works on a file system that rejects fsync', (t) => {
  const sandbox = createStoreSandbox(t, { file: 'first' })
  sandbox.command = ['strace', '-f', '-o', '/dev/null', '-e', 'inject=fsync,fdatasync:error=EINVAL', EXECUTABLE_PATH]
  sandbox.runSuccessfully('save')
  sandbox.writeFile('file', 'second')
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('forget', 'other', '-y')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(sandbox.readFile('file'), 'first')
})

test('on a full disk, gc removes the only copy of a deleted file only after confirmation', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=20m')
  sandbox.writeConfig({ retentionBytes: MIB })
  sandbox.writeFile('document', randomBytes(4 * MIB))
  sandbox.recordTurn('delete', () => fs.rmSync(sandbox.resolvePath('document')))
  sandbox.recordTurn('later', () => sandbox.writeFile('file', 'text'))
  assert.deepEqual(sandbox.runJson('gc', '-y').removedVersions, 0)
  fillFileSystem(sandbox.home, MIB / 2)
  const unconfirmedRun = sandbox.runRewind(['gc'])
  assert.equal(unconfirmedRun.status, 2)
  assert.match(unconfirmedRun.stdout, /disk is nearly full.*: document\n.*Add -y/)
  assert.equal(sandbox.runRewind(['show', '2:document']).status, 0)
  assert.match(sandbox.runSuccessfully('gc', '-y'), /disk is nearly full.*: document\n.*1 large file version/)
  sandbox.runSuccessfully('save')
})

test('a kill while retention prunes missed events preserves those of the retained turns', (t) => {
  const sandbox = createTmpfsSandbox(t, { file: 'first' })
  sandbox.runSuccessfully('save')
  sandbox.writeConfig({ unknownKey: true })
  for (const prompt of ['dropped', 'retained']) sandbox.runHook('UserPromptSubmit', { prompt })
  sandbox.writeConfig({ maxRetainedTurns: 1 })
  const listMissedLabels = () =>
    sandbox
      .runJson('list')
      .checkpoints.filter((row) => !row.protected)
      .map((row) => row.label)
  const select = (calls) => calls.filter((call) => call.text.includes('/missed'))
  injectFaultAtEachSyscall(
    t,
    sandbox,
    buildRewindCommand('gc'),
    [KILL_FAULT],
    () => {
      assert.equal(listMissedLabels()[0], 'retained')
      sandbox.runSuccessfully('gc')
      assert.deepEqual(
        [listMissedLabels(), fs.readdirSync(path.join(sandbox.store, 'missed'))],
        [['retained'], ['events']],
      )
    },
    { select },
  )
})
