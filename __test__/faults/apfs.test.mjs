// Restores on a FUSE file system with the naming rules of APFS. Needs root.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { after, before, test } from 'node:test'
import { REPOSITORY_ROOT } from '../support/sandbox.mjs'
import { createStoreSandbox, findFilesContaining } from '../support/store.mjs'
import { waitUntil } from '../support/wait.mjs'

const base = fs.mkdtempSync(path.join(os.tmpdir(), 'rewind-apfs-'))
const [backingDirectory, mountPoint] = ['backing', 'mount'].map((name) => path.join(base, name))
const SPELLINGS = [
  ['case', 'Utils', 'utils'],
  ['normalization form', 'caf\u00e9', 'cafe\u0301'],
]

before(async () => {
  // Some tests run as another user.
  fs.chmodSync(base, 0o755)
  for (const directory of [backingDirectory, mountPoint]) fs.mkdirSync(directory)
  const script = path.join(REPOSITORY_ROOT, '__test__/faults/apfs-emulator.py')
  const server = spawn('/usr/bin/python3', [script, backingDirectory, mountPoint], { stdio: 'inherit' })
  server.unref()
  await waitUntil(() => server.exitCode !== null || fs.statSync(mountPoint).dev !== fs.statSync(base).dev)
  assert.equal(server.exitCode, null, 'the mount failed')
})

after(() => {
  spawnSync('umount', ['--lazy', mountPoint])
  fs.rmSync(base, { recursive: true, force: true })
})

const createProject = (t, files) => createStoreSandbox(t, files, { parentDirectory: mountPoint })
const recordScript = (sandbox, script) => sandbox.recordTurn('work', () => sandbox.runShell(script))
const buildRenameScript = (from, to) => `mv ${from} moved; mv moved ${to}`

for (const [difference, oldName, newName] of SPELLINGS) {
  test(`a rename that changes only the ${difference} is restored and undone, under either name`, (t) => {
    const sandbox = createProject(t, { [`${oldName}/a`]: 'one\n', [`${oldName}.md`]: 'one\n' })
    const original = sandbox.takeSnapshot()
    recordScript(
      sandbox,
      `${buildRenameScript(oldName, newName)}; ${buildRenameScript(`${oldName}.md`, `${newName}.md`)}
      echo two > ${newName}.md`,
    )
    const renamed = sandbox.takeSnapshot()
    const selections = [oldName, newName].map((name) => ['restore', '1', '-y', '--', name, `${name}.md`])
    for (const args of [['restore', '1', '-y'], ['revert', '1', '-y'], ...selections]) {
      sandbox.runSuccessfully(...args)
      assert.deepEqual(sandbox.takeSnapshot(), original, args.join(' '))
      sandbox.runSuccessfully('undo', '-y')
      assert.deepEqual(sandbox.takeSnapshot(), renamed)
    }
  })

  test(`a directory with uncovered entries, renamed in ${difference}, is restored under its current name`, (t) => {
    const sandbox = createProject(t, { [`${oldName}/a`]: 'one\n', [`${oldName}/deleted`]: 'one\n', other: 'one\n' })
    recordScript(
      sandbox,
      `${buildRenameScript(oldName, newName)}; echo two | tee other ${newName}/a ${newName}/new; rm ${newName}/deleted`,
    )
    sandbox.writeFile(`${newName}/__pycache__/a.pyc`, 'cache')
    const renamed = sandbox.takeSnapshot()
    for (const command of ['restore', 'revert']) {
      const { status, stdout, stderr } = sandbox.runRewind([command, '1', '-y'])
      assert.equal(status, 3, stdout + stderr)
      assert.match(stdout, new RegExp(`was spelled ${oldName}`))
      assert.deepEqual(fs.readdirSync(sandbox.resolvePath(newName)).sort(), ['__pycache__', 'a', 'deleted'])
      assert.deepEqual([sandbox.readFile('other'), sandbox.readFile(`${newName}/a`)], ['one\n', 'one\n'])
      sandbox.runSuccessfully('undo', '-y')
      assert.deepEqual(sandbox.takeSnapshot(), renamed)
    }
  })
}

test('read-only directories are restored, removed and replaced', (t) => {
  const sandbox = createProject(t, { 'deleted/a': 'one\n', replaced: 'one\n' })
  sandbox.runShell('chmod 555 deleted')
  const original = sandbox.takeSnapshot()
  recordScript(sandbox, 'rm -r deleted replaced; mkdir new replaced; echo two > new/a; chmod 555 new replaced')
  const modified = sandbox.takeSnapshot()
  assert.throws(() => fs.renameSync(sandbox.resolvePath('new'), sandbox.resolvePath('moved')), { code: 'EACCES' })
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), original)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), modified)
})

test('exclusions ignore case only on a file system that does', (t) => {
  const files = { '.rewindignore': 'secrets.txt\ncl\u00e9\n', 'Secrets.txt': 'first-value', 'CL\u00c9': 'second-value' }
  for (const [sandbox, isSaved] of [
    [createProject(t, files), false],
    [createStoreSandbox(t, files), true],
  ]) {
    sandbox.runSuccessfully('save')
    for (const text of ['first-value', 'second-value'])
      assert.equal(findFilesContaining(sandbox.rewindHome, text).length > 0, isSaved, text)
  }
})

test('a tracked directory is covered although the index has it in another case', (t) => {
  const sandbox = createProject(t, { 'Lib/node_modules/a.js': 'tracked\n' })
  sandbox.runShell(`git init -q --template=; git add .; ${buildRenameScript('Lib', 'lib')}`)
  sandbox.runSuccessfully('save')
  assert.equal(sandbox.runSuccessfully('show', '1:lib/node_modules/a.js'), 'tracked\n')
})

test('the restore tests pass', () => {
  const env = { ...process.env, TMPDIR: mountPoint, REWIND_TEST_APFS: '1', NODE_TEST_CONTEXT: undefined }
  const files = ['restore', 'revert', 'by-path'].map((name) => `__test__/restore/${name}.test.mjs`)
  const result = spawnSync(process.execPath, ['--test', ...files], { cwd: REPOSITORY_ROOT, env, encoding: 'utf8' })
  assert.equal(result.status, 0, result.stdout + result.stderr)
})
