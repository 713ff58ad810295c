// Stores that another operating system wrote. generate-foreign.mjs describes their contents.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { IS_WINDOWS, IS_WINE } from '../support/sandbox.mjs'
import { createStoreSandbox, installStoreFixture } from '../support/store.mjs'

const WINDOWS_ONLY = { skip: !IS_WINDOWS }
const UNSUPPORTED_PATHS = ['GIT~1', 'a:b', 'caf\ufffd', 'case.txt', 'dot.', 'nul', 'src/..\\..\\escape', 'what?']
  .concat(IS_WINE ? ['link'] : [])
  .sort()

function openFixture(t, name) {
  const sandbox = createStoreSandbox(t)
  installStoreFixture(sandbox, name)
  return { sandbox, id: sandbox.runJson('list', '--all').checkpoints.at(-1).id }
}

test('a store from Windows restores on every system', (t) => {
  const { sandbox, id } = openFixture(t, 'written-on-windows')
  sandbox.runSuccessfully('restore', id, '-y')
  const contents = ['a.txt', 'src/語.txt', 'src/deep/b.txt'].map((name) => sandbox.readFile(name))
  assert.deepEqual(contents, ['plain\r\n', 'nested\n', 'deep\n'])
  assert.equal(fs.statSync(sandbox.resolvePath('read-only.txt')).mode & 0o777, 0o444)
  sandbox.assertHealthy()
})

test('a restore on Windows names and skips what only Linux can have', WINDOWS_ONLY, (t) => {
  const { sandbox, id } = openFixture(t, 'written-on-linux')
  const outcome = sandbox.runJson('restore', id, '-y')
  assert.equal(outcome.status, 3, JSON.stringify(outcome))
  const paths = outcome.left.filter((entry) => entry.reason === 'unsupported').map((entry) => entry.path)
  assert.deepEqual(paths.sort(), ['.git/logs/refs/heads/a|b', '.git/refs/heads/a|b', ...UNSUPPORTED_PATHS])
  const contents = ['a.txt', 'run.sh', 'Case.txt', '.git/HEAD'].map((name) => sandbox.readFile(name))
  assert.deepEqual(contents, ['plain\r\n', 'executable\n', 'Case.txt\n', 'ref: refs/heads/main\n'])
  assert.deepEqual(fs.readdirSync(sandbox.base).sort(), ['home', 'project', 'tmp'])
  // Modes that Windows can't have are no reason to write a file again.
  assert.deepEqual(sandbox.runJson('restore', id, '-y').changes, [])
  for (const name of ['what?/inner.txt', 'case.txt', 'nul'])
    assert.equal(sandbox.runSuccessfully('show', `${id}:${name}`), `${name}\n`)
  sandbox.assertHealthy()
})

test('an export on Windows names and skips them too', WINDOWS_ONLY, (t) => {
  const { sandbox, id } = openFixture(t, 'written-on-linux')
  const outputDirectory = path.join(sandbox.base, 'tmp')
  const { skipped } = sandbox.runJson('export', id, outputDirectory)
  const paths = skipped.filter((entry) => entry.reason === 'unsupported').map((entry) => entry.path)
  assert.deepEqual(paths.sort(), UNSUPPORTED_PATHS)
  assert.equal(fs.readFileSync(path.join(outputDirectory, 'src/語.txt'), 'utf8'), 'nested\n')
})
