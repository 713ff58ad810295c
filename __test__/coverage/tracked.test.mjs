// Default exclusions never hide a file that Git tracks.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, REPOSITORY_ROOT } from '../support/sandbox.mjs'

const createFiles = (...names) => Object.fromEntries(names.map((name) => [name, 'original']))

/** Takes a checkpoint and lists its files. */
function listSavedFiles(sandbox) {
  const names = sandbox
    .runGit('--git-dir', sandbox.store, 'ls-tree', '-rz', '--name-only', sandbox.runJson('save').id)
    .split('\0')
  return names.filter((name) => name && !/\.rewind-notes$|\.gitignore$/.test(name)).sort()
}

/** Creates 300 MiB of sparse files. */
function createLargeDirectory(sandbox, directory) {
  for (let index = 0; index < 20; index++) {
    sandbox.writeFile(`${directory}/${index}`, '')
    fs.truncateSync(sandbox.resolvePath(`${directory}/${index}`), 15 << 20)
  }
}

test('tracked files under every default exclusion are saved and restored, and untracked ones only as bulk data', (t) => {
  const tracked = ['data/README', 'env/activate', 'kept.log', 'node_modules/patched/a', 'src/build/x.ts']
  const untracked = ['data/notes', 'env/pyvenv.cfg', 'other.log', 'node_modules/patched/b', 'src/build/x.js']
  const sandbox = createSandbox(t, { '.gitignore': 'build\ndata\n*.log\n', ...createFiles(...tracked, ...untracked) })
  createLargeDirectory(sandbox, 'data')
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '-f', ...tracked)
  assert.deepEqual(listSavedFiles(sandbox), tracked)
  assert.deepEqual(listSavedFiles(sandbox), tracked)
  sandbox.recordTurn('overwrite', () =>
    [...tracked, ...untracked].forEach((name) => sandbox.writeFile(name, 'changed')),
  )
  sandbox.runSuccessfully('restore', '1', '-y')
  for (const name of tracked) assert.equal(sandbox.readFile(name), 'original', name)
  const bulkFiles = ['data/notes', 'other.log']
  for (const name of untracked)
    assert.equal(sandbox.readFile(name), bulkFiles.includes(name) ? 'original' : 'changed', name)
})

test('a tracked file is restored after its excluded directory is deleted', (t) => {
  const sandbox = createSandbox(t, createFiles('build/release.sh', 'build/output.o'))
  sandbox.runShell('git init -q; git add build/release.sh')
  sandbox.runSuccessfully('run', '--', 'rm', '-r', 'build')
  const { status, left } = sandbox.runJson('revert', '1', '-y')
  assert.equal(sandbox.readFile('build/release.sh'), 'original')
  assert.deepEqual([status, left.map(({ path }) => path)], [3, ['build/output.o']])
})

test('coverage follows the index, and a restore keeps a file that became tracked', (t) => {
  const sandbox = createSandbox(t, createFiles('build/a', 'build/deep/b'))
  sandbox.runGit('init', '-q')
  const { id } = sandbox.runJson('save')
  sandbox.runGit('add', 'build/a')
  assert.deepEqual(listSavedFiles(sandbox), ['build/a'])
  sandbox.runGit('add', 'build/deep/b')
  assert.deepEqual(listSavedFiles(sandbox), ['build/a', 'build/deep/b'])
  assert.deepEqual(sandbox.runJson('restore', id, '-y').changes, [])
  sandbox.runGit('rm', '-q', '--cached', 'build/a')
  assert.match(sandbox.runJson('save').warnings.join(), /build\/a is no longer saved.*`!\/build`/)
  assert.deepEqual(listSavedFiles(sandbox), ['build/deep/b'])
})

