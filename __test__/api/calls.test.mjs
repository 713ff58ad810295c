// Behaviour common to all calls: invalid arguments, abort signals, progress, large results, threads and leaks.

import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { Project } from 'file-rewind'
import addonModule from '../../npm/addon.js'
import { assertRejectsWithCode, linkPackage, openTestProject, runModule } from '../support/api.mjs'
import { createSandbox } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { waitUntil } from '../support/wait.mjs'

const generateFiles = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`d${index % 20}/f${index}.txt`, `é ${index}\n`]))

/** Runs `body` in a child process in which `project` is open, and returns the sandbox and the output. */
function runInChildProcess(t, body, flags) {
  const sandbox = createSandbox(t, generateFiles(20))
  linkPackage(sandbox)
  const imports = `import assert from 'node:assert/strict'; import fs from 'node:fs'; import { Project } from 'file-rewind'`
  return { sandbox, ...runModule(sandbox, `${imports}\nconst project = await Project.open('.')\n${body}`, flags) }
}

test('invalid arguments reject with USAGE, name the argument and change nothing', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  await project.save()
  sandbox.writeFile('a.txt', 'new\n')
  const plan = await project.planRestore(1)
  const other = await openTestProject(t)
  const home = sandbox.rewindHome
  const circular = {}
  circular.self = circular

  for (const [promise, message] of [
    [() => Project.open(undefined, { home }), /dir/],
    [() => Project.open('', { home }), /dir/],
    [() => Project.open(sandbox.root, { home: 7 }), /home/],
    [() => Project.open(sandbox.root, { home, config: circular }), /circular/],
    [() => project.save('label'), /options/],
    [() => project.save(null), /options/],
    [() => project.save({ lable: 'x' }), /lable/],
    [() => project.save({ label: 1 }), /label/],
    [() => project.save({ label: () => 'x' }), /label/],
    [() => project.save({ signal: {} }), /signal/],
    [() => project.save({ onProgress: true }), /onProgress/],
    [() => project.save(AbortSignal.abort()), /options/],
    [() => project.record(), /event/],
    [() => project.record({ event: 'promt' }), /promt.*tool-start/],
    [() => project.list({ limit: -1 }), /limit/],
    [() => project.list({ limit: NaN }), /limit/],
    [() => project.list({ limit: 1n }), /limit/],
    [() => project.planRestore(), /selector/],
    [() => project.planRestore(1.1), /selector/],
    [() => project.planRestore(1, { selector: '2' }), /selector/],
    [() => project.planRestore(1, { paths: 'a.txt' }), /paths/],
    [() => project.planRestore(1, { paths: new Set(['a.txt']) }), /paths/],
    [() => project.planRestore(1, { paths: [] }), /paths.*empty/],
    [() => project.planRestore(1, { paths: ['../outside'] }), /outside/],
    [() => project.planRevert(null), /selector/],
    [() => project.planRevert(1, { keepMine: true }), /keepMine/],
    [() => project.apply({ ...plan }), /plan/],
    [() => project.apply(), /plan/],
    [() => project.apply(plan, { dryRun: true }), /dryRun/],
    [() => other.project.apply(plan), /plan/],
    [() => plan.diff({ showIgnored: 'yes' }), /showIgnored/],
    [() => project.forget(['a.txt']), /options/],
    [() => project.forget({ paths: [] }), /paths.*empty/],
    [() => project.forget({ paths: [''] }), /paths.*empty/],
    [() => project.forget({ paths: null }), /paths/],
    [() => project.forget({ path: 'a.txt' }), /path/],
    [() => project.run('label'), /callback/],
    [() => project.run('label', assert.fail, 7), /options/],
    [() => project.bisect('npm test'), /predicate/],
  ]) {
    await t.test(String(promise), () => assertRejectsWithCode(promise(), 'USAGE', message))
  }
  assert.throws(() => new Project(sandbox.root), { code: 'USAGE' })
  assert.equal(sandbox.readFile('a.txt'), 'new\n')
  assert.equal((await project.list({ all: true })).length, 1)
})

