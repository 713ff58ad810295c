// Confirming a plan in the chat with `yes`, and notifying the model of the restore.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'
import { createTwoTurnSandbox, sendChatCommand } from './chat-session.mjs'

const NO_PENDING_PLAN = /No plan is waiting/

test('restore, undo, redo and revert each require a yes, which applies the plan once', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  const describeFiles = () => `${sandbox.readFile('a.txt').trim()} ${sandbox.hasPath('b.txt')}`
  const steps = [
    ['restore 2', 'zero false'],
    ['undo', 'two true'],
    ['redo', 'zero false'],
    ['restore --undo', 'two true'],
    ['restore 1.2', 'two false'],
    ['restore 1 -- a.txt', 'one false'],
    ['revert 2', 'zero false'],
  ]
  for (const [commandLine, expected] of steps) {
    const before = describeFiles()
    assert.match(sendChatCommand(sandbox, commandLine), /\$rewind yes/, commandLine)
    assert.equal(describeFiles(), before)
    sendChatCommand(sandbox, 'yes')
    assert.equal(describeFiles(), expected, commandLine)
    assert.match(sendChatCommand(sandbox, 'yes'), NO_PENDING_PLAN)
  }
})

test("any other prompt discards the pending plan, and another session or project can't confirm it", (t) => {
  const sandbox = createTwoTurnSandbox(t)
  for (const prompt of ['go on', '$rewind list', '$rewind no', '$rewind yse']) {
    sendChatCommand(sandbox, 'restore 2')
    sandbox.runHook('UserPromptSubmit', { prompt })
    assert.match(sendChatCommand(sandbox, 'yes'), NO_PENDING_PLAN, prompt)
  }
  sendChatCommand(sandbox, 'restore 2')
  assert.match(sendChatCommand(sandbox, 'yes', { session_id: 'session-b' }), NO_PENDING_PLAN)
  const otherProjectReply = sandbox.runHook(
    'UserPromptSubmit',
    { prompt: '$rewind yes' },
    { cwd: path.join(sandbox.base, 'tmp') },
  )
  assert.match(JSON.stringify(otherProjectReply), NO_PENDING_PLAN)
  assert.equal(sandbox.readFile('a.txt'), 'two\n')
})

test("a subagent's prompt is never a command", (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sendChatCommand(sandbox, 'restore 2')
  assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: '$rewind yes', agent_id: 'child' }), null)
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.listLabels().length], ['two\n', 2])
  sendChatCommand(sandbox, 'yes')
  assert.equal(sandbox.readFile('a.txt'), 'zero\n')
})

test('a plan that gained paths is shown again, for the same turn', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sendChatCommand(sandbox, 'restore 1')
  sandbox.recordTurn('elsewhere', () => sandbox.writeFile('c.txt', 'theirs\n'), 'session-b')
  assert.match(sendChatCommand(sandbox, 'yes'), /second prompt[^]*c\.txt[^]*plan is new/)
  assert.equal(sandbox.readFile('a.txt'), 'two\n')
  sendChatCommand(sandbox, 'yes')
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.hasPath('c.txt')], ['one\n', false])
})

test('the hook timeout never interrupts a confirmed restore', (t) => {
  const sandbox = createSandbox(
    t,
    Object.fromEntries(Array.from({ length: 3000 }, (_, index) => [`src/${index}.txt`, `${index}\n`])),
  )
  sandbox.writeConfig({ hookTimeoutSeconds: 120 })
  const before = sandbox.takeSnapshot()
  sandbox.recordTurn('bad edit', () => fs.rmSync(sandbox.resolvePath('src'), { recursive: true }))
  assert.ok(sendChatCommand(sandbox, 'restore 1').split('\n').length < 300)
  sandbox.writeConfig({ hookTimeoutSeconds: 0.05 })
  sendChatCommand(sandbox, 'yes')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('the model is notified once of a restore from the chat or from a terminal', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  for (const restore of [
    () => [sendChatCommand(sandbox, 'restore 1'), sendChatCommand(sandbox, 'yes')],
    () => sandbox.runSuccessfully('undo', '-y'),
  ]) {
    restore()
    assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'a task', agent_id: 'child' }), null)
    const { hookEventName, additionalContext } = sandbox.runHook('UserPromptSubmit', {
      prompt: 'next',
    }).hookSpecificOutput
    assert.equal(hookEventName, 'UserPromptSubmit')
    assert.match(additionalContext, /a\.txt[^]*b\.txt|b\.txt[^]*a\.txt/)
    assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'and next' }), null)
  }
})

test('an undo that changes no file still advances to the previous restore', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runSuccessfully('restore', '2', '-y')
  sandbox.writeFile('a.txt', 'one\n')
  for (const commandLine of ['undo', 'yes', 'undo', 'yes']) sendChatCommand(sandbox, commandLine)
  assert.equal(sandbox.readFile('a.txt'), 'two\n')
})

test('when the recent-restore log overflows, the model is notified that the path list is incomplete', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  for (let round = 0; round < 17; round++) sandbox.runSuccessfully('restore', String(1 + (round % 2)), '-y')
  assert.match(
    sandbox.runHook('UserPromptSubmit', { prompt: 'go on' }).hookSpecificOutput.additionalContext,
    /a\.txt.*maybe others/,
  )
})
