// Real agents delete a repository outside the project, and receive the guard's denial.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { describeRepository } from '../support/repository.mjs'
import { createSiblingRepository } from '../support/tool-calls.mjs'
import { createAgentFixture } from './agents.mjs'
import { createPiSandbox, PiRpcClient, VERSIONS } from './pi.mjs'

const DENIAL = 'rewind denied this command'

/** `runCommand` makes the agent run a command. `listRequests` returns what its model has received. */
async function checkPreservationAndDenial(sandbox, runCommand, listRequests) {
  const sibling = createSiblingRepository(sandbox)
  const history = describeRepository(sandbox, sibling)
  await runCommand(`rm -r ${sibling}`)
  assert.equal(fs.existsSync(sibling), false)
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 3)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(describeRepository(sandbox, sibling), history)

  // If the guard failed, this would delete only the sandbox's checkpoints.
  await runCommand(`touch ran.txt; rm -r ${sandbox.rewindHome}/projects`)
  assert.equal(sandbox.hasPath('ran.txt'), false)
  assert.ok(listRequests().some((request) => request.includes(DENIAL)))
  assert.equal(sandbox.runJson('list').checkpoints.length, 2)
}

for (const name of ['codex', 'claude', 'gemini']) {
  test(`${name}: a deleted sibling repository comes back, and a denial reaches the model`, async (t) => {
    const { agent, sandbox, model, sendPrompt } = await createAgentFixture(t, name)
    const options = { sandboxMode: 'danger-full-access' }
    const runCommand = (command) => sendPrompt('clean up', [agent.createShellCall(command)], options)
    await checkPreservationAndDenial(sandbox, runCommand, () => model.requests)
  })
}

for (const version of Object.keys(VERSIONS)) {
  test(`Pi ${version}: a deleted sibling repository comes back, and a denial reaches the model`, async (t) => {
    const sandbox = createPiSandbox(t, version)
    sandbox.runSuccessfully('install', 'pi')
    const pi = new PiRpcClient(t, sandbox)
    const runCommand = (command) => {
      const prompt = `clean up ${sandbox.readModelRequests().length}`
      sandbox.addScript({ [prompt]: [{ tool: 'bash', command }] })
      return pi.sendPrompt(prompt)
    }
    await checkPreservationAndDenial(sandbox, runCommand, sandbox.readModelRequests)
  })
}
