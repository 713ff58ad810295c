// Hosts' payloads and settings are interpreted as the hosts interpret them.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { linkPackage, runModule } from '../support/api.mjs'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { SETTINGS_FILES, writeHomeFile } from './host-settings.mjs'

const readSettings = (sandbox, host) =>
  JSON.parse(fs.readFileSync(path.join(sandbox.home, SETTINGS_FILES[host]), 'utf8'))
const listProblems = (sandbox) => sandbox.runJson('doctor').hosts.flatMap((host) => host.problems)
const findProblem = (sandbox, kind) => listProblems(sandbox).find((problem) => problem.kind === kind)

test('codex: patch headers may be indented, except in an update hunk', (t) => {
  const sandbox = createSandbox(t, { 'deleted.txt': 'x', 'updated.txt': 'x', 'context.txt': 'x' })
  const lines = [
    '*** Begin Patch',
    '  *** Delete File: deleted.txt',
    '\t*** Update File: updated.txt',
    '@@',
    ' *** Delete File: context.txt',
    '*** End Patch',
  ]
  const call = { tool_name: 'apply_patch', tool_use_id: '1', tool_input: { command: lines.join('\n') } }
  sandbox.runHook('UserPromptSubmit', { prompt: 'patch' })
  sandbox.runHook('PreToolUse', call)
  sandbox.runShell('rm deleted.txt; echo agent > updated.txt; echo user > context.txt')
  sandbox.runHook('PostToolUse', call)
  sandbox.runRewind(['revert', '1', '-y'])
  assert.deepEqual(
    ['deleted.txt', 'updated.txt', 'context.txt'].map((name) => sandbox.readFile(name)),
    ['x', 'x', 'user\n'],
  )
})

test('gemini: an edit whose path the host corrects is reverted', (t) => {
  for (const [tool, file] of [
    ['replace', 'a.js'],
    ['write_file', '@src/a.js'],
  ]) {
    const sandbox = createSandbox(t, { 'src/a.js': 'original' })
    const sendEvent = (event, fields) =>
      sandbox.runRewind(['hook', 'gemini'], { input: sandbox.buildPayload(event, fields) })
    const call = { tool_name: tool, tool_input: { file_path: file } }
    sendEvent('BeforeAgent', { prompt: 'edit' })
    sendEvent('BeforeTool', call)
    sandbox.writeFile('src/a.js', 'edited')
    sendEvent('AfterTool', call)
    sandbox.runSuccessfully('revert', '1', '-y')
    assert.equal(sandbox.readFile('src/a.js'), 'original', tool)
  }
})

test("gemini: a sandbox that denies writes to rewind's home is named, with a remedy that works", (t) => {
  const sandbox = createSandbox(t, { 'a.txt': '' })
  const program = path.join(sandbox.base, 'rewind')
  fs.copyFileSync(EXECUTABLE_PATH, program)
  fs.mkdirSync(sandbox.rewindHome, { mode: 0o500 })
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {}
  if (user.uid) sandbox.runShell(`chown -R ${user.uid}:${user.gid} ..`)
  const sendPrompt = (prompt, env) =>
    sandbox.runProgram([program, 'hook', 'gemini'], {
      ...user,
      env: { SANDBOX: 'sandbox-exec', ...env },
      input: sandbox.buildPayload('BeforeAgent', { prompt }),
    }).stdout
  assert.match(
    JSON.parse(sendPrompt('first')).systemMessage,
    /not protected.*sandbox denies writes.*REWIND_HOME.*\.cache\/rewind/,
  )
  assert.equal(sendPrompt('second'), '')
  assert.match(JSON.parse(sendPrompt('$rewind restore 1')).reason, /sandbox denies writes/)
  const env = { REWIND_HOME: path.join(sandbox.home, '.cache/rewind') }
  assert.equal(sendPrompt('third', env), '')
  assert.match(sendPrompt('$rewind list', env), /third/)
})

test("gemini: doctor merges the workspace's and the system's hooksConfig", (t) => {
  const sandbox = createSandbox(t)
  writeHomeFile(sandbox, SETTINGS_FILES.gemini, '{"hooksConfig": {"enabled": false}}')
  sandbox.runSuccessfully('install')
  sandbox.writeFile('.gemini/settings.json', '{"hooksConfig": {"enabled": true}}')
  assert.equal(findProblem(sandbox, 'disabled'), undefined)
  sandbox.writeFile('.gemini/settings.json', '{"hooksConfig": {"enabled": true, "disabled": ["rewind"]}}')
  assert.ok(findProblem(sandbox, 'disabled').message.includes(sandbox.resolvePath('.gemini/settings.json')))
  writeHomeFile(sandbox, 'system.json', '{"hooksConfig": {"enabled": false}}')
  sandbox.env.GEMINI_CLI_SYSTEM_SETTINGS_PATH = path.join(sandbox.home, 'system.json')
  assert.match(findProblem(sandbox, 'disabled').message, /system\.json/)
})

test('codex: doctor reads the legacy alias of features.hooks', (t) => {
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('install', 'codex')
  writeHomeFile(sandbox, '.codex/config.toml', '[features]\ncodex_hooks = false\n')
  assert.match(findProblem(sandbox, 'disabled').message, /features\.codex_hooks/)
  writeHomeFile(sandbox, '.codex/config.toml', '[features]\nhooks = true\ncodex_hooks = false\n')
  assert.equal(findProblem(sandbox, 'disabled'), undefined)
})

