// What a checkpoint stores of the project's repositories.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import {
  ADD_UNPUSHED_WORK,
  createRepositorySandbox,
  describeRepository,
  describeStoredRepository,
  findVault,
  listVaultFiles,
  readGitTrees,
  rebuildRepository,
  runToolHook,
  saveGitTree,
} from '../support/git-data.mjs'
import { findFilesContaining, listFilesRecursively, listPackFiles } from '../support/store.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

const listStoredPaths = (sandbox, tree) => sandbox.runGitInStore('ls-tree', '-r', '--name-only', tree).split('\n')

for (const initOptions of ['--object-format=sha1', '--object-format=sha256', '--ref-format=reftable']) {
  test(`a repository with ${initOptions} survives the deletion of .git`, (t) => {
    const sandbox = createRepositorySandbox(t)
    sandbox.runShell('rm -rf .git')
    if (sandbox.runProgram(['git', 'init', initOptions]).status !== 0) return t.skip('this Git lacks the option')
    sandbox.runShell(`git add file; git commit -qm one; git gc -q; ${ADD_UNPUSHED_WORK}`)
    const expected = describeRepository(sandbox)
    const tree = saveGitTree(sandbox)
    sandbox.runShell('rm -rf .git')
    assert.equal(saveGitTree(sandbox), undefined)
    assert.equal(describeStoredRepository(sandbox, tree), expected)
    sandbox.assertGitFsckPasses()
  })

  test(`tool hooks notice each Git command in a repository with ${initOptions}`, (t) => {
    const sandbox = createRepositorySandbox(t)
    sandbox.runShell('rm -rf .git')
    if (sandbox.runProgram(['git', 'init', initOptions]).status !== 0) return t.skip('this Git lacks the option')
    sandbox.runShell(`git add file; git commit -qm one; ${ADD_UNPUSHED_WORK}
      for index in $(seq 20); do git branch group-$index/name; done`)
    const commands = [
      'git commit -qm staged',
      'git stash drop -q stash@{1}',
      'echo third > file; git stash -q',
      'git branch -qD group-1/name',
      'git branch other; git tag v2',
      'git gc -q --prune=now',
    ]
    for (const command of commands) {
      waitUntilCacheable(sandbox)
      runToolHook(sandbox)
      const previousTree = readGitTrees(sandbox)['.git']
      sandbox.runShell(command)
      runToolHook(sandbox)
      const tree = readGitTrees(sandbox)['.git']
      assert.notEqual(tree, previousTree, command)
      assert.equal(describeStoredRepository(sandbox, tree), describeRepository(sandbox), command)
    }
  })
}

test('a checkpoint changes no content, mode or mtime in .git, and stores no lock file', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell(
    `git gc -q; ${ADD_UNPUSHED_WORK}; git branch tmp_name; touch .git/index.lock .git/refs/heads/main.lock`,
  )
  const describeFiles = () =>
    fs
      .readdirSync(sandbox.resolvePath('.git'), { recursive: true })
      .concat('.')
      .map((name) => {
        const file = sandbox.resolvePath(`.git/${name}`)
        const stat = fs.lstatSync(file, { bigint: true })
        return [name, stat.mode, stat.mtimeNs, stat.isFile() && fs.readFileSync(file)]
      })
  const expected = describeFiles()
  const storedPaths = listStoredPaths(sandbox, saveGitTree(sandbox))
  sandbox.runSuccessfully('gc', '-y')
  assert.deepEqual(describeFiles(), expected)
  assert.deepEqual(
    storedPaths.filter((name) => /\.lock$|tmp_name/.test(name)),
    ['logs/refs/heads/tmp_name', 'refs/heads/tmp_name'],
  )
})

