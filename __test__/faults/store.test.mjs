// Injects SIGKILL, ENOSPC, EIO and EACCES at each system call of save, gc, forget and doctor --repair.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSeededRandom, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { findFilesContainingSample, getPackIndexPath, listFilesRecursively, listPackFiles } from '../support/store.mjs'
import { generateRandomBytes } from '../support/data.mjs'
import {
  buildRewindCommand,
  createModifiedProject,
  createTmpfsSandbox,
  ERRNO_FAULTS,
  injectFaultAtEachSyscall,
  KILL_FAULT,
  traceSyscalls,
} from './strace.mjs'

const FAULTS = [KILL_FAULT, ...ERRNO_FAULTS]

function assertNoTemporaryFiles(sandbox) {
  assert.deepEqual(
    listFilesRecursively(sandbox.store).filter((file) => file.includes('/.tmp-')),
    [],
  )
  assert.deepEqual(
    listFilesRecursively(path.join(sandbox.store, 'objects')).sort(),
    listPackFiles(sandbox)
      .flatMap((pack) => [pack, getPackIndexPath(pack)])
      .sort(),
  )
}

function assertErrorReported({ status, stdout }, fault) {
  if (fault !== KILL_FAULT && status !== 0)
    assert.deepEqual([status, /^(IO|DISK_FULL)$/.test(JSON.parse(stdout).error.code)], [1, true])
}

test('an incomplete first checkpoint is never listed', (t) => {
  const sandbox = createTmpfsSandbox(t, { 'a.txt': 'one', 'src/b.txt': 'two' })
  const files = sandbox.takeSnapshot()
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('save'), FAULTS, (result, { fault }) => {
    assertErrorReported(result, fault)
    const rows = sandbox.runJson('list').checkpoints
    if (fault !== KILL_FAULT) assert.equal(rows.length, result.status === 0 ? 1 : 0)
    const next = sandbox.saveWithSnapshot()
    for (const { id } of [...rows, next]) {
      sandbox.runShell('rm -r a.txt src')
      sandbox.assertRestores({ id, files })
    }
    sandbox.assertHealthy()
  })
})

test('a killed or failed save damages no other checkpoint, and a failed one is never listed later', (t) => {
  const { sandbox, first } = createModifiedProject(t)
  const files = sandbox.takeSnapshot()
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('save', '-m', 'second'), FAULTS, (result, { fault }) => {
    assertErrorReported(result, fault)
    assert.deepEqual(sandbox.takeSnapshot(), files)
    sandbox.assertHealthy()
    const next = sandbox.saveWithSnapshot()
    sandbox.runSuccessfully('gc')
    assertNoTemporaryFiles(sandbox)
    const rows = sandbox.runJson('list').checkpoints.filter((row) => row.label === 'second')
    if (fault !== KILL_FAULT) assert.equal(rows.length, result.status === 0 ? 1 : 0)
    for (const checkpoint of [first, next, ...rows.map(({ id }) => ({ id, files }))]) sandbox.assertRestores(checkpoint)
  })
})

test('whichever write fails, a hook exits 0, and its turn is either protected or reported and marked', (t) => {
  const { sandbox, first } = createModifiedProject(t)
  const [files, input] = [sandbox.takeSnapshot(), sandbox.buildPayload('UserPromptSubmit', { prompt: 'the turn' })]
  const verifyResult = ({ status, stdout }, { fault }) => {
    sandbox.runSuccessfully('gc')
    const rows = sandbox.runJson('list').checkpoints.filter((row) => row.label === 'the turn')
    if (fault !== KILL_FAULT)
      assert.deepEqual([status, rows.map((row) => row.protected)], [0, [!stdout.includes('not protected')]])
    sandbox.assertRestores(first)
    if (rows[0]?.protected) sandbox.assertRestores({ id: rows[0].id, files })
  }
  injectFaultAtEachSyscall(t, sandbox, [EXECUTABLE_PATH, 'hook', 'codex'], FAULTS, verifyResult, { input })
})

