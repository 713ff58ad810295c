// OpenCode's plugin, with a stub of its client. ../hosts has the real client.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { createSandbox } from '../support/sandbox.mjs'

test('a missing executable denies no tool, even if the warning fails too', async (t) => {
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('install', 'opencode')
  fs.rmSync(path.join(sandbox.rewindHome, 'bin'), { recursive: true })
  const modulePath = path.join(sandbox.home, 'plugin.mjs')
  fs.copyFileSync(path.join(sandbox.home, '.config/opencode/plugins/rewind.js'), modulePath)
  const { RewindPlugin } = await import(pathToFileURL(modulePath))
  const showToast = t.mock.fn(() => assert.fail('no terminal'))
  const client = { session: { get: async () => ({}) }, tui: { showToast } }
  const plugin = await RewindPlugin({ directory: sandbox.root, client })
  await plugin['tool.execute.before']({ tool: 'write', sessionID: 'a', callID: 'b' }, { args: { filePath: 'c' } })
  assert.match(showToast.mock.calls[0].arguments[0].body.message, /not protected/)
})
