// Unusual input to the Pi Harness plugins and their installer. These tests don't need the host.

import assert from 'node:assert/strict'
import test from 'node:test'

import { sanitizeError } from '../../npm/pi-harness/job.mjs'
import { createSandbox } from '../support/sandbox.mjs'

test('every type of abort reason produces a readable message', () => {
  for (const [reason, expectedMessage] of [
    [AbortSignal.abort().reason, 'This operation was aborted.'],
    ['why', 'why.'],
    [new Error('Enough!\n'), 'Enough!'],
    [{ message: 'From another realm' }, 'From another realm.'],
    ...[Object.create(null), {}, null, Symbol('stop'), new Error('')].map((reason) => [reason, 'Cancelled.']),
  ]) {
    assert.equal(sanitizeError(reason, {}).message, `${expectedMessage} Nothing was written.`)
  }
})

const PROFILE_PATH = '../home/.pi-harness/profiles/default/cordis.yml'
const PROFILE_WITH_MERGE_KEY = '- id: a\n  <<: &shared\n    inject: [theirs]\n- id: runtime\n  <<: *shared\n'

test('install rejects a runtime that may inherit its inject list, and leaves the profile unchanged', (t) => {
  const sandbox = createSandbox(t, { [PROFILE_PATH]: PROFILE_WITH_MERGE_KEY })
  const { status, stdout, stderr } = sandbox.runRewind(['install', 'pi-harness'])
  assert.notEqual(status, 0)
  assert.match(stdout + stderr, /`inject`.*`<<`/)
  assert.equal(sandbox.readFile(PROFILE_PATH), PROFILE_WITH_MERGE_KEY)
})

test("a runtime's own inject list overrides an inherited one across install and uninstall", (t) => {
  for (const [original, installed, removed = original] of [
    [' [mine]', ' [fileRewind, mine]'],
    [' []', ' [fileRewind]'],
    ['\n    - fileRewind', '\n    - fileRewind', ' []'],
  ]) {
    const sandbox = createSandbox(t, { [PROFILE_PATH]: `${PROFILE_WITH_MERGE_KEY}  inject:${original}\n` })
    sandbox.runSuccessfully('install', 'pi-harness')
    assert.ok(sandbox.readFile(PROFILE_PATH).endsWith(`  inject:${installed}\n`), sandbox.readFile(PROFILE_PATH))
    sandbox.writeFile(PROFILE_PATH, `${sandbox.readFile(PROFILE_PATH)}# edited\n`)
    sandbox.runSuccessfully('uninstall', 'pi-harness')
    assert.equal(sandbox.readFile(PROFILE_PATH), `${PROFILE_WITH_MERGE_KEY}  inject:${removed}\n# edited\n`)
  }
})
