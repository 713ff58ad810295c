// Dropped turns and `--conversation`, with written transcripts. ../hosts/conversation.test.mjs has the real clients.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { Project } from '../../npm/index.js'
import { generateLargeContent } from '../support/large-files.mjs'
import { createSandbox } from '../support/sandbox.mjs'

function createSession(t, host) {
  const sandbox = createSandbox(t, { 'README.md': 'hello\n' })
  const session = {
    sandbox,
    transcriptPath: path.join(sandbox.home, 'sessions/2027/01/01/rollout-first.jsonl'),
    appendEntries(...entries) {
      fs.mkdirSync(path.dirname(session.transcriptPath), { recursive: true })
      fs.appendFileSync(session.transcriptPath, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''))
    },
    runHook(event, fields) {
      const input = sandbox.buildPayload(event, { transcript_path: session.transcriptPath, ...fields })
      const { stdout, stderr } = sandbox.runRewind(['hook', host], { input })
      assert.equal(stderr, '')
      return stdout ? JSON.parse(stdout) : null
    },
    /** Runs a turn that creates the file `id`. `writePrompt` runs after the prompt hook. Returns the replies. */
    runTurn(id, writePrompt = () => {}, { hasTool = true, runTool = () => sandbox.writeFile(id, id) } = {}) {
      const isGemini = host === 'gemini'
      const [prompt, start, end, stop] = isGemini
        ? ['BeforeAgent', 'BeforeTool', 'AfterTool', 'AfterAgent']
        : ['UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'Stop']
      const fields = { prompt: id, tool_name: 'mcp__write', ...(!isGemini && { turn_id: id }) }
      const replies = [session.runHook(prompt, fields)]
      writePrompt()
      if (hasTool) {
        replies.push(session.runHook(start, fields))
        runTool()
        replies.push(session.runHook(end, fields))
      }
      return [...replies, session.runHook(stop, fields)].filter(Boolean)
    },
  }
  return session
}

