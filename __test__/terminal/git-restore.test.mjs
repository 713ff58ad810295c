// The further question that offers destroyed Git state.

import assert from 'node:assert/strict'
import path from 'node:path'
import { test } from 'node:test'
import { createRepository, describeRepository, DESTROY_HISTORY_SCRIPT } from '../support/repository.mjs'
import { EXECUTABLE_PATH, Sandbox } from '../support/sandbox.mjs'
import { Terminal } from '../support/terminal.mjs'

test('restore offers destroyed Git state, and restores it only after a second yes', async (t) => {
  const sandbox = new Sandbox()
  const terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), { rows: 80 })
  t.after(() => {
    terminal.close()
    sandbox.removeDirectory()
  })
  createRepository(sandbox)
  const original = describeRepository(sandbox)
  sandbox.recordTurn('run the task', () => sandbox.runShell(DESTROY_HISTORY_SCRIPT))
  const destroyed = describeRepository(sandbox)

  terminal.startCommand('PAGER=cat rewind restore 1')
  await terminal.waitForText(/Restore\? \[y\/N]/)
  terminal.pressKeys('y', 'Enter')
  await terminal.waitForText(/branch feature is recreated/, /Also restore this Git state\?/)
  terminal.pressKeys('n', 'Enter')
  assert.equal(await terminal.waitForExit(), 3)
  assert.equal(describeRepository(sandbox), destroyed)

  terminal.startCommand('PAGER=cat rewind restore 1')
  await terminal.waitForText(/No change can be applied/, /Also restore this Git state\?/)
  terminal.pressKeys('y', 'Enter')
  assert.equal(await terminal.waitForExit(), 0)
  assert.equal(describeRepository(sandbox), original)
})
