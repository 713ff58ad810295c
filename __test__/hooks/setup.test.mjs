// install, uninstall, and doctor's diagnosis of host settings.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH, REPOSITORY_ROOT, snapshotDirectory } from '../support/sandbox.mjs'
import { HARNESS_PROFILE, SETTINGS_FILES, createHomeFixture } from './host-settings.mjs'

const JSON_HOSTS = ['codex', 'claude', 'gemini', 'pi']
const USER_SETTINGS = { hooks: { SessionStart: [{ hooks: [{ type: 'command', command: 'echo théirs' }] }] } }

const LAYOUTS = {
  'two spaces': `${JSON.stringify(USER_SETTINGS, null, 2)}\n`,
  'one line': JSON.stringify(USER_SETTINGS),
  'tabs, CRLF and a BOM': `\ufeff${JSON.stringify(USER_SETTINGS, null, '\t').replaceAll('\n', '\r\n')}\r\n`,
  comments: '// mine\n{\n  /* none yet */\n  "hooks": {}, // later\n  "packages": [ ]\n}',
  'an empty object': '{ }',
  'an empty file': '',
}

/** The hosts that can parse each layout. A layout that is not listed is valid for all of `JSON_HOSTS`. */
const LAYOUT_HOSTS = { 'tabs, CRLF and a BOM': ['claude', 'pi'], comments: ['gemini'] }

for (const [layout, text] of Object.entries(LAYOUTS)) {
  const hosts = LAYOUT_HOSTS[layout] ?? JSON_HOSTS
  test(`settings with ${layout}: install is idempotent, and uninstall restores the original bytes`, (t) => {
    const { sandbox, readSettings, snapshotSettings } = createHomeFixture(
      t,
      Object.fromEntries(hosts.map((host) => [SETTINGS_FILES[host], text])),
    )
    const before = snapshotSettings()
    assert.deepEqual(
      sandbox.runJson('install').hosts.map((host) => host.host),
      hosts,
    )
    for (const host of hosts) {
      const installedText = readSettings(SETTINGS_FILES[host])
      assert.ok(installedText.includes(host === 'pi' ? path.resolve(REPOSITORY_ROOT) : ` hook ${host} `), installedText)
      for (const fragment of ['\ufeff', 'théirs', '// mine', '/* none yet */', '// later'])
        assert.equal(installedText.includes(fragment), text.includes(fragment))
      if (text.includes('\r')) assert.doesNotMatch(installedText, /[^\r]\n|\n /)
    }
    const installed = snapshotSettings()
    assert.deepEqual(
      sandbox.runJson('install').hosts.flatMap((host) => host.changes),
      [],
    )
    assert.deepEqual(snapshotSettings(), installed)
    sandbox.runSuccessfully('uninstall')
    assert.deepEqual(snapshotSettings(), before)
  })
}

test('uninstall removes the files and directories that install created', (t) => {
  const { sandbox, snapshotSettings } = createHomeFixture(t)
  const before = snapshotSettings()
  assert.match(sandbox.runSuccessfully('install', ...JSON_HOSTS), /\/hooks/)
  assert.ok(
    '.codex/skills/rewind/SKILL.md' in snapshotSettings() &&
      '.claude/skills/file-rewind/SKILL.md' in snapshotSettings(),
  )
  assert.ok(!('.codex/config.toml' in snapshotSettings()) && !('.claude/skills/rewind' in snapshotSettings()))
  sandbox.runSuccessfully('uninstall')
  assert.deepEqual(snapshotSettings(), before)
})

