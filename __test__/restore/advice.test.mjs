// Hints and warnings of plans must apply to the user's situation.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

const ROOT_RECREATED_WARNING = /different project/

function createProjectWithTurn(t) {
  const sandbox = createSandbox(t, { 'a.txt': 'original\n' })
  sandbox.recordTurn('first', () => sandbox.writeFile('a.txt', 'first\n'))
  return sandbox
}

function runConflictingRevert(sandbox, ...args) {
  const { status, stderr } = sandbox.runRewind([...args, '-y'])
  assert.equal(status, 1, stderr)
  return stderr
}

/** Runs from the parent directory, because the root may be deleted. Returns the command's output. */
function runFromParent(sandbox, ...args) {
  const { status, stdout, stderr } = sandbox.runRewind(['-C', sandbox.root, ...args], {
    cwd: path.dirname(sandbox.root),
  })
  assert.equal(status, 0, stderr)
  return stdout + stderr
}

const deleteRoot = (sandbox) => fs.rmSync(sandbox.root, { recursive: true })

test('a conflict with a later turn suggests reverting that turn', (t) => {
  const sandbox = createProjectWithTurn(t)
  sandbox.recordTurn('second', () => sandbox.writeFile('a.txt', 'second\n'))
  assert.match(runConflictingRevert(sandbox, 'revert', '2'), /Revert the later change first/)
  sandbox.runSuccessfully('revert', '1', '-y')
  sandbox.runSuccessfully('revert', '2', '-y')
  assert.equal(sandbox.readFile('a.txt'), 'original\n')
})

test("a conflict with the user's edit suggests a manual edit", (t) => {
  const sandbox = createProjectWithTurn(t)
  sandbox.writeFile('a.txt', 'user edit\n')
  assert.match(runConflictingRevert(sandbox, 'revert', '1'), /by hand/)
  assert.match(runConflictingRevert(sandbox, 'restore', '1', '--keep-mine'), /by hand/)
  sandbox.recordTurn('second', () => sandbox.writeFile('a.txt', 'second\n'))
  assert.match(runConflictingRevert(sandbox, 'revert', '2'), /by hand/)
})

test('a root directory that a restore recreated is the same project', (t) => {
  const sandbox = createProjectWithTurn(t)
  for (const selector of ['1.end', '1']) {
    deleteRoot(sandbox)
    runFromParent(sandbox, 'restore', selector, '-y')
    sandbox.writeFile('a.txt', 'user edit\n')
    assert.doesNotMatch(runFromParent(sandbox, 'restore', '1', '-y'), ROOT_RECREATED_WARNING)
    assert.doesNotMatch(runFromParent(sandbox, 'undo', '-y'), ROOT_RECREATED_WARNING)
  }
})

test('a root directory that another program recreated may be a different project', (t) => {
  const sandbox = createProjectWithTurn(t)
  deleteRoot(sandbox)
  fs.mkdirSync(sandbox.root)
  sandbox.recordTurn('unrelated', () => sandbox.writeFile('b.txt', 'unrelated\n'))
  assert.match(runFromParent(sandbox, 'restore', '2', '-y'), ROOT_RECREATED_WARNING)

  // After this restore, the directory contains the first project.
  deleteRoot(sandbox)
  runFromParent(sandbox, 'restore', '2', '-y')
  assert.doesNotMatch(runFromParent(sandbox, 'restore', '2', '-y'), ROOT_RECREATED_WARNING)
  assert.match(runFromParent(sandbox, 'restore', '1', '-y'), ROOT_RECREATED_WARNING)
})
