// The installed extension on real PHP, against stubs of Hatfield's API. Each action runs in a new process.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { createSandbox } from '../support/sandbox.mjs'

const HOST_COMMAND = [process.env.PHP ?? 'php', fileURLToPath(new URL('host.php', import.meta.url))]

function createHost(t, settings = {}) {
  const sandbox = createSandbox(t, { 'README.md': 'hello\n', 'src/app.js': 'one\r\ntwo', '.env': 'TOKEN=hunter2\n' })
  sandbox.runSuccessfully('install', 'hatfield')
  const host = {
    sandbox,
    session: 'session-a',
    runAction(action) {
      const input = { directory: sandbox.root, session: host.session, settings: { file_rewind: settings }, ...action }
      const { status, stdout, stderr, error } = sandbox.runProgram(HOST_COMMAND, { input: JSON.stringify(input) })
      assert.equal(status, 0, error?.message ?? stdout + stderr)
      return JSON.parse(stdout)
    },
    commitEvents: (events, status = 'running') => host.runAction({ type: 'commit', events, status }),
    sendPrompt: (text, kind = 'follow_up') =>
      host.commitEvents([{ type: 'agent_command_applied', payload: { kind, text } }, { type: 'turn_advanced' }]),
    callTool(tool, toolArguments, applyEffect) {
      assert.equal(host.runAction({ type: 'call', tool, arguments: toolArguments }).denial, null)
      applyEffect()
      host.runAction({ type: 'result', tool, arguments: toolArguments })
    },
    runBash: (command) => host.callTool('bash', { command }, () => sandbox.runShell(command)),
    endTurn: (reason = 'completed') => host.commitEvents([{ type: 'agent_end', payload: { reason } }], reason),
    runCommand: (text, options) => host.runAction({ type: '/rewind', text, ...options }).messages.join('\n'),
  }
  return host
}

test("deleted files come back through /rewind, and Hatfield's session logs stay", (t) => {
  const host = createHost(t)
  const { sandbox } = host
  const messages = ['system', 'user'].map((role) => ({ role, content: [{ type: 'text', text: `${role} text` }] }))
  host.commitEvents([{ type: 'run_started', payload: { payload: { messages } } }])
  host.runBash('rm -r src .env')
  host.endTurn()
  sandbox.writeFile('.hatfield/sessions/1/events.jsonl', 'live\n')
  assert.deepEqual(sandbox.listLabels(), ['user text'])

  const preview = host.runCommand('restore 1')
  assert.match(preview, /src\/app\.js[^]*Send `\/rewind yes`/)
  assert.doesNotMatch(preview, /hunter2/)
  assert.equal(sandbox.hasPath('src'), false)
  assert.match(host.runCommand('yes'), /Tell the model/)
  assert.deepEqual(['src/app.js', '.env'].map(sandbox.readFile, sandbox), ['one\r\ntwo', 'TOKEN=hunter2\n'])
  assert.equal(sandbox.readFile('.hatfield/sessions/1/events.jsonl'), 'live\n')
  host.runCommand('undo')
  host.runCommand('yes')
  assert.equal(sandbox.hasPath('src'), false)
  assert.equal(sandbox.runJson('doctor').hosts.find((row) => row.host === 'hatfield').problems.length, 0)
})

test("a bare /rewind lists only the current session's prompts, in both versions of the API", (t) => {
  const host = createHost(t)
  host.sendPrompt('first session')
  host.session = 'session-b'
  host.sendPrompt('second session')
  for (const hasSessionApi of [false, true]) {
    const listing = host.runCommand('', { hasSessionApi })
    assert.match(listing, /second session/)
    assert.doesNotMatch(listing, /first session/)
  }
  assert.match(host.runCommand('', { session: '' }), /second session[^]*first session/)
})