test('a call with an already aborted signal rejects and has no effect', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n' })
  await project.save()
  sandbox.writeFile('a.txt', 'new\n')
  const plan = await project.planRestore(1)
  const signal = AbortSignal.abort('enough')
  for (const start of [
    () => project.save({ signal }),
    () => project.list({ signal }),
    () => project.forget({ signal }),
    () => project.apply(plan, { signal }),
    () => plan.diff({ signal }),
  ]) {
    assert.equal((await assertRejectsWithCode(start(), 'ABORTED')).cause, 'enough')
  }
  assert.equal(sandbox.readFile('a.txt'), 'new\n')
  assert.equal((await project.list({ all: true })).length, 1)
})

test('an aborted restore either completes, or rejects and changes no file', async (t) => {
  const { sandbox, project } = await openTestProject(t, generateFiles(1000))
  const savedFiles = sandbox.takeSnapshot()
  const { id } = await project.save()
  for (const phase of ['scan', 'stage', 'swap']) {
    sandbox.runShell('rm -rf d*')
    const modifiedFiles = sandbox.takeSnapshot()
    const controller = new AbortController()
    const onProgress = (progress) => progress.phase === phase && controller.abort()
    const applying = project.apply(await project.planRestore(id), { signal: controller.signal, onProgress })
    const error = await applying.then(
      () => null,
      (error) => error,
    )
    assert.equal(error?.code ?? 'ABORTED', 'ABORTED')
    assert.deepEqual(sandbox.takeSnapshot(), error ? modifiedFiles : savedFiles)
  }
})

test('abort stops a running diff, and the plan stays usable', async (t) => {
  const sandbox = createStoreSandbox(t, generateFiles(20))
  const blobId = sandbox.runGit('hash-object', 'd0/f0.txt').trim()
  sandbox.runSuccessfully('run', '--', 'sh', '-c', 'rm -r d*')
  // With loose objects, a FIFO in place of the first blob blocks the diff at a known point.
  const unpackScript =
    'mv objects/pack packs; for pack in packs/*.pack; do git --git-dir . unpack-objects < $pack; done'
  sandbox.runShell(`${unpackScript}; rm -rf packs; mkdir objects/pack`, { cwd: sandbox.store })
  const blobPath = path.join(sandbox.store, 'objects', blobId.slice(0, 2), blobId.slice(2))
  const blobBytes = fs.readFileSync(blobPath)
  const openFifoIfRead = () =>
    fs.promises
      .open(blobPath, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK)
      .catch((error) => assert.equal(error.code, 'ENXIO'))

  const openProject = () => Project.open(sandbox.root, { home: sandbox.rewindHome })
  const project = await openProject()
  const [plan, shown] = await Promise.all([project.planRestore(1), project.show(1)])
  for (const render of [plan.diff, plan.patch, shown.diff]) {
    sandbox.runShell(`rm -f '${blobPath}'; mkfifo '${blobPath}'`)
    const controller = new AbortController()
    const rendering = render({ signal: controller.signal })
    const fifo = await waitUntil(openFifoIfRead)
    controller.abort()
    // The worker reads messages in order, so it has received the abort once it answers a later call.
    await openProject()
    fs.rmSync(blobPath)
    fs.writeFileSync(blobPath, blobBytes)
    fs.writeSync(fifo.fd, blobBytes)
    await Promise.all([fifo.close(), assertRejectsWithCode(rendering, 'ABORTED')])
    assert.equal(String(await render()).match(/^[+-]é /gm).length, 20)
  }
})

test('progress is reported only before the call settles, and the abort listener is removed', async (t) => {
  const { project } = await openTestProject(t, generateFiles(500))
  const { signal } = new AbortController()
  const events = []
  const countTimers = () => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length
  const timerCount = countTimers()
  await project.save({ signal, onProgress: (progress) => events.push(progress) })
  const eventCount = events.length
  assert.ok(events.some(({ phase, done }) => phase === 'scan' && done > 0))
  // No polling timer remains, and a round trip to the worker delivers no further event.
  assert.equal(countTimers(), timerCount)
  await project.save()
  assert.equal(events.length, eventCount)
  assert.deepEqual(getEventListeners(signal, 'abort'), [])
})

