// What `doctor` reports about content that a repair can't recover.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { generateRandomBytes } from '../support/data.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'
import { corruptStoredContent, createStoreSandbox } from '../support/store.mjs'

test('doctor lists an affected run once, and gives the same report during and after the repair', (t) => {
  const content = generateRandomBytes(createSeededRandom(1), 8000)
  const sandbox = createStoreSandbox(t, { deleted: content, kept: 'kept' })
  sandbox.runSuccessfully('run', '--', 'rm', 'deleted')
  corruptStoredContent(sandbox, content)
  const runDoctor = (...args) => {
    const { status, healthy, affected } = sandbox.runJson('doctor', ...args)
    return { status, healthy, affected: affected.map(({ number, kind }) => [number, kind]) }
  }
  const affected = [[1, 'run']]
  assert.deepEqual(runDoctor(), { status: 1, healthy: false, affected })
  for (const args of [['--repair'], [], ['--repair']]) {
    assert.deepEqual(runDoctor(...args), { status: 0, healthy: true, affected })
  }
})
