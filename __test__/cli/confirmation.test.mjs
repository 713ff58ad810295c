// Commands that have an effect need a confirmation, also when they change no project file.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

test('an undo that changes no file moves the stack only with -y', (t) => {
  const sandbox = createSandbox(t, { f: 'old' })
  sandbox.recordTurn('work', () => sandbox.writeFile('f', 'new'))
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.writeFile('f', 'new')
  assert.deepEqual([sandbox.runRewind(['undo']).status, sandbox.runJson('status').canUndo], [2, true])
  assert.deepEqual([sandbox.runRewind(['undo', '-y']).status, sandbox.runJson('status').canUndo], [0, false])
})

test('capsule delete --json needs -y', (t) => {
  const sandbox = createSandbox(t, { f: 'old\n' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.writeFile('f', 'new\n')
  const { name } = sandbox.runJson('capsule', 'save')
  assert.deepEqual(sandbox.runJson('capsule', 'delete', name), { name, applied: false, status: 2 })
  assert.equal(sandbox.runJson('capsule', 'list').capsules.length, 1)
  assert.equal(sandbox.runJson('capsule', 'delete', name, '-y').status, 0)
  assert.equal(sandbox.runJson('capsule', 'list').capsules.length, 0)
})

test('-y prints the diff of a file that only the restore itself saved', (t) => {
  const sandbox = createSandbox(t, { f: 'old\n' })
  sandbox.runSuccessfully('save')
  sandbox.writeFiles({ f: 'new\n', '.rewindignore': 'f\n' })
  assert.match(sandbox.runSuccessfully('restore', '1', '-y', '--show-ignored', '--', 'f'), /-new\n.*\+old\n/)
  assert.equal(sandbox.readFile('f'), 'old\n')
})
