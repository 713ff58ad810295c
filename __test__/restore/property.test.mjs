// Random file operations, checkpoints, restores and undos, compared with directory snapshots.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSeededRandom } from '../support/sandbox.mjs'
import { applyRandomMutation } from '../support/random-mutation.mjs'
import { createStoreSandbox } from '../support/store.mjs'

for (const seed of [1, 2, 3, 4, 5, 6]) {
  test(`restores, undos and redos match directory snapshots (seed ${seed})`, (t) => {
    const sandbox = createStoreSandbox(t)
    const random = createSeededRandom(seed)
    const checkpoints = []
    const stacks = { undo: [], redo: [] }
    for (let round = 0; round < 25; round++) {
      for (let count = 1 + random.below(8); count > 0; count--) applyRandomMutation(sandbox.root, random)
      checkpoints.push({ id: sandbox.runJson('save').id, files: sandbox.takeSnapshot() })
      if (random() < 0.3) applyRandomMutation(sandbox.root, random)
      // An undo reproduces the complete earlier state only if nothing was edited in between.
      stacks.undo = []
      stacks.redo = []
      for (let count = random.below(6); count > 0; count--) {
        const before = sandbox.takeSnapshot()
        const subcommand = random.pick(['restore', 'restore', 'undo', 'redo'])
        if (subcommand === 'restore') {
          const target = random.pick(checkpoints)
          const outcome = sandbox.runJson('restore', target.id, '-y')
          assert.equal(outcome.status, 0, JSON.stringify(outcome))
          assert.deepEqual(sandbox.takeSnapshot(), target.files)
          if (outcome.changes.length > 0) Object.assign(stacks, { undo: [...stacks.undo, before], redo: [] })
        } else if (stacks[subcommand].length > 0) {
          sandbox.runSuccessfully(subcommand, '-y')
          assert.deepEqual(sandbox.takeSnapshot(), stacks[subcommand].pop())
          stacks[subcommand === 'undo' ? 'redo' : 'undo'].push(before)
        }
      }
      if (round % 10 === 9) sandbox.runSuccessfully('gc')
    }
    sandbox.assertGitFsckPasses()
    assert.equal(sandbox.runJson('doctor').healthy, true)
    for (const { id, files } of checkpoints) {
      sandbox.runSuccessfully('restore', id, '-y')
      assert.deepEqual(sandbox.takeSnapshot(), files)
    }
  })
}
