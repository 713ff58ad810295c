// Git data through the JavaScript API and the model's tools.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import native from '../../npm/call.js'
import { assertRejectsWithCode, openTestProject } from '../support/api.mjs'
import { createRepository, describeRepository, DESTROY_HISTORY_SCRIPT } from '../support/repository.mjs'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'

async function createProject(t) {
  const { sandbox, project } = await openTestProject(t)
  createRepository(sandbox)
  const original = describeRepository(sandbox)
  sandbox.recordTurn('run the task', () => sandbox.runShell(DESTROY_HISTORY_SCRIPT))
  return { sandbox, project, original }
}

test('planRestore with git applies only the Git changes that its plan lists', async (t) => {
  const { sandbox, project, original } = await createProject(t)
  await assertRejectsWithCode(project.planRestore(1, { git: true, keepMine: true }), 'USAGE')
  const stalePlan = await project.planRestore(1, { git: true })
  assert.ok(stalePlan.gitChanges.some(({ kind, name }) => kind === 'create-ref' && name === 'refs/heads/feature'))
  sandbox.runGit('checkout', '-qb', 'other')
  await assertRejectsWithCode(project.apply(stalePlan), 'PLAN_CHANGED')
  assert.equal((await project.apply(await project.planRestore(1, { git: true }))).complete, true)
  sandbox.runGit('branch', '-D', 'other')
  assert.equal(describeRepository(sandbox), original)
})

test("a model's tools can't undo a restore with --git", async (t) => {
  const { sandbox, original } = await createProject(t)
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  for (const confirm of [false, true]) {
    const values = JSON.stringify({ dir: sandbox.root, session: 'one', request: { tool: 'undo', confirm } })
    const startCall = () =>
      native.addon.callPiTool(new native.addon.Call(values, EXECUTABLE_PATH, false, sandbox.home), () => true)
    await assertRejectsWithCode(native.callAddonWithExtra(startCall), 'USAGE', /Only the user/)
  }
  assert.equal(describeRepository(sandbox), original)
})
