// Creates Git projects, and saves and restores capsules with rewind or stock Git.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'

import { createSandbox, snapshotDirectory } from './sandbox.mjs'

/** A sandbox whose `files` are staged. Nothing is committed, since capsules need only the index. */
export function createGitSandbox(t, files = { 'a.txt': 'one\n' }, { init = [], config = {} } = {}) {
  const sandbox = createSandbox(t, files)
  sandbox.runGit('init', '-q', ...init)
  for (const [key, value] of Object.entries(config)) sandbox.runGit('config', key, value)
  sandbox.runGit('add', '-A')
  return sandbox
}

/** Snapshots only files and symlinks, because Git doesn't track directories. */
export function snapshotWorktreeFiles(sandbox, root = sandbox.root) {
  const isFile = ([name, state]) => !/^\.git(\/|$)/.test(name) && !state.startsWith('directory')
  return Object.fromEntries(Object.entries(snapshotDirectory(root)).filter(isFile))
}

export const getCapsulePath = (sandbox, name) => path.join(sandbox.rewindHome, 'capsules', name)

export function saveCapsule(sandbox, ...options) {
  const saved = sandbox.runJson(...options, 'capsule', 'save')
  assert.equal(saved.status, 0, JSON.stringify(saved))
  return saved
}

export const restoreCapsule = (sandbox, name, ...options) =>
  sandbox.runJson(...options, 'capsule', 'restore', name, '-y')

/** Writes `patch` to the capsule directory and returns its name. */
export function importPatch(sandbox, patch) {
  fs.mkdirSync(getCapsulePath(sandbox, ''), { recursive: true })
  fs.writeFileSync(getCapsulePath(sandbox, 'adopted.patch'), patch)
  return 'adopted.patch'
}

/** Imports the output of `git diff` as a capsule and returns its name. */
export function createCapsuleWithGit(sandbox, ...options) {
  return importPatch(
    sandbox,
    sandbox.runProgram(['git', 'diff', '--binary', ...options], { encoding: 'buffer' }).stdout,
  )
}

export function assertCapsuleRestores(sandbox, name, expected, ...options) {
  const outcome = restoreCapsule(sandbox, name, ...options)
  assert.equal(outcome.status, 0, JSON.stringify(outcome))
  assert.deepEqual(snapshotWorktreeFiles(sandbox), expected)
}

/** Runs `change`, asserts that its capsule reverts it exactly, and returns the result of `capsule save`. */
export function assertCapsuleRoundTrip(sandbox, change) {
  const before = snapshotWorktreeFiles(sandbox)
  change()
  const saved = saveCapsule(sandbox)
  assertCapsuleRestores(sandbox, saved.name, before)
  return saved
}

/** Asserts that the restore fails with `code` and changes no file, and returns the error. */
export function assertCapsuleRejected(sandbox, name, code) {
  const before = sandbox.takeSnapshot()
  const { error } = restoreCapsule(sandbox, name)
  assert.equal(error?.code, code, JSON.stringify(error))
  assert.deepEqual(sandbox.takeSnapshot(), before)
  return error
}
