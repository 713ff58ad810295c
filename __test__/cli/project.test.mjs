// Project root resolution, and the config file.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, ENTRY_POINTS } from '../support/sandbox.mjs'

const resolveProjectRoot = (sandbox, directory) => sandbox.runJson('-C', directory, 'status').root

test('the project root is the nearest directory with a store, inside the work tree', (t) => {
  const sandbox = createSandbox(t, { 'a/b/file': 'x', 'repo/sub/file': 'x' })
  sandbox.runGit('init', '-q', 'repo')
  assert.equal(resolveProjectRoot(sandbox, 'a/b'), sandbox.resolvePath('a/b'))
  sandbox.runSuccessfully('save')
  assert.deepEqual(
    [resolveProjectRoot(sandbox, 'a/b'), resolveProjectRoot(sandbox, 'repo/sub')],
    [sandbox.root, sandbox.resolvePath('repo')],
  )
})

test('the home directory and its ancestors are rejected, and the root search stops below them', (t) => {
  const sandbox = createSandbox(t)
  sandbox.runGit('init', '-q', sandbox.home)
  fs.mkdirSync(path.join(sandbox.home, 'work'))
  for (const directory of [sandbox.home, sandbox.base, '/'])
    assert.equal(sandbox.runJson('-C', directory, 'save').error.code, 'ROOT_REFUSED')
  assert.equal(resolveProjectRoot(sandbox, path.join(sandbox.home, 'work')), path.join(sandbox.home, 'work'))
})

test('a symlinked path resolves to the same project, and a linked worktree to a different one', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('commit', '-qm', 'first', '--allow-empty')
  sandbox.runGit('worktree', 'add', '-q', '../linked')
  sandbox.runShell('ln -s project ../alias')
  sandbox.runSuccessfully('save')
  sandbox.writeFile('a', 'two')
  sandbox.runSuccessfully('-C', '../alias', 'restore', '1', '-y', '--', path.join(sandbox.base, 'alias/a'))
  assert.equal(sandbox.readFile('a'), 'one')
  assert.deepEqual(sandbox.runJson('-C', '../linked', 'list').checkpoints, [])
})

test('a renamed project keeps its history, and a new project at its old path starts empty', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  const { id } = sandbox.runJson('save')
  const movedPath = path.join(sandbox.base, 'moved')
  fs.renameSync(sandbox.root, movedPath)
  fs.mkdirSync(sandbox.root)
  sandbox.runSuccessfully('-C', movedPath, 'save')
  const newCheckpoint = sandbox.runJson('save')
  assert.equal(sandbox.runJson('-C', movedPath, 'list').checkpoints[1].id, id)
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.id),
    [newCheckpoint.id],
  )
})

test('a deleted project is restored, with a warning in the plan', (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one' })
  sandbox.runSuccessfully('save')
  const saved = sandbox.takeSnapshot()
  fs.rmSync(sandbox.root, { recursive: true })
  assert.match(
    sandbox.runRewind(['-C', sandbox.root, 'restore', '1', '-y'], { cwd: sandbox.base }).stdout,
    /directory no longer exists/,
  )
  assert.deepEqual(sandbox.takeSnapshot(), saved)
  assert.equal(sandbox.runJson('-C', '../nowhere', 'list').error.code, 'NOT_FOUND')
})

test('commands that record nothing create no store', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  for (const command of [['list'], ['status'], ['diff', '1'], ['restore', '1', '-y'], ['undo', '-y'], ['gc']])
    sandbox.runRewind(command)
  assert.equal(fs.existsSync(sandbox.rewindHome), false)
})

test('a config works with a BOM, CRLF, comments and a trailing comma', (t) => {
  const sandbox = createSandbox(t, { secret: 'x', plain: 'x' })
  sandbox.writeConfig('\ufeff{\r\n  // mine\r\n  "exclude": ["secret",], /* big */ "maxFileBytes": 1e6,\r\n}\r\n')
  assert.equal(sandbox.runJson('save').files, 1)
  sandbox.writeConfig('')
  assert.equal(sandbox.runJson('save').files, 2)
})

for (const [config, expectedText] of [
  [{ exclude: 'secret' }, 'exclude'],
  [{ exlude: ['secret'] }, 'exlude'],
  [{ captureIgnored: 'false' }, 'captureIgnored'],
  [{ maxFileBytes: -1 }, 'maxFileBytes'],
  [{ hookTimeoutSeconds: 0 }, 'hookTimeoutSeconds'],
  ['{"exclude": ["secret"], "exclude": []}', 'exclude'],
  ['{"exclude": ["secret"]', 'line 1'],
  ['[]', 'object'],
]) {
  test(`a config with ${JSON.stringify(config)} is an error, and nothing is saved`, (t) => {
    const sandbox = createSandbox(t, { secret: 'x' })
    sandbox.writeConfig(config)
    const { error } = sandbox.runJson('save')
    assert.equal(error.code, 'CONFIG')
    assert.match(error.message, new RegExp(`config\\.json.*${expectedText}`))
    assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'go' }).systemMessage, /not protected/)
    sandbox.writeConfig({})
    assert.deepEqual(
      sandbox.runJson('list').checkpoints.map((row) => row.protected),
      [false],
    )
  })
}

test('enabled: false disables hooks, not commands', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.writeConfig({ enabled: false })
  assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: 'go' }), null)
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('run', '--', 'true')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.kind),
    ['run', 'save'],
  )
})

for (const [name, command] of Object.entries(ENTRY_POINTS)) {
  test(`${name}: commands work from a directory that was deleted, by an agent or by a restore`, (t) => {
    const sandbox = createSandbox(t, { 'src/app.js': 'work' })
    const runScript = (script) => sandbox.runProgram(['sh', '-ec', script, 'sh', ...command])
    sandbox.recordTurn('bad edit', () => {})
    const restored = runScript('cd src; rm -r ../src; "$@" list; "$@" restore 1 -y -- app.js')
    assert.match(restored.stdout, /bad edit/, restored.stderr)
    assert.match(restored.stderr, /deleted or replaced/)
    assert.equal(sandbox.readFile('src/app.js'), 'work')

    sandbox.recordTurn('add', () => sandbox.writeFile('lib/new.js', 'new'))
    assert.equal(runScript('cd lib; "$@" restore 1 -y; test ! -e "$PWD"; "$@" -C .. undo -y').status, 0)
    assert.equal(sandbox.readFile('lib/new.js'), 'new')
    assert.equal(sandbox.runJson('-C', 'typo', 'restore', '1', '-y').error.code, 'NOT_FOUND')
  })
}

test('a session continues recording after its agent deletes its initial working directory', (t) => {
  const sandbox = createSandbox(t, { 'src/app.js': 'work' })
  sandbox.runGit('init', '-q')
  const sendPrompt = (text) =>
    sandbox.runRewind(['hook', 'other', 'prompt', '-C', sandbox.resolvePath('src'), '--prompt', text]).stderr
  sendPrompt('bad edit')
  sandbox.runShell('rm -r src')
  assert.equal(sendPrompt('go on'), '')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => [row.label, row.protected]),
    [
      ['go on', true],
      ['bad edit', true],
    ],
  )
})