test('`git status` rewriting the index stores nothing', (t) => {
  const sandbox = createRepositorySandbox(t)
  runToolHook(sandbox)
  const [trees, index] = [readGitTrees(sandbox), fs.readFileSync(sandbox.resolvePath('.git/index'))]
  sandbox.runShell('touch -t 202001010000 file')
  runToolHook(sandbox)
  const packs = listPackFiles(sandbox)
  sandbox.runShell('git status')
  assert.notDeepEqual(fs.readFileSync(sandbox.resolvePath('.git/index')), index)
  runToolHook(sandbox)
  assert.deepEqual([readGitTrees(sandbox), listPackFiles(sandbox)], [trees, packs])
  sandbox.runShell('git update-index --chmod=+x file')
  runToolHook(sandbox)
  assert.notDeepEqual(readGitTrees(sandbox), trees)
})

test('nested repositories, submodules and linked worktrees are captured', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell(`git clone -q . nested; git clone -q . ../origin; git submodule -q add ../origin libs/objects
    git -C libs/objects commit -q --allow-empty -m unpushed
    git worktree add -q linked; git -C linked commit -q --allow-empty -m linked; mkdir -p empty/.git`)
  runToolHook(sandbox)
  for (const workTree of ['nested', 'libs/objects', 'linked']) {
    waitUntilCacheable(sandbox)
    runToolHook(sandbox)
    const previousTrees = readGitTrees(sandbox)
    sandbox.runShell(`git -C ${workTree} commit -q --allow-empty -m later`)
    runToolHook(sandbox)
    assert.notDeepEqual(readGitTrees(sandbox), previousTrees, workTree)
  }
  const trees = readGitTrees(sandbox)
  assert.deepEqual(Object.keys(trees), ['.git', 'nested/.git'])
  assert.equal(
    describeStoredRepository(sandbox, trees['nested/.git'], 'nested/.git'),
    describeRepository(sandbox, sandbox.resolvePath('nested/.git')),
  )
  const rebuilt = rebuildRepository(sandbox, trees['.git'])
  for (const [workTree, directory] of [
    ['libs/objects', 'modules/libs/objects'],
    ['linked', 'worktrees/linked'],
  ]) {
    assert.equal(
      describeRepository(sandbox, path.join(rebuilt, directory)),
      describeRepository(sandbox, sandbox.resolvePath(`.git/${directory}`)),
    )
    const gitFile = path.join(rebuilt, 'rewind-metadata/git-files', Buffer.from(`${workTree}/.git`).toString('hex'))
    assert.equal(fs.readFileSync(gitFile, 'utf8'), sandbox.readFile(`${workTree}/.git`))
  }
})

test("a linked worktree's common directory is captured, and a directory that isn't a repository is not", (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell('git worktree add -q ../linked; git -C ../linked commit -q --allow-empty -m linked')
  const commonDirectory = sandbox.resolvePath('.git')
  sandbox.root = path.join(sandbox.base, 'linked')
  sandbox.writeFile('other/.git', `gitdir: ${sandbox.home}\n`)
  sandbox.runSuccessfully('save')
  const trees = readGitTrees(sandbox)
  assert.deepEqual(Object.keys(trees), [commonDirectory])
  assert.equal(
    describeStoredRepository(sandbox, trees[commonDirectory], commonDirectory),
    describeRepository(sandbox, commonDirectory),
  )
})

test('shallow, shared and partial clones, split indexes and LFS objects are captured', (t) => {
  const sandbox = createRepositorySandbox(t)
  const lfsPath = `lfs/objects/ab/cd/abcd${'0'.repeat(60)}`
  sandbox.runShell(`echo two > file; git commit -qam two; git config uploadpack.allowFilter true
    git clone -q --depth 1 file://$PWD shallow; git clone -q --shared . shared
    git clone -q --filter=blob:none file://$PWD partial; git clone -q . split; git -C split update-index --split-index`)
  sandbox.writeFiles({ [`.git/${lfsPath}`]: 'large content', '.git/lfs/tmp/download': 'partial content' })
  const rebuilt = rebuildRepository(sandbox, saveGitTree(sandbox))
  assert.deepEqual(listFilesRecursively(path.join(rebuilt, 'lfs')), [path.join(rebuilt, lfsPath)])
  assert.equal(fs.readFileSync(path.join(rebuilt, lfsPath), 'utf8'), 'large content')
  for (const directory of ['shallow/.git', 'shared/.git', 'partial/.git', 'split/.git']) {
    assert.equal(
      describeStoredRepository(sandbox, readGitTrees(sandbox)[directory], directory),
      describeRepository(sandbox, sandbox.resolvePath(directory)),
    )
  }
})

