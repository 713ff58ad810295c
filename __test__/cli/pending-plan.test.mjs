// `rewind yes` confirms a plan that was shown without a terminal, as with `!rewind restore 1` in a chat.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

function createPendingPlan(t) {
  const sandbox = createSandbox(t, { 'a.txt': 'original' })
  sandbox.recordTurn('edit', () => sandbox.writeFile('a.txt', 'edited'))
  const { status, stderr } = sandbox.runRewind(['restore', '1'])
  assert.deepEqual([status, sandbox.readFile('a.txt')], [2, 'edited'])
  assert.match(stderr, /rewind yes/)
  return sandbox
}

function assertRefused(sandbox, expectedMessage, options) {
  const before = sandbox.takeSnapshot()
  const { status, stderr } = sandbox.runRewind(['yes'], options)
  assert.match(stderr, expectedMessage)
  assert.notEqual(status, 0)
  assert.deepEqual(sandbox.takeSnapshot(), before)
}

test('yes applies the plan once, in the session that requested it', (t) => {
  const sandbox = createPendingPlan(t)
  assertRefused(sandbox, /No plan/, { env: { CODEX_THREAD_ID: 'another-session' } })
  sandbox.runSuccessfully('yes')
  assert.equal(sandbox.readFile('a.txt'), 'original')
  assertRefused(sandbox, /No plan/)
  sandbox.runRewind(['undo'])
  assert.equal(sandbox.runJson('yes').applied, true)
  assert.equal(sandbox.readFile('a.txt'), 'edited')
})

test('a later turn invalidates the plan', (t) => {
  const sandbox = createPendingPlan(t)
  sandbox.recordTurn('edit again', () => sandbox.writeFile('a.txt', 'later work'))
  assertRefused(sandbox, /a turn or save was recorded/)
})

test('a later request discards the plan, and a dry run stores none', (t) => {
  for (const args of [
    ['restore', '99'],
    ['restore', '1', '--dry-run'],
  ]) {
    const sandbox = createPendingPlan(t)
    sandbox.runRewind(args)
    assertRefused(sandbox, /No plan/)
  }
})

test('yes changes no path that the plan did not show', (t) => {
  const sandbox = createPendingPlan(t)
  sandbox.writeFile('new.txt', 'user')
  assertRefused(sandbox, /new\.txt[^]*command again/)
})

test('a plan expires', (t) => {
  const sandbox = createPendingPlan(t)
  const directory = path.join(sandbox.rewindHome, 'sessions')
  for (const file of fs.readdirSync(directory).map((name) => path.join(directory, name))) {
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(/"expiry_ms":\d+/, '"expiry_ms":1'))
  }
  assertRefused(sandbox, /over 15 minutes ago/)
})

test('yes applies no earlier plan after another command asked for confirmation', (t) => {
  for (const args of [
    ['forget', 'a.txt'],
    ['bisect', '--', 'false'],
    ['gc', '--all'],
    ['capsule', 'delete', 'missing'],
  ]) {
    const sandbox = createPendingPlan(t)
    sandbox.runRewind(args)
    assertRefused(sandbox, /No plan/)
  }
})
