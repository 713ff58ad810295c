// Project identity and path spellings on real btrfs and exFAT images.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { findFilesContaining, StoreSandbox } from '../support/store.mjs'

/** A sandbox whose project is `disk/main`, on a new image of the file system `type`. */
function createImageSandbox(t, type) {
  const sandbox = new StoreSandbox()
  sandbox.runShell(`truncate -s 128M image; mkfs.${type} image; mkdir disk`, { cwd: sandbox.base })
  const device = sandbox.runShell('losetup --find --show image', { cwd: sandbox.base }).trim()
  t.after(() => {
    sandbox.runProgram(['sh', '-c', `umount alias; umount disk; losetup --detach ${device}`], { cwd: sandbox.base })
    sandbox.removeDirectory()
  })
  const mountScripts = {
    btrfs: `mount ${device} disk; btrfs subvolume create disk/main`,
    exfat: `mount.exfat-fuse ${device} disk; mkdir disk/main`,
  }
  sandbox.runShell(mountScripts[type], { cwd: sandbox.base })
  sandbox.root = path.join(sandbox.base, 'disk/main')
  return sandbox
}

if (!process.env.REWIND_TEST_MOUNT_NAMESPACE) {
  test('file system tests, in a private mount namespace', async () => {
    const env = { ...process.env, REWIND_TEST_MOUNT_NAMESPACE: '1', NODE_TEST_CONTEXT: undefined }
    const child = spawn('unshare', ['-m', process.execPath, fileURLToPath(import.meta.url)], { env })
    let output = ''
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
    assert.equal((await once(child, 'close'))[0], 0, output)
  })
} else {
  test('a btrfs snapshot has its own history; a bind mount and a rename share the original', (t) => {
    const sandbox = createImageSandbox(t, 'btrfs')
    sandbox.writeFile('file', 'main')
    sandbox.runSuccessfully('save', '-m', 'main')
    sandbox.runShell('btrfs subvolume snapshot disk/main disk/copy; mkdir alias; mount --bind disk/main alias', {
      cwd: sandbox.base,
    })
    const runIn = (directory, ...args) =>
      JSON.parse(sandbox.runRewind(['--json', ...args], { cwd: path.join(sandbox.base, directory) }).stdout)
    const listLabels = (directory) => runIn(directory, 'list').checkpoints.map((row) => row.label)
    assert.deepEqual(listLabels('disk/copy'), [])
    runIn('disk/copy', 'forget', '-y')
    runIn('disk/copy', 'save', '-m', 'copy')
    assert.deepEqual(['disk/main', 'alias', 'disk/copy'].map(listLabels), [['main'], ['main'], ['copy']])
    sandbox.runShell('umount alias; mv disk/main disk/renamed', { cwd: sandbox.base })
    assert.deepEqual(['disk/renamed', 'disk/copy'].map(listLabels), [['main'], ['copy']])
  })

  test('forget erases every case variant of a path on a case-insensitive file system', (t) => {
    const sandbox = createImageSandbox(t, 'exfat')
    sandbox.writeFiles({
      'Keys/SECRÉTS.txt': 'first-secret-value',
      'Deleted.txt': 'deleted-secret-value',
      other: 'retained-value',
    })
    sandbox.runSuccessfully('save')
    sandbox.runShell('rm Keys/* Deleted.txt')
    sandbox.writeFile('Keys/Secréts.txt', 'second-secret-value')
    sandbox.runSuccessfully('save')
    assert.deepEqual(sandbox.runJson('forget', 'keys/secréts.txt', 'deleted.txt', '-y').warnings, [])
    sandbox.writeFiles({ 'Keys/Secréts.txt': 'third-secret-value', 'DELETED.TXT': 'recreated-secret-value' })
    sandbox.runSuccessfully('save')
    assert.deepEqual(findFilesContaining(sandbox.rewindHome, 'secret-value'), [])
    assert.notDeepEqual(findFilesContaining(sandbox.rewindHome, 'retained-value'), [])
    sandbox.runSuccessfully('forget', '--resume', 'Deleted.txt')
    sandbox.runSuccessfully('save')
    assert.equal(sandbox.runSuccessfully('show', '1:DELETED.TXT'), 'recreated-secret-value')
  })

  test('restore, edit tools and capsules accept a path in another case on a case-insensitive file system', (t) => {
    const sandbox = createImageSandbox(t, 'exfat')
    sandbox.writeFile('Docs/README.md', 'first\n')
    sandbox.runShell('git init -q; git add .')
    sandbox.runHook('UserPromptSubmit', { prompt: 'edit' })
    const command = '*** Begin Patch\n*** Update File: docs/readme.md\n*** End Patch'
    const call = { tool_name: 'apply_patch', tool_input: { command }, tool_use_id: 'call' }
    sandbox.runHook('PreToolUse', call)
    // FUSE caches attributes per spelling, so a write through the other one would stay invisible for a second.
    sandbox.writeFile('Docs/README.md', 'second\n')
    sandbox.runHook('PostToolUse', call)
    sandbox.runHook('Stop')
    for (const args of [
      ['revert', '1', '-y'],
      ['restore', '1', '-y', '--', 'docs/readme.md'],
    ]) {
      sandbox.runSuccessfully(...args)
      assert.equal(sandbox.readFile('Docs/README.md'), 'first\n')
      sandbox.runSuccessfully('undo', '-y')
    }
    sandbox.runSuccessfully('run', '--', 'rm', 'Docs/README.md')
    assert.equal(sandbox.runSuccessfully('show', '1:docs/readme.md'), 'second\n')
    sandbox.runSuccessfully('restore', '1', '-y', '--', 'docs/readme.md')
    assert.deepEqual(fs.readdirSync(sandbox.resolvePath('Docs')), ['README.md'])
    sandbox.runShell('mv Docs/README.md Docs/moved; mv Docs/moved Docs/Readme.md')
    sandbox.runSuccessfully('capsule', 'restore', sandbox.runJson('capsule', 'save').name, '-y')
    assert.deepEqual(
      [fs.readdirSync(sandbox.resolvePath('Docs')), sandbox.readFile('Docs/Readme.md')],
      [['Readme.md'], 'first\n'],
    )
  })
}
