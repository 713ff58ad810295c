// Which paths a checkpoint covers, and that a restore never removes an uncovered path.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox, createSeededRandom } from '../support/sandbox.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

const getSkipReasons = (sandbox) =>
  Object.fromEntries(sandbox.runJson('status').skipped.map(({ path, reason }) => [path, reason]))
const getUnrestoredReasons = (outcome) => Object.fromEntries(outcome.left.map(({ path, reason }) => [path, reason]))
const createFiles = (...names) => Object.fromEntries(names.map((name) => [name, 'x']))

test('the defaults exclude only regenerable files and live state', (t) => {
  const sandbox = createSandbox(t, {
    '.gitignore': '/build\n*.log\n.env\n!kept.log\n',
    ...createFiles('.env', 'build/a', 'src/build/a', 'dist/a', 'debug.log', 'kept.log', 'pkg/node_modules/a', '.hg/a'),
    ...createFiles(
      'env/pyvenv.cfg',
      'cache/CACHEDIR.TAG',
      '.hatfield/sessions/a',
      '.hatfield/settings',
      'src/__pycache__/a',
    ),
  })
  sandbox.runShell('mkfifo pipe')
  assert.deepEqual(getSkipReasons(sandbox), {
    '.hatfield/sessions': 'live-state',
    '.hg': 'repository',
    build: 'generated',
    cache: 'generated',
    env: 'generated',
    pipe: 'special',
    'pkg/node_modules': 'generated',
    'src/__pycache__': 'generated',
  })
  assert.equal(sandbox.runJson('save').files, 7)
})

test('without a .gitignore, output directories are excluded only at the root', (t) => {
  const sandbox = createSandbox(t, createFiles('build/a', 'dist/a', 'target/a', 'vendor/a', 'src/build/a', 'debug.log'))
  assert.deepEqual(Object.keys(getSkipReasons(sandbox)), ['build', 'dist', 'target'])
  sandbox.runSuccessfully('save')
  sandbox.writeFile('.gitignore', '')
  assert.deepEqual(getSkipReasons(sandbox), {})
})

test('exclude and .rewindignore add rules, and ! re-includes a default exclusion', (t) => {
  const sandbox = createSandbox(t, {
    '.rewindignore': '\ufeff# notes\r\n!node_modules\r\n*.iso\r\n!keep.tmp\r\n',
    'sub/.rewindignore': '/local\n',
    ...createFiles('node_modules/a', 'a.iso', 'a.tmp', 'keep.tmp', 'sub/local', 'local', '.git/HEAD'),
  })
  sandbox.writeConfig({ exclude: ['*.tmp', '!.git'] })
  assert.deepEqual(getSkipReasons(sandbox), {
    'a.iso': 'excluded',
    'a.tmp': 'excluded',
    'sub/local': 'excluded',
  })
})

test('exclusions match with any line ending and in either Unicode normalization form', (t) => {
  const sandbox = createSandbox(t, {
    '.rewindignore': 'cafe\u0301\rna\u00efve\r',
    ...createFiles('caf\u00e9', 'nai\u0308ve'),
  })
  assert.deepEqual(Object.values(getSkipReasons(sandbox)), ['excluded', 'excluded'])
})

test('an invalid .rewindignore makes checkpoints fail', (t) => {
  const sandbox = createSandbox(t, { '.rewindignore': Buffer.from('\ufeffsecret\n', 'utf16le'), secret: 'x' })
  const { error } = sandbox.runJson('save')
  assert.equal(error.code, 'CONFIG')
  assert.match(error.message, /\.rewindignore.*UTF-8/)
})

test('a changed rule applies to directories that have not changed', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': '', ...createFiles('a/b/c/out/file', 'a/b/c/x.log') })
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')
  sandbox.writeFile('.gitignore', 'out\n*.log\n')
  sandbox.writeConfig({ maxBulkBytes: 0 })
  assert.equal(sandbox.runJson('save').files, 1)
  sandbox.writeFile('a/.gitignore', '!out\n')
  assert.deepEqual(getSkipReasons(sandbox), { 'a/b/c/x.log': 'over-bulk-limit' })
})

