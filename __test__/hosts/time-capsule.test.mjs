// The Git Time Capsule plugin's contract, on real Cordis. Each title starts with the contract points that it covers.
// The Rust tests of the inventory cover point 9.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'

import { Context } from '@deepseek-ai/cordis'

import plugin, { applyCapsule } from '../../npm/pi-harness/time-capsule.mjs'
import { loadNative } from '../../npm/pi/native.mjs'
import { createGitSandbox } from '../support/capsules.mjs'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { useSandboxEnvironment, provideServices } from './harness-services.mjs'
import { waitUntil } from '../support/wait.mjs'

const createSession = (cwd, sessionId = 'one') => ({ sessionId, sessionManager: { getCwd: () => cwd } })

/** Starts the plugin in a repository whose `a.txt` has an unstaged change from "one" to "two". */
async function startPlugin(t, config = { timeoutMs: 60_000 }) {
  const context = new Context()
  t.after(() => context.fiber.dispose())
  const sandbox = createGitSandbox(t)
  useSandboxEnvironment(t, sandbox)
  sandbox.writeFile('a.txt', 'two\n')
  const agentDir = path.join(sandbox.base, 'agent dir')
  const store = path.join(agentDir, 'capsules')
  const { tools, panels } = provideServices(context, { cwd: sandbox.root, agentDir })
  const runtime = { session: createSession(sandbox.root) }
  context.provide('piRuntime', runtime)
  const fiber = await context.plugin(plugin, config)
  const [snapshotTool, restoreTool] = ['git_snapshot', 'git_restore'].map((name) => tools.get(name))
  return {
    sandbox,
    agentDir,
    store,
    runtime,
    fiber,
    tools,
    panels,
    runSnapshotTool: (signal) => snapshotTool.execute('id', {}, signal),
    saveCapsule: async () => (await snapshotTool.execute('id', {})).details.name,
    restoreCapsule: (name, signal) => restoreTool.execute('id', { name, confirm: true }, signal),
    readPanel: () => panels.get('git-time-capsule-panel').read(),
    listStoredFiles: () => (fs.existsSync(store) ? fs.readdirSync(store) : []),
    fillStore(count, suffix = '.patch') {
      fs.mkdirSync(store, { recursive: true })
      for (let index = 0; index < count; index++)
        fs.writeFileSync(path.join(store, `${String(index).padStart(4, '0')}${suffix}`), 'x')
    },
  }
}

/** Runs `action` directly before or after the job `name` calls `mayWrite`. */
function interceptMayWrite(t, name, when, action) {
  const { addon } = loadNative()
  const originalFunction = addon[name]
  t.mock.method(addon, name, (job, mayWrite) =>
    originalFunction(job, () => {
      if (when === 'before') action()
      const allowed = mayWrite()
      if (when === 'after') action()
      return allowed
    }),
  )
}

/** Blocks every capture job, as a hung disk would. `releaseJobs` unblocks them and waits for them. */
function blockCaptureJobs(t, { sandbox, store }) {
  const { addon } = loadNative()
  const [originalFunction, { promise: released, resolve }, jobs] = [
    addon.savePluginCapsule,
    Promise.withResolvers(),
    [],
  ]
  const { mock } = t.mock.method(addon, 'savePluginCapsule', (_, mayWrite) => {
    // A separate job that is never cancelled, so only `mayWrite` can stop it.
    const argumentsJson = JSON.stringify({ dir: sandbox.root, store })
    jobs.push(released.then(() => originalFunction(new addon.Call(argumentsJson, EXECUTABLE_PATH, false), mayWrite)))
    return jobs.at(-1)
  })
  return { getJobCount: () => jobs.length, releaseJobs: () => (mock.restore(), resolve(), Promise.all(jobs)) }
}

