// Injects SIGKILL, ENOSPC, EIO and EACCES at each system call of a restore, an undo and a recovery.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { assertOldOrNew, corruptStoredContent, getDirectorySize, isStagingPath } from '../support/store.mjs'
import { generateRandomBytes } from '../support/data.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'
import {
  backUpSandbox,
  buildRewindCommand,
  createModifiedProject,
  createTmpfsSandbox,
  ERRNO_FAULTS,
  injectFaultAtEachSyscall,
  KILL_FAULT,
  RENAMEAT2_UNSUPPORTED,
  traceSyscalls,
} from './strace.mjs'

const INTERRUPTED_PATTERN = /restore was interrupted/
const isInterrupted = (report) => report.warnings.some((warning) => INTERRUPTED_PATTERN.test(warning))
const omitPaths = (files, shouldOmit) => Object.fromEntries(Object.entries(files).filter(([name]) => !shouldOmit(name)))

function createFixture(t, command) {
  const { sandbox, first } = createModifiedProject(t)
  const changed = sandbox.takeSnapshot()
  if (command === 'restore')
    return { sandbox, first, argv: buildRewindCommand('restore', first.id, '-y'), before: changed, after: first.files }
  sandbox.runSuccessfully('restore', first.id, '-y')
  return { sandbox, first, argv: buildRewindCommand('undo', '-y'), before: first.files, after: changed }
}

function createKillVerifier({ sandbox, first, before, after }, { allowsMissingPaths = false } = {}) {
  return (_, { index }) => {
    const filesAfterKill = sandbox.takeSnapshot()
    if (!allowsMissingPaths) assertOldOrNew(filesAfterKill, before, after)
    const needsRecovery = isInterrupted(sandbox.runJson('list'))
    if (needsRecovery) {
      // The next command performs the recovery: either `save`, or the undo or redo itself.
      if (index % 2 === 0) {
        const saved = sandbox.runJson('save')
        assert.ok(isInterrupted(saved) || !Object.keys(filesAfterKill).some(isStagingPath))
        assertOldOrNew(sandbox.takeSnapshot(), before, after)
        assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [])
      }
      const resetSandbox = backUpSandbox(sandbox)
      sandbox.runSuccessfully('redo', '-y')
      assert.deepEqual(sandbox.takeSnapshot(), after)
      resetSandbox()
      sandbox.runSuccessfully('undo', '-y')
      assert.deepEqual(sandbox.takeSnapshot(), before)
    } else {
      sandbox.runSuccessfully('save')
      assert.deepEqual(sandbox.takeSnapshot(), filesAfterKill['edited.txt'] === before['edited.txt'] ? before : after)
    }
    sandbox.runSuccessfully('gc')
    assert.ok(!isInterrupted(sandbox.runJson('list')))
    sandbox.assertHealthy()
    sandbox.assertRestores(first)
  }
}

function createErrorVerifier({ sandbox, first, before, after }) {
  return ({ status, stdout }) => {
    const report = JSON.parse(stdout)
    // A replaced file that can't be unlinked is kept under a name that the output reports.
    const keptPaths = Object.keys(sandbox.takeSnapshot()).filter((name) => name.includes('.rewind-kept-'))
    if (keptPaths.length > 0) assert.ok(stdout.includes(keptPaths[0]))
    for (const name of keptPaths) fs.rmSync(sandbox.resolvePath(name), { recursive: true, force: true })
    if (status === 0) {
      if (report.warnings.length > 0) sandbox.runSuccessfully('save')
      assert.deepEqual(sandbox.takeSnapshot(), after)
      if (report.action === 'restore') sandbox.assertRestores({ id: report.id, files: before })
    } else {
      assert.equal(status, 1)
      assert.match(report.error.code, /^(IO|DISK_FULL)$/)
      assert.deepEqual(sandbox.takeSnapshot(), before)
      sandbox.runSuccessfully('gc')
      assert.ok(!isInterrupted(sandbox.runJson('list')))
      sandbox.assertRestores(first)
    }
    sandbox.assertHealthy()
  }
}

for (const command of ['restore', 'undo']) {
  test(`${command} killed at any system call can be completed by redo or rolled back by undo`, (t) => {
    const fixture = createFixture(t, command)
    injectFaultAtEachSyscall(t, fixture.sandbox, fixture.argv, [KILL_FAULT], createKillVerifier(fixture))
  })

  test(`${command} is atomic whichever write fails`, (t) => {
    const fixture = createFixture(t, command)
    injectFaultAtEachSyscall(t, fixture.sandbox, fixture.argv, ERRNO_FAULTS, createErrorVerifier(fixture))
  })
}

