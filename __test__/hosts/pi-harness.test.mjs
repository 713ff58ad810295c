// Both plugins under the real Cordis loader and the real Pi SDK, from a profile that `rewind install` edited.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { createRequire } from 'node:module'
import path from 'node:path'
import test from 'node:test'
import { pathToFileURL } from 'node:url'

import { Context } from '@deepseek-ai/cordis'
import Loader from '@deepseek-ai/cordis-plugin-loader'

import { useSandboxEnvironment, provideServices } from './harness-services.mjs'
import { createPiSandbox, SECRET } from './pi.mjs'

const PROFILE = `- id: agent
  name: ${import.meta.resolve('@deepseek-ai/cordis-plugin-group')}
  group: true
  config:
    - id: git-time-capsule
      name: file-rewind/pi-harness/time-capsule
      config: { timeoutMs: 60000 }
    - id: runtime
      name: ${import.meta.resolve('./harness-runtime.mjs')}
      inject: [fileRewindTimeCapsule]
`

async function startHarness(t, ...hosts) {
  const context = new Context()
  t.after(() => context.fiber.dispose())
  const sandbox = createPiSandbox(t, '0.84.4')
  useSandboxEnvironment(t, sandbox)
  const profile = path.join(sandbox.home, '.pi-harness/profiles/default/cordis.yml')
  fs.mkdirSync(path.dirname(profile), { recursive: true })
  fs.writeFileSync(profile, PROFILE)
  sandbox.runSuccessfully('install', 'pi-harness', ...hosts)

  const { tools, panels } = provideServices(context, { cwd: sandbox.root, agentDir: sandbox.agentDir })
  await context.plugin(Loader)
  // Like Pi Harness, resolves names upward from the profile.
  const resolveModuleUrl = (name) =>
    name.startsWith('file:') ? name : pathToFileURL(createRequire(profile).resolve(name)).href
  context.loader.internal = { import: (name) => import(resolveModuleUrl(name)) }
  await context.loader.create({
    name: import.meta.resolve('@deepseek-ai/cordis-plugin-include'),
    config: { path: pathToFileURL(profile).href },
  })
  await context.loader.await()
  const runtime = context.get('piRuntime')

  /** Makes the model call `tool` in a separate turn, and returns the result. */
  async function callTool(tool, input = {}) {
    const prompt = `use ${tool} ${sandbox.readModelRequests().length}`
    sandbox.addScript({ [prompt]: [{ tool, ...input }] })
    await runtime.prompt(prompt)
    const { content, details, isError } = runtime.session.messages.findLast(({ role }) => role === 'toolResult')
    return { text: content[0].text, details, isError }
  }

  /** Previews a plan, then confirms it. */
  async function previewAndConfirm(tool, input) {
    await callTool(tool, input)
    return callTool(tool, { ...input, confirm: true })
  }
  return {
    sandbox,
    runtime,
    tools,
    callTool,
    previewAndConfirm,
    readPanel: () => panels.get('file-rewind-panel').read(),
  }
}

const findCheckpointId = (sandbox, label) => sandbox.runJson('list').checkpoints.find((row) => row.label === label).id

test('checkpoints precede the writes, and the tools write only when confirmed', async (t) => {
  const { sandbox, runtime, callTool, previewAndConfirm, readPanel } = await startHarness(t)
  const before = sandbox.takeSnapshot()
  await runtime.prompt('edit the app')
  const edited = sandbox.takeSnapshot()
  await runtime.prompt('bad command')
  const modified = sandbox.takeSnapshot()

  const { details } = await callTool('rewind_list')
  assert.deepEqual(
    details.checkpoints.slice(1).map(({ label, host }) => [label, host]),
    [
      ['bad command', 'pi-harness'],
      ['edit the app', 'pi-harness'],
    ],
  )
  const checkpoint = findCheckpointId(sandbox, 'bad command')
  assert.match((await callTool('rewind_diff', { checkpoint })).text, /\.env[^]*\+edited/)
  assert.match((await callTool('rewind_restore', { checkpoint })).text, /Nothing was written/)
  assert.equal((await callTool('rewind_restore', { checkpoint, confirm: false })).details.written, false)
  assert.match((await callTool('rewind_restore', { checkpoint: '2', confirm: true })).text, /checkpoint.*\bid\b/)
  assert.deepEqual(sandbox.takeSnapshot(), modified)

  assert.equal((await callTool('rewind_restore', { checkpoint, confirm: true })).details.written, true)
  assert.deepEqual(sandbox.takeSnapshot(), edited)
  const { latest, checkpoints } = await readPanel()
  assert.deepEqual([latest.action, latest.status, latest.written], ['restore', 'completed', true])
  assert.match(checkpoints.at(-1), /edit the app$/)

  await previewAndConfirm('rewind_revert', { checkpoint: findCheckpointId(sandbox, 'edit the app') })
  assert.deepEqual(sandbox.takeSnapshot(), before)
  await previewAndConfirm('rewind_undo')
  assert.deepEqual(sandbox.takeSnapshot(), edited)
  await previewAndConfirm('rewind_undo', { redo: true })
  assert.deepEqual(sandbox.takeSnapshot(), before)
  assert.doesNotMatch(sandbox.readModelRequests().join(), new RegExp(SECRET))
})

