// The watcher's life cycle and limits, and what a hinted scan reads.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { EXECUTABLE_PATH, createSandbox } from '../support/sandbox.mjs'
import { waitUntil, waitUntilCacheable, waitUntilSync } from '../support/wait.mjs'
import {
  assertHookMatchesFullScan,
  createWatchedSandbox,
  listWatcherPids,
  readLastTree,
  readProcessStatus,
  signalWatcher,
  traceHook,
  waitUntilHinted,
} from '../support/watcher.mjs'

const getState = (sandbox) => sandbox.runJson('status').watcher
const readSavedFile = (sandbox, name) => sandbox.runGitInStore('show', `${readLastTree(sandbox.rewindHome)}:${name}`)
const waitUntilExited = (sandbox, pid) => waitUntilSync(() => !listWatcherPids(sandbox).includes(pid))
const generateFiles = (count, getPath) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [getPath(index), '']))
const buildEditCall = (name, id = 'edit') => ({
  tool_name: 'apply_patch',
  tool_use_id: id,
  tool_input: { command: `*** Begin Patch\n*** Update File: ${name}\n@@\n-a\n+b\n*** End Patch` },
})

/** Returns a sandbox in which the last hook used a hint, and no file is too new to be cached. */
function createHintedSandbox(t, files, config) {
  const sandbox = createWatchedSandbox(t, files, config)
  waitUntilCacheable(sandbox)
  return { sandbox, pid: waitUntilHinted(sandbox) }
}

test('by default only a hook in a large project starts a watcher, and `watch: false` ends it', (t) => {
  const sandbox = createWatchedSandbox(t, {}, { watch: true })
  traceHook(sandbox)
  assert.deepEqual([getState(sandbox), listWatcherPids(sandbox)], ['not-needed', []])
  sandbox.writeFiles(generateFiles(5000, (index) => `d${index % 50}/${index}`))
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('run', '--', 'true')
  assert.deepEqual([getState(sandbox), listWatcherPids(sandbox)], ['stopped', []])
  const pid = waitUntilHinted(sandbox)
  assert.match(sandbox.runSuccessfully('status'), /^Watcher +running$/m)
  assert.ok(traceHook(sandbox, 'UserPromptSubmit', { prompt: 'prompt' }).isFullScan)
  assert.ok(traceHook(sandbox, 'Stop', {}).isFullScan)
  sandbox.writeConfig({ watch: false })
  assert.ok(traceHook(sandbox).isFullScan)
  waitUntilExited(sandbox, pid)
  assert.equal(getState(sandbox), 'off')
  sandbox.writeConfig({ watch: 'yes' })
  assert.match(sandbox.runJson('status').error.message, /watch: must be true, false or "always", not "yes"/)
})

test('the stat calls of a hinted hook depend neither on the number of files nor on that of excluded paths', (t) => {
  const [smallCount, largeCount] = [2, 200].map((packageCount) => {
    const getPath = (index) => `p${index >> 2}/${['a', 'b', 'node_modules/a', 'node_modules/tracked'][index % 4]}`
    const sandbox = createWatchedSandbox(t, generateFiles(packageCount * 4, getPath))
    sandbox.runShell('git init -q; git add -f p*[02468]/node_modules/tracked')
    waitUntilCacheable(sandbox)
    waitUntilHinted(sandbox)
    sandbox.writeFile('p1/a', 'edited')
    const { statCount, isFullScan } = assertHookMatchesFullScan(sandbox)
    assert.equal(isFullScan, false)
    return statCount
  })
  assert.ok(largeCount < smallCount + 20, `${smallCount} stat calls in the small project, ${largeCount} in the large`)
})

test('a hinted hook saves a nested repository, and warns of an edit to an excluded file', (t) => {
  const sandbox = createWatchedSandbox(t, { 'a/b/nested/file': '1', 'c/d/node_modules/x.js': '' })
  sandbox.runGit('init', '-q', 'a/b/nested')
  waitUntilCacheable(sandbox)
  waitUntilHinted(sandbox)
  const { reply, isFullScan } = traceHook(sandbox, 'PreToolUse', buildEditCall('c/d/node_modules/x.js'))
  assert.deepEqual([reply.includes('c/d/node_modules'), isFullScan], [true, false])
  sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  sandbox.runGit('-C', 'a/b/nested', 'commit', '-q', '--allow-empty', '-m', 'only commit')
  assert.equal(traceHook(sandbox, 'PreToolUse').isFullScan, false)
  fs.rmSync(sandbox.resolvePath('a'), { recursive: true })
  sandbox.runSuccessfully('restore', '1.1', '-y')
  assert.match(sandbox.runGit('-C', 'a/b/nested', 'log'), /only commit/)
})