test('ignore rules agree with git on random patterns', (t) => {
  const random = createSeededRandom(11)
  const names = ['a', 'b', 'ab', 'a.c', 'é', 'a b', '#a', '!a']
  const patternSegments = ['a', 'b', '*', '**', '?', 'a*', '*.c', '[ab]', '[!a]', 'é', 'a\\ b', '\\#a', '\\!a']
  for (let round = 0; round < 12; round++) {
    const sandbox = createSandbox(t)
    sandbox.runGit('init', '-q')
    sandbox.writeConfig({ captureIgnored: false })
    const directories = ['', 'd/', 'd/a/', 'b/', 'b/ab/']
    for (const directory of directories) {
      for (const name of names.filter((name) => !directories.includes(`${directory}${name}/`)))
        sandbox.writeFile(directory + name, 'x')
    }
    const generateRule = () => {
      const body = Array.from({ length: 1 + random.below(2) }, () => random.pick([...patternSegments, 'd'])).join('/')
      return `${random.pick(['', '', '!'])}${random.pick(['', '', '/'])}${body}${random.pick(['', '', '/', ' '])}\n`
    }
    for (const directory of ['', 'd/'])
      sandbox.writeFile(`${directory}.gitignore`, Array.from({ length: 4 }, generateRule).join(''))
    const { id } = sandbox.runJson('save')
    const parseFileList = (text) =>
      text
        .split('\0')
        .filter((name) => name && !name.endsWith('.rewind-notes'))
        .sort()
    const saved = sandbox.runGit('--git-dir', sandbox.store, 'ls-tree', '-rz', '--name-only', id)
    assert.deepEqual(
      parseFileList(saved),
      parseFileList(sandbox.runGit('ls-files', '-oz', '--exclude-standard')),
      sandbox.readFile('.gitignore'),
    )
  }
})

test('a large ignored directory becomes bulk data, and stays so until a pattern includes it', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'data\nsmall\n', ...createFiles('small/a', 'data/first') })
  assert.deepEqual(sandbox.runJson('save').warnings, [])
  for (let index = 0; index < 20; index++) {
    sandbox.writeFile(`data/${index}`, '')
    fs.truncateSync(sandbox.resolvePath(`data/${index}`), 15 << 20)
  }
  sandbox.writeConfig({ maxBulkBytes: 0 })
  assert.match(sandbox.runJson('save').warnings.join(), /data\/ isn't saved \(over maxBulkBytes\)/)
  sandbox.runShell('rm data/1*')
  assert.deepEqual(getSkipReasons(sandbox), { data: 'over-bulk-limit' })
  sandbox.runShell('rm data/[0-9]*; echo "!/data/" > .rewindignore')
  assert.deepEqual(getSkipReasons(sandbox), {})
})

test("rewind's home inside the project is neither saved nor restored", (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.env.REWIND_HOME = sandbox.resolvePath('state/rewind')
  const { id } = sandbox.runJson('save')
  sandbox.writeFile('a', 'two')
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('restore', id, '-y')
  assert.equal(sandbox.readFile('a'), 'one')
  assert.deepEqual(getSkipReasons(sandbox), { 'state/rewind': 'live-state' })
  assert.equal(sandbox.runJson('list').checkpoints.length, 2)
})

for (const [change, content] of [
  ['grows', 'x'.repeat(300)],
  ['shrinks below maxFileBytes', 'x'],
]) {
  test(`an oversize file that ${change} is kept and reported`, (t) => {
    const sandbox = createSandbox(t, { big: 'x'.repeat(200), small: 'one' })
    sandbox.writeConfig({ maxFileBytes: 100 })
    assert.deepEqual(sandbox.runJson('save').skipped, [{ path: 'big', reason: 'oversize', bytes: 200 }])
    sandbox.writeFiles({ big: content, small: 'two' })
    const outcome = sandbox.runJson('restore', '1', '-y')
    assert.deepEqual([outcome.status, getUnrestoredReasons(outcome)], [3, { big: 'not-saved' }])
    assert.deepEqual([sandbox.readFile('big'), sandbox.readFile('small')], [content, 'one'])
  })
}

test('a file that grew past maxFileBytes is saved before it is replaced', (t) => {
  const sandbox = createSandbox(t, { file: 'small' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runSuccessfully('save')
  sandbox.writeFile('file', 'x'.repeat(200))
  assert.equal(sandbox.runJson('list').checkpoints[0].changed, 1)
  for (const [args, content] of [
    [['restore', '1'], 'small'],
    [['undo'], 'x'.repeat(200)],
    [['redo'], 'small'],
  ]) {
    sandbox.runSuccessfully(...args, '-y')
    assert.equal(sandbox.readFile('file'), content)
  }
})

test('a moved oversize file is kept at its new path', (t) => {
  const sandbox = createSandbox(t, { big: 'x'.repeat(200) })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runSuccessfully('save')
  sandbox.runShell('mkdir new; mv big new/moved; echo x > new/small')
  const outcome = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual(
    [outcome.status, getUnrestoredReasons(outcome)],
    [3, { big: 'not-saved', 'new/moved': 'not-covered' }],
  )
  assert.deepEqual(fs.readdirSync(sandbox.resolvePath('new')), ['moved'])
})

test('a change of coverage is never treated as an edit', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'was-ignored\n', ...createFiles('was-ignored/a', 'now-ignored/a') })
  sandbox.writeConfig({ captureIgnored: false })
  sandbox.runSuccessfully('save')
  sandbox.writeFiles({ '.gitignore': 'now-ignored\nnew\n', ...createFiles('was-ignored/b', 'now-ignored/b', 'new') })
  assert.deepEqual(
    sandbox.runJson('restore', '1', '-y').changes.map((change) => change.path),
    ['.gitignore'],
  )
  for (const name of ['was-ignored/a', 'was-ignored/b', 'now-ignored/a', 'now-ignored/b', 'new'])
    assert.ok(sandbox.hasPath(name), name)
})

