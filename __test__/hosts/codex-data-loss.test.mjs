// Codex destroys Git data and bulk data through a script that the hook can't inspect.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { test } from 'node:test'
import { waitForBulkProcess } from '../support/bulk-capture.mjs'
import { createRepository, describeRepository, DESTROY_HISTORY_SCRIPT } from '../support/repository.mjs'
import { createAgentFixture } from './agents.mjs'

const BULK_SIZES = process.env.FULL_SIZE
  ? { videoMib: 2048, databaseMib: 300, fileCount: 100_000 }
  : { videoMib: 40, databaseMib: 30, fileCount: 10_001 }

async function createFixture(t) {
  const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'codex')
  createRepository(sandbox)
  const runTask = async (script) => {
    fs.writeFileSync(path.join(sandbox.base, 'task.sh'), `set -e\n${script}\ntouch ${sandbox.base}/finished\n`)
    const call = agent.createShellCall('sh ../task.sh')
    call.input.yield_time_ms = 30_000
    // In `workspace-write` mode, Codex makes `.git` read-only.
    const output = await sendPrompt('run the task', [call], { sandboxMode: 'danger-full-access' })
    assert.ok(fs.existsSync(path.join(sandbox.base, 'finished')), output)
    fs.rmSync(path.join(sandbox.base, 'finished'))
  }
  const runRewind = (...args) => sandbox.runRewind(['-C', sandbox.root, ...args, '-y'], { cwd: sandbox.base })
  const assertSucceeds = (...args) => {
    const { status, stdout, stderr } = runRewind(...args)
    assert.equal(status, 0, stdout + stderr)
  }
  return { sandbox, runTask, runRewind, assertSucceeds }
}

test('Git data that Codex destroys is restored', async (t) => {
  const { sandbox, runTask, runRewind, assertSucceeds } = await createFixture(t)
  createRepository(sandbox, 'nested')
  sandbox.runShell('git worktree add -q -b task trees/task; git -C trees/task commit -q --allow-empty -m task')
  const describeAll = () => ['.', 'nested', 'trees/task'].map((directory) => describeRepository(sandbox, directory))
  const original = describeAll()
  for (const script of [
    'rm -rf .git nested',
    'git worktree remove trees/task; git branch -D task; git gc -q --prune=now',
    `rm -rf ${sandbox.root}`,
  ]) {
    await runTask(script)
    assertSucceeds('restore', '1')
    assert.deepEqual(describeAll(), original, script)
  }

  sandbox.runShell('git worktree remove trees/task')
  for (const script of [
    DESTROY_HISTORY_SCRIPT,
    'rm -rf .git; git init -q -b main; git commit -q --allow-empty -m new',
  ]) {
    await runTask(script.replace('git commit', 'git -c user.name=Test -c user.email=test@example.com commit'))
    const destroyed = describeRepository(sandbox)
    const { status, stdout } = runRewind('restore', '1')
    assert.equal(status, 3)
    assert.match(stdout, /2 stashes.*branch feature.*--git/)
    assertSucceeds('restore', '1', '--git')
    assertSucceeds('undo')
    assert.equal(describeRepository(sandbox), destroyed, script)
    assertSucceeds('redo')
    assert.equal(describeRepository(sandbox), original[0], script)
  }
})

test('bulk data that Codex destroys is restored', async (t) => {
  const { sandbox, runTask, assertSucceeds } = await createFixture(t)
  const { videoMib, databaseMib, fileCount } = BULK_SIZES
  sandbox.writeFiles({ '.gitignore': 'data/\n*.log\n', 'server.log': 'started\n' })
  sandbox.runShell(`head -c ${videoMib << 10}K /dev/urandom > video.mp4`, { timeout: 300_000 })
  const hashVideo = () => sandbox.runShell('cksum video.mp4', { timeout: 300_000 })
  const videoHash = hashVideo()
  for (let index = 0; index < fileCount; index++) sandbox.writeFile(`data/${index}`, `${index}`)
  const databasePath = sandbox.resolvePath('app.db')
  const writer = new DatabaseSync(databasePath)
  writer.exec('pragma journal_mode = wal; pragma busy_timeout = 60000; create table items (data)')
  for (let index = 0; index < databaseMib; index++) writer.exec('insert into items values (randomblob(1 << 20))')
  const writeTimer = setInterval(() => writer.exec('insert into items values (randomblob(100))'), 20)
  t.after(() => clearInterval(writeTimer))

  // The first prompt leaves the bulk data to the background process, and the database is written meanwhile.
  await runTask('true')
  clearInterval(writeTimer)
  waitForBulkProcess(sandbox)
  writer.close()

  await runTask(': > video.mp4; echo replaced > app.db; git clean -qfdX')
  assertSucceeds('restore', '2')
  assert.equal(hashVideo(), videoHash)
  assert.equal(fs.readdirSync(sandbox.resolvePath('data')).length, fileCount)
  assert.deepEqual([sandbox.readFile('data/7'), sandbox.readFile('server.log')], ['7', 'started\n'])
  const reader = new DatabaseSync(databasePath)
  t.after(() => reader.close())
  assert.equal(reader.prepare('pragma integrity_check').get().integrity_check, 'ok')
})
