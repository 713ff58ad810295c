// `rewind mcp` as a server of the real Claude Code.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { createAgentFixture, resolveAgentExecutable, SECRET } from './agents.mjs'

test('the model previews and confirms the restore of files that it deleted', async (t) => {
  const { agent, agentEnv, sandbox, model, sendPrompt } = await createAgentFixture(t, 'claude')
  const command = [resolveAgentExecutable('claude'), 'mcp', 'add', 'rewind', '--', EXECUTABLE_PATH, 'mcp']
  assert.equal(sandbox.runProgram(command, { env: agentEnv }).status, 0)
  const settingsPath = path.join(sandbox.home, '.claude/settings.json')
  fs.writeFileSync(settingsPath, fs.readFileSync(settingsPath, 'utf8').replace('"Bash"', '"Bash","mcp__rewind"'))
  const original = sandbox.takeSnapshot()
  await sendPrompt('clean up', [agent.createShellCall('rm -r src .env')])
  assert.equal(sandbox.hasPath('src'), false)

  const checkpoint = sandbox.runJson('list').checkpoints[0].id
  await sendPrompt('bring them back', [
    { name: 'mcp__rewind__rewind_restore', input: { checkpoint } },
    { name: 'mcp__rewind__rewind_restore', input: { checkpoint, confirm: true } },
  ])
  assert.deepEqual(sandbox.takeSnapshot(), original)
  assert.match(model.requests.join(), /Nothing was written/)
  assert.equal(model.requests.join().includes(SECRET), false)
})
