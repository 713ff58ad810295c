// Stores written by earlier releases. Never edit a fixture: every later release must open it unchanged.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { assertFileEquals, generateRepetitiveContent, readFormatVersion } from '../support/large-files.mjs'
import {
  createStoreSandbox,
  getFixturePath,
  installStoreFixture,
  listFilesRecursively,
  readRecords,
} from '../support/store.mjs'

const generateNumberLines = (last) => Array.from({ length: last }, (_, index) => `${index + 1}\n`).join('')

/** Returns a sandbox whose project has a copy of the store `name`. */
function openFixture(t, name) {
  const sandbox = createStoreSandbox(t)
  installStoreFixture(sandbox, name)
  return sandbox
}

test('a format 1 store supports restore, undo and new checkpoints', (t) => {
  const sandbox = openFixture(t, 'format-1')
  sandbox.assertHealthy()
  const rows = sandbox
    .runJson('list')
    .checkpoints.map(({ id, kind, label, steps }) => [id.slice(0, 8), kind, label, steps])
  assert.deepEqual(rows, [
    ['fdaea3da', 'save', 'end', 0],
    ['fa83dd68', 'prompt', 'Count further', 1],
    ['5d5a88d1', 'save', 'start', 0],
  ])

  sandbox.writeFiles({ 'private.txt': 'mine', 'node_modules/x': 'mine' })
  const skipped = sandbox.takeSnapshot()
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(
    ['src/numbers.txt', 'added.txt', 'mine.txt'].map((name) => sandbox.readFile(name)),
    [generateNumberLines(301), 'added\n', 'mine\n'],
  )
  sandbox.runSuccessfully('restore', 'start', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), {
    ...skipped,
    '.': 'directory 755',
    '.env': 'file 600 token=example\n',
    '.rewind-notes': 'file 644 odd\n',
    empty: 'directory 700',
    link: 'link src/numbers.txt',
    'run.sh': 'file 755 #!/bin/sh\r\n',
    src: 'directory 755',
    'src/numbers.txt': `file 644 ${generateNumberLines(300)}`,
  })
  assert.equal(sandbox.runJson('show', `${sandbox.saveWithSnapshot().id}:private.txt`).error.code, 'NOT_FOUND')
  sandbox.runSuccessfully('gc')
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
})

const START_FILES = { 'a.txt': 'a0\n', 'b.txt': 'b0\n', 'src/c.txt': 'c0\n' }
const END_FILES = {
  'a.txt': 'a3\n',
  'b.txt': 'b1\n',
  'data.bin': 'written during the restore\n',
  lib: 'lib3\n',
  'src/c.txt': 'c1\n',
}

/** The store and the project as they were when `restore start` was killed between two renames. */
function openInterruptedFixture(t) {
  const sandbox = openFixture(t, 'format-1-interrupted/store')
  const project = getFixturePath('format-1-interrupted/project')
  for (const file of listFilesRecursively(project))
    sandbox.writeFile(path.relative(project, file), fs.readFileSync(file), 0o644)
  // The checkpoints record a `.git` directory, which a fixture can't contain.
  fs.mkdirSync(sandbox.resolvePath('.git'))
  return sandbox
}

const readFiles = (root) =>
  Object.fromEntries(
    listFilesRecursively(root).map((file) => [
      path.relative(root, file).replaceAll(path.sep, '/'),
      fs.readFileSync(file, 'utf8'),
    ]),
  )

for (const [command, expected] of [
  ['undo', END_FILES],
  ['redo', START_FILES],
]) {
  test(`${command} recovers from the journal of a format 1 restore that was killed`, (t) => {
    const sandbox = openInterruptedFixture(t)
    assert.match(sandbox.runJson('status').warnings.join(), /interrupted/)
    sandbox.runSuccessfully(command, '-y')
    assert.deepEqual(readFiles(sandbox.root), expected)
    assert.equal(fs.existsSync(path.join(sandbox.store, 'journal')), false)
    sandbox.assertHealthy()
    sandbox.assertGitFsckPasses()
  })
}

test('every format 1 record field, missed event and set-aside file survives a rewrite of the store', (t) => {
  const sandbox = openInterruptedFixture(t)
  const readAllRecords = () =>
    ['history', 'missed/events'].flatMap((name) => readRecords(path.join(sandbox.store, name)))
  const original = readAllRecords()
  const fields =
    'action blocked call commit folder follows head host id keep_mine kind label nested of paths problem quiet seq sequel session target time tool tree turn'
  assert.deepEqual([...new Set(original.flatMap(Object.keys))].sort(), fields.split(' '))

  sandbox.runSuccessfully('undo', '-y')
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('forget', 'data.bin', '-y')
  sandbox.runSuccessfully('gc')
  const rewritten = new Map(readAllRecords().map((record) => [record.id, record]))
  // `forget` makes new trees and commits, and redacts labels.
  const omitRewrittenFields = (record) => ({
    ...record,
    tree: 'tree' in record,
    commit: null,
    label: 'label' in record,
  })
  for (const record of original)
    assert.deepEqual(omitRewrittenFields(rewritten.get(record.id)), omitRewrittenFields(record))
  assert.deepEqual(Object.values(readFiles(path.join(sandbox.store, 'set-aside'))), ['a2\nwritten after the restore\n'])
  const missed = sandbox.runJson('list').checkpoints.filter((row) => !row.protected)
  assert.deepEqual(
    missed.map((row) => [row.number, row.label]),
    [[5, 'Missed prompt']],
  )
  sandbox.assertHealthy()
})

