// `capsule restore`: conflicts, patches from stock Git, and invalid patches.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import {
  assertCapsuleRejected,
  assertCapsuleRestores,
  createCapsuleWithGit,
  createGitSandbox,
  importPatch,
  saveCapsule,
  snapshotWorktreeFiles,
} from '../support/capsules.mjs'
import { generateNumberedLines } from '../support/data.mjs'
import { createSandbox, createSeededRandom } from '../support/sandbox.mjs'

/** A patch whose reversal creates `name`. */
const buildDeletionPatch = (name, mode = '100644') =>
  `diff --git a/${name} b/${name}\ndeleted file mode ${mode}\n--- a/${name}\n+++ /dev/null\n@@ -1 +0,0 @@\n-..\n\\ No newline at end of file\n`

test('a restore requires confirmation, keeps permissions, and can be undone', (t) => {
  const sandbox = createGitSandbox(t)
  sandbox.writeFile('a.txt', 'two\n', 0o600)
  const [changed, { name }] = [snapshotWorktreeFiles(sandbox), saveCapsule(sandbox)]
  assert.equal(sandbox.runRewind(['capsule', 'restore', name]).status, 2)
  assert.deepEqual(snapshotWorktreeFiles(sandbox), changed)
  assertCapsuleRestores(sandbox, name, { 'a.txt': 'file 600 one\n' })
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(snapshotWorktreeFiles(sandbox), changed)
})

test('a capsule applies to another project, without Git and at shifted line numbers', (t) => {
  const source = createGitSandbox(t, { 'a.txt': generateNumberedLines(20) })
  source.writeFile('a.txt', generateNumberedLines(20).replace('line 10', 'ten'))
  const sandbox = createSandbox(t, { 'a.txt': `new\n${source.readFile('a.txt')}` })
  sandbox.runSuccessfully(
    'capsule',
    'restore',
    importPatch(sandbox, source.runSuccessfully('capsule', 'show', saveCapsule(source).name)),
    '-y',
  )
  assert.equal(sandbox.readFile('a.txt'), `new\n${generateNumberedLines(20)}`)
})

test('any conflict aborts the whole restore, and each conflicting file is reported', (t) => {
  const sandbox = createGitSandbox(t, {
    fits: '1\n',
    text: '1\n',
    binary: '\u00001',
    back: '1\n',
    lost: '1\n',
    linked: '1\n',
  })
  sandbox.runShell(
    'for f in fits text lost linked; do echo 2 > $f; done; printf "\\0002" > binary; rm back; echo 1 > added; git add -N added',
  )
  const { name } = saveCapsule(sandbox)
  sandbox.runShell('echo 3 > text; echo 3 >> binary; echo 3 > back; rm lost; echo 3 >> added; ln -sf 2 linked')
  assert.deepEqual(assertCapsuleRejected(sandbox, name, 'CONFLICT').paths, [
    'added',
    'back',
    'binary',
    'linked',
    'lost',
    'text',
  ])
})

test("a non-empty directory at a deleted file's path is a conflict", (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': 'one\n', thing: 'file\n' })
  sandbox.runShell('echo two > a.txt; rm thing; mkdir thing; echo mine > thing/untracked')
  assertCapsuleRejected(sandbox, saveCapsule(sandbox).name, 'CONFLICT')
})

test('files that became directories, and directories that became files, are restored', (t) => {
  const sandbox = createGitSandbox(t, { 'was-directory/f': '1\n', 'was-file': '2\n', 'now-link/f': '3\n' })
  sandbox.runGit('commit', '-qm', 'first')
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.runShell(
    'rm -r was-* now-link; echo x > was-directory; mkdir was-file; echo y > was-file/f; ln -s was-file now-link; git add -A',
  )
  assertCapsuleRestores(sandbox, createCapsuleWithGit(sandbox, '--cached'), before)
})

test("Git's renames, copies and binary deltas are reverted", (t) => {
  const random = createSeededRandom(1)
  const largeContent = Buffer.from(Array.from({ length: 200_000 }, () => random.below(256)))
  const sandbox = createGitSandbox(t, {
    'old name': generateNumberedLines(30),
    'pure é': generateNumberedLines(9, '!\n'),
    source: generateNumberedLines(30, '?\n'),
    big: largeContent,
  })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.runShell(`mv 'old name' 'new name'; echo 31 >> 'new name'; chmod +x 'new name'; mv 'pure é' moved
    cp source copy; echo 31 >> source; echo tail >> big; git add -N 'new name' moved copy`)
  const name = createCapsuleWithGit(sandbox, '-C')
  for (const kind of ['rename from old name', 'rename from "pure', 'copy from', 'delta '])
    assert.ok(sandbox.runSuccessfully('capsule', 'show', name).includes(`\n${kind}`), kind)
  assertCapsuleRestores(sandbox, name, before)
})

