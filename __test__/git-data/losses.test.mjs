// Staged content, worktrees, reflogs and remote-tracking refs in a restore, and lost Git state in retention.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createRepository, describeRepository, GIT_IDENTITY } from '../support/repository.mjs'
import { createStoreSandbox, shiftTimestamps } from '../support/store.mjs'

function createProject(t, initOptions) {
  const sandbox = createStoreSandbox(t)
  createRepository(sandbox, '.', initOptions)
  return sandbox
}

const recordScript = (sandbox, script, prompt = 'work') => sandbox.recordTurn(prompt, () => sandbox.runShell(script))

for (const [script, isLost] of [
  ['git reset -q --hard', true],
  ['git commit -qam all', true],
  ['rm .git/index', true],
  ['git commit -qm staged; git commit -qam unstaged', false],
  ['git stash -q', false],
  ['git status', false],
]) {
  test(`restore ${isLost ? 'names' : 'reports no'} lost staged content after ${script}`, (t) => {
    const sandbox = createProject(t)
    sandbox.runShell('echo both > b.txt; git add b.txt')
    recordScript(sandbox, script)
    const { status, stdout } = sandbox.runRewind(['restore', '1', '-y'])
    assert.equal(status, isLost ? 3 : 0, stdout)
    if (!isLost) return
    assert.match(stdout, /lost since then: the staged version of a\.txt; `rewind restore \w+ --git`/)
    sandbox.runSuccessfully('restore', '1', '--git', '-y')
    assert.equal(sandbox.runGit('show', ':a.txt'), 'staged\n')
  })
}

test('restore names content that was staged before the first commit, in a nested SHA-256 repository', (t) => {
  const sandbox = createStoreSandbox(t, { 'lib/a': 'staged', 'lib/b': 'both' })
  sandbox.runShell('cd lib; git init -q --object-format=sha256; git add .; rm a')
  recordScript(sandbox, 'git -C lib read-tree --empty')
  assert.match(sandbox.runRewind(['restore', '1', '-y']).stdout, /then: the staged version of lib\/a;/)
})

for (const [script, expectedStatus, isNamed] of [
  ['git worktree remove --force ../task', 3, true],
  ['rm -r ../task', 0, true],
  ['git worktree move ../task ../moved', 0, false],
]) {
  test(`restore ${isNamed ? 'names' : 'ignores'} an outside worktree after ${script}`, (t) => {
    const sandbox = createProject(t)
    sandbox.runShell('git worktree add -q ../task feature')
    recordScript(sandbox, script)
    const { status, stdout } = sandbox.runRewind(['restore', '1', '-y'])
    assert.equal(status, expectedStatus, stdout)
    assert.equal(/\/task\b.*linked worktree of feature no longer exists/.test(stdout), isNamed, stdout)
  })
}

for (const initOptions of ['', '--ref-format=reftable']) {
  test(`--git and redo restore the reflog of a deleted branch ${initOptions}`, (t) => {
    const sandbox = createStoreSandbox(t)
    if (sandbox.runProgram(['sh', '-c', `git init -q ${initOptions} ../probe`]).status !== 0) return t.skip('old Git')
    sandbox.env.GIT_COMMITTER_DATE = '@1700000000 -0330'
    createRepository(sandbox, '.', initOptions)
    const readReflog = () => sandbox.runGit('reflog', '--date=raw', '--format=%H %gd %gn %ge %gs', 'feature')
    const expected = readReflog()
    recordScript(sandbox, 'git branch -qD feature')
    sandbox.runSuccessfully('restore', '1', '--git', '-y')
    assert.equal(readReflog().replace(/^.*rewind: restore\n/, ''), expected)
    sandbox.runSuccessfully('undo', '-y')
    sandbox.runSuccessfully('redo', '-y')
    assert.ok(readReflog().endsWith(expected))
    sandbox.runGit('fsck')
  })
}

test('--git moves a remote-tracking ref only to recover commits, and its undo allows a later fetch', (t) => {
  const sandbox = createProject(t)
  const buildUpdateScript = (name, revision) => `git update-ref refs/remotes/origin/${name} ${revision}`
  const readRefs = (...names) => sandbox.runGit('rev-parse', ...names)
  sandbox.runShell(`for name in advanced rewritten deleted; do ${buildUpdateScript('$name', 'main')}; done
    ${buildUpdateScript('only', '$(git commit-tree -m only main^{tree})')}`)
  const [main, only] = [readRefs('main'), readRefs('origin/only')]
  recordScript(
    sandbox,
    `git commit -qm three; ${buildUpdateScript('advanced', 'main')}; git reset -q --hard main~2
    ${buildUpdateScript('rewritten', 'main')}; ${buildUpdateScript('only', 'main')}
    git update-ref -d refs/remotes/origin/deleted`,
  )
  const [unmoved, destroyed] = [readRefs('origin/advanced', 'origin/rewritten'), readRefs('main', 'origin/only')]
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.equal(readRefs('origin/advanced', 'origin/rewritten'), unmoved)
  assert.equal(readRefs('main', 'origin/deleted', 'origin/only'), main + main + only)
  sandbox.runShell(buildUpdateScript('advanced', 'feature'))
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(readRefs('main', 'origin/only', 'origin/advanced'), destroyed + readRefs('feature'))
})

for (const [script, isRetained] of [
  ['git branch -qD feature; git tag -d v1', true],
  ['git stash drop -q', true],
  ['git reset -q --soft HEAD~1', true],
  ['rm -rf .git', true],
  ['git commit -qm three', false],
]) {
  test(`retention ${isRetained ? 'keeps' : 'removes'} the checkpoint before ${script}`, (t) => {
    const sandbox = createProject(t)
    sandbox.writeConfig({ maxRetainedTurns: 1, retentionBytes: 1 })
    const expected = describeRepository(sandbox)
    const pruneScript = 'if [ -d .git ]; then git reflog expire --expire=now HEAD; git gc -q --prune=now; fi'
    recordScript(sandbox, `${script}; ${pruneScript}`, 'destructive')
    for (const turn of [1, 2, 3]) recordScript(sandbox, `echo ${turn} > new-${turn}`)
    for (const days of [3, 3]) {
      shiftTimestamps(sandbox, days)
      sandbox.runSuccessfully('gc')
    }
    const row = sandbox.runJson('list').checkpoints.find(({ label }) => label === 'destructive')
    assert.equal(row !== undefined, isRetained)
    if (!isRetained) return
    sandbox.runSuccessfully('restore', row.id, '--git', '-y')
    assert.equal(describeRepository(sandbox), expected)
  })
}

test("retention keeps a submodule's lost commit until retentionDays after the loss", (t) => {
  const sandbox = createStoreSandbox(t)
  Object.assign(sandbox.env, GIT_IDENTITY)
  sandbox.writeConfig({ maxRetainedTurns: 1 })
  sandbox.runShell(`git init -q ../upstream; git -C ../upstream commit -q --allow-empty -m one; git init -q
    git -c protocol.file.allow=always submodule -q add ${sandbox.base}/upstream lib/sub
    git -C lib/sub commit -q --allow-empty -m unpushed`)
  recordScript(sandbox, 'git -C lib/sub reset -q --hard HEAD~1', 'destructive')
  for (const [days, isRetained] of [
    [6, true],
    [2, false],
  ]) {
    shiftTimestamps(sandbox, days)
    for (const turn of [1, 2]) recordScript(sandbox, `echo ${turn} > new-${days}-${turn}`)
    sandbox.runSuccessfully('gc')
    assert.equal(sandbox.listLabels().includes('destructive'), isRetained)
  }
})