/** Asserts that `replies` is one report of the files `names`, and that its command removes exactly those. */
function assertReport({ sandbox }, replies, eventName, names) {
  assert.equal(replies.length, 1)
  const [{ systemMessage, hookSpecificOutput }] = replies
  assert.equal(hookSpecificOutput.hookEventName, eventName)
  assert.ok(hookSpecificOutput.additionalContext.includes(JSON.stringify(names)), hookSpecificOutput.additionalContext)
  const expected = fs.readdirSync(sandbox.root).filter((name) => !names.includes(name))
  sandbox.runSuccessfully(.../`\S+ (revert [^`]+)`/.exec(systemMessage)[1].split(' '), '-y')
  assert.deepEqual(fs.readdirSync(sandbox.root), expected)
}

function createCodexSession(t) {
  const session = createSession(t, 'codex')
  session.appendEntries({ type: 'session_meta', payload: {} })
  const offsets = {}
  return Object.assign(session, {
    runPrompt(id, options) {
      offsets[id] = fs.statSync(session.transcriptPath).size
      session.appendEntries({ type: 'event_msg', payload: { type: 'task_started', turn_id: id } })
      return session.runTurn(id, undefined, options)
    },
    startSegment(name, baseName, droppedId) {
      session.transcriptPath = path.join(session.sandbox.home, `sessions/2027/01/02/rollout-${name}.jsonl`)
      const base = baseName && { thread_id: baseName, end_byte_offset: offsets[droppedId] }
      session.appendEntries({ type: 'session_meta', payload: { history_base: base } })
    },
  })
}

test('Codex: repeated backtracks report only the turns that each one dropped', (t) => {
  const session = createCodexSession(t)
  for (const id of ['a', 'b', 'c', 'd']) assert.deepEqual(session.runPrompt(id), [])
  session.startSegment('second', 'first', 'd')
  assert.match(session.runPrompt('e')[0].systemMessage, /1 dropped turn: d\. `!rewind revert \w+`/)
  assert.deepEqual(session.runPrompt('f'), [])
  session.startSegment('third', 'first', 'c')
  assertReport(session, session.runPrompt('g'), 'UserPromptSubmit', ['c', 'e', 'f'])
  session.startSegment('fourth')
  assert.match(session.runPrompt('h')[0].hookSpecificOutput.additionalContext, /\["a","b","g"\]/)
})

test('dropped turns whose changes are already gone are not reported', (t) => {
  const session = createCodexSession(t)
  for (const id of ['a', 'b']) session.runPrompt(id)
  fs.rmSync(session.sandbox.resolvePath('b'))
  session.startSegment('second', 'first', 'b')
  assert.deepEqual(session.runPrompt('c'), [])
})

test('a dropped deletion inside a large ignored directory is reported', (t) => {
  const { sandbox, runPrompt, startSegment } = createCodexSession(t)
  sandbox.writeFile('.gitignore', 'data/\n')
  for (let index = 0; index <= 10_010; index++) sandbox.writeFile(`data/${index % 10}/${index}`, '')
  sandbox.runSuccessfully('save')
  runPrompt('a', { runTool: () => sandbox.runShell('rm data/1/1') })
  // This waits for the background job.
  sandbox.runSuccessfully('save')
  startSegment('second', 'first', 'a')
  assert.match(runPrompt('b')[0].systemMessage, /1 dropped turn: data\/1\/1\./)
})

for (const isRestored of [false, true]) {
  test(`a dropped change to a large file is ${isRestored ? 'not reported after a restore' : 'reported'}`, (t) => {
    const { sandbox, runPrompt, startSegment } = createCodexSession(t)
    sandbox.writeFile('video.mp4', generateLargeContent(1))
    sandbox.runSuccessfully('save')
    runPrompt('a', { runTool: () => sandbox.runShell('printf x | dd of=video.mp4 conv=notrunc status=none') })
    if (isRestored) sandbox.runSuccessfully('restore', '1', '-y')
    startSegment('second', 'first', 'a')
    const paths = runPrompt('b')
      .flatMap((reply) => reply.systemMessage ?? [])
      .map((notice) => /dropped turn: (\S+)\./.exec(notice)[1])
    assert.deepEqual(paths, isRestored ? [] : ['video.mp4'])
  })
}

function createClaudeSession(t) {
  const session = createSession(t, 'claude')
  /** The turn has a result on a side branch, as parallel tool calls leave, and a long answer. */
  session.runPrompt = (id, parentUuid, options) => {
    const entries = [
      { parentUuid, promptId: id, uuid: id },
      { parentUuid: id, promptId: id, uuid: `${id}-parallel` },
      { parentUuid: null, promptId: `${id}-subagent`, uuid: `${id}-subagent`, isSidechain: true },
      { parentUuid: id, uuid: `${id}-end`, message: 'x'.repeat(200_000) },
    ]
    return session.runTurn(id, () => session.appendEntries(...entries), options)
  }
  return session
}

test('Claude Code: a branch is reported at the first tool, and a compaction is none', (t) => {
  const session = createClaudeSession(t)
  assert.deepEqual([...session.runPrompt('a', null), ...session.runPrompt('b', 'a-end')], [])
  session.appendEntries({ parentUuid: null, logicalParentUuid: 'b-end', uuid: 'boundary' })
  assert.deepEqual([...session.runPrompt('c', 'boundary'), ...session.runPrompt('d', 'unknown-uuid')], [])
  assertReport(session, session.runPrompt('e', 'a-end'), 'PreToolUse', ['b', 'c', 'd'])
})

test('Claude Code: without a tool, the user is told at the end of the turn and the model at the next prompt', (t) => {
  const session = createClaudeSession(t)
  session.runPrompt('a', null)
  const [reply] = session.runPrompt('b', null, { hasTool: false })
  assert.deepEqual(Object.keys(reply), ['systemMessage'])
  assertReport(session, [{ ...reply, ...session.runPrompt('c', 'b-end')[0] }], 'UserPromptSubmit', ['a'])
})

test('Gemini CLI: a rewind to a prompt is reported, and a rollback within a turn is not', (t) => {
  const session = createSession(t, 'gemini')
  const appendMessage = (id, part) =>
    session.appendEntries({ id, timestamp: new Date().toISOString(), type: 'user', content: [part] })
  const runPrompt = (id) =>
    session.runTurn(id, () => {
      appendMessage(`message-${id}`, { text: '{"$rewindTo":"message-a"}' })
      appendMessage(`result-${id}`, { functionResponse: {} })
    })
  assert.deepEqual(['a', 'b'].flatMap(runPrompt), [])
  session.appendEntries({ $rewindTo: 'result-b' })
  assert.deepEqual(runPrompt('c'), [])
  session.appendEntries({ $rewindTo: 'message-b' })
  assertReport(session, runPrompt('d'), 'BeforeAgent', ['b', 'c'])
})

for (const host of ['codex', 'claude', 'gemini']) {
  test(`${host}: an unknown or missing transcript stays unchanged, and the turns are recorded`, (t) => {
    const session = createSession(t, host)
    assert.deepEqual(session.runTurn('a'), [])
    session.appendEntries('unknown', [1])
    assert.deepEqual(session.runTurn('b'), [])
    const firstPath = session.transcriptPath
    session.transcriptPath += '.2'
    session.appendEntries({ type: 'other' })
    assert.deepEqual(session.runTurn('c'), [])
    assert.deepEqual(session.sandbox.listLabels(), ['c', 'b', 'a'])
    assert.equal(fs.readFileSync(firstPath, 'utf8'), '"unknown"\n[1]\n')
  })
}

test('--conversation restores the files and exits 3 if the fork fails', (t) => {
  const { sandbox, runPrompt } = createCodexSession(t)
  sandbox.env.PATH = sandbox.home
  runPrompt('a')
  assert.equal(sandbox.runRewind(['restore', '1', '--conversation', '--dry-run']).status, 0)
  const { status, applied, error } = sandbox.runJson('restore', '1', '--conversation', '-y')
  assert.deepEqual([status, applied, sandbox.hasPath('a')], [3, true, false])
  assert.match(error.message, /wasn't forked: `codex` can't be run/)
  sandbox.env.PATH = process.env.PATH
})

test('a later plan without --conversation does not fork', (t) => {
  const { sandbox, runPrompt, runHook } = createCodexSession(t)
  runPrompt('a')
  const runCommand = (line) => sandbox.runRewind(line.split(' '), { env: { PATH: sandbox.home } })
  for (const line of ['restore 1 --conversation', 'restore 1']) runCommand(line)
  assert.equal(runCommand('yes').status, 0)
  runCommand('undo -y')
  const sendCommand = (line) => JSON.stringify(runHook('UserPromptSubmit', { prompt: `$rewind ${line}` }))
  for (const line of ['restore 1 --conversation', 'restore 1']) sendCommand(line)
  assert.doesNotMatch(sendCommand('yes'), /[Ff]orked/)
  assert.equal(sandbox.hasPath('a'), false)
})

test('--conversation changes nothing for a step, or for a host that has no fork', (t) => {
  const { sandbox, runTurn } = createSession(t, 'gemini')
  runTurn('a')
  for (const [selector, expected] of [
    ['1', /from Gemini CLI/],
    ['1.1', /needs a prompt/],
  ]) {
    const { status, stderr } = sandbox.runRewind(['restore', selector, '--conversation', '-y'])
    assert.deepEqual([status, sandbox.hasPath('a')], [2, true])
    assert.match(stderr, expected)
  }
})

test('in a chat, a host that has no fork is reported before any plan', (t) => {
  const { sandbox, runTurn, runHook } = createSession(t, 'gemini')
  runTurn('a')
  const sendCommand = (line) => runHook('BeforeAgent', { prompt: `$rewind ${line}` }).reason
  assert.match(sendCommand('restore 1 --conversation'), /from Gemini CLI/)
  assert.match(sendCommand('yes'), /No plan is waiting/)
  assert.equal(sandbox.hasPath('a'), true)
})

/** Returns a `PATH` whose `codex` answers the two requests of a fork. */
function createCodexStub(sandbox) {
  const script = `#!/bin/sh
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\\([^,}]*\\).*/\\1/p')
  [ -z "$id" ] || echo '{"id":'"$id"',"result":{"thread":{"id":"forked"}}}'
