// The `N.end` selector: the files when a turn ended.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

test("restore 1.end recovers a turn's result that was discarded outside any hook", (t) => {
  const sandbox = createSandbox(t, { f: 'committed' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.recordTurn('work', () => sandbox.writeFile('f', 'result'))
  assert.doesNotMatch(sandbox.runSuccessfully('list'), /1\.end/)
  sandbox.runGit('reset', '-q', '--hard')

  assert.match(sandbox.runSuccessfully('list'), /`rewind restore 1\.end`/)
  assert.match(sandbox.runSuccessfully('restore', '1', '--dry-run'), /last differed at the end of turn 1/)
  const [end] = sandbox.runJson('list', '--all').checkpoints
  assert.deepEqual([end.kind, end.number, end.changed], ['end', 1, 1])
  assert.equal(sandbox.runSuccessfully('show', `${end.id}:f`), 'result')
  assert.equal(sandbox.runJson('revert', '1.end', '-y').error.code, 'USAGE')
  sandbox.runSuccessfully('restore', '1.end', '-y')
  assert.equal(sandbox.readFile('f'), 'result')
})

test("a session's later end doesn't move the end of its last turn", (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('work', () => sandbox.writeFile('f', 'result'))
  sandbox.recordTurn('other work', () => sandbox.writeFile('f', 'overwritten'), 'session-b')
  sandbox.runHook('SessionEnd')
  assert.equal(sandbox.runSuccessfully('show', '2.end:f'), 'result')
})

test('a turn without an end event ends with its last tool, and a save has no end', (t) => {
  const sandbox = createSandbox(t)
  const call = { tool_name: 'Bash', tool_input: { command: 'make' }, tool_use_id: 'call' }
  sandbox.runHook('UserPromptSubmit', { prompt: 'work' })
  sandbox.runHook('PreToolUse', call)
  sandbox.writeFile('f', 'result')
  sandbox.runHook('PostToolUse', call)
  sandbox.runShell('rm f')
  assert.equal(sandbox.runSuccessfully('show', '1.end:f'), 'result')
  sandbox.runSuccessfully('save')
  assert.equal(sandbox.runJson('restore', '1.end', '-y').error.code, 'NOT_FOUND')
})

test('show and list report the same counts for each step', (t) => {
  const sandbox = createSandbox(t, { a: 'old' })
  sandbox.recordTurn('work', [() => sandbox.writeFile('a', 'new'), () => sandbox.writeFile('b', 'new')])
  const listed = sandbox
    .runJson('list', '--all')
    .checkpoints.filter(({ kind }) => kind === 'step')
    .toReversed()
  assert.deepEqual(
    listed.map(({ changed, deleted }) => [changed, deleted]),
    [
      [1, 1],
      [0, 1],
    ],
  )
  assert.deepEqual(
    sandbox.runJson('show', '1').steps.map(({ step }) => step),
    // Only `list` computes these.
    listed.map((step) => ({ ...step, ownChanges: null, sessionSelector: null })),
  )
})
