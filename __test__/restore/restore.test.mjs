// A restore is exact, writes only inside the root, and doesn't modify the project's Git data.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH, snapshotDirectory, REQUIRES_UTF8_NAMES } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { listChangedPaths } from '../support/data.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

test('a turn of sed, rm, mv and a heredoc is restored without a git executable', (t) => {
  const sandbox = createSandbox(t, { a: 'alpha\n', b: 'beta\n', 'src/c': 'gamma\n' })
  const before = sandbox.takeSnapshot()
  const script = 'sed -i.bak s/a/o/ a; rm b; mv src lib; cat > new <<END\ntext\nEND'
  sandbox.env.PATH = ''
  sandbox.recordTurn('bad command', () => sandbox.runShell(script, { env: { PATH: process.env.PATH } }))
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('an empty directory is a valid project', (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('start', () => sandbox.writeFile('src/a', 'x'))
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(fs.readdirSync(sandbox.root), [])
})

test('unusual file names are restored together and individually', (t) => {
  const names = [
    '日本語',
    '🎉',
    ' lead',
    'new\nline',
    'quo"te',
    "it's",
    '[id].ts',
    '-rf',
    '*',
    'back\\slash',
    'x'.repeat(255),
  ]
  names.push('git~1', '.git ', '.git:x', '.g\u200cit', 'a\\.git', '.rewind-notes', '.rewind-name-61', '.gitmodules')
  const sandbox = createStoreSandbox(
    t,
    Object.fromEntries(names.map((name) => [name, `[submodule "../x"]\nurl = -x\n${name}`])),
  )
  sandbox.runSuccessfully('save')
  const saved = sandbox.takeSnapshot()
  const deleteFiles = () => names.forEach((name) => fs.rmSync(sandbox.resolvePath(name)))
  deleteFiles()
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), saved)
  deleteFiles()
  for (const name of names)
    assert.deepEqual(listChangedPaths(sandbox.runJson('restore', '1', '-y', '--', name)), [name])
  assert.deepEqual(sandbox.takeSnapshot(), saved)
  sandbox.assertGitFsckPasses()
})

test('a name that is not UTF-8 restores by path', { skip: REQUIRES_UTF8_NAMES }, (t) => {
  const sandbox = createSandbox(t)
  sandbox.runShell(`echo one > "$(printf 'a\\377')"; echo one > "$(printf 'a\\376')"`)
  sandbox.runSuccessfully('save')
  sandbox.runShell(`rm a*; '${EXECUTABLE_PATH}' restore 1 -y -- "$(printf 'a\\377')"`)
  assert.deepEqual(fs.readdirSync(sandbox.root, 'latin1'), ['a\xff'])
})

test('attributes, filters, GIT_ variables and a broken global config have no effect', (t) => {
  const sandbox = createSandbox(t, {
    '.gitattributes': '* text=auto eol=lf ident filter=must\n',
    mixed: '\ufeffa\r\nb\n$Id$\r',
  })
  sandbox.runGit('init', '-q')
  sandbox.runShell(
    'git config filter.must.clean false; git config filter.must.required true; git init -q --bare ../decoy',
  )
  fs.writeFileSync(path.join(sandbox.home, '.gitconfig'), '[broken\n')
  const decoy = path.join(sandbox.base, 'decoy')
  Object.assign(sandbox.env, {
    GIT_DIR: decoy,
    GIT_INDEX_FILE: `${decoy}/index`,
    GIT_OBJECT_DIRECTORY: `${decoy}/objects`,
  })
  const [saved, decoySnapshot] = [sandbox.takeSnapshot(), snapshotDirectory(decoy)]
  sandbox.recordTurn('bad edit', () => sandbox.writeFile('mixed', 'gone'))
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runSuccessfully('gc')
  assert.deepEqual([sandbox.takeSnapshot(), snapshotDirectory(decoy)], [saved, decoySnapshot])
})

test('staged changes and nested repositories keep their Git data, and their files are restored', (t) => {
  const sandbox = createSandbox(t, {
    a: 'one',
    'nested/b': 'one',
    'module/c': 'one',
    'module/.git': 'gitdir: ../.git/modules/m\n',
  })
  sandbox.runShell('git init -q; git add a; git init -q nested')
  const saved = sandbox.takeSnapshot()
  sandbox.recordTurn('bad edit', () => sandbox.runShell('echo two > a; echo two > nested/b; rm module/c'))
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), saved)
})

