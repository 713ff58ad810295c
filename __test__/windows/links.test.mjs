// Symlinks, junctions, 8.3 names and ACLs. Wine has none of them.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { IS_WINE, snapshotDirectory } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { addRepository } from './repository.mjs'

const NOT_UNDER_WINE = { skip: IS_WINE }

function createOutsideDirectory(sandbox) {
  const directory = path.join(sandbox.base, 'outside')
  fs.mkdirSync(directory)
  fs.writeFileSync(path.join(directory, 'a.txt'), 'outside')
  return directory
}

for (const type of ['junction', 'dir']) {
  test(`a link of type ${type} is restored and removed as a link, and is never followed`, NOT_UNDER_WINE, (t) => {
    const sandbox = createStoreSandbox(t, { 'entry/a.txt': 'inside' })
    const [outside, linkPath] = [createOutsideDirectory(sandbox), sandbox.resolvePath('entry')]
    const [withDirectory, outsideFiles] = [sandbox.saveWithSnapshot(), snapshotDirectory(outside)]
    fs.rmSync(linkPath, { recursive: true })
    fs.symlinkSync(outside, linkPath, type)
    const { id } = sandbox.saveWithSnapshot()
    assert.notEqual(sandbox.runRewind(['show', `${id}:entry/a.txt`]).status, 0)

    sandbox.assertRestores(withDirectory)
    assert.deepEqual(snapshotDirectory(outside), outsideFiles)
    sandbox.runSuccessfully('undo', '-y')
    assert.equal(fs.realpathSync.native(linkPath), outside)
    // The stored target encodes the type of the link.
    assert.deepEqual(sandbox.runJson('restore', id, '-y').changes, [])
  })
}

test('file symlinks are restored, also a dangling one', NOT_UNDER_WINE, (t) => {
  const sandbox = createStoreSandbox(t, { 'src/a.txt': 'a' })
  const links = { link: 'src\\a.txt', dangling: 'missing' }
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, sandbox.resolvePath(name), 'file')
  const checkpoint = sandbox.saveWithSnapshot()
  for (const name of Object.keys(links)) fs.unlinkSync(sandbox.resolvePath(name))
  sandbox.assertRestores(checkpoint)
  assert.equal(sandbox.readFile('link'), 'a')
})

test('no alias of .git reaches the repository', (t) => {
  const sandbox = createStoreSandbox(t)
  addRepository(sandbox)
  const { id } = sandbox.saveWithSnapshot()
  sandbox.writeFile('.git/description', 'new')
  const files = sandbox.takeSnapshot()
  for (const alias of ['GIT~1', '.git::$INDEX_ALLOCATION', '.git.', '.GIT']) {
    sandbox.runRewind(['restore', id, '-y', '--', `${alias}/description`])
    assert.deepEqual(sandbox.takeSnapshot(), files, alias)
  }
})

test('only the user and the system have access to the store', NOT_UNDER_WINE, (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'a' })
  sandbox.runSuccessfully('save')
  const { stdout } = sandbox.runProgram(['icacls', path.join(sandbox.store, 'history')])
  assert.equal(stdout.match(/:\(/g).length, 2, stdout)
})
