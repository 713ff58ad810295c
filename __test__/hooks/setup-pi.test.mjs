// install, uninstall and doctor for Pi's package list and Pi Harness's profiles.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { REPOSITORY_ROOT } from '../support/sandbox.mjs'
import { HARNESS_PROFILE, SETTINGS_FILES, createHomeFixture } from './host-settings.mjs'

test('pi-harness: a directory with no profile is not detected as an installation', (t) => {
  const { sandbox, resolveHomePath } = createHomeFixture(t, { [SETTINGS_FILES.codex]: '' })
  fs.mkdirSync(resolveHomePath('.pi-harness/profiles'), { recursive: true })
  assert.doesNotMatch(sandbox.runSuccessfully('install', '--dry-run'), /Pi Harness|can't read/)
  assert.match(sandbox.runRewind(['install', 'pi-harness']).stderr, /Start Pi Harness once/)
})

test('pi-harness: uninstall warns that a profile still needs the package for the capsule plugin', (t) => {
  const { sandbox } = createHomeFixture(t, {
    [SETTINGS_FILES['pi-harness']]: `${HARNESS_PROFILE}    - name: file-rewind/pi-harness/time-capsule\n`,
  })
  sandbox.runSuccessfully('install')
  assert.match(sandbox.runSuccessfully('uninstall'), /file-rewind was kept.*before you remove the npm package/)
})

test('pi: an entry from `pi install` is recognized, and one for a deleted directory is replaced', (t) => {
  const { sandbox, resolveHomePath, readSettings, writeSettings } = createHomeFixture(t, { [SETTINGS_FILES.pi]: '' })
  const relativeSettings = JSON.stringify({ packages: [path.relative(resolveHomePath('.pi/agent'), REPOSITORY_ROOT)] })
  writeSettings(SETTINGS_FILES.pi, relativeSettings)
  sandbox.runSuccessfully('install')
  assert.equal(readSettings(SETTINGS_FILES.pi), relativeSettings)
  writeSettings(SETTINGS_FILES.pi, JSON.stringify({ packages: ['npm:other', '/gone/node_modules/file-rewind'] }))
  sandbox.runSuccessfully('install')
  assert.deepEqual(JSON.parse(readSettings(SETTINGS_FILES.pi)).packages, ['npm:other', path.resolve(REPOSITORY_ROOT)])
})

test('pi: doctor and uninstall recognize an entry from npm', (t) => {
  const { sandbox, readSettings, listProblems } = createHomeFixture(t, {
    [SETTINGS_FILES.pi]: '{"packages": ["npm:file-rewind@1.0.0", "npm:file-rewind-other"]}',
  })
  assert.deepEqual(listProblems(), ['never-ran'])
  sandbox.runSuccessfully('uninstall')
  assert.deepEqual(JSON.parse(readSettings(SETTINGS_FILES.pi)).packages, ['npm:file-rewind-other'])
})

test("pi-harness: a block scalar's last line isn't parsed as a comment", (t) => {
  const prompt = '- id: prompt\n  config:\n    text: |\n      Be brief.\n      # Rules\n'
  const { sandbox, readSettings } = createHomeFixture(t, {
    [SETTINGS_FILES['pi-harness']]: `${prompt}- id: runtime\n  name: x\n`,
  })
  sandbox.runSuccessfully('install')
  assert.ok(readSettings(SETTINGS_FILES['pi-harness']).startsWith(`${prompt}- id: file-rewind\n`))
})

test('pi-harness: the runtime gets no dependency on a disabled entry', (t) => {
  const profile = '- id: file-rewind\n  name: file-rewind/pi-harness\n  disabled: true\n- id: runtime\n  name: x\n'
  const { sandbox, readSettings, listProblems } = createHomeFixture(t, { [SETTINGS_FILES['pi-harness']]: profile })
  assert.match(sandbox.runSuccessfully('install'), /`disabled` in/)
  assert.deepEqual([readSettings(SETTINGS_FILES['pi-harness']), listProblems()], [profile, ['disabled']])
})

test('pi-harness: the entry is inserted before the runtime, which depends on it', (t) => {
  const { sandbox, resolveHomePath, readSettings } = createHomeFixture(t, {
    [SETTINGS_FILES['pi-harness']]: HARNESS_PROFILE,
  })
  sandbox.runSuccessfully('install')
  const entry = '    - id: file-rewind\n      name: file-rewind/pi-harness\n      config: {}\n'
  const expected = HARNESS_PROFILE.replace('    # Starts', `${entry}$&`).replace(
    'itself\n',
    '$&      inject: [fileRewind]\n',
  )
  assert.equal(readSettings(SETTINGS_FILES['pi-harness']), expected)
  assert.equal(
    fs.realpathSync(resolveHomePath('.pi-harness/profiles/default/node_modules/file-rewind')),
    fs.realpathSync(REPOSITORY_ROOT),
  )
})

test('pi-harness: uninstall restores every layout, also after the user edits the profile', (t) => {
  const addInjectKey = (inject) => HARNESS_PROFILE.replace('    - id: stdio', `      inject:${inject}\n$&`)
  const profiles = [
    HARNESS_PROFILE,
    `\ufeff${HARNESS_PROFILE.replaceAll('\n', '\r\n')}`,
    addInjectKey(' [a, b] # why'),
    addInjectKey('\n        - a'),
    '- name: x\n  id: "runtime"\n',
  ]
  for (const profile of profiles) {
    for (const edit of ['', '# mine\n']) {
      const { sandbox, readSettings, writeSettings, snapshotSettings } = createHomeFixture(t, {
        [SETTINGS_FILES['pi-harness']]: profile + edit,
      })
      const before = snapshotSettings()
      writeSettings(SETTINGS_FILES['pi-harness'], profile)
      sandbox.runSuccessfully('install')
      assert.deepEqual(sandbox.runJson('install').hosts[0].changes, [])
      assert.match(readSettings(SETTINGS_FILES['pi-harness']), /file-rewind\/pi-harness[^]*fileRewind/)
      writeSettings(SETTINGS_FILES['pi-harness'], readSettings(SETTINGS_FILES['pi-harness']) + edit)
      sandbox.runSuccessfully('uninstall')
      assert.deepEqual(snapshotSettings(), before)
    }
  }
})