test("steering joins the turn, and a revert keeps the user's edit during an edit tool", (t) => {
  const host = createHost(t)
  const { sandbox } = host
  host.sendPrompt('edit the readme')
  host.sendPrompt('be brief', 'steer')
  host.sendPrompt('', 'cancel')
  host.callTool('read', { path: 'README.md' }, () => {})
  host.callTool('write', { path: 'README.md', content: 'new' }, () =>
    sandbox.writeFiles({ 'README.md': 'new', 'mine.txt': 'mine' }),
  )
  host.commitEvents([{ type: 'llm_step_failed' }], 'failed')
  const rows = sandbox.runJson('list', '--all').checkpoints
  assert.deepEqual(rows.map((row) => row.kind).sort(), ['end', 'prompt', 'step'])
  sandbox.runRewind(['revert', '1', '-y'])
  assert.deepEqual(['README.md', 'mine.txt'].map(sandbox.readFile, sandbox), ['hello\n', 'mine'])
})

test('a prompt that resembles a chat command cancels the plan, and a large prompt is recorded', (t) => {
  const host = createHost(t)
  host.sendPrompt(`delete ${'x'.repeat(1 << 20)}`)
  host.runBash('rm README.md')
  host.endTurn()
  host.runCommand('restore 1')
  host.sendPrompt('$rewind yes')
  assert.match(host.runCommand('yes'), /No plan is waiting/)
  assert.equal(host.sandbox.hasPath('README.md'), false)
  assert.equal(host.sandbox.listLabels().length, 2)
})

for (const [cause, settings, breakInstallation, expected] of [
  ['a missing executable', {}, ({ rewindHome }) => fs.rmSync(path.join(rewindHome, 'bin/rewind')), /install hatfield/],
  [
    'a crashing executable',
    {},
    ({ rewindHome }) => fs.writeFileSync(path.join(rewindHome, 'bin/rewind'), '#!/bin/sh\nexit 9\n'),
    /install hatfield/,
  ],
  ['an invalid config', {}, (sandbox) => sandbox.writeConfig('{'), /config\.json is invalid/],
  ['an invalid setting', { max_retained_turns: 'many' }, () => {}, /file_rewind\.max_retained_turns/],
]) {
  test(`${cause} denies no tool, and is reported in the status panel and by /rewind`, (t) => {
    const host = createHost(t, settings)
    breakInstallation(host.sandbox)
    host.sendPrompt('a prompt')
    host.runBash('touch new.txt')
    const { status } = host.runAction({ type: 'tick' })
    assert.match(status, /^rewind: this turn is not protected\.[^\n]*$/)
    assert.match(status, expected)
    assert.equal(host.runAction({ type: 'tick' }).status, null)
    assert.match(host.runCommand('list'), expected)
  })
}

test('file_rewind.enabled: false records nothing', (t) => {
  const host = createHost(t, { enabled: false })
  host.sendPrompt('a prompt')
  host.runBash('touch new.txt')
  assert.deepEqual(host.sandbox.listLabels(), [])
})

test('the numeric file_rewind settings override the config file', (t) => {
  const host = createHost(t, { max_file_bytes: '20000', max_retained_turns: 2, git_timeout_seconds: 30 })
  const { sandbox } = host
  sandbox.writeConfig({ hookTimeoutSeconds: 0.000001 })
  sandbox.writeFile('large.bin', 'x'.repeat(20001))
  host.sendPrompt('a prompt')
  const { skipped } = sandbox.runJson('export', '1', path.join(sandbox.base, 'export'))
  assert.deepEqual(
    skipped.map((entry) => entry.path),
    ['large.bin'],
  )
})

test("the guard's denial blocks the tool call", (t) => {
  const host = createHost(t)
  host.sendPrompt('clean up')
  const { denial } = host.runAction({
    type: 'call',
    tool: 'bash',
    arguments: { command: `rm -rf ${host.sandbox.home}` },
  })
  assert.match(denial, /^rewind denied this command/)
})
