// Runs the executable under strace, which kills it, pauses it or injects an error at a chosen system call.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { waitUntil, waitUntilCacheable } from '../support/wait.mjs'

export const KILL_FAULT = 'signal=KILL'
export const ERRNO_FAULTS = ['error=ENOSPC', 'error=EIO', 'error=EACCES']
/** NFS and exFAT return EINVAL for RENAME_EXCHANGE and RENAME_NOREPLACE. */
export const RENAMEAT2_UNSUPPORTED = 'renameat2:error=EINVAL'

const MUTATING_SYSCALLS =
  'open openat write pwrite64 ftruncate fsync syncfs rename renameat renameat2 linkat unlink unlinkat rmdir mkdir mkdirat symlinkat chmod fchmod fchmodat'
const cores = fs
  .readFileSync('/proc/self/status', 'utf8')
  .match(/^Cpus_allowed_list:\s*(.*)/m)[1]
  .match(/\d+/g)
/** On one core rewind starts no worker threads, so the order of its system calls is deterministic. */
export const SINGLE_CORE_PREFIX = ['taskset', '-c', cores[process.pid % cores.length]]

/** Creates a sandbox on tmpfs, where fsync is free. */
export function createTmpfsSandbox(t, files) {
  return createStoreSandbox(t, files, { parentDirectory: '/dev/shm' })
}

const getLogPath = (sandbox) => path.join(sandbox.base, 'strace.log')

function buildStraceCommand(sandbox, injections, calls) {
  const traced = [...calls, ...injections.map((injection) => injection.split(':')[0])].map((call) => `?${call}`)
  const injected = injections.flatMap((injection) => ['-e', `inject=?${injection}`])
  return [
    ...SINGLE_CORE_PREFIX,
    'strace',
    '-f',
    '-y',
    '-qq',
    '-s',
    '0',
    '-o',
    getLogPath(sandbox),
    '-e',
    `trace=${traced}`,
    ...injected,
  ]
}