done
`
  fs.writeFileSync(path.join(sandbox.home, 'codex'), script, { mode: 0o755 })
  return sandbox.home + path.delimiter + process.env.PATH
}

test('--json has the fork after `yes`, and for a plan that needs no confirmation', (t) => {
  const { sandbox, runPrompt } = createCodexSession(t)
  sandbox.env.PATH = createCodexStub(sandbox)
  runPrompt('a')
  const summarize = ({ status, applied, conversation }) => [status, applied, conversation?.command]
  assert.deepEqual(summarize(sandbox.runJson('restore', '1', '--conversation')), [2, false, undefined])
  assert.equal(sandbox.runRewind(['restore', '1', '--conversation']).status, 2)
  assert.deepEqual(summarize(sandbox.runJson('yes')), [0, true, 'codex resume forked'])
  assert.equal(sandbox.hasPath('a'), false)
  assert.deepEqual(summarize(sandbox.runJson('restore', '1', '--conversation')), [0, true, 'codex resume forked'])
})

test('the API forks a conversation, and changes no file', async (t) => {
  const { sandbox, runPrompt } = createCodexSession(t)
  const originalPath = process.env.PATH
  process.env.PATH = createCodexStub(sandbox)
  t.after(() => (process.env.PATH = originalPath))
  runPrompt('a')
  const project = await Project.open(sandbox.root, { home: sandbox.rewindHome })
  const expected = { host: 'codex', session: 'forked', command: 'codex resume forked', directory: sandbox.root }
  assert.deepEqual(await project.forkConversation(1), expected)
  await assert.rejects(project.forkConversation('1.1'), /needs a prompt/)
  assert.equal(sandbox.hasPath('a'), true)
})
