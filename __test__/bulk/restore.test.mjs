// Restores, exports and shows large files, large ignored directories and ignored logs.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'

const VIDEO = randomBytes(17 << 20)
/** One more than the number of files from which an ignored directory is bulk data. */
const FILE_COUNT = 10_001

const readBytes = (sandbox, name) => fs.readFileSync(sandbox.resolvePath(name))

/** `save` waits for the bulk data, so the prompt's checkpoint finds it stored. */
function recordScript(sandbox, script) {
  sandbox.runSuccessfully('save')
  sandbox.recordTurn('run the task', () => sandbox.runShell(script))
}

const CREATE_DATABASE_SQL = `pragma journal_mode = wal; create table items (data);
  insert into items values (randomblob(17 << 20)); pragma wal_checkpoint(truncate); insert into items values ('last')`

/** With `keepsWal`, the last transaction stays in the WAL of `app.db`, as while a program has it open. */
function executeSql(sandbox, sql, { keepsWal = false, ...options } = {}) {
  const result = sandbox.runProgram(
    ['sqlite3', 'app.db', `.dbconfig no_ckpt_on_close ${Number(keepsWal)}`, sql],
    options,
  )
  assert.equal(result.status, 0, result.stderr)
  return result.stdout
}

function countRows(sandbox, options) {
  const output = executeSql(sandbox, 'pragma integrity_check; select count(*) from items', options)
  return Number(output.match(/^ok\n(\d+)$/m)[1])
}

test('a truncated large file is listed, shown, exported and restored, and undo brings back what it replaced', (t) => {
  const sandbox = createSandbox(t, { 'media/video.mp4': VIDEO })
  recordScript(sandbox, 'truncate -s 100 media/video.mp4')
  assert.equal(sandbox.runJson('list').checkpoints[0].changed, 1)
  assert.ok(sandbox.runRewind(['show', '1:media/video.mp4'], { encoding: 'buffer' }).stdout.equals(VIDEO))
  sandbox.runSuccessfully('export', '1', '../exported')
  assert.ok(fs.readFileSync(path.join(sandbox.base, 'exported/media/video.mp4')).equals(VIDEO))
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.ok(readBytes(sandbox, 'media/video.mp4').equals(VIDEO))
  sandbox.runSuccessfully('undo', '-y')

  for (const selector of ['1', '1.1']) {
    sandbox.runSuccessfully('restore', selector, '-y')
    assert.ok(readBytes(sandbox, 'media/video.mp4').equals(VIDEO))
    assert.deepEqual(sandbox.runJson('restore', selector, '-y').changes, [])
    sandbox.runSuccessfully('undo', '-y')
    assert.ok(readBytes(sandbox, 'media/video.mp4').equals(VIDEO.subarray(0, 100)))
  }
})

test('a restore backs up the large file that it overwrites, and keeps a newer one', (t) => {
  const sandbox = createSandbox(t, { 'video.mp4': VIDEO })
  recordScript(sandbox, 'cp video.mp4 copy.mp4')
  const modified = Buffer.from(VIDEO).fill(0, 0, 100)
  sandbox.writeFile('video.mp4', modified)
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.ok(readBytes(sandbox, 'video.mp4').equals(VIDEO) && readBytes(sandbox, 'copy.mp4').equals(VIDEO))
  sandbox.runSuccessfully('undo', '-y')
  assert.ok(readBytes(sandbox, 'video.mp4').equals(modified))
})

test('a large ignored directory is restored whole or by path, and its newer files are kept', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'data/\n' })
  for (let index = 0; index < FILE_COUNT; index++) sandbox.writeFile(`data/${index % 10}/${index}`, `${index}`)
  const databaseOptions = { cwd: sandbox.resolvePath('data') }
  executeSql(sandbox, 'pragma journal_mode = wal; create table items (data)', { keepsWal: false, ...databaseOptions })
  const expected = snapshotDirectory(sandbox.resolvePath('data'))
  recordScript(sandbox, 'rm data/1/1; echo edited > data/2/2; echo new > data/2/new; echo new > data/new')
  const [row] = sandbox.runJson('list').checkpoints
  assert.deepEqual([row.changed, row.added, row.deleted], [1, 1, 0])
  for (const command of [['revert'], ['restore', '--keep-mine']]) {
    const { status, left } = sandbox.runJson(...command, '1', '-y')
    assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['data']])
    assert.deepEqual(['data/1/1', 'data/2/2'].map(sandbox.readFile, sandbox), ['1', 'edited\n'])
    sandbox.runSuccessfully('undo', '-y')
  }
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'data/1/1')
  assert.deepEqual(['data/1/1', 'data/2/2'].map(sandbox.readFile, sandbox), ['1', 'edited\n'])
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(['data/2/2', 'data/2/new', 'data/new'].map(sandbox.readFile, sandbox), ['2', 'new\n', 'new\n'])
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('data/2/2'), 'edited\n')

  executeSql(sandbox, "insert into items values ('newer')", { keepsWal: true, ...databaseOptions })
  assert.equal(sandbox.runJson('restore', '1', '-y').left[0].reason, 'database')
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'data/app.db')
  assert.equal(countRows(sandbox, databaseOptions), 0)

  fs.rmSync(sandbox.resolvePath('data'), { recursive: true })
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(snapshotDirectory(sandbox.resolvePath('data')), expected)
})

test('a log is restored only if it is missing or was truncated', (t) => {
  const names = ['deleted.log', 'truncated.log', 'appended.log']
  const sandbox = createSandbox(t, { '.gitignore': '*.log\n' })
  for (const name of names) sandbox.writeFile(name, 'one\n')
  recordScript(sandbox, 'rm deleted.log; : > truncated.log; echo two >> appended.log; echo new > new.log')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual([...names, 'new.log'].map(sandbox.readFile, sandbox), ['one\n', 'one\n', 'one\ntwo\n', 'new\n'])
})

test('a replaced large database is restored with the rows in its WAL', (t) => {
  const sandbox = createSandbox(t)
  executeSql(sandbox, CREATE_DATABASE_SQL, { keepsWal: true })
  recordScript(sandbox, 'rm app.db*; echo replaced > app.db')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(countRows(sandbox), 2)
})

test('a large database that may be in use is restored only when it is named, and without its newer WAL', (t) => {
  const sandbox = createSandbox(t)
  executeSql(sandbox, CREATE_DATABASE_SQL, { keepsWal: false })
  recordScript(sandbox, 'true')
  executeSql(sandbox, "insert into items values ('newer')", { keepsWal: true })
  const { status, left } = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual([status, left.map((entry) => entry.reason)], [3, ['database']])
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'app.db')
  assert.equal(countRows(sandbox), 2)
})

test('a changed large file that was not saved is named', (t) => {
  const sandbox = createSandbox(t, { 'deleted.mp4': VIDEO, 'truncated.mp4': VIDEO, 'unchanged.mp4': VIDEO })
  sandbox.writeConfig({ maxBulkBytes: 1 << 20 })
  recordScript(sandbox, 'rm deleted.mp4; truncate -s -1 truncated.mp4')
  const { status, left } = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['deleted.mp4', 'truncated.mp4']])
})
