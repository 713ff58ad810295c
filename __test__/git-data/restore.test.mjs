// Rebuilds missing Git directories, and names or restores destroyed Git state.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createRepository, describeRepository, DESTROY_HISTORY_SCRIPT } from '../support/repository.mjs'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'

function createProject(t, initOptions) {
  const sandbox = createSandbox(t)
  createRepository(sandbox, '.', initOptions)
  return sandbox
}

const recordScript = (sandbox, script) => sandbox.recordTurn('run the task', () => sandbox.runShell(script))

for (const [name, script] of [
  ['deleted', 'rm -rf .git'],
  ['emptied', 'rm -rf .git; mkdir .git'],
]) {
  test(`restore rebuilds a .git that was ${name}, and undo keeps it`, (t) => {
    const sandbox = createProject(t)
    sandbox.runShell('git remote add origin https://user:secret-token@example.com/repository')
    const expected = describeRepository(sandbox)
    recordScript(sandbox, script)
    const preview = sandbox.runSuccessfully('restore', '1', '--dry-run', '--show-ignored')
    assert.match(preview, /\.git: rebuilt/)
    assert.doesNotMatch(preview, /secret-token|Can't be restored/)
    assert.equal(sandbox.runRewind(['restore', '1']).status, 2)
    assert.ok(!sandbox.hasPath('.git/HEAD'))

    sandbox.runSuccessfully('yes')
    assert.equal(describeRepository(sandbox), expected)
    assert.match(sandbox.readFile('.git/config'), /secret-token/)
    assert.match(sandbox.runSuccessfully('undo', '-y'), /rebuilt repository is kept/)
    assert.equal(describeRepository(sandbox), expected)
    sandbox.assertGitFsckPasses()
  })
}

test('restore rebuilds a deleted project', (t) => {
  const sandbox = createProject(t)
  const expected = describeRepository(sandbox)
  sandbox.runHook('UserPromptSubmit', { prompt: 'run the task', turn_id: 'turn-1' })
  fs.rmSync(sandbox.root, { recursive: true })
  const result = sandbox.runRewind(['-C', sandbox.root, 'restore', '1', '-y'], { cwd: sandbox.base })
  assert.equal(result.status, 0, result.stdout + result.stderr)
  assert.equal(describeRepository(sandbox), expected)
  assert.equal(sandbox.readFile('a.txt'), 'unstaged\n')
})

test('restore rebuilds only the nested repositories within the named paths', (t) => {
  const sandbox = createProject(t)
  for (const directory of ['lib/a', 'lib/b']) createRepository(sandbox, directory)
  const expected = ['lib/a', 'lib/b'].map((directory) => describeRepository(sandbox, directory))
  recordScript(sandbox, 'rm -rf lib')
  sandbox.runSuccessfully('restore', '1', '-y', '--', 'lib/a')
  assert.equal(describeRepository(sandbox, 'lib/a'), expected[0])
  assert.ok(!sandbox.hasPath('lib/b'))
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(describeRepository(sandbox, 'lib/b'), expected[1])
})

test('restore rebuilds a submodule', (t) => {
  const sandbox = createProject(t)
  createRepository(sandbox, '../upstream')
  sandbox.runShell(`git -c protocol.file.allow=always submodule -q add ${sandbox.base}/upstream sub
    git -C sub commit -q --allow-empty -m unpushed`)
  const expected = describeRepository(sandbox, 'sub')
  for (const script of ['rm -rf sub', 'rm -rf sub .git/modules', 'rm -rf sub .git']) {
    recordScript(sandbox, script)
    sandbox.runSuccessfully('restore', '1', '-y')
    assert.equal(describeRepository(sandbox, 'sub'), expected, script)
  }
})

for (const directory of ['trees/task', '../task']) {
  test(`restore brings back the removed worktree ${directory} and its branch`, (t) => {
    const sandbox = createProject(t)
    const [mainRoot, worktree] = [sandbox.root, path.resolve(sandbox.root, directory)]
    sandbox.runShell(`git worktree add -q -b task ${directory}; cd ${directory}
      echo task > task.txt; git add .; git commit -qm task; echo staged > new.txt; git add new.txt`)
    const expected = describeRepository(sandbox, worktree)
    if (directory.startsWith('..')) sandbox.root = worktree
    sandbox.runHook('UserPromptSubmit', { prompt: 'run the task', turn_id: 'turn-1' })
    sandbox.runShell(
      `git worktree remove --force ${directory}; git branch -qD task
      git reflog expire --expire-unreachable=now HEAD; git gc -q --prune=now`,
      { cwd: mainRoot },
    )
    const result = sandbox.runRewind(['-C', sandbox.root, 'restore', '1', '-y'], { cwd: sandbox.base })
    assert.equal(result.status, 0, result.stdout + result.stderr)
    assert.equal(describeRepository(sandbox, worktree), expected)
  })
}

for (const initOptions of ['', '--ref-format=reftable', '--object-format=sha256']) {
  test(`restore names destroyed history, --git restores it and undo reverses that ${initOptions}`, (t) => {
    const sandbox = createSandbox(t)
    if (sandbox.runProgram(['sh', '-c', `git init -q ${initOptions} ../probe`]).status !== 0) return t.skip('old Git')
    createRepository(sandbox, '.', initOptions)
    const original = describeRepository(sandbox)
    recordScript(sandbox, `${DESTROY_HISTORY_SCRIPT}; git checkout -q --detach; git commit -q --allow-empty -m newer`)
    const destroyed = describeRepository(sandbox)
    const gitFiles = snapshotDirectory(sandbox.resolvePath('.git'))

    const result = sandbox.runRewind(['restore', '1', '-y'])
    assert.equal(result.status, 3, result.stdout + result.stderr)
    assert.match(result.stdout, /2 stashes, commits of main, branch feature, tag v1; `rewind restore \w+ --git`/)
    assert.deepEqual(snapshotDirectory(sandbox.resolvePath('.git')), gitFiles)

    sandbox.runSuccessfully('restore', '1', '--git', '-y')
    assert.equal(describeRepository(sandbox), original)
    assert.deepEqual(sandbox.runJson('restore', '1', '--git', '-y').gitChanges, [])
    for (const [command, expected] of [
      ['undo', destroyed],
      ['redo', original],
      ['undo', destroyed],
    ]) {
      sandbox.runShell('git reflog expire --expire=now HEAD refs/heads/main; git gc -q --prune=now')
      sandbox.runSuccessfully(command, '-y')
      assert.equal(describeRepository(sandbox), expected, command)
    }
  })
}

test('--git restores into a replaced .git, and keeps its config, hooks and newer refs', (t) => {
  const sandbox = createProject(t)
  sandbox.runShell('git config user.name Original; echo original > .git/hooks/pre-push')
  const original = describeRepository(sandbox)
  recordScript(sandbox, 'rm -rf .git; git init -q -b fresh; git add .; git commit -qm fresh')
  const [replaced, config] = [describeRepository(sandbox), sandbox.readFile('.git/config')]
  assert.equal(sandbox.runJson('restore', '1', '-y').left[0].reason, 'git-loss')
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.equal(describeRepository(sandbox).replace(/^.*refs\/heads\/fresh\n/m, ''), original)
  assert.match(sandbox.runGit('branch'), /fresh/)
  assert.deepEqual([sandbox.readFile('.git/config'), sandbox.hasPath('.git/hooks/pre-push')], [config, false])
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(describeRepository(sandbox), replaced)
})

for (const script of [
  'rm -rf .git/objects',
  'rm -rf .git/objects/*',
  'rm -rf .git/HEAD .git/refs .git/index',
  ': > .git/HEAD; : > .git/index; : > .git/refs/heads/main',
]) {
  test(`--git repairs a repository after ${script}`, (t) => {
    const sandbox = createProject(t)
    const original = describeRepository(sandbox)
    recordScript(sandbox, script)
    assert.equal(sandbox.runJson('restore', '1', '-y').status, 3)
    sandbox.runSuccessfully('restore', '1', '--git', '-y')
    assert.equal(describeRepository(sandbox), original)
  })
}

test('new commits, a new stash and a deleted merged branch are no loss', (t) => {
  const sandbox = createProject(t)
  recordScript(
    sandbox,
    `git commit -qm staged; git commit -qam three; git merge -q feature -m merge; git branch -qd feature
    echo third > a.txt; git stash -q; git gc -q`,
  )
  const expected = describeRepository(sandbox)
  assert.match(sandbox.runSuccessfully('restore', '1', '-y'), /branch feature \(its commits remain\)/)
  assert.equal(describeRepository(sandbox), expected)
})

test('--git and its undo keep newer stashes and branches', (t) => {
  const sandbox = createProject(t)
  const listStashes = () => sandbox.runGit('stash', 'list', '--format=%gs').match(/\w+$/gm)
  recordScript(sandbox, 'git stash drop -q stash@{1}; git stash -q -m third')
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.deepEqual(listStashes(), ['third', 'second', 'first'])
  sandbox.runShell('git stash -q -m fourth; git branch later; git branch -qf feature main')
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(listStashes(), ['fourth', 'third', 'second'])
  assert.equal(sandbox.runGit('rev-parse', 'feature'), sandbox.runGit('rev-parse', 'later'))
})

test('--git ends a merge that started after the checkpoint, and undo resumes it', (t) => {
  const sandbox = createProject(t)
  recordScript(sandbox, 'git commit -qam three; git merge -q --no-commit feature')
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.ok(!sandbox.hasPath('.git/MERGE_HEAD'))
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('.git/MERGE_HEAD'), sandbox.runGit('rev-parse', 'feature'))
})

