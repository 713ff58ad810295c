// Changes that leave timestamps unchanged, on real file systems, and the system calls of an idle hook.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { readRecords } from '../support/store.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

/** Maps its argument, closes the descriptor, and stores each input byte through the mapping. */
const MAPPER_SOURCE = `
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int descriptor = open(argv[1], O_RDWR);
  char byte, *mapping = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  while (read(0, &byte, 1) == 1) { *mapping = byte; write(1, &byte, 1); }
  return 0;
}`

/** A sandbox whose project is mounted by `mountScript`, in a mount namespace that ends with the test. */
async function createMountedSandbox(t, mountScript) {
  const sandbox = createSandbox(t)
  // The PID namespace terminates a FUSE daemon when `namespaceProcess` exits.
  const script = `mkdir lower upper work; ${mountScript}; echo mounted; exec cat`
  const namespaceProcess = spawn('unshare', ['-m', '--pid', '--fork', 'sh', '-ec', script], {
    cwd: sandbox.base,
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  t.after(() => namespaceProcess.stdin.end())
  const [output] = await Promise.race([once(namespaceProcess.stdout, 'data'), once(namespaceProcess, 'exit')])
  assert.equal(String(output), 'mounted\n')
  const nsenterPrefix = [
    'nsenter',
    '-t',
    String(namespaceProcess.pid),
    '-m',
    'sh',
    '-c',
    'cd "$0" && exec "$@"',
    sandbox.root,
  ]
  sandbox.command = [...nsenterPrefix, EXECUTABLE_PATH]
  const runShell = (command) => {
    const result = sandbox.runProgram([...nsenterPrefix, 'sh', '-ec', command])
    assert.equal(result.status, 0, result.stderr)
    return result.stdout
  }
  return { sandbox, nsenterPrefix, runShell }
}

async function startMapper(t, sandbox, nsenterPrefix, name) {
  sandbox.runShell('cc -w -x c -o mapper -', { cwd: sandbox.base, input: MAPPER_SOURCE })
  const mapper = spawn(nsenterPrefix[0], [...nsenterPrefix.slice(1), path.join(sandbox.base, 'mapper'), name], {
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  t.after(() => mapper.stdin.end())
  const storeByte = (byte) => Promise.all([once(mapper.stdout, 'data'), mapper.stdin.write(byte)])
  const unmap = () => Promise.all([once(mapper, 'exit'), mapper.stdin.end()])
  return { storeByte, unmap }
}

const MOUNT_SCRIPTS = {
  "the temporary directory's file system": 'true',
  tmpfs: 'mount -t tmpfs rewind-test project',
  overlayfs:
    'mount -t tmpfs rewind-test work; mkdir work/upper work/work; mount -t overlay -o lowerdir=lower,upperdir=work/upper,workdir=work/work rewind-test project',
}
for (const [fileSystem, mountScript] of Object.entries(MOUNT_SCRIPTS)) {
  test(`a second store through a shared mapping is saved on ${fileSystem}`, async (t) => {
    const { sandbox, nsenterPrefix, runShell } = await createMountedSandbox(t, mountScript)
    runShell('printf 0 > mapped')
    const { storeByte, unmap } = await startMapper(t, sandbox, nsenterPrefix, 'mapped')
    await storeByte('A')
    waitUntilCacheable(sandbox)
    sandbox.runSuccessfully('save')
    await storeByte('B')
    sandbox.runSuccessfully('hook', 'other', 'tool-start')
    const stepId = sandbox.runJson('list', '--all').checkpoints[0].id
    assert.equal(sandbox.runGit('--git-dir', sandbox.store, 'show', `${stepId}:mapped`), 'B')
    await storeByte('C')
    await unmap()
    sandbox.runSuccessfully('run', '--', 'rm', 'mapped')
    sandbox.runSuccessfully('restore', '1', '-y')
    assert.equal(runShell('cat mapped'), 'C')
  })
}

for (const [fileSystem, expectedReadCount] of [
  ['tmpfs', 0],
  ['overlayfs', 9],
]) {
  test(`after a checkout on ${fileSystem}, a hook reads at most ${expectedReadCount} files and still sees a mapped store`, async (t) => {
    const { sandbox, nsenterPrefix, runShell } = await createMountedSandbox(t, MOUNT_SCRIPTS[fileSystem])
    runShell('for index in $(seq 100); do printf 0 > file-$index; done')
    waitUntilCacheable(sandbox)
    sandbox.runSuccessfully('save')
    const { storeByte, unmap } = await startMapper(t, sandbox, nsenterPrefix, 'file-50')
    await storeByte('A')
    waitUntilCacheable(sandbox)
    sandbox.runSuccessfully('hook', 'other', 'tool-end')
    await storeByte('B')
    await unmap()
    sandbox.runSuccessfully('hook', 'other', 'tool-start')
    const stepId = sandbox.runJson('list', '--all').checkpoints[0].id
    assert.equal(sandbox.runGit('--git-dir', sandbox.store, 'show', `${stepId}:file-50`), 'B')
    const log = path.join(sandbox.base, 'calls')
    sandbox.runProgram([
      ...nsenterPrefix,
      'strace',
      '-fo',
      log,
      '-e',
      'trace=openat',
      EXECUTABLE_PATH,
      'hook',
      'other',
      'turn-end',
    ])
    const openedFiles = fs.readFileSync(log, 'utf8').match(/"file-\d+"/g) ?? []
    assert.ok(openedFiles.length <= expectedReadCount, openedFiles.join())
    assert.equal(readRecords(path.join(sandbox.store, 'history')).at(-1).kind, 'turn-end')
  })
}

test('a restore saves bytes that were stored through a mapping before it replaces them', async (t) => {
  const { sandbox, nsenterPrefix } = await createMountedSandbox(t, 'true')
  sandbox.writeFile('mapped', '0')
  const { id } = sandbox.runJson('save')
  const { storeByte, unmap } = await startMapper(t, sandbox, nsenterPrefix, 'mapped')
  await storeByte('A')
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  await storeByte('B')
  await unmap()
  sandbox.runSuccessfully('restore', id, '-y')
  assert.equal(sandbox.readFile('mapped'), '0')
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('mapped'), 'B')
})

test('a new file is saved on mergerfs, which leaves the timestamps of its directory unchanged', async (t) => {
  const { sandbox, runShell } = await createMountedSandbox(
    t,
    'mkdir lower/src upper/src; mergerfs -o category.create=ff "$PWD/lower=NC:$PWD/upper" project',
  )
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  const timestamps = runShell('stat -c %y%z src')
  runShell('echo notes > src/notes.txt')
  assert.equal(runShell('stat -c %y%z src'), timestamps)
  sandbox.runSuccessfully('run', '--', 'rm', 'src/notes.txt')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(runShell('cat src/notes.txt'), 'notes\n')
})

for (const layout of ['repository', 'separate Git directory']) {
  test(`tracked files in an excluded directory cost an idle hook at most two calls: ${layout}`, async (t) => {
    const { sandbox, nsenterPrefix, runShell } = await createMountedSandbox(t, MOUNT_SCRIPTS.tmpfs)
    // Git data has its own calls, which git-data/capture counts.
    sandbox.writeConfig({ captureGit: false })
    runShell(
      `git init -q ${layout === 'repository' ? '' : '--separate-git-dir ../git'}; mkdir build; echo a > build/a; echo b > b; git add .`,
    )
    const traceHook = () => {
      waitUntilCacheable(sandbox)
      const log = path.join(sandbox.base, 'calls')
      sandbox.runProgram([
        ...nsenterPrefix,
        'strace',
        '-fyo',
        log,
        '-e',
        'trace=%file',
        EXECUTABLE_PATH,
        'hook',
        'other',
        'tool-end',
      ])
      return fs
        .readFileSync(log, 'utf8')
        .split('\n')
        .filter((call) => call.includes(`<${sandbox.root}`) && !/AT_FDCWD|O_DIRECTORY|""/.test(call))
    }
    traceHook()
    const gitCalls = traceHook().filter((call) => /git/.test(call))
    assert.equal(gitCalls.length, layout === 'repository' ? 1 : 2, gitCalls.join('\n'))
    runShell('git update-index --index-version 4')
    const opened = traceHook().filter((call) => call.includes('openat('))
    assert.deepEqual(
      opened.map((call) => path.basename(call.match(/"(.*?)"/)[1])),
      ['index'],
    )
  })
}
