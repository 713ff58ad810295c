// `rewind hook`: what it records, that it never blocks the agent, and that it reports every failure.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, ENTRY_POINTS } from '../support/sandbox.mjs'

const TIMEOUT_PATTERN = /time\w*( \w+)? out/i
const PROJECT_DIRECTORY_VARIABLES = { 'claude-code': 'CLAUDE_PROJECT_DIR', gemini: 'GEMINI_PROJECT_DIR' }

/** Sends the captured payload `name`, such as `codex/stop`, and asserts that the hook prints nothing. */
function replayPayload(sandbox, name, overrides = {}) {
  const [hostName] = name.split('/')
  const text = fs.readFileSync(new URL(`../fixtures/payloads/${name}.json`, import.meta.url), 'utf8')
  const payload = {
    ...JSON.parse(text.replaceAll('/home/user/project', JSON.stringify(sandbox.root).slice(1, -1))),
    session_id: 'session-a',
    ...overrides,
  }
  // A host that passes the project directory in an environment variable may start the hook in any directory.
  const spawnOptions =
    hostName in PROJECT_DIRECTORY_VARIABLES
      ? { cwd: sandbox.base, env: { [PROJECT_DIRECTORY_VARIABLES[hostName]]: sandbox.root } }
      : {}
  const { status, stdout, stderr } = sandbox.runRewind(['hook', hostName.replace('-code', '')], {
    input: JSON.stringify(payload),
    ...spawnOptions,
  })
  assert.deepEqual([status, stdout, stderr], [0, '', ''], name)
}

const listProtection = (sandbox) => sandbox.runJson('list').checkpoints.map((row) => [row.label, row.protected])

/** Maps each path that the newest turn changed to its author. */
function getChangeAuthors(sandbox) {
  const changes = sandbox.runJson('show', '1').steps.flatMap((step) => step.changes)
  return Object.fromEntries(changes.map((change) => [change.path, change.credits[0].author]))
}

const TURN_PAYLOADS = {
  codex: [
    'user-prompt-submit',
    'pre-tool-use.apply-patch',
    'post-tool-use.apply-patch',
    'pre-tool-use.bash',
    'post-tool-use.bash',
    'stop',
  ],
  'claude-code': [
    'user-prompt-submit',
    'pre-tool-use.write',
    'post-tool-use.write',
    'pre-tool-use.bash',
    'post-tool-use.bash',
    'stop',
  ],
  gemini: [
    'before-agent',
    'before-tool.write-file',
    'after-tool.write-file',
    'before-tool.shell',
    'after-tool.shell-cancelled',
    'after-agent',
  ],
}

for (const [host, [prompt, editStart, editEnd, shellStart, shellEnd, stop]] of Object.entries(TURN_PAYLOADS)) {
  test(`${host}: captured payloads record one turn, with no output`, (t) => {
    const sandbox = createSandbox(t, { 'a.txt': 'one\n' })
    const replayPayloads = (...names) => names.forEach((name) => replayPayload(sandbox, `${host}/${name}`))
    replayPayloads('session-start', prompt, editStart)
    sandbox.writeFiles({ 'b.txt': 'hello\n', 'saved-in-an-editor.txt': 'mine\n' })
    replayPayloads(editEnd, shellStart)
    sandbox.writeFile('a.txt', 'one\ntwo\n')
    replayPayloads(shellEnd, stop, 'session-end')
    assert.deepEqual(listProtection(sandbox), [['Add a line to a.txt and create b.txt', true]])
    assert.deepEqual(getChangeAuthors(sandbox), {
      'a.txt': 'command',
      'b.txt': 'edit',
      'saved-in-an-editor.txt': 'unsure',
    })
  })
}

test('a patch attributes added, deleted, updated and moved files, relative to its working directory', (t) => {
  const sandbox = createSandbox(t, { 'sub/old.txt': 'old', 'gone.txt': 'gone' })
  const lines = [
    '*** Begin Patch',
    '*** Update File: old.txt',
    '*** Move to: new name.txt',
    '@@',
    ' *** Add File: quoted.txt',
    '*** Delete File: ../gone.txt',
    `*** Add File: ${sandbox.resolvePath('abs.txt')}`,
    '+a-secret',
    '*** Add File: /outside.txt',
    '*** End Patch',
  ]
  const call = {
    cwd: sandbox.resolvePath('sub'),
    tool_name: 'apply_patch',
    tool_use_id: '1',
    tool_input: { command: lines.join('\r\n') },
  }
  sandbox.runHook('UserPromptSubmit', { prompt: 'move' })
  sandbox.runHook('PreToolUse', call)
  sandbox.runShell('mv sub/old.txt "sub/new name.txt"; rm gone.txt; echo 1 >abs.txt; echo 2 >sub/quoted.txt')
  sandbox.runHook('PostToolUse', call)
  assert.deepEqual(getChangeAuthors(sandbox), {
    'abs.txt': 'edit',
    'gone.txt': 'edit',
    'sub/new name.txt': 'edit',
    'sub/old.txt': 'edit',
    'sub/quoted.txt': 'unsure',
  })
  assert.doesNotMatch(sandbox.runSuccessfully('--json', 'list', '--all'), /a-secret/)
})

