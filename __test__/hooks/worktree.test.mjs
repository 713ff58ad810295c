// Claude Code moves a session between worktrees, and edit tools name paths outside the project.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

/** A repository, and a Claude Code session that was started in its main worktree. */
function createSession(t) {
  const sandbox = createSandbox(t, { 'a.txt': 'base\n', 'sub/b.txt': 'base\n' })
  for (const command of ['init -q', 'add .', 'commit -qm start']) sandbox.runGit(...command.split(' '))
  const session = { sandbox, notices: [], promptCount: 0, callCount: 0 }
  /** Sends the captured payload `name` with `cwd` and `fields` replaced, and returns the reply. */
  session.sendPayload = (name, cwd, fields) => {
    const captured = JSON.parse(
      fs.readFileSync(new URL(`../fixtures/payloads/claude-code/${name}.json`, import.meta.url), 'utf8'),
    )
    const payload = { ...captured, session_id: 'session-a', prompt_id: `prompt-${session.promptCount}`, cwd, ...fields }
    const result = sandbox.runRewind(['hook', 'claude'], {
      input: JSON.stringify(payload),
      env: { CLAUDE_PROJECT_DIR: sandbox.root },
    })
    assert.deepEqual([result.status, result.stderr], [0, ''])
    const reply = JSON.parse(result.stdout || '{}')
    if (reply.systemMessage) session.notices.push(reply.systemMessage)
    return reply
  }
  session.sendPrompt = (cwd, prompt) => {
    session.promptCount++
    return session.sendPayload('user-prompt-submit', cwd, { prompt })
  }
  session.runCommand = (cwd, command, fields) => {
    const call = { tool_input: { command }, tool_use_id: `call-${session.callCount++}`, ...fields }
    session.sendPayload('pre-tool-use.bash', cwd, call)
    sandbox.runShell(command, { cwd })
    session.sendPayload('post-tool-use.bash', cwd, call)
  }
  session.enterWorktree = (
    directory,
    create = () => sandbox.runGit('worktree', 'add', '-q', '--detach', directory),
  ) => {
    session.sendPayload('pre-tool-use.enter-worktree', sandbox.root)
    create()
    return session.sendPayload('post-tool-use.enter-worktree', directory)
  }
  return session
}

const readFile = (directory, name) => fs.readFileSync(path.join(directory, name), 'utf8')

for (const location of ['.claude/worktrees/x', '../external']) {
  test(`after EnterWorktree, ${location} is the project`, (t) => {
    const { sandbox, notices, sendPayload, sendPrompt, runCommand, enterWorktree } = createSession(t)
    const worktree = sandbox.resolvePath(location)
    sendPrompt(sandbox.root, 'first prompt')
    runCommand(sandbox.root, 'echo main > a.txt')
    enterWorktree(worktree)
    // The turn has ended in the main worktree, so this edit is the user's.
    sandbox.writeFile('sub/b.txt', 'user\n')
    runCommand(worktree, 'echo first > a.txt')
    sendPayload('stop', worktree)
    sendPrompt(path.join(worktree, 'sub'), 'second prompt')
    runCommand(path.join(worktree, 'sub'), 'rm ../a.txt')
    sendPayload('stop', worktree)

    assert.deepEqual(notices.slice(0, -1), [
      `rewind: the project is now ${worktree}. Run rewind there to see its turns.`,
    ])
    assert.match(notices.at(-1), /this turn deleted a\.txt/)
    assert.deepEqual(sandbox.listLabels('-C', sandbox.root), ['first prompt'])
    assert.deepEqual(sandbox.listLabels('-C', worktree), ['second prompt', 'first prompt'])
    sendPrompt(worktree, '/file-rewind restore 1')
    sendPrompt(worktree, '/file-rewind yes')
    assert.equal(readFile(worktree, 'a.txt'), 'first\n')
    sandbox.runSuccessfully('-C', worktree, 'revert', '2', '-y')
    assert.deepEqual([readFile(worktree, 'a.txt'), sandbox.readFile('a.txt')], ['base\n', 'main\n'])
    const { left, status } = sandbox.runJson('restore', '1', '--keep-mine', '-y', 'a.txt', 'sub')
    assert.deepEqual(
      [status, left, sandbox.readFile('a.txt'), sandbox.readFile('sub/b.txt')],
      [0, [], 'base\n', 'user\n'],
    )
  })
}

test('after ExitWorktree the turn continues in the main worktree, and the removed one can be restored', (t) => {
  const { sandbox, notices, sendPayload, sendPrompt, runCommand, enterWorktree } = createSession(t)
  const worktree = sandbox.resolvePath('../external')
  sendPrompt(sandbox.root, 'round trip')
  enterWorktree(worktree)
  runCommand(worktree, 'echo uncommitted > new.txt')
  sendPayload('pre-tool-use.exit-worktree', worktree)
  sandbox.runGit('worktree', 'remove', '--force', worktree)
  sendPayload('post-tool-use.exit-worktree', sandbox.root)
  runCommand(sandbox.root, 'rm a.txt')
  sendPayload('stop', sandbox.root)

  assert.equal(notices.length, 1, notices.join('\n'))
  assert.deepEqual(sandbox.listLabels('-C', sandbox.root), ['round trip'])
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.equal(sandbox.readFile('a.txt'), 'base\n')
  const { left } = sandbox.runJson('-C', worktree, 'restore', '1.2', '-y')
  assert.deepEqual(left, [])
  assert.equal(sandbox.runGit('-C', worktree, 'status', '--short'), '?? new.txt\n')
  assert.equal(readFile(worktree, 'new.txt'), 'uncommitted\n')
})

