// `gc`, `doctor` and `forget` on the vault.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { MIB } from '../support/data.mjs'
import {
  ADD_UNPUSHED_WORK,
  createRepositorySandbox,
  describeRepository,
  describeStoredRepository,
  listVaultFiles,
  readGitTrees,
  saveGitTree,
} from '../support/git-data.mjs'
import { findFilesContaining, shiftTimestamps } from '../support/store.mjs'

const PRUNE_OBJECTS = 'git reflog expire --expire=now --all; git gc -q --prune=now'

/** The size of the vault's files that have no counterpart in the project's `.git`. */
function measureDroppedBytes(sandbox) {
  const isDropped = (file) => !sandbox.hasPath(file.replace(/^.*git-objects\/[^/]+/, '.git'))
  return listVaultFiles(sandbox)
    .filter(isDropped)
    .reduce((sum, file) => sum + fs.statSync(file).size, 0)
}

test('gc keeps the objects that a checkpoint needs, and removes them when it expires', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell(ADD_UNPUSHED_WORK)
  const expected = describeRepository(sandbox)
  sandbox.recordTurn('first', [])
  const tree = readGitTrees(sandbox)['.git']
  sandbox.recordTurn('replace', () =>
    sandbox.runShell('rm -rf .git; git init -q; git commit -q --allow-empty -m unrelated'),
  )
  sandbox.runSuccessfully('gc', '-y')
  assert.ok(measureDroppedBytes(sandbox) > 0)
  assert.equal(describeStoredRepository(sandbox, tree), expected)
  sandbox.writeConfig({ maxRetainedTurns: 1 })
  shiftTimestamps(sandbox, 400)
  sandbox.recordTurn('second', [])
  sandbox.runSuccessfully('gc', '-y')
  assert.equal(measureDroppedBytes(sandbox), 0)
  assert.equal(describeStoredRepository(sandbox, readGitTrees(sandbox)['.git']), describeRepository(sandbox))
})

test('after each repack, gc keeps only the objects that the project dropped', (t) => {
  const sandbox = createRepositorySandbox(t)
  const checkpoints = []
  const saveCheckpoint = () => {
    const { id } = sandbox.runJson('save', '-m', `state ${checkpoints.length}`)
    checkpoints.push({ id, expected: describeRepository(sandbox) })
  }
  for (let round = 0; round < 3; round++) {
    sandbox.writeFile(`data-${round}`, randomBytes(MIB))
    sandbox.runShell(`git add .; git commit -qm data; git checkout -qb lost; echo ${round} > file; git commit -qam lost
      git tag -am tag lost-tag; git checkout -q main`)
    saveCheckpoint()
    sandbox.runShell('git gc -q')
    saveCheckpoint()
    sandbox.runShell(`git branch -qD lost; git tag -d lost-tag; ${PRUNE_OBJECTS}`)
    saveCheckpoint()
    assert.ok(measureDroppedBytes(sandbox) > MIB || round > 0)
    sandbox.runSuccessfully('gc', '-y')
    assert.ok(measureDroppedBytes(sandbox) < MIB / 16)
  }
  sandbox.assertHealthy()
  for (const { id, expected } of checkpoints) {
    sandbox.runShell('rm -rf .git')
    sandbox.runSuccessfully('restore', id, '-y')
    assert.equal(describeRepository(sandbox), expected)
  }
})

test('gc shares a pack again after a repack rewrote it with the same name', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell('git gc -q')
  const tree = saveGitTree(sandbox)
  const pack = listVaultFiles(sandbox).find((file) => file.endsWith('.pack'))
  if (fs.statSync(pack).nlink === 1) return t.skip('this file system has reflinks')
  sandbox.runShell('for pack in .git/objects/pack/*.pack; do cp -p $pack ../pack; mv -f ../pack $pack; done')
  assert.equal(fs.statSync(pack).nlink, 1)
  sandbox.runSuccessfully('gc', '-y')
  assert.equal(fs.statSync(pack).nlink, 2)
  assert.equal(describeStoredRepository(sandbox, tree), describeRepository(sandbox))
})

