// Creates repositories, and rebuilds them from a store with stock Git, independently of `rewind restore`.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { createStoreSandbox, listFilesRecursively, readRecords } from './store.mjs'

/** Makes the project of `sandbox` a repository with one commit. */
export function initializeRepository(sandbox, initOptions = '') {
  fs.writeFileSync(
    path.join(sandbox.home, '.gitconfig'),
    '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\ntemplateDir =\n' +
      '[protocol "file"]\nallow = always\n[maintenance]\nauto = false\n',
  )
  sandbox.runShell(`git init -q ${initOptions}; echo one > file; git add file; git commit -qm one`)
  return sandbox
}

export const createRepositorySandbox = (t, initOptions) => initializeRepository(createStoreSandbox(t), initOptions)

/** A shell script that adds a branch, a tag, two stashes and a staged change. */
export const ADD_UNPUSHED_WORK = `
  git checkout -qb topic/one; echo topic > file; git commit -qam topic; git tag -am tag v1; git checkout -q main
  for name in first second; do echo $name > file; git stash -qm $name; done
  echo staged > file; git add file`

/** Maps each Git directory in the last checkpoint to its tree. */
export function readGitTrees(sandbox) {
  const record = readRecords(path.join(sandbox.store, 'history')).findLast(({ tree }) => tree)
  const trees = (record.sources ?? []).filter(([source]) => source['git-data'])
  return Object.fromEntries(trees.map(([source, tree]) => [source['git-data'], tree]))
}

export function saveGitTree(sandbox, ...args) {
  assert.deepEqual(sandbox.runJson('save', ...args).warnings, [])
  return readGitTrees(sandbox)['.git']
}

export const runToolHook = (sandbox) =>
  sandbox.runHook('PostToolUse', { turn_id: 'turn', tool_name: 'Bash', tool_input: { command: 'sh task.sh' } })

export function findVault(sandbox, gitDirectory = '.git') {
  const vaults = path.join(sandbox.store, 'git-objects')
  const prefix = gitDirectory
    .replace(/[^a-z0-9]/gi, '-')
    .slice(-40)
    .replace(/^-+/, '')
  return path.join(
    vaults,
    fs.readdirSync(vaults).find((name) => name.slice(0, -17) === prefix),
  )
}

export const listVaultFiles = (sandbox) => listFilesRecursively(path.join(sandbox.store, 'git-objects'))

/** Writes `tree` and exactly the object files of its manifest to a new Git directory, and returns its path. */
export function rebuildRepository(sandbox, tree, gitDirectory = '.git') {
  const output = fs.mkdtempSync(path.join(sandbox.base, 'rebuilt-'))
  sandbox.runShell(`git --git-dir ${sandbox.store} archive ${tree} | tar -xC ${output} --exclude .rewind-notes`)
  for (const directory of ['refs', 'objects']) fs.mkdirSync(path.join(output, directory), { recursive: true })
  const manifest = path.join(output, 'rewind-metadata/manifest')
  for (const listing of fs.existsSync(manifest) ? listFilesRecursively(manifest) : []) {
    const vault = findVault(sandbox, gitDirectory)
    const directory = path.relative(manifest, listing)
    fs.mkdirSync(path.join(output, directory), { recursive: true })
    for (const [, size, name] of fs.readFileSync(listing, 'utf8').matchAll(/^(\d+) (.+)$/gm)) {
      fs.copyFileSync(path.join(vault, directory, name), path.join(output, directory, name))
      assert.equal(fs.statSync(path.join(output, directory, name)).size, Number(size))
    }
  }
  return output
}

/** Asserts that `git fsck` accepts `gitDirectory`, and returns its HEAD, refs, stashes and index as text. */
export function describeRepository(sandbox, gitDirectory = sandbox.resolvePath('.git')) {
  const script = `git fsck --full --no-dangling; git rev-parse HEAD; git for-each-ref; git ls-files --stage
    if git rev-parse -q --verify refs/stash; then git log -g --format='%H %gs' refs/stash --; fi`
  return sandbox.runShell(script, { cwd: sandbox.base, env: { GIT_DIR: gitDirectory, GIT_WORK_TREE: sandbox.base } })
}

export const describeStoredRepository = (sandbox, tree, gitDirectory) =>
  describeRepository(sandbox, rebuildRepository(sandbox, tree, gitDirectory))
