// The effects and results of each method of `Project`.

import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import path from 'node:path'
import { test } from 'node:test'
import { Project, RewindError } from 'file-rewind'
import { assertRejectsWithCode, openTestProject, recordApiTurn } from '../support/api.mjs'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'
import { getLabels, joinLines } from '../support/data.mjs'

const listEffects = ({ changes }) => changes.map(({ effect, path }) => `${effect} ${path}`)

test('require and import return the same classes', () => {
  assert.deepEqual(createRequire(import.meta.url)('file-rewind'), { Project, RewindError })
})

test('a restore is planned, applied, undone and redone', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'one\n', 'src/b.txt': 'two\n' })
  assert.equal(project.root, sandbox.root)
  const before = sandbox.takeSnapshot()
  const { id, files } = await project.save({ label: 'start' })
  assert.equal(files, 2)
  sandbox.runShell('echo changed > a.txt; rm src/b.txt; echo new > c.txt')
  const after = sandbox.takeSnapshot()

  const plan = await project.planRestore(id)
  assert.deepEqual(listEffects(plan), ['change a.txt', 'delete c.txt', 'add src/b.txt'])
  assert.match(await plan.diff(), /^-changed\n\+one$/m)
  assert.deepEqual(sandbox.takeSnapshot(), after)

  const outcome = await project.apply(plan)
  assert.deepEqual([outcome.complete, listEffects(outcome)], [true, listEffects(plan)])
  assert.deepEqual(sandbox.takeSnapshot(), before)
  await project.apply(await project.planUndo())
  assert.deepEqual(sandbox.takeSnapshot(), after)
  await project.apply(await project.planRedo())
  assert.deepEqual(sandbox.takeSnapshot(), before)
  await assertRejectsWithCode(project.planRedo(), 'NOTHING_TO_REDO')
})

test('list returns the same rows as the CLI, with null fields omitted', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': '0\n' })
  const first = await recordApiTurn(project, 'first', () => sandbox.writeFile('a.txt', '1\n'))
  await recordApiTurn(project, 'second', () => sandbox.writeFile('b.txt', '2\n'), 'two')

  const rows = await project.list()
  const fromCommand = JSON.parse(sandbox.runSuccessfully('list', '--json'), (_, value) => value ?? undefined)
  assert.deepEqual(rows, fromCommand.checkpoints)
  assert.deepEqual(
    rows.map(({ number, host, session }) => [number, host, session]),
    [
      [1, 'test', 'two'],
      [2, 'test', 'one'],
    ],
  )
  assert.equal(rows[1].id, first)
  assert.deepEqual(getLabels(await project.list({ limit: 1 })), ['second'])
  assert.deepEqual(getLabels(await project.list({ session: 'one' })), ['first'])
  assert.deepEqual(getLabels(await project.list({ paths: ['b.txt'] })), ['second'])
  assert.ok((await project.list({ all: true })).some(({ kind }) => kind === 'step'))
})

test('a restore can be limited to paths, which are relative to the opened directory', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n', 'src/a.txt': 'old\n' })
  await project.save()
  sandbox.writeFiles({ 'a.txt': 'new\n', 'src/a.txt': 'new\n' })
  const inner = await Project.open(sandbox.resolvePath('src'), { home: sandbox.rewindHome })
  assert.equal(inner.root, sandbox.root)
  assert.deepEqual(listEffects(await inner.planRestore(1, { paths: ['a.txt'] })), ['change src/a.txt'])
})

test("revert and keepMine remove an agent's changes and keep all others", async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': joinLines(1, 2, 3, 4, 5, 6, 7) })
  const first = await recordApiTurn(project, 'top', () =>
    sandbox.writeFile('a.txt', joinLines('one', 2, 3, 4, 5, 6, 7)),
  )
  await recordApiTurn(
    project,
    'bottom',
    () => sandbox.writeFile('a.txt', joinLines('one', 2, 3, 4, 5, 6, 'seven')),
    'two',
  )
  sandbox.writeFile('a.txt', joinLines('one', 2, 3, 'mine', 5, 6, 'seven'))

  const applyAndUndo = async (plan) => {
    await project.apply(await plan)
    const text = sandbox.readFile('a.txt')
    await project.apply(await project.planUndo())
    return text
  }
  assert.equal(await applyAndUndo(project.planRevert(first)), joinLines(1, 2, 3, 'mine', 5, 6, 'seven'))
  assert.equal(await applyAndUndo(project.planRevert({ session: 'two' })), joinLines('one', 2, 3, 'mine', 5, 6, 7))
  assert.equal(await applyAndUndo(project.planRestore(first, { keepMine: true })), joinLines(1, 2, 3, 'mine', 5, 6, 7))

  sandbox.writeFile('a.txt', joinLines('clash', 2, 3, 'mine', 5, 6, 'seven'))
  assert.deepEqual((await assertRejectsWithCode(project.planRevert(first), 'CONFLICT')).paths, ['a.txt'])
})

