// Capsules read attributes, config and partial clones as stock Git does.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import { assertCapsuleRoundTrip, createGitSandbox, saveCapsule } from '../support/capsules.mjs'
import { generateNumberedLines } from '../support/data.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'

const NAMES = ['a.c', 'a.txt', 'B.TXT', 'my secret.txt', '!bang', 'é.txt', 'd/a.c', 'd/a.txt', 'd/e/a.txt', 'd e/a.txt']
const mapNamesToContent = (text) => Object.fromEntries(NAMES.map((name) => [name, text]))

/** Changes every file, asserts that exactly those with a Git filter are skipped, and returns their count. */
function assertFiltersMatchGit(sandbox) {
  sandbox.writeFiles(mapNamesToContent('two\n'))
  const fields = sandbox.runGit('check-attr', '-z', 'filter', '--', ...NAMES).split('\0')
  const filtered = NAMES.map((name, index) => [name, fields[index * 3 + 2]]).filter(
    ([, value]) => !/^(set|unset|unspecified)$/.test(value),
  )
  sandbox.writeFile('changed', 'two\n')
  const { skipped, error } = sandbox.runJson('capsule', 'save')
  assert.equal(error, undefined)
  const expected = filtered.map(([name, value]) => `${name}: filter=${value}`)
  const actual = skipped
    .filter((file) => NAMES.includes(file.path))
    .map((file) => `${file.path}: ${file.reason.match(/filter=\w+/)}`)
  assert.deepEqual(actual.toSorted(), expected.toSorted())
  return expected.length
}

const WRITE_XDG_ATTRIBUTES = 'mkdir -p ~/.config/git; echo "*.c filter=xdg" > ~/.config/git/attributes'
/** Each case: the count of filtered files, the staged `.gitattributes`, and a script to run after staging. */
const ATTRIBUTE_CASES = {
  'quoted patterns': [2, '"my secret.txt" filter=x\n"\\303\\251.txt" filter=y\n'],
  'negative patterns': [3, '*.c filter=x\n!a.c filter=y\n!README -filter\n\\!bang filter=z\n'],
  'a byte order mark and CRLF': [2, '\ufeff*.c filter=x\r\n'],
  'an overlong line': [0, `*.c filter=x ${'y'.repeat(2048)}\n`],
  'a rule that is only in the staged copy': [0, '*.c filter=x\n', 'echo "# none" > .gitattributes'],
  'a deleted file': [2, '*.c filter=x\n', 'rm .gitattributes'],
  'a directory in place of the file': [0, '*.c filter=x\n', 'rm .gitattributes; mkdir .gitattributes'],
  'a symlink': [0, '', 'echo "*.c filter=x" > real; ln -sf real .gitattributes; git add .gitattributes'],
  'a symlink over a staged file': [1, '/a.c filter=x\n', 'echo "*.txt filter=y" > real; ln -sf real .gitattributes'],
  'our side of a conflict': [
    2,
    '*.c filter=x\n',
    `ours=$(git rev-parse :.gitattributes); theirs=$(git rev-parse :a.c); rm .gitattributes
    printf "0 $ours\\t.gitattributes\\n100644 $ours 2\\t.gitattributes\\n100644 $theirs 3\\t.gitattributes\\n" | git update-index --index-info`,
  ],
  'the nearest directory wins, and info/attributes overrides it': [
    5,
    '*.txt filter=top\n',
    `echo "*.txt filter=d" > d/.gitattributes
    echo "a.txt !filter" > d/e/.gitattributes; echo "/a.txt filter=info" > .git/info/attributes`,
  ],
  'macros, which a subdirectory can use but not define': [
    1,
    '[attr]m filter=x\n',
    'printf "[attr]n filter=y\\n*.c m\\n*.txt n\\n" > d/.gitattributes',
  ],
  'a macro that info redefines': [2, '*.c m\n[attr]m filter=x\n', 'echo "[attr]m filter=y" > .git/info/attributes'],
  "the user's file": [2, '/a.c filter=x\n', WRITE_XDG_ATTRIBUTES],
  'core.attributesFile through a symlink': [
    1,
    '',
    `${WRITE_XDG_ATTRIBUTES}; echo "/a.c filter=x" > ~/real; ln -s real ~/link; git config core.attributesFile '~/link'`,
  ],
  'a relative core.attributesFile': [2, '', 'echo "*.c filter=x" > rules; git config core.attributesFile rules'],
  'an empty core.attributesFile': [0, '', `${WRITE_XDG_ATTRIBUTES}; git config core.attributesFile ""`],
  'core.ignoreCase': [1, 'b.txt filter=x\n', 'git config core.ignoreCase true'],
}
for (const [title, [filteredCount, attributes, script = ':']] of Object.entries(ATTRIBUTE_CASES)) {
  test(`attributes match git check-attr: ${title}`, (t) => {
    const sandbox = createGitSandbox(t, {
      ...mapNamesToContent('one\n'),
      changed: 'one\n',
      '.gitattributes': attributes,
    })
    sandbox.runShell(script)
    assert.equal(assertFiltersMatchGit(sandbox), filteredCount)
  })
}