test('hinted hooks see writes that cause no event for a covered path', async (t) => {
  const sandbox = createWatchedSandbox(t, { 'a/linked': '1', 'b/original': '1', 'c/secret': '1', 'd/mapped': '1' })
  sandbox.runShell('ln a/linked ../link; : > ../rules; ln -s ../../rules c/.rewindignore')
  const source = `#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
  char byte, *mapping = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open("d/mapped", O_RDWR), 0);
  do ++*mapping; while (write(1, "\\n", 1) == 1 && read(0, &byte, 1) == 1);
}`
  const programDirectory = createSandbox(t, { 'writer.c': source })
  programDirectory.runShell('cc writer.c -o writer')
  const writer = spawn(programDirectory.resolvePath('writer'), { cwd: sandbox.root })
  t.after(() => writer.kill())
  await once(writer.stdout, 'data')
  waitUntilCacheable(sandbox)
  waitUntilHinted(sandbox)
  writer.stdin.write('\n')
  await once(writer.stdout, 'data')
  sandbox.runShell('echo 2 >> ../link; echo secret > ../rules')
  assert.equal(assertHookMatchesFullScan(sandbox).isFullScan, false)
  sandbox.runShell('ln b/original new-link; echo 2 >> new-link')
  assertHookMatchesFullScan(sandbox)
  assertHookMatchesFullScan(sandbox, 'UserPromptSubmit')
})

test('hinted hooks follow mounts inside the project', (t) => {
  const { sandbox } = createHintedSandbox(t, { 'mount point/sub/file': 'lower', '../other/sub/file': 'upper' })
  sandbox.runShell('mount --bind ../other "mount point"')
  try {
    assertHookMatchesFullScan(sandbox)
    waitUntilHinted(sandbox)
    sandbox.writeFile('../other/sub/file', 'edited')
    assert.equal(assertHookMatchesFullScan(sandbox).isFullScan, false)
  } finally {
    sandbox.runShell('umount "mount point"')
  }
  assertHookMatchesFullScan(sandbox)
  waitUntilHinted(sandbox)
  sandbox.writeFile('mount point/sub/file', 'lower, edited')
  assert.equal(assertHookMatchesFullScan(sandbox).isFullScan, false)
})

test('a miss is saved at the end of the turn, is reported, and disables the watcher for 24 hours', (t) => {
  const { sandbox, pid } = createHintedSandbox(t, { 'src/file': 'old\n' })
  sandbox.runShell('ln src/file ../link; echo new > ../link')
  assert.match(sandbox.runHook('Stop').systemMessage, /The watcher missed a change to src\/file\./)
  waitUntilExited(sandbox, pid)
  assert.equal(readSavedFile(sandbox, 'src/file'), 'new\n')
  assert.ok(traceHook(sandbox).isFullScan)
  const { watcher, warnings } = sandbox.runJson('status')
  assert.deepEqual([watcher, listWatcherPids(sandbox)], ['disabled', []])
  assert.match(warnings.join(), /src\/file.* 24 hours/)
  const failurePath = path.join(sandbox.store, 'watch-failure.json')
  const failure = JSON.parse(fs.readFileSync(failurePath, 'utf8'))
  const setAge = (hours) =>
    fs.writeFileSync(failurePath, JSON.stringify({ ...failure, time: failure.time - hours * 3_600_000 }))
  setAge(23)
  assert.equal(getState(sandbox), 'disabled')
  setAge(25)
  waitUntilHinted(sandbox)
})

