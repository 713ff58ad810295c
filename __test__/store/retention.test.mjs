// Removal of data from a store: by automatic retention, by gc and by forget.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSeededRandom, snapshotDirectory } from '../support/sandbox.mjs'
import {
  createStoreSandbox,
  findFilesContainingSample,
  getDirectorySize,
  getPackIndexPath,
  listFilesRecursively,
  shiftTimestamps,
} from '../support/store.mjs'
import { generateRandomBytes, MIB } from '../support/data.mjs'

const submitPrompt = (sandbox, text) => sandbox.runHook('UserPromptSubmit', { prompt: text })
const listTurnLabelsDescending = (from, to) =>
  Array.from({ length: from - to + 1 }, (_, index) => `turn ${from - index}`)

function recordPrompts(sandbox, from, to) {
  for (let turn = from; turn <= to; turn++) {
    sandbox.writeFile('file', `before turn ${turn}`)
    submitPrompt(sandbox, `turn ${turn}`)
  }
}

test('expired turns are removed automatically, except for the newest 20 and labelled saves', (t) => {
  const [sandbox, oldContent] = [createStoreSandbox(t, { file: 'labelled' }), randomBytes(4000)]
  const labelled = sandbox.saveWithSnapshot('-m', 'release')
  sandbox.writeFile('file', oldContent)
  submitPrompt(sandbox, 'turn 1')
  recordPrompts(sandbox, 2, 25)
  shiftTimestamps(sandbox, 6)
  recordPrompts(sandbox, 26, 26)
  assert.equal(sandbox.listLabels().length, 27)
  shiftTimestamps(sandbox, 2)
  recordPrompts(sandbox, 27, 27)
  assert.deepEqual(sandbox.listLabels(), [...listTurnLabelsDescending(27, 8), 'release'])
  assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, oldContent), [])
  assert.equal(sandbox.runSuccessfully('show', '20:file'), 'before turn 8')
  sandbox.assertRestores(labelled)
  sandbox.assertGitFsckPasses()
})

test('maxRetainedTurns is enforced approximately by maintenance, and exactly by gc', (t) => {
  const sandbox = createStoreSandbox(t)
  sandbox.writeConfig({ maxRetainedTurns: 6 })
  recordPrompts(sandbox, 1, 32)
  assert.ok(sandbox.listLabels().length <= 11)
  sandbox.runSuccessfully('gc')
  // Turn 1 has the version from before any turn, which the agent may have overwritten.
  assert.deepEqual(sandbox.listLabels(), [...listTurnLabelsDescending(32, 27), 'turn 1'])
})

test('a restore can be undone for retentionDays, regardless of the other limits', (t) => {
  const sandbox = createStoreSandbox(t, { file: 'first' })
  sandbox.writeConfig({ maxRetainedTurns: 1, retentionBytes: 0 })
  const first = sandbox.saveWithSnapshot('-m', 'first')
  sandbox.writeFile('precious', 'only here')
  sandbox.assertRestores(first)
  recordPrompts(sandbox, 1, 6)
  shiftTimestamps(sandbox, 6)
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('precious'), 'only here')
  shiftTimestamps(sandbox, 8)
  recordPrompts(sandbox, 7, 7)
  assert.equal(sandbox.runJson('redo', '-y').error.code, 'NOTHING_TO_REDO')
})

test('5 MiB rewritten in each of 40 turns stays near a retentionBytes of 50 MiB, with one notice', (t) => {
  const sandbox = createStoreSandbox(t)
  sandbox.writeConfig({ retentionBytes: 50 * MIB, hookTimeoutSeconds: 100 })
  const [notices, contents] = [[], []]
  for (let turn = 1; turn <= 40; turn++) {
    contents.unshift(randomBytes(5 * MIB))
    sandbox.writeFile('data', contents[0])
    notices.push(submitPrompt(sandbox, `turn ${turn}`)?.systemMessage)
    assert.ok(getDirectorySize(sandbox.store) < 71 * MIB, `${getDirectorySize(sandbox.store)} bytes at turn ${turn}`)
  }
  assert.equal(notices.filter((notice) => /less than a day old/.test(notice)).length, 1)
  sandbox.runSuccessfully('restore', '9', '-y')
  assert.ok(fs.readFileSync(sandbox.resolvePath('data')).equals(contents[8]))
  assert.equal(sandbox.listLabels().length, 40)
  sandbox.runSuccessfully('restore', '40', '-y')
  assert.ok(fs.readFileSync(sandbox.resolvePath('data')).equals(contents[39]))
})

