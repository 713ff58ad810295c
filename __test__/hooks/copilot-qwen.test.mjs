// Captured payloads of Copilot CLI and Qwen Code.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

/** Sends the payload `name`, such as `qwen/stop`, to the hook of `host`, from outside the project. Returns stdout. */
function replayPayload(sandbox, name, { host = name.split('/')[0], env, ...overrides } = {}) {
  const text = fs.readFileSync(new URL(`../fixtures/payloads/${name}.json`, import.meta.url), 'utf8')
  const payload = { ...JSON.parse(text.replaceAll('/home/user/project', sandbox.root)), ...overrides }
  const { status, stdout, stderr } = sandbox.runRewind(['hook', host], {
    input: JSON.stringify(payload),
    cwd: sandbox.base,
    env: { QWEN_PROJECT_DIR: sandbox.root, CLAUDE_PROJECT_DIR: sandbox.root, ...env },
  })
  assert.deepEqual([status, stderr], [0, ''], name)
  return stdout
}

for (const [host, shellTool, editTools] of [
  ['copilot', 'bash', { write: 'b-P2.txt', 'apply-patch': 'c.txt' }],
  ['qwen', 'shell', { 'write-file': 'b-P1.txt' }],
]) {
  test(`${host}: each change is attributed to its tool, and no file contents become a label`, (t) => {
    const sandbox = createSandbox(t, { 'a.txt': 'one\n' })
    const replay = (name, overrides) =>
      assert.equal(replayPayload(sandbox, `${host}/${name}`, { session_id: 'session-a', ...overrides }), '')
    for (const name of ['session-start', 'user-prompt-submit', `pre-tool-use.${shellTool}`]) replay(name)
    sandbox.writeFile('a.txt', 'one\ntwo\n')
    replay(`post-tool-use.${shellTool}`)
    for (const [tool, file] of Object.entries(editTools)) {
      replay(`pre-tool-use.${tool}`)
      sandbox.writeFile(file, 'hello\n')
      replay(`pre-tool-use.${tool}`, { hook_event_name: 'PostToolUse' })
    }
    replay('stop')
    const { steps } = sandbox.runJson('show', '1')
    assert.deepEqual(
      steps.flatMap((step) => step.changes.map((change) => [change.path, change.credits[0].author])),
      [['a.txt', 'command'], ...Object.values(editTools).map((file) => [file, 'edit'])],
    )
    assert.doesNotMatch(JSON.stringify(steps), /hello/)
  })
}

test("copilot: a subagent's tool joins its parent's turn", (t) => {
  const sandbox = createSandbox(t)
  for (const name of ['user-prompt-submit', 'pre-tool-use.in-subagent']) replayPayload(sandbox, `copilot/${name}`)
  assert.deepEqual(sandbox.listLabels(), ['Now do P2'])
  assert.equal(sandbox.runJson('show', '1').steps.length, 1)
})

test("a background task's notification is not a turn", (t) => {
  const sandbox = createSandbox(t)
  for (const [host, tag] of [
    ['copilot', 'system_notification'],
    ['qwen', 'task-notification'],
  ]) {
    replayPayload(sandbox, `${host}/user-prompt-submit`)
    const fields = { prompt: `<${tag}>\ndone\n</${tag}>`, prompt_id: 'next', submitted_prompt: undefined }
    replayPayload(sandbox, `${host}/user-prompt-submit`, fields)
  }
  assert.deepEqual(sandbox.listLabels(), ['Now do P1', 'Now do P2'])
})

test("Claude Code's hook ignores Copilot's events, but not those of a Claude Code that Copilot started", (t) => {
  const sandbox = createSandbox(t)
  const options = { host: 'claude', env: { COPILOT_CLI: '1', COPILOT_PROJECT_DIR: sandbox.root } }
  replayPayload(sandbox, 'copilot/user-prompt-submit', options)
  replayPayload(sandbox, 'claude-code/user-prompt-submit', { ...options, prompt: 'from Claude Code' })
  assert.deepEqual(sandbox.listLabels(), ['from Claude Code'])
})

test("an event of VS Code, which can run Claude Code's hook and Copilot's, is recorded once", (t) => {
  const sandbox = createSandbox(t)
  const input = sandbox.buildPayload('UserPromptSubmit', { prompt: 'hello', timestamp: '2027-01-05T19:07:28.434Z' })
  for (const host of ['claude', 'copilot']) assert.equal(sandbox.runRewind(['hook', host], { input }).stdout, '')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.host),
    ['copilot'],
  )
  // Claude Code always sets the variable, so a version that adds a timestamp is still recorded.
  sandbox.runRewind(['hook', 'claude'], { input, env: { CLAUDE_PROJECT_DIR: sandbox.root } })
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.host),
    ['claude', 'copilot'],
  )
})

test('qwen: a mid-turn prompt joins the turn, and can be a chat command', (t) => {
  const sandbox = createSandbox(t)
  const session = { session_id: 'session-a' }
  for (const name of ['user-prompt-submit', 'user-prompt-submit.mid-turn'])
    replayPayload(sandbox, `qwen/${name}`, session)
  assert.deepEqual(sandbox.listLabels(), ['Now do P1'])
  const reply = replayPayload(sandbox, 'qwen/user-prompt-submit.mid-turn', { ...session, prompt: '$rewind list' })
  assert.match(JSON.parse(reply).reason, /Now do P1/)
})

test("qwen: a notice at the end of a turn is for the user, and doesn't continue the turn", (t) => {
  const sandbox = createSandbox(t)
  sandbox.writeConfig('{')
  assert.deepEqual(Object.keys(JSON.parse(replayPayload(sandbox, 'qwen/stop'))), ['systemMessage'])
})
