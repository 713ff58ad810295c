// `--external` brings back what tool calls destroyed outside the project.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { openTestProject } from '../support/api.mjs'
import { describeRepository } from '../support/repository.mjs'
import { EXECUTABLE_PATH, snapshotDirectory } from '../support/sandbox.mjs'
import { createSessionFixture, createSiblingRepository } from '../support/tool-calls.mjs'

// APFS refuses a name that isn't UTF-8.
const ODD_NAME = process.platform === 'linux' ? 'odd\\377' : 'odd'
const listReasons = ({ left }) => left.map(({ reason, incomplete }) => [reason, incomplete])

test('a deleted sibling repository comes back with its history, and only with --external', (t) => {
  const { sandbox, session } = createSessionFixture(t)
  const sibling = createSiblingRepository(sandbox)
  sandbox.runShell(`cd ~/sibling; mkdir empty; ln -s nowhere link; echo x > "$(printf '${ODD_NAME}')"; chmod 640 odd*
    mkdir locked; echo y > locked/file; chmod 750 locked`)
  const [history, files] = [describeRepository(sandbox, sibling), snapshotDirectory(sibling)]
  session.runTurn('rm -rf ~/sibling')

  const plain = sandbox.runRewind(['restore', '1', '-y'])
  assert.equal(plain.status, 3)
  assert.match(plain.stdout, /sibling: deleted outside the project \(\d+ files\); `rewind restore \w+ --external`/)
  assert.equal(fs.existsSync(sibling), false)

  const outcome = sandbox.runJson('restore', '1', '--external', '-y')
  assert.deepEqual([outcome.status, outcome.externalChanges.map((change) => change.path)], [0, [sibling]])
  assert.deepEqual(snapshotDirectory(sibling), files)
  assert.equal(describeRepository(sandbox, sibling), history)
  assert.equal(fs.statSync(`${sibling}/locked/file`).nlink, 1)
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 0)
  assert.equal(sandbox.runJson('doctor').healthy, true)
  sandbox.assertGitFsckPasses()
})

const DESTRUCTIVE_COMMANDS = [
  'rm ~/docs/a.txt',
  'rm -rf ~/docs/*',
  'cd ~/docs && rm -r sub',
  'echo new > ~/docs/a.txt',
  'echo new > ~/shortcut',
  'perl -pi -e s/one/two/ ~/docs/a.txt',
  'cp a.txt ~/docs/',
  ': > ~/docs/sub/b.txt',
  'find ~/docs -name "*.txt" -delete',
  'mv ~/docs/a.txt . && echo edited >> a.txt',
  'mv ~/docs ~/trash && rm -rf ~/trash',
  'echo new > ~/docs/a.txt; rm -r ~/docs',
]
test('each kind of destruction is restored exactly', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, {
    'docs/a.txt': 'one\n',
    'docs/sub/b.txt': 'b\n',
  })
  fs.symlinkSync('docs/a.txt', resolveHomePath('shortcut'))
  const expected = snapshotDirectory(resolveHomePath('docs'))
  for (const command of DESTRUCTIVE_COMMANDS) {
    session.runTurn(command)
    assert.equal(sandbox.runJson('restore', '1', '--dry-run').left[0]?.reason, 'external-loss', command)
    assert.equal(sandbox.runJson('restore', '1', '--external', '-y').status, 0, command)
    assert.deepEqual(snapshotDirectory(resolveHomePath('docs')), expected, command)
  }
})

test('a restore saves what it overwrites, deletes nothing, and can be undone and redone', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a.txt': 'one\n', 'docs/b.txt': 'b\n' })
  const readFiles = () => ['a', 'b', 'new'].map((name) => fs.readFileSync(resolveHomePath(`docs/${name}.txt`), 'utf8'))
  session.runTurn('echo two > ~/docs/a.txt; rm ~/docs/b.txt; echo new > ~/docs/new.txt')
  session.runTurn('echo three > ~/docs/a.txt')
  fs.writeFileSync(resolveHomePath('docs/a.txt'), 'mine\n')

  sandbox.runSuccessfully('restore', '2', '--external', '-y')
  assert.deepEqual(readFiles(), ['one\n', 'b\n', 'new\n'])
  assert.deepEqual(listReasons(sandbox.runJson('undo', '-y')), [['external', false]])
  assert.deepEqual(readFiles(), ['mine\n', 'b\n', 'new\n'])
  sandbox.runSuccessfully('redo', '-y')
  assert.deepEqual(readFiles(), ['one\n', 'b\n', 'new\n'])
})

