// Concurrent writers. strace pauses rewind at each system call, so each write happens at a known point.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { isStagingPath, listFilesRecursively } from '../support/store.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'
import {
  backUpSandbox,
  buildRewindCommand,
  createTmpfsSandbox,
  KILL_FAULT,
  pauseAtSyscall,
  RENAMEAT2_UNSUPPORTED,
  traceSyscalls,
} from './strace.mjs'

/** The markers that are in no project file, set-aside file or checkpoint. */
function findLostMarkers(sandbox, markers) {
  const files = [
    ...listFilesRecursively(sandbox.root),
    ...listFilesRecursively(path.join(sandbox.store, 'set-aside')),
  ].map((file) => fs.readFileSync(file, 'utf8'))
  const commits = sandbox.runGitInStore('rev-list', '--all').trim().split('\n')
  const allText = files.join('') + sandbox.runGitInStore('grep', '-h', '', ...commits)
  return markers.filter((marker) => !allText.includes(marker))
}

function createFixture(t) {
  const sandbox = createTmpfsSandbox(t, { edited: 'old\n', deleted: 'old\n' })
  const argv = buildRewindCommand('restore', sandbox.saveWithSnapshot().id, '-y')
  sandbox.writeFiles({ edited: 'new\n', added: 'new\n', 'directory/added': 'new\n' })
  fs.rmSync(sandbox.resolvePath('deleted'))
  return { sandbox, argv }
}

/** Restores once per system call. `prepareWriter` returns a function that writes during the pause and returns markers. */
async function writeAtEachSyscall(t, prepareWriter, injections = []) {
  const { sandbox, argv } = createFixture(t)
  const resetSandbox = backUpSandbox(sandbox)
  const prepareRun = () => {
    resetSandbox()
    waitUntilCacheable(sandbox)
    return prepareWriter(sandbox)
  }
  prepareRun()
  const steps = traceSyscalls(sandbox, argv, { injections }).calls.filter(
    ({ name }) => injections.length === 0 || name !== 'renameat2',
  )
  assert.notEqual(steps.length, 0)
  for (const step of steps) {
    const writeMarkers = prepareRun()
    let markers = []
    const { status, stdout, wasStopped } = await pauseAtSyscall(sandbox, argv, step, () => (markers = writeMarkers()), {
      injections,
    })
    const context = `after ${step.name}(${step.text}\n${stdout}`
    assert.deepEqual([status, wasStopped], [0, true], context)
    sandbox.runSuccessfully('gc')
    assert.deepEqual(findLostMarkers(sandbox, markers), [], context)
    assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [], context)
  }
  t.diagnostic(`${steps.length} system calls`)
}

const createPathWriter = (sandbox) => () =>
  ['edited', 'deleted', 'added', 'directory/added', 'directory/late'].map((name) => {
    sandbox.writeFile(name, `late write to ${name}.\n`)
    return `late write to ${name}.`
  })

test('writes by path at any system call of a restore are preserved', (t) => writeAtEachSyscall(t, createPathWriter))

test('writes by path at any system call of a restore are preserved without RENAME_EXCHANGE', (t) =>
  writeAtEachSyscall(t, createPathWriter, [RENAMEAT2_UNSUPPORTED]))

test('writes through an open descriptor at any system call of a restore are preserved', (t) =>
  writeAtEachSyscall(t, (sandbox) => {
    const openFiles = ['edited', 'added', 'directory/added'].map((name) => ({
      name,
      descriptor: fs.openSync(sandbox.resolvePath(name), 'a'),
    }))
    t.after(() => openFiles.forEach(({ descriptor }) => fs.closeSync(descriptor)))
    return () =>
      openFiles.map(({ name, descriptor }) => {
        fs.writeSync(descriptor, `late write to ${name}.\n`)
        return `late write to ${name}.`
      })
  }))

test('a write just before the rename is reported, and undo restores it', async (t) => {
  const { sandbox, argv } = createFixture(t)
  const { stdout } = await pauseAtSyscall(sandbox, argv, { name: 'renameat2', when: 1 }, () =>
    sandbox.writeFile('edited', 'late\n'),
  )
  assert.match(JSON.parse(stdout).warnings[0], /\bedited\b.*during the restore/)
  assert.equal(sandbox.readFile('edited'), 'old\n')
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('edited'), 'late\n')
})