test('apply rejects a plan that now affects additional paths', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  await project.save()
  sandbox.writeFile('a.txt', 'new\n')
  const plan = await project.planRestore(1)
  sandbox.writeFile('later.txt', 'keep\n')
  const expectedFiles = sandbox.takeSnapshot()
  assert.deepEqual((await assertRejectsWithCode(project.apply(plan), 'PLAN_CHANGED')).paths, ['later.txt'])
  assert.deepEqual(sandbox.takeSnapshot(), expectedFiles)
})

test('diff and patch hide sensitive contents unless showIgnored is set, and git applies the patch', async (t) => {
  const { sandbox, project } = await openTestProject(t, {
    '.env': 'KEY=hunter2\n',
    'latin.txt': Buffer.from('caf\xe9\n', 'latin1'),
  })
  const before = sandbox.takeSnapshot()
  await project.save()
  sandbox.runShell('echo KEY= > .env; echo cafe > latin.txt')
  const plan = await project.planRestore(1)
  for (const method of ['diff', 'patch']) {
    assert.doesNotMatch(String(await plan[method]()), /hunter2/)
    assert.match(String(await plan[method]({ showIgnored: true })), /hunter2/)
  }
  assert.ok((await plan.diff({ color: true })).includes('\x1b['))
  sandbox.runShell('git apply', { input: await plan.patch({ showIgnored: true }) })
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('show, readFile, blame and export read the history', async (t) => {
  const bytes = Buffer.from([0, 255, 13, 10])
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n', 'data.bin': bytes })
  const before = sandbox.takeSnapshot()
  const id = await recordApiTurn(project, 'add a line', () => sandbox.writeFile('a.txt', 'old\nnew\n'))

  const shown = await project.show(id)
  assert.deepEqual([shown.checkpoint.label, shown.steps.flatMap(listEffects)], ['add a line', ['change a.txt']])
  assert.match(await shown.diff(), /^\+new$/m)
  assert.deepEqual(await project.readFile(id, 'data.bin'), bytes)
  await assertRejectsWithCode(project.readFile(id, 'missing.txt'), 'NOT_FOUND')

  const blame = await project.blame('a.txt')
  assert.deepEqual(
    blame.lines.map(({ turn }) => blame.turns[turn]?.id),
    [undefined, id],
  )

  const copy = path.join(sandbox.base, 'copy')
  assert.equal((await project.export(id, copy)).files, 2)
  assert.deepEqual(snapshotDirectory(copy), before)
})

test('run records its work as a turn, whether it returns or throws', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  assert.equal(await project.run('codemod', async () => (sandbox.writeFile('a.txt', 'new\n'), 42)), 42)
  const thrown = new Error('half done')
  const failingWork = () => {
    sandbox.writeFile('b.txt', 'half\n')
    throw thrown
  }
  await assert.rejects(project.run('broken', failingWork), (error) => error === thrown)
  sandbox.writeFile('mine.txt', 'mine\n')

  assert.deepEqual(
    (await project.list()).map(({ kind, label }) => `${kind} ${label}`),
    ['run broken', 'run codemod'],
  )
  assert.deepEqual(listEffects(await project.planRevert(1)), ['delete b.txt'])
  await assertRejectsWithCode(project.run('never', assert.fail, { signal: AbortSignal.abort() }), 'ABORTED')
})

test("run requires a checkpoint, and an error while recording the turn's end doesn't mask the callback's error", async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  const thrown = new Error('half done')
  const failingWork = () => {
    sandbox.writeConfig('{ "exclude": 3 }')
    throw thrown
  }
  await assert.rejects(project.run('broken', failingWork), (error) => error === thrown)
  sandbox.writeConfig({ enabled: false })
  await assertRejectsWithCode(project.run('never', assert.fail), 'UNPROTECTED', /enabled/)
})