test('1, 2, 5, 10: each capture is a new file, its counts describe only its patch, and the result has no directory path', async (t) => {
  const { sandbox, runSnapshotTool, store, readPanel } = await startPlugin(t)
  sandbox.writeFile('untracked.txt', 'new\n')
  interceptMayWrite(t, 'savePluginCapsule', 'before', () => sandbox.runShell('echo x >> late.txt; git add -N late.txt'))
  const [first, second] = [await runSnapshotTool(), await runSnapshotTool()]
  const { name } = first.details
  const patch = fs.readFileSync(path.join(store, name), 'utf8')
  assert.deepEqual(first, {
    content: [{ type: 'text', text: `Git undo capsule saved: ${name}` }],
    details: { name, bytes: patch.length, files: 1 },
  })
  assert.notEqual(second.details.name, name)
  assert.doesNotMatch(patch, /untracked/)
  const panelData = await readPanel()
  assert.deepEqual(panelData, {
    latest: {
      action: 'capture',
      status: 'completed',
      at: new Date(panelData.latest.at).toISOString(),
      ...second.details,
    },
    capsules: [second, first]
      .map(({ details }) => ({ name: details.name, bytes: details.bytes }))
      .sort((a, b) => (a.name < b.name ? 1 : -1)),
    inventory: { total: 2, shown: 2, truncated: false, displayLimit: 20 },
    timeoutMs: 60_000,
    limits: { capsuleBytes: 8 << 20, inventory: 256, directoryEntries: 4096 },
  })
})

test('3, 4: without unstaged changes or a work tree, a capture fails, creates no store, and the panel shows the error', async (t) => {
  const { sandbox, runSnapshotTool, agentDir, readPanel } = await startPlugin(t)
  sandbox.runGit('add', 'a.txt')
  const index = fs.readFileSync(sandbox.resolvePath('.git/index'))
  await assert.rejects(runSnapshotTool(), /no unstaged changes/)
  assert.deepEqual(fs.readFileSync(sandbox.resolvePath('.git/index')), index)
  fs.rmSync(sandbox.resolvePath('.git'), { recursive: true })
  const error = await runSnapshotTool().catch((error) => error)
  assert.match(error.message, /Git work tree/)
  const { latest } = await readPanel()
  assert.deepEqual(latest, { action: 'capture', status: 'failed', at: latest.at, error: error.message })
  assert.ok(!fs.existsSync(agentDir))
})

test('6, 7, 8, 11, 16: exact bytes are restored before the first commit, under any Git config and environment', async (t) => {
  const { sandbox, saveCapsule, restoreCapsule, store, readPanel } = await startPlugin(t)
  const original = Buffer.from('caf\xe9  \n', 'latin1')
  sandbox.writeFiles({ 'a.txt': original, '.gitattributes': '* diff=spy\n' })
  sandbox.runShell(
    'git add -A; git config diff.spy.textconv "touch ../ran; cat"; git config diff.noprefix true; git config apply.whitespace error-all',
  )
  sandbox.runShell('git init -q ../decoy')
  Object.assign(process.env, {
    GIT_DIR: path.join(sandbox.base, 'decoy/.git'),
    GIT_WORK_TREE: path.join(sandbox.base, 'decoy'),
    PATH: '',
  })
  sandbox.writeFile('a.txt', Buffer.from('\xff\t\n', 'latin1'))
  const index = fs.readFileSync(sandbox.resolvePath('.git/index'))
  const name = await saveCapsule()
  const patch = fs.readFileSync(path.join(store, name), 'latin1')
  assert.ok(patch.startsWith('diff --git a/a.txt b/a.txt\n') && patch.endsWith('-caf\xe9  \n+\xff\t\n'))
  assert.deepEqual(await restoreCapsule(name), {
    content: [{ type: 'text', text: `Git undo capsule restored: ${name}` }],
    details: { name, restored: true },
  })
  assert.deepEqual(
    [fs.readFileSync(sandbox.resolvePath('a.txt')), fs.readFileSync(sandbox.resolvePath('.git/index'))],
    [original, index],
  )
  assert.ok(!fs.existsSync(path.join(sandbox.base, 'ran')))
  const { latest } = await readPanel()
  assert.deepEqual(latest, {
    action: 'restore',
    status: 'completed',
    at: latest.at,
    name,
    bytes: patch.length,
    files: 1,
    restored: true,
  })
})

