// The confirmation rules of the model's tools and of Pi's picker, without a host.

import assert from 'node:assert/strict'
import test from 'node:test'

import native from '../../npm/call.js'
import { assertRejectsWithCode } from '../support/api.mjs'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'

const { addon } = native

/** A project whose files `a` and `b` went from v0 to v1 in one turn. */
function createProject(t) {
  const sandbox = createSandbox(t, { a: 'v0', b: 'v0' })
  sandbox.recordTurn('change both', () => sandbox.writeFiles({ a: 'v1', b: 'v1' }))
  const callAddon = (start, values) =>
    native.callAddonWithExtra(() => start(new addon.Call(JSON.stringify(values), EXECUTABLE_PATH, false, sandbox.home)))
  const callTool = async (request, session = 'one') =>
    (await callAddon((job) => addon.callPiTool(job, () => true), { dir: sandbox.root, session, request })).value
  return { sandbox, callAddon, callTool, checkpoint: sandbox.runJson('list').checkpoints[0].id }
}

test('confirm: true applies only a plan that this session previewed with the same arguments', async (t) => {
  const { sandbox, callTool, checkpoint } = createProject(t)
  const restore = { tool: 'restore', checkpoint, paths: ['a'] }
  const assertPreviewRequired = (request, session) =>
    assertRejectsWithCode(callTool({ ...request, confirm: true }, session), 'USAGE', /preview/i)
  await assertPreviewRequired(restore)
  await callTool(restore)
  await assertPreviewRequired(restore, 'two')
  await assertPreviewRequired({ ...restore, tool: 'revert' })
  await assertPreviewRequired({ ...restore, keepMine: true })
  await assertPreviewRequired({ tool: 'restore', checkpoint })
  assert.deepEqual([sandbox.readFile('a'), sandbox.readFile('b')], ['v1', 'v1'])

  assert.equal((await callTool({ ...restore, confirm: true })).written, true)
  await assertPreviewRequired({ tool: 'undo' })
  assert.deepEqual([sandbox.readFile('a'), sandbox.readFile('b')], ['v0', 'v1'])
  sandbox.writeFile('a', 'mine')
  await assertPreviewRequired(restore)
  assert.equal(sandbox.readFile('a'), 'mine')
})

test('a preview of one undo does not confirm the undo of a later restore', async (t) => {
  const { sandbox, callTool, checkpoint } = createProject(t)
  sandbox.runSuccessfully('restore', checkpoint, '-y')
  await callTool({ tool: 'undo' })
  sandbox.writeFile('a', 'v2')
  sandbox.runSuccessfully('restore', checkpoint, '-y')
  await assertRejectsWithCode(callTool({ tool: 'undo', confirm: true }), 'USAGE', /preview/i)
  assert.equal(sandbox.readFile('a'), 'v0')
})

test('a plan that affects an additional path since its preview is rejected', async (t) => {
  const { sandbox, callTool, checkpoint } = createProject(t)
  await callTool({ tool: 'restore', checkpoint })
  sandbox.writeFile('new', 'mine')
  const error = await assertRejectsWithCode(callTool({ tool: 'restore', checkpoint, confirm: true }), 'PLAN_CHANGED')
  assert.deepEqual([error.paths, sandbox.readFile('new'), sandbox.readFile('a')], [['new'], 'mine', 'v1'])
})

test('every form of turn number is rejected as the target of a confirmation', async (t) => {
  const { callTool } = createProject(t)
  for (const checkpoint of ['1', '#1', '1.1', '1.end']) {
    await assertRejectsWithCode(callTool({ tool: 'restore', checkpoint, confirm: true }), 'USAGE', /\bid\b/)
  }
})

test("a preview of a turn's end is confirmed with the id that it returns", async (t) => {
  const { sandbox, callTool } = createProject(t)
  sandbox.writeFile('a', 'overwritten')
  const { details } = await callTool({ tool: 'restore', checkpoint: '1.end' })
  await callTool({ tool: 'restore', checkpoint: details.checkpoint, confirm: true })
  assert.equal(sandbox.readFile('a'), 'v1')
})

test('an undo or redo that changes no file is confirmed like any other, in the tool and in the picker', async (t) => {
  const { sandbox, callAddon, callTool, checkpoint } = createProject(t)
  sandbox.runSuccessfully('restore', checkpoint, '-y')
  sandbox.writeFiles({ a: 'v1', b: 'v1' })
  await assertRejectsWithCode(callTool({ tool: 'undo', confirm: true }), 'USAGE', /preview/i)
  assert.match((await callTool({ tool: 'undo' })).text, /confirm: true/)
  assert.equal(sandbox.runJson('status').canUndo, true)
  await callTool({ tool: 'undo', confirm: true })
  assert.equal(sandbox.runJson('status').canUndo, false)

  const menu = await callAddon(addon.openPiMenu, { dir: sandbox.root, session: 'one', prompts: [], color: false })
  assert.deepEqual(
    menu.value.map(({ choice }) => choice),
    ['undo', 'redo'],
  )
  const { extra: plan } = await callAddon((job) => addon.previewPiChoice(job, menu.extra), { choice: 'redo' })
  await callAddon((job) => addon.applyPiChoice(job, plan), {})
  const { canUndo, canRedo } = sandbox.runJson('status')
  assert.deepEqual([canUndo, canRedo, sandbox.readFile('a')], [true, false, 'v1'])
})

test("opening the picker's menu does not scan the project", async (t) => {
  const { sandbox, callAddon, checkpoint } = createProject(t)
  const menu = await callAddon(addon.openPiMenu, { dir: sandbox.root, session: 'one', prompts: [], color: false })
  // A menu scans once, so this file is in a preview only if that scan comes later.
  sandbox.writeFile('created-later', 'text')
  const { value } = await callAddon((job) => addon.previewPiChoice(job, menu.extra), {
    choice: { restore: checkpoint },
  })
  assert.match(value.body, /created-later/)
})