test('a confirmed plan modifies no file that was not in its preview', async (t) => {
  const { sandbox, runtime, callTool, previewAndConfirm } = await startHarness(t)
  await runtime.prompt('bad command')
  const checkpoint = findCheckpointId(sandbox, 'bad command')
  await callTool('rewind_restore', { checkpoint })
  sandbox.writeFile('notes.md', 'mine\n')
  const { text, isError } = await callTool('rewind_restore', { checkpoint, confirm: true })
  assert.match(text, /notes\.md.*Nothing was written\.$/)
  assert.deepEqual([isError, sandbox.hasPath('notes.md'), sandbox.hasPath('src')], [true, true, false])
  await previewAndConfirm('rewind_restore', { checkpoint, paths: ['src'] })
  assert.deepEqual([sandbox.hasPath('notes.md'), sandbox.hasPath('src')], [true, true])
})

test("a new session's first prompt is recorded, and its panel starts empty", async (t) => {
  const { sandbox, runtime, callTool, readPanel } = await startHarness(t)
  await callTool('rewind_list')
  await runtime.sessionRuntime.newSession()
  assert.deepEqual(await readPanel(), { latest: null, checkpoints: [], notices: [] })
  const before = sandbox.takeSnapshot()
  await runtime.prompt('bad command')
  sandbox.writeFile('notes.md', 'mine\n')
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), { ...before, 'notes.md': sandbox.takeSnapshot()['notes.md'] })
  await runtime.prompt('say hello')
  // Two prompts, the notice of the deletions, and that of the revert.
  const request = sandbox.readModelRequests().at(-1)
  assert.match(request, /this turn deleted/)
  assert.equal(request.match(/"role":"user"/g).length, 4)
})

test('with the Pi extension too, nothing is recorded twice, and /rewind works without a UI', async (t) => {
  const { sandbox, runtime } = await startHarness(t, 'pi')
  t.mock.method(console, 'error', () => {})
  const before = sandbox.takeSnapshot()
  await runtime.prompt('edit the app')
  await runtime.prompt('bad command')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map(({ host, steps }) => [host, steps]),
    [
      ['pi-harness', 1],
      ['pi-harness', 1],
    ],
  )
  const requestCount = sandbox.readModelRequests().length
  await runtime.prompt('/rewind restore 2')
  assert.match(runtime.session.messages.at(-1).content, /\/rewind yes/)
  await runtime.prompt('/rewind yes')
  assert.deepEqual([sandbox.takeSnapshot(), sandbox.readModelRequests().length], [before, requestCount])

  await runtime.prompt('bad command')
  await runtime.prompt('/rewind restore 1')
  await runtime.prompt('say hello')
  await runtime.prompt('/rewind yes')
  assert.ok(!sandbox.hasPath('src'), 'any other prompt discards the pending plan')
  assert.doesNotMatch(sandbox.readModelRequests().join(), /rewind yes/)
})

test('a failed checkpoint is shown once and never stops the run', async (t) => {
  const { sandbox, runtime, readPanel } = await startHarness(t)
  sandbox.writeConfig('{ "exclude": 3 }')
  await runtime.prompt('edit the app')
  assert.equal(sandbox.readFile('src/app.js'), 'edited\n')
  assert.equal(runtime.session.messages.filter(({ customType }) => customType === 'rewind-notice').length, 1)
  await assert.rejects(readPanel(), /^Error: <home>.*exclude/)
  sandbox.writeConfig({})
  const { notices, checkpoints } = await readPanel()
  assert.match(notices.join(), /exclude/)
  assert.match(checkpoints.join(), /edit the app +\(not protected\)/)
})

test('a model saves and restores a capsule', async (t) => {
  const { sandbox, runtime, callTool, previewAndConfirm } = await startHarness(t)
  sandbox.runShell('git init -q; git add -A')
  await runtime.prompt('edit the app')
  const { text, details } = await callTool('git_snapshot')
  assert.equal(text, `Git undo capsule saved: ${details.name}`)
  assert.deepEqual((await callTool('git_restore', { name: details.name, confirm: true })).details, {
    name: details.name,
    restored: true,
  })
  assert.equal(sandbox.readFile('src/app.js'), 'original\n')
  await previewAndConfirm('rewind_undo')
  assert.equal(sandbox.readFile('src/app.js'), 'edited\n')
})

test("the guard denies a session's first command, and the model can't undo a restore outside the project", async (t) => {
  const { sandbox, callTool } = await startHarness(t)
  // If the guard failed, this would delete only the sandbox's checkpoints.
  const denied = await callTool('bash', { command: `touch ran.txt; rm -r ${sandbox.rewindHome}/projects` })
  assert.deepEqual([denied.isError, sandbox.hasPath('ran.txt')], [true, false])
  assert.match(denied.text, /rewind denied this command/)

  const notesPath = path.join(sandbox.home, 'notes')
  fs.writeFileSync(notesPath, 'mine\n')
  assert.equal((await callTool('bash', { command: `echo new > ${notesPath}` })).isError, false)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.match((await callTool('rewind_undo')).text, /Only the user can do that/)
  assert.equal(fs.readFileSync(notesPath, 'utf8'), 'mine\n')
})
