// Kills `restore --git` at each system call in the repository.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { describeRepository, GIT_IDENTITY } from '../support/repository.mjs'
import { waitUntilSync } from '../support/wait.mjs'
import {
  buildRewindCommand,
  createTmpfsSandbox,
  injectFaultAtEachSyscall,
  KILL_FAULT,
  traceSyscalls,
} from './strace.mjs'

const listLocks = (sandbox) => sandbox.runProgram(['find', '.git', '-name', '*.lock']).stdout

function createDamagedProject(t, initOptions = '') {
  const sandbox = createTmpfsSandbox(t, { 'a.txt': 'one\n' })
  Object.assign(sandbox.env, GIT_IDENTITY)
  if (sandbox.runProgram(['sh', '-c', `git init -q --template= -b main ${initOptions}`]).status !== 0) return {}
  sandbox.runShell(`git add .; git commit -qm one; git branch feature
    for name in first second; do echo $name > a.txt; git stash -q -m $name; done; git repack -qadn`)
  const expected = describeRepository(sandbox)
  const { id } = sandbox.runJson('save')
  sandbox.runShell('git stash drop -q; git branch -qD feature; git checkout -q --detach; git rm -q --cached a.txt')
  return { sandbox, expected, args: ['restore', id, '--git', '-y'] }
}

for (const initOptions of ['', '--ref-format=reftable']) {
  test(`a killed restore --git leaves no lock, and can be repeated ${initOptions}`, (t) => {
    const { sandbox, expected, args } = createDamagedProject(t, initOptions)
    if (!sandbox) return t.skip('old Git')
    // A reftable write makes many calls on a temporary table, under one lock.
    const select = (calls) =>
      calls.filter(
        ({ name, text }) => /project\/\.git|git-restore/.test(text) && !(/\.temp\./.test(text) && !/rename/.test(name)),
      )
    const verifyResult = () => {
      waitUntilSync(() => listLocks(sandbox) === '')
      sandbox.runSuccessfully(...args)
      assert.equal(describeRepository(sandbox), expected)
      assert.match(sandbox.runGit('reflog', 'feature'), /Created from main/)
    }
    const options = { select, detachesOnExec: true }
    injectFaultAtEachSyscall(t, sandbox, buildRewindCommand(...args), [KILL_FAULT], verifyResult, options)
  })
}

test("the next checkpoint removes a killed restore's locks, and keeps a later one of Git's", (t) => {
  const { sandbox, args } = createDamagedProject(t)
  // With no `execve`, the process that would release the locks doesn't start.
  const injections = ['execve:error=ENOENT', `rename,link:${KILL_FAULT}`]
  const command = ['-P', sandbox.resolvePath('.git/logs/refs/heads/feature.lock'), '-P', sandbox.command[0]]
  traceSyscalls(sandbox, [...command, ...buildRewindCommand(...args)], { injections, calls: [] })
  assert.match(listLocks(sandbox), /feature\.lock/)
  sandbox.writeFile('.git/refs/stash.lock', '')
  const laterTime = new Date(Date.now() + 60_000)
  fs.utimesSync(sandbox.resolvePath('.git/refs/stash.lock'), laterTime, laterTime)
  sandbox.runSuccessfully('save')
  assert.equal(listLocks(sandbox), '.git/refs/stash.lock\n')
})