for (const host of ['codex', 'claude', 'gemini']) {
  test(`${host}: doctor reports an async hook or another matcher, and install repairs them`, (t) => {
    const sandbox = createSandbox(t)
    sandbox.runSuccessfully('install', host)
    const expected = readSettings(sandbox, host)
    const event = host === 'gemini' ? 'BeforeTool' : 'PreToolUse'
    const editHooks = (edit) => {
      const settings = structuredClone(expected)
      edit(settings.hooks[event][0], settings.hooks)
      writeHomeFile(sandbox, SETTINGS_FILES[host], JSON.stringify(settings))
    }
    const cases = [
      [(group) => (group.hooks[0].async = true), `${event} has \`async\``],
      [(group) => (group.matcher = 'Read'), `${event} has the matcher "Read"`],
      [(_, hooks) => (hooks.SessionEnd[0].matcher = 'clear'), 'SessionEnd has the matcher "clear"'],
    ]
    for (const [edit, message] of cases) {
      editHooks(edit)
      assert.ok(findProblem(sandbox, 'misconfigured').message.includes(message), message)
      sandbox.runSuccessfully('install', host)
      assert.deepEqual(readSettings(sandbox, host), expected)
    }

    editHooks((group) => Object.assign(group, { matcher: '*', hooks: [{ ...group.hooks[0], async: false }] }))
    assert.equal(findProblem(sandbox, 'misconfigured'), undefined)

    const otherHandler = { type: 'command', command: 'true' }
    editHooks((group) => Object.assign(group, { matcher: 'Read', hooks: [otherHandler, ...group.hooks] }))
    sandbox.runSuccessfully('install', host)
    assert.deepEqual(readSettings(sandbox, host).hooks[event], [
      { matcher: 'Read', hooks: [otherHandler] },
      ...expected.hooks[event],
    ])
  })
}

test("a bare install sets up a host whose variable names a directory that doesn't exist yet", (t) => {
  const sandbox = createSandbox(t)
  sandbox.env.CODEX_HOME = path.join(sandbox.home, 'new/codex')
  assert.deepEqual(
    sandbox.runJson('install').hosts.map((host) => host.host),
    ['codex'],
  )
  assert.ok(fs.existsSync(path.join(sandbox.env.CODEX_HOME, 'hooks.json')))
})

test('install reports a third-party skill with the same name', (t) => {
  for (const [host, directory] of [
    ['codex', '.codex/skills/rewind'],
    ['codex', '.agents/skills/rewind'],
    ['claude', '.claude/skills/file-rewind'],
  ]) {
    const sandbox = createSandbox(t)
    writeHomeFile(sandbox, `${directory}/SKILL.md`, 'third party')
    assert.ok(sandbox.runSuccessfully('install', host).includes(`${directory}/SKILL.md is another skill`), directory)
  }
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('install', 'codex')
  assert.doesNotMatch(sandbox.runSuccessfully('install', 'codex'), /another skill/)
})

test('status reports whether hooks are installed, in a terminal, in JSON and in the chat', (t) => {
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('install', 'codex', 'pi')
  sandbox.recordTurn('prompt', () => sandbox.writeFile('a.txt', ''))
  const getChatStatus = () => JSON.stringify(sandbox.runHook('UserPromptSubmit', { prompt: '$rewind status' }))
  assert.deepEqual(sandbox.runJson('status').installedHosts, ['codex', 'pi'])
  for (const text of [sandbox.runSuccessfully('status'), getChatStatus()])
    assert.match(text, /installed for codex, pi; last ran/)
  sandbox.runSuccessfully('uninstall', 'pi')
  // The skill remains, but it records nothing.
  writeHomeFile(sandbox, SETTINGS_FILES.codex, '{}')
  assert.deepEqual(sandbox.runJson('status').installedHosts, [])
  for (const text of [sandbox.runSuccessfully('status'), getChatStatus()])
    assert.match(text, /not installed.*rewind install.*last ran/)
})

test("the API's status lists the installed hosts", (t) => {
  const sandbox = createSandbox(t)
  sandbox.env.CODEX_HOME = path.join(sandbox.home, 'relocated')
  sandbox.runSuccessfully('install')
  linkPackage(sandbox)
  const { stdout } = runModule(
    sandbox,
    `import { Project } from 'file-rewind'
    const project = await Project.open('.')
    console.log(JSON.stringify((await project.status()).installedHosts))`,
  )
  assert.deepEqual(JSON.parse(stdout), ['codex'])
})

test('a plan reports a branch switch in a reftable repository', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'base' })
  if (sandbox.runProgram(['git', 'init', '-q', '-b', 'main', '--ref-format=reftable']).status !== 0)
    return t.skip('requires Git 2.45')
  sandbox.runGit('config', 'extensions.partialClone', 'origin')
  sandbox.runGit('commit', '-qm', 'start', '--allow-empty')
  const worktree = sandbox.resolvePath('../linked')
  sandbox.runGit('worktree', 'add', '-q', '-b', 'linked', worktree)
  for (const [directory, branch] of [
    [sandbox.root, 'main'],
    [worktree, 'linked'],
  ]) {
    sandbox.runSuccessfully('-C', directory, 'run', '--', 'touch', 'new.txt')
    const getWarnings = () => sandbox.runJson('-C', directory, 'restore', '1', '--dry-run').warnings.join()
    assert.equal(getWarnings(), '')
    sandbox.runGit('-C', directory, 'commit', '-qm', 'next', '--allow-empty')
    assert.match(getWarnings(), /HEAD has moved/)
    sandbox.runGit('-C', directory, 'switch', '-qc', `${branch}-2`)
    assert.match(getWarnings(), new RegExp(`switched from ${branch} to ${branch}-2`))
  }
})