test('every edit tool of Claude Code and Gemini CLI is attributed its file', (t) => {
  const tools = [
    ['Edit', 'file_path'],
    ['MultiEdit', 'file_path'],
    ['NotebookEdit', 'notebook_path'],
    ['replace', 'file_path'],
  ]
  for (const [tool_name, key] of tools) {
    const sandbox = createSandbox(t, { named: 'original' })
    const host = tool_name === 'replace' ? 'gemini' : 'claude-code'
    const [prompt, start, end] = TURN_PAYLOADS[host].map((name) => `${host}/${name}`)
    const call = { tool_name, tool_input: { [key]: 'named' } }
    replayPayload(sandbox, prompt)
    replayPayload(sandbox, start, call)
    sandbox.writeFile('named', 'x')
    replayPayload(sandbox, end, call)
    assert.deepEqual(getChangeAuthors(sandbox), { named: 'edit' }, tool_name)
  }
})

test('subagent, host-generated and mid-turn prompts start no turn', (t) => {
  const sandbox = createSandbox(t)
  for (const name of ['user-prompt-submit', 'user-prompt-submit.in-subagent', 'user-prompt-submit'])
    replayPayload(sandbox, `codex/${name}`)
  for (const name of ['user-prompt-submit', 'stop', 'user-prompt-submit.task-notification'])
    replayPayload(sandbox, `claude-code/${name}`)
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.host),
    ['claude', 'codex'],
  )
})

test('a restore removes what a command writes after an interrupt', (t) => {
  const sandbox = createSandbox(t)
  for (const name of ['user-prompt-submit', 'pre-tool-use.bash', 'interrupt']) replayPayload(sandbox, `codex/${name}`)
  sandbox.writeFile('late.txt', 'x')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(sandbox.hasPath('late.txt'), false)
})

test('unusual but valid payloads are recorded', (t) => {
  const sandbox = createSandbox(t)
  assert.equal(
    sandbox.runHook('UserPromptSubmit', { prompt: 'half \ud83d', transcript_path: null, agent_id: null }),
    null,
  )
  for (const tool_input of [null, 'text', [1, 2], { command: ['ls'], file_path: 3 }]) {
    assert.equal(sandbox.runHook('PreToolUse', { tool_name: 'mcp__a__b', tool_input }), null)
  }
  assert.equal(sandbox.runHook('PostToolUse', { tool_name: 'mcp__a__b', tool_response: 'x'.repeat(2 << 20) }), null)
  assert.equal(sandbox.runHook('SomeFutureEvent'), null)
  const [row] = sandbox.runJson('list').checkpoints
  assert.match(row.label, /^half \ufffd/)
  assert.equal(row.steps, 4)
})

test("a malformed payload doesn't block the agent, and is reported to the user", (t) => {
  const sandbox = createSandbox(t)
  for (const input of [
    '',
    'garbage',
    '[]',
    '{}',
    '{"session_id": 1}',
    '\x1b[2J',
    '['.repeat(100_000),
    Buffer.from([0xff, 0xfe]),
  ]) {
    const { status, stdout } = sandbox.runRewind(['hook', 'codex'], { input })
    assert.deepEqual([status, Object.keys(JSON.parse(stdout))], [0, ['systemMessage']])
    assert.match(stdout, /protected.*payload/)
  }
  assert.deepEqual(listProtection(sandbox), [])
  const truncatedPayload = sandbox.buildPayload('UserPromptSubmit', { prompt: 'truncated', model: 'x' }).slice(0, -4)
  assert.match(sandbox.runRewind(['hook', 'codex'], { input: truncatedPayload }).stdout, /systemMessage.*payload/)
  assert.deepEqual(listProtection(sandbox), [['truncated', false]])
})