for (const [command, expectsFullScan] of [
  ['rm -r src', false],
  ['find src -name file -delete', false],
  ['git checkout .', true],
  ['git reset --hard', true],
  ['rm -rf "$PWD"', true],
  ['find .. -name file -delete', true],
]) {
  test(`a hook saves the target of \`${command}\` even if the watcher missed its change`, (t) => {
    const sandbox = createWatchedSandbox(t, { 'src/file': 'old\n' })
    sandbox.runGit('init', '-q')
    waitUntilCacheable(sandbox)
    waitUntilHinted(sandbox)
    sandbox.runShell('ln src/file ../link; echo new > ../link; rm ../link')
    const { isFullScan } = traceHook(sandbox, 'PreToolUse', { tool_name: 'Bash', tool_input: { command } })
    assert.deepEqual([readSavedFile(sandbox, 'src/file'), isFullScan], ['new\n', expectsFullScan])
  })
}

test('a checkpoint from another mount namespace leaves no false absence in the next hinted one', (t) => {
  const { sandbox } = createHintedSandbox(t, { 'src/file': 'content' })
  const script = 'mount -t tmpfs none src; "$0" save'
  const result = sandbox.runProgram(['unshare', '--mount', 'sh', '-ec', script, EXECUTABLE_PATH])
  assert.equal(result.status, 0, result.stderr)
  assertHookMatchesFullScan(sandbox)
  assert.equal(assertHookMatchesFullScan(sandbox).isFullScan, false)
})

test('hinted hooks follow a mount point whose parent is renamed', (t) => {
  const { sandbox } = createHintedSandbox(t, { 'old/file': 'lower', '../source': 'upper' })
  sandbox.runShell('mount --bind ../source old/file')
  try {
    waitUntilHinted(sandbox)
    sandbox.runShell('mv old new')
    for (let count = 0; count < 3; count++) assertHookMatchesFullScan(sandbox)
    sandbox.writeFile('../source', 'edited')
    assert.equal(assertHookMatchesFullScan(sandbox).isFullScan, false)
  } finally {
    sandbox.runShell('umount old/file || umount new/file')
  }
})

test('only its owner can reach the socket', (t) => {
  const { sandbox } = createHintedSandbox(t)
  assert.ok(fs.statSync(path.join(sandbox.store, 'watch.socket')).isSocket())
  assert.equal(fs.statSync(sandbox.store).mode & 0o777, 0o700)
})

test('changes made during a full scan are not misses', async (t) => {
  const { sandbox } = createHintedSandbox(
    t,
    generateFiles(500, (index) => `d${index % 50}/${index}`),
  )
  const script = 'while :; do for d in d*; do echo x >> $d/${d#d}; mkdir $d/new; rmdir $d/new; sleep 0.001; done; done'
  const writer = spawn('sh', ['-c', script], { cwd: sandbox.root, stdio: 'ignore' })
  try {
    for (let count = 0; count < 20; count++) assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'go' }), null)
  } finally {
    writer.kill()
  }
  await once(writer, 'exit')
  assert.notEqual(getState(sandbox), 'disabled')
})

test('a stopped watcher is replaced, and exits when it is continued', (t) => {
  const { sandbox, pid } = createHintedSandbox(t)
  signalWatcher(pid, 'SIGSTOP')
  sandbox.writeFile('new/file', 'new')
  assert.ok(assertHookMatchesFullScan(sandbox).isFullScan)
  waitUntilSync(() => !traceHook(sandbox).isFullScan)
  signalWatcher(pid, 'SIGCONT')
  waitUntilExited(sandbox, pid)
  assert.equal(getState(sandbox), 'running')
})

test('a watcher that is killed at any system call leaves hooks correct', async (t) => {
  const { sandbox } = createHintedSandbox(t, { 'a/file': '' })
  const calls = ['poll,ppoll', 'ioctl', 'accept4', 'recvfrom', 'inotify_add_watch', 'inotify_rm_watch', 'sendto']
  for (const [index, call] of calls.entries()) {
    const pid = waitUntilHinted(sandbox)
    const names = call.replaceAll(/\w+/g, '?$&')
    const tracer = spawn('strace', ['-e', `trace=${names}`, '-e', `inject=${names}:signal=KILL`, '-p', String(pid)])
    await once(tracer.stderr, 'data')
    let count = 0
    waitUntilSync(() => {
      sandbox.runShell(`mv a* a${index}-${count++}; echo ${count} > $(echo a*)/file`)
      assertHookMatchesFullScan(sandbox, 'PostToolUse', call)
      return !listWatcherPids(sandbox).includes(pid)
    })
    await once(tracer, 'close')
  }
})

