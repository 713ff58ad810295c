// Detection and repair of store files that are empty, truncated, missing or corrupt.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSeededRandom, snapshotDirectory } from '../support/sandbox.mjs'
import {
  corruptStoredContent,
  createStoreSandbox,
  editHistory,
  findFilesContainingSample,
  flipBit,
  getPackIndexPath,
  listPackFiles,
} from '../support/store.mjs'
import { generateRandomBytes } from '../support/data.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

/** Saves three checkpoints. `pack` is the first one's, and holds only content that is still in the project. */
function createFixture(t) {
  const random = createSeededRandom(3)
  const [unchangedContent, oldContent, currentContent] = [1, 2, 3].map(() => generateRandomBytes(random, 8000))
  const sandbox = createStoreSandbox(t, { 'directory/steady': unchangedContent })
  // Damage must also be detected for files that the scan takes from the stat cache.
  const saveCached = () => {
    waitUntilCacheable(sandbox)
    return sandbox.saveWithSnapshot()
  }
  const saves = [saveCached()]
  const [pack] = listPackFiles(sandbox)
  for (const content of [oldContent, currentContent]) {
    sandbox.writeFile('changing', content)
    saves.push(saveCached())
  }
  return { sandbox, saves, pack, unchangedContent, oldContent, currentContent }
}

const CORRUPTIONS = {
  empty: (_, file) => fs.truncateSync(file),
  truncated: (_, file) => fs.truncateSync(file, fs.statSync(file).size >> 1),
  missing: (_, file) => fs.rmSync(file),
}
const locateInStore = (name) => (sandbox) => path.join(sandbox.store, name)
const STORE_FILES = {
  pack: (_, pack) => pack,
  index: (_, pack) => getPackIndexPath(pack),
  cache: locateInStore('cache'),
  history: locateInStore('history'),
  'packed-refs': locateInStore('packed-refs'),
}

for (const [name, locateFile] of Object.entries(STORE_FILES)) {
  for (const [state, corruptFile] of Object.entries(CORRUPTIONS)) {
    test(`the next checkpoint recovers from a ${name} that is ${state}`, (t) => {
      const { sandbox, saves, pack } = createFixture(t)
      corruptFile(sandbox, locateFile(sandbox, pack))
      const next = sandbox.saveWithSnapshot()
      sandbox.runShell('rm -r directory changing')
      for (const checkpoint of [next, ...saves.slice(name === 'pack' ? 1 : 0)]) sandbox.assertRestores(checkpoint)
      if (name !== 'pack') sandbox.assertHealthy()
    })
  }

  for (const [state, corruptFile] of Object.entries({ ...CORRUPTIONS, flipped: flipBit })) {
    test(`doctor finds and repairs a ${name} that is ${state}`, (t) => {
      const { sandbox, saves, pack } = createFixture(t)
      sandbox.runShell('rm changing')
      corruptFile(sandbox, locateFile(sandbox, pack))
      assert.equal(sandbox.runJson('doctor').status, name === 'cache' ? 0 : 1)
      sandbox.runSuccessfully('doctor', '--repair')
      sandbox.assertHealthy()
      sandbox.assertGitFsckPasses()
      sandbox.runGitInStore('gc', '--quiet', '--prune=now')
      for (const checkpoint of saves) sandbox.assertRestores(checkpoint)
    })
  }
}

for (const [state, corruptFile] of Object.entries(CORRUPTIONS)) {
  test(`a rewind.json that is ${state} fails checkpoints with DAMAGED, and its repair keeps forgotten paths excluded`, (t) => {
    const { sandbox, saves, unchangedContent } = createFixture(t)
    sandbox.runSuccessfully('forget', 'directory/steady', '-y')
    corruptFile(sandbox, path.join(sandbox.store, 'rewind.json'))
    assert.equal(sandbox.runJson('save').error.code, 'DAMAGED')
    assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'go' }).systemMessage, /not protected.*doctor --repair/)
    sandbox.runSuccessfully('doctor', '--repair')
    sandbox.assertRestores(saves[1])
    assert.deepEqual(findFilesContainingSample(sandbox.rewindHome, unchangedContent), [])
  })
}

test("a deleted history file doesn't make a completed restore appear interrupted", (t) => {
  const { sandbox, saves } = createFixture(t)
  const { id } = sandbox.runJson('restore', saves[0].id, '-y')
  fs.rmSync(path.join(sandbox.store, 'history'))
  sandbox.runSuccessfully('save')
  assert.deepEqual(sandbox.runJson('list').warnings, [])
  sandbox.assertRestores({ id, files: saves[2].files })
})

test('a flipped bit is detected before a restore changes any file, and doctor reports the checkpoint', (t) => {
  const { sandbox, saves, oldContent } = createFixture(t)
  corruptStoredContent(sandbox, oldContent)
  sandbox.writeFile('added', 'mine')
  const before = sandbox.takeSnapshot()
  const { status, error } = sandbox.runJson('restore', saves[1].id, '-y')
  assert.deepEqual([status, error.code, sandbox.takeSnapshot()], [1, 'DAMAGED', before])
  for (const args of [[], ['--repair']]) {
    const report = sandbox.runJson('doctor', ...args)
    assert.deepEqual([report.status, report.affected.map(({ id }) => id)], [args.length ? 0 : 1, [saves[1].id]])
  }
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
  const partial = sandbox.runJson('restore', saves[1].id, '-y')
  assert.deepEqual(
    [partial.status, partial.left.map((left) => left.path), sandbox.takeSnapshot()],
    [3, ['changing'], saves[2].files],
  )
})

