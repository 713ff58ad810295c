// Commands typed into an agent's chat, which the prompt hook executes.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'
import { createTwoTurnSandbox, sendChatCommand } from './chat-session.mjs'

test('read-only commands reply, change no file and record no checkpoint', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  const before = sandbox.takeSnapshot()
  const expectedReplies = {
    '': /second prompt[^]*first prompt/,
    'LIST -n 1': /second prompt/,
    'list b.txt': /second prompt/,
    'list --all': /step 2/,
    'diff 2': /-.*two[^]*\+.*zero/,
    'diff #1 --stat': /b\.txt/,
    'diff --keep-mine': /Restoring 1/,
    show: /second prompt/,
    'show 2': /-.*zero[^]*\+.*one/,
    status: /project/,
    help: /restore N/,
    'restore --help': /restore N/,
    'restore 1': /\$rewind yes/,
  }
  for (const [commandLine, expected] of Object.entries(expectedReplies))
    assert.match(sendChatCommand(sandbox, commandLine), expected, commandLine)
  assert.deepEqual([sandbox.takeSnapshot(), sandbox.listLabels()], [before, ['second prompt', 'first prompt']])
})

test('misspelled commands and invalid arguments get an error reply', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  const expectedReplies = {
    'restor 1': /Did you mean `\$rewind restore`/,
    'please go back': /please.*chat command|chat command.*please/,
    restore: /needs a number/,
    'restore 1 -y': / -y\b/,
    'diff 1 --show-ignored': /only in a terminal/,
    'show 1:a.txt': /only in a terminal/,
    'list -n many': /-n/,
    'restore "1': /quote/,
    'restore 9': /9/,
    'yes please': /please/,
    '\x1b[2Jx': /\[2j/,
  }
  for (const [commandLine, expected] of Object.entries(expectedReplies))
    assert.match(sendChatCommand(sandbox, commandLine), expected, commandLine)
  for (const prompt of ['$rewind', '  $Rewind list\n', '$rewindlist', '$rewindlsit', '$rewind-list', '$rewind?']) {
    assert.equal(sandbox.runHook('UserPromptSubmit', { prompt }).decision, 'block', prompt)
  }
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.listLabels().length], ['two\n', 2])
})

test('a prompt that is not a command is forwarded to the model', (t) => {
  const sandbox = createSandbox(t)
  const prompts = [
    'rewind the tape in player.js',
    'what does $rewind list do?',
    '$rewinder is null',
    '$rewind-tape now',
    '/rewind',
    'ééééé',
  ]
  for (const prompt of prompts) assert.equal(sandbox.runHook('UserPromptSubmit', { prompt }), null)
  assert.deepEqual(sandbox.listLabels().reverse(), prompts)
})

test('revert --session selects the current session, and save accepts a label', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sandbox.recordTurn('elsewhere', () => sandbox.writeFile('c.txt', 'theirs\n'), 'session-b')
  sendChatCommand(sandbox, 'save before the revert')
  sendChatCommand(sandbox, 'revert --session')
  sendChatCommand(sandbox, 'yes')
  assert.deepEqual(
    [sandbox.readFile('a.txt'), sandbox.hasPath('b.txt'), sandbox.hasPath('c.txt')],
    ['zero\n', false, true],
  )
  assert.equal(sandbox.listLabels()[0], 'before the revert')
})

test("numeric selectors refer to the session's last list", (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sendChatCommand(sandbox, 'list')
  sandbox.recordTurn('elsewhere', () => sandbox.writeFile('a.txt', 'three\n'), 'session-b')
  assert.match(sendChatCommand(sandbox, 'restore 1', { session_id: 'session-b' }), /elsewhere/)
  assert.match(sendChatCommand(sandbox, 'restore 3'), /last list here had no 3/)
  assert.match(sendChatCommand(sandbox, 'restore 1.3'), /no step 3/)
  for (const [selector, expected] of [
    ['1.2', 'two\n'],
    ['1', 'one\n'],
  ]) {
    sendChatCommand(sandbox, `restore ${selector}`)
    sendChatCommand(sandbox, 'yes')
    assert.equal(sandbox.readFile('a.txt'), expected)
  }
})

