// install, uninstall and doctor for Copilot CLI, OpenCode, Qwen Code and Cursor.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createHomeFixture } from './host-settings.mjs'

const FILES = {
  copilot: '.copilot/hooks/rewind.json',
  opencode: '.config/opencode/plugins/rewind.js',
  qwen: '.qwen/settings.json',
  cursor: '.cursor/hooks.json',
}
const USER_HANDLER = { command: 'echo théirs' }
const USER_SETTINGS = {
  cursor: { version: 1, hooks: { stop: [USER_HANDLER], afterFileEdit: [] } },
  qwen: { hooks: { disabled: ['other'], Stop: [{ hooks: [{ type: 'command', ...USER_HANDLER }] }] } },
}

test('uninstall removes everything that install created, and doctor follows the state', (t) => {
  const { sandbox, snapshotSettings, listProblems } = createHomeFixture(t)
  const [before, hostNames] = [snapshotSettings(), Object.keys(FILES)]
  sandbox.runSuccessfully('install', ...hostNames)
  for (const file of Object.values(FILES)) assert.ok(file in snapshotSettings(), file)
  assert.deepEqual(sandbox.runJson('status').installedHosts, hostNames)
  assert.deepEqual(listProblems(), Array(4).fill('never-ran'))
  assert.deepEqual(
    sandbox.runJson('install').hosts.map((host) => host.changes),
    [[], [], [], []],
  )
  sandbox.runSuccessfully('uninstall')
  assert.deepEqual(snapshotSettings(), before)
})

for (const [host, settings] of Object.entries(USER_SETTINGS)) {
  test(`${host}: settings in any layout survive byte for byte`, (t) => {
    const { sandbox, readSettings, writeSettings } = createHomeFixture(t)
    const bom = host === 'qwen' ? '\ufeff' : ''
    const crlfText = bom + JSON.stringify(settings, null, '\t').replaceAll('\n', '\r\n')
    for (const text of [
      JSON.stringify(settings),
      crlfText,
      `// mine\n${JSON.stringify(settings, null, 2)}\n`,
      '{ }',
      '',
    ]) {
      writeSettings(FILES[host], text)
      sandbox.runSuccessfully('install', host)
      const installedText = readSettings(FILES[host])
      assert.equal(installedText.includes('théirs'), text.includes('théirs'))
      assert.match(installedText, host === 'cursor' ? /"version": ?1[^]* hook cursor / : / hook qwen /)
      if (text === crlfText) assert.doesNotMatch(installedText, /[^\r]\n/)
      sandbox.runSuccessfully('uninstall', host)
      assert.equal(readSettings(FILES[host]), text)
    }
  })
}

test("cursor: install repairs its handlers, and uninstall keeps the user's later ones", (t) => {
  const { sandbox, readSettings, writeSettings, listProblems } = createHomeFixture(t)
  sandbox.runSuccessfully('install', 'cursor')
  const { hooks } = JSON.parse(readSettings(FILES.cursor))
  const editedHooks = {
    ...hooks,
    preToolUse: [{ ...hooks.preToolUse[0], matcher: 'Read' }],
    stop: [...hooks.stop, USER_HANDLER, ...hooks.stop],
  }
  writeSettings(FILES.cursor, JSON.stringify({ version: 1, hooks: editedHooks }))
  assert.deepEqual(listProblems(), ['outdated'])
  sandbox.runSuccessfully('install', 'cursor')
  assert.deepEqual(JSON.parse(readSettings(FILES.cursor)).hooks, { ...hooks, stop: [...hooks.stop, USER_HANDLER] })
  sandbox.runSuccessfully('uninstall', 'cursor')
  assert.deepEqual(JSON.parse(readSettings(FILES.cursor)), { version: 1, hooks: { stop: [USER_HANDLER] } })
})

test('install from another rewind home replaces the entries', (t) => {
  const { sandbox, resolveHomePath, readSettings } = createHomeFixture(t)
  sandbox.runSuccessfully('install', ...Object.keys(FILES))
  sandbox.env.REWIND_HOME = resolveHomePath('other')
  sandbox.runSuccessfully('install')
  for (const file of Object.values(FILES)) {
    assert.match(readSettings(file), /other\/bin\/rewind/)
    assert.doesNotMatch(readSettings(file), /\.rewind\/bin/)
  }
})

test('a file that rewind must not edit is unchanged, and the error names its host once', (t) => {
  for (const [host, file, text, expected] of [
    ['cursor', FILES.cursor, '{"version": 2}', /Cursor: Can't edit .*`version` is 2, not 1/],
    ['cursor', FILES.cursor, '{"hooks": {"stop": {}}}', /`stop` isn't an array/],
    ['opencode', FILES.opencode, 'export const Mine = () => ({})\n', /rewind\.js: `rewind install` didn't write it/],
    ['qwen', FILES.qwen, '{"a": 1,}', /Qwen Code: It can't read .*settings\.json/],
    ['claude', '.claude/settings.json', '// mine\n{}', /Claude Code: It can't read .*settings\.json/],
  ]) {
    const { sandbox, readSettings } = createHomeFixture(t, { [file]: text })
    const { status, stderr } = sandbox.runRewind(['install', host])
    assert.equal(status, 1)
    assert.match(stderr, expected)
    sandbox.runSuccessfully('uninstall', host)
    assert.equal(readSettings(file), text)
  }
})

test('doctor names the setting that disables the hooks', (t) => {
  for (const [host, file, settings, key] of [
    ['copilot', '.copilot/settings.json', { disableAllHooks: true }, 'disableAllHooks'],
    ['copilot', '../project/.github/copilot/settings.json', { disableAllHooks: true }, 'disableAllHooks'],
    ['qwen', FILES.qwen, { disableAllHooks: true }, 'disableAllHooks'],
    ['qwen', FILES.qwen, { hooks: { disabled: ['rewind'] } }, 'hooks.disabled'],
  ]) {
    const { sandbox, resolveHomePath } = createHomeFixture(t, { [file]: JSON.stringify(settings) })
    sandbox.runSuccessfully('install', host)
    assert.deepEqual(
      sandbox.runJson('doctor').hosts[0].problems.map((problem) => problem.message),
      [`\`${key}\` in ${resolveHomePath(file)} turns rewind's hooks off.`],
    )
  }
})

test('environment variables relocate the settings', (t) => {
  const { sandbox, resolveHomePath } = createHomeFixture(t)
  for (const name of ['COPILOT_HOME', 'QWEN_HOME', 'XDG_CONFIG_HOME']) sandbox.env[name] = resolveHomePath(name)
  sandbox.runSuccessfully('install', 'copilot', 'qwen', 'opencode')
  for (const file of [
    'COPILOT_HOME/hooks/rewind.json',
    'QWEN_HOME/settings.json',
    'XDG_CONFIG_HOME/opencode/plugins/rewind.js',
  ])
    assert.ok(fs.existsSync(resolveHomePath(file)), file)
})
