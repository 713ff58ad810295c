// Kills the migration to format 2 at each system call, and stores a large file on a nearly full disk.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { MIB } from '../support/data.mjs'
import { assertFileEquals, generateLargeContent, readFormatVersion } from '../support/large-files.mjs'
import { installStoreFixture, readRecords } from '../support/store.mjs'
import { createSandboxWithMount, getFreeBytes } from './mounts.mjs'
import { buildRewindCommand, createTmpfsSandbox, injectFaultAtEachSyscall, KILL_FAULT } from './strace.mjs'

test('a format 1 store opens whole after a migration that is killed at any system call', (t) => {
  const sandbox = createTmpfsSandbox(t, { 'a.txt': 'one\n' })
  installStoreFixture(sandbox, 'format-1')
  sandbox.runGit('init', '--quiet', '--template=')
  const listIds = () => sandbox.runJson('list', '--all').checkpoints.map((checkpoint) => checkpoint.id)
  const [originalIds, originalText] = [listIds(), sandbox.runSuccessfully('show', 'start:src/numbers.txt')]
  const formatStates = new Set()
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('save'), [KILL_FAULT], () => {
    const { format, migrating } = JSON.parse(fs.readFileSync(path.join(sandbox.store, 'rewind.json'), 'utf8'))
    formatStates.add(`${format} ${migrating}`)
    // A format 1 program must never find extra trees, which it would collect as garbage.
    if (format === 1) {
      assert.ok(readRecords(path.join(sandbox.store, 'history')).every((record) => !record.sources))
      assert.equal(sandbox.runGitInStore('rev-list', '--all', '--min-parents=1'), '')
    }
    assert.deepEqual(listIds().slice(-originalIds.length), originalIds)
    sandbox.runSuccessfully('save')
    assert.equal(readFormatVersion(sandbox.store), 2)
    assert.doesNotMatch(fs.readFileSync(path.join(sandbox.store, 'rewind.json'), 'utf8'), /migrating/)
    assert.equal(sandbox.runSuccessfully('show', 'start:src/numbers.txt'), originalText)
    sandbox.assertHealthy()
  })
  assert.deepEqual([...formatStates].sort(), ['1 2', '1 undefined', '2 2', '2 undefined'])
})

test('a large file that exceeds the free space leaves the disk reserve, and is reported', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=80m')
  sandbox.writeConfig({ maxTotalBytes: 1e12 })
  const content = generateLargeContent(1, 78 * MIB)
  sandbox.writeFiles({ 'a.txt': 'one', 'data.bin': content })
  const { error, warnings } = sandbox.runJson('save')
  assert.match(error?.message ?? warnings.join(), /disk|space/)
  assert.ok(getFreeBytes(sandbox.home) >= 4 * MIB)
  const { id } = sandbox.runJson('list').checkpoints[0]
  sandbox.writeFile('a.txt', 'two')
  sandbox.runJson('restore', id, '-y')
  assert.equal(sandbox.readFile('a.txt'), 'one')
  assertFileEquals(sandbox.resolvePath('data.bin'), content)
  sandbox.assertHealthy()
})