test('a file that the vault lost or that was truncated through its link is stored again', (t) => {
  const sandbox = createRepositorySandbox(t)
  waitUntilCacheable(sandbox)
  const tree = saveGitTree(sandbox)
  const [lostFile, truncatedFile] = listVaultFiles(sandbox)
  const content = fs.readFileSync(truncatedFile)
  for (const file of [lostFile, truncatedFile]) fs.rmSync(file)
  fs.writeFileSync(truncatedFile, '')
  assert.equal(saveGitTree(sandbox), tree)
  assert.ok(fs.existsSync(lostFile))
  const vault = findVault(sandbox)
  const variant = path.join(vault, 'variants', `${content.length}`, path.relative(vault, truncatedFile))
  assert.deepEqual(fs.readFileSync(variant), content)
})

test('a failed capture is reported, and the files are still saved', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell('mv .git ../hidden')
  sandbox.runSuccessfully('save')
  sandbox.runShell('mv ../hidden .git')
  fs.writeFileSync(path.join(sandbox.store, 'git-objects'), 'not a directory')
  assert.match(
    sandbox.runHook('UserPromptSubmit', { turn_id: 'turn', prompt: 'go' }).systemMessage,
    /Git data in \.git isn't saved/,
  )
  sandbox.writeFile('file', 'saved without Git data')
  const { id, warnings, status } = sandbox.runJson('save')
  assert.deepEqual([status, warnings.length, readGitTrees(sandbox)], [0, 1, {}])
  assert.match(warnings[0], /Git data in \.git isn't saved.*git-objects/)
  assert.equal(sandbox.runGitInStore('show', `${id}:file`), 'saved without Git data')
  fs.rmSync(path.join(sandbox.store, 'git-objects'))
  assert.equal(describeStoredRepository(sandbox, saveGitTree(sandbox)), describeRepository(sandbox))
})

test('`captureGit: false` and exclusions keep Git data out of the store', async (t) => {
  const cases = {
    captureGit: [(sandbox) => sandbox.writeConfig({ captureGit: false }), []],
    exclude: [(sandbox) => sandbox.writeConfig({ exclude: ['.git/'] }), []],
    'a parent directory': [(sandbox) => sandbox.writeFile('.rewindignore', 'nested\n'), ['.git']],
    'a nested rule file': [(sandbox) => sandbox.writeFile('nested/.rewindignore', '/.git\r\n'), ['.git']],
  }
  for (const [name, [configure, expected]] of Object.entries(cases)) {
    await t.test(name, (t) => {
      const sandbox = createRepositorySandbox(t)
      sandbox.runShell('git clone -q . nested')
      waitUntilCacheable(sandbox)
      runToolHook(sandbox)
      configure(sandbox)
      runToolHook(sandbox)
      assert.deepEqual(Object.keys(readGitTrees(sandbox)), expected)
    })
  }
})

test('only a pattern that names .git applies inside it, and an excluded submodule has no Git data', (t) => {
  const sandbox = createRepositorySandbox(t)
  sandbox.runShell(`git init -q ../origin; cd ../origin; git commit -q --allow-empty -m private-message; cd ../project
    git submodule -q add ../origin private/module; git config http.extraHeader private-token`)
  sandbox.writeFile('.rewindignore', 'logs/\nindex\n.git/config\nprivate/\n')
  const storedPaths = listStoredPaths(sandbox, saveGitTree(sandbox))
  assert.ok(storedPaths.includes('logs/HEAD') && storedPaths.includes('index'))
  for (const text of ['private-token', 'private-message'])
    assert.deepEqual(findFilesContaining(sandbox.store, text), [])
})
