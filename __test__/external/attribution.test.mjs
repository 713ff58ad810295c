// Read-only commands, and the paths that a command names.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSessionFixture, ToolSession } from '../support/tool-calls.mjs'

function getAuthors(sandbox, selector) {
  const { changes } = sandbox.runJson('restore', selector, '--dry-run')
  return Object.fromEntries(changes.map(({ path, credits }) => [path, credits.at(-1).session ?? credits.at(-1).author]))
}

test('a read-only command leaves no record, and owns no change', (t) => {
  const { sandbox, session } = createSessionFixture(t)
  session.startTurn()
  const readHistory = () => fs.readFileSync(`${sandbox.store}/history`, 'utf8')
  const [history, call] = [readHistory(), session.createCall('ls -la | grep a')]
  session.runHook('PreToolUse', call)
  sandbox.writeFile('a.txt', 'saved in an editor\n')
  session.runHook('PostToolUse', call)
  assert.equal(readHistory(), history)

  // The next command's checkpoint has the edit.
  session.runCommand('rm a.txt')
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.equal(sandbox.readFile('a.txt'), 'saved in an editor\n')
})

test('a command whose targets are gone when it ends still ends its step', (t) => {
  const { sandbox, session } = createSessionFixture(t, {}, { 'a.tmp': 'a\n' })
  session.startTurn()
  session.runCommand('shopt -s nullglob; for file in *.tmp; do rm "$file"; done')
  sandbox.writeFile('mine.txt', 'mine\n')
  assert.deepEqual(getAuthors(sandbox, '1'), { 'a.tmp': 'session-a', 'mine.txt': 'unsure' })
})

test("a named path is its command's while another session runs a command", (t) => {
  const { sandbox, session } = createSessionFixture(t, {}, { 'src/a': 'a\n', both: 'b\n' })
  const other = new ToolSession(sandbox, 'session-b')
  const [build, removal] = [other.createCall('make; echo > both'), session.createCall('rm -r src both')]
  other.startTurn()
  other.runHook('PreToolUse', build)
  session.startTurn()
  session.runHook('PreToolUse', removal)
  sandbox.runShell('rm -r src both; echo built > output')
  session.runHook('PostToolUse', removal)
  other.runHook('PostToolUse', build)
  assert.deepEqual(getAuthors(sandbox, '2'), {
    both: 'unsure',
    output: 'session-b',
    src: 'session-a',
    'src/a': 'session-a',
  })
})
