// `capsule save`: what it captures, under each Git setting and repository format.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import {
  assertCapsuleRestores,
  assertCapsuleRoundTrip,
  createGitSandbox,
  getCapsulePath,
  saveCapsule,
  snapshotWorktreeFiles,
} from '../support/capsules.mjs'
import { generateNumberedLines } from '../support/data.mjs'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'

function assertSaveFails(sandbox, code, message) {
  const { error } = sandbox.runJson('capsule', 'save')
  assert.equal(error?.code, code, JSON.stringify(error))
  assert.match(error.message, message)
  assert.ok(!fs.existsSync(getCapsulePath(sandbox, '')))
}

test('a capsule equals the output of git diff, is owner-only, and leaves .git unchanged', (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': generateNumberedLines(30), 'gone.txt': 'bye\n', 'run.sh': 'true\n' })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.runShell('rm gone.txt; chmod +x run.sh; echo more >> a.txt')
  const gitSnapshot = snapshotDirectory(sandbox.resolvePath('.git'))
  const { name, bytes, files } = saveCapsule(sandbox)
  const patch = fs.readFileSync(getCapsulePath(sandbox, name), 'utf8')
  assert.match(name, /^\d{8}T\d{9}Z-[0-9a-f]{8}\.patch$/)
  assert.deepEqual([bytes, files], [patch.length, 3])
  assert.deepEqual(
    ['', name].map((file) => fs.statSync(getCapsulePath(sandbox, file)).mode & 0o777),
    [0o700, 0o600],
  )
  assert.equal(
    patch,
    sandbox.runGit('--no-optional-locks', '-c', 'diff.autoRefreshIndex=false', 'diff', '--binary', '--full-index'),
  )
  assertCapsuleRestores(sandbox, name, before)
  assert.deepEqual(snapshotDirectory(sandbox.resolvePath('.git')), gitSnapshot)
})

test('staged, untracked and timestamp-only changes are not captured', (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': 'one\n', empty: '' })
  sandbox.runShell('echo two > a.txt; git add a.txt; echo new > untracked; touch -t 203001010000 a.txt empty')
  assertSaveFails(sandbox, 'CAPSULE', /no unstaged changes/)
})

test('save fails outside a work tree, and ignores a repository at the home directory', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'one\n' })
  assertSaveFails(sandbox, 'GIT', /work tree/)
  sandbox.runGit('init', '-q')
  assertSaveFails(sandbox, 'CAPSULE', /no unstaged changes/)
  sandbox.runShell('git init -q; mkdir app; echo 1 > app/f; git add .; echo 2 > app/f', { cwd: sandbox.home })
  assert.equal(sandbox.runJson('-C', path.join(sandbox.home, 'app'), 'capsule', 'save').error.code, 'GIT')
})

test('a same-size edit with a preserved mtime is captured', (t) => {
  const sandbox = createGitSandbox(t)
  assertCapsuleRoundTrip(sandbox, () =>
    sandbox.runShell('cp -p a.txt ../stamp; echo two > a.txt; touch -r ../stamp a.txt'),
  )
})

test('no diff setting, driver or GIT_ variable has any effect', (t) => {
  const markerCommand = 'touch ../ran; cat'
  const config = { 'color.ui': 'always', 'diff.context': '0', 'diff.noprefix': 'true', 'diff.relative': 'true' }
  const sandbox = createGitSandbox(
    t,
    { 'sub/a.txt': generateNumberedLines(9), '.gitattributes': '*.txt diff=spy\n' },
    { config },
  )
  sandbox.runShell('git init -q ../decoy')
  for (const key of ['diff.spy.textconv', 'diff.spy.command', 'diff.external', 'core.fsmonitor'])
    sandbox.runGit('config', key, markerCommand)
  const decoy = path.join(sandbox.base, 'decoy')
  const variables = {
    GIT_DIR: `${decoy}/.git`,
    GIT_WORK_TREE: decoy,
    GIT_INDEX_FILE: `${decoy}/index`,
    GIT_EXTERNAL_DIFF: markerCommand,
  }
  Object.assign(sandbox.env, variables, { GIT_OBJECT_DIRECTORY: `${decoy}/.git/objects`, GIT_DIFF_OPTS: '-u0' })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.writeFile('sub/a.txt', generateNumberedLines(9).replace('5', 'five'))
  const { name } = saveCapsule(sandbox, '-C', 'sub')
  assert.match(
    sandbox.runSuccessfully('capsule', 'show', name),
    /^diff --git a\/sub\/a.txt b\/sub\/a.txt\n[^]*\n@@ -2,7 \+2,7 @@/,
  )
  assertCapsuleRestores(sandbox, name, before, '-C', 'sub')
  assert.ok(!fs.existsSync(path.join(sandbox.base, 'ran')))
})

