// Differential tests: stock Git applies rewind's capsules, and rewind applies Git's patches.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import {
  assertCapsuleRejected,
  assertCapsuleRestores,
  createCapsuleWithGit,
  createGitSandbox,
  getCapsulePath,
  saveCapsule,
  snapshotWorktreeFiles,
} from '../support/capsules.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'

const SEED_COUNT = Number(process.env.REWIND_SEEDS ?? 8)
// Latin-1, so that one name is invalid UTF-8, which macOS rejects.
const NAMES = [
  'plain.txt',
  'with space',
  ' lead',
  'q"uote',
  'back\\slash',
  'tab\tname',
  'new\nline',
  '\xe6\x97\xa5',
  '-rf',
  'a b/c d',
  'deep/er/file',
  'b/x b/x',
]
if (process.platform === 'linux') NAMES.push('caf\xe9')
const WORDS = [
  '',
  'same',
  'same',
  '}',
  '-- dashes',
  '++ plus',
  '@@ -1 +1 @@',
  '\\ slash',
  'trailing  ',
  'caf\xe9',
  'cr\r',
  'diff --git a/x b/x',
]

const generateLines = (random, count) =>
  Array.from({ length: count }, () => (random() < 0.5 ? `${random.pick(WORDS)}\n` : `${random.below(1e6)}\n`))
const generateBinaryText = (random, size) =>
  Array.from({ length: size }, (_, index) => String.fromCharCode(index === 0 ? 0 : random.below(256))).join('')

function generateFile(random) {
  const mode = random.pick([0o644, 0o644, 0o755])
  const text = generateLines(random, random.below(60)).join('')
  return random.pick([
    { mode, data: text },
    { mode, data: text },
    { mode, data: `${text}no newline` },
    { mode, data: text.replaceAll('\n', '\r\n') },
    { mode, data: '' },
    { mode, data: generateBinaryText(random, 1 + random.below(3000)) },
    { link: random.pick(['plain.txt', '../nowhere', 'with space']) },
  ])
}

function mutateFile(random, file) {
  if (file.link || random() < 0.25) return random() < 0.3 ? undefined : generateFile(random)
  const fileLines = file.data.split(/(?<=\n)/)
  for (let edits = random.below(4); edits > 0; edits--) {
    fileLines.splice(random.below(fileLines.length + 1), random.below(3), ...generateLines(random, random.below(3)))
  }
  return { data: fileLines.join(''), mode: random() < 0.2 ? file.mode ^ 0o111 : file.mode }
}

function writeEntry(sandbox, name, file) {
  const absolutePath = Buffer.concat([Buffer.from(`${sandbox.root}/`), Buffer.from(name, 'latin1')])
  fs.mkdirSync(path.dirname(sandbox.resolvePath(name)), { recursive: true })
  fs.rmSync(absolutePath, { force: true })
  if (file?.link) fs.symlinkSync(file.link, absolutePath)
  else if (file) fs.writeFileSync(absolutePath, file.data, { encoding: 'latin1', mode: file.mode })
}

const listContents = (files) =>
  Object.entries(files).map(([name, state]) => [name, state.replace(/^(link|file \d+) /, '')])

process.umask(0o022)

for (let seed = 1; seed <= SEED_COUNT; seed++) {
  test(`capsules and Git's patches are interchangeable, seed ${seed}`, (t) => {
    const random = createSeededRandom(seed)
    const sandbox = createGitSandbox(t, {}, { config: { 'core.quotePath': String(seed % 2 === 0) } })
    const staged = NAMES.map((name) => [name, generateFile(random)])
    for (const [name, file] of staged) writeEntry(sandbox, name, file)
    sandbox.runGit('add', '-A')
    const before = snapshotWorktreeFiles(sandbox)
    const changes = [...staged.map(([name, file]) => [name, mutateFile(random, file)]), ['added', generateFile(random)]]
    const applyChanges = () => changes.forEach(([name, file]) => writeEntry(sandbox, name, file))
    applyChanges()
    sandbox.runGit('add', '--intent-to-add', 'added')

    const { name, files } = saveCapsule(sandbox)
    assert.equal(files, sandbox.runGit('diff', '--name-only', '--no-renames', '-z').split('\0').length - 1)
    const gitCapsuleName = createCapsuleWithGit(sandbox, `-U${random.pick([0, 1, 3, 3])}`)
    assertCapsuleRestores(sandbox, gitCapsuleName, before)
    applyChanges()
    assertCapsuleRestores(sandbox, name, before)
    applyChanges()
    sandbox.runGit('apply', '-R', '--whitespace=nowarn', getCapsulePath(sandbox, name))
    // Git 2.47 recreates every deleted file as 0644, so modes are compared with the result of Git's own patch.
    const restoredByGit = snapshotWorktreeFiles(sandbox)
    assert.deepEqual(listContents(restoredByGit), listContents(before))
    applyChanges()
    sandbox.runGit(
      'apply',
      '-R',
      '--whitespace=nowarn',
      getCapsulePath(sandbox, createCapsuleWithGit(sandbox, '--no-renames')),
    )
    assert.deepEqual(restoredByGit, snapshotWorktreeFiles(sandbox))
  })

  test(`moved hunks apply at the same offsets as with git apply, seed ${seed}`, (t) => {
    const random = createSeededRandom(seed)
    // Few distinct lines, so that a hunk matches at several offsets.
    const generateSimilarLines = (count) => Array.from({ length: count }, () => random.pick(['a\n', 'a\n', 'b\n']))
    const mutateLines = (list, edits) => {
      const copy = [...list]
      while (edits-- > 0)
        copy.splice(random.below(copy.length + 1), random.below(2), ...generateSimilarLines(random.below(4)))
      return copy
    }
    const original = generateSimilarLines(80)
    const sandbox = createGitSandbox(t, { f: original.join('') })
    const changed = mutateLines(original, 4).toSpliced(40, 0, 'b\n')
    sandbox.writeFile('f', changed.join(''))
    const name = createCapsuleWithGit(sandbox, `-U${1 + random.below(3)}`)
    for (let round = 0; round < 4; round++) {
      const drifted = mutateLines(changed, 1 + round).join('')
      sandbox.writeFile('f', drifted)
      const appliesWithGit = sandbox.runProgram(['git', 'apply', '-R', getCapsulePath(sandbox, name)]).status === 0
      const expected = snapshotWorktreeFiles(sandbox)
      sandbox.writeFile('f', drifted)
      if (appliesWithGit) assertCapsuleRestores(sandbox, name, expected)
      else assertCapsuleRejected(sandbox, name, 'CONFLICT')
    }
  })
}
