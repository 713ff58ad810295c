// `install hatfield`, which changes a project's files rather than the user's.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

const SETTINGS_PATH = '.hatfield/settings.yaml'
const AUTOLOADER_PATH = '.hatfield/extensions/vendor/autoload.php'
const REWIND = 'FileRewind\\Hatfield\\RewindExtension'
const GUARD = 'Ineersa\\CodingAgent\\Extension\\Builtin\\SafeGuard\\SafeGuardExtension'
const REPLACED = 'Ineersa\\HatfieldExt\\FileRewind\\FileRewindExtension'
const NEW_BLOCK = `extensions:\n    enabled:\n        - ${REWIND}\n        - ${GUARD}\n`

/** Installs twice, runs `inspect`, uninstalls, and asserts that the project is as before. */
function assertRoundTrip(sandbox, inspect) {
  const original = sandbox.takeSnapshot()
  sandbox.runSuccessfully('install', 'hatfield')
  assert.deepEqual(sandbox.runJson('install', 'hatfield').hosts[0].changes, [])
  inspect()
  sandbox.runSuccessfully('uninstall', 'hatfield')
  assert.deepEqual(sandbox.takeSnapshot(), original)
}

function writeUserSettings(sandbox, text) {
  fs.mkdirSync(path.join(sandbox.home, '.hatfield'))
  fs.writeFileSync(path.join(sandbox.home, SETTINGS_PATH), text)
}

test('the extension becomes the first of the list in each layout, and SafeGuard stays enabled', (t) => {
  for (const [original, expected] of [
    [undefined, NEW_BLOCK],
    ['# none', `# none\n${NEW_BLOCK}`],
    ['{  }\n', `\n${NEW_BLOCK}`],
    ['\uFEFFtui: {}\r\n', `\uFEFFtui: {}\r\n${NEW_BLOCK.replaceAll('\n', '\r\n')}`],
    ['extensions: # é\ntui: {}\n', `extensions: { enabled: [${REWIND}, ${GUARD}] } # é\ntui: {}\n`],
    ['extensions:\n  settings: {}\n', `extensions:\n  enabled: [${REWIND}, ${GUARD}]\n  settings: {}\n`],
    ['extensions: { settings: {} }\n', `extensions: { enabled: [${REWIND}, ${GUARD}], settings: {} }\n`],
    ['extensions:\n  enabled: {  }\n', `extensions:\n  enabled: [${REWIND}]\n`],
    ['extensions:\n  enabled: ~\n', `extensions:\n  enabled: [${REWIND}]\n`],
    ['extensions:\n  enabled:\n  settings: {}\n', `extensions:\n  enabled: [${REWIND}]\n  settings: {}\n`],
    [`extensions:\n  enabled:\n    - ${REPLACED}\n`, `extensions:\n  enabled: [${REWIND}]\n`],
    [`extensions:\n  enabled:\n  - A\n  - '${REPLACED}'\n`, `extensions:\n  enabled:\n  - ${REWIND}\n  - A\n`],
  ]) {
    const sandbox = createSandbox(t, original === undefined ? {} : { [SETTINGS_PATH]: original })
    assertRoundTrip(sandbox, () => assert.equal(sandbox.readFile(SETTINGS_PATH), expected))
  }
})

test("a new list repeats the user's extensions", (t) => {
  const sandbox = createSandbox(t)
  writeUserSettings(sandbox, `extensions:\n  enabled: [A\\B, ${REPLACED}]\n`)
  assertRoundTrip(sandbox, () => {
    assert.equal(sandbox.readFile(SETTINGS_PATH), NEW_BLOCK.replace(GUARD, 'A\\B'))
    assert.deepEqual(sandbox.runJson('status').installedHosts, ['hatfield'])
  })
})

test('settings that are invalid or ambiguous leave the project unchanged', (t) => {
  for (const text of [
    'a: [',
    '- a\n',
    'extensions: 1\n',
    'a: &a [b]\nextensions:\n  enabled: *a\n',
    'a: 1\n---\nb: 1\n',
  ]) {
    const sandbox = createSandbox(t, { [SETTINGS_PATH]: text })
    const original = sandbox.takeSnapshot()
    const { status, stderr } = sandbox.runRewind(['install', 'hatfield'])
    assert.equal(status, 1, text)
    assert.match(stderr, /settings\.yaml/)
    assert.deepEqual(sandbox.takeSnapshot(), original)
  }
})

test("Composer's files keep their content, and a regenerated autoloader needs no new install", (t) => {
  const autoloader = '<?php\n\n// generated\nreturn ComposerAutoloaderInit1::getLoader();\n'
  const manifestPath = '.hatfield/extensions/composer.json'
  const sandbox = createSandbox(t, { [AUTOLOADER_PATH]: autoloader, [manifestPath]: '{\n  "require": {}\n}\n' })
  assertRoundTrip(sandbox, () => {
    assert.match(sandbox.readFile(AUTOLOADER_PATH), /generated\nis_file\(.*\nreturn Composer/)
    const autoload = { 'psr-4': { 'FileRewind\\Hatfield\\': 'rewind/src/' } }
    assert.deepEqual(JSON.parse(sandbox.readFile(manifestPath)), { require: {}, autoload })
  })
  const listProblems = () => sandbox.runJson('doctor').hosts[0].problems.map((problem) => problem.kind)
  sandbox.runSuccessfully('install', 'hatfield')
  sandbox.writeFile(AUTOLOADER_PATH, autoloader)
  assert.deepEqual(listProblems(), ['missing'])
  sandbox.writeFile('.hatfield/extensions/vendor/composer/autoload_psr4.php', "'FileRewind\\\\Hatfield\\\\' => []")
  assert.deepEqual(listProblems(), ['never-ran'])
  writeUserSettings(sandbox, 'extensions: { settings: { file_rewind: { enabled: false } } }')
  assert.deepEqual(listProblems(), ['disabled'])
})

test('-C selects the project, and the home directory is none', (t) => {
  const sandbox = createSandbox(t)
  writeUserSettings(sandbox, '')
  const runInHome = (...args) => sandbox.runRewind(args, { cwd: sandbox.home })
  assert.match(runInHome('install', 'hatfield').stderr, /can't be a project/)
  assert.match(runInHome('install').stderr, /No agent's settings/)
  assert.equal(runInHome('-C', sandbox.root, 'install', 'hatfield').status, 0)
  assert.equal(sandbox.readFile(SETTINGS_PATH), NEW_BLOCK)
})
