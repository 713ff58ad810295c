// Git data under exact races and faults, on other file systems, and its cost in system calls.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { MIB } from '../support/data.mjs'
import {
  ADD_UNPUSHED_WORK,
  createRepositorySandbox,
  describeRepository,
  describeStoredRepository,
  initializeRepository,
  listVaultFiles,
  readGitTrees,
  runToolHook,
  saveGitTree,
} from '../support/git-data.mjs'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { StoreSandbox } from '../support/store.mjs'
import { waitUntil, waitUntilCacheable } from '../support/wait.mjs'
import { createSandboxWithMount, fillFileSystem, getFreeBytes } from './mounts.mjs'
import {
  backUpSandbox,
  buildRewindCommand,
  createTmpfsSandbox,
  injectFaultAtEachSyscall,
  KILL_FAULT,
  pauseAtSyscall,
  traceSyscalls,
} from './strace.mjs'

/** Commits `size` incompressible bytes as a pack, and leaves no large file in the work tree. */
function addLargePack(sandbox, size) {
  sandbox.writeFile('data', randomBytes(size))
  sandbox.runShell(
    'git -c core.compression=0 add data; git commit -qm data; git rm -q data; git commit -qm removal; git -c core.compression=0 gc -q',
  )
}

if (!process.env.REWIND_TEST_MOUNT_NAMESPACE) {
  test('Git data on other file systems, in a private mount namespace', async () => {
    const env = { ...process.env, REWIND_TEST_MOUNT_NAMESPACE: '1', NODE_TEST_CONTEXT: undefined }
    const child = spawn('unshare', ['-m', process.execPath, fileURLToPath(import.meta.url)], { env })
    let output = ''
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
    assert.equal((await once(child, 'close'))[0], 0, output)
  })

  test('a commit and a repack after any directory listing of a capture cause a retry', async (t) => {
    const sandbox = initializeRepository(createTmpfsSandbox(t))
    sandbox.runShell('git gc -q; git branch stable; git commit -q --allow-empty -m loose')
    const resetSandbox = backUpSandbox(sandbox)
    const command = buildRewindCommand('save')
    const { calls } = traceSyscalls(sandbox, command, { calls: ['getdents64'] })
    const listings = calls.filter(({ text }) => text.includes('/project/.git') && text.endsWith(' = 0'))
    assert.ok(listings.length > 10)
    for (const call of listings) {
      resetSandbox()
      const before = describeRepository(sandbox)
      const runGit = () => sandbox.runShell('git commit -q --allow-empty -m racing; git gc -q --prune=now')
      const { status, stdout, wasStopped } = await pauseAtSyscall(sandbox, command, call, runGit)
      assert.deepEqual([status, JSON.parse(stdout).warnings], [0, []])
      const actual = describeStoredRepository(sandbox, readGitTrees(sandbox)['.git'])
      assert.ok([before, describeRepository(sandbox)].includes(actual), `${call.text} ${wasStopped}\n${actual}`)
    }
  })

  test('an error or a kill at any write to the vault or its cache loses no checkpoint', (t) => {
    const sandbox = initializeRepository(createTmpfsSandbox(t))
    const expected = describeRepository(sandbox)
    const select = (calls) => calls.filter(({ text }) => /\/git-(objects|cache)/.test(text))
    const verifyResult = ({ status, stdout }, { fault }) => {
      if (fault !== KILL_FAULT) {
        assert.equal(status, 0)
        const tree = readGitTrees(sandbox)['.git']
        if (tree) assert.equal(describeStoredRepository(sandbox, tree), expected)
        else assert.match(JSON.parse(stdout).warnings.join(), /Git data in \.git isn't saved/)
      }
      const { id } = sandbox.runJson('save')
      sandbox.runShell(`rm -rf .git; ${EXECUTABLE_PATH} restore ${id} -y`)
      assert.equal(describeRepository(sandbox), expected)
    }
    injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('save'), ['error=EIO', KILL_FAULT], verifyResult, {
      select,
    })
  })

  test('a kill at any step of vault compaction loses no object', (t) => {
    const sandbox = initializeRepository(createTmpfsSandbox(t))
    addLargePack(sandbox, 64 << 10)
    sandbox.runShell('git tag -am tag lost; git gc -q')
    const [{ id }, expected] = [sandbox.runJson('save', '-m', 'before'), describeRepository(sandbox)]
    sandbox.runShell('git tag -d lost; git gc -q --prune=now')
    sandbox.runSuccessfully('save')
    const select = (calls) => calls.filter(({ name, text }) => text.includes('/git-objects') && name !== 'fsync')
    const verifyResult = () => {
      sandbox.runShell(`${EXECUTABLE_PATH} gc -y; rm -rf .git; ${EXECUTABLE_PATH} restore ${id} -y`)
      assert.equal(describeRepository(sandbox), expected)
    }
    injectFaultAtEachSyscall(t, sandbox, buildRewindCommand('gc', '-y'), [KILL_FAULT], verifyResult, { select })
  })

  test("an idle tool hook's system calls in .git don't grow with refs or objects, and read no file", (t) => {
    const sandbox = createRepositorySandbox(t)
    const traceIdleHook = () => {
      waitUntilCacheable(sandbox)
      runToolHook(sandbox)
      const input = sandbox.buildPayload('PostToolUse', { turn_id: 'turn', tool_name: 'Bash', tool_input: {} })
      const calls = ['openat', 'getdents64', 'newfstatat', 'statx', 'fstat', 'read']
      const { log } = traceSyscalls(sandbox, [EXECUTABLE_PATH, 'hook', 'codex'], { calls, input })
      return log.split('\n').filter((line) => line.includes('/project/.git'))
    }
    const addRefs = (first, last) =>
      sandbox.runShell(
        `for index in $(seq ${first} ${last}); do echo $index > file; git commit -qam $index; git branch group-$index/name; done`,
      )
    addRefs(1, 15)
    const lines = traceIdleHook()
    addRefs(16, 60)
    assert.equal(traceIdleHook().length, lines.length)
    assert.ok(lines.length < 45, lines.join('\n'))
    // The record names the branch and its commit.
    assert.deepEqual(
      lines.filter((line) => /getdents|read\(/.test(line) && !/HEAD>|heads\/main>/.test(line)),
      [],
    )
  })
} else {
  test('on one file system without reflinks, objects are hard links', (t) => {
    const sandbox = initializeRepository(createTmpfsSandbox(t))
    saveGitTree(sandbox)
    assert.deepEqual(
      listVaultFiles(sandbox).map((file) => fs.statSync(file).nlink),
      [2, 2, 2],
    )
  })

  test('on btrfs, objects are reflinks that cost no space and survive truncation', (t) => {
    const sandbox = new StoreSandbox()
    const inBase = { cwd: sandbox.base }
    t.after(() => {
      sandbox.runProgram(['umount', '--lazy', 'disk'], inBase)
      sandbox.removeDirectory()
    })
    sandbox.runShell('truncate -s 256M image; mkfs.btrfs image; mkdir disk; mount -o loop image disk', inBase)
    sandbox.runShell('btrfs subvolume create disk/project', inBase)
    sandbox.root = path.join(sandbox.base, 'disk/project')
    sandbox.env.REWIND_HOME = sandbox.rewindHome = path.join(sandbox.base, 'disk/rewind')
    addLargePack(initializeRepository(sandbox), 16 * MIB)
    sandbox.runShell(`${ADD_UNPUSHED_WORK}; sync -f .`)
    const [expected, freeBytes] = [describeRepository(sandbox), getFreeBytes(sandbox.root)]
    const tree = saveGitTree(sandbox)
    sandbox.runShell('sync -f .')
    assert.ok(freeBytes - getFreeBytes(sandbox.root) < 4 * MIB)
    sandbox.runShell('find .git/objects -type f -exec truncate -s 0 {} +')
    assert.equal(describeStoredRepository(sandbox, tree), expected)
  })

  test('on another file system, a hook leaves a large pack to the background, and reports that', async (t) => {
    const sandbox = initializeRepository(createSandboxWithMount(t, 'home', 'size=64m'))
    addLargePack(sandbox, 10 * MIB)
    assert.match(runToolHook(sandbox).systemMessage, /being saved in the background/)
    await waitUntil(() => listVaultFiles(sandbox).some((file) => file.endsWith('.pack')))
    await waitUntil(() => sandbox.runJson('status').pendingBytes === 0)
    assert.equal(describeStoredRepository(sandbox, readGitTrees(sandbox)['.git']), describeRepository(sandbox))
  })

  test("on another file system, objects that don't fit are reported, and copied once they do", (t) => {
    const sandbox = initializeRepository(createSandboxWithMount(t, 'home', 'size=64m'))
    addLargePack(sandbox, 10 * MIB)
    fillFileSystem(sandbox.home, 12 * MIB)
    const { id, warnings, status } = sandbox.runJson('save')
    assert.equal(status, 0)
    assert.match(warnings.join(), /Some Git objects in \.git aren't saved/)
    assert.ok(getFreeBytes(sandbox.home) > 10 * MIB)
    assert.ok(sandbox.runJson('status').pendingBytes > 10 * MIB)
    sandbox.runShell('mv .git ../hidden')
    assert.notEqual(sandbox.runRewind(['restore', id, '-y']).status, 0)
    sandbox.runShell('rm -rf .git; mv ../hidden .git; rm ../home/filler')
    assert.equal(describeStoredRepository(sandbox, saveGitTree(sandbox)), describeRepository(sandbox))
  })
}
