// A text that exceeds the diff cost limit produces a coarser result that is still correct.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox, createSeededRandom } from '../support/sandbox.mjs'

const LINE_COUNT = 150_000

/** Random `0` and `1` lines between a common header and footer. */
function generateText(seed) {
  const random = createSeededRandom(seed)
  const lines = Array.from({ length: LINE_COUNT - 2 }, () => `${random.below(2)}\n`)
  return `header\nfirst ${seed}\n${lines.join('')}last ${seed}\nfooter\nend`
}

function createReplacedFile(t) {
  const sandbox = createSandbox(t, { bits: generateText(1) })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', 'bits')
  sandbox.recordTurn('Replace', () => sandbox.writeFile('bits', generateText(2)))
  return sandbox
}

test('a diff over the limit is one exact hunk', (t) => {
  const sandbox = createReplacedFile(t)
  const [{ insertions, deletions }] = sandbox.runJson('diff', '1', '--stat').stat
  assert.deepEqual([insertions, deletions], [LINE_COUNT, LINE_COUNT])
  const patch = sandbox.runSuccessfully('diff', '1')
  assert.equal(patch.match(/^@@/gm).length, 1)
  sandbox.runShell('git apply', { input: patch })
  assert.ok(sandbox.readFile('bits') === generateText(1))
})

test('blame over the limit attributes the whole changed range to the turn', (t) => {
  const authors = createReplacedFile(t)
    .runJson('blame', 'bits')
    .lines.map((line) => line.author ?? null)
  assert.deepEqual([authors[0], new Set(authors.slice(1, -2)), authors.at(-2)], [null, new Set(['command']), null])
})

test('a capsule over the limit restores exactly', (t) => {
  const sandbox = createReplacedFile(t)
  sandbox.runSuccessfully('capsule', 'restore', sandbox.runJson('capsule', 'save').name, '-y')
  assert.ok(sandbox.readFile('bits') === generateText(1))
})

test('a capsule over the limit keeps mixed line endings by position', (t) => {
  const addCarriageReturns = (text) => text.replace(/^(header|first \d)$/gm, '$1\r')
  const sandbox = createSandbox(t, { bits: addCarriageReturns(generateText(1)) })
  sandbox.runGit('init', '-q')
  sandbox.runGit('config', 'core.autocrlf', 'input')
  sandbox.runGit('add', 'bits')
  sandbox.writeFile('bits', addCarriageReturns(generateText(2)))
  sandbox.runSuccessfully('capsule', 'restore', sandbox.runJson('capsule', 'save').name, '-y')
  assert.ok(sandbox.readFile('bits') === addCarriageReturns(generateText(1)))
})

test('a merge over the limit is a conflict, and a restore still works', (t) => {
  const sandbox = createReplacedFile(t)
  const edited = `${generateText(2)}\nappended\n`
  sandbox.writeFile('bits', edited)
  assert.equal(sandbox.runJson('revert', '1', '-y').error.code, 'CONFLICT')
  assert.ok(sandbox.readFile('bits') === edited)
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.ok(sandbox.readFile('bits') === generateText(1))
})

test('scattered edits of a large file still get a minimal diff and merge', (t) => {
  const original = generateText(1)
  const sandbox = createSandbox(t, { bits: original })
  sandbox.recordTurn('Edit', () =>
    sandbox.writeFile('bits', original.replace('first', 'FIRST').replace('last', 'LAST')),
  )
  assert.equal(sandbox.runJson('diff', '1', '--stat').stat[0].insertions, 2)
  sandbox.writeFile('bits', `${sandbox.readFile('bits')}\nappended\n`)
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.ok(sandbox.readFile('bits') === `${original}\nappended\n`)
})
