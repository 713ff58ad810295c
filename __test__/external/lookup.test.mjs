// How a user finds a preserved path without a selector.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSessionFixture } from '../support/tool-calls.mjs'

/** Runs the first `rewind` command that `text` suggests. */
function runSuggestion(sandbox, text) {
  sandbox.runSuccessfully(
    ...text
      .match(/`rewind ([^`]+)`/)[1]
      .replace(/^restore/, '$& -y')
      .split(' '),
  )
}

test('`restore -- PATH` names the command for a path outside the project, which restores only that path', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { a: 'a\n', b: 'b\n' })
  session.runTurn('rm ~/a ~/b a.txt')
  const result = sandbox.runRewind(['restore', '-y', '--', resolveHomePath('a')])
  assert.deepEqual([result.status, fs.existsSync(resolveHomePath('a'))], [3, false])
  assert.match(sandbox.runRewind(['restore', '-y', '--', resolveHomePath('a'), 'a.txt']).stderr, /separately/)
  runSuggestion(sandbox, result.stdout)
  assert.deepEqual(['../home/a', '../home/b', 'a.txt'].map(sandbox.hasPath, sandbox), [true, false, false])
})

test('`restore -- PATH` brings back uncovered data, unless a checkpoint has a newer version', (t) => {
  const large = Buffer.alloc(17 << 20, 'large')
  const { sandbox, session } = createSessionFixture(t, {}, { 'a.bin': large })
  sandbox.writeConfig({ maxBulkBytes: 0 })
  for (const command of ['rm a.bin', 'echo short > a.bin']) {
    session.runTurn(command)
    sandbox.runSuccessfully('restore', '-y', '--', 'a.bin')
    assert.ok(fs.readFileSync(sandbox.resolvePath('a.bin')).equals(large), command)
  }
  session.runTurn('rm a.bin', 'echo newer > a.bin', 'rm a.bin')
  sandbox.runSuccessfully('restore', '-y', '--', 'a.bin')
  assert.equal(sandbox.readFile('a.bin'), 'newer\n')
})

test("a turn's end names what it deleted outside the project, but not a move or its own files", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n', b: 'b\n', c: 'c\n' })
  const { systemMessage } = session.runTurn('rm -r ~/docs', 'rm ~/b')
  assert.match(systemMessage, /this turn deleted \S+docs and 1 other path outside the project/)
  assert.equal(session.runTurn('mv ~/c ~/d', 'sleep 0.05; echo x > ~/scratch', 'rm ~/scratch'), null)
  runSuggestion(sandbox, systemMessage)
  assert.equal(fs.readFileSync(resolveHomePath('docs/a'), 'utf8'), 'a\n')
})