test('a dry run names the files and writes nothing', (t) => {
  const { sandbox, resolveHomePath } = createHomeFixture(t, { [SETTINGS_FILES.gemini]: '{}' })
  const before = snapshotDirectory(sandbox.home)
  assert.deepEqual(sandbox.runJson('install', '--dry-run').hosts[0].changes, [
    { path: resolveHomePath(SETTINGS_FILES.gemini), effect: 'change' },
  ])
  assert.deepEqual(snapshotDirectory(sandbox.home), before)
  sandbox.runSuccessfully('install')
  const installed = snapshotDirectory(sandbox.home)
  assert.equal(sandbox.runJson('uninstall', '--dry-run').hosts[0].changes.length, 1)
  assert.deepEqual(snapshotDirectory(sandbox.home), installed)
})

test('with no host found, or an unknown one, the error lists the choices', (t) => {
  const { sandbox } = createHomeFixture(t)
  for (const args of [['install'], ['install', 'emacs']]) {
    const result = sandbox.runRewind(args)
    assert.notEqual(result.status, 0)
    assert.match(result.stderr, /codex, claude/)
  }
  assert.match(sandbox.runRewind(['install', 'pi-harness']).stderr, /Start Pi Harness once/)
})

test('a symlinked settings file stays a symlink and keeps its mode', (t) => {
  const { sandbox, resolveHomePath, readSettings, snapshotSettings } = createHomeFixture(t, {
    'dotfiles/hooks.json': LAYOUTS['two spaces'],
    '.codex/x': '',
    '.claude/x': '',
  })
  fs.chmodSync(resolveHomePath('dotfiles/hooks.json'), 0o640)
  fs.symlinkSync('../dotfiles/hooks.json', resolveHomePath(SETTINGS_FILES.codex))
  fs.symlinkSync('../dotfiles/not-yet.json', resolveHomePath(SETTINGS_FILES.claude))
  const before = snapshotSettings()
  sandbox.runSuccessfully('install')
  assert.equal(snapshotSettings()[SETTINGS_FILES.codex], before[SETTINGS_FILES.codex])
  assert.match(snapshotSettings()['dotfiles/hooks.json'], /^file 640 [^]*hook codex/)
  assert.match(readSettings('dotfiles/not-yet.json'), /hook claude/)
  sandbox.runSuccessfully('uninstall')
  assert.deepEqual(snapshotSettings(), before)
})

test('a hard-linked settings file stays one file', (t) => {
  const { sandbox, resolveHomePath, readSettings, snapshotSettings } = createHomeFixture(t, {
    [SETTINGS_FILES.claude]: LAYOUTS['two spaces'],
  })
  fs.linkSync(resolveHomePath(SETTINGS_FILES.claude), resolveHomePath('dotfile'))
  const before = snapshotSettings()
  sandbox.runSuccessfully('install')
  assert.match(readSettings('dotfile'), /hook claude/)
  sandbox.runSuccessfully('uninstall')
  assert.deepEqual([snapshotSettings(), fs.statSync(resolveHomePath('dotfile')).nlink], [before, 2])
})

test("a settings file keeps a group that its owner isn't in", { skip: process.getuid() !== 0 }, (t) => {
  const { sandbox, resolveHomePath, readSettings } = createHomeFixture(t, { [SETTINGS_FILES.gemini]: '{}' })
  const [nobodyId, executableCopy] = [65534, path.join(sandbox.base, 'rewind')]
  fs.copyFileSync(EXECUTABLE_PATH, executableCopy)
  sandbox.runShell(`chown -R ${nobodyId}:${nobodyId} ..`)
  fs.chownSync(resolveHomePath(SETTINGS_FILES.gemini), nobodyId, 0)
  fs.chmodSync(resolveHomePath(SETTINGS_FILES.gemini), 0o640)
  for (const [command, text] of [
    ['install', /hook gemini/],
    ['uninstall', /^{}$/],
  ]) {
    assert.equal(sandbox.runProgram([executableCopy, command], { uid: nobodyId, gid: nobodyId }).stderr, '')
    assert.match(readSettings(SETTINGS_FILES.gemini), text)
    assert.equal(fs.statSync(resolveHomePath(SETTINGS_FILES.gemini)).gid, 0)
  }
})

