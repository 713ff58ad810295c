// bisect with a test that is newer than the history, a known good checkpoint, and skipped turns.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { openTestProject, recordApiTurn } from '../support/api.mjs'
import { createSandbox } from '../support/sandbox.mjs'

/** Turn n writes n to `state`. */
function createHistory(t, turnCount) {
  const sandbox = createSandbox(t, { state: '0' })
  for (let turn = 1; turn <= turnCount; turn++)
    sandbox.recordTurn(`write ${turn}`, () => sandbox.writeFile('state', `${turn}`))
  return sandbox
}

const runBisect = (sandbox, options, script) =>
  sandbox.runJson('bisect', '-y', ...options, '--', 'sh', '-c', `n=$(cat state); printf "$n " >> ../tested; ${script}`)

test('--keep preserves a new test in every checkout', (t) => {
  const sandbox = createHistory(t, 4)
  sandbox.writeFile('test/new.sh', '[ $(cat state) -lt 2 ]')
  const before = sandbox.takeSnapshot()
  assert.match(runBisect(sandbox, [], 'sh test/new.sh').error.hint, /--keep/)
  assert.match(runBisect(sandbox, ['--keep', 'missing'], 'false').error.message, /Can't keep missing/)
  assert.equal(runBisect(sandbox, ['--keep', 'test/new.sh'], 'sh test/new.sh').checkpoint.label, 'write 2')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('the search steps back by doubling distances, or starts at --good', (t) => {
  const sandbox = createHistory(t, 9)
  assert.equal(runBisect(sandbox, [], '[ $n -ge 5 -a $n -lt 7 ]').checkpoint.label, 'write 7')
  assert.equal(sandbox.readFile('../tested'), '9 8 7 5 6 ')
  for (const good of ['7', '8.end'])
    assert.equal(runBisect(sandbox, ['--good', good], '[ $n = 2 ]').checkpoint.label, 'write 3')
  assert.match(runBisect(sandbox, ['--good', '3'], '[ $n = 2 ]').error.message, /good checkpoint/)
})

test('exit code 125 skips a turn, and an ambiguous result says so', (t) => {
  const sandbox = createHistory(t, 6)
  const script = '[ $n = 4 ] && exit 125; [ $n -lt'
  const exact = runBisect(sandbox, [], `${script} 2 ]`)
  assert.deepEqual([exact.checkpoint.label, exact.warnings], ['write 2', []])
  const ambiguous = runBisect(sandbox, [], `${script} 4 ]`)
  assert.equal(ambiguous.checkpoint.label, 'write 5')
  assert.match(ambiguous.warnings.join(), /back to turn 3/)
})

test("the API's bisect takes good, keep and 'skip'", async (t) => {
  const { sandbox, project } = await openTestProject(t, { state: '0' })
  for (const turn of ['1', '2', '3', '4']) await recordApiTurn(project, turn, () => sandbox.writeFile('state', turn))
  sandbox.writeFile('limit', '4')
  const predicate = () =>
    sandbox.readFile('state') === '2' ? 'skip' : sandbox.readFile('state') < sandbox.readFile('limit')
  const { checkpoint } = await project.bisect(predicate, { good: 3, keep: ['limit'] })
  assert.equal(checkpoint.label, '4')
})

test('a failure that began between turns suggests no revert of a turn', (t) => {
  const sandbox = createHistory(t, 2)
  sandbox.writeFile('broken', '')
  sandbox.recordTurn('write 3', () => sandbox.writeFile('state', '3'))
  const output = sandbox.runSuccessfully('bisect', '-y', '--', 'test', '!', '-e', 'broken')
  assert.match(output, /outside the turn[^]*rewind list/)
  assert.doesNotMatch(output, /revert/)
})
