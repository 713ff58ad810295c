// Labels, short ids, the list, and `capsule apply`.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { Project } from 'file-rewind'
import { generateNumberedLines } from '../support/data.mjs'
import { createSandbox } from '../support/sandbox.mjs'

function createRepository(t) {
  const sandbox = createSandbox(t, {
    text: generateNumberedLines(20),
    binary: '\0one',
    'dir/gone': 'x',
    kind: 'x',
    tool: 'x',
  })
  sandbox.runShell('git init -q; git add .')
  sandbox.runGit('commit', '-qm', 'first')
  return sandbox
}

const readFiles = (sandbox) => Object.entries(sandbox.takeSnapshot()).filter(([name]) => !name.startsWith('.git'))

test('apply makes every kind of change that restore reverts, at an offset too', (t) => {
  const sandbox = createRepository(t)
  const original = readFiles(sandbox)
  sandbox.runShell(`perl -pi -e 's/line 9/nine/' text; printf '\\0two' > binary; rm -r dir kind; ln -s text kind
    chmod +x tool; echo new > new; git add -N new`)
  const edited = readFiles(sandbox)
  const { id } = sandbox.runJson('capsule', 'save', '-m', 'my experiment')
  assert.equal(sandbox.runJson('capsule', 'apply', id, '-y').error.code, 'CONFLICT')
  assert.match(sandbox.runSuccessfully('capsule', 'restore', 'my experiment', '-y'), /^Reverted: /m)
  assert.deepEqual(readFiles(sandbox), original)
  assert.match(sandbox.runSuccessfully('capsule', 'apply', id.slice(0, 4), '-y'), /^Applied: /m)
  assert.deepEqual(readFiles(sandbox), edited)
  sandbox.runSuccessfully('undo', '-y')
  sandbox.writeFile('text', `first\n${sandbox.readFile('text')}`)
  sandbox.runSuccessfully('capsule', 'apply', id, '-y')
  assert.equal(sandbox.readFile('text'), `first\n${generateNumberedLines(20).replace('line 9', 'nine')}`)
})

test('a patch from Git with a rename and a copy is listed and applied', (t) => {
  const sandbox = createRepository(t)
  sandbox.runShell('cp text copy; echo copied >> copy; echo edited >> text; mv binary moved; git add -A')
  const [edited, patch] = [readFiles(sandbox), sandbox.runGit('diff', '--cached', '--binary', '-C')]
  assert.match(patch, /^copy from text[^]*^rename from binary/m)
  sandbox.runGit('reset', '-q', '--hard')
  fs.mkdirSync(path.join(sandbox.rewindHome, 'capsules'), { recursive: true })
  fs.writeFileSync(path.join(sandbox.rewindHome, 'capsules/other.patch'), patch)
  assert.match(sandbox.runSuccessfully('capsule', 'list'), /^other\.patch .* binary, copy, moved and 1 more$/m)
  sandbox.runSuccessfully('capsule', 'apply', 'other.patch', '-y')
  assert.deepEqual(readFiles(sandbox).sort(), edited.sort())
})

test('save names what it leaves out, and the list has label, project, age and files', (t) => {
  const sandbox = createRepository(t)
  sandbox.runShell('echo edit | tee -a text tool untracked ignored; git add tool; echo ignored > .git/info/exclude')
  const output = sandbox.runSuccessfully('capsule', 'save', '-m', 'debug\x1b')
  assert.match(output, /Not in the capsule:\n {2}tool: its staged changes\n {2}untracked: untracked\n`/)
  const [{ id }] = sandbox.runJson('capsule', 'list').capsules
  assert.equal(sandbox.runSuccessfully('capsule', 'list'), `${id}  debug\\x1b  ${sandbox.root}  just now  text\n`)
})

test('a label that two capsules share is ambiguous, and the API takes labels', async (t) => {
  const sandbox = createRepository(t)
  const project = await Project.open(sandbox.root, { home: sandbox.rewindHome })
  sandbox.writeFile('tool', 'edited')
  const [first, second] = [await project.saveCapsule({ label: 'wip' }), await project.saveCapsule({ label: 'wip' })]
  const { error } = sandbox.runJson('capsule', 'delete', 'wip', '-y')
  assert.ok(error.code === 'AMBIGUOUS' && error.message.includes(first.id) && error.message.includes(second.id))
  await project.deleteCapsule(first.id)
  assert.equal(fs.readdirSync(path.join(sandbox.rewindHome, 'capsule-metadata')).length, 1)
  sandbox.writeFile('tool', 'x')
  await project.apply(await project.planCapsule('wip', { forward: true }))
  assert.equal(sandbox.readFile('tool'), 'edited')
})

test('save writes nothing in .git, even if the index has stale entries', (t) => {
  const sandbox = createRepository(t)
  sandbox.runShell('touch -t 200101010000 binary; echo edit >> text; touch empty; git add -N empty')
  const before = sandbox.takeSnapshot()
  assert.deepEqual(sandbox.runJson('capsule', 'save').staged, [])
  assert.deepEqual(sandbox.takeSnapshot(), before)
})