test('a payload over 64 MiB is rejected, and the turn is marked unprotected', (t) => {
  const sandbox = createSandbox(t)
  sandbox.writeConfig({ hookTimeoutSeconds: 110 })
  assert.match(
    sandbox.runHook('UserPromptSubmit', { prompt: 'huge', extra: 'x'.repeat(64 << 20) }).systemMessage,
    /64 MiB/,
  )
  assert.deepEqual(listProtection(sandbox), [['huge', false]])
})

for (const [name, command] of Object.entries(ENTRY_POINTS)) {
  test(`${name}: bad arguments exit 0 and keep stdout, which reaches models, empty`, (t) => {
    const sandbox = createSandbox(t, {}, { command })
    for (const args of [[], ['emacs'], ['codex', '--what'], ['mine', 'lunch'], ['mine', 'run']]) {
      const { status, stdout, stderr } = sandbox.runRewind(['hook', ...args], { input: '' })
      assert.deepEqual([status, stdout, stderr !== ''], [0, '', true], args.join(' '))
    }
  })

  test(`${name}: the hook exits although stdin is never closed`, async (t) => {
    const sandbox = createSandbox(t, {}, { command })
    const hookProcess = sandbox.startRewind(['hook', 'codex'], { input: null })
    hookProcess.child.stdin.write(sandbox.buildPayload('UserPromptSubmit', { prompt: 'whole' }))
    assert.deepEqual(await hookProcess.done, { status: 0, signal: null, stdout: '', stderr: '' })
    assert.deepEqual(listProtection(sandbox), [['whole', true]])

    sandbox.writeConfig({ hookTimeoutSeconds: 1 })
    const { status, stdout } = await sandbox.startRewind(['hook', 'codex'], { input: null }).done
    assert.equal(status, 0)
    assert.match(JSON.parse(stdout).systemMessage, /time\w*( \w+)? out.*payload/i)
  })
}

test('a hook exits when the host closes its pipes', async (t) => {
  const sandbox = createSandbox(t)
  const { child, done } = sandbox.startRewind(['hook', 'codex'], { input: null })
  for (const stream of child.stdio) stream.destroy()
  assert.equal((await done).status, 0)
})

test('a hook that is blocked in a system call still replies, also to a chat command', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'one' })
  sandbox.recordTurn('first', () => {})
  // Opening a FIFO without a writer blocks forever, like a stalled mount.
  for (const entry of fs.readdirSync(sandbox.store, { withFileTypes: true }).filter((entry) => entry.isFile())) {
    sandbox.runShell('rm "$FILE"; mkfifo "$FILE"', { env: { FILE: path.join(entry.parentPath, entry.name) } })
  }
  sandbox.writeConfig({ hookTimeoutSeconds: 1 })
  assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'second' }).systemMessage, TIMEOUT_PATTERN)
  const reply = sandbox.runHook('UserPromptSubmit', { prompt: '$rewind list' })
  assert.equal(reply.decision, 'block')
  assert.match(JSON.stringify(reply), TIMEOUT_PATTERN)
})

test('a first checkpoint that times out reports it, and keeps its progress', (t) => {
  const sandbox = createSandbox(t)
  const { store } = sandbox
  // Sparse files are slow to read but fast to store, so even a short timeout leaves time to write a pack.
  for (let index = 0; index < 400; index++) {
    const name = `assets/${index % 20}/${index}.bin`
    sandbox.writeFile(name, randomBytes(64))
    fs.truncateSync(sandbox.resolvePath(name), 2 << 20)
  }
  // The timeout increases until it is sufficient, so on any machine some hooks time out partway.
  const notices = []
  let packIndexFiles = []
  for (let seconds = 0.002; ; seconds *= 1.25) {
    sandbox.writeConfig({ hookTimeoutSeconds: seconds })
    const reply = sandbox.runHook('UserPromptSubmit', { prompt: 'go', session_id: `${seconds}`, turn_id: 'only' })
    if (reply === null) break
    notices.push(reply.systemMessage)
    packIndexFiles = sandbox.runShell(`find '${store}' -name '*.idx' || true`).split('\n').filter(Boolean)
  }
  assert.ok(notices.every((notice) => notice.includes('not protected')))
  assert.ok(
    notices.some((notice) => notice.includes('assets')),
    notices.join('\n'),
  )
  assert.notDeepEqual(packIndexFiles, [])
  const protectionFlags = sandbox.runJson('list', '-n', '1000').checkpoints.map((row) => row.protected)
  assert.deepEqual([protectionFlags[0], protectionFlags.includes(false)], [true, true])
})