test('files are restored into a directory that is no longer covered, and undo removes them again', (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one', 'src/b': 'one' })
  sandbox.runSuccessfully('save')
  sandbox.runShell('rm src/a; echo two > src/b')
  sandbox.writeConfig({ exclude: ['src'] })
  const modifiedSnapshot = sandbox.takeSnapshot()
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual([sandbox.readFile('src/a'), sandbox.readFile('src/b')], ['one', 'one'])
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), modifiedSnapshot)
})

test('an obstructing directory is saved completely first, including uncovered files', (t) => {
  const sandbox = createSandbox(t, { thing: 'file', '.gitignore': '*.log\n' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runSuccessfully('save')
  fs.rmSync(sandbox.resolvePath('thing'))
  sandbox.writeFiles({ 'thing/a.log': 'log', 'thing/node_modules/deep/b': 'b', 'thing/big': 'x'.repeat(200) })
  const modifiedSnapshot = sandbox.takeSnapshot()
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.equal(sandbox.readFile('thing'), 'file')
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), modifiedSnapshot)
  sandbox.runSuccessfully('redo', '-y')
  assert.equal(sandbox.readFile('thing'), 'file')
})

for (const [description, script] of [
  ['a repository', 'git init -q thing/deep'],
  ['a FIFO', 'mkfifo thing/pipe'],
]) {
  test(`an obstructing directory that contains ${description} is not modified`, (t) => {
    const sandbox = createSandbox(t, { thing: 'file', other: 'one' })
    sandbox.runSuccessfully('save')
    sandbox.runShell(`rm thing; mkdir thing; echo x > thing/a; ${script}`)
    const expected = sandbox.takeSnapshot()
    sandbox.writeFile('other', 'two')
    const outcome = sandbox.runJson('restore', '1', '-y')
    assert.deepEqual([outcome.status, getUnrestoredReasons(outcome)], [3, { thing: 'in-the-way' }])
    assert.deepEqual(sandbox.takeSnapshot(), expected)
  })
}

test('a new directory that contains a repository is kept completely', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runSuccessfully('save')
  sandbox.runShell('mkdir new; git init -q new/clone; echo x > new/clone/file; echo x > new/other')
  const outcome = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual([outcome.status, getUnrestoredReasons(outcome)], [0, { 'new/clone': 'new-repository' }])
  assert.deepEqual([sandbox.hasPath('new/clone/file'), sandbox.hasPath('new/other')], [true, false])
})

test('a sidecar file is never restored without its database', (t) => {
  const sandbox = createSandbox(t, { 'db/dev.db': 'x'.repeat(200), 'db/dev.db-wal': 'one' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runSuccessfully('save')
  sandbox.writeFile('db/dev.db-wal', 'two')
  for (const paths of [[], ['--', 'db/dev.db-wal']]) {
    assert.equal(getUnrestoredReasons(sandbox.runJson('restore', '1', '-y', ...paths))['db/dev.db'], 'database')
    assert.equal(sandbox.readFile('db/dev.db-wal'), 'two')
  }
  sandbox.runShell('rm -r db')
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 3)
  assert.equal(sandbox.hasPath('db/dev.db-wal'), false)
})

test('a database that may be in use is restored only when missing or named, and then as a set', (t) => {
  const header = 'SQLite format 3\0'
  const sandbox = createSandbox(t, { data: `${header}one`, 'data-wal': 'one', travel: 'one', 'travel-journal': 'one' })
  sandbox.runSuccessfully('save')
  const saved = sandbox.takeSnapshot()
  sandbox.writeFiles({ data: `${header}two`, 'data-wal': 'two', 'data-shm': 'two', 'travel-journal': 'two' })
  const outcome = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual(
    [outcome.status, getUnrestoredReasons(outcome), sandbox.readFile('travel-journal')],
    [3, { data: 'database' }, 'one'],
  )
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'data')
  assert.deepEqual(sandbox.takeSnapshot(), saved)
  sandbox.runShell('rm data; echo stale > data-shm')
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), saved)
})
