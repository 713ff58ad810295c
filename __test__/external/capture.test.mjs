// What a capture contains, and how long it stays.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSessionFixture, listCapturedPaths, ToolSession, writeHomeFiles } from '../support/tool-calls.mjs'

const DAY_MS = 86_400_000

/** The saved files, relative to the home directory. */
function listSavedFiles(sandbox) {
  const files = listCapturedPaths(sandbox).filter((file) => file.includes('/files/'))
  return files.map((file) => file.slice(file.lastIndexOf(sandbox.home) + sandbox.home.length + 1)).sort()
}

function ageCaptures(sandbox, days) {
  for (const file of listCapturedPaths(sandbox).filter((name) => name.endsWith('capture.json'))) {
    const header = JSON.parse(fs.readFileSync(file, 'utf8'))
    fs.writeFileSync(file, JSON.stringify({ ...header, timeMs: header.timeMs - days * DAY_MS }))
  }
}

test('nothing stays of a tool that was refused or changed nothing', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n', b: 'b\n' })
  const endings = {
    'tool end': (call) => session.runHook('PostToolUseFailure', call),
    'turn end': () => session.runHook('Stop'),
    'next prompt': () => session.startTurn(),
    'gc a day later': () => [ageCaptures(sandbox, 1.1), sandbox.runSuccessfully('gc')],
  }
  for (const [name, endCall] of Object.entries(endings)) {
    const call = session.createCall('rm -r ~/docs; echo x > ~/b')
    session.startTurn()
    session.runHook('PreToolUse', call)
    assert.deepEqual(listSavedFiles(sandbox), ['b', 'docs/a'], name)
    assert.deepEqual(sandbox.runJson('restore', '1', '--dry-run').left, [], name)
    endCall(call)
    assert.deepEqual([listCapturedPaths(sandbox), fs.statSync(resolveHomePath('docs/a')).nlink], [[], 1], name)
  }
  session.runTurn('echo b > ~/b')
  assert.deepEqual(listCapturedPaths(sandbox), [])
})

test('only what changed stays, and a deletion copies no content', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a.tmp': 'a\n', 'docs/kept/b': 'b\n' })
  const { ino } = fs.statSync(resolveHomePath('docs/a.tmp'))
  session.runTurn('find ~/docs -name "*.tmp" -delete')
  assert.deepEqual(listSavedFiles(sandbox), ['docs/a.tmp'])
  assert.equal(fs.statSync(listCapturedPaths(sandbox).find((file) => file.endsWith('a.tmp'))).ino, ino)
  assert.equal(fs.statSync(resolveHomePath('docs/kept/b')).nlink, 1)
  assert.equal(sandbox.runShell(`find '${sandbox.store}/external' -name kept`), '')
})

test('a deletion is recoverable if its end is never reported, or it runs in the background', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { a: 'a\n' })
  for (const input of [undefined, 'rm ~/a &', { command: 'rm ~/a', run_in_background: true }]) {
    const call = session.createCall(input ?? 'rm ~/a')
    session.startTurn()
    session.runHook('PreToolUse', call)
    if (input) session.runHook('PostToolUse', call)
    new ToolSession(sandbox, 'other').runTurn()
    fs.rmSync(resolveHomePath('a'))
    sandbox.runSuccessfully('restore', '2', '--external', '-y')
    assert.equal(fs.readFileSync(resolveHomePath('a'), 'utf8'), 'a\n')
  }
})

test('excluded, forgotten, generated and temporary files are never saved', (t) => {
  const skipped = ['a.key', 'private/x', 'ignored/x', 'forgotten', 'node_modules/x', 'venv/pyvenv.cfg', 'large']
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, {
    ...Object.fromEntries(skipped.map((name) => [`work/sibling/${name}`, 'x'.repeat(name === 'large' ? 200 : 1)])),
    'work/sibling/.rewindignore': 'ignored\n',
    'work/sibling/.git/HEAD': 'ref: refs/heads/main\n',
    'work/sibling/.git/refs/heads/node_modules/x': 'x',
    '.cache/tool/x': 'x',
  })
  sandbox.writeFile('../tmp/scratch/x', 'x')
  sandbox.writeConfig({ exclude: ['*.key', '/private'], maxFileBytes: 100 })
  assert.equal(sandbox.runRewind(['forget', 'forgotten', '-y'], { cwd: resolveHomePath('work/sibling') }).status, 0)
  session.runTurn('rm ~/work/sibling/ignored/x', 'rm -r ~/work ~/.cache/tool ../tmp/scratch')
  const expected = ['.git/HEAD', '.git/refs/heads/node_modules/x', '.rewindignore']
  assert.deepEqual(
    listSavedFiles(sandbox),
    expected.map((name) => `work/sibling/${name}`),
  )
})

