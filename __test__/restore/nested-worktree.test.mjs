// Restores in a checkout that contains a linked worktree.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

const WORKTREE = '.claude/worktrees/a'

function createCheckout(t) {
  const sandbox = createSandbox(t, { f: 'committed' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.runGit('worktree', 'add', '-q', WORKTREE)
  return sandbox
}

test('a nested linked worktree is restored only when it, or a path in it, is named', (t) => {
  const sandbox = createCheckout(t)
  sandbox.recordTurn('work', () => sandbox.writeFile('f', 'main'))
  sandbox.writeFiles({ [`${WORKTREE}/new`]: 'other agent', [`${WORKTREE}/f`]: 'other agent' })
  const listPlannedPaths = (...paths) =>
    sandbox.runJson('restore', '1', '--dry-run', '--', ...paths).changes.map(({ path }) => path)

  assert.deepEqual(listPlannedPaths('.claude'), [])
  assert.deepEqual(listPlannedPaths('.', `${WORKTREE}/f`), [`${WORKTREE}/f`, 'f'])
  assert.deepEqual(listPlannedPaths(WORKTREE), [`${WORKTREE}/f`, `${WORKTREE}/new`])
  assert.equal(sandbox.runJson('list').checkpoints[0].deleted, 0)

  const outcome = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual(
    [outcome.status, outcome.left.map(({ path, reason }) => [path, reason])],
    [0, [[WORKTREE, 'worktree']]],
  )
  assert.deepEqual(
    ['f', `${WORKTREE}/f`, `${WORKTREE}/new`].map((path) => sandbox.readFile(path)),
    ['committed', 'other agent', 'other agent'],
  )
})

test('a linked worktree that was removed while dirty is restored', (t) => {
  const sandbox = createCheckout(t)
  sandbox.writeFile(`${WORKTREE}/new`, 'uncommitted')
  sandbox.recordTurn('clean up', () => sandbox.runGit('worktree', 'remove', '--force', WORKTREE))
  sandbox.runRewind(['restore', '1', '-y'])
  assert.equal(sandbox.readFile(`${WORKTREE}/new`), 'uncommitted')
})

test('a submodule, whose .git is a file too, is restored', (t) => {
  const sandbox = createCheckout(t)
  sandbox.runGit('-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', sandbox.root, 'module')
  sandbox.recordTurn('work', () => sandbox.writeFile('module/f', 'changed'))
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(sandbox.readFile('module/f'), 'committed')
})

test("--include-unsure reverts another agent's work in a nested worktree only when that is named", (t) => {
  const sandbox = createCheckout(t)
  const otherAgent = { session_id: 'session-b', cwd: sandbox.resolvePath(WORKTREE) }
  sandbox.recordTurn('work', () => {
    sandbox.runHook('UserPromptSubmit', { ...otherAgent, prompt: 'other work' }, { cwd: otherAgent.cwd })
    sandbox.writeFiles({ f: 'main', [`${WORKTREE}/new`]: 'other agent' })
    sandbox.runHook('Stop', otherAgent, { cwd: otherAgent.cwd })
  })
  const listPlannedPaths = (...paths) =>
    sandbox.runJson('revert', '1', '--include-unsure', '--dry-run', '--', ...paths).changes.map(({ path }) => path)
  assert.deepEqual(listPlannedPaths(), ['f'])
  assert.deepEqual(listPlannedPaths(WORKTREE), [`${WORKTREE}/new`])
})
