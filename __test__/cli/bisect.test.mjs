// bisect: its result, its working directory, and its effect on the files and the history.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'
import { listChangedPaths } from '../support/data.mjs'

test('bisect works from a directory that a middle turn created', (t) => {
  const sandbox = createSandbox(t, { state: 'good' })
  for (let turn = 1; turn <= 6; turn++) {
    const files = { 4: { 'pkg/new/file': 'x' }, 6: { state: 'bad' } }[turn] ?? { [`file-${turn}`]: 'x' }
    sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFiles(files))
  }
  const [cwd, before] = [sandbox.resolvePath('pkg/new'), sandbox.takeSnapshot()]
  const directory = fs.openSync(cwd)
  t.after(() => fs.closeSync(directory))
  const { stdout } = sandbox.runRewind(
    ['--json', 'bisect', '-y', '--', 'sh', '-c', 'grep -q good "$(pwd -P)/../../state"'],
    { cwd },
  )
  assert.equal(JSON.parse(stdout).checkpoint.label, 'turn 6')
  assert.deepEqual(sandbox.takeSnapshot(), before)
  assert.equal(fs.fstatSync(directory).ino, fs.statSync(cwd).ino)
})

test("bisect's checkouts don't affect later attribution", (t) => {
  const sandbox = createSandbox(t, { f: 'good\n' })
  sandbox.recordTurn('first', () => sandbox.writeFile('f', 'good too\n'))
  sandbox.recordTurn('second', () => sandbox.writeFile('f', 'bad\n'))
  const describeHistory = () => [
    sandbox.runJson('restore', '2', '--dry-run').changes,
    sandbox.runJson('revert', '2', '--dry-run').error,
  ]
  const expected = describeHistory()
  sandbox.runSuccessfully('bisect', '-y', '--', 'grep', '-q', 'good', 'f')
  assert.deepEqual(describeHistory(), expected)
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.equal(sandbox.readFile('f'), 'good too\n')
})

test('an edit after bisect is attributed to the user', (t) => {
  const sandbox = createSandbox(t, { f: 'good\n' })
  sandbox.recordTurn('break it', () => sandbox.writeFile('f', 'bad\n'))
  sandbox.runSuccessfully('bisect', '-y', '--', 'grep', '-q', 'good', 'f')
  sandbox.writeFile('f', 'mine\n')
  assert.match(sandbox.runJson('revert', '1', '-y').error.message, /\bby you\.$/)
})

test('bisect finds the first failing turn, and preserves the files and the undo stack', (t) => {
  const sandbox = createSandbox(t, { state: 'good' })
  for (let turn = 1; turn <= 7; turn++)
    sandbox.recordTurn(`turn ${turn}`, () =>
      sandbox.writeFiles({ [`f${turn}`]: 'x', state: turn < 5 ? 'good' : 'bad' }),
    )
  sandbox.runSuccessfully('revert', '1', '-y')
  const before = sandbox.takeSnapshot()
  const { checkpoint } = sandbox.runJson('bisect', '-y', '--', 'sh', '-c', 'touch litter; grep -q good state')
  assert.equal(checkpoint.label, 'turn 5')
  assert.deepEqual(sandbox.takeSnapshot(), before)
  assert.deepEqual(listChangedPaths(sandbox.runJson('undo', '-y')), ['f7'])
})

test('no other restore starts during a bisect, and a killed one can be undone', (t) => {
  const sandbox = createSandbox(t, { state: 'good' })
  for (const state of ['fine', 'bad']) sandbox.recordTurn(state, () => sandbox.writeFile('state', state))
  const interferingScript = `grep -q bad state && exit 1; '${sandbox.command[0]}' restore 2 -y 2> ../refusal; kill -9 $PPID`
  assert.equal(sandbox.runRewind(['bisect', '-y', '--', 'sh', '-c', interferingScript]).signal, 'SIGKILL')
  assert.match(sandbox.readFile('../refusal'), /\bbisect\b/)
  assert.equal(sandbox.readFile('state'), 'fine')
  assert.match(sandbox.runJson('list').warnings.join(), /interrupted/)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual([sandbox.readFile('state'), sandbox.runJson('status').canUndo], ['bad', false])
})

test("bisect doesn't modify a database that is in use", (t) => {
  const sandbox = createSandbox(t, { state: 'good', 'dev.db': 'one', 'dev.db-wal': '' })
  sandbox.recordTurn('break it', () => sandbox.writeFile('state', 'bad'))
  const { runs, warnings } = sandbox.runJson(
    'bisect',
    '-y',
    '--',
    'sh',
    '-c',
    'printf x >> dev.db-wal; grep -q good state',
  )
  assert.deepEqual([sandbox.readFile('dev.db-wal'), sandbox.readFile('state')], ['x'.repeat(runs), 'bad'])
  assert.match(warnings.join(), /dev\.db/)
})
