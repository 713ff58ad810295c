// Bulk data, which a detached process stores.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { test } from 'node:test'
import { createStoreSandbox } from '../support/store.mjs'
import { waitUntil } from '../support/wait.mjs'

test('a large file is stored in the background after a hook, restored, and erased by forget', async (t) => {
  const content = randomBytes(17 << 20)
  const sandbox = createStoreSandbox(t, { 'media/large.bin': content })
  sandbox.runHook('UserPromptSubmit', { prompt: 'Clean up' })
  await waitUntil(() => sandbox.runJson('status').pendingBytes === 0)
  fs.truncateSync(sandbox.resolvePath('media/large.bin'), 10)
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.ok(fs.readFileSync(sandbox.resolvePath('media/large.bin')).equals(content))
  sandbox.assertHealthy()
  sandbox.runSuccessfully('forget', '-y')
  assert.deepEqual(sandbox.listLabels(), [])
})