test("a reply warns when its numbers differ from the last list's, and an empty list pins no numbers", (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'zero\n' })
  assert.match(sendChatCommand(sandbox, 'list'), /The hooks run/)
  sandbox.recordTurn('bad edit', () => sandbox.writeFile('a.txt', 'one\n'))
  assert.match(sendChatCommand(sandbox, 'restore 1'), /bad edit/)
  sendChatCommand(sandbox, 'list')
  assert.doesNotMatch(sendChatCommand(sandbox, 'undo'), /Turn numbers have changed/)
  sandbox.recordTurn('later', () => {})
  for (const commandLine of ['undo', 'show 1', 'restore 1'])
    assert.match(sendChatCommand(sandbox, commandLine), /Turn numbers have changed/, commandLine)
  assert.doesNotMatch(sendChatCommand(sandbox, 'list'), /Turn numbers have changed/)
})

test('diffs are coloured and truncated, and no reply contains a secret', (t) => {
  const sandbox = createSandbox(t, {
    '.env': 'KEY=old-secret\n',
    'long.txt': 'line\n'.repeat(5000),
    'a.min.js': 'x'.repeat(500_000),
  })
  sandbox.recordTurn('bad edit', () =>
    sandbox.writeFiles({ '.env': 'KEY=new-secret\n', 'long.txt': '\x1b]0;title\x07\n', 'a.min.js': '' }),
  )
  for (const commandLine of ['diff 1', 'show 1', 'restore 1']) {
    const { systemMessage } = sandbox.runHook('UserPromptSubmit', { prompt: `$rewind ${commandLine}` })
    assert.ok(systemMessage.includes('\x1b[') && !systemMessage.includes('\x1b]'), commandLine)
    assert.ok(systemMessage.includes('.env') && systemMessage.length < 30_000, commandLine)
  }
  for (const commandLine of ['diff 1', 'diff 1 .env', 'show 1', 'show 1:.env', 'restore 1', 'yes'])
    assert.doesNotMatch(sendChatCommand(sandbox, commandLine), /-secret/)
  assert.doesNotMatch(JSON.stringify(sandbox.runHook('UserPromptSubmit', { prompt: 'next' })), /-secret/)
})

test('a command gets a reply when the config is invalid', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  sandbox.writeConfig({ exclued: [] })
  assert.match(sendChatCommand(sandbox, 'list'), /config\.json/)
})

test('Claude Code and Gemini CLI each get their own reply format', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  const getHookReply = (host, event, prompt) =>
    JSON.parse(sandbox.runRewind(['hook', host], { input: sandbox.buildPayload(event, { prompt }) }).stdout)
  for (const prompt of ['/file-rewind restore 1', '$rewind restore 1']) {
    const { reason, ...rest } = getHookReply('claude', 'UserPromptSubmit', prompt)
    assert.match(reason, /`\/file-rewind yes`/)
    assert.deepEqual(rest, {
      decision: 'block',
      hookSpecificOutput: { hookEventName: 'UserPromptSubmit', suppressOriginalPrompt: true },
    })
  }
  const { decision, reason } = getHookReply(
    'gemini',
    'BeforeAgent',
    '<hook_context>from another hook</hook_context>\n\n$rewind list',
  )
  assert.equal(decision, 'deny')
  assert.match(reason, /second prompt/)
  // Gemini CLI would show this line as bold text and a line break.
  sandbox.writeFile('a.txt', '**a** `b` \\\\ c\n')
  assert.ok(getHookReply('gemini', 'BeforeAgent', '$rewind diff 1').reason.includes('\n`` -**a** `b` \\\\ c ``\n'))
})

test('the chat keeps its project after the agent deletes the .git above it', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'kept\n', 'sub/b.txt': '' })
  sandbox.runGit('init', '-q')
  const sendPrompt = (prompt) => sandbox.runHook('UserPromptSubmit', { prompt }, { cwd: sandbox.resolvePath('sub') })
  sendPrompt('bad edit')
  sandbox.runShell('rm -rf .git a.txt')
  sendPrompt('$rewind restore 1')
  sendPrompt('$rewind yes')
  assert.equal(sandbox.readFile('a.txt'), 'kept\n')
})

test("a diff lists the paths that can't be restored", (t) => {
  const sandbox = createSandbox(t, { big: 'x'.repeat(200) })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.recordTurn('bad edit', () => sandbox.runShell('rm big'))
  assert.match(sendChatCommand(sandbox, 'diff 1'), /:\n +big: /)
})

