// A power loss keeps only synced data. These tests replay strace logs to track what is synced at each system call.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSeededRandom, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { getPackIndexPath, isStagingPath, listPackFiles, modifyPreservingMtime } from '../support/store.mjs'
import { generateRandomBytes } from '../support/data.mjs'
import {
  buildRewindCommand,
  createModifiedProject,
  createTmpfsSandbox,
  RENAMEAT2_UNSUPPORTED,
  traceSyscalls,
} from './strace.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

/** The absolute paths that a call names, by descriptor, by name, or by both. */
function getSyscallPaths({ text }) {
  const parts = text
    .slice(0, text.lastIndexOf(' = '))
    .matchAll(/(?:\d+|AT_FDCWD)<([^>]*)>(?:, "([^"]+)")?|"(\/[^"]*)"/g)
  return [...parts].map(([, directory, name = '', absolutePath]) => absolutePath ?? path.resolve(directory, name))
}

/** Without `RENAME_NOREPLACE`, a staged file is renamed by `linkat` and then `unlinkat`. */
function mergeEmulatedRenames(calls) {
  const isSourceUnlink = (call, previous) =>
    call.name === 'unlinkat' && previous?.name === 'linkat' && getSyscallPaths(previous)[0] === getSyscallPaths(call)[0]
  return calls
    .filter((call, index) => !isSourceUnlink(call, calls[index - 1]))
    .map((call) => (call.name === 'linkat' ? { ...call, name: 'renameat' } : call))
}

/** Yields each call with the set of files and directories that have `unsynced` changes just before it. */
function* replaySyscalls(calls) {
  const unsynced = new Set()
  for (const call of mergeEmulatedRenames(calls).filter(({ text }) => !text.includes(' = -1'))) {
    const [first, second] = getSyscallPaths(call)
    yield { name: call.name, first, second, unsynced }
    if (call.name === 'syncfs') unsynced.clear()
    else if (call.name === 'fsync') unsynced.delete(first)
    else if (/^(write|ftruncate|fchmod)$/.test(call.name)) unsynced.add(first)
    else if (call.name.startsWith('rename')) {
      const moved = [...unsynced].filter((file) => `${file}/`.startsWith(`${first}/`))
      unsynced.delete(second)
      for (const file of moved) unsynced.add(second + file.slice(first.length)).delete(file)
      unsynced.add(path.dirname(second))
    } else if (/^(open|mkdir|symlink)/.test(call.name) && !call.text.includes('O_APPEND'))
      unsynced.add(path.dirname(first))
  }
}

const ESSENTIAL_FILE_PATTERN = /\/(pack-\w+\.(pack|idx)|objects\/pack|history|packed-refs|journal|rewind\.json)$/
const filterEssentialFiles = (unsynced) => [...unsynced].filter((file) => ESSENTIAL_FILE_PATTERN.test(file))

for (const [kind, files, injections] of [
  ['small', 2, []],
  ['large', 60, []],
  ['portable', 2, [RENAMEAT2_UNSUPPORTED]],
]) {
  test(`a ${kind} restore syncs the store, the staged files and the renames, in that order, before it unlinks`, (t) => {
    const { sandbox } = createModifiedProject(t)
    sandbox.runSuccessfully('forget', '-y')
    sandbox.runShell(`mkdir many; for n in $(seq ${files}); do echo $n > many/$n; done`)
    const before = traceSyscalls(sandbox, buildRewindCommand('save', '-m', 'first')).calls
    sandbox.runShell('rm -r many link; echo later > edited.txt; echo later > added; chmod 700 lib')
    before.push(...traceSyscalls(sandbox, buildRewindCommand('save')).calls)
    const restore = traceSyscalls(sandbox, buildRewindCommand('restore', 'first', '-y'), { injections })
    assert.equal(restore.status, 0)
    const isInProject = (file) => `${file}/`.startsWith(`${sandbox.root}/`)
    const seenSyscalls = new Set()
    for (const { name, first, unsynced } of replaySyscalls([...before, ...restore.calls])) {
      const inProject = [...unsynced].filter(isInProject)
      if (isInProject(first) && name !== 'fsync' && name !== 'syncfs') {
        seenSyscalls.add(name.slice(0, 6))
        assert.deepEqual(filterEssentialFiles(unsynced), [], `${name} ${first}`)
        if (!seenSyscalls.has('unlink'))
          assert.ok(!unsynced.has(sandbox.store) && !unsynced.has(path.dirname(sandbox.store)), `${name} ${first}`)
        if (name.startsWith('rename')) assert.deepEqual(inProject.filter(isStagingPath), [], first)
        if (name.startsWith('unlink')) assert.deepEqual(inProject, [], first)
      } else if (name === 'write' && first.endsWith('/history')) assert.deepEqual(inProject, [])
    }
    assert.ok(['rename', 'unlink', 'fchmod', 'write'].every((name) => seenSyscalls.has(name)))
  })
}

test('a failed restore syncs its rollback before it records that no file changed', (t) => {
  const { sandbox, first } = createModifiedProject(t)
  const { calls } = traceSyscalls(sandbox, buildRewindCommand('restore', first.id, '-y'), {
    injections: ['renameat2:error=EIO:when=5'],
  })
  const writes = []
  for (const { name, first: file, unsynced } of replaySyscalls(calls)) {
    if (name === 'write' && file.endsWith('/history')) writes.push(unsynced.has(sandbox.root))
  }
  assert.deepEqual(writes, [false, false])
})

for (const args of [['gc'], ['forget', 'edited.txt', '-y']]) {
  test(`${args[0]} removes objects only once their new packs and the new history are synced`, (t) => {
    const { sandbox } = createModifiedProject(t)
    sandbox.writeConfig({ maxRetainedTurns: 2 })
    const calls = [buildRewindCommand('save'), buildRewindCommand('save'), buildRewindCommand(...args)].flatMap(
      (argv) => traceSyscalls(sandbox, argv).calls,
    )
    const remainingFiles = listPackFiles(sandbox).flatMap((pack) => [pack, getPackIndexPath(pack)])
    let removalCount = 0
    for (const { name, first, unsynced } of replaySyscalls(calls)) {
      if (name.startsWith('unlink') && first.includes('/objects/')) {
        removalCount++
        assert.deepEqual(
          filterEssentialFiles(unsynced).filter((file) => !file.includes('/pack-') || remainingFiles.includes(file)),
          [],
          first,
        )
      }
    }
    assert.ok(removalCount >= 3)
  })
}

test('a hook on a warm store never waits for a sync', (t) => {
  const { sandbox } = createModifiedProject(t)
  const { calls } = traceSyscalls(sandbox, [EXECUTABLE_PATH, 'hook', 'codex'], {
    input: sandbox.buildPayload('UserPromptSubmit', { prompt: 'go' }),
  })
  assert.ok(calls.some(({ text }) => text.includes('/history')))
  assert.deepEqual(
    calls.filter(({ name }) => name.includes('sync')),
    [],
  )
})

/** Makes later commands in the sandbox read a different boot id. */
function simulateReboot(sandbox) {
  const id = path.join(sandbox.base, 'boot_id')
  fs.writeFileSync(id, '00000000-1111-2222-3333-444444444444\n')
  sandbox.command = [
    'unshare',
    '--mount',
    'sh',
    '-ec',
    `mount --bind ${id} /proc/sys/kernel/random/boot_id; exec "$@"`,
    'sh',
    EXECUTABLE_PATH,
  ]
}

const zeroFill = (bytes) => Buffer.alloc(bytes.length)
const POWER_LOSS_EFFECTS = {
  'a pack zeroed at the same size and mtime': (sandbox, pack) => modifyPreservingMtime(sandbox, pack, zeroFill),
  'an index zeroed at the same size and mtime': (sandbox, pack) =>
    modifyPreservingMtime(sandbox, getPackIndexPath(pack), zeroFill),
  'an empty pack and a zeroed cache': (sandbox, pack) => {
    fs.truncateSync(pack)
    modifyPreservingMtime(sandbox, path.join(sandbox.store, 'cache'), zeroFill)
  },
  'a lost pack, and zeroes at the end of the history and the refs': (sandbox, pack) => {
    for (const file of [pack, getPackIndexPath(pack)]) fs.rmSync(file)
    for (const name of ['history', 'packed-refs'])
      modifyPreservingMtime(sandbox, path.join(sandbox.store, name), (bytes) => bytes.fill(0, bytes.length - 30))
  },
}

for (const [effect, damage] of Object.entries(POWER_LOSS_EFFECTS)) {
  for (const nextCommand of ['save', 'gc', 'restore']) {
    test(`after a power loss that left ${effect}, ${nextCommand} references no lost object`, (t) => {
      const sandbox = createTmpfsSandbox(t, { file: 'synced' })
      const synced = sandbox.saveWithSnapshot('-m', 'synced')
      sandbox.runSuccessfully('gc')
      const syncedPacks = listPackFiles(sandbox)
      sandbox.writeFile('file', generateRandomBytes(createSeededRandom(2), 100_000))
      waitUntilCacheable(sandbox)
      const { files } = sandbox.saveWithSnapshot()
      damage(
        sandbox,
        listPackFiles(sandbox).find((pack) => !syncedPacks.includes(pack)),
      )
      simulateReboot(sandbox)
      if (nextCommand === 'restore') {
        sandbox.assertRestores(synced)
        sandbox.runSuccessfully('undo', '-y')
        assert.deepEqual(sandbox.takeSnapshot(), files)
      } else sandbox.runSuccessfully(nextCommand)
      const { id } = sandbox.saveWithSnapshot()
      assert.equal(sandbox.runSuccessfully('show', `${id}:file`).length > 50_000, true)
      sandbox.assertRestores(synced)
      sandbox.assertRestores({ id, files })
      sandbox.runSuccessfully('doctor', '--repair')
      sandbox.assertGitFsckPasses()
    })
  }
}

test("a hook that finds no change opens none of the project's files", (t) => {
  const sandbox = createTmpfsSandbox(t, { '.gitignore': '*.log\n', 'src/a': 'one', b: 'two' })
  const traceOpenedFiles = () => {
    sandbox.runProgram([
      'strace',
      '-fyo',
      '../calls',
      '-e',
      'trace=openat',
      EXECUTABLE_PATH,
      'hook',
      'other',
      'tool-start',
    ])
    return sandbox
      .readFile('../calls')
      .split('\n')
      .filter((call) => call.includes(`${sandbox.root}/`) && !/O_DIRECTORY|ENOENT/.test(call))
  }
  waitUntilCacheable(sandbox)
  assert.ok(traceOpenedFiles().length >= 3)
  assert.deepEqual(traceOpenedFiles(), [])
})
