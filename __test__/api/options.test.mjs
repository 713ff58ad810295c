// The API's equivalents of `--include-unsure`, `N.end`, gc's confirmation, `forget --resume` and the status of hooks.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'
import { Project } from 'file-rewind'

import { assertRejectsWithCode, openTestProject, recordApiTurn } from '../support/api.mjs'
import { runHost, writeHostProgram } from '../support/host-process.mjs'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'
import { createStoreSandbox, shiftTimestamps } from '../support/store.mjs'

test('includeUnsure reverts a change that was made while another session ran a command', async (t) => {
  const { sandbox, project } = await openTestProject(t, { f: 'work' })
  await project.record({ session: 'other', event: 'prompt', prompt: 'run the server' })
  await project.record({ session: 'other', event: 'tool-start', tool: 'sh', command: 'npm start' })
  const id = await recordApiTurn(project, 'remove f', () => sandbox.runShell('rm f'))
  for (const createPlan of [
    (options) => project.planRevert(id, options),
    (options) => project.planRevert({ session: 'one' }, options),
    (options) => project.planRestore(id, { keepMine: true, ...options }),
  ]) {
    const { complete, left } = await project.apply(await createPlan({}))
    assert.deepEqual([complete, left.map(({ reason }) => reason), sandbox.hasPath('f')], [false, ['unsure'], false])
    await project.apply(await createPlan({ includeUnsure: true }))
    assert.equal(sandbox.readFile('f'), 'work')
    await project.apply(await project.planUndo())
  }
})

test("a turn's end is listed, read and restored", async (t) => {
  const { sandbox, project } = await openTestProject(t, { f: 'v0' })
  await recordApiTurn(project, 'edit', () => sandbox.writeFile('f', 'v1'))
  sandbox.writeFile('f', 'v0')
  const plan = await project.planRestore('1.end')
  assert.equal((await project.list({ all: true })).find(({ kind }) => kind === 'end').id, plan.target.id)
  assert.deepEqual(await project.readFile('1.end', 'f'), Buffer.from('v1'))
  await project.apply(plan)
  assert.equal(sandbox.readFile('f'), 'v1')
})

test('gcAll erases the expired history of a deleted project only if confirmedStores names it', async (t) => {
  const sandbox = createStoreSandbox(t, { f: 'text' })
  sandbox.runHook('UserPromptSubmit', { prompt: 'first' })
  shiftTimestamps(sandbox, 40)
  const { store, rewindHome: home } = sandbox
  fs.rmSync(sandbox.root, { recursive: true })
  const storeBefore = snapshotDirectory(store)

  for (const dryRun of [false, true]) {
    const [report] = await Project.gcAll({ home, dryRun })
    assert.deepEqual([report.store, report.erased], [store, false])
    assert.match(report.unconfirmed[0], /no longer exists/)
  }
  assert.deepEqual(await Project.gcAll({ home, confirmedStores: [] }), [])
  await assertRejectsWithCode(Project.gcAll({ home, confirmedStores: [store], dryRun: true }), 'USAGE', /dryRun/)
  await assertRejectsWithCode(
    Project.gcAll({ home, confirmedStores: [store, sandbox.root] }),
    'NOT_FOUND',
    /confirmedStores/,
  )
  assert.deepEqual(snapshotDirectory(store), storeBefore)

  const [{ erased }] = await Project.gcAll({ home, confirmedStores: [store] })
  assert.deepEqual([erased, fs.existsSync(store)], [true, false])
})

test('gc with dryRun counts the expired turns and writes nothing', async (t) => {
  const sandbox = createStoreSandbox(t, { f: 'text' })
  for (let index = 0; index < 23; index++) sandbox.runHook('UserPromptSubmit', { prompt: `turn ${index}` })
  shiftTimestamps(sandbox, 40)
  const [project, storeBefore] = [
    await Project.open(sandbox.root, { home: sandbox.rewindHome }),
    snapshotDirectory(sandbox.store),
  ]
  const { removedTurns, store } = await project.gc({ dryRun: true })
  assert.deepEqual([removedTurns, snapshotDirectory(store)], [3, storeBefore])
  await assertRejectsWithCode(project.gc({ confirmedStores: [sandbox.root] }), 'NOT_FOUND', /confirmedStores/)
  assert.equal((await project.gc({ confirmedStores: [store] })).removedTurns, 3)
})

test('resumePaths makes checkpoints save a forgotten path again', async (t) => {
  const { sandbox, project } = await openTestProject(t, { notes: 'text' })
  const readSavedNotes = async () => String(await project.readFile((await project.save()).id, 'notes'))
  await project.save()
  await project.forget({ paths: ['notes'] })
  for (const paths of [undefined, [], [''], 'notes'])
    await assertRejectsWithCode(project.resumePaths(paths), 'USAGE', /paths/)
  await assertRejectsWithCode(project.resumePaths(['other']), 'NOT_FOUND', /\bother\b/)

  const expected = { root: sandbox.root, paths: ['notes'] }
  assert.deepEqual(await project.resumePaths(['notes'], { dryRun: true }), expected)
  await assertRejectsWithCode(readSavedNotes(), 'NOT_FOUND')
  assert.deepEqual(await project.resumePaths(['notes']), expected)
  assert.equal(await readSavedNotes(), 'text')
})

test('status names the hosts whose hooks are installed', (t) => {
  const sandbox = createSandbox(t, { f: 'text' })
  const host = writeHostProgram(sandbox, 'console.log(JSON.stringify((await project.status()).installedHosts))')
  fs.mkdirSync(path.join(sandbox.home, '.claude'))
  sandbox.runSuccessfully('install', 'claude')
  assert.deepEqual(JSON.parse(runHost(sandbox, host)), ['claude'])
  sandbox.runSuccessfully('uninstall', 'claude')
  assert.deepEqual(JSON.parse(runHost(sandbox, host)), [])
})
