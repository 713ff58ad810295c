// A SQLite database is stored consistently while another process commits to it.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { randomInt } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'
import { assertBulkFile, getBulkTree, readLastRecord, readStoredFile, recordPrompt } from '../support/bulk-capture.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { waitUntil } from '../support/wait.mjs'

/** Each transaction rewrites distant pages and their index entries, and keeps the sum of `balance` at 0. */
function generateTransaction(rowCount) {
  const generateUpdate = (_, index) =>
    `UPDATE accounts SET balance = balance + ${index % 2 ? 1 : -1}, data = randomblob(3000)
     WHERE id = ${randomInt(rowCount) + 1};`
  return `BEGIN IMMEDIATE; ${Array.from({ length: 20 }, generateUpdate).join('\n')} COMMIT;\n.system sleep 0.005\n`
}

function waitForWrite(sandbox, file) {
  const getMtime = () => fs.statSync(sandbox.resolvePath(file)).mtimeMs
  const previousMtime = getMtime()
  return waitUntil(() => getMtime() !== previousMtime)
}

async function startWriter(t, sandbox, file, journalMode, rowCount) {
  const schema = `PRAGMA journal_mode = ${journalMode};
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, data); CREATE INDEX balances ON accounts (balance);
    INSERT INTO accounts SELECT value, 0, randomblob(3000) FROM generate_series(1, ${rowCount});`
  assert.equal(sandbox.runProgram(['sqlite3', file, schema]).status, 0)
  const script = path.join(sandbox.base, 'transactions.sql')
  fs.writeFileSync(script, Array.from({ length: 200 }, () => generateTransaction(rowCount)).join(''))
  // With -bail, sqlite3 exits at the first commit that fails.
  const writer = spawn('sqlite3', ['-bail', sandbox.resolvePath(file)], { stdio: ['pipe', 'ignore', 'inherit'] })
  t.after(() => writer.kill('SIGKILL'))
  const settings = 'PRAGMA busy_timeout = 20000; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20;'
  writer.stdin.write(`${settings}\n${generateTransaction(rowCount)}`)
  writer.stdin.on('error', () => {}).end(`.read ${script}\n`.repeat(500))
  await waitForWrite(sandbox, file)
  return writer
}

/** Extracts the database and its journals from `record`, and checks them with sqlite3. */
function assertConsistent(sandbox, record, file, rowCount) {
  const directory = fs.mkdtempSync(path.join(sandbox.base, 'extracted-'))
  const bulkTree = getBulkTree(record)
  const metadata = (bulkTree && readStoredFile(sandbox, bulkTree, '.rewind-notes')?.toString()) ?? ''
  for (const name of [file, `${file}-wal`, `${file}-journal`]) {
    const content =
      (bulkTree && readStoredFile(sandbox, bulkTree, name)) ??
      (metadata.includes(`${name}\0`) ? null : readStoredFile(sandbox, record.tree, name))
    if (content) fs.writeFileSync(path.join(directory, name), content)
  }
  const query = 'PRAGMA integrity_check; SELECT count(*), sum(balance) FROM accounts'
  const { stdout, stderr } = sandbox.runProgram(['sqlite3', path.join(directory, file), query])
  assert.equal(stdout + stderr, `ok\n${rowCount}|0\n`)
  fs.rmSync(directory, { recursive: true })
}

for (const journalMode of ['WAL', 'DELETE']) {
  for (const [size, rowCount, checkpointCount] of [
    ['small', 1000, 6],
    ['large', 6500, 2],
  ]) {
    test(`a ${size} database in ${journalMode} mode is consistent in checkpoints taken during commits`, async (t) => {
      const sandbox = createStoreSandbox(t)
      const writer = await startWriter(t, sandbox, 'app.db', journalMode, rowCount)
      for (let index = 0; index < checkpointCount; index++) {
        if (index % 2) recordPrompt(sandbox)
        else sandbox.runSuccessfully('save')
        assertConsistent(sandbox, readLastRecord(sandbox), 'app.db', rowCount)
      }
      await waitForWrite(sandbox, 'app.db')
      assert.equal(writer.exitCode, null, 'a commit failed')
    })
  }
}

test('a small database whose log exceeds 16 MiB is stored with that log', (t) => {
  const sandbox = createStoreSandbox(t)
  const statements = `PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
    CREATE TABLE accounts AS SELECT 0 AS balance, zeroblob(3000) AS data FROM generate_series(1, 4500);`
  assert.equal(sandbox.runProgram(['sqlite3', 'app.db', '.dbconfig no_ckpt_on_close on', statements]).status, 0)
  assert.deepEqual(sandbox.runJson('save').skipped, [])
  const record = readLastRecord(sandbox)
  for (const name of ['app.db', 'app.db-wal']) {
    assertBulkFile(sandbox, record, name, fs.readFileSync(sandbox.resolvePath(name)))
  }
  assertConsistent(sandbox, record, 'app.db', 4500)
})
