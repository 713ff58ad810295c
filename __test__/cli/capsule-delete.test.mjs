// `capsule delete` needs a confirmation, like every other change.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

test('capsule delete without a terminal exits 2 and keeps the capsule unless -y is given', (t) => {
  const sandbox = createSandbox(t, { f: 'old\n' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.writeFile('f', 'new\n')
  const { name } = sandbox.runJson('capsule', 'save')
  const countCapsules = () => sandbox.runJson('capsule', 'list').capsules.length

  const { status, stderr } = sandbox.runRewind(['capsule', 'delete', name])
  assert.deepEqual([status, countCapsules()], [2, 1])
  assert.match(stderr, /Add -y/)

  sandbox.runSuccessfully('capsule', 'delete', name, '-y')
  assert.equal(countCapsules(), 0)
})

test('capsule delete without -y reports an unknown name, not a missing confirmation', (t) => {
  const { status, stderr } = createSandbox(t, {}).runRewind(['capsule', 'delete', 'missing.patch'])
  assert.equal(status, 1)
  assert.doesNotMatch(stderr, /Add -y/)
})