test('12, 13: an unconfirmed or conflicting restore changes nothing, and shows no contents', async (t) => {
  const { sandbox, saveCapsule, restoreCapsule, tools } = await startPlugin(t)
  const name = await saveCapsule()
  for (const confirm of [false, 'true', 1, undefined])
    await assert.rejects(tools.get('git_restore').execute('id', { name, confirm }), /confirm/)
  assert.equal(sandbox.readFile('a.txt'), 'two\n')
  sandbox.writeFile('a.txt', 'three\n')
  await assert.rejects(restoreCapsule(name), {
    code: 'CONFLICT',
    message: /^(?!.*three).*a\.txt.*Nothing was written\.$/,
  })
  assert.equal(sandbox.readFile('a.txt'), 'three\n')
})

test('14, 15: symlinked, oversize and unsafely named capsules are rejected', async (t) => {
  const { sandbox, saveCapsule, restoreCapsule, store } = await startPlugin(t)
  const name = await saveCapsule()
  fs.symlinkSync(name, path.join(store, 'link.patch'))
  await assert.rejects(restoreCapsule('link.patch'), /regular file/)
  fs.writeFileSync(path.join(store, 'big.patch'), Buffer.alloc((8 << 20) + 1))
  await assert.rejects(restoreCapsule('big.patch'), /8 MiB/)
  const unsafeNames = [
    'a\0.patch',
    ' a.patch',
    'a.patch ',
    'a\\b.patch',
    'a\n.patch',
    'a\u202e.patch',
    'a\u200b.patch',
    `${'é'.repeat(125)}.patch`,
    `../capsules/${name}`,
    'a.diff',
  ]
  for (const unsafeName of unsafeNames)
    await assert.rejects(restoreCapsule(unsafeName), { code: 'USAGE', message: /capsule name/ })
  await assert.rejects(restoreCapsule('\ud800.patch'), /valid string/)
  assert.equal(sandbox.readFile('a.txt'), 'two\n')
})

test('17: a capsule that is deleted during its restore still restores', async (t) => {
  const { sandbox, saveCapsule, restoreCapsule, store } = await startPlugin(t)
  const name = await saveCapsule()
  interceptMayWrite(t, 'restorePluginCapsule', 'before', () => fs.rmSync(path.join(store, name)))
  await restoreCapsule(name)
  assert.equal(sandbox.readFile('a.txt'), 'one\n')
})

test('18: a restore that is cancelled after writing has begun advises inspecting the workspace', async (t) => {
  const { sandbox, saveCapsule, restoreCapsule, readPanel } = await startPlugin(t)
  const [name, controller] = [await saveCapsule(), new AbortController()]
  interceptMayWrite(t, 'restorePluginCapsule', 'after', () => controller.abort(new Error('enough')))
  await assert.rejects(restoreCapsule(name, controller.signal), /enough.*rolled back; inspect the workspace/)
  assert.deepEqual([sandbox.readFile('a.txt'), (await readPanel()).latest.status], ['two\n', 'cancelled'])
})

test('18, 26: a job that hangs after mayWrite is abandoned, and reports that files may have changed', async (t) => {
  const { saveCapsule, restoreCapsule } = await startPlugin(t)
  const [name, controller] = [await saveCapsule(), new AbortController()]
  const keepAliveTimer = setInterval(() => {}, 1000)
  t.after(() => clearInterval(keepAliveTimer))
  t.mock.method(
    loadNative().addon,
    'restorePluginCapsule',
    (_, mayWrite) => new Promise(() => mayWrite() && controller.abort()),
  )
  await assert.rejects(restoreCapsule(name, controller.signal), /Files may have changed; inspect the workspace/)
})

test('19: a symlinked store is rejected, and symlinked entries are not listed', async (t) => {
  const { saveCapsule, restoreCapsule, store, readPanel } = await startPlugin(t)
  const name = await saveCapsule()
  fs.symlinkSync(name, path.join(store, 'link.patch'))
  assert.deepEqual(
    (await readPanel()).capsules.map((capsule) => capsule.name),
    [name],
  )
  fs.renameSync(store, `${store}-real`)
  fs.symlinkSync(`${store}-real`, store)
  for (const attempt of [saveCapsule, () => restoreCapsule(name), readPanel])
    await assert.rejects(attempt(), /<agent directory>\/capsules is a symlink/)
})