test('a write to a displaced file after the restore was killed is saved by the next command', (t) => {
  const { sandbox, argv } = createFixture(t)
  const descriptor = fs.openSync(sandbox.resolvePath('added'), 'a')
  traceSyscalls(sandbox, argv, { injections: [`renameat2:${KILL_FAULT}:when=3`] })
  fs.writeSync(descriptor, 'late\n')
  fs.closeSync(descriptor)
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('added'), 'new\nlate\n')
})

test('a directory that is replaced by a symlink at any system call of a restore is never followed', async (t) => {
  const sandbox = createTmpfsSandbox(t, { 'directory/edited': 'old', 'directory/deleted': 'old' })
  const argv = buildRewindCommand('restore', sandbox.saveWithSnapshot().id, '-y')
  sandbox.runShell(
    'echo new > directory/edited; echo new > directory/added; rm directory/deleted; mkdir ../other; echo mine | tee ../other/edited > ../other/added',
  )
  const resetSandbox = backUpSandbox(sandbox)
  resetSandbox()
  for (const step of traceSyscalls(sandbox, argv).calls.filter(({ name }) => name !== 'write')) {
    resetSandbox()
    await pauseAtSyscall(sandbox, argv, step, () => sandbox.runShell('mv directory moved; ln -s ../other directory'))
    assert.equal(sandbox.runShell('grep -r . ../other | sort'), '../other/added:mine\n../other/edited:mine\n')
  }
})

test('a file that is rewritten during its read is saved consistently, and a later write is detected', async (t) => {
  const sandbox = createTmpfsSandbox(t, { file: 'first' })
  const saveDuringRewrite = async (step, content) => {
    const { stdout, wasStopped } = await pauseAtSyscall(
      sandbox,
      buildRewindCommand('save'),
      step,
      () => sandbox.writeFile('file', content),
      { onlyPath: sandbox.resolvePath('file') },
    )
    assert.ok(wasStopped)
    return JSON.parse(stdout).id
  }
  assert.equal(
    sandbox.runSuccessfully('show', `${await saveDuringRewrite({ name: 'read', when: 1 }, 'second, and longer')}:file`),
    'second, and longer',
  )
  sandbox.writeFile('file', 'third')
  assert.equal(
    sandbox.runSuccessfully('show', `${await saveDuringRewrite({ name: 'close', when: 1 }, 'THIRD')}:file`),
    'third',
  )
  assert.equal(sandbox.runSuccessfully('show', `${sandbox.saveWithSnapshot().id}:file`), 'THIRD')
})

test('when the lock holder is killed, every blocked command proceeds', async (t) => {
  const sandbox = createTmpfsSandbox(t, { file: 'first' })
  const first = sandbox.saveWithSnapshot()
  sandbox.writeFile('file', 'second')
  let blockedCommands
  await pauseAtSyscall(sandbox, buildRewindCommand('save'), { name: 'write', when: 1 }, async () => {
    blockedCommands = Array.from({ length: 8 }, () => sandbox.startRewind(['save']))
    assert.equal((await sandbox.startRewind(['list']).done).status, 0)
    assert.ok(blockedCommands.every(({ child }) => child.exitCode === null))
    return KILL_FAULT
  })
  for (const { done } of blockedCommands) assert.equal((await done).status, 0)
  assert.equal(sandbox.listLabels().length, 9)
  sandbox.assertRestores(first)
})

test('gc keeps unreachable objects that a concurrent restore or checkpoint references again', async (t) => {
  const sandbox = createTmpfsSandbox(t, { file: 'a'.repeat(100_000), other: 'b'.repeat(100_000) })
  const oldest = sandbox.saveWithSnapshot()
  sandbox.writeFiles({ file: 'second', other: 'second' })
  sandbox.saveWithSnapshot()
  sandbox.writeConfig({ maxRetainedTurns: 1 })
  // The paused gc holds the maintenance lock, so these commands start no maintenance that could block them.
  const runRewind = (...args) => assert.equal(sandbox.runRewind(args, { stdio: 'pipe' }).status, 0)
  const { status } = await pauseAtSyscall(sandbox, buildRewindCommand('gc'), { name: 'fsync', when: 1 }, () => {
    runRewind('restore', oldest.id, '-y')
    runRewind('save', '-m', 'meanwhile')
  })
  assert.equal(status, 0)
  sandbox.assertHealthy()
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('file'), 'second')
  sandbox.assertRestores({ id: 'meanwhile', files: oldest.files })
})
