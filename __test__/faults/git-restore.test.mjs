// Kills a restore at each system call that rebuilds a `.git`.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { describeRepository, GIT_IDENTITY } from '../support/repository.mjs'
import { isStagingPath } from '../support/store.mjs'
import { buildRewindCommand, createTmpfsSandbox, injectFaultAtEachSyscall, KILL_FAULT } from './strace.mjs'

test('a killed restore leaves .git missing or complete, and can be finished', (t) => {
  const sandbox = createTmpfsSandbox(t, { 'a.txt': 'one\n' })
  Object.assign(sandbox.env, GIT_IDENTITY)
  sandbox.runShell(`git init -q --template= -b main; git add .; git commit -qm one; echo two > a.txt; git stash -q
    git repack -qadn; echo staged > a.txt; git add .`)
  const expected = describeRepository(sandbox)
  const { id } = sandbox.runJson('save')
  sandbox.runShell('rm -rf .git')
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('restore', id, '-y'), [KILL_FAULT], () => {
    if (sandbox.hasPath('.git')) assert.equal(describeRepository(sandbox), expected)
    const { warnings } = sandbox.runJson('save')
    assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [])
    const isInterrupted = warnings.some((warning) => /restore was interrupted/.test(warning))
    sandbox.runSuccessfully(...(isInterrupted ? ['redo'] : ['restore', id]), '-y')
    assert.equal(describeRepository(sandbox), expected)
  })
})