test('attributes are read from attr.tree', (t) => {
  const sandbox = createGitSandbox(t, { 'a.c': 'one\n', 'a.txt': 'one\n', '.gitattributes': '*.c filter=x\n' })
  sandbox.runShell(
    'git config attr.tree "$(git write-tree)"; echo "*.txt filter=y" > .gitattributes; echo two | tee a.c a.txt',
  )
  assert.deepEqual(
    saveCapsule(sandbox).skipped.map((file) => file.path),
    ['a.c'],
  )
})

test('attributes match git check-attr: random rules in every attributes file', (t) => {
  const sandbox = createGitSandbox(
    t,
    { ...mapNamesToContent('one\n'), changed: 'one\n' },
    { config: { 'core.attributesFile': '~/rules' } },
  )
  const random = createSeededRandom(1)
  const patterns = [
    '*.c',
    '*.txt',
    'a.*',
    '/a.txt',
    'd/*',
    'd/**',
    '**/e/*',
    'd/',
    'e/a.txt',
    '"d e/*"',
    '!a.c',
    '[aB].*',
    '[attr]m',
    '[attr]n',
  ]
  const states = ['filter=x', 'filter=y', '-filter', '!filter', 'filter', 'm', '-m', 'n', '!n', 'binary', 'b@d']
  const generateRule = () => `${random.pick(patterns)} ${random.pick(states)} ${random.pick(states)}\n`
  for (let round = 0; round < 60; round++) {
    for (const file of [
      '../home/rules',
      '.gitattributes',
      'd/.gitattributes',
      'd/e/.gitattributes',
      '.git/info/attributes',
    ]) {
      sandbox.writeFile(file, Array.from({ length: random.below(5) }, generateRule).join(''))
    }
    assertFiltersMatchGit(sandbox)
  }
})

