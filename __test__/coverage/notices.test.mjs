// Notices for files that leave coverage or are written outside it, and the fixes that they suggest.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'

const getNotice = (sandbox, event, fields) => sandbox.runHook(event, fields)?.systemMessage ?? ''
const getEditNotice = (sandbox, name) =>
  getNotice(sandbox, 'PreToolUse', {
    tool_name: 'apply_patch',
    tool_input: { command: `*** Begin Patch\n*** Update File: ${name}\n*** End Patch` },
  })
const listSkippedPaths = (sandbox) => sandbox.runJson('status').skipped.map((skipped) => skipped.path)
const removeStatCache = (sandbox) => fs.rmSync(path.join(sandbox.store, 'cache'))
const SHELL_CALL = { tool_name: 'Bash', tool_input: { command: 'make' }, tool_use_id: 'call' }

const COVERAGE_LOSSES = {
  'a .rewindignore': [
    (sandbox) => sandbox.writeFile('.rewindignore', '*'),
    /\.gitignore and 2 more are no longer saved \(matches exclude/,
  ],
  'a .gitignore': [(sandbox) => sandbox.writeFile('.gitignore', 'out'), /out\/ is no longer saved.*`!\/out`/],
  'the config': [(sandbox) => sandbox.writeConfig({ exclude: ['src'] }), /src\/ is no longer saved \(matches exclude/],
  'its size': [
    (sandbox) => {
      sandbox.writeConfig({ maxFileBytes: 20 << 20 })
      fs.truncateSync(sandbox.resolvePath('src/a'), 21 << 20)
    },
    /src\/a is no longer saved.*raise maxFileBytes/,
  ],
}
for (const [cause, [applyChange, expected]] of Object.entries(COVERAGE_LOSSES)) {
  for (const hasCache of [true, false]) {
    test(`a path that leaves coverage through ${cause} is reported once, ${hasCache ? 'with' : 'without'} the stat cache`, (t) => {
      const sandbox = createSandbox(t, { '.gitignore': '', 'src/a': 'one', 'out/a': 'one' })
      assert.equal(getNotice(sandbox, 'PreToolUse', SHELL_CALL), '')
      applyChange(sandbox)
      if (!hasCache) removeStatCache(sandbox)
      assert.match(getNotice(sandbox, 'PostToolUse', SHELL_CALL), expected)
      assert.deepEqual(sandbox.runJson('save').warnings, [])
    })
  }
}

test('edits to bulk data, and files that become bulk data, are not reported', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': '*.log', 'server.log': 'one', video: 'one' })
  assert.equal(getEditNotice(sandbox, 'server.log'), '')
  fs.truncateSync(sandbox.resolvePath('video'), 17 << 20)
  assert.equal(getEditNotice(sandbox, 'video'), '')
})

test('paths that were never saved are not reported as lost', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runShell('mkdir env')
  sandbox.runSuccessfully('save')
  sandbox.writeFiles({ 'node_modules/a': 'one', 'env/pyvenv.cfg': '' })
  assert.deepEqual(sandbox.runJson('save').warnings, [])
  removeStatCache(sandbox)
  assert.deepEqual(sandbox.runJson('save').warnings, [])
  assert.deepEqual(listSkippedPaths(sandbox), ['env', 'node_modules'])
})

for (const cacheLoss of ['never', 'before', 'after']) {
  test(`a marker file doesn't exclude a directory that is already covered (stat cache lost: ${cacheLoss})`, (t) => {
    const sandbox = createSandbox(t, { 'src/deep/a': 'one' })
    sandbox.runSuccessfully('save')
    if (cacheLoss === 'before') removeStatCache(sandbox)
    sandbox.writeFile('src/pyvenv.cfg', '')
    assert.deepEqual(listSkippedPaths(sandbox), [])
    sandbox.runSuccessfully('save')
    if (cacheLoss === 'after') removeStatCache(sandbox)
    sandbox.writeFile('src/deep/a', 'two')
    sandbox.runSuccessfully('run', '--', 'rm', 'src/deep/a')
    sandbox.runSuccessfully('restore', '1', '-y')
    assert.equal(sandbox.readFile('src/deep/a'), 'two')
  })
}

test('writes to a forgotten path name the command that resumes saving it', (t) => {
  const sandbox = createSandbox(t, { 'my notes.md': 'one', '-n': 'one', other: 'one' })
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('forget', '-y', 'my notes.md', './-n')
  sandbox.runShell('rm ./-n')
  assert.equal(getEditNotice(sandbox, 'other'), '')
  assert.match(getEditNotice(sandbox, '-n'), /`rewind forget --resume \.\/-n`/)
  sandbox.runHook('PreToolUse', SHELL_CALL)
  sandbox.writeFile('my notes.md', 'two')
  assert.match(getNotice(sandbox, 'PostToolUse', SHELL_CALL), /`rewind forget --resume 'my notes\.md'`/)
})

test('a write below a forgotten directory is reported after a parallel tool call, and resuming saves it', (t) => {
  const sandbox = createSandbox(t, { 'notes/deep/a': 'one' })
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('forget', '-y', 'notes')
  sandbox.runHook('PreToolUse', SHELL_CALL)
  sandbox.runHook('PostToolUse', { ...SHELL_CALL, session_id: 'session-b' })
  sandbox.writeFile('notes/deep/a', 'two')
  assert.match(getNotice(sandbox, 'PostToolUse', SHELL_CALL), /`rewind forget --resume notes`/)
  sandbox.runSuccessfully('forget', '--resume', 'notes')
  assert.equal(sandbox.runGit('--git-dir', sandbox.store, 'show', `${sandbox.runJson('save').id}:notes/deep/a`), 'two')
})

test('following the suggested patterns covers the edited file', (t) => {
  const targets = [
    'app/[id]/build/a',
    '#a/!b*/out/a',
    'back\\slash? /build/a',
    'node_modules/a/node_modules/b/c',
    'dist/deep/untracked',
    'vendor/new',
  ]
  const sandbox = createSandbox(t, {
    '.gitignore': 'build\nout\ndist\nvendor\n*.log\n',
    'dist/deep/tracked': 'one',
    'vendor/tracked': 'one',
  })
  sandbox.runShell('git init -q; git add -f dist vendor')
  for (const target of targets.slice(0, -1)) sandbox.writeFile(target, 'one')
  assert.equal(getEditNotice(sandbox, 'dist/deep/tracked'), '')
  for (const target of targets) {
    const patterns = [...getEditNotice(sandbox, target).matchAll(/`(!.*?)`/g)].map((match) => `${match[1]}\n`)
    assert.notDeepEqual(patterns, [], target)
    fs.appendFileSync(sandbox.resolvePath('.rewindignore'), patterns.join(''))
    sandbox.writeFile(target, 'two')
    assert.equal(sandbox.runGit('--git-dir', sandbox.store, 'show', `${sandbox.runJson('save').id}:${target}`), 'two')
  }
})

for (const command of ['revert', 'restore']) {
  test(`${command} removes a .rewindignore that excludes every path`, (t) => {
    const sandbox = createSandbox(t, { 'src/a': 'one' })
    const expected = sandbox.takeSnapshot()
    sandbox.recordTurn('exclude everything', () => sandbox.writeFile('.rewindignore', '*'))
    sandbox.runSuccessfully(command, '1', '-y')
    assert.deepEqual(sandbox.takeSnapshot(), expected)
    assert.equal(sandbox.runJson('status').files, 1)
  })
}
