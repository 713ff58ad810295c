// The API and the Pi plugins open files in a worker process, so the host's locks, limits and descriptors are unchanged.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import test from 'node:test'

import { isRunning, runHost, writeHostProgram } from '../support/host-process.mjs'
import { waitUntil } from '../support/wait.mjs'
import { createSandbox, LINUX_ONLY } from '../support/sandbox.mjs'

/** Perl, because Node has no fcntl. `lock_file` takes a whole-file POSIX write lock, and returns whether it got it. */
const LOCK_FUNCTION = `
  use Fcntl; $^F = 255;
  sub lock_file {
    open(my $file, '+<', shift) or die $!; push @files, $file;
    my $request = $^O eq 'darwin' ? pack('q q l s s', 0, 0, 0, F_WRLCK, 0) : pack('s x30', F_WRLCK);
    fcntl($file, F_SETLK, $request)
  }`

/** A project whose file `f` went from v0 to v1 in one turn. */
function createProject(t) {
  const sandbox = createSandbox(t, { f: 'v0' })
  sandbox.recordTurn('change it', () => sandbox.writeFile('f', 'v1'))
  return sandbox
}

test("no call releases the host's POSIX locks", (t) => {
  const sandbox = createSandbox(t, { 'data.bin': 'committed\n', '.gitignore': 'ignored\n', f: 'v0\n' })
  sandbox.runShell('git init -q; git add -A; echo modified > data.bin')
  const lockedPaths = ['data.bin', '.gitignore', '.git/index']
  const host = writeHostProgram(
    sandbox,
    `
    const { addon, callAddon } = native
    const probe = ${JSON.stringify(`${LOCK_FUNCTION} print join ' ', grep { lock_file($_) } @ARGV`)}
    const listUnlockedPaths = () => execFileSync('perl', ['-e', probe, ...${JSON.stringify(lockedPaths)}], { encoding: 'utf8' })
    const session = { dir: '.', session: 's' }
    for (const action of [
      () => project.list(),
      () => project.save(),
      () => project.run('edit', () => fs.writeFileSync('f', 'v1')),
      () => project.status(),
      () => project.blame('data.bin'),
      async () => (await project.planRestore(1)).diff(),
      async () => project.apply(await project.planRestore(1)),
      () => project.saveCapsule(),
      () => project.doctor({ repair: true }),
      () => callAddon(addon.recordPiEvent, { ...session, host: 'pi', event: 'prompt', text: 'hello' }),
      () => callAddon(addon.runPiCommand, { ...session, commandLine: 'list', color: false }),
      () => callAddon((job) => addon.callPiTool(job, () => true), { ...session, request: { tool: 'list' } }),
      () => callAddon((job) => addon.savePluginCapsule(job, () => true), { dir: '.', store: '../capsules' }),
    ]) {
      await action()
      assert.equal(listUnlockedPaths(), '', String(action))
    }
    // The probe detects the fault: a read in the host does release the lock.
    fs.readFileSync('data.bin')
    console.log(listUnlockedPaths())`,
  )
  // POSIX locks survive exec.
  const launcher = `${LOCK_FUNCTION} lock_file($_) or die $! for qw(${lockedPaths.join(' ')}); exec @ARGV`
  assert.equal(runHost(sandbox, ['perl', '-e', launcher, ...host]), 'data.bin\n')
})

