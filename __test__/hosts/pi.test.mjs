import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import { visibleWidth } from '@earendil-works/pi-tui'

import { loadNative } from '../../npm/pi/native.mjs'
import { Recorder } from '../../npm/pi/recorder.mjs'
import { REPOSITORY_ROOT } from '../support/sandbox.mjs'
import { createPiSandbox, PiRpcClient, SECRET, VERSIONS } from './pi.mjs'

function createInstalledSandbox(t, version) {
  const sandbox = createPiSandbox(t, version)
  sandbox.runSuccessfully('install', 'pi')
  return sandbox
}

/** Runs two prompts. `states` has a snapshot from before each prompt and one from after both. */
async function runTwoPrompts(t, version) {
  const sandbox = createInstalledSandbox(t, version)
  const [pi, states] = [new PiRpcClient(t, sandbox), [sandbox.takeSnapshot()]]
  for (const prompt of ['edit the app', 'bad command']) {
    await pi.sendPrompt(prompt)
    states.push(sandbox.takeSnapshot())
  }
  assert.ok(!sandbox.hasPath('src'))
  return { sandbox, pi, states }
}

const getOptionPrompts = ({ options }) => options.map((option) => option.split(/ {2,}/).at(-1))

for (const version of Object.keys(VERSIONS)) {
  test(`Pi ${version}: /rewind restores and undoes without the model, which is notified once`, async (t) => {
    const { sandbox, pi, states } = await runTwoPrompts(t, version)
    const requestCount = sandbox.readModelRequests().length
    const [menu, confirmation] = await pi.runCommand('/rewind', /bad command/, false)
    assert.deepEqual(getOptionPrompts(menu), ['bad command', 'edit the app', 'Undo the last restore'])
    assert.match(confirmation.message, /\+edited/)
    assert.match(confirmation.message, /\.env/)
    assert.doesNotMatch(confirmation.message, new RegExp(SECRET))
    assert.deepEqual(sandbox.takeSnapshot(), states[2])

    await pi.runCommand('/rewind', /edit the app/, true)
    assert.deepEqual(sandbox.takeSnapshot(), states[0])
    await pi.runCommand('/rewind', /Undo/, true)
    assert.deepEqual(sandbox.takeSnapshot(), states[2])
    await pi.runCommand('/rewind restore 1')
    await pi.runCommand('/rewind yes')
    assert.deepEqual(sandbox.takeSnapshot(), states[1])
    assert.equal(sandbox.readModelRequests().length, requestCount)

    await pi.sendPrompt('say hello')
    await pi.sendPrompt('say hello')
    const restoreNotes = sandbox
      .readModelRequests()
      .slice(requestCount)
      .map((request) =>
        JSON.parse(request).filter(({ role, content }) => role === 'user' && /junk\.txt/.test(JSON.stringify(content))),
      )
    assert.deepEqual(
      restoreNotes.map((notes) => notes.length),
      [1, 1],
    )
    assert.doesNotMatch(sandbox.readModelRequests().join(), new RegExp(SECRET))
  })

  test(`Pi ${version}: tree navigation and a fork offer a restore, and the menu follows the branch`, async (t) => {
    const { sandbox, pi, states } = await runTwoPrompts(t, version)
    await pi.runCommand('/goto bad command', /Bring/, true)
    assert.deepEqual(sandbox.takeSnapshot(), states[1])
    await pi.sendPrompt('say hello')
    assert.deepEqual(getOptionPrompts((await pi.runCommand('/rewind'))[0]).slice(0, -1), ['say hello', 'edit the app'])
    assert.deepEqual(await pi.runCommand('/goto after edit the app'), [])
    await pi.runCommand('/goto after bad command', /Keep/)
    assert.deepEqual(sandbox.takeSnapshot(), states[1])
    await pi.runCommand('/goto after say hello')
    await pi.runCommand('/goto after bad command', /Bring/, true)
    assert.deepEqual(sandbox.takeSnapshot(), states[2])

    const { messages } = await pi.sendRequest({ type: 'get_fork_messages' })
    Object.assign(pi, { answers: [/Bring/, true], dialogs: [] })
    await pi.sendRequest({ type: 'fork', entryId: messages.find(({ text }) => text === 'bad command').entryId })
    assert.equal(pi.dialogs.length, 2)
    assert.deepEqual(sandbox.takeSnapshot(), states[1])
    await pi.runCommand('/rewind', /edit the app/, true)
    assert.deepEqual(sandbox.takeSnapshot(), states[0])
  })
}