test("Git's LF patch of a CRLF file restores it as CRLF", (t) => {
  const sandbox = createGitSandbox(
    t,
    { 'a.txt': generateNumberedLines(20, '\r\n') },
    { config: { 'core.autocrlf': 'input' } },
  )
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.writeFile('a.txt', generateNumberedLines(20, '\r\n').replace('line 7', 'seven'))
  assertCapsuleRestores(sandbox, createCapsuleWithGit(sandbox), before)
})

test("a leading byte order mark doesn't hide the first file of a patch", (t) => {
  const sandbox = createGitSandbox(t, { 'a.sh': '1\n', 'b.txt': '1\n' })
  const before = snapshotWorktreeFiles(sandbox)
  sandbox.runShell('chmod +x a.sh; echo 2 > b.txt')
  assertCapsuleRestores(sandbox, importPatch(sandbox, `\ufeff${sandbox.runGit('diff')}`), before)
})

test('a hunk without context applies only to the exact content that it was made from', (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': generateNumberedLines(9) })
  const before = snapshotWorktreeFiles(sandbox)
  const edited = generateNumberedLines(9).replace('line 5\n', '')
  sandbox.writeFile('a.txt', edited)
  const name = createCapsuleWithGit(sandbox, '-U0')
  sandbox.writeFile('a.txt', `new\n${edited}`)
  assertCapsuleRejected(sandbox, name, 'CONFLICT')
  sandbox.writeFile('a.txt', edited)
  assertCapsuleRestores(sandbox, name, before)
})

test("a hunk without context doesn't apply to an identical last line", (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': 'first\nold\nmiddle\nnew\n' })
  sandbox.writeFile('a.txt', 'first\nnew\nmiddle\nnew\n')
  const name = createCapsuleWithGit(sandbox, '-U0')
  sandbox.writeFile('a.txt', 'later\nnew\nmiddle\nnew\n')
  assertCapsuleRejected(sandbox, name, 'CONFLICT')
})

test('paths outside the project or inside .git are rejected in any spelling', (t) => {
  const sandbox = createGitSandbox(t)
  const outside = path.join(sandbox.base, 'outside')
  const names = [
    '../outside',
    'x/../../outside',
    outside,
    './x',
    'x//y',
    '.git/x',
    'sub/.GIT/x',
    '.git./x',
    '.git /x',
    'git~1/x',
    '.g\u200cit/x',
    '.git::$INDEX_ALLOCATION/x',
  ]
  for (const name of names) assertCapsuleRejected(sandbox, importPatch(sandbox, buildDeletionPatch(name)), 'CAPSULE')
  for (const patch of [
    buildDeletionPatch('x').replaceAll(/([ab])\/x/g, '"$1/\\056\\056/outside"'),
    buildDeletionPatch('x').replaceAll(/([ab])\/x/g, '"$1/nul\\000"'),
    buildDeletionPatch('x').replaceAll(/[ab]\/x/g, outside),
    buildDeletionPatch('x').replace('--- a/x', '--- a/../outside'),
    'diff --git a/x b/a.txt\nsimilarity index 100%\nrename from ../outside\nrename to a.txt\n',
    buildDeletionPatch('up', '120000') + buildDeletionPatch('up/outside'),
  ]) {
    assertCapsuleRejected(sandbox, importPatch(sandbox, patch), 'CAPSULE')
  }
  assert.ok(!fs.existsSync(outside))
})

test('a path through a symlink is rejected', (t) => {
  const sandbox = createGitSandbox(t)
  fs.symlinkSync('..', sandbox.resolvePath('up'))
  assert.match(
    assertCapsuleRejected(sandbox, importPatch(sandbox, buildDeletionPatch('up/outside')), 'CAPSULE').message,
    /symlink/,
  )
  assert.ok(!fs.existsSync(path.join(sandbox.base, 'outside')))
})

test('a corrupt capsule is rejected with the cause', (t) => {
  const sandbox = createGitSandbox(t, { 'a.txt': generateNumberedLines(9), 'b.bin': '\0one' })
  sandbox.writeFiles({ 'a.txt': generateNumberedLines(8), 'b.bin': '\0two' })
  const validPatch = sandbox.runSuccessfully('capsule', 'show', saveCapsule(sandbox).name)
  for (const [patch, reason] of [
    ['', /changes no file/],
    [validPatch.slice(0, validPatch.indexOf('line 8')), /truncated/],
    [validPatch.slice(0, validPatch.indexOf('@@')), /without its changes/],
    [validPatch.slice(0, -5), /truncated/],
    [validPatch.replaceAll('\n', '\r\n'), /names can't be read/],
    [validPatch.replace(/.{5}\n\n$/, '00000\n\n'), /damaged/],
    [sandbox.runGit('diff'), /without its data/],
  ]) {
    assert.match(assertCapsuleRejected(sandbox, importPatch(sandbox, patch), 'CAPSULE').message, reason)
  }
  assertCapsuleRejected(
    sandbox,
    importPatch(sandbox, validPatch.replaceAll(/literal \d+/g, 'literal 99999999999')),
    'LIMIT',
  )
})