test("a scan leaves the host's RLIMIT_NOFILE unchanged", LINUX_ONLY, (t) => {
  const sandbox = createProject(t)
  // Node raises its soft limit at start-up, so it is lowered afterwards.
  const stdout = runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    execFileSync('prlimit', ['--pid', String(process.pid), '--nofile=300:'])
    await project.save()
    console.log(fs.readFileSync('/proc/self/limits', 'utf8').match(/Max open files +(\\d+)/)[1])`,
    ),
  )
  assert.equal(stdout, '300\n')
})

test("the worker holds neither the host's descriptors nor its working directory", LINUX_ONLY, (t) => {
  const sandbox = createProject(t)
  const host = writeHostProgram(
    sandbox,
    `
    const directory = '/proc/' + listWorkerPids()[0]
    const targets = fs.readdirSync(directory + '/fd').map((name) => fs.readlinkSync(directory + '/fd/' + name))
    assert.equal(fs.readlinkSync('/proc/self/fd/200'), project.root + '/f')
    assert.ok(!targets.includes(fs.readlinkSync('/proc/self/fd/1')))
    console.log(targets.filter((target) => !/^(socket:|.dev.null$)/.test(target)), fs.readlinkSync(directory + '/cwd'))`,
  )
  assert.equal(runHost(sandbox, ['bash', '-c', 'exec "$@" 200<f', 'bash', ...host]), '[] /\n')
})

test('calls share one worker, which exits with its host and does not keep it alive', async (t) => {
  const sandbox = createProject(t)
  const [pidsBefore, pidsAfter] = JSON.parse(
    runHost(
      sandbox,
      writeHostProgram(
        sandbox,
        `
    const pidsBefore = listWorkerPids()
    await Promise.all([project.save(), project.planRestore(1), Project.open('.')])
    console.log(JSON.stringify([pidsBefore, listWorkerPids()]))`,
      ),
    ),
  )
  assert.deepEqual([pidsBefore.length, pidsAfter], [1, pidsBefore])
  await waitUntil(() => !isRunning(pidsBefore[0]))
})

test('when the host is killed during bisect, the worker restores the files and exits', async (t) => {
  const sandbox = createProject(t)
  const { signal, stdout } = sandbox.runProgram(
    writeHostProgram(
      sandbox,
      `
    await project.bisect(() => {
      if (fs.readFileSync('f', 'utf8') === 'v1') return false
      fs.writeSync(1, String(listWorkerPids()[0]))
      process.kill(process.pid, 'SIGKILL')
    })`,
    ),
  )
  assert.deepEqual([signal, Number(stdout) > 0], ['SIGKILL', true])
  await waitUntil(() => !isRunning(Number(stdout)))
  assert.deepEqual([sandbox.readFile('f'), sandbox.runJson('status').warnings], ['v1', []])
})

test('terminating a worker thread that holds the store lock ends its worker process and releases the lock', (t) => {
  const sandbox = createProject(t)
  const stdout = runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    const { Worker, isMainThread, parentPort } = await import('node:worker_threads')
    if (isMainThread) {
      const thread = new Worker(new URL(import.meta.url))
      await new Promise((resolve, reject) => thread.on('message', resolve).on('error', reject))
      assert.equal(listWorkerPids().length, 2)
      await thread.terminate()
      await waitUntil(() => listWorkerPids().length === 1)
      await project.save()
      console.log(fs.readFileSync('f', 'utf8'))
    } else {
      const request = { tool: 'restore', checkpoint: (await project.list())[0].id }
      const blockForever = () => {
        parentPort.postMessage('locked')
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
      }
      for (const confirm of [false, true]) {
        await native.callAddon((job) => native.addon.callPiTool(job, blockForever), { dir: '.', session: 's', request: { ...request, confirm } })
      }
    }`,
    ),
  )
  assert.equal(stdout, 'v1\n')
})

test("SIGINT to the host's process group does not interrupt a restore", async (t) => {
  const sandbox = createProject(t)
  const [program, ...programArguments] = writeHostProgram(
    sandbox,
    `
    process.on('SIGINT', () => {})
    const pidsBefore = listWorkerPids()
    const request = { tool: 'restore', checkpoint: (await project.list())[0].id }
    const interruptGroup = () => process.kill(-process.pid, 'SIGINT')
    for (const confirm of [false, true]) {
      await native.callAddon((job) => native.addon.callPiTool(job, interruptGroup), { dir: '.', session: 's', request: { ...request, confirm } })
    }
    assert.deepEqual(listWorkerPids(), pidsBefore)`,
  )
  // `detached` gives the host its own process group.
  const host = spawn(program, programArguments, {
    cwd: sandbox.root,
    env: sandbox.env,
    detached: true,
    stdio: ['ignore', 'ignore', 'inherit'],
  })
  assert.deepEqual([await once(host, 'exit'), sandbox.readFile('f')], [[0, null], 'v0'])
})