test("uninstall keeps the user's later additions, with or without the receipts", (t) => {
  for (const keepReceipts of [true, false]) {
    const { sandbox, readSettings, writeSettings } = createHomeFixture(t, {
      [SETTINGS_FILES.claude]: LAYOUTS['two spaces'],
    })
    sandbox.runSuccessfully('install')
    const parsedSettings = JSON.parse(readSettings(SETTINGS_FILES.claude))
    assert.deepEqual(parsedSettings.hooks.SessionStart[0], USER_SETTINGS.hooks.SessionStart[0])
    const userHook = { type: 'command', command: 'my-rewind hook claude' }
    parsedSettings.hooks.Stop[0].hooks.push(userHook)
    writeSettings(SETTINGS_FILES.claude, JSON.stringify({ ...parsedSettings, model: 'x' }, null, 2))
    if (!keepReceipts) fs.rmSync(sandbox.rewindHome, { recursive: true })
    sandbox.runSuccessfully('uninstall')
    assert.equal(
      readSettings(SETTINGS_FILES.claude),
      JSON.stringify({ hooks: { ...USER_SETTINGS.hooks, Stop: [{ hooks: [userHook] }] }, model: 'x' }, null, 2),
    )
  }
})

test('invalid settings are not modified, and the other hosts are installed', (t) => {
  const invalidSettings = [
    '{"hooks": ',
    '[]',
    '{"hooks": []}',
    '{"hooks": {"Stop": 1}}',
    '{"hooks": {}, "hooks": {}}',
    "{'a': 1}",
    Buffer.from('\ufeff{}', 'utf16le'),
  ]
  const cases = [
    ...invalidSettings.map((text) => ['claude', text]),
    ['pi', '{"packages": {}}'],
    ...['- id: [', '- id: other\n', '- { id: runtime }\n'].map((text) => ['pi-harness', text]),
  ]
  for (const [host, text] of cases) {
    const { sandbox, resolveHomePath } = createHomeFixture(t, {
      [SETTINGS_FILES.codex]: '{}',
      [SETTINGS_FILES[host]]: text,
    })
    const snapshotHostDirectory = () => snapshotDirectory(resolveHomePath(SETTINGS_FILES[host].split('/')[0]))
    const before = snapshotHostDirectory()
    const result = sandbox.runRewind(['install'])
    assert.equal(result.status, 1, String(text))
    assert.ok(result.stderr.includes(resolveHomePath(SETTINGS_FILES[host])), result.stderr)
    assert.match(result.stdout, /Codex: installed[^]*trust/)
    const { status, error, hosts } = sandbox.runJson('install')
    assert.deepEqual([status, error.code, hosts.map((hostResult) => hostResult.host)], [1, 'SETTINGS', ['codex']])
    assert.deepEqual(snapshotHostDirectory(), before)
  }
})

test("doctor considers rewind's config, the project's settings and a chat command", (t) => {
  const { sandbox, listProblems } = createHomeFixture(t, { [SETTINGS_FILES.claude]: '{}' })
  sandbox.runSuccessfully('install')
  sandbox.runRewind(['hook', 'claude'], { input: sandbox.buildPayload('UserPromptSubmit', { prompt: '/file-rewind' }) })
  assert.deepEqual(listProblems(), [])
  sandbox.writeFile('.claude/settings.json', '{"disableAllHooks": true}')
  assert.deepEqual(listProblems(), ['disabled'])
  sandbox.writeFile('.claude/settings.local.json', '{"disableAllHooks": false}')
  assert.deepEqual(listProblems(), [])
  sandbox.writeConfig({ enabled: false })
  assert.deepEqual(listProblems(), ['disabled'])
  assert.match(sandbox.runSuccessfully('list'), /"enabled": false/)
  sandbox.writeConfig({ retentionDay: 3 })
  const { status, error } = sandbox.runJson('-C', sandbox.home, 'doctor')
  assert.deepEqual([status, error.code], [1, 'CONFIG'])
})