test('bisect finds the turn, and restores the files after success, an error or an abort', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'n.txt': '0' })
  for (const version of [1, 2, 3, 4, 5])
    await recordApiTurn(project, `write ${version}`, () => sandbox.writeFile('n.txt', String(version)))
  const expectedFiles = sandbox.takeSnapshot()

  const { checkpoint } = await project.bisect(async (turn) => {
    assert.equal(turn?.label ?? 'write 0', `write ${sandbox.readFile('n.txt')}`)
    return Number(sandbox.readFile('n.txt')) < 4
  })
  assert.equal(checkpoint.label, 'write 4')
  assert.deepEqual(sandbox.takeSnapshot(), expectedFiles)

  const thrown = new Error('no test runner')
  const rejectingTest = () => (sandbox.readFile('n.txt') === '5' ? false : Promise.reject(thrown))
  await assert.rejects(project.bisect(rejectingTest), (error) => error === thrown)
  await assertRejectsWithCode(
    project.bisect(() => 0),
    'USAGE',
    /true, false or 'skip'/,
  )
  const controller = new AbortController()
  const hangingTest = () => (sandbox.readFile('n.txt') === '5' ? false : new Promise(() => controller.abort()))
  await assertRejectsWithCode(project.bisect(hangingTest, { signal: controller.signal }), 'ABORTED')
  assert.deepEqual(sandbox.takeSnapshot(), expectedFiles)
})

test('capsules are saved, listed, read, restored and deleted', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  await assertRejectsWithCode(project.saveCapsule(), 'GIT')
  sandbox.runGit('init', '--quiet')
  sandbox.runGit('add', '.')
  sandbox.writeFile('a.txt', 'new\n')

  const { name, bytes, files } = await project.saveCapsule()
  assert.equal(files, 1)
  assert.deepEqual(
    (await project.listCapsules()).map((entry) => [entry.name, entry.bytes]),
    [[name, bytes]],
  )
  assert.equal(String(await project.readCapsule(name)), sandbox.runSuccessfully('capsule', 'show', name))
  await project.apply(await project.planCapsule(name))
  assert.equal(sandbox.readFile('a.txt'), 'old\n')
  await project.deleteCapsule(name)
  assert.deepEqual(await project.listCapsules(), [])
})

test('status, doctor, gc and forget inspect and maintain the store', async (t) => {
  const files = { 'a.txt': 'a\n', 'secret.txt': 's\n', 'skip.tmp': 't\n' }
  const { sandbox, project } = await openTestProject(t, files, { config: { exclude: ['*.tmp'] } })
  assert.equal((await project.status()).exists, false)
  const { id } = await project.save()
  const status = await project.status()
  assert.deepEqual([status.checkpoints, status.files], [1, 2])
  assert.deepEqual(
    status.skipped.map(({ path, reason }) => [path, reason]),
    [['skip.tmp', 'excluded']],
  )
  assert.equal((await project.doctor({ repair: true })).healthy, true)
  assert.equal((await project.gc()).removedTurns, 0)
  assert.deepEqual(
    (await Project.gcAll({ home: sandbox.rewindHome })).map(({ root }) => root),
    [sandbox.root],
  )

  await project.forget({ paths: ['secret.txt'] })
  await assert.rejects(project.readFile(id, 'secret.txt'), RewindError)
  assert.equal(String(await project.readFile(id, 'a.txt')), 'a\n')
  assert.equal((await project.forget()).erased, true)
  assert.deepEqual(await project.list(), [])
})

test('a prompt that ends in a lone surrogate is recorded', async (t) => {
  const { project } = await openTestProject(t, { 'a.txt': '' })
  await project.record({ event: 'prompt', prompt: 'fix 🐛🐛'.slice(0, -1) })
  assert.deepEqual(getLabels(await project.list()), ['fix 🐛\ufffd'])
})

test('the file system root and an invalid config are rejected with their error codes', async (t) => {
  const sandbox = createSandbox(t)
  const openAndSave = async (directory, config) =>
    (await Project.open(directory, { home: sandbox.rewindHome, config })).save()
  await assertRejectsWithCode(openAndSave('/'), 'ROOT_REFUSED')
  await assertRejectsWithCode(openAndSave(sandbox.root, { exclud: [] }), 'CONFIG', /exclud/)
  await assertRejectsWithCode(openAndSave(sandbox.root, { retentionDays: 'week' }), 'CONFIG', /retentionDays/)
})