/** Runs `argv`. The result's `calls` lists each mutating system call; `when` is its index for strace's `inject`. */
export function traceSyscalls(
  sandbox,
  argv,
  { injections = [], calls = MUTATING_SYSCALLS.split(' '), detachesOnExec = false, ...options } = {},
) {
  // Otherwise a fault is also injected into each program that rewind starts.
  const detachArgs = detachesOnExec ? ['--detach-on=execve'] : []
  const result = sandbox.runProgram(
    [...buildStraceCommand(sandbox, injections, calls), ...detachArgs, ...argv],
    options,
  )
  assert.ifError(result.error)
  const [log, counts] = [fs.readFileSync(getLogPath(sandbox), 'utf8'), {}]
  const allCalls = [...log.matchAll(/^(\d+) +(\w+)\((.*)$/gm)].map(([, thread, name, text]) => {
    return { name, text, when: (counts[thread + name] = (counts[thread + name] ?? 0) + 1) }
  })
  const hasNoFileEffect = ({ name, text }) =>
    (name.startsWith('open') && !text.includes('O_CREAT')) || (name === 'write' && /^\d+<(pipe|socket|UNIX)/.test(text))
  return { ...result, log, calls: allCalls.filter((call) => !hasNoFileEffect(call)) }
}

export const buildRewindCommand = (...args) => [EXECUTABLE_PATH, '--json', ...args]

/** Copies the home directory and the project, and returns a function that restores both. */
export function backUpSandbox(sandbox) {
  const backupDirectory = fs.mkdtempSync(path.join(sandbox.base, 'copy-'))
  sandbox.runShell(`cp -a home project ${backupDirectory}`, { cwd: sandbox.base })
  return () =>
    sandbox.runShell(`find home project tmp -mindepth 1 -delete; cp -a ${backupDirectory}/. .`, { cwd: sandbox.base })
}

/** For each fault at each mutating system call: resets the sandbox, runs `argv`, and calls `verifyResult`. */
export function injectFaultAtEachSyscall(
  t,
  sandbox,
  argv,
  faults,
  verifyResult,
  { injections = [], select = (calls) => calls, ...options } = {},
) {
  const resetSandbox = backUpSandbox(sandbox)
  resetSandbox()
  waitUntilCacheable(sandbox)
  const { calls } = traceSyscalls(sandbox, argv, { injections, ...options })
  const hasNoFixedInjection = ({ name }) => !injections.some((injection) => injection.startsWith(`${name}:`))
  const cases = select(calls)
    .filter(hasNoFixedInjection)
    .flatMap((call) => faults.map((fault) => ({ call, fault })))
  assert.notEqual(cases.length, 0, 'no system call was selected')
  for (const [index, { call, fault }] of cases.entries()) {
    const injection = `${call.name}:${fault}:when=${call.when}`
    const injectedPattern = new RegExp(fault === KILL_FAULT ? 'killed by SIGKILL' : `${fault.slice(6)} .*INJECTED`)
    const runWithFault = () =>
      traceSyscalls(sandbox, argv, { injections: [...injections, injection], calls: [], ...options })
    resetSandbox()
    let result = runWithFault()
    const hasHitStdout = /write\(1[,<].*INJECTED/.test(result.log)
    if (!injectedPattern.test(result.log) || hasHitStdout) {
      // A scan of freshly copied files may skip the stat cache write. Waiting reproduces the reference trace, but is
      // too slow for every case.
      resetSandbox()
      waitUntilCacheable(sandbox)
      result = runWithFault()
    }
    try {
      assert.match(result.log, injectedPattern, 'the fault was not injected')
      verifyResult(result, { index, fault, call })
    } catch (error) {
      t.diagnostic(`${injection} at ${call.name}(${call.text}\n${result.stdout}${result.stderr}`)
      throw error
    }
  }
  t.diagnostic(`${cases.length} faults`)
}

/** Pauses `argv` after a system call and runs `onPaused`. Then resumes it, or kills it if that returns `KILL_FAULT`. */
export async function pauseAtSyscall(sandbox, argv, { name, when }, onPaused, { onlyPath, injections = [] } = {}) {
  fs.writeFileSync(getLogPath(sandbox), '')
  const [program, ...args] = [
    ...buildStraceCommand(sandbox, [...injections, `${name}:signal=STOP:when=${when}`], []),
    ...(onlyPath ? ['-P', onlyPath] : []),
    ...argv,
  ]
  const child = spawn(program, args, { cwd: sandbox.root, env: sandbox.env, stdio: ['ignore', 'pipe', 'inherit'] })
  let stdout = ''
  child.stdout.on('data', (chunk) => (stdout += chunk))
  const closed = once(child, 'close')
  const findStoppedPid = () =>
    fs.readFileSync(getLogPath(sandbox), 'utf8').match(/^(\d+) +--- stopped by SIGSTOP/m)?.[1]
  await waitUntil(() => findStoppedPid() || child.exitCode !== null)
  const stoppedPid = findStoppedPid()
  if (stoppedPid) {
    let signal = 'SIGKILL'
    try {
      signal = (await onPaused()) === KILL_FAULT ? 'SIGKILL' : 'SIGCONT'
    } finally {
      process.kill(Number(stoppedPid), signal)
    }
  }
  return { status: (await closed)[0], stdout, wasStopped: stoppedPid !== undefined }
}

/** Creates a project with a repository and the checkpoint `first`, then makes every type of change to it. */
export function createModifiedProject(t) {
  const sandbox = createTmpfsSandbox(t, {
    'edited.txt': 'one\n',
    'gone/deep/file.txt': 'two\n',
    'was-file': 'three\n',
    'was-directory/file.txt': 'four\n',
    'lib/edited.txt': 'five\n',
    'lib/.git/HEAD': 'ref: refs/heads/nested\n',
    '.git/HEAD': 'ref: refs/heads/main\n',
    '.git/index': 'staged work',
  })
  sandbox.runShell('ln -s edited.txt link; chmod 700 lib')
  const first = sandbox.saveWithSnapshot()
  sandbox.runShell(`echo ONE > edited.txt; echo FIVE > lib/edited.txt; chmod 755 lib; rm -r gone was-file was-directory link
          mkdir was-file new; echo a > was-file/a; echo b > was-directory; echo c > new/c; ln -s new link`)
  return { sandbox, first }
}
