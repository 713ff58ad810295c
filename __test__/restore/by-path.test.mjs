// `restore -- PATH` and `restore SEL --deleted`.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { sendChatCommand } from '../hooks/chat-session.mjs'
import { assertRejectsWithCode, openTestProject, recordApiTurn } from '../support/api.mjs'
import { listChangedPaths } from '../support/data.mjs'
import { createSandbox } from '../support/sandbox.mjs'

test('a file that was deleted between turns comes back by its path alone', (t) => {
  const sandbox = createSandbox(t, { 'scratch/plan.md': 'draft', 'scratch/other': 'x', code: 'one' })
  fs.chmodSync(sandbox.resolvePath('scratch'), 0o700)
  sandbox.recordTurn('edit the plan', () => sandbox.writeFile('scratch/plan.md', 'final'))
  sandbox.runShell('rm -r scratch')
  sandbox.recordTurn('edit the code', () => sandbox.writeFile('code', 'two'))
  const before = sandbox.takeSnapshot()
  assert.doesNotMatch(sandbox.runSuccessfully('restore', '-y', '--', 'scratch/plan.md'), /discards your own/)
  assert.deepEqual(sandbox.takeSnapshot(), {
    ...before,
    scratch: 'directory 700',
    'scratch/plan.md': 'file 644 final',
  })
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('each path gets its own newest differing version, even one that existed only within a turn', (t) => {
  const sandbox = createSandbox(t, { early: 'one', late: 'one' })
  sandbox.recordTurn('first', () => sandbox.writeFiles({ early: 'two', late: 'two' }))
  sandbox.recordTurn('second', [
    () => sandbox.writeFiles({ late: 'three', temporary: 'x' }),
    () => sandbox.runShell('rm temporary'),
  ])
  sandbox.runSuccessfully('restore', '-y', '--', 'early', 'late', 'temporary')
  assert.deepEqual(['early', 'late', 'temporary'].map(sandbox.readFile, sandbox), ['one', 'two', 'x'])
})

test('a restore by path finds a version from before the path was excluded, and one that a restore wrote', (t) => {
  const sandbox = createSandbox(t, { excluded: 'saved', file: 'one' })
  sandbox.recordTurn('exclude', () => sandbox.writeFiles({ '.rewindignore': 'excluded\n', file: 'two' }))
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'file')
  sandbox.runShell('rm excluded file')
  sandbox.runSuccessfully('restore', '-y', '--', 'excluded', 'file')
  assert.deepEqual(['excluded', 'file'].map(sandbox.readFile, sandbox), ['saved', 'one'])
})

test("a restore by path takes a database's sidecar files from the same checkpoint", (t) => {
  const sandbox = createSandbox(t, { 'dev.db': 'one', 'dev.db-wal': 'one' })
  sandbox.recordTurn('delete', () => sandbox.runShell('rm dev.db; echo stale > dev.db-wal'))
  sandbox.runSuccessfully('restore', '-y', '--', 'dev.db')
  assert.deepEqual(['dev.db', 'dev.db-wal'].map(sandbox.readFile, sandbox), ['one', 'one'])
})

test('a path without another version is an error that suggests similar paths', (t) => {
  const sandbox = createSandbox(t, { 'scratch/my plan.md': 'x', 'src/server.js': 'x' })
  sandbox.recordTurn('delete', () => sandbox.runShell('rm -r scratch'))
  sandbox.recordTurn('look around', () => {})
  const getError = (...args) => sandbox.runJson('restore', '-y', ...args).error
  assert.equal(getError('--', 'My Plan.md').hint, "Did you mean 'scratch/my plan.md'?")
  assert.equal(getError('1', '--', 'src/sevrer.js').hint, 'Did you mean src/server.js?')
  assert.match(getError('1', '--', 'scratch').hint, /last existed before step 2\.1; `rewind restore -- scratch`/)
  assert.match(getError('--', 'unrelated').hint, /literal/)
  assert.match(getError('--', 'src/server.js').message, /No saved version of src\/server\.js differs/)
  assert.deepEqual([getError().code, getError('--git', '--', 'scratch').code], ['USAGE', 'USAGE'])
})

test('--deleted brings back what is missing, and changes nothing that exists', (t) => {
  const files = { 'dir/gone': 'x', 'dir/edited': 'one', 'kind/child': 'x', 'dev.db': 'one', 'dev.db-wal': 'one' }
  const sandbox = createSandbox(t, { ...files, 'tree/a/b': 'x', 'tree/c': 'x' })
  sandbox.recordTurn('clean up', () =>
    sandbox.runShell('rm -r dir/gone kind tree dev.db-wal; echo two | tee dir/edited kind new dev.db'),
  )
  const before = sandbox.takeSnapshot()
  const partialPlan = sandbox.runJson('restore', '1', '--deleted', '--dry-run', '--', 'tree/a')
  assert.deepEqual(listChangedPaths(partialPlan), ['tree', 'tree/a', 'tree/a/b'])
  const outcome = sandbox.runJson('restore', '1', '--deleted', '-y')
  assert.deepEqual(
    [outcome.status, listChangedPaths(outcome)],
    [0, ['dir/gone', 'tree', 'tree/a', 'tree/a/b', 'tree/c']],
  )
  assert.deepEqual(sandbox.takeSnapshot(), { ...sandbox.takeSnapshot(), ...before })
})

test("a large restore first names what Git can't give back, and ends with what to reinstall", (t) => {
  const tracked = Object.fromEntries(Array.from({ length: 45 }, (_, index) => [`src/${index}`, `${index}\n`]))
  const sandbox = createSandbox(t, { ...tracked, edited: 'one', '.gitignore': 'node_modules\n' })
  sandbox.runShell('git init -q; git add .')
  sandbox.writeFiles({ '.env': 'KEY=1', 'lib/wip.py': 'pass', 'node_modules/a/index.js': 'x' })
  sandbox.recordTurn('clean up', () => sandbox.runShell('rm -r src lib .env node_modules; echo two > edited'))
  const { status, stdout } = sandbox.runRewind(['restore', '1', '-y'])
  assert.equal(status, 3)
  assert.match(stdout, /Git can't:\n {2}\.env\n {2}lib\/wip\.py\n48 files, by directory/)
  assert.match(stdout, /^Restored: brought back 47 files and reset 1\. node_modules isn't saved: reinstall/m)
})

test('a moved HEAD is reported only for a whole restore, and a branch switch always', (t) => {
  const sandbox = createSandbox(t, { file: 'one' })
  sandbox.runShell('git init -q; git add .')
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.recordTurn('edit', () => sandbox.writeFile('file', 'two'))
  sandbox.runGit('commit', '-qam', 'second')
  const getWarnings = (command) => sandbox.runJson(command[0], '--dry-run', ...command.slice(1)).warnings.join()
  assert.match(getWarnings(['restore', '1']), /HEAD has moved/)
  for (const command of ['revert 1', 'restore 1 -- file', 'restore 1 --keep-mine', 'restore -- file'])
    assert.equal(getWarnings(command.split(' ')), '')
  sandbox.runGit('switch', '-qc', 'other')
  assert.match(getWarnings(['revert', '1']), /branch has switched/)
})

test('the API and chat restore by path and with deleted', async (t) => {
  const { sandbox, project } = await openTestProject(t, { gone: 'x', edited: 'one' })
  await recordApiTurn(project, 'work', () => sandbox.runShell('rm gone; echo two > edited'))
  assert.deepEqual(listChangedPaths(await project.planRestore(1, { deleted: true })), ['gone'])
  await assertRejectsWithCode(project.planRestore(undefined, { paths: ['gone'] }), 'USAGE')
  await assertRejectsWithCode(project.planRestore(1, { deleted: true, keepMine: true }), 'USAGE')
  const plan = await project.planRestore({ paths: ['edited'] })
  // The confirmed plan restores the version that it showed.
  await recordApiTurn(project, 'more work', () => sandbox.writeFile('edited', 'three'))
  await project.apply(plan)
  assert.equal(sandbox.readFile('edited'), 'one')
  assert.match(sendChatCommand(sandbox, 'restore 2 --deleted'), /gone is recreated/)
  assert.match(sendChatCommand(sandbox, 'restore -- gone'), /previous version of gone/)
  sendChatCommand(sandbox, 'yes')
  assert.equal(sandbox.readFile('gone'), 'x')
})