for (const config of [{ retentionBytes: MIB }, { maxRetainedTurns: 2 }]) {
  test(`${Object.keys(config)} keeps the only copy of deleted and overwritten files for retentionDays`, (t) => {
    const documents = Object.fromEntries([1, 2, 3, 4].map((index) => [`documents/${index}`, randomBytes(MIB)]))
    const sandbox = createStoreSandbox(t, { ...documents, draft: 'written by the user' })
    sandbox.writeConfig(config)
    const expected = sandbox.takeSnapshot()
    sandbox.recordTurn('destructive', [
      () => fs.rmSync(sandbox.resolvePath('documents'), { recursive: true }),
      () => sandbox.writeFile('draft', 'agent'),
    ])
    for (let turn = 1; turn <= 8; turn++)
      sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFile('draft', `agent ${turn}`))
    shiftTimestamps(sandbox, 6)
    sandbox.runSuccessfully('gc')
    const { number } = sandbox.runJson('list').checkpoints.find((row) => row.label === 'destructive')
    const exported = path.join(sandbox.base, 'exported')
    sandbox.runSuccessfully('export', `${number}`, exported)
    assert.deepEqual({ ...snapshotDirectory(exported), '.': expected['.'] }, expected)
    shiftTimestamps(sandbox, 2)
    sandbox.runSuccessfully('gc')
    assert.ok(getDirectorySize(sandbox.store) < MIB + 100_000)
  })
}

test('retentionBytes removes replaced large versions before turns, and a restore reports them', (t) => {
  const sandbox = createStoreSandbox(t)
  for (let turn = 1; turn <= 6; turn++)
    sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFiles({ data: randomBytes(400_000), source: `turn ${turn}` }))
  sandbox.writeConfig({ retentionBytes: 500_000 })
  const storeBefore = snapshotDirectory(sandbox.store)
  const countRemovals = ({ removedTurns, removedSteps, removedVersions }) => [
    removedTurns,
    removedSteps,
    removedVersions,
  ]
  assert.deepEqual(countRemovals(sandbox.runJson('gc', '--dry-run')), [0, 0, 3])
  assert.match(sandbox.runSuccessfully('gc', '--dry-run'), /would remove 0 turns, 0 steps and 3 large file versions/)
  assert.deepEqual(snapshotDirectory(sandbox.store), storeBefore)
  assert.deepEqual(countRemovals(sandbox.runJson('gc')), [0, 0, 3])
  assert.ok(getDirectorySize(sandbox.store) < 1_300_000)
  const currentData = sandbox.takeSnapshot().data
  const { status, stdout } = sandbox.runRewind(['restore', '5', '-y'])
  assert.deepEqual([status, sandbox.readFile('source'), sandbox.takeSnapshot().data], [3, 'turn 1', currentData])
  assert.match(stdout, /data/)
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
})

test('a turn whose large versions were removed still lists its change, and revert reports the path', (t) => {
  const sandbox = createStoreSandbox(t)
  for (let turn = 1; turn <= 6; turn++)
    sandbox.recordTurn(`turn ${turn}`, () => sandbox.writeFile('data', randomBytes(400_000)))
  sandbox.writeConfig({ retentionBytes: 500_000 })
  assert.equal(sandbox.runJson('gc').removedVersions, 3)
  assert.equal(sandbox.runJson('list', '--', 'data').checkpoints.length, 6)
  // Turn 4 lost both versions, and turn 3 only the earlier one.
  for (const selector of ['4', '3']) {
    const { status, stdout } = sandbox.runRewind(['revert', selector, '-y'])
    assert.equal(status, 3, stdout)
    assert.match(stdout, /data.*retention/)
  }
})

test('retentionBytes removes tool steps before turns', (t) => {
  const sandbox = createStoreSandbox(t)
  const writeRandomData = () => sandbox.writeFile('data', randomBytes(100_000))
  for (const turn of [1, 2, 3])
    sandbox.recordTurn(`turn ${turn}`, [writeRandomData, writeRandomData, writeRandomData, writeRandomData])
  sandbox.writeConfig({ retentionBytes: 350_000 })
  const { removedTurns, removedSteps } = sandbox.runJson('gc')
  assert.deepEqual([removedTurns, removedSteps > 0], [0, true])
  assert.equal(sandbox.runJson('restore', '3.2', '-y').error.code, 'UNPROTECTED')
  for (const selector of ['1.3', '2', '3']) sandbox.runSuccessfully('restore', selector, '-y')
  sandbox.assertHealthy()
})

