// What checkpoints store of large files, large ignored directories and ignored logs, and when.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'
import {
  INLINE_FILE_BYTES,
  QUEUED_FILE_BYTES,
  assertBulkFile,
  getBulkTree,
  readBulkFile,
  readHistory,
  readLastRecord,
  recordPrompt,
  suspendBulkProcess,
  waitForBulkProcess,
} from '../support/bulk-capture.mjs'
import { MIB } from '../support/data.mjs'
import { createStoreSandbox, findFilesContainingSample, listPackFiles } from '../support/store.mjs'

const TOOL_CALL = { tool_name: 'Bash', tool_input: { command: 'sh task.sh' }, tool_use_id: 'call' }

/** Creates a sandbox whose store exists, and has no bulk data yet. */
function createProject(t, files = {}) {
  const sandbox = createStoreSandbox(t, { 'main.txt': 'main', '.gitignore': 'data/\n*.log\n' })
  sandbox.runSuccessfully('save')
  sandbox.writeFiles(files)
  return sandbox
}

function writeLargeDirectory(sandbox) {
  for (let index = 0; index <= 10_000; index++)
    sandbox.writeFile(`data/rows/${index % 20}/${index}`, `row ${index % 7}`)
}

const listSkipped = (sandbox) => sandbox.runJson('status').skipped.map(({ path, reason }) => `${path} ${reason}`)

test('save stores large files and ignored logs, and reports nothing as skipped or pending', (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'media/video.mp4': video, 'server.log': 'started\n' })
  assert.equal(sandbox.runJson('status').pendingBytes, video.length + 8)
  assert.match(sandbox.runSuccessfully('status'), /Pending +25/)
  const { skipped, warnings, files } = sandbox.runJson('save')
  assert.deepEqual({ skipped, warnings, files }, { skipped: [], warnings: [], files: 4 })
  assertBulkFile(sandbox, readLastRecord(sandbox), 'media/video.mp4', video)
  assertBulkFile(sandbox, readLastRecord(sandbox), 'server.log', 'started\n')
  assert.deepEqual([sandbox.runJson('status').pendingBytes, listSkipped(sandbox)], [0, []])
  sandbox.assertGitFsckPasses()
  sandbox.assertHealthy()
})

test('run stores bulk data before its command starts', (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'video.mp4': video })
  sandbox.runSuccessfully('run', '--', 'sh', '-c', ': > video.mp4')
  assertBulkFile(sandbox, readHistory(sandbox).at(-2), 'video.mp4', video)
})

test('a large ignored directory is stored without its dependencies, exclusions and forgotten paths', (t) => {
  const omitted = ['node_modules/a', 'build/a', 'env/a', 'private.iso', 'rows/local', 'forgotten', '.git/HEAD']
  const sandbox = createProject(t, {
    ...Object.fromEntries(omitted.map((name) => [`data/${name}`, 'omitted'])),
    'data/env/pyvenv.cfg': '',
    'data/import.log': 'imported',
    'data/rows/.rewindignore': 'local\n',
    '.rewindignore': '*.iso\n',
  })
  writeLargeDirectory(sandbox)
  fs.symlinkSync('rows', sandbox.resolvePath('data/link'))
  sandbox.runSuccessfully('forget', 'data/forgotten', '-y')
  const record = recordPrompt(sandbox)
  const names = sandbox.runGitInStore('ls-tree', '-r', '--name-only', getBulkTree(record)).split('\n')
  assert.equal(names.filter((name) => /^data\/rows\/\d+\/\d+$/.test(name)).length, 10_001)
  for (const name of omitted) assert.ok(!names.includes(`data/${name}`), name)
  assertBulkFile(sandbox, record, 'data/rows/3/9983', `row ${9983 % 7}`)
  assertBulkFile(sandbox, record, 'data/import.log', 'imported')
  assertBulkFile(sandbox, record, 'data/link', 'rows')
  assert.equal(sandbox.runJson('status').pendingBytes, 0)
  assert.ok(listSkipped(sandbox).includes('data/node_modules generated'))
  sandbox.assertGitFsckPasses()
})

test('tool hooks store no bulk data, and a turn end does', (t) => {
  const sandbox = createProject(t)
  recordPrompt(sandbox)
  const video = randomBytes(INLINE_FILE_BYTES)
  sandbox.writeFiles({ 'video.mp4': video, 'server.log': 'started' })
  assert.equal(sandbox.runHook('PreToolUse', TOOL_CALL), null)
  assert.equal(sandbox.runHook('PostToolUse', TOOL_CALL), null)
  assert.deepEqual(findFilesContainingSample(sandbox.store, video), [])
  sandbox.runHook('Stop')
  waitForBulkProcess(sandbox)
  assertBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4', video)
})

