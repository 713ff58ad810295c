// Chunked content: deduplication, stock Git, damage and erasure.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { MIB } from '../support/data.mjs'
import { assertFileEquals, generateLargeContent, LARGE_FILE_BYTES, readFormatVersion } from '../support/large-files.mjs'
import {
  corruptStoredContent,
  createStoreSandbox,
  findFilesContainingSample,
  getDirectorySize,
} from '../support/store.mjs'

const saveCheckpoint = (sandbox) => sandbox.runJson('save').id

test('an insertion adds under 2 MiB, and both versions are restored exactly after gc and git gc', (t) => {
  const original = generateLargeContent(1, 40 * MIB)
  const shifted = Buffer.concat([Buffer.from('x'), original])
  const sandbox = createStoreSandbox(t)
  sandbox.writeFile('media/video.bin', original, 0o750)
  const originalId = saveCheckpoint(sandbox)
  const initialBytes = getDirectorySize(sandbox.store)
  assert.ok(initialBytes > 40 * MIB && initialBytes < 41 * MIB, `the store has ${initialBytes} bytes`)
  sandbox.writeFile('media/video.bin', shifted, 0o600)
  const shiftedId = saveCheckpoint(sandbox)
  assert.ok(getDirectorySize(sandbox.store) - initialBytes < 2 * MIB)

  sandbox.runSuccessfully('gc')
  sandbox.assertGitFsckPasses()
  sandbox.runGitInStore('gc', '--quiet', '--prune=now')
  const file = sandbox.resolvePath('media/video.bin')
  for (const [id, expected, mode] of [
    [originalId, original, 0o750],
    [shiftedId, shifted, 0o600],
  ]) {
    fs.truncateSync(file)
    sandbox.runSuccessfully('restore', id, '-y')
    assertFileEquals(file, expected)
    assert.equal(fs.statSync(file).mode & 0o777, mode)
  }
  assert.deepEqual(sandbox.runJson('restore', shiftedId, '--dry-run').changes, [])
  sandbox.assertHealthy()
})

test("a restore's backup of a large file upgrades the format, and undo brings it back", (t) => {
  const [sandbox, content] = [createStoreSandbox(t, { 'data.bin': 'small' }), generateLargeContent(1)]
  sandbox.writeConfig({ maxFileBytes: MIB })
  const id = saveCheckpoint(sandbox)
  assert.equal(readFormatVersion(sandbox.store), 1)
  sandbox.writeFile('data.bin', content)
  sandbox.runSuccessfully('restore', id, '-y')
  assert.deepEqual([sandbox.readFile('data.bin'), readFormatVersion(sandbox.store)], ['small', 2])
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('undo', '-y')
  assertFileEquals(sandbox.resolvePath('data.bin'), content)
  sandbox.assertGitFsckPasses()
})

test('doctor finds a corrupt chunk, and repairs it from the file in the project', (t) => {
  const content = generateLargeContent(1)
  const sandbox = createStoreSandbox(t, { 'data.bin': content })
  const id = saveCheckpoint(sandbox)
  corruptStoredContent(sandbox, content)
  const report = sandbox.runJson('doctor')
  assert.deepEqual([report.healthy, report.affected.map((checkpoint) => checkpoint.id)], [false, [id]])
  const repaired = sandbox.runJson('doctor', '--repair')
  assert.deepEqual([repaired.healthy, repaired.affected], [true, []])
  fs.rmSync(sandbox.resolvePath('data.bin'))
  sandbox.runSuccessfully('restore', id, '-y')
  assertFileEquals(sandbox.resolvePath('data.bin'), content)
})

test('a file with a corrupt chunk is never restored, and after a repair it is reported as lost', (t) => {
  const content = generateLargeContent(1)
  const sandbox = createStoreSandbox(t, { 'data.bin': content })
  const id = saveCheckpoint(sandbox)
  sandbox.writeFile('data.bin', 'truncated')
  corruptStoredContent(sandbox, content)
  assert.notEqual(sandbox.runJson('restore', id, '-y').status, 0)
  assert.equal(sandbox.runJson('doctor', '--repair').healthy, true)
  const { status, left } = sandbox.runJson('restore', id, '-y')
  assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['data.bin']])
  assert.deepEqual(sandbox.takeSnapshot()['data.bin'].split(' ').at(-1), 'truncated')
  sandbox.assertGitFsckPasses()
})

test('forget erases every chunk of a large file, and keeps other bulk data', (t) => {
  const [secret, other] = [generateLargeContent(1), generateLargeContent(2)]
  const sandbox = createStoreSandbox(t, { 'secret.bin': secret, 'other.bin': other })
  const id = saveCheckpoint(sandbox)
  assert.deepEqual(sandbox.runJson('forget', 'secret.bin', '-y').warnings, [])
  assert.equal(fs.existsSync(path.join(sandbox.store, 'bulk-cache')), false)
  saveCheckpoint(sandbox)
  assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
  assert.ok(getDirectorySize(sandbox.store) < LARGE_FILE_BYTES + 64 * 1024)
  fs.rmSync(sandbox.resolvePath('other.bin'))
  sandbox.runSuccessfully('restore', id, '-y')
  assertFileEquals(sandbox.resolvePath('other.bin'), other)
  assertFileEquals(sandbox.resolvePath('secret.bin'), secret)
  sandbox.assertHealthy()
})