test('the home directory is rejected, with one notice per session', (t) => {
  const sandbox = createSandbox(t)
  const sendPrompt = (session_id) =>
    sandbox.runHook('UserPromptSubmit', { prompt: 'hi', session_id }, { cwd: sandbox.home })
  assert.match(sendPrompt('a').systemMessage, /home directory/)
  assert.equal(sendPrompt('a'), null)
  assert.match(sendPrompt('b').systemMessage, /home directory/)
})

test("below a home directory that has a .git, the project root is the host's working directory", (t) => {
  const sandbox = createSandbox(t)
  const cwd = path.join(sandbox.home, 'work')
  sandbox.runGit('init', '-q', sandbox.home)
  fs.mkdirSync(cwd)
  assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'hi' }, { cwd }), null)
  const { root, checkpoints } = sandbox.runJson('-C', cwd, 'list')
  assert.deepEqual([root, checkpoints.length], [cwd, 1])
})

test("turns that can't be saved are reported once, marked unprotected, and never resolve to an older checkpoint", (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'zero' })
  sandbox.recordTurn('fine', () => sandbox.writeFile('a.txt', 'one'))
  sandbox.writeConfig({ exclude: 'not a list' })
  const replies = ['x', 'y', 'z'].map((prompt) => sandbox.runHook('UserPromptSubmit', { prompt }))
  assert.match(replies[0].systemMessage, /^rewind.*exclude/)
  assert.deepEqual(replies.slice(1), [null, null])
  sandbox.writeConfig({})
  assert.deepEqual(listProtection(sandbox), [
    ['z', false],
    ['y', false],
    ['x', false],
    ['fine', true],
  ])
  assert.deepEqual([sandbox.runRewind(['restore', '2', '-y']).status, sandbox.readFile('a.txt')], [1, 'one'])
})

test('with enabled: false a hook records nothing and prints nothing', (t) => {
  const sandbox = createSandbox(t)
  sandbox.writeConfig({ enabled: false })
  assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'hi' }), null)
  assert.deepEqual(listProtection(sandbox), [])
})

test('a custom host records events with arguments alone', async (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'one' })
  const sendEvent = async (...args) => {
    const { status, stdout, stderr } = await sandbox.startRewind(['hook', 'mine', ...args, '-C', sandbox.root], {
      input: null,
      cwd: sandbox.base,
    }).done
    assert.deepEqual([status, stderr], [0, ''])
    return stdout
  }
  await sendEvent('prompt', '--prompt', '--fix it')
  await sendEvent('tool-start', '--tool', 'edit', '--path', 'a.txt')
  sandbox.writeFile('a.txt', 'two')
  await sendEvent('tool-end', '--tool', 'edit')
  await sendEvent('turn-end')
  assert.deepEqual([listProtection(sandbox), getChangeAuthors(sandbox)], [[['--fix it', true]], { 'a.txt': 'edit' }])
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.match(await sendEvent('prompt', '--prompt', 'next'), /a\.txt/)
})

test('the end of a session with no open turn creates no store and no record', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'one' })
  assert.equal(sandbox.runHook('SessionEnd'), null)
  assert.equal(sandbox.runJson('status').exists, false)
  sandbox.recordTurn('first', () => {})
  const readHistory = () => fs.readFileSync(path.join(sandbox.store, 'history'), 'utf8')
  const before = readHistory()
  sandbox.runHook('SessionEnd')
  assert.equal(readHistory(), before)

  // A turn whose prompt event was missed is still open.
  sandbox.writeConfig('{ broken')
  sandbox.runHook('UserPromptSubmit', { prompt: 'second' })
  sandbox.writeConfig({})
  assert.match(sandbox.runSuccessfully('show', '1'), /wasn't protected/)
  sandbox.runHook('Stop')
  assert.notEqual(readHistory(), before)
})

test('a prompt that is recorded before the hook times out is listed once', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'one' })
  sandbox.runSuccessfully('save')
  // This file is read just after the checkpoint.
  sandbox.runShell('mkfifo "$FILE"', { env: { FILE: path.join(sandbox.store, 'recent-restores') } })
  sandbox.writeConfig({ hookTimeoutSeconds: 3 })
  sandbox.runHook('UserPromptSubmit', { prompt: 'once' })
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.label),
    ['once', ''],
  )
})
