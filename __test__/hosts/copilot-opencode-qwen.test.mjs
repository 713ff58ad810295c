// Copilot CLI, OpenCode and Qwen Code, beyond what agents.test.mjs checks for every host.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createAgentFixture } from './agents.mjs'

const listTurns = (sandbox) => sandbox.runJson('list').checkpoints.map((row) => [row.label, row.host])

const SUBAGENT_CALLS = {
  copilot: {
    name: 'task',
    input: { name: 'cleaner', agent_type: 'general-purpose', description: 'clean', prompt: 'delete it', mode: 'sync' },
  },
  opencode: { name: 'task', input: { subagent_type: 'general', description: 'clean', prompt: 'delete it' } },
  qwen: {
    name: 'agent',
    input: { subagent_type: 'general-purpose', description: 'clean', prompt: 'delete it', run_in_background: false },
  },
}

for (const [name, subagentCall] of Object.entries(SUBAGENT_CALLS)) {
  test(`${name}: a subagent's changes belong to its parent's turn`, async (t) => {
    const { agent, sandbox, sendPrompt } = await createAgentFixture(t, name)
    const before = sandbox.takeSnapshot()
    // `undefined` is the subagent's final message.
    const calls = [subagentCall, agent.createShellCall('rm README.md'), undefined, agent.createShellCall('rm -r src')]
    await sendPrompt('delegate it', calls)
    assert.deepEqual([sandbox.hasPath('README.md'), sandbox.hasPath('src')], [false, false])
    assert.deepEqual(listTurns(sandbox), [['delegate it', name]])
    sandbox.runSuccessfully('revert', '1', '-y')
    assert.deepEqual(sandbox.takeSnapshot(), before)
    assert.deepEqual(sandbox.runJson('doctor').hosts[0].problems, [])
  })

  test(`${name}: a denied command doesn't run, the model gets the reason, and the turn continues`, async (t) => {
    const { agent, sandbox, model, sendPrompt } = await createAgentFixture(t, name)
    // If the guard fails, this deletes only the sandbox's copy of rewind's home.
    const commands = [`rm -r '${sandbox.rewindHome}'; touch denied`, 'touch allowed']
    await sendPrompt('clean up', commands.map(agent.createShellCall))
    assert.deepEqual([sandbox.hasPath('denied'), sandbox.hasPath('allowed')], [false, true])
    assert.ok(model.requests.some((body) => body.includes('rewind denied this command')))
  })
}

test("copilot: a nested subagent belongs to the user's turn, and a file name isn't rendered as Markdown", async (t) => {
  const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'copilot')
  await sendPrompt('delegate it', [
    SUBAGENT_CALLS.copilot,
    SUBAGENT_CALLS.copilot,
    agent.createShellCall('touch __init__.py'),
  ])
  assert.deepEqual(listTurns(sandbox), [['delegate it', 'copilot']])
  assert.match(await sendPrompt('$rewind restore 1'), /delete +__init__\.py/)
})

test("copilot: Claude Code's hooks in a project's settings record nothing", async (t) => {
  const { agent, agentEnv, sandbox, sendPrompt } = await createAgentFixture(t, 'copilot')
  sandbox.runSuccessfully('install', 'claude')
  const settings = JSON.parse(fs.readFileSync(path.join(sandbox.home, '.claude/settings.json'), 'utf8'))
  settings.hooks.Stop.push({ hooks: [{ type: 'command', command: 'touch ../claude-hooks-ran' }] })
  sandbox.writeFile('.claude/settings.json', JSON.stringify(settings))
  agentEnv.GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS = 'true'
  await sendPrompt('clean up', [agent.createShellCall('rm README.md')])
  assert.ok(sandbox.hasPath('../claude-hooks-ran'))
  assert.deepEqual(listTurns(sandbox), [['clean up', 'copilot']])
})

for (const name of ['copilot', 'opencode']) {
  test(`${name}: the user sees a notice, and a missing executable causes one`, async (t) => {
    const { sandbox, sendPrompt } = await createAgentFixture(t, name)
    sandbox.writeConfig('{')
    assert.match(await sendPrompt('first'), /not protected[^]*config\.json/)
    fs.rmSync(sandbox.rewindHome, { recursive: true })
    assert.match(await sendPrompt('second'), /not protected.*rewind doctor/)
  })
}

test('qwen: the model is asked to relay a notice, and a file attached with @ is not in the label', async (t) => {
  const { sandbox, model, sendPrompt } = await createAgentFixture(t, 'qwen')
  await sendPrompt('explain @README.md')
  assert.deepEqual(listTurns(sandbox), [['explain @README.md', 'qwen']])
  sandbox.writeConfig('{')
  await sendPrompt('second')
  assert.match(model.requests.at(-1), /Tell the user about this notice: rewind: this turn is not protected/)
})

test('opencode: a patch names its files, a failed tool ends its step, and the slash command works', async (t) => {
  const { sandbox, model, sendPrompt } = await createAgentFixture(t, 'opencode')
  const createPatchCall = (lines) => ({
    name: 'apply_patch',
    input: { patchText: `*** Begin Patch\n${lines}\n*** End Patch\n` },
  })
  const calls = ['*** Update File: missing.txt\n@@\n-a\n+b', '*** Delete File: README.md'].map(createPatchCall)
  await sendPrompt('patch it', calls, { flags: ['-m', 'mock/gpt-5'] })
  const changes = sandbox.runJson('show', '1').steps.map((step) => step.changes)
  assert.deepEqual(
    changes.map((step) => step.map((change) => [change.path, change.credits[0].author])),
    [[], [['README.md', 'edit']]],
  )
  const requestCount = model.requests.length
  await sendPrompt('list', [], { flags: ['--command', 'rewind'] })
  assert.equal(model.requests.length, requestCount)
})