test('a malformed global config is ignored, and the local config is still read', (t) => {
  const sandbox = createGitSandbox(
    t,
    { 'a.txt': 'one\r\n', 'b.txt': 'same\r\n' },
    { config: { 'core.autocrlf': 'input' } },
  )
  fs.writeFileSync(path.join(sandbox.home, '.gitconfig'), '[core\n= broken')
  assert.equal(
    assertCapsuleRoundTrip(sandbox, () => sandbox.writeFiles({ 'a.txt': 'two\r\n', 'b.txt': 'same\r\n' })).files,
    1,
  )
})

const CONVERSIONS = {
  'autocrlf=input': { config: { 'core.autocrlf': 'input' } },
  'autocrlf=true': { config: { 'core.autocrlf': 'true' } },
  'text=auto': { attributes: '* text=auto\n' },
  'eol=crlf': { attributes: '*.txt text eol=crlf\n' },
  'no conversion': {},
}
for (const [title, { config, attributes = '' }] of Object.entries(CONVERSIONS)) {
  test(`line endings survive a round trip with ${title}`, (t) => {
    const crlf = generateNumberedLines(20, '\r\n')
    const mixed = `${generateNumberedLines(5)}\ufeffodd\r\n${generateNumberedLines(9, '!\r\n')}`
    const names = ['edited', 'deleted', 'emptied', 'touched', 'rewritten']
    const files = Object.fromEntries(names.map((name) => [`${name}.txt`, crlf]))
    const sandbox = createGitSandbox(
      t,
      {
        ...files,
        'lf.txt': generateNumberedLines(20),
        'was-lf.txt': generateNumberedLines(20),
        'mixed.txt': mixed,
        '.gitattributes': attributes,
      },
      { config },
    )
    const saved = assertCapsuleRoundTrip(sandbox, () => {
      sandbox.writeFiles({ 'edited.txt': crlf.replace('line 7', 'seven'), 'emptied.txt': '', 'touched.txt': crlf })
      sandbox.writeFiles({
        'rewritten.txt': generateNumberedLines(19),
        'lf.txt': generateNumberedLines(21),
        'mixed.txt': mixed.replace('line 2', 'two'),
      })
      sandbox.writeFile('was-lf.txt', generateNumberedLines(19, '\r\n'))
      fs.rmSync(sandbox.resolvePath('deleted.txt'))
    })
    assert.equal(saved.files, 7)
  })
}

test('a CRLF file stays CRLF when its index entry has no size, and git apply accepts its capsule', (t) => {
  const sandbox = createGitSandbox(
    t,
    { 'a.txt': generateNumberedLines(9, '\r\n') },
    { config: { 'core.autocrlf': 'true' } },
  )
  sandbox.runShell('git read-tree "$(git write-tree)"')
  const edit = () => sandbox.writeFile('a.txt', generateNumberedLines(8, '\r\n'))
  const { name } = assertCapsuleRoundTrip(sandbox, edit)
  edit()
  sandbox.runGit('apply', '-R', getCapsulePath(sandbox, name))
  assert.equal(sandbox.readFile('a.txt'), generateNumberedLines(9, '\r\n'))
})

