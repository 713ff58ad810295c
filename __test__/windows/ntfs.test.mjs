// What Windows does differently: share modes, attributes, names and running programs.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { openTestProject } from '../support/api.mjs'
import { EXECUTABLE_PATH, IS_WINE, removePath } from '../support/sandbox.mjs'
import { createStoreSandbox, EXCLUSIVE_OPEN_FLAG, listPackFiles } from '../support/store.mjs'

test('a file that another program has open is named and kept, and the rest is restored', (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'old', 'locked.txt': 'old' })
  const checkpoint = sandbox.saveWithSnapshot()
  sandbox.writeFiles({ 'a.txt': 'new', 'locked.txt': 'new' })
  const descriptor = fs.openSync(sandbox.resolvePath('locked.txt'), EXCLUSIVE_OPEN_FLAG)
  const outcome = sandbox.runJson('restore', checkpoint.id, '-y')
  fs.closeSync(descriptor)
  assert.deepEqual([outcome.status, outcome.left.map((entry) => entry.path)], [3, ['locked.txt']])
  assert.deepEqual([sandbox.readFile('a.txt'), sandbox.readFile('locked.txt')], ['old', 'new'])
  sandbox.assertRestores(checkpoint)
})

test("a process's working directory is named and kept, and its entries are removed", async (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'old' })
  const checkpoint = sandbox.saveWithSnapshot()
  sandbox.writeFile('new/b.txt', 'new')
  const script = 'console.log(); process.stdin.resume()'
  const child = spawn(process.execPath, ['-e', script], { cwd: sandbox.resolvePath('new') })
  await once(child.stdout, 'data')
  const outcome = sandbox.runJson('restore', checkpoint.id, '-y')
  child.stdin.end()
  await once(child, 'close')
  assert.deepEqual([outcome.status, outcome.left.map((entry) => entry.path)], [3, ['new']])
  assert.match(outcome.left[0].detail, /another program/)
  assert.equal(sandbox.hasPath('new/b.txt'), false)
  sandbox.assertRestores(checkpoint)
})

test('a directory is removed while a file below it is open with delete sharing', { skip: IS_WINE }, (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'old' })
  const checkpoint = sandbox.saveWithSnapshot()
  sandbox.writeFile('new/deep/b.txt', 'new')
  const descriptor = fs.openSync(sandbox.resolvePath('new/deep/b.txt'), 'r')
  t.after(() => fs.closeSync(descriptor))
  sandbox.assertRestores(checkpoint)
})

test('read-only files, long paths and case-only renames are restored and undone', (t) => {
  const longPath = `${`${'d'.repeat(100)}/`.repeat(4)}file.txt`
  const sandbox = createStoreSandbox(t, { [longPath]: 'deep', 'name.txt': 'case', 'dir/a': 'a', writable: 'old' })
  sandbox.writeFile('read-only', 'old', 0o444)
  const checkpoint = sandbox.saveWithSnapshot()
  for (const name of [longPath.slice(0, 100), 'read-only']) removePath(sandbox.resolvePath(name))
  for (const name of ['writable', 'added/read-only']) sandbox.writeFile(name, 'new', 0o444)
  for (const name of ['name.txt', 'dir']) {
    // Wine ignores a direct rename that changes only the case.
    fs.renameSync(sandbox.resolvePath(name), sandbox.resolvePath('temp'))
    fs.renameSync(sandbox.resolvePath('temp'), sandbox.resolvePath(name.toUpperCase()))
  }
  const changedFiles = sandbox.takeSnapshot()
  sandbox.assertRestores(checkpoint)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), changedFiles)
})

test('a file named nul, as Git Bash creates, is removed by a restore and brought back by its undo', (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'old' })
  const checkpoint = sandbox.saveWithSnapshot()
  const paths = ['nul', 'dot.'].map((name) => `\\\\?\\${sandbox.root}\\${name}`)
  for (const file of paths) fs.writeFileSync(file, 'output')
  sandbox.assertRestores(checkpoint)
  sandbox.runSuccessfully('undo', '-y')
  for (const file of paths) assert.equal(fs.readFileSync(file, 'utf8'), 'output')
})