test('--git changes nothing while Git holds a lock', (t) => {
  const sandbox = createProject(t)
  recordScript(sandbox, DESTROY_HISTORY_SCRIPT)
  for (const lock of ['.git/index.lock', '.git/refs/heads/main.lock']) {
    sandbox.writeFile(lock, '')
    const expected = sandbox.takeSnapshot()
    const result = sandbox.runRewind(['restore', '1', '--git', '-y'])
    assert.equal(result.status, 1)
    assert.ok(result.stderr.includes(lock), result.stderr)
    assert.deepEqual(sandbox.takeSnapshot(), expected)
    fs.rmSync(sandbox.resolvePath(lock))
  }
})

test('--git changes nothing if the current Git state cannot be backed up', (t) => {
  const sandbox = createProject(t)
  recordScript(sandbox, DESTROY_HISTORY_SCRIPT)
  sandbox.writeConfig({ captureGit: false })
  const expected = sandbox.takeSnapshot()
  assert.match(sandbox.runRewind(['restore', '1', '--git', '-y']).stderr, /can't be backed up/)
  assert.deepEqual(sandbox.takeSnapshot(), expected)
})

test('a .git whose objects are missing from the vault is named and not rebuilt', (t) => {
  const sandbox = createProject(t)
  recordScript(sandbox, 'rm -rf .git')
  sandbox.runShell(`find ${sandbox.store}/git-objects -name '*.pack' -delete`)
  const { status, left } = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual([status, left.length, sandbox.hasPath('.git')], [3, 1, false])
  assert.match(left[0].detail, /object files weren't saved/)
})

test('revert names the restore that rebuilds a deleted .git', (t) => {
  const sandbox = createProject(t)
  const expected = describeRepository(sandbox)
  recordScript(sandbox, 'rm -rf .git')
  assert.equal(sandbox.runJson('list').checkpoints[0].summary, 'Git data is restored')
  const { status, left } = sandbox.runJson('revert', '1', '-y')
  assert.equal(status, 3)
  sandbox.runSuccessfully('restore', left[0].detail.match(/restore (\w+) --/)[1], '-y', '--', '.git')
  assert.equal(describeRepository(sandbox), expected)
})

test('a chat restores Git state only with --git', (t) => {
  const sandbox = createProject(t)
  const expected = describeRepository(sandbox)
  recordScript(sandbox, DESTROY_HISTORY_SCRIPT)
  const sendCommand = (command) => JSON.stringify(sandbox.runHook('UserPromptSubmit', { prompt: `$rewind ${command}` }))
  assert.match(sendCommand('restore 1'), /lost since then.*--git/)
  assert.match(sendCommand('restore 1 --git'), /branch feature is recreated/)
  sendCommand('yes')
  assert.equal(describeRepository(sandbox), expected)
})

test('a nested repository that a symlink replaced is rebuilt without writing through the symlink', (t) => {
  const sandbox = createProject(t)
  createRepository(sandbox, 'lib')
  const expected = describeRepository(sandbox, 'lib')
  recordScript(sandbox, 'rm -rf lib; git init -q ../other; ln -s ../other lib')
  const other = snapshotDirectory(path.join(sandbox.base, 'other'))
  assert.match(sandbox.runJson('restore', '1', '--git', '-y').left[0].detail, /repeat this restore/)
  sandbox.runSuccessfully('restore', '1', '--git', '-y')
  assert.equal(describeRepository(sandbox, 'lib'), expected)
  assert.deepEqual(snapshotDirectory(path.join(sandbox.base, 'other')), other)
})