test('after a bit flip in a compacted pack or index, a restore is exact or changes no file', (t) => {
  const { sandbox, saves } = createFixture(t)
  sandbox.runSuccessfully('gc')
  const [random, [pack], backupPath] = [createSeededRandom(4), listPackFiles(sandbox), path.join(sandbox.base, 'copy')]
  sandbox.runShell(`cp -a '${sandbox.store}' '${backupPath}'`)
  for (let round = 0; round < 24; round++) {
    sandbox.runShell(
      `rm -rf directory changing; echo mine > changing; rm -r '${sandbox.store}'; cp -a '${backupPath}' '${sandbox.store}'`,
    )
    const before = sandbox.takeSnapshot()
    // Commits and trees come first in a pack, and ids and offsets last in an index.
    if (round % 2 === 0) flipBit(sandbox, pack, () => random.below(2000))
    else flipBit(sandbox, getPackIndexPath(pack), (bytes) => bytes.length - 1 - random.below(400))
    const { status, error } = sandbox.runJson('restore', saves[1].id, '-y')
    assert.deepEqual(
      [status, error?.code, sandbox.takeSnapshot()],
      status === 0 ? [0, undefined, saves[1].files] : [1, 'DAMAGED', before],
    )
  }
})

test('a file whose stored copy is corrupt is stored again before a restore displaces it', (t) => {
  const { sandbox, saves, currentContent } = createFixture(t)
  corruptStoredContent(sandbox, currentContent)
  assert.equal(sandbox.runJson('restore', saves[0].id, '-y').status, 0)
  sandbox.runSuccessfully('gc')
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), saves[2].files)
})

test('gc removes nothing that it could not copy', (t) => {
  const { sandbox, saves, oldContent } = createFixture(t)
  corruptStoredContent(sandbox, oldContent)
  assert.equal(sandbox.runJson('gc').error.code, 'DAMAGED')
  sandbox.writeFile('changing', oldContent)
  sandbox.runSuccessfully('doctor', '--repair')
  for (const checkpoint of saves) sandbox.assertRestores(checkpoint)
})

test('a store of a newer format is rejected and not modified', (t) => {
  const { sandbox } = createFixture(t)
  fs.writeFileSync(path.join(sandbox.store, 'rewind.json'), '{ "format": 3, "root": { "shape": "unknown" } }')
  sandbox.writeFile('added', 'mine')
  const before = [snapshotDirectory(sandbox.store), sandbox.takeSnapshot()]
  for (const command of [
    'save',
    'list',
    'status',
    'restore 1 -y',
    'undo -y',
    'gc',
    'forget -y',
    'forget changing -y',
    'doctor --repair',
  ]) {
    assert.equal(sandbox.runJson(...command.split(' ')).error.code, 'NEWER_FORMAT', command)
  }
  assert.match(sandbox.runJson('gc', '--all').projects[0].warnings[0], /format\D*3\b/)
  assert.match(sandbox.runHook('UserPromptSubmit', { prompt: 'go' }).systemMessage, /upgrade/i)
  assert.deepEqual([snapshotDirectory(sandbox.store), sandbox.takeSnapshot()], before)
})

test('git gc on the store loses no checkpoint, and later commands work', (t) => {
  const { sandbox, saves } = createFixture(t)
  for (const options of [[], ['--aggressive']]) {
    sandbox.recordTurn('a turn', [() => sandbox.writeFile('changing', `version ${saves.length}`), () => {}])
    saves.push(sandbox.saveWithSnapshot())
    sandbox.assertRestores(saves[0])
    sandbox.runGitInStore('gc', '--quiet', '--prune=now', ...options)
    sandbox.assertHealthy()
    sandbox.runSuccessfully('undo', '-y')
    assert.deepEqual(sandbox.takeSnapshot(), saves.at(-1).files)
    saves.push(sandbox.saveWithSnapshot())
    sandbox.assertGitFsckPasses()
  }
  sandbox.runSuccessfully('gc')
  sandbox.assertGitFsckPasses()
  for (const checkpoint of saves) sandbox.assertRestores(checkpoint)
})

const encodeAlias = (name) => `.rewind-name-${Buffer.from(name).toString('hex')}`

for (const names of [
  ['..'],
  ['.git'],
  ['../outside'],
  ['/absolute'],
  [encodeAlias('..')],
  [encodeAlias('.git')],
  [encodeAlias('a/b')],
  ['twice', 'twice'],
]) {
  test(`a tree with the entry ${names.join(' and ')} is rejected`, (t) => {
    const sandbox = createStoreSandbox(t, { file: 'mine' })
    const { id } = sandbox.saveWithSnapshot()
    const writeObject = (kind, input) =>
      sandbox
        .runProgram(['git', '--git-dir', sandbox.store, 'hash-object', '-w', '--literally', '-t', kind, '--stdin'], {
          input,
        })
        .stdout.trim()
    const encodeTreeEntry = (mode, name, object) =>
      Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(object, 'hex')])
    const inner = writeObject('tree', encodeTreeEntry('100644', 'planted', writeObject('blob', 'planted')))
    const tree = writeObject('tree', Buffer.concat(names.map((name) => encodeTreeEntry('40000', name, inner))))
    editHistory(sandbox, (record) => ({ ...record, tree }))
    for (const args of [
      ['restore', id, '-y'],
      ['export', id, '../copy'],
    ])
      assert.equal(sandbox.runJson(...args).error.code, 'DAMAGED')
    assert.deepEqual(
      [fs.readdirSync(sandbox.root), fs.readdirSync(sandbox.base).sort()],
      [['file'], ['home', 'project', 'tmp']],
    )
  })
}
