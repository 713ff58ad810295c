// Output must not contradict the result, or suggest a command that defeats the user's intent.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox, LINUX_ONLY } from '../support/sandbox.mjs'

test('a plan whose only path is unrestorable does not report that nothing differs', (t) => {
  const sandbox = createSandbox(t, { 'large.bin': 'x'.repeat(5000) })
  sandbox.writeConfig({ maxFileBytes: 1024 })
  sandbox.recordTurn('delete it', () => fs.rmSync(sandbox.resolvePath('large.bin')))
  const { status, stdout } = sandbox.runRewind(['restore', '1', '-y'])
  assert.equal(status, 3)
  assert.match(stdout, /Can't be restored:\n {2}large\.bin.*\nNo change can be applied\./)
  assert.doesNotMatch(stdout, /Nothing to change/)
})

test("--keep-mine is not suggested when it would prevent recovering a turn's result", (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'old\n' })
  const previewRestore = (selector) => sandbox.runSuccessfully('restore', selector, '--dry-run')
  sandbox.recordTurn('work', () => sandbox.writeFiles({ 'a.txt': 'new\n', 'b.txt': 'added\n' }))
  sandbox.writeFile('a.txt', 'old\n')
  assert.match(previewRestore('1.end'), /discards your own changes to a\.txt\.\n/)

  sandbox.recordTurn('more work', () => sandbox.writeFile('c.txt', 'later\n'))
  assert.match(previewRestore('2.end'), /to a\.txt; --keep-mine keeps them/)
  fs.rmSync(sandbox.resolvePath('b.txt'))
  assert.match(previewRestore('2.end'), /to a\.txt and 1 more\.\n/)
})

test("status reports a custom host's hooks as installed", (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'old\n' })
  sandbox.runSuccessfully('hook', 'my-agent', 'prompt', '--session', '1', '--prompt', 'work')
  assert.match(sandbox.runSuccessfully('status'), /installed for my-agent; last ran/)
  assert.deepEqual(sandbox.runJson('status').installedHosts, ['my-agent'])
})

test('after an interrupted restore, list suggests only undo and redo for recovery', LINUX_ONLY, async (t) => {
  // That module reads /proc when it is loaded.
  const { buildRewindCommand, KILL_FAULT, traceSyscalls } = await import('../faults/strace.mjs')
  const sandbox = createSandbox(t, { 'a.txt': 'old\n', 'b.txt': 'old\n' })
  sandbox.recordTurn('work', () => sandbox.writeFiles({ 'a.txt': 'new\n', 'b.txt': 'new\n' }))
  traceSyscalls(sandbox, buildRewindCommand('restore', '1', '-y'), { injections: [`renameat2:${KILL_FAULT}:when=2`] })
  assert.deepEqual(['a.txt', 'b.txt'].map((name) => sandbox.readFile(name)).sort(), ['new\n', 'old\n'])
  const output = sandbox.runSuccessfully('list')
  assert.match(output, /interrupted.*rewind undo.*rewind redo/)
  assert.doesNotMatch(output, /1\.end/)
})