test('20, 21, 22: a full store rejects captures, and the panel returns a copy of 20 entries', async (t) => {
  const { saveCapsule, fillStore, listStoredFiles, store, readPanel } = await startPlugin(t)
  fillStore(21)
  const panelData = await readPanel()
  assert.deepEqual(
    [panelData.capsules[0].name, panelData.inventory],
    ['0020.patch', { total: 21, shown: 20, truncated: true, displayLimit: 20 }],
  )
  fillStore(255)
  await saveCapsule()
  ;(await readPanel()).latest.status = 'tampered'
  assert.equal((await readPanel()).latest.status, 'completed')
  await assert.rejects(saveCapsule(), /256 capsules/)
  assert.deepEqual([listStoredFiles().length, (await readPanel()).inventory.total], [256, 256])
  fillStore(256)
  await assert.rejects(readPanel(), /256 capsules/)
  fs.rmSync(store, { recursive: true })
  fillStore(4096, '.other')
  await assert.rejects(saveCapsule(), /4096/)
  assert.equal(listStoredFiles().length, 4096)
})

test('23, 25: an error is short, printable, free of private paths, the same in the panel, and keeps its cause', async (t) => {
  const { sandbox, agentDir, runSnapshotTool, readPanel, listStoredFiles } = await startPlugin(t)
  const reason = new Error(
    `stop \x1b[2J\u202e ${sandbox.root}/a.txt ${agentDir} ${sandbox.base}/other ${'x'.repeat(5000)}`,
  )
  const error = await runSnapshotTool(AbortSignal.abort(reason)).catch((error) => error)
  assert.match(error.message, /^stop +\[2J +<workspace>\/a\.txt <agent directory> <path> x+… Nothing was written\.$/)
  assert.deepEqual([error.message.length, error.cause], [2000, reason])
  const { latest } = await readPanel()
  assert.deepEqual(latest, { action: 'capture', status: 'cancelled', at: latest.at, error: error.message })
  await assert.rejects(runSnapshotTool(AbortSignal.abort()), /aborted/)
  assert.deepEqual(listStoredFiles(), [])
})

test("24, 26: a hung job's error names the timeout, and the job writes no capsule when it resumes", async (t) => {
  const fixture = await startPlugin(t, { timeoutMs: 100.9 })
  const { releaseJobs } = blockCaptureJobs(t, fixture)
  await assert.rejects(fixture.runSnapshotTool(), /Timed out after 100 ms\. Nothing was written/)
  assert.equal((await fixture.readPanel()).latest.status, 'failed')
  await releaseJobs()
  assert.deepEqual(fixture.listStoredFiles(), [])
})

test('25, 27: calls run one at a time, and can be cancelled in the queue, while running, or by unloading', async (t) => {
  const fixture = await startPlugin(t)
  const { getJobCount, releaseJobs } = blockCaptureJobs(t, fixture)
  const controllers = [new AbortController(), new AbortController(), new AbortController()]
  const [running, queued, last] = controllers.map(({ signal }) =>
    fixture.runSnapshotTool(signal).catch((error) => error.message),
  )
  controllers[1].abort('not this one')
  assert.match(await queued, /^not this one/)
  await waitUntil(() => getJobCount() > 0)
  // The queue advances through microtasks only, so a second job would have started by the next macrotask.
  await yieldToEventLoop()
  assert.equal(getJobCount(), 1)
  controllers[0].abort('nor this')
  assert.match(await running, /^nor this/)
  await waitUntil(() => getJobCount() === 2)
  await fixture.fiber.dispose()
  assert.match(await last, /unloaded/)
  await releaseJobs()
  assert.deepEqual([fixture.listStoredFiles(), fixture.tools.size, fixture.panels.size], [[], 0, 0])
})

test('28, 29: both tools are sequential, reject additional properties, and accept only plain data', async (t) => {
  const { tools, listStoredFiles } = await startPlugin(t)
  const revoked = Proxy.revocable({}, {})
  revoked.revoke()
  const withGetter = Object.defineProperty({ confirm: true }, 'name', {
    enumerable: true,
    get: () => assert.fail('a getter ran'),
  })
  assert.deepEqual([...tools.keys()], ['git_snapshot', 'git_restore'])
  for (const { executionMode, parameters, execute } of tools.values()) {
    assert.deepEqual([executionMode, parameters.additionalProperties], ['sequential', false])
    for (const input of [{ extra: 1 }, { [Symbol('s')]: 1 }, withGetter, [], new Map(), revoked.proxy, null, 'text']) {
      await assert.rejects(execute('id', input), /plain|Unknown key/)
    }
  }
  assert.deepEqual(listStoredFiles(), [])
})

test('30, 31: a bad config or a failed panel leaves nothing registered; timeouts are clamped', async (t) => {
  const context = new Context()
  t.after(() => context.fiber.dispose())
  const { tools, panels } = provideServices(context, { cwd: '/nowhere', agentDir: '/nowhere' })
  await assert.rejects(async () => context.plugin(plugin, { timeout: 1 }), /Unknown key timeout/)
  panels.set('git-time-capsule-panel', {})
  await assert.rejects(async () => context.plugin(plugin, {}), /registered already/)
  assert.equal(tools.size, 0)
  const timeouts = [NaN, Infinity, undefined, 1, 1e9].map(
    (timeoutMs) => plugin.Config['~standard'].validate({ timeoutMs }).value.timeoutMs,
  )
  assert.deepEqual(timeouts, [15_000, 15_000, 15_000, 100, 60_000])
})

const SCOPE_CHANGES = {
  session: (runtime) => (runtime.session = { ...runtime.session }),
  manager: ({ session }) => (session.sessionManager = { ...session.sessionManager }),
  id: ({ session }) => (session.sessionId = 'two'),
  directory: ({ session }, sandbox) => (session.sessionManager.getCwd = () => sandbox.home),
}
for (const [property, change] of Object.entries(SCOPE_CHANGES)) {
  test(`32: a new ${property} directly before the write cancels it and the queued jobs, and clears the panel`, async (t) => {
    const { sandbox, runtime, saveCapsule, runSnapshotTool, restoreCapsule, listStoredFiles, readPanel } =
      await startPlugin(t)
    const name = await saveCapsule()
    interceptMayWrite(t, 'restorePluginCapsule', 'before', () => change(runtime, sandbox))
    await Promise.all(
      [restoreCapsule(name), runSnapshotTool()].map((call) => assert.rejects(call, /changed\. Nothing was written/)),
    )
    assert.deepEqual(
      [sandbox.readFile('a.txt'), listStoredFiles(), (await readPanel()).latest],
      ['two\n', [name], null],
    )
  })
}

test("32: jobs use the session's directory, and a late result isn't shown to the next session", async (t) => {
  const { sandbox, runtime, saveCapsule, restoreCapsule, readPanel } = await startPlugin(t)
  const other = createGitSandbox(t, { 'b.txt': 'one\n' })
  other.writeFile('b.txt', 'two\n')
  runtime.session = createSession(other.root)
  const name = await saveCapsule()
  interceptMayWrite(t, 'restorePluginCapsule', 'after', () => (runtime.session = createSession(sandbox.root)))
  await assert.rejects(restoreCapsule(name), /changed\. The restore had already been written/)
  assert.deepEqual(
    [other.readFile('b.txt'), sandbox.readFile('a.txt'), (await readPanel()).latest],
    ['one\n', 'two\n', null],
  )
})

test('applyCapsule restores a file that stock Git wrote', async (t) => {
  const { sandbox } = await startPlugin(t)
  sandbox.runShell('git diff --binary > ../old.patch')
  await applyCapsule(sandbox.root, path.join(sandbox.base, 'old.patch'), 60_000)
  assert.equal(sandbox.readFile('a.txt'), 'one\n')
})