test("a revert brings back only its turn's losses, and keeps a later edit", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { a: 'a\n', b: 'b\n', c: 'c\n' })
  session.runTurn('rm ~/a; echo agent > ~/c')
  session.runTurn('rm ~/b')
  fs.appendFileSync(resolveHomePath('c'), 'mine\n')
  assert.match(sandbox.runRewind(['revert', '2', '-y']).stdout, /`rewind revert \w+ --external`/)
  const outcome = sandbox.runJson('revert', '2', '--external', '-y')
  assert.deepEqual([outcome.status, listReasons(outcome)], [3, [['external', true]]])
  assert.deepEqual([fs.existsSync(resolveHomePath('a')), fs.existsSync(resolveHomePath('b'))], [true, false])
  assert.equal(fs.readFileSync(resolveHomePath('c'), 'utf8'), 'agent\nmine\n')
})

test('a restore writes through no symlink, and replaces no directory', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, {
    'docs/a': 'a\n',
    file: 'f\n',
    'other/b': 'b\n',
  })
  session.runTurn('rm ~/docs/a ~/file')
  sandbox.runShell('cd; rmdir docs; ln -s other docs; mkdir file; echo kept > file/kept')
  const outcome = sandbox.runJson('restore', '1', '--external', '-y')
  assert.deepEqual([outcome.status, outcome.left.length, outcome.externalChanges], [3, 2, []])
  assert.deepEqual(fs.readdirSync(resolveHomePath('other')), ['b'])
  assert.deepEqual(fs.readdirSync(resolveHomePath('file')), ['kept'])
})

test('a saved file that was modified through an open descriptor is reported, not restored', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { a: 'one\n' })
  const descriptor = fs.openSync(resolveHomePath('a'), 'r+')
  session.runTurn('rm ~/a')
  fs.writeSync(descriptor, 'modified\n')
  fs.closeSync(descriptor)
  assert.equal(sandbox.runJson('restore', '1', '--external', '-y').status, 3)
  assert.equal(fs.existsSync(resolveHomePath('a')), false)
  assert.equal(sandbox.runJson('doctor').healthy, false)
  assert.equal(sandbox.runJson('doctor', '--repair', '-y').healthy, true)
})

test("an agent's own scratch directory doesn't make a restore incomplete", (t) => {
  const { sandbox, session } = createSessionFixture(t)
  session.runTurn('sleep 0.05; mkdir ~/scratch; echo x > ~/scratch/x', 'rm -r ~/scratch')
  const outcome = sandbox.runJson('restore', '1', '-y')
  assert.deepEqual([outcome.status, listReasons(outcome)], [0, [['external-loss', false]]])
})

test('show lists what was destroyed, and no output has its content', (t) => {
  const { sandbox, session } = createSessionFixture(t, { '.aws/credentials': 'hunter2\n', 'docs/a': 'hunter2\n' })
  session.runTurn('rm -r ~/docs; : > ~/.aws/credentials')
  const output = sandbox.runSuccessfully('show', '1')
  assert.match(output, /Outside the project:\n.*credentials: overwritten\n.*docs\/: deleted \(1 file\)/)
  assert.doesNotMatch(output + sandbox.runSuccessfully('restore', '1', '--external', '-y'), /hunter2/)
})

test("an edit tool's file outside the project is restored", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { '.bashrc': 'mine\n' })
  const call = session.createCall({ file_path: resolveHomePath('.bashrc') }, 'Write')
  session.startTurn()
  assert.equal(session.runHook('PreToolUse', call), null)
  fs.writeFileSync(resolveHomePath('.bashrc'), 'ours\n')
  session.runHook('PostToolUse', call)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('.bashrc'), 'utf8'), 'mine\n')
})

