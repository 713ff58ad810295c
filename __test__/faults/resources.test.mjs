// Full disks, memory limits, very large projects and unprivileged users.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { findFilesContainingSample, getDirectorySize } from '../support/store.mjs'
import { createTmpfsSandbox, SINGLE_CORE_PREFIX } from './strace.mjs'
import { MIB } from '../support/data.mjs'
import { createSandboxWithMount, fillFileSystem, getFreeBytes } from './mounts.mjs'

test('checkpoints pause with a warning at the 5% disk reserve, and resume once space is freed', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=20m')
  // By default, maxTotalBytes evicts turns before the disk fills.
  sandbox.writeConfig({ maxTotalBytes: 1e12 })
  sandbox.writeFile('data', 'small')
  const first = sandbox.saveWithSnapshot()
  const notices = []
  for (let turn = 0; turn < 12; turn++) {
    sandbox.writeFile('data', randomBytes(2 * MIB))
    notices.push(sandbox.runHook('UserPromptSubmit', { prompt: `turn ${turn}` })?.systemMessage)
    assert.ok(getFreeBytes(sandbox.home) > MIB - 100_000)
  }
  assert.equal(notices.filter((notice) => /not protected.*disk/.test(notice)).length, 1)
  assert.equal(sandbox.runJson('list').checkpoints[0].protected, false)
  assert.equal(sandbox.runJson('save').error.code, 'DISK_FULL')
  sandbox.writeConfig({ maxRetainedTurns: 6, maxTotalBytes: 1e12 })
  sandbox.runSuccessfully('gc', '--all')
  const last = sandbox.saveWithSnapshot()
  assert.equal(sandbox.runJson('restore', first.id, '-y').error.code, 'NOT_FOUND')
  sandbox.writeFile('data', 'later')
  sandbox.assertRestores(last)
})

test("when the store's disk is full, a restore changes no file and existing checkpoints stay intact", (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=4m')
  sandbox.writeFile('data', 'first')
  const first = sandbox.saveWithSnapshot()
  sandbox.writeFile('data', randomBytes(100_000))
  const files = sandbox.takeSnapshot()
  fillFileSystem(sandbox.home, 0)
  for (const args of [['save'], ['restore', first.id, '-y']])
    assert.equal(sandbox.runJson(...args).error.code, 'DISK_FULL')
  sandbox.runRewind(['gc'])
  assert.deepEqual(sandbox.takeSnapshot(), files)
  sandbox.assertHealthy()
  fs.rmSync(path.join(sandbox.home, 'filler'))
  sandbox.assertRestores(first)
})

test("when the project's disk is full, a restore changes no file and leaves no staging file", (t) => {
  const sandbox = createSandboxWithMount(t, 'project', 'size=4m')
  sandbox.writeFiles({ a: 'first', 'directory/large': randomBytes(2 * MIB) })
  const first = sandbox.saveWithSnapshot()
  sandbox.runShell('rm -r directory; echo second > a')
  fillFileSystem(sandbox.root, MIB)
  const files = sandbox.takeSnapshot()
  const { status, error } = sandbox.runJson('restore', first.id, '-y')
  assert.deepEqual([status, error.code], [1, 'DISK_FULL'])
  assert.deepEqual(sandbox.takeSnapshot(), files)
  fs.rmSync(sandbox.resolvePath('filler'))
  sandbox.assertRestores(first)
})

test('gc and forget free space on a disk too small for a second copy of the store', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=8m')
  // Small enough that maintenance does not merge the packs first.
  const fileSize = MIB / 8
  const secret = randomBytes(4000)
  const saves = Array.from({ length: 10 }, (_, version) => {
    sandbox.writeFiles({ [`kept-${version}`]: randomBytes(fileSize), scratch: randomBytes(fileSize), secret })
    return sandbox.saveWithSnapshot()
  })
  fillFileSystem(sandbox.home, 3 * fileSize)
  sandbox.writeConfig({ maxRetainedTurns: 2 })
  sandbox.runSuccessfully('gc')
  assert.ok(getDirectorySize(sandbox.store) < 13 * fileSize)
  fs.rmSync(path.join(sandbox.home, 'filler'))
  fillFileSystem(sandbox.home, fileSize)
  assert.equal(sandbox.runJson('forget', 'secret', '-y').error.code, 'DISK_FULL')
  fs.rmSync(path.join(sandbox.home, 'filler'))
  sandbox.runSuccessfully('forget', 'secret', '-y')
  assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, secret), [])
  sandbox.assertRestores(saves[8])
})

test('a replaced file that is open for writing is kept in the project when the store is on another file system', (t) => {
  const sandbox = createSandboxWithMount(t, 'project', 'size=4m')
  sandbox.writeFile('server.txt', 'first\n')
  const first = sandbox.saveWithSnapshot()
  const descriptor = fs.openSync(sandbox.resolvePath('server.txt'), 'a')
  fs.writeSync(descriptor, 'second\n')
  const { warnings } = sandbox.runJson('restore', first.id, '-y')
  fs.writeSync(descriptor, 'third\n')
  fs.closeSync(descriptor)
  assert.equal(sandbox.readFile('server.txt'), 'first\n')
  const keptName = fs.readdirSync(sandbox.root).find((name) => name !== 'server.txt')
  assert.ok(warnings[0].includes(keptName), warnings[0])
  assert.equal(sandbox.readFile(keptName), 'first\nsecond\nthird\n')
})