test('gc keeps the old objects if the new pack is corrupt', (t) => {
  const sandbox = createRepositorySandbox(t)
  const [tree, expected] = [saveGitTree(sandbox, '-m', 'loose'), describeRepository(sandbox)]
  sandbox.runShell('git gc -q; chmod u+w .git/objects/pack/*.pack')
  sandbox.runShell('for pack in .git/objects/pack/*.pack; do printf XXXX | dd of=$pack bs=1 seek=30 conv=notrunc; done')
  saveGitTree(sandbox)
  sandbox.runSuccessfully('gc', '-y')
  assert.equal(describeStoredRepository(sandbox, tree), expected)
})

test('doctor reports a missing object file, and repairs it from the project', (t) => {
  const sandbox = createRepositorySandbox(t)
  const tree = saveGitTree(sandbox)
  fs.rmSync(listVaultFiles(sandbox)[0])
  assert.match(JSON.stringify(sandbox.runJson('doctor').problems), /\.git/)
  sandbox.runRewind(['doctor', '--repair'])
  sandbox.assertHealthy()
  assert.equal(describeStoredRepository(sandbox, tree), describeRepository(sandbox))
})

const SECRET_LOCATIONS = {
  'a commit': 'git checkout -qb leak; git add keys; git commit -qm leak; git checkout -q main',
  'a packed commit': 'git checkout -qb leak; git add keys; git commit -qm leak; git checkout -q main; git gc -q',
  'a stash': 'git stash -qu',
  'the index': 'git add keys',
}
for (const objectFormat of ['sha1', 'sha256']) {
  for (const [location, script] of Object.entries(SECRET_LOCATIONS)) {
    test(`forget erases a path that was in ${location} of a ${objectFormat} repository`, (t) => {
      const sandbox = createRepositorySandbox(t, `--object-format=${objectFormat}`)
      sandbox.writeFile('keys/token', 'secret-token-value')
      sandbox.runShell(script)
      saveGitTree(sandbox, '-m', 'with the secret')
      sandbox.runShell(
        `git branch -qD leak || true; git stash clear; git reset -q --hard; rm -rf keys; ${PRUNE_OBJECTS}`,
      )
      saveGitTree(sandbox)
      assert.notDeepEqual(findFilesContaining(sandbox.store, 'secret-token-value'), [])
      sandbox.runSuccessfully('forget', 'keys/token', '-y')
      const tree = saveGitTree(sandbox)
      assert.deepEqual(findFilesContaining(sandbox.store, 'secret-token-value'), [])
      assert.equal(describeStoredRepository(sandbox, tree), describeRepository(sandbox))
    })
  }

  test(`forget keeps the data of a ${objectFormat} repository that never had the path`, (t) => {
    const sandbox = createRepositorySandbox(t, `--object-format=${objectFormat}`)
    sandbox.runShell(`git gc -q; ${ADD_UNPUSHED_WORK}; echo secret > .env`)
    const [tree, expected] = [saveGitTree(sandbox), describeRepository(sandbox)]
    sandbox.runShell('rm -rf .git')
    sandbox.runSuccessfully('forget', '.env', '-y')
    assert.equal(describeStoredRepository(sandbox, tree), expected)
  })
}

test('forget erases .git/config alone, or all of .git', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell('git config http.extraHeader secret-token-value')
  saveGitTree(sandbox)
  sandbox.runSuccessfully('forget', '.git/config', '-y')
  assert.equal(describeStoredRepository(sandbox, saveGitTree(sandbox)), describeRepository(sandbox))
  assert.deepEqual(findFilesContaining(sandbox.store, 'secret-token-value'), [])
  sandbox.runSuccessfully('forget', '.git', '-y')
  assert.equal(saveGitTree(sandbox), undefined)
  assert.deepEqual([listVaultFiles(sandbox), fs.readdirSync(path.join(sandbox.store, 'git-cache'))], [[], []])
})