test('captureExternal: false saves and denies nothing', (t) => {
  const { sandbox, session } = createSessionFixture(t, { 'docs/a': 'a\n' })
  sandbox.writeConfig({ captureExternal: false })
  session.runTurn('rm -r ~/docs')
  assert.deepEqual(listCapturedPaths(sandbox), [])
})

test('forget erases a preserved path, and keeps it out until it is resumed', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/secret': 's\n', 'docs/a': 'a\n' })
  session.runTurn('rm -r ~/docs')
  sandbox.runSuccessfully('forget', '../home/docs/secret', '-y')
  assert.equal(sandbox.runShell(`grep -rl secret '${sandbox.store}/external' || true`), '')
  writeHomeFiles(sandbox, { 'docs/secret': 's\n' })
  session.runTurn('rm -r ~/docs')
  assert.deepEqual(listSavedFiles(sandbox), ['docs/a'])
  sandbox.runSuccessfully('forget', '--resume', resolveHomePath('docs/secret'), '-y')
  writeHomeFiles(sandbox, { 'docs/secret': 's\n' })
  session.runTurn('rm -r ~/docs')
  assert.deepEqual(listSavedFiles(sandbox), ['docs/a', 'docs/secret'])
})

test("forget in a project also erases its files from other projects' captures", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'sibling/.env': 's\n' })
  session.runTurn('rm ~/sibling/.env')
  assert.equal(sandbox.runRewind(['forget', '.env', '-y'], { cwd: resolveHomePath('sibling') }).status, 0)
  assert.deepEqual(listCapturedPaths(sandbox), [])
})

test('a capture outlasts the size and turn limits, counts as used space, and expires after retentionDays', (t) => {
  const { sandbox, session } = createSessionFixture(t, { a: Buffer.alloc(1 << 20) })
  sandbox.writeConfig({ maxRetainedTurns: 1, retentionBytes: 1, maxTotalBytes: 500_000 })
  session.runTurn('rm ~/a')
  const { id } = sandbox.runJson('list').checkpoints[0]
  for (let count = 0; count < 3; count++) session.runTurn()
  const report = sandbox.runJson('gc')
  assert.match(JSON.stringify(report), /maxTotalBytes/)
  assert.equal(sandbox.runJson('restore', id, '--external', '--dry-run').externalChanges.length, 1)
  ageCaptures(sandbox, 8)
  sandbox.runSuccessfully('gc')
  assert.deepEqual(listSavedFiles(sandbox), [])
})

test('a restore names what has expired, and doctor repairs a damaged list', (t) => {
  const { sandbox, session } = createSessionFixture(t, { a: 'a\n' })
  session.runTurn('rm ~/a')
  ageCaptures(sandbox, 8)
  sandbox.runSuccessfully('gc')
  assert.match(sandbox.runJson('restore', '1', '--external', '-y').left[0].detail, /no longer in the store/)
  assert.equal(sandbox.runJson('doctor').healthy, true)
  fs.writeFileSync(
    listCapturedPaths(sandbox).find((file) => path.basename(file) === 'entries.json'),
    '[{',
  )
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 3)
  assert.equal(sandbox.runJson('doctor').healthy, false)
  assert.equal(sandbox.runJson('doctor', '--repair', '-y').healthy, true)
})

test("an overwritten file that couldn't be copied is reported, and keeps no extra link", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { large: Buffer.alloc(17 << 20) })
  sandbox.writeConfig({ maxTotalBytes: 1 << 20 })
  const call = session.createCall('truncate -s 0 ~/large')
  session.startTurn()
  const reply = session.runHook('PreToolUse', call)
  if (!reply) return t.skip('the file system has reflinks')
  assert.match(reply.systemMessage, /large couldn't be saved/)
  fs.truncateSync(resolveHomePath('large'))
  session.runHook('PostToolUse', call)
  assert.equal(fs.statSync(resolveHomePath('large')).nlink, 1)
  assert.equal(sandbox.runJson('restore', '1', '--external', '-y').status, 3)
})

test('the copies of all tool calls together stay within maxTotalBytes', (t) => {
  const { sandbox, session } = createSessionFixture(t, { 'large.txt': Buffer.alloc(17 << 20) })
  sandbox.writeConfig({ maxTotalBytes: 40 << 20 })
  const command = 'echo line >> ~/large.txt'
  session.runTurn(command, command)
  assert.match(session.runHook('PreToolUse', session.createCall(command)).systemMessage, /maxTotalBytes/)
})