test('checkpoints restore after .git is deleted, also for a session started in a subdirectory', (t) => {
  const sandbox = createSandbox(t, { a: 'one', 'sub/b': 'one' })
  sandbox.runGit('init', '-q')
  const spawnOptions = { cwd: sandbox.resolvePath('sub') }
  sandbox.runHook('UserPromptSubmit', { prompt: 'bad edit' }, spawnOptions)
  sandbox.runShell('rm -rf .git a')
  sandbox.runHook('Stop', {}, spawnOptions)
  const outcome = sandbox.runJson('-C', 'sub', 'restore', '1', '-y')
  assert.deepEqual([sandbox.readFile('a'), outcome.status, sandbox.hasPath('.git/HEAD')], ['one', 0, true])
})

test('the plan warns when HEAD has moved', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runGit('init', '-qb', 'main')
  sandbox.runGit('commit', '-qm', 'first', '--allow-empty')
  sandbox.runSuccessfully('save')
  const getWarnings = () => sandbox.runJson('restore', '1', '--dry-run').warnings.join()
  sandbox.runGit('pack-refs', '--all')
  assert.equal(getWarnings(), '')
  sandbox.runGit('commit', '-qm', 'second', '--allow-empty')
  assert.match(getWarnings(), /another commit/)
  sandbox.runGit('switch', '-qc', 'other')
  assert.match(getWarnings(), /switched from main to other/)
})

test("modes are restored, including the root's, and only changed files get a new mtime", (t) => {
  const sandbox = createSandbox(t, { 'private/key': 'k', same: 's', changed: 'one' })
  sandbox.runShell(
    'chmod 600 private/key; chmod 700 private; chmod 750 .; mkdir empty; touch -t 200101010000 same changed',
  )
  sandbox.runSuccessfully('save')
  const [saved, unchangedStat] = [sandbox.takeSnapshot(), fs.statSync(sandbox.resolvePath('same'))]
  sandbox.runShell('chmod -R 777 private; chmod 777 .; rmdir empty; echo two > changed')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), saved)
  assert.equal(fs.statSync(sandbox.resolvePath('same')).ctimeMs, unchangedStat.ctimeMs)
  assert.ok(fs.statSync(sandbox.resolvePath('changed')).mtimeMs > unchangedStat.mtimeMs)
})

test('an edit that preserves size and mtime is detected', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runShell('touch -t 200101010000 a')
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  sandbox.runShell('printf two > a; touch -t 200101010000 a')
  assert.deepEqual(listChangedPaths(sandbox.runJson('restore', '1', '-y')), ['a'])
})

test('no write follows a symlink or goes through a hard link', (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one', file: 'one', mode: 'same' })
  sandbox.runSuccessfully('save')
  const saved = sandbox.takeSnapshot()
  sandbox.runShell(
    'mkdir ../outside; cd ../outside; echo theirs > a; echo theirs > file; printf same > mode; chmod 600 mode',
  )
  const outside = snapshotDirectory(path.join(sandbox.base, 'outside'))
  for (const pathArgs of [[], ['--', 'src/a', 'file', 'mode']]) {
    sandbox.runShell('rm -r src file mode; ln -s ../outside src; ln ../outside/file ../outside/mode .')
    sandbox.runSuccessfully('restore', '1', '-y', ...pathArgs)
    assert.deepEqual([sandbox.takeSnapshot(), snapshotDirectory(path.join(sandbox.base, 'outside'))], [saved, outside])
  }
})

test('paths are literal, relative to the working directory, and inside the project', (t) => {
  const sandbox = createSandbox(t, { 'sub/a': 'one', 'sub/b': 'one', top: 'one' })
  sandbox.runSuccessfully('save')
  sandbox.writeFiles({ 'sub/a': 'two', 'sub/b': 'two', top: 'two' })
  const planRestore = (...pathArgs) => sandbox.runJson('-C', 'sub', 'restore', '1', '--dry-run', '--', ...pathArgs)
  assert.deepEqual(listChangedPaths(planRestore('a', '../top')), ['sub/a', 'top'])
  assert.deepEqual(listChangedPaths(planRestore('.')), ['sub/a', 'sub/b'])
  assert.equal(planRestore('a').rootIsAbove, true)
  assert.deepEqual([planRestore('*').error.code, planRestore('../../x').error.code], ['NOT_FOUND', 'USAGE'])
})