for (const [description, script] of [
  ['the project is deleted while it is a working directory', 'rm -r "$PWD"'],
  ['the project is renamed', 'mv "$PWD" "$PWD-renamed"'],
  ['its store is deleted', 'rm -r ~/.rewind'],
  ['its history is erased', `'${EXECUTABLE_PATH}' forget -y`],
]) {
  test(`the watcher exits when ${description}`, (t) => {
    const { sandbox, pid } = createHintedSandbox(t)
    const openRoot = fs.openSync(sandbox.root)
    sandbox.runShell(script)
    waitUntilExited(sandbox, pid)
    fs.closeSync(openRoot)
    sandbox.writeConfig(sandbox.config)
    sandbox.writeFile('recreated', 'recreated')
    assert.equal(traceHook(sandbox).reply, '')
  })
}

test('another build replaces the watcher, and a copy of the same build keeps it', (t) => {
  const { sandbox, pid } = createHintedSandbox(t)
  const executable = createSandbox(t).resolvePath('rewind')
  const runHook = () => sandbox.runProgram([executable, 'hook', 'codex'], { input: sandbox.buildPayload('PreToolUse') })
  fs.copyFileSync(EXECUTABLE_PATH, executable)
  runHook()
  assert.deepEqual(listWatcherPids(sandbox), [pid])
  fs.appendFileSync(executable, 'upgraded')
  sandbox.writeFile('file', 'written before the upgrade')
  assert.equal(runHook().stdout, '')
  assert.equal(readSavedFile(sandbox, 'file'), 'written before the upgrade')
  waitUntilExited(sandbox, pid)
  waitUntilSync(() => runHook() && getState(sandbox) === 'running')
  assert.equal(fs.readlinkSync(`/proc/${listWatcherPids(sandbox)[0]}/exe`), executable)
})

for (const [description, directoryCount, heldCount] of [
  ["the project needs more than half of the user's watches", 200, 0],
  ['another program holds the watches', 60, 300],
]) {
  test(`hooks scan in full and \`status\` says why when ${description}`, (t) => {
    const sandbox = createWatchedSandbox(t, {
      ...generateFiles(directoryCount, (index) => `d${index}/file`),
      ...generateFiles(heldCount, (index) => `../held/${index}`),
    })
    const script = `const fs = require('node:fs')
      for (let index = 0; index < ${heldCount}; index++) fs.watch('../held/' + index).unref()
      const input = ${JSON.stringify(sandbox.buildPayload('PreToolUse'))}
      require('node:child_process').execFileSync(process.argv[1], ['hook', 'codex'], { input })
      // The lock is free when the watcher has exited.
      require('node:child_process').execSync('flock -w 30 ~/.rewind/projects/*/watch.lock true')`
    // Inside a user namespace, this file is that namespace's own limit.
    const limitScript = 'echo 320 > /proc/sys/user/max_inotify_watches; exec "$@"'
    const namespace = ['unshare', '--user', '--map-root-user', 'sh', '-ec', limitScript, 'sh']
    const result = sandbox.runProgram([...namespace, process.execPath, '-e', script, EXECUTABLE_PATH])
    assert.equal(result.status, 0, result.stderr)
    sandbox.writeFile('d1/file', 'edited')
    assert.ok(assertHookMatchesFullScan(sandbox).isFullScan)
    const { watcher, warnings } = sandbox.runJson('status')
    assert.deepEqual([watcher, listWatcherPids(sandbox)], ['failed', []])
    assert.match(warnings.join(), /max_user_watches/)
  })
}