/** Limits the heap size and the CPU time, which unlike elapsed time doesn't depend on the machine's load. */
const buildLimitedCommand = (mebibytes, seconds) => [
  ...SINGLE_CORE_PREFIX,
  'prlimit',
  `--data=${mebibytes * MIB}`,
  `--cpu=${seconds}`,
  EXECUTABLE_PATH,
]

test('more than 1,000,000 files are rejected in bounded CPU time and memory, before any is stored', (t) => {
  const sandbox = createSandboxWithMount(t, 'project', 'nr_inodes=0')
  sandbox.runShell(
    'mkdir -p many/0; cd many/0; seq 1000 | xargs touch; cd ..; for n in $(seq 1000); do cp -al 0 $n; done',
  )
  sandbox.command = buildLimitedCommand(64, 40)
  const { error } = sandbox.runJson('save')
  assert.deepEqual([error.code, /1,?000,?000.*many\//.test(error.message)], ['LIMIT', true])
  assert.ok(getDirectorySize(sandbox.store) < 10_000)
  sandbox.writeFile('.rewindignore', 'many/\n')
  assert.equal(sandbox.runJson('save').files, 1)
})

test('a directory depth of 256 is restored, and 257 is rejected', (t) => {
  const sandbox = createTmpfsSandbox(t, { [`${'d/'.repeat(256)}file`]: 'deep' })
  sandbox.command = buildLimitedCommand(64, 10)
  const deep = sandbox.saveWithSnapshot()
  sandbox.runShell('rm -r d')
  sandbox.assertRestores(deep)
  sandbox.runSuccessfully('undo', '-y')
  sandbox.runSuccessfully('gc')
  sandbox.assertHealthy()
  sandbox.writeFile(`${'d/'.repeat(257)}file`, 'deeper')
  const { error } = sandbox.runJson('save')
  assert.equal(error.code, 'LIMIT')
  assert.match(error.message, /\b256\b/)
})

test('an oversize file that a restore must save is streamed to and from the store', (t) => {
  const sandbox = createSandboxWithMount(t, 'project', 'size=400m')
  sandbox.writeFile('data', 'small')
  const first = sandbox.saveWithSnapshot()
  sandbox.runShell('head -c 100M /dev/urandom > data; truncate -s 200M data')
  const checksum = sandbox.runShell('cksum data')
  sandbox.command = buildLimitedCommand(160, 100)
  sandbox.assertRestores(first)
  sandbox.runSuccessfully('gc')
  sandbox.assertHealthy()
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.runShell('cksum data'), checksum)
})

/** Commands in this sandbox run as nobody. `runShellAndChown` runs a script as root, then gives nobody all files. */
function createUnprivilegedSandbox(t, files) {
  const sandbox = createTmpfsSandbox(t, files)
  const copy = path.join(sandbox.base, 'rewind')
  fs.copyFileSync(EXECUTABLE_PATH, copy)
  sandbox.command = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups', copy]
  const runShellAndChown = (script) => sandbox.runShell(`${script}; chown -Rh 65534:65534 ${sandbox.base}`)
  runShellAndChown(':')
  return { sandbox, runShellAndChown }
}

test('an unprivileged owner can restore, remove and recreate read-only files and directories', (t) => {
  const { sandbox, runShellAndChown } = createUnprivilegedSandbox(t, {
    'locked/file': 'old',
    'locked/inner/file': 'old',
    'locked/gone/file': 'old',
  })
  runShellAndChown('chmod -R a-w .')
  const first = sandbox.saveWithSnapshot()
  runShellAndChown(
    'echo new > locked/file; rm -r locked/gone; mkdir -p locked/inner/new/deep; echo new > locked/inner/new/deep/file; chmod -R a-w .',
  )
  const second = sandbox.takeSnapshot()
  sandbox.assertRestores(first)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), second)
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('forget', '-y')
})

test('unreadable paths are reported, and are neither deleted nor overwritten', (t) => {
  const { sandbox, runShellAndChown } = createUnprivilegedSandbox(t, {
    plain: 'old',
    shut: 'old',
    'closed/file': 'old',
    'unsearchable/file': 'old',
  })
  const first = sandbox.saveWithSnapshot()
  runShellAndChown(
    'for name in plain shut added closed/file unsearchable/file; do echo new > $name; done; chmod 0 shut added closed; chmod 444 unsearchable',
  )
  assert.deepEqual(
    sandbox.runJson('save').skipped.map((skip) => skip.path),
    ['added', 'closed', 'shut', 'unsearchable'],
  )
  const { status, left } = sandbox.runJson('restore', first.id, '-y')
  assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['added', 'closed', 'shut', 'unsearchable']])
  assert.deepEqual(
    ['plain', 'shut', 'added', 'closed/file', 'unsearchable/file'].map((name) => sandbox.readFile(name).trim()),
    ['old', 'new', 'new', 'new', 'new'],
  )
})