test("undo changes only the restore's paths, and redo restores what undo replaced", (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one', other: 'one' })
  sandbox.recordTurn('bad edit', () => sandbox.runShell('rm -r src; echo x > new'))
  assert.match(sandbox.runJson('undo', '-y').error.hint, /restore 1/)
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.writeFiles({ other: 'mine', 'src/mine': 'mine', 'src/a': 'edited' })
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(
    [sandbox.readFile('other'), sandbox.readFile('new'), fs.readdirSync(sandbox.resolvePath('src'))],
    ['mine', 'x\n', ['mine']],
  )
  sandbox.runSuccessfully('redo', '-y')
  assert.deepEqual([sandbox.readFile('src/a'), sandbox.hasPath('new')], ['edited', false])
  assert.equal(sandbox.runJson('redo', '-y').error.code, 'NOTHING_TO_REDO')
  sandbox.recordTurn('more', () => sandbox.writeFile('more', 'x'))
  assert.match(sandbox.runJson('undo', '--dry-run').warnings.join(), /restore 1/)
})

test('selectors resolve turns, steps, ids and labels', (t) => {
  const sandbox = createSandbox(t, { a: '0' })
  const { id } = sandbox.runJson('save', '-m', 'clean slate')
  sandbox.recordTurn(
    'count',
    ['1', '2', '3'].map((text) => () => sandbox.writeFile('a', text)),
  )
  const readAtCheckpoint = (selector) => sandbox.runSuccessfully('show', `${selector}:a`)
  assert.deepEqual(['1', '1.1', '1.3', '2', id, id.slice(0, 7), 'clean slate'].map(readAtCheckpoint), [
    '0',
    '0',
    '2',
    '0',
    '0',
    '0',
    '0',
  ])
  for (const invalidSelector of ['0', '3', '1.4', id.slice(0, 5).replace(/^\d+$/, 'zz'), 'clean']) {
    assert.equal(sandbox.runJson('diff', invalidSelector).error.code, 'NOT_FOUND', invalidSelector)
  }
  assert.equal(sandbox.runGit('--git-dir', sandbox.store, 'show', `${id}:a`), '0')
})

test('secrets are listed without contents: ignored on either side, matched by name, or copied', (t) => {
  const sandbox = createSandbox(t, {
    '.gitignore': 'local.json\nlater.json\n',
    'local.json': 'SECRET 1\n',
    '.env': 'SECRET 2\n',
  })
  sandbox.writeFiles({ 'deep/id_rsa': 'SECRET 3\n', plain: 'visible\n' })
  sandbox.recordTurn('leak', () =>
    sandbox.runShell('rm .gitignore local.json plain; mv deep/id_rsa moved; cp .env copy; echo SECRET 4 > later.json'),
  )
  for (const command of [
    ['diff', '1'],
    ['show', '1'],
    ['restore', '1', '--dry-run'],
    ['revert', '1', '--dry-run'],
  ]) {
    const output = sandbox.runSuccessfully(...command)
    assert.doesNotMatch(output, /SECRET/)
    assert.match(output, /local\.json[^]*visible|visible[^]*local\.json/)
  }
  assert.match(sandbox.runSuccessfully('diff', '1', '--show-ignored'), /SECRET 1/)
  assert.equal(fs.statSync(sandbox.store).mode & 0o777, 0o700)
})

test("a command that contains a secret's contents is redacted in its label", (t) => {
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('run', '--', 'sh', '-c', 'echo KEY=SECRET >.env')
  for (const command of ['sed -i "s/a/SECRET/" config/.env.local', 'rm .env']) {
    sandbox.runHook('PreToolUse', { tool_name: 'Bash', tool_input: { command } })
  }
  const labels = sandbox
    .runJson('list', '--all')
    .checkpoints.map((row) => row.label)
    .join('\n')
  assert.match(labels, /rm \.env[^]*sed -i …[^]*echo … > \.env/)
  assert.doesNotMatch(labels, /SECRET/)
})

