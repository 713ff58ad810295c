// Git commands that run while checkpoints are taken. faults/git-data.test.mjs pauses a capture at exact points.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { test } from 'node:test'
import {
  createRepositorySandbox,
  describeRepository,
  describeStoredRepository,
  readGitTrees,
  saveGitTree,
} from '../support/git-data.mjs'

test('every checkpoint during commits and repacks passes `git fsck`, or reports that it has no Git data', async (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell('git branch stable')
  const script = `while [ ! -e ../stop ]; do
    echo $((count += 1)) > file; git commit -qam change; git pack-refs --all; git repack -qad
  done`
  const closed = once(spawn('sh', ['-ec', script], { cwd: sandbox.root, env: sandbox.env, stdio: 'ignore' }), 'close')
  const trees = new Set()
  try {
    for (let attempt = 0; attempt < 200 && trees.size < 12; attempt++) {
      const { warnings } = sandbox.runJson('save')
      const tree = readGitTrees(sandbox)['.git']
      if (!tree) assert.match(warnings.join(), /kept changing/)
      else if (!trees.has(tree)) assert.match(describeStoredRepository(sandbox, tree), /refs\/heads\/stable/)
      if (tree) trees.add(tree)
    }
  } finally {
    sandbox.writeFile('../stop', '')
    assert.equal((await closed)[0], 0)
  }
  assert.ok(trees.size > 1)
  assert.equal(describeStoredRepository(sandbox, saveGitTree(sandbox)), describeRepository(sandbox))
})