test('a change of cwd alone selects a worktree of the same repository, and no other directory', (t) => {
  const { sandbox, sendPrompt, runCommand } = createSession(t)
  const [worktree, unrelated] = [sandbox.resolvePath('../external'), sandbox.resolvePath('vendor/other')]
  sandbox.runGit('worktree', 'add', '-q', '--detach', worktree)
  sandbox.runGit('init', '-q', unrelated)
  sendPrompt(sandbox.root, 'prompt')
  for (const cwd of [sandbox.resolvePath('sub'), unrelated, sandbox.env.TMPDIR]) runCommand(cwd, 'touch new.txt')
  runCommand(path.join(worktree, 'sub'), 'rm b.txt')
  const countSteps = (directory) => sandbox.runJson('-C', directory, 'list').checkpoints.map((row) => row.steps)
  assert.deepEqual([sandbox.root, unrelated, worktree].map(countSteps), [[3], [], [1]])
  sandbox.runSuccessfully('-C', worktree, 'restore', '1', '-y')
  assert.equal(readFile(worktree, 'sub/b.txt'), 'base\n')
})

test('a worktree that is not a Git worktree also becomes the project', (t) => {
  const { sandbox, sendPrompt, runCommand, enterWorktree } = createSession(t)
  const worktree = sandbox.resolvePath('../copy')
  sendPrompt(sandbox.root, 'prompt')
  enterWorktree(worktree, () => fs.cpSync(sandbox.resolvePath('sub'), worktree, { recursive: true }))
  runCommand(worktree, 'rm b.txt')
  sandbox.runSuccessfully('-C', worktree, 'restore', '1', '-y')
  assert.equal(readFile(worktree, 'b.txt'), 'base\n')
})

test("a subagent's worktree is recorded separately, and the session stays in the main worktree", (t) => {
  const { sandbox, notices, sendPayload, sendPrompt, runCommand } = createSession(t)
  const worktree = sandbox.resolvePath('../external')
  sandbox.runGit('worktree', 'add', '-q', '--detach', worktree)
  sendPrompt(sandbox.root, 'delegate')
  for (const name of ['a.txt', 'sub/b.txt']) {
    runCommand(worktree, `rm ${name}`, { agent_id: 'agent-1' })
    runCommand(sandbox.root, `echo main > ${name}`)
  }
  sendPayload('stop', sandbox.root)
  assert.deepEqual(notices, [])
  for (const directory of [sandbox.root, worktree]) {
    assert.deepEqual(sandbox.listLabels('-C', directory), ['delegate'])
    sandbox.runSuccessfully('-C', directory, 'revert', '1', '-y')
    assert.deepEqual([readFile(directory, 'a.txt'), readFile(directory, 'sub/b.txt')], ['base\n', 'base\n'])
  }
})

test("the model's note about a restore in a worktree is deferred to the next prompt", (t) => {
  const { sandbox, sendPrompt, enterWorktree } = createSession(t)
  const worktree = sandbox.resolvePath('../external')
  sandbox.runGit('worktree', 'add', '-q', '--detach', worktree)
  sendPrompt(worktree, 'earlier prompt')
  fs.rmSync(path.join(worktree, 'a.txt'))
  sendPrompt(sandbox.root, 'later prompt')
  sandbox.runSuccessfully('-C', worktree, 'restore', '1', '-y')
  assert.equal(enterWorktree(worktree, () => {}).hookSpecificOutput, undefined)
  assert.match(sendPrompt(worktree, 'last prompt').hookSpecificOutput.additionalContext, /a\.txt/)
})

test('without captureExternal, an edit outside the project is reported once per session, in every host', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': '' })
  sandbox.writeConfig({ captureExternal: false })
  const external = path.join(sandbox.home, '.bashrc')
  fs.symlinkSync(external, sandbox.resolvePath('link'))
  fs.writeFileSync(external, '')
  const sendPayload = (host, event, fields) =>
    sandbox.runRewind(['hook', host], { input: sandbox.buildPayload(event, fields) }).stdout
  const editors = {
    codex: (file) =>
      sendPayload('codex', 'PreToolUse', {
        tool_name: 'apply_patch',
        tool_input: { command: `*** Begin Patch\n*** Delete File: ${file}` },
      }),
    claude: (file) => sendPayload('claude', 'PreToolUse', { tool_name: 'Write', tool_input: { file_path: file } }),
    gemini: (file) => sendPayload('gemini', 'BeforeTool', { tool_name: 'write_file', tool_input: { file_path: file } }),
    custom: (file) => sandbox.runRewind(['hook', 'custom', 'tool-start', '--path', file]).stderr,
  }
  const targets = { codex: '../home/.bashrc', claude: external, gemini: 'link', custom: external }
  for (const [host, editFile] of Object.entries(editors)) {
    for (const file of [
      'a.txt',
      path.join(sandbox.env.TMPDIR, 'scratch'),
      path.join(sandbox.home, '.claude/plans/plan.md'),
    ]) {
      assert.equal(editFile(file), '', `${host} ${file}`)
    }
    assert.ok(editFile(targets[host]).includes(`${external} is outside the project`), host)
    assert.equal(editFile(path.join(sandbox.home, 'other')), '', host)
  }
})