test('pi -p records each prompt and writing tool, and the terminal restores', (t) => {
  const sandbox = createInstalledSandbox(t)
  const before = sandbox.takeSnapshot()
  for (const prompt of ['edit the app', 'bad command'])
    assert.equal(sandbox.runProgram([...sandbox.piCommand, '-p', prompt], { input: '' }).stdout, 'All done.\n')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map(({ label, host, steps }) => [label, host, steps]),
    [
      ['bad command', 'pi', 1],
      ['edit the app', 'pi', 1],
    ],
  )
  assert.deepEqual(
    sandbox.runJson('show', '2').steps.flatMap(({ changes }) => changes.map(({ credits }) => credits[0].author)),
    ['edit'],
  )
  assert.match(sandbox.runProgram([...sandbox.piCommand, '-p', '/rewind'], { input: '' }).stderr, /bad command/)
  sandbox.runSuccessfully('restore', '2', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('a queued prompt gets its own checkpoint, and /rewind waits until Pi is idle', async (t) => {
  const sandbox = createInstalledSandbox(t)
  sandbox.addScript({
    slow: [{ tool: 'bash', command: 'until test -e ../go; do sleep 0.02; done; echo slow > slow.txt' }],
  })
  const pi = new PiRpcClient(t, sandbox)
  await Promise.all([once(pi, 'tool_execution_start'), pi.sendRequest({ type: 'prompt', message: 'slow' })])
  await pi.sendRequest({ type: 'follow_up', message: 'bad command' })
  const pendingRestore = pi.runCommand('/rewind', /bad command/, true)
  await pi.sendRequest({ type: 'get_state' })
  fs.writeFileSync(path.join(sandbox.base, 'go'), '')
  await pendingRestore
  assert.deepEqual(sandbox.listLabels(), ['bad command', 'slow'])
  assert.deepEqual(
    [sandbox.readFile('slow.txt'), sandbox.readFile('src/app.js'), sandbox.hasPath('junk.txt')],
    ['slow\n', 'original\n', false],
  )
})

test('started in a subdirectory, /rewind still finds the project after its .git is deleted', async (t) => {
  const sandbox = createInstalledSandbox(t)
  sandbox.runGit('init', '-q')
  sandbox.addScript({ 'go wild': [{ tool: 'bash', command: 'rm -rf ../.git ../.env' }] })
  const pi = new PiRpcClient(t, { ...sandbox, root: sandbox.resolvePath('src') })
  await pi.sendPrompt('go wild')
  await pi.runCommand('/rewind', /go wild/, true)
  assert.ok(sandbox.hasPath('.env'))
})

test('a file that changes between the preview and the confirmation stops the restore', async (t) => {
  const { sandbox, pi } = await runTwoPrompts(t)
  await pi.runCommand('/rewind', /bad command/, () => (sandbox.writeFile('notes.md', 'mine\n'), true))
  assert.match(pi.notices.at(-1), /notes\.md/)
  assert.deepEqual([sandbox.hasPath('notes.md'), sandbox.hasPath('src')], [true, false])
})

test('an unprotected prompt is reported, and never resolves to an older checkpoint', async (t) => {
  const sandbox = createInstalledSandbox(t)
  const pi = new PiRpcClient(t, sandbox)
  await pi.sendPrompt('edit the app')
  sandbox.writeConfig('{ "exclude": 3 }')
  await pi.sendPrompt('bad command')
  assert.equal(pi.notices.filter((notice) => /exclude/.test(notice)).length, 1)
  sandbox.writeConfig({})
  const [menu] = await pi.runCommand('/rewind', /bad command/)
  assert.match(menu.options[0], /^no checkpoint/)
  assert.deepEqual(await pi.runCommand('/goto bad command'), [])
})

test('a stalled disk blocks neither the prompt nor the exit', (t) => {
  const sandbox = createInstalledSandbox(t)
  sandbox.runSuccessfully('save')
  // Opening a FIFO without a writer blocks forever, like a stalled mount.
  sandbox.runShell('rm "$FILE"; mkfifo "$FILE"', { env: { FILE: path.join(sandbox.store, 'rewind.json') } })
  sandbox.writeConfig({ hookTimeoutSeconds: 0.1 })
  const { status, stdout, stderr } = sandbox.runProgram([...sandbox.piCommand, '-p', 'edit the app'], { input: '' })
  assert.deepEqual([status, stdout, stderr.match(/time\w*( \w+)? out/gi)?.length], [0, 'All done.\n', 1])
})

test('each session gets one terminal-safe warning about a failure', async () => {
  const [recorder, notices] = [new Recorder('pi'), []]
  for (const session of ['one', 'one', 'two']) {
    const conversation = {
      get dir() {
        throw new Error('no \x1b[2J directory')
      },
      manager: { getSessionId: () => session },
      showWarning: (notice) => notices.push(notice),
    }
    await recorder.recordEvent({ type: 'session_start' }, conversation)
  }
  assert.deepEqual(notices, Array(2).fill("rewind: this session isn't protected. no  [2J directory."))
})

test('without the addon, Pi still works and warns once', (t) => {
  const sandbox = createPiSandbox(t)
  const packageCopy = path.join(sandbox.base, 'package')
  fs.cpSync(path.join(REPOSITORY_ROOT, 'npm'), path.join(packageCopy, 'npm'), {
    recursive: true,
    filter: (file) => path.basename(file) !== 'native',
  })
  fs.copyFileSync(path.join(REPOSITORY_ROOT, 'package.json'), path.join(packageCopy, 'package.json'))
  const { stdout, stderr } = sandbox.runProgram([...sandbox.piCommand, '-e', packageCopy, '-p', 'edit the app'], {
    input: '',
  })
  assert.deepEqual(
    [stdout, sandbox.readFile('src/app.js'), stderr.match(/isn't protected/g)?.length],
    ['All done.\n', 'edited\n', 1],
  )
})

test("no character makes a picker's line wider than Pi allows", () => {
  const { addon } = loadNative()
  const clusters = ['❤️', '👨‍👩‍👧', '🇩🇪', '1️⃣', 'กำ', 'ｶﾞ', 'क्षि', '\t']
  for (let codePoint = 0xa0; codePoint < 0x20000; codePoint++)
    if (codePoint < 0xd800 || codePoint > 0xdfff) clusters.push(String.fromCodePoint(codePoint))
  const tooWide = clusters.filter(
    (cluster) => visibleWidth(addon.truncatePiLine(`\x1b[32m${cluster.repeat(12)}\x1b[0m`, 9)) > 9,
  )
  assert.deepEqual(tooWide, [])
  assert.equal(addon.truncatePiLine('привет, 世界', 11), 'привет, 世')
})