test('paths are accepted with either separator and in any case, from a subdirectory', (t) => {
  const sandbox = createStoreSandbox(t, { 'src/deep/a.txt': 'old', 'src/deep/b.txt': 'old', 'src/c.txt': 'old' })
  const { id } = sandbox.saveWithSnapshot()
  sandbox.writeFiles({ 'src/deep/a.txt': 'new', 'src/deep/b.txt': 'new', 'src/c.txt': 'new' })
  const paths = ['DEEP\\A.txt', sandbox.resolvePath('src/deep/b.txt').toUpperCase().replaceAll('\\', '/')]
  const outcome = sandbox.runJson('-C', 'src', 'restore', id, '-y', '--', ...paths)
  assert.deepEqual(
    outcome.changes?.map((change) => change.path),
    ['src/deep/a.txt', 'src/deep/b.txt'],
    JSON.stringify(outcome),
  )
  assert.equal(sandbox.runJson('status').root, sandbox.root)
})

test('gc replaces packs that another process has mapped, and that process can still read them', async (t) => {
  const content = randomBytes(100_000).toString('hex')
  const { sandbox, project } = await openTestProject(t, { 'a.txt': content })
  const { id } = await project.save()
  sandbox.writeFile('a.txt', randomBytes(100_000))
  await project.save()
  const [plan, oldPacks] = [await project.planRestore(id), listPackFiles(sandbox)]
  sandbox.runSuccessfully('gc')
  assert.deepEqual(
    listPackFiles(sandbox).filter((pack) => oldPacks.includes(pack)),
    [],
  )
  await project.apply(plan)
  assert.equal(sandbox.readFile('a.txt'), content)
})

test("install replaces the hooks' executable while a hook runs it", async (t) => {
  const sandbox = createStoreSandbox(t)
  sandbox.runSuccessfully('install', 'codex')
  const copyPath = path.join(sandbox.rewindHome, 'bin/rewind.exe')
  const hook = spawn(copyPath, ['hook', 'codex'], { cwd: sandbox.root, env: sandbox.env })
  await once(hook, 'spawn')
  const newBuild = path.join(sandbox.base, 'rewind.exe')
  fs.writeFileSync(newBuild, Buffer.concat([fs.readFileSync(EXECUTABLE_PATH), Buffer.from('new')]))
  const result = sandbox.runProgram([newBuild, 'install', 'codex'])
  hook.stdin.end(sandbox.buildPayload('UserPromptSubmit', { prompt: 'Start' }))
  assert.deepEqual([result.status, (await once(hook, 'close'))[0]], [0, 0], result.stderr)
  assert.equal(fs.statSync(copyPath).size, fs.statSync(newBuild).size)
  // The next replacement removes the old executable.
  sandbox.runSuccessfully('install', 'codex')
  assert.deepEqual(fs.readdirSync(path.dirname(copyPath)).sort(), ['lock', 'manifest.json', 'rewind.exe'])
})

test('run finds a batch file on PATH, and reports an exit code above 255 as a failure', (t) => {
  const sandbox = createStoreSandbox(t, { 'bin/tool.cmd': '@exit %~1\r\n', 'bin/tool': '#!/bin/sh\n' })
  const env = { PATH: `${sandbox.resolvePath('bin')};${sandbox.env.PATH}` }
  const statuses = ['7', '256'].map((code) => sandbox.runRewind(['run', '--', 'tool', code], { env }).status)
  assert.deepEqual(statuses, [7, 255])
})

test('a path on a drive that does not exist is an error', (t) => {
  const sandbox = createStoreSandbox(t, { 'a.txt': 'a' })
  const { id } = sandbox.saveWithSnapshot()
  for (const name of ['Q:a.txt', 'Q:\\a.txt']) {
    assert.equal(sandbox.runJson('restore', id, '-y', '--', name).error.code, 'USAGE')
    assert.equal(sandbox.runJson('-C', name, 'list').error.code, 'NOT_FOUND')
  }
})
