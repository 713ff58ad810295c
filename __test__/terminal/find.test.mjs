// Finding and recovering with the picker alone.

import assert from 'node:assert/strict'
import path from 'node:path'
import { test } from 'node:test'
import { recordLongHistory } from '../support/long-history.mjs'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { Terminal } from '../support/terminal.mjs'

/** Runs `action` with a terminal, which is closed before the sandbox is removed. */
async function runInTerminal(sandbox, size, action) {
  const terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), size)
  try {
    await action(terminal)
  } finally {
    terminal.close()
  }
}

async function confirmPlan(terminal, key, pattern) {
  terminal.pressKeys(key)
  await terminal.waitForText(/y confirm/, pattern)
  terminal.pressKeys('y')
  assert.equal(await terminal.waitForExit(), 0)
}

test('the picker opens on the last change, and finds a file that was deleted between turns', async (t) => {
  const sandbox = createStoreSandbox(t)
  recordLongHistory(sandbox)
  const before = sandbox.takeSnapshot()
  await runInTerminal(sandbox, { columns: 130 }, async (terminal) => {
    terminal.startCommand('rewind')
    await terminal.waitForText(/▌.*2 yes/, /no changes/, /codex:019a3f2c-5 +edited 1/)
    terminal.typeText('/plan.md')
    terminal.pressKeys('Enter')
    await terminal.waitForText(/▌.*Changes between turns/, /yesterday \d\d:\d\d · you +deleted 1/, /contents hidden/)
    terminal.pressKeys('i')
    await terminal.waitForText(/\+the plan/)
    await confirmPlan(terminal, 'Enter', /scratch\/plan.md/)
  })
  const { 'scratch/plan.md': restored, ...others } = sandbox.takeSnapshot()
  assert.match(restored, /the plan/)
  assert.deepEqual(others, before)
})

test("a search narrows the files, and o shows the turn's own diff", async (t) => {
  const sandbox = createStoreSandbox(t, { 'cart.py': 'cart\n', 'tax.py': 'tax\n' })
  sandbox.recordTurn('rewrite both', () => sandbox.writeFiles({ 'cart.py': 'basket\n', 'tax.py': 'duty\n' }))
  await runInTerminal(sandbox, {}, async (terminal) => {
    terminal.startCommand('rewind')
    await terminal.waitForText(/2 files/, /-duty/)
    terminal.pressKeys('o')
    await terminal.waitForText(/Its own changes/, /\+duty/)
    terminal.typeText('/cart')
    terminal.pressKeys('Enter')
    await terminal.waitForText(/1 file matching the search/)
    await confirmPlan(terminal, 'Enter', /\+cart/)
  })
  assert.deepEqual([sandbox.readFile('cart.py'), sandbox.readFile('tax.py')], ['cart\n', 'duty\n'])
})

test('d brings back what a turn deleted, and keeps its edits', async (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'old\n', 'b.txt': 'b\n' })
  sandbox.recordTurn('tidy', () => sandbox.runShell('echo new > a.txt; rm b.txt'))
  await runInTerminal(sandbox, {}, async (terminal) => {
    terminal.startCommand('rewind')
    await terminal.waitForText(/2 files/)
    terminal.pressKeys('d')
    await terminal.waitForText(/╰ deleted only/, /1 file /)
    await confirmPlan(terminal, 'Enter', /b.txt/)
  })
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.readFile('b.txt')], ['new\n', 'b\n'])
})

test('x includes unsure changes in a revert, and prose wraps at spaces', async (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'unabridged '.repeat(30) })
  sandbox.recordTurn('outer', () => sandbox.recordTurn('inner', () => sandbox.runShell('rm a.txt'), 'session-b'))
  await runInTerminal(sandbox, {}, async (terminal) => {
    terminal.startCommand('rewind')
    const screen = await terminal.waitForText(/possibly deleted 1/, /↪unabridged/)
    assert.equal(screen.match(/unabridged/g).length, 30)
    terminal.pressKeys('x')
    await terminal.waitForText(/with unsure/)
    await confirmPlan(terminal, 'r', /a.txt/)
  })
  assert.ok(sandbox.hasPath('a.txt'))
})

test('undo with nothing to undo offers the plan for the last turn that changed files', async (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'a\n' })
  sandbox.recordTurn('clean up', () => sandbox.runShell('rm a.txt'))
  sandbox.recordTurn('WHAT DID YOU DO??', () => {})
  await runInTerminal(sandbox, {}, async (terminal) => {
    terminal.startCommand('rewind undo')
    await terminal.waitForText(/no restore to undo/, /before turn 2/, /Restore\? \[y\/N\]/)
    terminal.pressKeys('y', 'Enter')
    assert.equal(await terminal.waitForExit(), 0)
  })
  assert.ok(sandbox.hasPath('a.txt'))
})