test('a # is literal, inside quotes too', (t) => {
  const sandbox = createSandbox(t, { 'notes #2.md': 'original' })
  for (const commandLine of ['"fix #12"', "'fix #12'", 'fix #12', 'fix\t#12', 'fix \\#12']) {
    sendChatCommand(sandbox, `save ${commandLine}`)
    assert.equal(sandbox.listLabels()[0], 'fix #12', commandLine)
  }
  sandbox.writeFile('notes #2.md', 'edited')
  sendChatCommand(sandbox, "restore #1 'notes #2.md'")
  sendChatCommand(sandbox, 'yes')
  assert.equal(sandbox.readFile('notes #2.md'), 'original')
  assert.match(sendChatCommand(sandbox, 'save a\0b'), /NUL/)
})

test("Codex's first reply in a session names the effect on Esc Esc and the workaround", (t) => {
  const sandbox = createTwoTurnSandbox(t)
  assert.match(sendChatCommand(sandbox, 'list'), /Esc Esc.*\/fork.*!rewind yes/)
  assert.doesNotMatch(sendChatCommand(sandbox, 'list'), /Esc Esc/)
  assert.match(sendChatCommand(sandbox, 'list', { session_id: 'session-b' }), /Esc Esc/)
})

for (const selector of ['2.end', '2.1.end']) {
  test(`${selector} is pinned to the last list`, (t) => {
    const sandbox = createTwoTurnSandbox(t)
    sendChatCommand(sandbox, 'list')
    sandbox.recordTurn('third prompt', () => sandbox.writeFile('a.txt', 'three\n'))
    sendChatCommand(sandbox, `restore ${selector}`)
    sendChatCommand(sandbox, 'yes')
    assert.deepEqual([sandbox.readFile('a.txt'), sandbox.hasPath('b.txt')], ['one\n', false])
  })
}

test('--include-unsure is accepted by revert and --keep-mine', (t) => {
  for (const commandLine of ['revert 1', 'revert --session', 'restore 1 --keep-mine']) {
    const sandbox = createSandbox(t, { 'a.txt': 'original' })
    sandbox.runHook('PreToolUse', { session_id: 'session-b', tool_name: 'Bash', tool_input: { command: 'make' } })
    sandbox.recordTurn('delete', () => fs.rmSync(sandbox.resolvePath('a.txt')))
    assert.match(sendChatCommand(sandbox, commandLine), /nothing to confirm/, commandLine)
    sendChatCommand(sandbox, `${commandLine} --include-unsure`)
    sendChatCommand(sandbox, 'yes')
    assert.equal(sandbox.readFile('a.txt'), 'original', commandLine)
  }
})

test('--include-unsure without --keep-mine names the missing option', (t) => {
  const sandbox = createTwoTurnSandbox(t)
  for (const subcommand of ['restore', 'diff'])
    assert.match(sendChatCommand(sandbox, `${subcommand} 1 --include-unsure`), /--include-unsure.*--keep-mine/)
})

test('after list --all, a number selects the start of its turn', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'original' })
  sandbox.recordTurn('edit', () => sandbox.writeFile('a.txt', 'edited'))
  sandbox.writeFile('a.txt', 'user')
  assert.match(sendChatCommand(sandbox, 'list --all'), /1\.end/)
  for (const [selector, expected] of [
    ['1', 'original'],
    ['1.end', 'edited'],
  ]) {
    sendChatCommand(sandbox, `restore ${selector}`)
    sendChatCommand(sandbox, 'yes')
    assert.equal(sandbox.readFile('a.txt'), expected)
  }
})

test("--session excludes another host's session with the same id, which HOST:ID selects", (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('codex prompt', () => sandbox.writeFile('codex.txt', ''))
  const sendEvent = (...args) => sandbox.runSuccessfully('hook', 'custom', ...args, '--session', 'session-a')
  sendEvent('prompt', '--prompt', 'custom prompt')
  sendEvent('tool-start')
  sandbox.writeFile('custom.txt', '')
  sendEvent('tool-end')
  sendEvent('turn-end')
  assert.deepEqual(sendChatCommand(sandbox, 'list --session').match(/(codex|custom) prompt/g), ['codex prompt'])
  for (const [commandLine, expected] of [
    ['--session', [false, true]],
    ['--session custom:session-a', [false, false]],
  ]) {
    sendChatCommand(sandbox, `revert ${commandLine}`)
    sendChatCommand(sandbox, 'yes')
    assert.deepEqual([sandbox.hasPath('codex.txt'), sandbox.hasPath('custom.txt')], expected)
  }
})
