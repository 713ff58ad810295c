// Paths and file systems on which a rename fails or is unreliable.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH, Sandbox } from '../support/sandbox.mjs'
import { buildRewindCommand, RENAMEAT2_UNSUPPORTED, traceSyscalls } from './strace.mjs'

const NOBODY = 65_534

/** `teardown` is a script that releases what the test mounted or locked. */
function createSandboxWithTeardown(t, files, teardown = 'true') {
  const sandbox = new Sandbox()
  t.after(() => {
    sandbox.runProgram(['sh', '-c', teardown], { cwd: sandbox.base })
    sandbox.removeDirectory()
  })
  sandbox.writeFiles(files)
  return sandbox
}

const OBSTACLES = {
  'a bind-mounted file': ['mount --bind d/f d/f', 'umount project/d/f', /mount point/],
  'an immutable file': ['chattr +i d/f', 'chattr -i project/d/f', /it is immutable/],
  'an append-only directory': ['chattr +a d', 'chattr -a project/d', /its directory is immutable/],
  'a read-only mount': ['mount --bind -o ro d d', 'umount project/d', /read-only mount/],
}

for (const [name, [setup, teardown, detail]] of Object.entries(OBSTACLES)) {
  test(`${name} is reported, and the other paths are restored`, (t) => {
    const sandbox = createSandboxWithTeardown(t, { 'd/f': 'old', other: 'old' }, teardown)
    sandbox.recordTurn('work', () => sandbox.writeFiles({ 'd/f': 'new', other: 'new' }))
    sandbox.runShell(setup)
    for (const command of ['revert', 'restore']) {
      sandbox.writeFile('other', 'new')
      const { status, left } = sandbox.runJson(command, '1', '-y')
      assert.deepEqual([status, left.map(({ path, reason }) => [path, reason])], [3, [['d/f', 'immovable']]])
      assert.match(left[0].detail, detail)
      assert.deepEqual([sandbox.readFile('d/f'), sandbox.readFile('other')], ['new', 'old'])
    }
  })
}

test("a file in another user's directory is reported, and the other paths are restored", (t) => {
  const sandbox = createSandboxWithTeardown(t, { other: 'old' })
  const copy = path.join(sandbox.base, 'rewind')
  fs.copyFileSync(EXECUTABLE_PATH, copy)
  sandbox.runShell(`chown -R ${NOBODY} ${sandbox.base}`)
  const runAsNobody = (...args) => sandbox.runProgram([copy, '--json', ...args], { uid: NOBODY, gid: NOBODY })
  runAsNobody('save')
  sandbox.writeFiles({ 'from-docker/f': 'new', other: 'new' })
  const { status, stdout } = runAsNobody('restore', '1', '-y')
  assert.deepEqual([status, JSON.parse(stdout).left.map(({ path }) => path)], [3, ['from-docker/f']])
  assert.deepEqual([sandbox.readFile('from-docker/f'), sandbox.readFile('other')], ['new', 'old'])
})

test('directories of an overlayfs lower layer are removed and replaced', (t) => {
  const sandbox = createSandboxWithTeardown(t, { 'was-file': 'file' }, 'umount project')
  sandbox.runShell('mkdir ../lower ../upper ../work; mv was-file ../lower')
  const mountOverlay = () =>
    sandbox.runShell(
      'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=off overlay project',
      { cwd: sandbox.base },
    )
  mountOverlay()
  const expected = sandbox.takeSnapshot()
  sandbox.runSuccessfully('save')
  sandbox.runShell(
    'umount project; cd lower; rm was-file; mkdir -p was-file new/deep; touch was-file/a new/b new/deep/c',
    { cwd: sandbox.base },
  )
  mountOverlay()
  const changed = sandbox.takeSnapshot()
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), expected)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), changed)
})

test('a restore on FUSE never relies on RENAME_EXCHANGE', (t) => {
  const sandbox = createSandboxWithTeardown(t, {}, 'umount project')
  sandbox.runShell('mkdir branch; mergerfs "$PWD/branch" project -o minfreespace=0', { cwd: sandbox.base })
  sandbox.writeFiles({ edited: 'old', 'was-file': 'old' })
  const expected = sandbox.takeSnapshot()
  sandbox.recordTurn('work', () => sandbox.runShell('echo new > edited; rm was-file; mkdir was-file'))
  const { status, log } = traceSyscalls(sandbox, buildRewindCommand('restore', '1', '-y'))
  assert.deepEqual([status, sandbox.takeSnapshot()], [0, expected])
  assert.doesNotMatch(log, /RENAME_EXCHANGE/)
})

test('without RENAME_NOREPLACE, a staged file is installed by linkat, which fails if the target exists', (t) => {
  const sandbox = createSandboxWithTeardown(t, { f: 'old' })
  sandbox.recordTurn('work', () => sandbox.runShell('rm f'))
  const { calls } = traceSyscalls(sandbox, buildRewindCommand('restore', '1', '-y'), {
    injections: [RENAMEAT2_UNSUPPORTED],
    calls: ['linkat', 'renameat'],
  })
  assert.deepEqual(
    calls.filter(({ name, text }) => name !== 'renameat2' && text.includes('staging')).map(({ name }) => name),
    ['linkat'],
  )
  assert.deepEqual([fs.readdirSync(sandbox.root), sandbox.readFile('f')], [['f'], 'old'])
})

test("another user's directory mode, and their file in a sticky directory, are reported as unrestored", (t) => {
  const sandbox = createSandboxWithTeardown(t, { other: 'old', 'sticky/f': 'old', 'foreign/f': 'same' })
  const copy = path.join(sandbox.base, 'rewind')
  fs.copyFileSync(EXECUTABLE_PATH, copy)
  sandbox.runShell(
    `chown -R ${NOBODY} ${sandbox.base}; chown -R 0 sticky foreign; chmod 1777 sticky; chmod 755 foreign`,
  )
  const runAsNobody = (...args) => sandbox.runProgram([copy, '--json', ...args], { uid: NOBODY, gid: NOBODY })
  runAsNobody('save')
  sandbox.runShell('echo new | tee other sticky/f; chmod 775 foreign')
  const { status, stdout } = runAsNobody('restore', '1', '-y')
  assert.deepEqual([status, JSON.parse(stdout).left?.map(({ path }) => path)], [3, ['foreign', 'sticky/f']], stdout)
  assert.equal(sandbox.readFile('other'), 'old')
})