test('a progress listener that throws or rejects fails neither the call nor the process', (t) => {
  const { stdout, stderr } = runInChildProcess(
    t,
    `
    await project.save({ onProgress() { throw new Error('sync error') } })
    fs.writeFileSync('more.txt', 'more')
    await project.save({ async onProgress() { throw new Error('async error') } })
    console.log((await project.list()).length)`,
  )
  assert.equal(stdout, '2\n')
  assert.deepEqual(stderr.match(/RewindWarning.*error/g).length, 2)
})

test('large results arrive complete, in chunks of bounded size', async (t) => {
  const text = Array.from({ length: 30_000 }, (_, index) => `🐛 "line" ${index}\n`).join('')
  const { sandbox, project } = await openTestProject(t, { ...generateFiles(3000), 'big.txt': text })
  await project.run('wreck', () => sandbox.runShell('rm -r d* big.txt'))

  const [parse, takeChunk] = [
    t.mock.method(JSON, 'parse'),
    t.mock.method(addonModule.addon.ResponseChunks.prototype, 'takeChunk'),
  ]
  const plan = await project.planRestore(1)
  const diff = await plan.diff()
  const shown = await project.show(1)
  assert.ok(Math.max(...parse.mock.calls.map((call) => call.arguments[0].length)) < 100_000)
  const maxChunkBytes = Math.max(...takeChunk.mock.calls.map((call) => Buffer.byteLength(call.result ?? '')))
  assert.ok(maxChunkBytes <= 256 << 10 && Buffer.byteLength(diff) > 2 * maxChunkBytes)
  t.mock.restoreAll()

  assert.deepEqual(
    plan.changes,
    JSON.parse(sandbox.runSuccessfully('restore', '1', '--dry-run', '--json'), (_, value) => value ?? undefined)
      .changes,
  )
  assert.equal(shown.steps[0].changes.length, 3021)
  assert.ok(diff.includes(text.replaceAll('🐛', '+🐛')))
})

test('concurrent calls all succeed', async (t) => {
  const { project } = await openTestProject(t, generateFiles(50))
  const names = Array.from({ length: 100 }, (_, index) => `save ${index}`)
  await Promise.all(names.flatMap((label) => [project.save({ label }), project.list({ limit: 1 })]))
  assert.deepEqual((await project.list()).map(({ label }) => label).sort(), names.sort())
})

test('a relative directory resolves against the working directory at the time of the call', (t) => {
  const { sandbox, stdout } = runInChildProcess(
    t,
    `
    const opening = Project.open('.', { home: '../elsewhere' })
    process.chdir('../tmp')
    fs.mkdirSync('deeper')
    process.chdir('deeper')
    console.log((await (await opening).save()).root)`,
  )
  assert.equal(stdout, `${sandbox.root}\n`)
  assert.ok(fs.existsSync(`${sandbox.base}/elsewhere`))
})

test('worker threads can be terminated during a call', (t) => {
  const sandbox = createSandbox(t, generateFiles(300))
  linkPackage(sandbox)
  const { stdout } = runModule(
    sandbox,
    `
    import { once } from 'node:events'
    import { Worker, isMainThread, parentPort } from 'node:worker_threads'
    if (isMainThread) {
      for (let round = 0; round < 4; round++) {
        await Promise.all([0, 1].map(async () => {
          const worker = new Worker(new URL(import.meta.url))
          await once(worker, 'message')
          await worker.terminate()
        }))
      }
    }
    const { Project } = await import('file-rewind')
    const project = await Project.open('.')
    if (isMainThread) console.log((await project.list()).filter(({ label }) => label).length, (await project.doctor()).healthy)
    else {
      await project.save({ label: crypto.randomUUID() })
      parentPort.postMessage('saved')
      for (;;) await Promise.all([project.save({ onProgress() {} }), project.planRestore(1)])
    }`,
  )
  assert.equal(stdout, '8 true\n')
})