for (const [format, script] of Object.entries({
  'version 4': 'git init -q; git add build/a build/b; git update-index --index-version 4',
  split:
    'git init -q; git add build/a; git -c splitIndex.maxPercentChange=100 update-index --split-index; git -c splitIndex.maxPercentChange=100 add build/b',
  'SHA-256': 'git init -q --object-format=sha256; git add build/a build/b',
  'intent-to-add': 'git init -q; git add -N build/a build/b',
})) {
  test(`tracked files are found in a ${format} index`, (t) => {
    const sandbox = createSandbox(t, createFiles('build/a', 'build/b', 'build/c'))
    sandbox.runShell(script)
    assert.deepEqual(listSavedFiles(sandbox), ['build/a', 'build/b'])
  })
}

test('a damaged index is reported and does not end coverage', (t) => {
  const sandbox = createSandbox(t, createFiles('build/a', 'build/b'))
  sandbox.runShell('git init -q; git add build/a')
  sandbox.runSuccessfully('save')
  sandbox.writeFile('.git/index', 'damaged')
  assert.match(sandbox.runJson('save').warnings.join(), /index.*can't be read.*git status/)
  assert.deepEqual(listSavedFiles(sandbox), ['build/a'])
})

test('a stat cache in the previous layout is rebuilt, and a gc before that loses nothing', (t) => {
  const sandbox = createSandbox(t, createFiles('a', 'build/a'))
  const { id } = sandbox.runJson('save')
  const cachePath = path.join(sandbox.store, 'cache')
  const previousCache = fs.readFileSync(path.join(REPOSITORY_ROOT, '__test__/fixtures/stores/format-1/cache'))
  fs.writeFileSync(cachePath, previousCache)
  sandbox.runSuccessfully('gc')
  sandbox.runShell('git init -q; git add build/a; echo changed > a')
  assert.deepEqual(sandbox.runJson('save').warnings, [])
  assert.notDeepEqual(fs.readFileSync(cachePath).subarray(0, 8), previousCache.subarray(0, 8))
  assert.deepEqual(listSavedFiles(sandbox), ['a', 'build/a'])
  sandbox.runSuccessfully('restore', id, '-y')
  assert.equal(sandbox.readFile('a'), 'original')
  sandbox.assertGitFsckPasses()
})

test('nested repositories, submodules and linked worktrees use their own index', (t) => {
  const sandbox = createSandbox(t, {
    '.gitignore': 'dist\nvendor\n',
    ...createFiles('nested/.next/a', 'nested/.next/b', 'vendor/lib/a', 'vendor/b'),
  })
  sandbox.runShell(
    'git init -q; git init -q nested; git -C nested add .next/a; git init -q vendor/lib; git -C vendor/lib add a',
  )
  sandbox.runGit('commit', '-qm', 'empty', '--allow-empty')
  sandbox.runGit('-C', 'vendor/lib', 'commit', '-qm', 'library')
  sandbox.runGit('add', '-f', 'vendor/lib')
  sandbox.runShell('git worktree add -q dist; cd dist; touch a b ../vendor/lib/b; git add a')
  assert.deepEqual(listSavedFiles(sandbox), ['dist/a', 'nested/.next/a', 'vendor/lib/a'])
  sandbox.runGit('-C', 'dist', 'add', 'b')
  assert.deepEqual(listSavedFiles(sandbox), ['dist/a', 'dist/b', 'nested/.next/a', 'vendor/lib/a'])
})

test("a linked worktree in an ignored directory has its own rules and doesn't count towards the size limit", (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'worktrees\n', ...createFiles('worktrees/notes') })
  sandbox.runGit('init', '-q')
  sandbox.runGit('commit', '-qm', 'empty', '--allow-empty')
  sandbox.runGit('worktree', 'add', '-q', 'worktrees/a')
  sandbox.writeFiles({
    'worktrees/a/.gitignore': 'data\n',
    ...createFiles('worktrees/a/notes.log', 'worktrees/a/out/a'),
  })
  createLargeDirectory(sandbox, 'worktrees/a/data')
  assert.deepEqual(listSavedFiles(sandbox), ['worktrees/a/notes.log', 'worktrees/a/out/a', 'worktrees/notes'])
})