test("a restore skips and reports files in another user's directory, and restores the rest", (t) => {
  const { sandbox, runShellAndChown } = createUnprivilegedSandbox(t, { mine: 'old', 'theirs/file': 'old' })
  const first = sandbox.saveWithSnapshot()
  runShellAndChown('echo new > mine; echo new > added')
  sandbox.runShell('echo added > theirs/added; chown -R root theirs')
  const { status, left } = sandbox.runJson('restore', first.id, '-y')
  assert.deepEqual([status, left.map((entry) => entry.path)], [3, ['theirs/added']])
  assert.deepEqual(
    [sandbox.readFile('mine'), sandbox.hasPath('added'), sandbox.readFile('theirs/added')],
    ['old', false, 'added\n'],
  )
})

test('a restore by root preserves file ownership', (t) => {
  const { sandbox, runShellAndChown } = createUnprivilegedSandbox(t, { edited: 'old', 'directory/file': 'old' })
  const first = sandbox.saveWithSnapshot()
  runShellAndChown('echo new > edited; rm -r directory')
  sandbox.command = [EXECUTABLE_PATH]
  sandbox.assertRestores(first)
  assert.equal(sandbox.runShell('find . -user root'), '')
})

test('list, diff, show and status work on a read-only store', (t) => {
  const sandbox = createSandboxWithMount(t, 'home', 'size=4m')
  sandbox.writeFile('file', 'old\n')
  sandbox.saveWithSnapshot()
  sandbox.writeFile('file', 'new\n')
  sandbox.runShell(`mount -o remount,ro ${sandbox.home}`)
  assert.equal(sandbox.runJson('list').checkpoints[0].changed, 1)
  assert.match(sandbox.runSuccessfully('diff', '1'), /-new\n\+old/)
  assert.equal(sandbox.runSuccessfully('show', '1:file'), 'old\n')
  sandbox.runSuccessfully('status')
  sandbox.assertHealthy()
  assert.match(sandbox.runJson('restore', '1', '-y').error.hint, /writable/)
})

test('with an unwritable store, only the first turn warns, and no turn resolves to an older checkpoint', (t) => {
  const { sandbox, runShellAndChown } = createUnprivilegedSandbox(t, { file: 'first' })
  const submitPrompt = (text) =>
    sandbox.runRewind(['hook', 'codex'], { input: sandbox.buildPayload('UserPromptSubmit', { prompt: text }) })
  assert.equal(submitPrompt('protected').stdout, '')
  runShellAndChown(`chmod -R a-w ${sandbox.rewindHome}`)
  const replies = [1, 2, 3].map((turn) => {
    runShellAndChown(`echo ${turn} > file`)
    return submitPrompt(`turn ${turn}`)
  })
  assert.deepEqual(
    replies.map(({ status, stdout }) => [status, stdout.includes('not protected')]),
    [
      [0, true],
      [0, false],
      [0, false],
    ],
  )
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.protected),
    [false, false, false, true],
  )
  runShellAndChown(`chmod -R u+w ${sandbox.rewindHome}`)
  for (const number of ['1', '2', '3']) assert.equal(sandbox.runJson('restore', number, '-y').error.code, 'UNPROTECTED')
  sandbox.runSuccessfully('restore', '4', '-y')
  assert.equal(sandbox.readFile('file'), 'first')
})

test('a restore of many files stays within a low RLIMIT_NOFILE when there are many dirty pages', (t) => {
  const sandbox = createTmpfsSandbox(t, Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`f${n}`, 'old'])))
  const { id, files } = sandbox.saveWithSnapshot()
  sandbox.runShell(
    'for file in f*; do echo new > $file; done; printf "MemTotal: 1 kB\\nDirty: 900000 kB\\n" > ../meminfo',
  )
  sandbox.runShell(
    `unshare --mount sh -ec 'mount --bind ../meminfo /proc/meminfo; ulimit -n 256; exec ${EXECUTABLE_PATH} restore ${id} -y'`,
  )
  assert.deepEqual(sandbox.takeSnapshot(), files)
})

test('the commands of `run` and `bisect` inherit the original RLIMIT_NOFILE', (t) => {
  const sandbox = createTmpfsSandbox(t, { a: 'one' })
  assert.equal(sandbox.runShell(`ulimit -Sn 300; ${EXECUTABLE_PATH} run -- sh -c 'ulimit -Sn'`), '300\n')
  sandbox.recordTurn('first', () => sandbox.writeFile('a', 'two'))
  sandbox.recordTurn('second', () => sandbox.writeFile('a', 'three'))
  sandbox.runShell(`ulimit -Sn 300; ${EXECUTABLE_PATH} bisect -y -- sh -c 'ulimit -Sn >> ../limits; ! grep -q three a'`)
  assert.equal(sandbox.runShell('sort -u ../limits'), '300\n')
})