test('50 worktrees have at most 16 watchers, correct checkpoints, and no process after their removal', (t) => {
  const sandbox = createWatchedSandbox(t, { 'src/file': 'committed' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.runGit('commit', '-qm', 'start')
  const worktrees = Array.from({ length: 50 }, (_, index) => path.join(sandbox.base, 'worktrees', String(index)))
  const runHook = (cwd, event) => assert.equal(sandbox.runHook(event, { cwd, session_id: cwd }, { cwd }), null)
  for (const cwd of worktrees) {
    sandbox.runGit('worktree', 'add', '-q', '--detach', cwd)
    runHook(cwd, 'UserPromptSubmit')
  }
  waitUntilSync(() => listWatcherPids(sandbox).length === 16)
  for (const cwd of worktrees) {
    runHook(cwd, 'PostToolUse')
    fs.writeFileSync(path.join(cwd, 'src/file'), cwd)
    runHook(cwd, 'PreToolUse')
    assert.equal(sandbox.runSuccessfully('-C', cwd, 'show', '1.1:src/file'), cwd)
  }
  fs.rmSync(path.join(sandbox.base, 'worktrees'), { recursive: true })
  waitUntilSync(() => listWatcherPids(sandbox).length === 0)
})

test('an idle watcher is never scheduled, and holds nothing open in the project', async (t) => {
  const { sandbox, pid } = createHintedSandbox(t, { 'node_modules/file': '' })
  const readSwitchCount = () => readProcessStatus(pid, 'voluntary_ctxt_switches')
  // Mounts by other tests wake it too, so one quiet second is enough.
  await waitUntil(async () => {
    const countBefore = readSwitchCount()
    sandbox.runShell('cat */file; echo edited > node_modules/file')
    await sleep(1000)
    return readSwitchCount() === countBefore && readProcessStatus(pid, 'State') === 'S'
  })
  // Hooks wait for it, so a build must not be able to starve it.
  assert.equal(os.getPriority(pid), os.getPriority())
  assert.equal(readProcessStatus(pid, 'NSsid'), String(pid))
  const links = ['cwd', ...fs.readdirSync(`/proc/${pid}/fd`).map((name) => `fd/${name}`)]
  const openPaths = links.map((name) => fs.readlinkSync(`/proc/${pid}/${name}`))
  assert.deepEqual(
    openPaths.filter((target) => target.startsWith(sandbox.root) || target.startsWith('pipe:')),
    [],
  )
})

// The watcher stores nothing for a file. The benchmark checks the limit with the 500,000 files too.
test('the watcher stays under 50 MB with the 31,250 directories of a 500,000-file project', (t) => {
  const sandbox = createWatchedSandbox(t)
  for (let index = 0; index < 31_250; index++)
    fs.mkdirSync(sandbox.resolvePath(`packages-${index % 50}/directory-${index}`), { recursive: true })
  sandbox.runHook('SessionStart')
  waitUntilSync(() => fs.existsSync(path.join(sandbox.store, 'watch.socket')))
  assert.ok(Number(readProcessStatus(waitUntilHinted(sandbox), 'VmHWM')) < 50_000)
})

test("without a watcher, an edit's end scans only its paths, unless another record lies between", (t) => {
  const sandbox = createWatchedSandbox(t, { 'src/edited': 'a\n', 'docs/other': 'a\n' }, { watch: false })
  waitUntilCacheable(sandbox)
  sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  assert.ok(traceHook(sandbox, 'PreToolUse', buildEditCall('src/edited')).isFullScan)
  sandbox.writeFiles({ 'src/edited': 'b\n', 'docs/other': 'by the user\n' })
  assert.equal(traceHook(sandbox, 'PostToolUse', buildEditCall('src/edited')).isFullScan, false)
  assert.equal(readSavedFile(sandbox, 'src/edited'), 'b\n')
  sandbox.runHook('PreToolUse', buildEditCall('src/edited', 'second'))
  sandbox.runHook('PreToolUse', buildEditCall('src/parallel', 'third'))
  assert.ok(traceHook(sandbox, 'PostToolUse', buildEditCall('src/edited', 'second')).isFullScan)
  sandbox.runHook('Stop')
  sandbox.runRewind(['revert', '1', '-y'])
  assert.deepEqual([sandbox.readFile('src/edited'), sandbox.readFile('docs/other')], ['a\n', 'by the user\n'])
})

test('parallel edits without call ids are both attributed to the turn', (t) => {
  const sandbox = createWatchedSandbox(t, { first: 'a\n', second: 'a\n' }, { watch: false })
  const runEditHook = (event, name) => sandbox.runHook(event, { ...buildEditCall(name), tool_use_id: undefined })
  waitUntilCacheable(sandbox)
  sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  for (const name of ['first', 'second']) runEditHook('PreToolUse', name)
  for (const name of ['first', 'second']) {
    sandbox.writeFile(name, 'b\n')
    runEditHook('PostToolUse', name)
  }
  sandbox.runHook('Stop')
  sandbox.runRewind(['revert', '1', '-y'])
  assert.deepEqual([sandbox.readFile('first'), sandbox.readFile('second')], ['a\n', 'a\n'])
})