const CONDITION = 'includeIf.hasconfig:remote.*.url:/nowhere/**.path'
const SET_AUTOCRLF = 'git config -f ~/crlf core.autocrlf true'
/** Each case: whether Git converts line endings, and the script that configures it. */
const INCLUDE_CASES = {
  "in the repository's config": [true, `git config '${CONDITION}' ../../home/crlf`],
  'in the global config': [true, `git config --global '${CONDITION}' '~/crlf'`],
  "in a worktree's config": [
    true,
    `git config extensions.worktreeConfig true; git config --worktree '${CONDITION}' ../../home/crlf`,
  ],
  'between other includes': [
    true,
    `mkdir ~/sub; git config --global include.path sub/outer
    git config -f ~/sub/outer '${CONDITION}' inner; git config -f ~/sub/inner include.path ../crlf`,
  ],
  'over an earlier line': [true, `git config --global core.autocrlf false; git config --global '${CONDITION}' crlf`],
  'under a later line': [false, `git config --global '${CONDITION}' crlf; git config --global core.autocrlf false`],
  "under the repository's setting": [false, `git config --global '${CONDITION}' crlf; git config core.autocrlf false`],
  'for another remote': [false, `git config --global '${CONDITION}' crlf; git remote set-url origin /elsewhere/x`],
  'of a missing file': [false, `git config --global '${CONDITION}' missing`],
}
for (const [title, [converts, script]] of Object.entries(INCLUDE_CASES)) {
  test(`a hasconfig include is evaluated as in Git: ${title}`, (t) => {
    const sandbox = createGitSandbox(t, { 'a.txt': 'one\n', changed: 'one\n' })
    sandbox.runShell(`git remote add origin /nowhere/x; ${SET_AUTOCRLF}; ${script}`)
    sandbox.writeFiles({ 'a.txt': 'one\r\n', changed: 'two\n' })
    assert.equal(saveCapsule(sandbox).files, converts ? 1 : 2)
    assert.equal(sandbox.runGit('diff', '--numstat').includes('a.txt'), !converts)
  })
}

test('a setting under an unsupported includeIf condition is an error that names both', (t) => {
  const sandbox = createGitSandbox(t)
  sandbox.runShell(`git remote add origin /nowhere/x; git config '${CONDITION}' '~/outer'; echo two > a.txt
    git config -f ~/outer includeIf.onbranch:main.path crlf; git config -f ~/crlf user.name Me`)
  assert.equal(saveCapsule(sandbox).files, 1)
  sandbox.runShell(SET_AUTOCRLF)
  const { error } = sandbox.runJson('capsule', 'save')
  assert.equal(error.code, 'GIT')
  assert.match(error.message, /core\.autocrlf.*includeIf.*onbranch:main/)
})

test('files that were staged with a one-off core.autocrlf keep their line endings', (t) => {
  const files = {
    'touched.txt': generateNumberedLines(9, '\r\n'),
    'mixed.txt': 'one\r\ntwo\n',
    'edited.txt': generateNumberedLines(9, '\r\n'),
    'gone.txt': 'one\r\n',
  }
  const sandbox = createGitSandbox(t, {})
  sandbox.writeFiles(files)
  sandbox.runGit('-c', 'core.autocrlf=true', 'add', '-A')
  const saved = assertCapsuleRoundTrip(sandbox, () => {
    sandbox.writeFiles({ ...files, 'edited.txt': generateNumberedLines(8, '\r\n') })
    fs.rmSync(sandbox.resolvePath('gone.txt'))
  })
  assert.equal(saved.files, 2)
})

test('a partial clone works, and a missing blob is reported and not fetched', (t) => {
  const sandbox = createGitSandbox(
    t,
    { 'a.txt': 'one\n', 'far.txt': 'old\n' },
    { config: { 'uploadpack.allowFilter': 'true' } },
  )
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.writeFile('far.txt', 'new\n')
  sandbox.runGit('commit', '-qam', 'second')
  sandbox.runGit('clone', '-q', '--filter=blob:none', `file://${sandbox.root}`, '../clone')
  sandbox.root = path.join(sandbox.base, 'clone')
  sandbox.runShell('git config extensions.partialClone origin; git config extensions.noop-v1 true')
  assertCapsuleRoundTrip(sandbox, () => sandbox.writeFile('a.txt', 'two\n'))

  sandbox.runShell('GIT_NO_LAZY_FETCH=1 git update-index --cacheinfo "100644,$(git rev-parse HEAD~:far.txt),far.txt"')
  const before = sandbox.takeSnapshot()
  const { error } = sandbox.runJson('capsule', 'save')
  assert.deepEqual([error.code, error.paths], ['GIT', ['far.txt']])
  assert.match(error.message, /far\.txt/)
  assert.deepEqual(sandbox.takeSnapshot(), before)
})