test('a checkpoint without changes adds under 1 KB, and tree metadata does not grow with the tree', (t) => {
  const sandbox = createSandbox(t)
  for (let index = 0; index < 200; index++) sandbox.writeFile(`d${index % 40}/f${index}`, `${index}`, 0o664)
  const { id } = sandbox.runJson('save')
  const metadataEntries = sandbox
    .runGit('--git-dir', sandbox.store, 'ls-tree', '-r', id)
    .split('\n')
    .filter((line) => line.endsWith('.rewind-notes'))
  assert.equal(new Set(metadataEntries.map((line) => line.split(/\s/)[2])).size, 1)
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  const { bytes } = sandbox.runJson('status')
  sandbox.runSuccessfully('save')
  assert.ok(sandbox.runJson('status').bytes - bytes < 1024)
})

test('export writes a checkpoint only into a new directory', (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one' })
  sandbox.runShell('ln -s src/a link; mkdir empty; chmod 600 src/a')
  sandbox.runSuccessfully('save')
  const saved = sandbox.takeSnapshot()
  sandbox.writeFile('src/a', 'two')
  assert.equal(sandbox.runJson('export', '1', '../copy').files, 2)
  assert.deepEqual(snapshotDirectory(path.join(sandbox.base, 'copy')), saved)
  assert.equal(sandbox.runJson('export', '1', '../copy').error.code, 'USAGE')
})

test('a directory is restored completely when a descendant is also requested, in any order', (t) => {
  const sandbox = createSandbox(t, { 'a/b/c': 'one', 'a/b/d': 'one' })
  sandbox.runSuccessfully('save')
  sandbox.writeFiles({ 'a/b/c': 'two', 'a/b/d': 'two' })
  for (const pathArgs of [
    ['a/b/c', 'a'],
    ['a', 'a/b/c'],
    ['a/b/c', '.'],
  ]) {
    const { changes } = sandbox.runJson('restore', '1', '--dry-run', '--', ...pathArgs)
    assert.deepEqual(
      changes.map((change) => change.path),
      ['a/b/c', 'a/b/d'],
    )
  }
})

test('a backup of a secret is hidden, and blame hides what a diff hides', (t) => {
  const sandbox = createSandbox(t, {
    '.gitignore': 'local.yml\n',
    'conf/local.yml': 'SECRET 1\n',
    'server.key': 'SECRET 2\n',
  })
  sandbox.recordTurn('back up', () =>
    sandbox.runShell('cp conf/local.yml conf/local.bak; mkdir old; cp server.key old/server; rm .gitignore'),
  )
  const blameCommands = ['conf/local.yml', 'conf/local.bak', 'old/server'].map((name) => ['blame', name])
  for (const command of [
    ['diff', '1'],
    ['diff', '1', '--json'],
    ['show', '1'],
    ['revert', '1', '--dry-run'],
    ...blameCommands,
  ]) {
    assert.doesNotMatch(sandbox.runSuccessfully(...command), /SECRET/, command.join(' '))
  }
})

test("an undo's plan marks the user's later change to a restored file", (t) => {
  const sandbox = createSandbox(t, { a: 'one', b: 'one' })
  sandbox.recordTurn('edit', () => sandbox.writeFiles({ a: 'two', b: 'two' }))
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.writeFile('a', 'mine')
  assert.match(sandbox.runSuccessfully('undo', '--dry-run'), /change +a +your change\n +change +b\n/)
})

test('a session keeps its root when the agent deletes the .git of a nested repository', (t) => {
  const sandbox = createSandbox(t, { 'inner/a': 'one' })
  sandbox.runShell('git init -q .; git init -q inner')
  const spawnOptions = { cwd: sandbox.resolvePath('inner') }
  sandbox.runHook('UserPromptSubmit', { prompt: 'bad command' }, spawnOptions)
  sandbox.runShell('rm -rf inner/.git')
  assert.match(
    sandbox.runHook('UserPromptSubmit', { prompt: '$rewind list' }, spawnOptions).systemMessage,
    /bad command/,
  )
})