test('every checkpoint of a format 1 store restores to the files that stock Git reads from it', (t) => {
  const sandbox = openInterruptedFixture(t)
  sandbox.runSuccessfully('undo', '-y')
  const { checkpoints } = sandbox.runJson('list', '--all', '-n', '100')
  assert.deepEqual([...new Set(checkpoints.map((row) => row.kind))].sort(), [
    'end',
    'prompt',
    'restore',
    'run',
    'save',
    'step',
  ])
  // A restore's checkpoint includes the writes that were rescued while it ran.
  const rescues = readRecords(path.join(sandbox.store, 'history')).filter((record) => record.kind === 'rescue')
  for (const { id, commit: rowCommit } of checkpoints.filter((row) => row.protected)) {
    const rescue = rescues.findLast((record) => record.of === id)
    const commit = rescue ? (rescue.commit ?? rescue.id) : rowCommit
    const names = sandbox
      .runGitInStore('ls-tree', '-r', '--name-only', commit)
      .split('\n')
      .filter((name) => name && !name.endsWith('.rewind-notes'))
    // Some checkpoints record a repository in `lib`, whose `.git` was never saved.
    assert.deepEqual(
      sandbox.runJson('restore', id, '-y').left.filter((left) => left.path !== 'lib/.git'),
      [],
    )
    assert.deepEqual(
      readFiles(sandbox.root),
      Object.fromEntries(names.map((name) => [name, sandbox.runGitInStore('show', `${commit}:${name}`)])),
    )
  }
  assert.match(
    sandbox.runGitInStore('grep', '-h', 'during', ...checkpoints.flatMap((row) => row.commit ?? [])),
    /written during the restore/,
  )
})

test('secrets in the labels of a format 1 store are never shown, and forget erases them', (t) => {
  const sandbox = openInterruptedFixture(t)
  sandbox.runSuccessfully('undo', '-y')
  const { checkpoints } = sandbox.runJson('list', '--all', '-n', '100')
  assert.doesNotMatch(
    JSON.stringify(checkpoints) +
      sandbox.runSuccessfully('list', '--all') +
      sandbox.runSuccessfully('blame', 'src/c.txt'),
    /example-secret/,
  )
  assert.ok(checkpoints.some((row) => row.label === 'Bash: deploy --token …'))
  sandbox.runSuccessfully('forget', 'lib', '-y')
  const storedText =
    fs.readFileSync(path.join(sandbox.store, 'history'), 'utf8') + sandbox.runGitInStore('log', '--all', '--format=%B')
  assert.doesNotMatch(storedText, /example-secret/)
})

test('a large blob of a format 1 store is restored, and equals the same file after the upgrade', (t) => {
  const [sandbox, expected] = [openFixture(t, 'format-1-large'), generateRepetitiveContent('a')]
  const file = sandbox.resolvePath('media/large.bin')
  sandbox.runJson('restore', 'start', '-y')
  assertFileEquals(file, expected)
  const assertNoChanges = () => assert.deepEqual(sandbox.runJson('restore', 'start', '--dry-run').changes, [])
  assertNoChanges()
  const { id } = sandbox.runJson('save')
  assert.equal(readFormatVersion(sandbox.store), 2)
  assertNoChanges()
  assert.deepEqual(sandbox.runJson('diff', 'start').changes, [])

  sandbox.writeFile('media/large.bin', generateRepetitiveContent('b'))
  sandbox.runJson('restore', id, '-y')
  assertFileEquals(file, expected)
  sandbox.runSuccessfully('undo', '-y')
  assertFileEquals(file, generateRepetitiveContent('b'))
  sandbox.assertHealthy()
})

test('a format 2 store restores its Git data and its chunked file, which then equals the stored one', (t) => {
  const sandbox = openFixture(t, 'format-2')
  sandbox.assertHealthy()
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('restore', 'end', '-y')
  assertFileEquals(sandbox.resolvePath('media/large.bin'), generateRepetitiveContent('a'))
  assert.equal(fs.statSync(sandbox.resolvePath('media/large.bin')).mode & 0o777, 0o755)
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.runGit('show', 'main:a.txt')], ['edited\n', 'committed\n'])
  sandbox.runGit('fsck', '--strict')
  assert.deepEqual(sandbox.runJson('restore', 'end', '--dry-run').changes, [])
  sandbox.assertGitFsckPasses()
})