test('no filter runs; an unchanged LFS file is ignored, and a changed filtered file is reported', (t) => {
  const content = 'big binary'
  const digest = createHash('sha256').update(content).digest('hex')
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${digest}\nsize ${content.length}\n`
  const attributes = '*.bin filter=lfs -text\n*.secret filter=crypt\n'
  const sandbox = createGitSandbox(t, {
    'same.bin': pointer,
    'new.bin': pointer,
    'k.secret': 'x\n',
    'a.txt': 'one\n',
    '.gitattributes': attributes,
  })
  for (const filter of ['lfs', 'crypt']) sandbox.runGit('config', `filter.${filter}.clean`, 'touch ../ran; cat')
  sandbox.writeFile('same.bin', content)
  assertSaveFails(sandbox, 'CAPSULE', /no unstaged changes/)
  sandbox.writeFiles({ 'new.bin': 'big BINARY', 'k.secret': 'y\n' })
  assertSaveFails(sandbox, 'CAPSULE', /k\.secret.*filter=crypt/)
  const { files, skipped } = assertCapsuleRoundTrip(sandbox, () => sandbox.writeFile('a.txt', 'two\n'))
  assert.deepEqual([files, skipped.map((file) => file.path)], [1, ['k.secret', 'new.bin']])
  assert.ok(!fs.existsSync(path.join(sandbox.base, 'ran')))
})

test('attributes are read from the index when .gitattributes is deleted', (t) => {
  const sandbox = createGitSandbox(t, { 'sub/k': '1\n', 'sub/.gitattributes': 'k filter=crypt\n' })
  sandbox.runShell('rm sub/.gitattributes; echo 2 > sub/k')
  assert.deepEqual(
    saveCapsule(sandbox).skipped.map((file) => file.path),
    ['sub/k'],
  )
})

test('a save in a subdirectory captures only that subdirectory, and a restore there applies the whole capsule', (t) => {
  const sandbox = createGitSandbox(t, { 'sub/a': '1\n', 'sub2/b': '1\n', top: '1\n' })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.writeFiles({ 'sub/a': '2\n', 'sub2/b': '2\n', top: '2\n' })
  assert.equal(saveCapsule(sandbox, '-C', 'sub').files, 1)
  assertCapsuleRestores(sandbox, saveCapsule(sandbox).name, before, '-C', 'sub')
})

test("an empty .git directory in a subdirectory isn't a repository", (t) => {
  const sandbox = createGitSandbox(t, { 'sub/a': '1\n' })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.runShell('echo 2 > sub/a; mkdir sub/.git')
  assertCapsuleRestores(sandbox, saveCapsule(sandbox, '-C', 'sub').name, before, '-C', 'sub')
})

test('a linked worktree uses its own index', (t) => {
  const sandbox = createGitSandbox(t)
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.runGit('worktree', 'add', '-q', '../linked')
  sandbox.root = path.join(sandbox.base, 'linked')
  sandbox.runShell('echo staged > a.txt; git add a.txt')
  assertCapsuleRoundTrip(sandbox, () => sandbox.writeFile('a.txt', 'edited\n'))
})

test('SHA-256 repositories and version 4 indexes work', (t) => {
  const config = { 'index.version': '4', 'index.skipHash': 'true' }
  const longPathFiles = { [`${'a'.repeat(200)}/one`]: '1\n', [`${'a'.repeat(200)}/two`]: '2\n' }
  const sandbox = createGitSandbox(
    t,
    { ...longPathFiles, 'a.txt': 'one\n', 'b.bin': '\0one' },
    { init: ['--object-format=sha256'], config },
  )
  assertCapsuleRoundTrip(sandbox, () => sandbox.writeFiles({ 'a.txt': 'two\n', 'b.bin': '\0two' }))
})

for (const [script, messagePattern] of [
  ['git update-index --split-index', /split index/],
  ['git -c user.name=t -c user.email=t@t commit -qm x; git sparse-checkout set --sparse-index keep', /sparse index/],
  ['git config core.repositoryFormatVersion 1; git config extensions.future true', /extensions\.future/],
  ['echo junk > .git/index', /index/],
]) {
  test(`an unsupported repository format is an error that names it: ${messagePattern.source}`, (t) => {
    const sandbox = createGitSandbox(t, { 'a.txt': 'one\n', 'other/b': 'b\n' })
    sandbox.runShell(`${script}; echo two > a.txt`)
    assertSaveFails(sandbox, 'GIT', messagePattern)
  })
}

test('assume-unchanged and skip-worktree entries are omitted, and unmerged files are reported', (t) => {
  const sandbox = createGitSandbox(
    t,
    { 'a.txt': 'one\n', assumed: '1\n', sparse: '1\n', unmerged: '1\n' },
    { config: { 'core.fileMode': 'false' } },
  )
  sandbox.runShell(`git update-index --assume-unchanged assumed; git update-index --skip-worktree sparse
    id=$(git rev-parse :unmerged); git update-index --add --cacheinfo 160000,$id,module
    printf "0 $id\\tunmerged\\n100644 $id 2\\tunmerged\\n100644 $id 3\\tunmerged\\n" | git update-index --index-info
    echo 2 > assumed; rm sparse; echo 2 > unmerged; chmod +x a.txt`)
  const { files, skipped } = assertCapsuleRoundTrip(sandbox, () => sandbox.writeFile('a.txt', 'two\n'))
  assert.deepEqual([files, skipped.map((file) => file.path)], [1, ['unmerged']])
})

test("a directory replaced by a symlink is captured as deleted, and the link isn't followed", (t) => {
  const sandbox = createGitSandbox(t, { 'dir/f': 'mine\n' })
  sandbox.runShell('mkdir ../outside; echo private > ../outside/f; rm -r dir; ln -s ../outside dir')
  assert.match(sandbox.runSuccessfully('capsule', 'show', saveCapsule(sandbox).name), /deleted file[^]*-mine\n$/)
})

test('a capsule over 8 MiB is rejected', (t) => {
  const sandbox = createGitSandbox(t)
  sandbox.writeFile('a.txt', `${'x'.repeat(99)}\n`.repeat(85_000))
  assertSaveFails(sandbox, 'LIMIT', /8 MiB/)
})

test('capsules are listed newest first, and can be deleted', (t) => {
  const sandbox = createGitSandbox(t)
  sandbox.writeFile('a.txt', 'two\n')
  const names = [saveCapsule(sandbox).name, saveCapsule(sandbox).name]
  const listCapsuleNames = () => sandbox.runJson('capsule', 'list').capsules.map(({ name }) => name)
  assert.deepEqual(listCapsuleNames(), names.toSorted().reverse())
  sandbox.runSuccessfully('capsule', 'delete', names[0], '-y')
  assert.deepEqual(listCapsuleNames(), [names[1]])
  assert.equal(sandbox.runJson('capsule', 'delete', names[0]).error.code, 'NOT_FOUND')
})