/** Saves versions of a text file and of a secret, in several packs and with a loose commit. */
function createVersionedProject(t) {
  const [sandbox, random] = [createTmpfsSandbox(t, { '.git/HEAD': 'ref: refs/heads/main\n' }), createSeededRandom(5)]
  const [text, secret] = [generateRandomBytes(random, 2000).toString('hex'), generateRandomBytes(random, 2000)]
  const saves = [1, 2, 3, 3].map((version) => {
    sandbox.writeFiles({ 'text.txt': `${text}${version}`, 'keys/secret': secret })
    return sandbox.saveWithSnapshot()
  })
  assert.notDeepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
  return { sandbox, saves, secret }
}

test('after a kill or an error at any system call of gc, git gc loses nothing and temporary files are removed', (t) => {
  const { sandbox, saves } = createVersionedProject(t)
  sandbox.writeConfig({ maxRetainedTurns: 3 })
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('gc'), FAULTS, (result, { fault }) => {
    assertErrorReported(result, fault)
    assert.deepEqual(sandbox.takeSnapshot(), saves[3].files)
    if (fault === KILL_FAULT) sandbox.runGitInStore('gc', '--quiet', '--prune=now')
    sandbox.assertHealthy()
    sandbox.assertRestores(saves[1])
    sandbox.runSuccessfully('gc')
    assertNoTemporaryFiles(sandbox)
    assert.equal(sandbox.listLabels().length, 3)
    sandbox.assertRestores(saves[2])
  })
})

test('after a kill or an error at any system call of forget PATH, a retry erases the path', (t) => {
  const { sandbox, saves, secret } = createVersionedProject(t)
  injectFaultAtEachSyscall(
    t,
    sandbox,
    buildRewindCommand('forget', 'keys/secret', '-y'),
    FAULTS,
    (result, { fault }) => {
      assertErrorReported(result, fault)
      sandbox.assertHealthy()
      if (result.status !== 0) sandbox.runSuccessfully('forget', 'keys/secret', '-y')
      assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
      assert.equal(sandbox.listLabels().length, 4)
      sandbox.assertRestores(saves[0])
    },
  )
})

test('after a kill or an error at any system call of forget, a retry erases the store', (t) => {
  const { sandbox, secret } = createVersionedProject(t)
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('forget', '-y'), FAULTS, (result, { fault }) => {
    assertErrorReported(result, fault)
    assert.ok([0, 4].includes(sandbox.listLabels().length))
    sandbox.assertHealthy()
    if (result.status !== 0) sandbox.runSuccessfully('forget', '-y')
    assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
  })
})

test('a forgotten path stays excluded after a kill at any system call of a full forget', (t) => {
  const { sandbox, secret } = createVersionedProject(t)
  sandbox.runSuccessfully('forget', 'keys/secret', '-y')
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('forget', '-y'), [KILL_FAULT], () => {
    const next = sandbox.saveWithSnapshot()
    assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
    sandbox.writeFile('text.txt', 'later')
    sandbox.assertRestores(next)
    sandbox.assertHealthy()
  })
})

test('doctor --repair survives a kill at any system call', (t) => {
  const { sandbox, saves } = createVersionedProject(t)
  fs.rmSync(getPackIndexPath(listPackFiles(sandbox)[0]))
  fs.truncateSync(path.join(sandbox.store, 'packed-refs'), 100)
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('doctor', '--repair'), [KILL_FAULT], () => {
    sandbox.runSuccessfully('doctor', '--repair')
    for (const save of saves.slice(0, 3)) sandbox.assertRestores(save)
  })
})

test('the next save removes the temporary files of ten killed saves', (t) => {
  const [sandbox, random] = [createTmpfsSandbox(t, { data: 'small' }), createSeededRandom(6)]
  const first = sandbox.saveWithSnapshot()
  for (let round = 0; round < 10; round++) {
    sandbox.writeFile('data', generateRandomBytes(random, 100_000))
    assert.match(
      traceSyscalls(sandbox, buildRewindCommand('save'), {
        injections: [`rename:${KILL_FAULT}:when=1`, `renameat:${KILL_FAULT}:when=1`],
      }).log,
      /killed by SIGKILL/,
    )
  }
  assert.ok(listFilesRecursively(sandbox.store).filter((file) => file.includes('/.tmp-')).length >= 10)
  sandbox.runSuccessfully('save')
  assertNoTemporaryFiles(sandbox)
  sandbox.assertRestores(first)
})
