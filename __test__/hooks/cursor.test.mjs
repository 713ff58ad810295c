// Cursor's hooks. No client was run: the payloads follow its documentation.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

/** `sendEvent` runs the commands that Cursor would: its own hook's, then Claude Code's, from `~/.cursor`. */
function createCursorFixture(t) {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n', 'src/b.txt': 'b\n' })
  sandbox.runSuccessfully('install', 'cursor', 'claude')
  const readHooks = (file) => JSON.parse(fs.readFileSync(path.join(sandbox.home, file), 'utf8')).hooks
  const claudeCommand = readHooks('.claude/settings.json').Stop[0].hooks[0].command
  const commonFields = {
    conversation_id: 'conversation-a',
    generation_id: 'generation-1',
    cursor_version: '3.11.25',
    workspace_roots: [sandbox.root],
    transcript_path: null,
  }
  const env = { CLAUDE_PROJECT_DIR: sandbox.root, CURSOR_PROJECT_DIR: sandbox.root }
  function sendEvent(name, fields) {
    // PowerShell adds the byte-order mark.
    const input = `\ufeff${JSON.stringify({ ...commonFields, hook_event_name: name, ...fields })}\r\n`
    const options = { input, cwd: path.join(sandbox.home, '.cursor'), env }
    const reply = JSON.parse(sandbox.runShell(readHooks('.cursor/hooks.json')[name][0].command, options))
    assert.equal(sandbox.runShell(claudeCommand, options), '{}\n')
    return reply
  }
  function runTool(name, input, action, fields) {
    const call = { tool_name: name, tool_input: input, tool_use_id: `call-${name}`, cwd: '', ...fields }
    assert.deepEqual(sendEvent('preToolUse', call), {})
    action()
    return sendEvent('postToolUse', { ...call, tool_output: '{"success":true}' })
  }
  return { sandbox, commonFields, env, claudeCommand, readHooks, sendEvent, runTool }
}

test('a turn is recorded once, as Cursor, and chat commands restore its deletions', (t) => {
  const { sandbox, sendEvent, runTool } = createCursorFixture(t)
  const before = sandbox.takeSnapshot()
  assert.deepEqual(sendEvent('sessionStart'), {})
  assert.deepEqual(sendEvent('beforeSubmitPrompt', { prompt: 'clean up' }), { continue: true })
  runTool('Delete', { file_path: sandbox.resolvePath('a.txt') }, () => sandbox.runShell('rm a.txt'))
  runTool('Shell', { command: 'rm -r src' }, () => sandbox.runShell('rm -r src'))
  assert.deepEqual(sendEvent('stop', { status: 'completed' }), {})
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => [row.label, row.host, row.protected]),
    [['clean up', 'cursor', true]],
  )
  assert.deepEqual(
    sandbox.runJson('show', '1').steps.map((step) => step.changes[0].credits[0].author),
    ['edit', 'command'],
  )

  const plan = sendEvent('beforeSubmitPrompt', { prompt: '$rewind restore 1' })
  assert.equal(plan.continue, false)
  assert.match(plan.user_message, /src\/b\.txt/)
  assert.equal(sendEvent('beforeSubmitPrompt', { prompt: '$rewind yes' }).continue, false)
  assert.deepEqual(sandbox.takeSnapshot(), before)
  const reply = sendEvent('beforeSubmitPrompt', { prompt: 'go on', generation_id: 'generation-2' })
  assert.match(reply.additional_context, /rolled back.*a\.txt/)
  // Cursor ignores a notice in the reply to `stop`, so the next prompt has it, once.
  assert.match(reply.additional_context, /Tell the user.*deleted 2 files/)
  assert.deepEqual(sendEvent('beforeSubmitPrompt', { prompt: 'more', generation_id: 'generation-3' }), {
    continue: true,
  })
})

test('deleting the home directory is denied, with a reason for the user and the model', (t) => {
  const { sendEvent } = createCursorFixture(t)
  const reply = sendEvent('preToolUse', { tool_name: 'Shell', tool_input: { command: 'rm -rf ~' }, cwd: '' })
  assert.deepEqual([reply.permission, reply.user_message], ['deny', reply.agent_message])
  assert.match(reply.agent_message, /^rewind denied this command/)
})