test('a step names a large version that existed only between tool calls', (t) => {
  const sandbox = createProject(t, { 'server.log': 'started' })
  sandbox.recordTurn('prompt', [
    () => sandbox.writeFile('video.mp4', Buffer.alloc(INLINE_FILE_BYTES)),
    () => sandbox.writeFile('video.mp4', ''),
  ])
  const { status, stdout } = sandbox.runRewind(['restore', '1.2', '-y'])
  assert.equal(status, 3)
  assert.match(stdout, /video\.mp4: changed.*bulk data that wasn't stored/)
})

test('hooks continue while data is pending, and each checkpoint gets it afterwards', async (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'video.mp4': video })
  await suspendBulkProcess(sandbox, () => {
    sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
    sandbox.runHook('Stop')
    assert.equal(readBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4'), null)
    assert.equal(sandbox.runJson('status').pendingBytes, video.length)
  })
  waitForBulkProcess(sandbox)
  for (const record of readHistory(sandbox).slice(1)) assertBulkFile(sandbox, record, 'video.mp4', video)
  assert.equal(sandbox.runJson('status').pendingBytes, 0)
  assert.ok(!fs.existsSync(path.join(sandbox.store, 'bulk-queue')))
  sandbox.runGitInStore('gc', '--quiet', '--prune=now')
  assertBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4', video)
  sandbox.assertHealthy()
})

test('a file that changes before it is stored is not attached, even with its old size and mtime', async (t) => {
  const sandbox = createProject(t, { 'video.mp4': randomBytes(QUEUED_FILE_BYTES) })
  await suspendBulkProcess(sandbox, () => {
    sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
    // Without the clone that some file systems permit.
    fs.rmSync(path.join(sandbox.store, 'bulk-queue/clones'), { recursive: true, force: true })
    sandbox.runShell(
      'touch -r video.mp4 ../times; printf x | dd of=video.mp4 conv=notrunc; touch -r ../times video.mp4',
    )
  })
  waitForBulkProcess(sandbox)
  assert.equal(readBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4'), null)
  assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'next' }).systemMessage, /video\.mp4 changed while/)
  waitForBulkProcess(sandbox)
})

test('data that a session start stored is in the first prompt at once, also after gc', (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'video.mp4': video })
  sandbox.runHook('SessionStart')
  waitForBulkProcess(sandbox)
  sandbox.runSuccessfully('gc')
  assert.equal(sandbox.runJson('status').pendingBytes, 0)
  const packCount = listPackFiles(sandbox).length
  return suspendBulkProcess(sandbox, () => {
    sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
    assertBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4', video)
    assert.ok(listPackFiles(sandbox).length <= packCount + 2)
  })
})

test('content whose packs were deleted is stored again', (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'video.mp4': video })
  sandbox.runHook('SessionStart')
  waitForBulkProcess(sandbox)
  sandbox.runSuccessfully('gc')
  sandbox.runGitInStore('gc', '--quiet', '--prune=now')
  assert.equal(sandbox.runJson('status').pendingBytes, video.length)
  assertBulkFile(sandbox, recordPrompt(sandbox), 'video.mp4', video)
})

test('forget erases pending data, which the background process then does not store', (t) => {
  const video = randomBytes(QUEUED_FILE_BYTES)
  const sandbox = createProject(t, { 'video.mp4': video })
  sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  sandbox.runSuccessfully('forget', 'video.mp4', '-y')
  recordPrompt(sandbox)
  assert.deepEqual(findFilesContainingSample(sandbox.store, video), [])
  sandbox.assertHealthy()
})

test('data over maxBulkBytes is named once, and smaller data is still stored', (t) => {
  const sandbox = createProject(t, { 'video.mp4': Buffer.alloc(INLINE_FILE_BYTES), 'server.log': 'started' })
  sandbox.writeConfig({ maxBulkBytes: MIB })
  const submitPrompt = () => sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  assert.match(submitPrompt().systemMessage, /video\.mp4 isn't saved \(over maxBulkBytes\)/)
  assert.equal(submitPrompt(), null)
  waitForBulkProcess(sandbox)
  assertBulkFile(sandbox, readLastRecord(sandbox), 'server.log', 'started')
  assert.equal(readBulkFile(sandbox, readLastRecord(sandbox), 'video.mp4'), null)
  assert.deepEqual([sandbox.runJson('status').pendingBytes, listSkipped(sandbox)], [0, ['video.mp4 over-bulk-limit']])
})

test('maxFileBytes and captureIgnored apply to bulk data', (t) => {
  const sandbox = createProject(t, { 'video.mp4': Buffer.alloc(INLINE_FILE_BYTES), 'server.log': 'x'.repeat(200) })
  sandbox.writeConfig({ maxFileBytes: 100 })
  assert.deepEqual(listSkipped(sandbox), ['server.log oversize', 'video.mp4 oversize'])
  assert.equal(readBulkFile(sandbox, recordPrompt(sandbox), 'server.log'), null)
  sandbox.writeConfig({ captureIgnored: false })
  assert.deepEqual(listSkipped(sandbox), ['server.log ignored'])
})

test('a failure to queue bulk data is reported, and the files are saved', (t) => {
  const sandbox = createProject(t, { 'video.mp4': Buffer.alloc(QUEUED_FILE_BYTES), 'main.txt': 'edited' })
  fs.writeFileSync(path.join(sandbox.store, 'bulk-queue'), '')
  assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' }).systemMessage, /large files.* weren't saved/)
  assert.equal(sandbox.runGitInStore('cat-file', 'blob', `${readLastRecord(sandbox).tree}:main.txt`), 'edited')
})
