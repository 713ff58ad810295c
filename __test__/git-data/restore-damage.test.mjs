// `--git` and its undo, in a repository that was damaged or used since.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

const COMMIT = 'git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m'
const BLOB_PATH = '.git/objects/$(git rev-parse topic:a | sed "s,..,&/,")'

/** A repository with the branches `main` and `topic`, in which one turn ran `script`. */
function createProject(t, script) {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runShell(`git init -q -b main; git add a; ${COMMIT} first; git checkout -q -b topic; ${COMMIT} second
    git checkout -q main`)
  sandbox.recordTurn('run the task', () => sandbox.runShell(script))
  return sandbox
}

for (const [name, laterScript] of [
  ['has a newer commit', `git checkout -q topic; ${COMMIT} newer; git checkout -q main`],
  ['is checked out', 'git checkout -q topic'],
]) {
  test(`undo keeps a restored branch that ${name}`, (t) => {
    const sandbox = createProject(t, 'git branch -qD topic')
    sandbox.runSuccessfully('restore', '1', '--git', '-y')
    sandbox.runShell(laterScript)
    const expected = sandbox.runGit('show-ref', '--head')
    const { status, left } = sandbox.runJson('undo', '-y')
    assert.equal(status, 3)
    assert.match(left[0].detail, /refs\/heads\/topic/)
    assert.equal(sandbox.runGit('show-ref', '--head'), expected)
  })
}

test('--git restores a deleted blob', (t) => {
  const sandbox = createProject(t, `rm -f ${BLOB_PATH}`)
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.equal(sandbox.runGit('show', 'topic:a'), 'one')
})

test('--git exits 3 for an object file that was truncated in place', (t) => {
  const sandbox = createProject(t, `chmod u+w ${BLOB_PATH}; : > ${BLOB_PATH}`)
  const { status, left } = sandbox.runJson('restore', '1', '--git', '-y')
  assert.equal(status, 3)
  assert.match(left[0].detail, /1 of its object files/)
})

test('status lists .git as not covered only if captureGit is off', (t) => {
  const sandbox = createProject(t, 'true')
  const listSkippedPaths = () => sandbox.runJson('status').skipped.map(({ path }) => path)
  assert.deepEqual(listSkippedPaths(), [])
  sandbox.writeConfig({ captureGit: false })
  assert.deepEqual(listSkippedPaths(), ['.git'])
})