test('data in the project that is over maxBulkBytes comes back without --external', (t) => {
  const large = Buffer.alloc(17 << 20, 'large')
  const { sandbox, session } = createSessionFixture(
    t,
    {},
    { 'media/a.bin': large, 'media/b.txt': 'b\n', '.hg/store': 'hg\n' },
  )
  sandbox.writeConfig({ maxBulkBytes: 0 })
  const expected = sandbox.takeSnapshot()
  session.runTurn('rm -rf media .hg')
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 0)
  assert.deepEqual(sandbox.takeSnapshot(), expected)
  assert.equal(sandbox.runJson('restore', '1', '-y').status, 0)

  session.runTurn('printf large > media/a.bin')
  assert.equal(sandbox.runJson('revert', '1', '-y').status, 0)
  assert.ok(fs.readFileSync(sandbox.resolvePath('media/a.bin')).equals(large))
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('media/a.bin'), 'large')
})

test('uncovered data that Git discards in the project comes back', (t) => {
  const [committed, modified] = [Buffer.alloc(17 << 20, 'old'), Buffer.alloc(17 << 20, 'new')]
  const { sandbox, session } = createSessionFixture(t, {}, { 'data/a.bin': committed })
  sandbox.writeConfig({ maxBulkBytes: 0 })
  for (const args of ['init -q', 'add .', 'commit -qm data']) sandbox.runGit(...args.split(' '))
  sandbox.writeFiles({ 'data/a.bin': modified, 'untracked.bin': modified })
  for (const command of ['reset -q --hard', 'checkout -q -- data/a.bin', 'restore .', 'clean -qfd']) {
    session.runTurn(`git ${command}`)
    sandbox.runSuccessfully('restore', '1', '-y')
    for (const name of ['data/a.bin', 'untracked.bin']) {
      assert.ok(fs.readFileSync(sandbox.resolvePath(name)).equals(modified), command)
      assert.equal(fs.statSync(sandbox.resolvePath(name)).nlink, 1)
    }
  }
})

test('`run` and the API preserve targets too', async (t) => {
  const { sandbox, resolveHomePath } = createSessionFixture(t, { a: 'a\n' })
  sandbox.runSuccessfully('run', '--', 'rm', resolveHomePath('a'))
  sandbox.runSuccessfully('revert', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('a'), 'utf8'), 'a\n')

  const { project, sandbox: apiSandbox } = await openTestProject(t, { 'a.txt': 'a\n' })
  await project.record({ event: 'prompt' })
  const { denial } = await project.record({
    event: 'tool-start',
    command: `rm -rf ${apiSandbox.rewindHome}`,
    shell: 'bash',
  })
  assert.match(denial, /^rewind denied this command/)
})

test('a database that has a newer journal is not overwritten', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'app.db': 'old\n' })
  session.runTurn('cp a.txt ~/app.db')
  fs.writeFileSync(resolveHomePath('app.db-wal'), 'newer commits')
  assert.match(sandbox.runJson('restore', '1', '--external', '-y').left[0].detail, /newer journal/)
  assert.equal(fs.readFileSync(resolveHomePath('app.db'), 'utf8'), 'a\n')
})

test('a restore can name a path outside the project', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n', 'docs/b': 'b\n' })
  session.runTurn('rm -r ~/docs a.txt')
  assert.equal(sandbox.runJson('restore', '1', '-y', '--', '../home/docs/a').status, 3)
  assert.equal(sandbox.runJson('restore', '1', '--external', '-y', '--', '../home/other').status, 2)
  sandbox.runSuccessfully('restore', '1', '--external', '-y', '--', '../home/docs/a')
  assert.deepEqual([fs.readdirSync(resolveHomePath('docs')), sandbox.hasPath('a.txt')], [['a'], false])
})

test('a user who is not root gets back a file without read permission', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n' })
  fs.chmodSync(resolveHomePath('docs/a'), 0)
  session.runTurn('rm -rf ~/docs')
  const executable = `${sandbox.base}/rewind`
  fs.copyFileSync(EXECUTABLE_PATH, executable)
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {}
  if (user.uid) sandbox.runShell(`chown -R 65534:65534 '${sandbox.base}'`)
  const result = sandbox.runProgram([executable, 'restore', '1', '--external', '-y'], user)
  assert.equal(result.status, 0, result.stdout + result.stderr)
  const { mode, size } = fs.statSync(resolveHomePath('docs/a'))
  assert.deepEqual([mode & 0o777, size], [0, 2])
})