test('without RENAME_EXCHANGE, a restore survives a kill or an error at any system call', (t) => {
  const fixture = createFixture(t, 'restore')
  const [verifyKill, verifyError] = [
    createKillVerifier(fixture, { allowsMissingPaths: true }),
    createErrorVerifier(fixture),
  ]
  const verifyResult = (result, { fault, index }) =>
    fault === KILL_FAULT ? verifyKill(result, { index: index / 2 }) : verifyError(result)
  injectFaultAtEachSyscall(t, fixture.sandbox, fixture.argv, [KILL_FAULT, 'error=EIO'], verifyResult, {
    injections: [RENAMEAT2_UNSUPPORTED],
  })
})

test('recovery from a kill survives a kill or an error at any system call', (t) => {
  const fixture = createFixture(t, 'restore')
  traceSyscalls(fixture.sandbox, fixture.argv, { injections: [`renameat2:${KILL_FAULT}:when=5`] })
  injectFaultAtEachSyscall(
    t,
    fixture.sandbox,
    buildRewindCommand('save'),
    [KILL_FAULT, 'error=EIO'],
    createKillVerifier(fixture),
  )
})

test('the rollback of a failed restore survives a kill at any system call', (t) => {
  const fixture = createFixture(t, 'restore')
  const select = (calls) => calls.slice(calls.findIndex(({ text }) => text.includes('INJECTED')))
  injectFaultAtEachSyscall(t, fixture.sandbox, fixture.argv, [KILL_FAULT], createKillVerifier(fixture), {
    injections: ['renameat2:error=EIO:when=5'],
    select,
  })
})

test('a failed rollback reports INCOMPLETE, and undo and redo both recover from it', (t) => {
  const fixture = createFixture(t, 'restore')
  const { stdout } = traceSyscalls(fixture.sandbox, fixture.argv, { injections: ['renameat2:error=EIO:when=5+'] })
  assert.equal(JSON.parse(stdout).error.code, 'INCOMPLETE')
  assert.ok(isInterrupted(fixture.sandbox.runJson('list')))
  createKillVerifier(fixture)(null, { index: 0 })
})

test('the next hook reports an interrupted restore', (t) => {
  const { sandbox, argv } = createFixture(t, 'restore')
  traceSyscalls(sandbox, argv, { injections: [`renameat2:${KILL_FAULT}:when=3`] })
  assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'go on' }).systemMessage, INTERRUPTED_PATTERN)
  assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [])
})

test('a rollback writes no pack, so it works on a full disk', (t) => {
  const sandbox = createTmpfsSandbox(t)
  sandbox.writeConfig({ maxFileBytes: 40 << 20 })
  sandbox.writeFile('large.bin', Buffer.alloc(33 << 20, 'compressible'))
  const { id } = JSON.parse(sandbox.runSuccessfully('--json', 'save'))
  sandbox.writeFile('large.bin', 'small')
  const { calls, status } = traceSyscalls(sandbox, buildRewindCommand('restore', id, '-y'), {
    injections: ['renameat2:error=ENOSPC:when=1'],
  })
  assert.equal(status, 1)
  const rollbackCalls = calls.slice(calls.findIndex(({ name }) => name === 'renameat2'))
  assert.deepEqual(
    rollbackCalls.filter(({ text }) => text.includes('objects/pack')),
    [],
  )
  assert.deepEqual(fs.readdirSync(sandbox.root), ['large.bin'])
})

test('a displaced file whose stored copy is corrupted after a kill is stored again before it is unlinked', (t) => {
  const sandbox = createTmpfsSandbox(t, { a: 'old', b: 'old' })
  const [first, uniqueContent] = [sandbox.saveWithSnapshot(), generateRandomBytes(createSeededRandom(1), 4000)]
  sandbox.writeFiles({ a: uniqueContent, b: 'new' })
  const before = sandbox.takeSnapshot()
  traceSyscalls(sandbox, buildRewindCommand('restore', first.id, '-y'), {
    injections: [`renameat2:${KILL_FAULT}:when=2`],
  })
  corruptStoredContent(sandbox, uniqueContent)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

for (const [damage, script] of Object.entries({
  empty: ': > journal',
  truncated: 'truncate -s 40 journal',
  missing: 'rm journal',
})) {
  test(`with its journal ${damage}, an interrupted restore can be undone, and no unsaved file is unlinked`, (t) => {
    const { sandbox, argv, before } = createFixture(t, 'restore')
    traceSyscalls(sandbox, argv, { injections: [`renameat2:${KILL_FAULT}:when=5`] })
    sandbox.runShell(script, { cwd: sandbox.store })
    const bytes = getDirectorySize(sandbox.root)
    sandbox.runSuccessfully('save')
    if (damage !== 'missing') {
      assert.equal(sandbox.runJson('undo', '-y').error.code, 'DAMAGED')
      assert.equal(sandbox.runJson('doctor').status, 1)
      sandbox.runSuccessfully('doctor', '--repair')
    }
    assert.equal(getDirectorySize(sandbox.root), bytes)
    sandbox.runSuccessfully('undo', '-y')
    assert.deepEqual(omitPaths(sandbox.takeSnapshot(), isStagingPath), before)
    assert.ok(sandbox.runJson('status').skipped.some(({ path }) => isStagingPath(path)))
  })
}
