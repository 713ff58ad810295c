// `forget --resume`, and the labels that `forget` redacts.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createStoreSandbox, editHistory, findFilesContaining, writeRecords } from '../support/store.mjs'

test('forget --resume saves a path again, also after a full forget', (t) => {
  const sandbox = createStoreSandbox(t, { 'notes.md': 'erased', 'keys/one': 'key', other: 'first' })
  sandbox.saveWithSnapshot()
  sandbox.runSuccessfully('forget', 'notes.md', 'keys', '-y')
  sandbox.runSuccessfully('forget', '-y')
  assert.deepEqual(sandbox.runJson('forget', '--resume', 'notes.md', '--dry-run').paths, ['notes.md'])
  const whileForgotten = sandbox.saveWithSnapshot()
  assert.equal(sandbox.runJson('show', '1:notes.md').error.code, 'NOT_FOUND')
  assert.match(sandbox.runSuccessfully('forget', '--resume', 'notes.md'), /saved again:\n {2}notes\.md/)
  sandbox.writeFile('notes.md', 'resumed')
  sandbox.runSuccessfully('run', '--', 'rm', 'notes.md')
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runRewind(['restore', whileForgotten.id, '-y'])
  assert.equal(sandbox.readFile('notes.md'), 'resumed')
  assert.equal(sandbox.runJson('show', '1:keys/one').error.code, 'NOT_FOUND')
})

test('forget --resume rejects a path that it would not resume', (t) => {
  const sandbox = createStoreSandbox(t, { 'keys/one': 'key', other: 'first' })
  sandbox.runSuccessfully('forget', 'keys', '-y')
  const getResumeError = (name) => sandbox.runJson('forget', '--resume', name).error
  assert.equal(getResumeError('other').code, 'NOT_FOUND')
  assert.match(getResumeError('other').message, /\bother\b/)
  // The error names the forgotten parent directory.
  assert.match(getResumeError('keys/one').message, /\bkeys\b(?!\/)/)
  assert.equal(sandbox.runJson('forget', '--resume').error.code, 'USAGE')
  assert.deepEqual(sandbox.runJson('forget', '--resume', '.').paths, ['keys'])
})

test('forget --resume also applies to the enclosing project, as forget does', (t) => {
  const sandbox = createStoreSandbox(t, { 'inner/notes.md': 'text' })
  const runInner = (...args) => assert.equal(sandbox.runRewind(args, { cwd: sandbox.resolvePath('inner') }).status, 0)
  runInner('save')
  sandbox.runSuccessfully('save')
  runInner('forget', 'notes.md', '-y')
  runInner('forget', '--resume', 'notes.md')
  sandbox.runSuccessfully('save')
  assert.equal(sandbox.runSuccessfully('show', '1:inner/notes.md'), 'text')
})

test('forget redacts old labels in the history, in commits and in missed events', (t) => {
  const sandbox = createStoreSandbox(t, { '.env': 'KEY=old' })
  const secret = `ghp_${createHash('sha256').update('seed').digest('hex').slice(0, 36)}`
  const labels = { prompt: `use ${secret} please`, 'tool-start': `sed -i s/old/${secret}/ .env` }
  for (const turn of [1, 2]) sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFile('source', `${turn}`))

  // Stores the labels verbatim, in lines and in commits, as version 0.1.0 did.
  const [commits, refs] = [new Map(), []]
  editHistory(sandbox, ({ commit, ...record }) => {
    const updated = { ...record, label: labels[record.kind] }
    if (!commit || updated.label) {
      commits.set(record.tree, sandbox.runGitInStore('commit-tree', record.tree, '-m', JSON.stringify(updated)).trim())
      refs.push(
        `${commits.get(record.tree)} refs/checkpoints/${`${record.seq}`.padStart(10, '0')}-${commits.get(record.tree).slice(0, 8)}\n`,
      )
    }
    return { ...updated, commit: commits.get(record.tree) }
  })
  fs.writeFileSync(path.join(sandbox.store, 'packed-refs'), refs.join(''))
  sandbox.runSuccessfully('gc')
  const missedEvent = {
    kind: 'prompt',
    id: '1'.repeat(40),
    time: Date.now(),
    label: labels.prompt,
    problem: 'Timeout.',
  }
  fs.mkdirSync(path.join(sandbox.store, 'missed'))
  writeRecords(path.join(sandbox.store, 'missed/events'), [missedEvent])
  const findLeaks = () =>
    findFilesContaining(sandbox.rewindHome, secret).map((file) => path.basename(file).replace(/^pack-.*/, 'pack'))
  assert.deepEqual([...new Set(findLeaks())].sort(), ['events', 'history', 'pack'])

  const listIds = () => sandbox.runJson('list', '--all').checkpoints.map((row) => row.id)
  const expectedIds = listIds()
  sandbox.runSuccessfully('forget', 'never-saved', '-y')
  assert.deepEqual(findLeaks(), [])
  assert.ok(!sandbox.runGitInStore('cat-file', '--batch-all-objects', '--batch').includes(secret))
  assert.deepEqual(listIds(), expectedIds)
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
})
