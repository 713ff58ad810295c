// The limits on stored bulk data: maxBulkBytes in one project, and maxTotalBytes across projects.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { MIB } from '../support/data.mjs'
import { assertFileEquals, generateLargeContent } from '../support/large-files.mjs'
import { createStoreSandbox, findFilesContainingSample, getDirectorySize, shiftTimestamps } from '../support/store.mjs'

const listStoredSeeds = (sandbox, seeds) =>
  seeds.filter((seed) => findFilesContainingSample(sandbox.rewindHome, generateLargeContent(seed)).length > 0)

/** Records a turn as one command, which waits until its bulk data is stored. */
function runAgentCommand(sandbox, script, seed) {
  if (seed) fs.writeFileSync(path.join(sandbox.base, 'input'), generateLargeContent(seed))
  sandbox.runSuccessfully('run', '--', 'sh', '-ec', script)
}

const overwriteAsAgent = (sandbox, seed) => runAgentCommand(sandbox, 'cat ../input > data.bin', seed)

test("bulk data doesn't count against retentionBytes", (t) => {
  const sandbox = createStoreSandbox(t)
  sandbox.writeConfig({ retentionBytes: MIB })
  for (const seed of [1, 2, 3]) overwriteAsAgent(sandbox, seed)
  const { removedVersions, removedTurns } = sandbox.runJson('gc')
  assert.deepEqual([removedVersions, removedTurns, listStoredSeeds(sandbox, [1, 2, 3])], [0, 0, [1, 2, 3]])
})

test("maxBulkBytes evicts an agent's versions, and the user's original only after retentionDays", (t) => {
  const sandbox = createStoreSandbox(t, { 'data.bin': generateLargeContent(1) })
  sandbox.writeConfig({ maxBulkBytes: 20 * MIB })
  for (const seed of [2, 3]) overwriteAsAgent(sandbox, seed)
  runAgentCommand(sandbox, 'true')
  sandbox.runSuccessfully('gc')
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2, 3]), [1, 3])
  sandbox.runSuccessfully('export', '3', '../exported')
  assertFileEquals(path.join(sandbox.base, 'exported/data.bin'), generateLargeContent(1))
  const { status, left } = sandbox.runJson('restore', '2', '-y')
  assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['data.bin']])
  assertFileEquals(sandbox.resolvePath('data.bin'), generateLargeContent(3))

  shiftTimestamps(sandbox, 8)
  assert.equal(sandbox.runJson('gc', '--dry-run').removedVersions, 1)
  assert.equal(sandbox.runJson('gc').removedVersions, 1)
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2, 3]), [3])
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
})

test("the last version of a user's deleted file survives maxBulkBytes and maxRetainedTurns", (t) => {
  const sandbox = createStoreSandbox(t, { 'video.bin': generateLargeContent(1) })
  sandbox.writeConfig({ maxBulkBytes: 20 * MIB, maxRetainedTurns: 1 })
  runAgentCommand(sandbox, 'rm video.bin')
  for (const seed of [2, 3]) overwriteAsAgent(sandbox, seed)
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('restore', sandbox.runJson('list').checkpoints.at(-1).id, '-y', '--', 'video.bin')
  assertFileEquals(sandbox.resolvePath('video.bin'), generateLargeContent(1))
})

test('a replaced version is evicted before the older last version of a deleted file', (t) => {
  const sandbox = createStoreSandbox(t)
  runAgentCommand(sandbox, 'cat ../input > deleted.bin', 1)
  runAgentCommand(sandbox, 'rm deleted.bin')
  for (const seed of [2, 3]) overwriteAsAgent(sandbox, seed)
  runAgentCommand(sandbox, 'true')
  sandbox.writeConfig({ maxBulkBytes: 40 * MIB })
  assert.match(sandbox.runJson('gc').warnings.join(), /maxBulkBytes/)
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2, 3]), [1, 3])
})

/** Creates a project beside the sandbox's own, and saves it with one large file. */
function saveOtherProject(sandbox, name, seed) {
  const root = path.join(sandbox.base, name)
  fs.mkdirSync(root)
  fs.writeFileSync(path.join(root, 'data.bin'), generateLargeContent(seed))
  sandbox.runSuccessfully('-C', root, 'save')
  return root
}

test('maxTotalBytes evicts the bulk data of the least recently used project, without a manual gc', (t) => {
  const sandbox = createStoreSandbox(t)
  sandbox.writeConfig({ maxTotalBytes: 40 * MIB })
  const oldestRoot = saveOtherProject(sandbox, 'oldest', 1)
  saveOtherProject(sandbox, 'newer', 2)
  saveOtherProject(sandbox, 'newest', 3)
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2, 3]), [2, 3])
  assert.ok(getDirectorySize(sandbox.rewindHome) <= 40 * MIB)
  assert.equal(sandbox.runJson('-C', oldestRoot, 'doctor').healthy, true)

  assert.match(sandbox.runJson('-C', oldestRoot, 'save').warnings.join(), /oldest to keep all stores under/)
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2, 3]), [1, 3])
})

test('maxTotalBytes never evicts a file that its project no longer has, and reports the excess', (t) => {
  const sandbox = createStoreSandbox(t)
  fs.rmSync(saveOtherProject(sandbox, 'deleted', 1), { recursive: true })
  fs.writeFileSync(path.join(saveOtherProject(sandbox, 'overwritten', 2), 'data.bin'), generateLargeContent(9))
  sandbox.writeConfig({ maxTotalBytes: 20 * MIB })
  const root = saveOtherProject(sandbox, 'active', 3)
  assert.deepEqual(listStoredSeeds(sandbox, [1, 2]), [1, 2])
  assert.match(sandbox.runJson('-C', root, 'save').warnings.join(), /over maxTotalBytes \(20 MiB\)/)
})

test("maxTotalBytes evicts an inactive project's old versions of ordinary files, and keeps the original", (t) => {
  const versions = [1, 2, 3, 4, 5, 6].map((seed) => generateLargeContent(seed).subarray(0, 2 * MIB))
  const sandbox = createStoreSandbox(t, { 'data.bin': versions[0] })
  for (const version of versions.slice(1)) {
    fs.writeFileSync(path.join(sandbox.base, 'input'), version)
    runAgentCommand(sandbox, 'cat ../input > data.bin')
  }
  sandbox.writeConfig({ maxTotalBytes: 7 * MIB })
  fs.mkdirSync(path.join(sandbox.base, 'active'))
  sandbox.runSuccessfully('-C', '../active', 'save')
  sandbox.runSuccessfully('-C', '../active', 'gc')
  assert.ok(getDirectorySize(sandbox.rewindHome) <= 7 * MIB)
  for (const version of [versions[0], versions[5]])
    assert.notDeepEqual(findFilesContainingSample(sandbox.rewindHome, version), [])
  assert.match(sandbox.runJson('save').warnings.join(), /Older file versions.*under maxTotalBytes/)
  sandbox.assertHealthy()
})

test('gc retains the bulk data of a session start, which no record references yet', (t) => {
  const sandbox = createStoreSandbox(t, { 'data.bin': generateLargeContent(1) })
  sandbox.runHook('SessionStart')
  sandbox.runProgram([
    'perl',
    '-e',
    'open(my $lock, "<", $ARGV[0]) or exit; flock($lock, 1)',
    `${sandbox.store}/bulk.lock`,
  ])
  sandbox.runSuccessfully('gc')
  assert.deepEqual(listStoredSeeds(sandbox, [1]), [1])
})
