// The process that stores pending bulk data: killed, on a full disk, and with reflinks.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'
import {
  QUEUED_FILE_BYTES,
  assertBulkFile,
  readHistory,
  readLastRecord,
  recordPrompt,
  suspendBulkProcess,
  waitForBulkProcess,
} from '../support/bulk-capture.mjs'
import { MIB } from '../support/data.mjs'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { StoreSandbox } from '../support/store.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'
import { createSandboxWithMount } from './mounts.mjs'
import { KILL_FAULT, createTmpfsSandbox, traceSyscalls } from './strace.mjs'

const RENAME_CALLS = ['rename', 'renameat', 'renameat2']
const submitPrompt = (sandbox) => sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })

test('after the background process is killed at any rename, the next prompt completes its checkpoint', async (t) => {
  const video = Buffer.concat([randomBytes(MIB), Buffer.alloc(QUEUED_FILE_BYTES)])
  const sandbox = createTmpfsSandbox(t, { 'main.txt': 'main' })
  sandbox.runSuccessfully('save')
  sandbox.writeFile('video.mp4', video)
  waitUntilCacheable(sandbox)
  // With bulk.lock held, the hook queues its job and starts no process.
  const [store, backup] = [sandbox.store, path.join(sandbox.base, 'backup')]
  const lockPath = path.join(store, 'bulk.lock')
  sandbox.runProgram(['flock', lockPath, EXECUTABLE_PATH, 'hook', 'codex'], {
    input: sandbox.buildPayload('UserPromptSubmit', { prompt: 'prompt' }),
  })
  sandbox.runShell(`cp -a ${store} ${backup}`)
  const runProcess = (injections) => {
    sandbox.runShell(`rm -rf ${store}; cp -a ${backup} ${store}`)
    const lock = fs.openSync(lockPath, 'r')
    const argv = [EXECUTABLE_PATH, 'store-pending', sandbox.rewindHome, store, sandbox.root]
    const result = traceSyscalls(sandbox, argv, { injections, calls: RENAME_CALLS, stdio: [lock, 'pipe', 'pipe'] })
    fs.closeSync(lock)
    return result
  }
  const { calls } = runProcess([])
  assert.ok(calls.length >= 8, `only ${calls.length} renames`)
  for (const { name, when } of calls) {
    assert.match(runProcess([`${name}:${KILL_FAULT}:when=${when}`]).log, /killed by SIGKILL/)
    recordPrompt(sandbox)
    assertBulkFile(sandbox, readHistory(sandbox)[1], 'video.mp4', video)
    assert.equal(sandbox.runJson('status').pendingBytes, 0)
    sandbox.assertGitFsckPasses()
  }
})