test('gc --all removes the store of a deleted project only after expiry and confirmation', (t) => {
  const sandbox = createStoreSandbox(t, { file: 'first' })
  submitPrompt(sandbox, 'turn 1')
  const { store } = sandbox
  fs.rmSync(sandbox.root, { recursive: true })
  const runGcAll = (...flags) =>
    JSON.parse(sandbox.runRewind(['--json', 'gc', '--all', ...flags], { cwd: sandbox.base }).stdout).projects
  assert.match(runGcAll('-y')[0].warnings[0], /directory no longer exists/)
  fs.mkdirSync(sandbox.root)
  shiftTimestamps(sandbox, 8)
  fs.rmdirSync(sandbox.root)
  const storeBefore = snapshotDirectory(store)
  for (const flags of [[], ['--dry-run'], ['--dry-run', '-y']]) {
    const [{ erased, unconfirmed }] = runGcAll(...flags)
    assert.equal(erased, false)
    assert.match(unconfirmed[0], /no longer exists.*entire history \(turns: 1,/)
  }
  const unconfirmedRun = sandbox.runRewind(['gc', '--all'], { cwd: sandbox.base })
  assert.equal(unconfirmedRun.status, 2)
  assert.doesNotMatch(unconfirmedRun.stdout, /are kept/)
  assert.match(unconfirmedRun.stdout, /entire history[^]*no terminal.*-y/)
  assert.deepEqual(snapshotDirectory(store), storeBefore)
  assert.equal(runGcAll('-y')[0].erased, true)
  assert.deepEqual(fs.readdirSync(path.dirname(store)), [])
})

/** Stores versions of a secret in turns, in a restore's checkpoints, and as deltas of each other. */
function createProjectWithSecret(t) {
  const [sandbox, secret] = [createStoreSandbox(t, { file: 'first' }), generateRandomBytes(createSeededRandom(7), 6000)]
  const saves = [1, 2, 3].map((version) => {
    sandbox.recordTurn(`turn ${version}`, () =>
      sandbox.writeFiles({
        'keys/secret': Buffer.concat([secret, Buffer.from([version])]),
        file: `version ${version}`,
      }),
    )
    if (version === 2) sandbox.runSuccessfully('gc')
    return sandbox.saveWithSnapshot()
  })
  sandbox.assertRestores(saves[0])
  sandbox.runSuccessfully('undo', '-y')
  assert.notDeepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
  return { sandbox, secret, saves }
}

const STORE_STATES = {
  'in its normal state': () => {},
  'after stock git gc': (sandbox) => sandbox.runGitInStore('gc', '--quiet'),
  'with a damaged pack': (sandbox, secret) => {
    const pack = findFilesContainingSample(sandbox.store, secret)[0]
    fs.appendFileSync(pack, 'junk')
    assert.ok(fs.existsSync(getPackIndexPath(pack)))
  },
}

for (const [state, prepare] of Object.entries(STORE_STATES)) {
  test(`forget erases a path's bytes from a store ${state}, and ids keep resolving`, (t) => {
    const { sandbox, secret, saves } = createProjectWithSecret(t)
    prepare(sandbox, secret)
    sandbox.runSuccessfully('forget', 'keys/secret', '-y')
    sandbox.recordTurn('later', () => {})
    sandbox.runSuccessfully('restore', saves[0].id, '-y')
    assert.equal(sandbox.readFile('file'), 'version 1')
    sandbox.runSuccessfully('restore', '7', '-y')
    assert.deepEqual(
      [sandbox.readFile('file'), sandbox.takeSnapshot()['keys/secret']],
      ['first', saves[2].files['keys/secret']],
    )
    assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
    assert.match(sandbox.runJson('show', `${saves[1].id}:keys/secret`).error.message, /\bforget\b/)
    sandbox.assertHealthy()
    sandbox.assertGitFsckPasses()
  })
}

test('forget with no path removes the whole store, and changes no project file', (t) => {
  const { sandbox, saves } = createProjectWithSecret(t)
  sandbox.runSuccessfully('forget', '-y')
  assert.deepEqual(listFilesRecursively(path.join(sandbox.rewindHome, 'projects')), [])
  assert.deepEqual([sandbox.listLabels(), sandbox.takeSnapshot()], [[], saves[2].files])
})
