// Property test: through random renames, a revert gives the modelled result or reports a conflict and changes nothing.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox, createSeededRandom } from '../support/sandbox.mjs'

const SEED_COUNT = Number(process.env.SEED_COUNT ?? 4)
const TURN_COUNT = 7

for (let seed = 1; seed <= SEED_COUNT; seed++) {
  test(`a revert through random renames, seed ${seed}`, (t) => {
    const [sandbox, random] = [createSandbox(t), createSeededRandom(seed)]
    const files = ['a', 'b', 'c'].map((id) => ({ id, names: [[0, id]], edits: [] }))
    const getState = (file, isKept = () => true) => {
      const lines = Array.from({ length: 40 }, (_, index) => `${file.id} ${index}\n`)
      for (const turn of file.edits.filter(isKept)) lines[turn * 4] = `turn ${turn}\n`
      return [file.names.findLast(([turn]) => isKept(turn))[1], lines.join('')]
    }
    const writeFiles = () => {
      for (const name of fs.readdirSync(sandbox.root)) fs.rmSync(sandbox.resolvePath(name))
      for (const file of files) sandbox.writeFile(...getState(file))
    }
    writeFiles()
    for (let turn = 1; turn <= TURN_COUNT; turn++) {
      const [file, usedNames] = [random.pick(files), files.map((other) => getState(other)[0])]
      const operation = random.pick(['edit', 'edit', 'rename', 'both'])
      if (operation !== 'rename') file.edits.push(turn)
      if (operation !== 'edit')
        file.names.push([turn, random.pick([...'abcdef'].filter((name) => !usedNames.includes(name)))])
      sandbox.recordTurn(`turn ${turn}`, writeFiles)
    }
    const before = sandbox.takeSnapshot()
    for (let attempt = 0; attempt < 4; attempt++) {
      const turns = [...new Set(Array.from({ length: 1 + random.below(3) }, () => 1 + random.below(TURN_COUNT)))]
      const result = sandbox.runJson('revert', ...turns.map((turn) => `${TURN_COUNT + 1 - turn}`), '-y')
      const message = JSON.stringify({ turns, files, error: result.error?.message })
      if (result.status === 0) {
        const contents = fs.readdirSync(sandbox.root).map((name) => sandbox.readFile(name))
        const expected = files.map((file) => getState(file, (turn) => !turns.includes(turn))[1])
        assert.deepEqual(contents.sort(), expected.sort(), message)
        if (result.changes.length > 0) sandbox.runSuccessfully('undo', '-y')
      } else {
        assert.equal(result.error?.code, 'CONFLICT', message)
      }
      assert.deepEqual(sandbox.takeSnapshot(), before)
    }
  })
}

test('reverting a rename that a later turn took back deletes nothing', (t) => {
  const sandbox = createSandbox(t, { old: 'content\n' })
  sandbox.recordTurn('rename', () => sandbox.runShell('mv old new'))
  sandbox.recordTurn('rename back', () => sandbox.runShell('mv new old'))
  assert.deepEqual(sandbox.runJson('revert', '2', '-y').changes, [])
  assert.equal(sandbox.readFile('old'), 'content\n')
})