test('a crashed worker fails its calls with the cause, and projects and plans work with its replacement', (t) => {
  const sandbox = createProject(t)
  runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    const plan = await project.planRestore(1)
    const [pid] = listWorkerPids()
    process.kill(pid, 'SIGSTOP')
    const calls = [project.list(), project.apply(plan)].map((call) => call.catch((error) => error))
    process.kill(pid, 'SIGKILL')
    const errors = await Promise.all(calls)
    assert.deepEqual(errors.map(({ code }) => code), ['INTERNAL', 'INCOMPLETE'])
    for (const { message } of errors) assert.match(message, /worker process.*SIGKILL/)
    await assert.rejects(plan.diff(), { code: 'PLAN_CHANGED', message: /restarted/ })
    await project.apply(plan)`,
    ),
  )
  assert.equal(sandbox.readFile('f'), 'v0')
})

test('SIGTERM makes the worker restore the files before it exits', (t) => {
  const sandbox = createProject(t)
  runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    const terminateWorker = () => process.kill(pid, 'SIGTERM') && waitUntil(() => !isRunning(pid)).then(() => true)
    const [pid] = listWorkerPids()
    await assert.rejects(project.bisect(() => fs.readFileSync('f', 'utf8') === 'v0' && terminateWorker()), { code: 'ABORTED' })`,
    ),
  )
  assert.equal(sandbox.readFile('f'), 'v1')
})

test("a relative path resolves against the host's working directory, even after its deletion", (t) => {
  const sandbox = createSandbox(t, { 'sub/f': 'v0' })
  sandbox.runSuccessfully('save')
  runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    process.chdir('sub')
    assert.equal(String(await (await Project.open('.')).readFile(1, 'f')), 'v0')
    fs.rmSync('../sub', { recursive: true })
    await assert.rejects(Project.open('../typo'), { code: 'NOT_FOUND' })
    const reopened = await Project.open('.')
    await reopened.apply(await reopened.planRestore(1, { paths: ['f'] }))`,
    ),
  )
  assert.equal(sandbox.readFile('sub/f'), 'v0')
})

test('a missing executable is an error that names it', (t) => {
  const sandbox = createProject(t)
  const stdout = runHost(
    sandbox,
    writeHostProgram(
      sandbox,
      `
    const [pid] = listWorkerPids()
    process.kill(pid, 'SIGKILL')
    await waitUntil(() => { try { process.kill(pid, 0) } catch { return true } })
    const { openProject, Call } = native.addon
    await native.callAddon(() => openProject(new Call('{}', project.root + '/missing', false))).catch(({ code, message }) => console.log(code, message))
    await project.list()`,
    ),
  )
  assert.match(stdout, /^IO .*\/missing\b.*No such file/)
})

test('garbage collection of plans frees their memory in the worker', LINUX_ONLY, (t) => {
  const sandbox = createSandbox(t, { f: 'v0' })
  sandbox.runSuccessfully('save')
  fs.writeFileSync(sandbox.resolvePath('f'), 'a line of text\n'.repeat(100_000))
  const [node, program] = writeHostProgram(
    sandbox,
    `
    const readResidentKiB = () => Number(fs.readFileSync('/proc/' + listWorkerPids()[0] + '/status', 'utf8').match(/RssAnon:\\s+(\\d+)/)[1])
    const planCount = 100
    for (let index = 0; index < planCount; index++) {
      await project.planRestore(1)
      gc()
    }
    console.log(readResidentKiB())`,
  )
  // Each plan holds the 1.5 MB file.
  assert.ok(Number(runHost(sandbox, [node, '--expose-gc', program])) < 75_000)
})
