// Concurrent rewind processes, and programs that write during a restore.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import {
  createStoreSandbox,
  findFilesContainingSample,
  isStagingPath,
  listFilesRecursively,
} from '../support/store.mjs'
import { LINUX_ONLY } from '../support/sandbox.mjs'

test('64 saves from 8 processes all succeed, with concurrent hooks, restores, gc and readers', async (t) => {
  const sandbox = createStoreSandbox(t, { shared: 'first' })
  sandbox.writeConfig({ hookTimeoutSeconds: 100 })
  const first = sandbox.saveWithSnapshot()
  const runAsync = async (args, input) => {
    const { status, stdout, stderr } = await sandbox.startRewind(args, { input }).done
    assert.equal(status, 0, `${args}: ${stdout}${stderr}`)
    return stdout
  }
  const repeatSequentially = async (roundCount, work) => {
    for (let round = 0; round < roundCount; round++) await work(round)
  }
  const saves = []
  const runSaveLoop = (_, name) =>
    repeatSequentially(8, async (round) => {
      sandbox.writeFile(`file-${name}`, `${name} ${round}`)
      saves.push({ name, round, id: JSON.parse(await runAsync(['--json', 'save'])).id })
    })
  await Promise.all([
    ...Array.from({ length: 8 }, runSaveLoop),
    repeatSequentially(8, async () =>
      assert.equal(await runAsync(['hook', 'codex'], sandbox.buildPayload('Stop')), ''),
    ),
    repeatSequentially(8, async (round) =>
      assert.doesNotMatch(
        await runAsync(['hook', 'codex'], sandbox.buildPayload('UserPromptSubmit', { prompt: `turn ${round}` })),
        /systemMessage/,
      ),
    ),
    repeatSequentially(4, async () => {
      sandbox.writeFile('shared', 'changed')
      await runAsync(['restore', first.id, '-y', '--', 'shared'])
      assert.equal(sandbox.readFile('shared'), 'first')
    }),
    repeatSequentially(6, () => runAsync(['gc'])),
    repeatSequentially(8, () => runAsync(['list'])),
    repeatSequentially(8, () => runAsync(['doctor'])),
  ])
  assert.equal(sandbox.listLabels().length, 1 + 64 + 8)
  for (const { name, round, id } of saves)
    assert.equal(sandbox.runSuccessfully('show', `${id}:file-${name}`), `${name} ${round}`)
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
})

const WRITE_FUNCTIONS = {
  'by path': "const write = (line) => fs.appendFileSync('server.txt', line)",
  'through an open descriptor': "const out = fs.openSync('server.txt', 'a'), write = (line) => fs.writeSync(out, line)",
}

// Only Linux can report whether a file is open for writing.
for (const [writeMethod, writeFunction] of Object.entries(WRITE_FUNCTIONS)) {
  test(
    `a server that keeps appending ${writeMethod} doesn't block a restore, and loses no line`,
    LINUX_ONLY,
    async (t) => {
      const sandbox = createStoreSandbox(t, { 'server.txt': '', code: 'first' })
      const first = sandbox.saveWithSnapshot()
      const script = `${writeFunction}
      let count = 0
      const timer = setInterval(() => (write(++count + '\\n'), count === 1 && console.log()), 1)
      process.stdin.resume().on('end', () => (clearInterval(timer), console.log(count)))`
      const server = spawn(process.execPath, ['-e', script], { cwd: sandbox.root })
      t.after(() => server.kill())
      await once(server.stdout, 'data')
      for (let round = 0; round < 5; round++) {
        sandbox.writeFile('code', 'changed')
        sandbox.runSuccessfully('restore', first.id, '-y')
        assert.equal(sandbox.readFile('code'), 'first')
      }
      server.stdin.end()
      const count = Number(await once(server.stdout, 'data'))
      const stored = sandbox.runGitInStore(
        'grep',
        '-h',
        '',
        ...sandbox.runGitInStore('rev-list', '--all').trim().split('\n'),
      )
      const onDisk = [
        sandbox.resolvePath('server.txt'),
        ...listFilesRecursively(path.join(sandbox.store, 'set-aside')),
      ].map((file) => fs.readFileSync(file, 'utf8'))
      const lines = new Set([stored, ...onDisk].join('\n').split('\n'))
      assert.deepEqual(
        Array.from({ length: count }, (_, index) => `${index + 1}`).filter((line) => !lines.has(line)),
        [],
      )
      assert.deepEqual(Object.keys(sandbox.takeSnapshot()).filter(isStagingPath), [])
    },
  )
}

test('a replaced file that is open for writing is kept and reported, until its path is forgotten', LINUX_ONLY, (t) => {
  const sandbox = createStoreSandbox(t, { 'logs/server.txt': 'first\n' })
  const first = sandbox.saveWithSnapshot()
  const descriptor = fs.openSync(sandbox.resolvePath('logs/server.txt'), 'a')
  fs.writeSync(descriptor, 'second\n')
  const { warnings } = sandbox.runJson('restore', first.id, '-y')
  const lateContent = Buffer.from('written after the restore, and so in no checkpoint at all\n')
  fs.writeSync(descriptor, lateContent)
  fs.closeSync(descriptor)
  sandbox.runSuccessfully('forget', 'unrelated', '-y')
  const keptFiles = findFilesContainingSample(sandbox.store, lateContent)
  assert.equal(keptFiles.length, 1)
  assert.ok(warnings[0].includes(keptFiles[0]), warnings[0])
  sandbox.runSuccessfully('forget', 'logs', '-y')
  assert.deepEqual(findFilesContainingSample(sandbox.store, lateContent), [])
})