test('a third-party skill with the same name is not modified', (t) => {
  const { sandbox, readSettings, resolveHomePath } = createHomeFixture(t, { '.codex/skills/rewind/SKILL.md': 'theirs' })
  for (const command of ['install', 'uninstall']) {
    sandbox.runSuccessfully(command)
    assert.deepEqual(
      [readSettings('.codex/skills/rewind/SKILL.md'), fs.readdirSync(resolveHomePath('.codex/skills/rewind'))],
      ['theirs', ['SKILL.md']],
    )
  }
})

test("each host's environment variable relocates its settings directory", (t) => {
  const { sandbox, resolveHomePath, readSettings, writeSettings } = createHomeFixture(t)
  writeSettings('e/profiles/web/cordis.yml', HARNESS_PROFILE)
  const variables = {
    CODEX_HOME: 'a',
    CLAUDE_CONFIG_DIR: 'b',
    GEMINI_CLI_HOME: 'c',
    PI_CODING_AGENT_DIR: 'd',
    PI_HARNESS_HOME: 'e',
  }
  for (const [name, directory] of Object.entries(variables)) sandbox.env[name] = resolveHomePath(directory)
  sandbox.runSuccessfully('install', ...Object.keys(SETTINGS_FILES))
  for (const file of ['a/hooks.json', 'b/settings.json', 'c/.gemini/settings.json', 'e/profiles/web/cordis.yml'])
    assert.match(readSettings(file), /rewind/)
  assert.deepEqual(JSON.parse(readSettings('d/settings.json')), { packages: [path.resolve(REPOSITORY_ROOT)] })
})

// A release that changes this makes every Codex user trust the hooks again.
test("the Codex hook definition doesn't depend on the config", (t) => {
  const { sandbox, readSettings } = createHomeFixture(t)
  sandbox.writeConfig({ hookTimeoutSeconds: 42 })
  sandbox.runSuccessfully('install', 'codex')
  const command = `'${sandbox.rewindHome}/bin/rewind' hook codex --home '${sandbox.rewindHome}' || exit 1`
  const createHookGroup = (timeout, extraFields) => [{ ...extraFields, hooks: [{ type: 'command', command, timeout }] }]
  const toolGroup = createHookGroup(600, { matcher: '^(Bash|apply_patch|mcp__.*)$' })
  assert.deepEqual(JSON.parse(readSettings(SETTINGS_FILES.codex)).hooks, {
    SessionStart: createHookGroup(600),
    UserPromptSubmit: createHookGroup(600),
    PreToolUse: toolGroup,
    PostToolUse: toolGroup,
    Stop: createHookGroup(600),
    Interrupt: createHookGroup(3),
    SessionEnd: createHookGroup(3),
  })
})

test('install with another REWIND_HOME replaces the hook command, which needs no environment', (t) => {
  const { sandbox, readSettings, resolveHomePath, listProblems } = createHomeFixture(t)
  sandbox.runSuccessfully('install', 'gemini')
  sandbox.env.REWIND_HOME = resolveHomePath(`a b'c"$(touch x)\`touch y\`\\`)
  assert.deepEqual(listProblems(), ['outdated', 'executable'])
  sandbox.runSuccessfully('install', 'gemini')
  const [group, ...otherGroups] = JSON.parse(readSettings(SETTINGS_FILES.gemini)).hooks.BeforeAgent
  assert.deepEqual([otherGroups, group.hooks[0].timeout], [[], 600_000])
  const runInstalledHook = () =>
    sandbox.runProgram(['/bin/sh', '-c', group.hooks[0].command], {
      env: { REWIND_HOME: '' },
      input: sandbox.buildPayload('BeforeAgent', { prompt: 'hi' }),
    })
  assert.equal(runInstalledHook().status, 0)
  assert.deepEqual(
    [sandbox.runJson('list').checkpoints[0].label, fs.readdirSync(sandbox.root), listProblems()],
    ['hi', [], []],
  )

  // Exit codes 2 and 127 would block the prompt.
  const executableCopy = path.join(sandbox.env.REWIND_HOME, 'bin/rewind')
  fs.writeFileSync(executableCopy, '(')
  assert.equal(runInstalledHook().status, 1)
  fs.rmSync(executableCopy)
  assert.equal(runInstalledHook().status, 1)
})