test("a generation id that equals the conversation's doesn't join prompts", (t) => {
  const { sandbox, sendEvent } = createCursorFixture(t)
  for (const prompt of ['one', 'two']) sendEvent('beforeSubmitPrompt', { prompt, generation_id: 'conversation-a' })
  assert.deepEqual(sandbox.listLabels(), ['two', 'one'])
})

test('with several roots, a tool is recorded in the root that it works in', (t) => {
  const { sandbox, commonFields, sendEvent, runTool } = createCursorFixture(t)
  const [secondRoot, file] = [sandbox.resolvePath('../second'), '../second/c.txt']
  sandbox.writeFile(file, 'c\n')
  commonFields.workspace_roots.push(secondRoot)
  sendEvent('beforeSubmitPrompt', { prompt: 'clean up' })
  const call = { tool_name: 'Delete', tool_input: { file_path: sandbox.resolvePath(file) }, tool_use_id: 'call-1' }
  sendEvent('preToolUse', call)
  fs.rmSync(sandbox.resolvePath(file))
  sendEvent('postToolUse', call)
  runTool('Shell', { command: 'rm a.txt' }, () => sandbox.runShell('rm a.txt'), { cwd: sandbox.root })
  sendEvent('stop', { status: 'completed' })
  for (const root of [secondRoot, sandbox.root]) sandbox.runSuccessfully('-C', root, 'revert', '1', '-y')
  assert.deepEqual([sandbox.readFile(file), sandbox.readFile('a.txt')], ['c\n', 'a\n'])
})

test("without a root, Cursor's settings directory doesn't become a project", (t) => {
  const { sandbox, sendEvent } = createCursorFixture(t)
  assert.deepEqual(sendEvent('beforeSubmitPrompt', { prompt: 'hello', workspace_roots: [] }), {})
  assert.deepEqual(
    sandbox.runJson('doctor').hosts.map((host) => host.lastRun ?? null),
    [null, null],
  )
})

test("Claude Code's hook ignores Cursor's payload even with Claude Code's event name", (t) => {
  const { sandbox, commonFields } = createCursorFixture(t)
  const input = JSON.stringify({ ...commonFields, hook_event_name: 'UserPromptSubmit', prompt: 'hello' })
  assert.equal(sandbox.runRewind(['hook', 'claude'], { input }).stdout, '')
  assert.deepEqual(sandbox.listLabels(), [])
})

test("a payload in a here-document, as Cursor's CLI sends it, is recorded once and causes no warning", (t) => {
  const { sandbox, commonFields, env, claudeCommand, readHooks } = createCursorFixture(t)
  const payload = JSON.stringify({ ...commonFields, hook_event_name: 'beforeSubmitPrompt', prompt: 'hello' })
  const replies = [readHooks('.cursor/hooks.json').beforeSubmitPrompt[0].command, claudeCommand].map((command) =>
    JSON.parse(sandbox.runShell(`${command} <<'CURSOR_HOOK_EOF'\n${payload}\nCURSOR_HOOK_EOF`, { input: '', env })),
  )
  assert.deepEqual(replies, [{ continue: true }, {}])
  assert.deepEqual(sandbox.listLabels(), ['hello'])
})

test("a Claude Code that inherits Cursor's environment is recorded", (t) => {
  const { sandbox, env, claudeCommand } = createCursorFixture(t)
  const input = sandbox.buildPayload('UserPromptSubmit', { prompt: 'from Claude Code' })
  assert.equal(sandbox.runShell(claudeCommand, { input, env: { ...env, TERM_PROGRAM: 'vscode' } }), '')
  assert.deepEqual(sandbox.listLabels(), ['from Claude Code'])
})

test("the guard resolves a command's paths in its working_directory", (t) => {
  const { sandbox, sendEvent } = createCursorFixture(t)
  const input = { command: `rm -rf ${path.basename(sandbox.home)}`, working_directory: path.dirname(sandbox.home) }
  assert.equal(sendEvent('preToolUse', { tool_name: 'Shell', tool_input: input, cwd: '' }).permission, 'deny')
})