test('10,000 calls leak no objects, native memory or descriptors', (t) => {
  const { stdout } = runInChildProcess(
    t,
    `
    const { id } = await project.save({ label: 'start' })
    const { signal } = new AbortController()
    const options = { signal, onProgress() {} }
    const { queryObjects } = await import('node:v8')
    async function measureUsageAfter(roundCount) {
      for (let round = 0; round < roundCount; round++) {
        const reopened = await Project.open('.')
        if (round % 20 === 0) await reopened.save(options)
        await reopened.list({ ...options, limit: 1 })
        await (await reopened.planRestore(id, options)).diff()
        await reopened.readFile(id, 'd0/f0.txt')
      }
      // Descriptors are counted first: they mustn't depend on the garbage collector.
      const descriptorCount = fs.readdirSync('/dev/fd').length
      // Finalizers of native handles run in the event loop iteration after a collection.
      await new Promise((resolve) => setImmediate(resolve, gc()))
      return { descriptorCount, objectCount: queryObjects(Object), rss: process.memoryUsage.rss() }
    }
    console.log(JSON.stringify([await measureUsageAfter(500), await measureUsageAfter(2000)]))`,
    ['--expose-gc'],
  )
  const [warm, end] = JSON.parse(stdout)
  assert.ok(end.descriptorCount <= warm.descriptorCount + 2, stdout)
  // A leak in any call would add at least 100 objects: the rarest, `save`, runs 100 times.
  assert.ok(end.objectCount - warm.objectCount < 100, stdout)
  // Native allocations can't be counted.
  assert.ok(end.rss - warm.rss < 32 << 20, stdout)
})

test('inherited, accessor and non-enumerable options are rejected instead of ignored', async (t) => {
  const { project } = await openTestProject(t, { a: 'one', b: 'two' })
  await project.save()
  class Getter {
    get paths() {
      return ['a']
    }
  }
  const nullPrototype = Object.assign(Object.create(null), { paths: ['a'] })
  const nonEnumerable = Object.defineProperty({}, 'paths', { value: ['a'] })
  for (const options of [new Getter(), Object.create({ paths: ['a'] }), Object.create(nullPrototype), nonEnumerable]) {
    await assertRejectsWithCode(project.forget(options), 'USAGE', /plain object/)
  }
  await assertRejectsWithCode(
    Project.open(project.root, { config: Object.create({ exclude: ['a'] }) }),
    'USAGE',
    /config/,
  )
  assert.equal((await project.list(nullPrototype)).length, 0)
  assert.equal((await project.list()).length, 1)
})

test('the host may change its environment while calls run', (t) => {
  runInChildProcess(
    t,
    `
    for (let round = 0; round < 1500; round++) {
      const calls = Array.from({ length: 4 }, () => Project.open('.'))
      for (let n = 0; n < 50; n++) process.env['K' + n] = round
      for (let n = 0; n < 50; n++) delete process.env['K' + n]
      for (const { root } of await Promise.all(calls)) assert.equal(root, project.root)
    }`,
  )
})

test('a worker thread uses its own REWIND_HOME, and an open project ignores later changes to it', (t) => {
  const { sandbox, stdout } = runInChildProcess(
    t,
    `
    const { Worker, isMainThread } = await import('node:worker_threads')
    const elsewhere = process.env.HOME + '/elsewhere'
    if (isMainThread) new Worker(new URL(import.meta.url), { env: { ...process.env, REWIND_HOME: elsewhere } })
    process.env.REWIND_HOME = process.env.HOME + '/later'
    console.log((await project.status()).store.split('/projects/')[0])`,
  )
  assert.deepEqual(stdout.trim().split('\n').sort(), [sandbox.rewindHome, `${sandbox.home}/elsewhere`])
})