test('unchanged bulk data is not opened by any hook', (t) => {
  const sandbox = createTmpfsSandbox(t, { 'video.mp4': Buffer.alloc(QUEUED_FILE_BYTES), '.gitignore': '*.log' })
  sandbox.writeFile('server.log', 'started')
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  for (const event of ['UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'Stop']) {
    const input = sandbox.buildPayload(event, { prompt: 'prompt', tool_name: 'Bash', tool_input: { command: 'sh a' } })
    const { log } = traceSyscalls(sandbox, [EXECUTABLE_PATH, 'hook', 'codex'], { calls: ['open', 'openat'], input })
    assert.match(log, /history/)
    assert.doesNotMatch(log, event.includes('Tool') ? /video\.mp4|server\.log|bulk-/ : /video\.mp4|server\.log/)
  }
})

test('data whose listing times out in a hook is listed by the background process', (t) => {
  const sandbox = createTmpfsSandbox(t, { '.gitignore': '*.log', 'a.log': 'first', 'b.log': 'second' })
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  sandbox.writeFile('b.log', 'replaced')
  // Delays each read of the index beyond the listing's timeout. strace waits for the background process.
  const strace = ['strace', '-fo', '../calls', '-P', path.join(sandbox.store, 'bulk-cache')]
  sandbox.runProgram([...strace, '-e', 'inject=openat:delay_exit=400000', EXECUTABLE_PATH, 'hook', 'codex'], {
    input: sandbox.buildPayload('UserPromptSubmit', { prompt: 'prompt' }),
  })
  const record = readLastRecord(sandbox)
  assert.ok(record.commit, 'the record was not rewritten')
  assertBulkFile(sandbox, record, 'a.log', 'first')
  assertBulkFile(sandbox, record, 'b.log', 'replaced')
})

for (const [isSavedBefore, script] of [
  [true, 'rm data/1/1'],
  [true, 'rm -r data'],
  [false, 'rm data/1/1'],
]) {
  test(`"${script}" before a late listing is ${isSavedBefore ? 'restored' : 'reported'}`, async (t) => {
    const sandbox = createTmpfsSandbox(t, { '.gitignore': 'data/' })
    for (let index = 0; index <= 10_000; index++) sandbox.writeFile(`data/${index % 100}/${index}`, `${index}`)
    waitUntilCacheable(sandbox)
    if (!isSavedBefore) sandbox.writeConfig({ captureIgnored: false })
    sandbox.runSuccessfully('save')
    sandbox.writeConfig({})
    await suspendBulkProcess(sandbox, () => {
      // `-b execve` detaches from the background process.
      const strace = ['strace', '-fo', '../calls', '-b', 'execve', '-P', path.join(sandbox.store, 'bulk-cache')]
      sandbox.runProgram([...strace, '-e', 'inject=openat:delay_exit=400000', EXECUTABLE_PATH, 'hook', 'codex'], {
        input: sandbox.buildPayload('UserPromptSubmit', { prompt: 'prompt' }),
      })
      sandbox.runShell(script)
    })
    waitForBulkProcess(sandbox)
    const { status, left } = sandbox.runJson('restore', '1', '-y')
    if (isSavedBefore) assert.deepEqual([status, sandbox.readFile('data/1/1')], [0, '1'])
    else assert.ok(status === 3 && left.some((entry) => entry.path === 'data/1/*'), JSON.stringify(left))
  })
}

test('bulk data that does not fit on the disk is reported, and checkpoints continue', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=24m')
  sandbox.writeConfig({ maxTotalBytes: 1024 * MIB })
  sandbox.writeFiles({ 'video.mp4': randomBytes(QUEUED_FILE_BYTES), 'main.txt': 'main' })
  recordPrompt(sandbox)
  sandbox.writeFile('main.txt', 'edited')
  assert.match(submitPrompt(sandbox).systemMessage, /weren't saved\. The disk has too little free space/)
  waitForBulkProcess(sandbox)
  assert.equal(sandbox.runGitInStore('cat-file', 'blob', `${readLastRecord(sandbox).tree}:main.txt`), 'edited')
})

test('with reflinks, a file that is truncated right after the prompt is stored', async (t) => {
  const outer = new StoreSandbox()
  t.after(() => {
    outer.runProgram(['umount', '--lazy', outer.root], { cwd: '/' })
    outer.removeDirectory()
  })
  const mount = 'truncate -s 512M image && mkfs.btrfs -q image && mount -o loop image project'
  if (outer.runProgram(['sh', '-c', mount], { cwd: outer.base }).status !== 0) return t.skip("can't mount btrfs")
  const [sandbox, video] = [new StoreSandbox({ parentDirectory: outer.root }), randomBytes(QUEUED_FILE_BYTES)]
  sandbox.runSuccessfully('save')
  sandbox.writeFile('video.mp4', video)
  await suspendBulkProcess(sandbox, () => {
    submitPrompt(sandbox)
    sandbox.writeFile('video.mp4', '')
  })
  waitForBulkProcess(sandbox)
  assertBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4', video)
  assert.ok(!fs.existsSync(path.join(sandbox.store, 'bulk-queue')))
})