test("any command updates the hooks' executable, and doesn't replace a current one", (t) => {
  const { sandbox, resolveHomePath } = createHomeFixture(t)
  sandbox.runSuccessfully('list')
  const executableCopy = resolveHomePath('.rewind/bin/rewind')
  assert.equal(fs.existsSync(executableCopy), false)
  sandbox.runSuccessfully('install', 'codex')
  for (const damage of [
    () => fs.writeFileSync(executableCopy, 'an old release'),
    () => fs.rmSync(executableCopy),
    () => fs.chmodSync(executableCopy, 0o600),
  ]) {
    damage()
    sandbox.runSuccessfully('list')
    assert.ok(fs.readFileSync(executableCopy).equals(fs.readFileSync(EXECUTABLE_PATH)))
    const { ino } = fs.statSync(executableCopy)
    sandbox.runSuccessfully('list')
    assert.equal(sandbox.runProgram([executableCopy, 'list']).status, 0)
    assert.equal(fs.statSync(executableCopy).ino, ino)
  }
})

test('doctor reports hooks that are missing, disabled or never ran', (t) => {
  const disableCases = {
    codex: ['.codex/config.toml', () => '[features]\nhooks = false\n'],
    claude: [SETTINGS_FILES.claude, (text) => text.replace('{', '{"disableAllHooks": true,')],
    gemini: [SETTINGS_FILES.gemini, (text) => text.replace('{', '{"hooksConfig": {"disabled": ["rewind"]},')],
  }
  for (const [host, [file, disableHooks]] of Object.entries(disableCases)) {
    const { sandbox, readSettings, writeSettings, listProblems } = createHomeFixture(t, {
      [SETTINGS_FILES[host]]: '{}',
    })
    assert.deepEqual(listProblems(), ['missing'])
    sandbox.runSuccessfully('install')
    assert.deepEqual(listProblems(), [host === 'codex' ? 'untrusted' : 'never-ran'])
    writeSettings(file, disableHooks(readSettings(SETTINGS_FILES[host])))
    assert.deepEqual(listProblems(), ['disabled'])
    writeSettings(SETTINGS_FILES[host], '{')
    assert.deepEqual(listProblems(), ['unreadable'])
  }
})

test("install doesn't edit settings that the host can't parse", (t) => {
  const parseable = createHomeFixture(t, { [SETTINGS_FILES.gemini]: '// mine\n{}', [SETTINGS_FILES.pi]: '\ufeff{}' })
  parseable.sandbox.runSuccessfully('install')
  assert.deepEqual(parseable.listProblems(), ['never-ran', 'never-ran'])
  const commentedCases = ['claude', 'pi'].map((host) => [host, '// mine\n{}'])
  for (const [host, text] of [
    ['codex', '\ufeff{}'],
    ['codex', '{"mine": 1}'],
    ['gemini', '\ufeff{}'],
    ['gemini', '{"a": 1,}'],
    ...commentedCases,
  ]) {
    const { sandbox, listProblems, snapshotSettings } = createHomeFixture(t, { [SETTINGS_FILES[host]]: text })
    const before = snapshotSettings()
    const { status, stderr } = sandbox.runRewind(['install'])
    assert.ok(stderr.includes(path.join(sandbox.home, SETTINGS_FILES[host])), stderr)
    assert.equal(sandbox.runJson('install').error.code, 'SETTINGS')
    assert.deepEqual([status, snapshotSettings(), listProblems()], [1, before, ['unreadable']])
  }
})
