// A preserved file that is written in place, before or after its tool runs.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSessionFixture, createSiblingRepository, listCapturedPaths } from '../support/tool-calls.mjs'

test('a file that is written between the hook and its deletion comes back in its last version', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'app/data': 'one\n' })
  session.runTurn(`sh -c "$(printf 'echo two >> ~/app/data' | rev | rev)"; rm -r ~/app`)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('app/data'), 'utf8'), 'one\ntwo\n')
  assert.equal(sandbox.runJson('doctor').healthy, true)
})

test("a write through a deleted file's other hard link doesn't change the saved version", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { a: 'one\n' })
  fs.linkSync(resolveHomePath('a'), resolveHomePath('alias'))
  session.runTurn('rm ~/a')
  fs.writeFileSync(resolveHomePath('alias'), 'modified\n')
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('a'), 'utf8'), 'one\n')
})

test("a large file in a moved directory doesn't keep the others from being copied", (t) => {
  const files = { 'old/notes': 'one\n', 'old/large': Buffer.alloc(33 << 20) }
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, files)
  session.runTurn('mv ~/old ~/new')
  fs.writeFileSync(resolveHomePath('new/notes'), 'modified\n')
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('old/notes'), 'utf8'), 'one\n')
})

test('`git reset --hard` in another repository copies nothing, and its changes come back', (t) => {
  const { sandbox, session } = createSessionFixture(t)
  const sibling = createSiblingRepository(sandbox)
  const file = path.join(sibling, 'tracked')
  sandbox.runShell('cd ~/sibling; echo one > tracked; git add tracked; git commit -qm tracked; echo two > tracked')
  const { ino } = fs.statSync(file)
  session.runTurn('git -C ~/sibling reset -q --hard')
  assert.equal(fs.statSync(listCapturedPaths(sandbox).find((name) => name.endsWith('/tracked'))).ino, ino)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(file, 'utf8'), 'two\n')
})
