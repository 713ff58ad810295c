// Features in combination: restores after restores and after retention, across coverage changes and across projects.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { waitUntilSync } from '../support/wait.mjs'

const getPaths = (entries) => entries.map((item) => item.path)

/** An agent session in `directory`. Each method returns the notices that the hook printed. */
function createSession(sandbox, session = 'a', directory = '.') {
  const sendEvent = (...args) =>
    sandbox.runRewind(['hook', 'other', ...args, '--session', session], { cwd: sandbox.resolvePath(directory) }).stderr
  const runTool = (args, action) => {
    const notices = sendEvent('tool-start', '--tool', 'tool', ...args)
    action()
    return notices + sendEvent('tool-end', '--tool', 'tool')
  }
  return {
    sendPrompt: (text) => sendEvent('prompt', '--prompt', text),
    editFile: (name, text) => runTool(['--path', name], () => sandbox.writeFile(path.join(directory, name), text)),
    runCommand: (action) => runTool([], typeof action === 'string' ? () => sandbox.runShell(action) : action),
    endTurn: () => sendEvent('turn-end'),
  }
}

const runScriptAsTurn = (sandbox, script) => sandbox.runSuccessfully('run', '--', 'sh', '-ec', script)

test('an obstructed undo can be repeated after the obstruction is removed', (t) => {
  for (const extraScript of ['', '; echo more > other']) {
    const sandbox = createSandbox(t, { a: 'one\n' })
    runScriptAsTurn(sandbox, 'echo two > a')
    sandbox.runSuccessfully('restore', '1', '-y')
    runScriptAsTurn(sandbox, `echo work > lib${extraScript}`)
    const expected = sandbox.takeSnapshot()
    sandbox.runSuccessfully('restore', '1', '-y')
    sandbox.runGit('init', '-q', 'lib')
    const blocked = sandbox.runJson('undo', '-y')
    assert.deepEqual([blocked.status, getPaths(blocked.left)], [3, ['lib']])
    sandbox.runShell('rm -rf lib')
    sandbox.runSuccessfully('undo', '-y')
    assert.deepEqual(sandbox.takeSnapshot(), expected)
    sandbox.runSuccessfully('undo', '-y')
    assert.equal(sandbox.readFile('a'), 'two\n')
  }
})

test('an undo that remains obstructed is skipped on the second attempt, and reports that', (t) => {
  const sandbox = createSandbox(t, { a: 'one\n' })
  for (const script of ['echo two > a', 'echo work > lib']) {
    runScriptAsTurn(sandbox, script)
    sandbox.runSuccessfully('restore', '1', '-y')
  }
  sandbox.runGit('init', '-q', 'lib')
  assert.match(sandbox.runRewind(['undo', '-y']).stdout, /stays on top of the stack/)
  assert.equal(sandbox.runJson('status').canRedo, false)
  assert.match(sandbox.runRewind(['undo', '-y']).stdout, /now skipped/)
  sandbox.runSuccessfully('undo', '-y')
  assert.equal(sandbox.readFile('a'), 'two\n')
})

test("--keep-mine doesn't mark a reverted turn as applied again", (t) => {
  const sandbox = createSandbox(t, { f: '1\n2\n3\n4\n5\n' })
  runScriptAsTurn(sandbox, 'perl -pi -e s/1/A/ f')
  runScriptAsTurn(sandbox, 'perl -pi -e s/5/B/ f')
  sandbox.runSuccessfully('revert', '2', '-y')
  sandbox.runSuccessfully('restore', '1', '--keep-mine', '-y')
  sandbox.runShell('perl -pi -e s/1/A/ f')
  assert.deepEqual(sandbox.runJson('restore', '2', '--keep-mine', '--dry-run').changes, [])
})

test('changes that were restored or reverted are not reverted again, unless that was undone', (t) => {
  for (const revertArgs of [
    ['restore', '1'],
    ['restore', '1', '--keep-mine'],
    ['revert', '1'],
    ['revert', '--session', 'a'],
  ]) {
    const sandbox = createSandbox(t, { f: 'one\n', gone: 'old\n' })
    const session = createSession(sandbox)
    sandbox.runSuccessfully('save', '-m', 'start')
    session.sendPrompt('work')
    session.editFile('f', 'one\nimport x\n')
    session.editFile('new', 'template\n')
    session.runCommand('rm gone')
    session.endTurn()
    const planKeepMine = () => getPaths(sandbox.runJson('restore', 'start', '--keep-mine', '--dry-run').changes)
    sandbox.runSuccessfully(...revertArgs, '-y')
    sandbox.runSuccessfully('undo', '-y')
    assert.deepEqual(planKeepMine(), ['f', 'gone', 'new'], revertArgs.join(' '))
    sandbox.runSuccessfully('redo', '-y')
    sandbox.runShell('echo "import x" >> f; echo template > new; rm gone')
    assert.deepEqual(planKeepMine(), [], revertArgs.join(' '))
  }
})

test('restoring to a later turn marks the earlier turns as applied again', (t) => {
  const sandbox = createSandbox(t, { f: 'zero\n' })
  runScriptAsTurn(sandbox, 'echo one > f')
  runScriptAsTurn(sandbox, 'echo two > f')
  sandbox.runSuccessfully('restore', '2', '-y')
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runSuccessfully('restore', '2', '--keep-mine', '-y')
  assert.equal(sandbox.readFile('f'), 'zero\n')
})

test('a revert reports a path that its turn excluded only if the path changed afterwards', (t) => {
  for (const excludeScript of ['echo vendor/ >> .gitignore', 'echo vendor/ >> .rewindignore']) {
    const sandbox = createSandbox(t, { '.gitignore': '', 'vendor/lib.c': 'good\n' })
    runScriptAsTurn(sandbox, excludeScript)
    if (excludeScript.includes('gitignore')) assert.deepEqual(sandbox.runJson('revert', '1', '--dry-run').left, [])
    sandbox.writeFile('vendor/lib.c', 'bad\n')
    const { status, left } = sandbox.runJson('revert', '1', '-y')
    assert.deepEqual([status, getPaths(left)], [3, ['vendor']])
    sandbox.runSuccessfully('restore', left[0].detail.match(/restore (\w+)/)[1], '-y', '--', 'vendor')
    assert.equal(sandbox.readFile('vendor/lib.c'), 'good\n')
  }
})

test('an edit to an uncovered path gets a notice, appears in show and is reported as unrestored', (t) => {
  const sandbox = createSandbox(t, { 'build/release.sh': 'good\n' })
  const session = createSession(sandbox)
  session.sendPrompt('fix the release')
  assert.match(session.editFile('build/release.sh', 'bad\n'), /build isn't saved.*`!\/build`/)
  assert.equal(session.editFile('build/other.sh', 'new\n'), '')
  session.endTurn()
  assert.deepEqual(
    sandbox.runJson('show', '1').steps.flatMap((step) => getPaths(step.changes)),
    ['build/release.sh', 'build/other.sh'],
  )
  assert.doesNotMatch(sandbox.runSuccessfully('show', '1'), /changed no files/)
  for (const command of ['restore', 'revert']) {
    const { status, left } = sandbox.runJson(command, '1', '-y')
    assert.deepEqual([status, getPaths(left)], [3, ['build/other.sh', 'build/release.sh']])
  }
  sandbox.writeFile('.rewindignore', '!/build\n')
  assert.deepEqual(sandbox.runJson('status').skipped, [])
})

test("an edit that was rejected, or made after its path became covered, isn't reported as lost", (t) => {
  const sandbox = createSandbox(t, { 'build/a': 'good\n' })
  const session = createSession(sandbox)
  session.sendPrompt('first')
  session.editFile('build/scratch', 'x')
  session.runCommand('rm build/scratch')
  session.endTurn()
  sandbox.writeFile('.rewindignore', '!/build\n')
  session.sendPrompt('second')
  session.editFile('build/a', 'bad\n')
  session.endTurn()
  const { status, left } = sandbox.runJson('revert', '--session', 'a', '-y')
  assert.deepEqual([status, getPaths(left), sandbox.readFile('build/a')], [0, ['build/scratch'], 'good\n'])
})

test('a plan warns before it removes a file that was moved from an uncovered path', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'dist/\n', 'dist/only.js': 'by hand\n', 'src/a': 'one\n' })
  if (!fs.statSync(sandbox.root).birthtimeMs) return t.skip('needs birth times')
  // A file counts as older than a checkpoint only beyond a clock tolerance, which is well under a second.
  const { birthtimeMs } = fs.statSync(sandbox.resolvePath('src/a'))
  waitUntilSync(() => Date.now() > birthtimeMs + 1000)
  runScriptAsTurn(sandbox, 'mv src lib; echo new > new')
  assert.deepEqual(sandbox.runJson('restore', '1', '--dry-run').warnings, [])
  runScriptAsTurn(sandbox, 'mv lib/a b; echo edited >> b')
  assert.deepEqual(sandbox.runJson('restore', '2', '--dry-run').warnings, [])
  runScriptAsTurn(sandbox, 'mv dist/only.js only.js')
  for (const command of ['restore', 'revert'])
    assert.match(sandbox.runJson(command, '1', '--dry-run').warnings.join(), /^only\.js existed elsewhere/)
})

test('a restore that changes nothing points to the turn that did change files', (t) => {
  const sandbox = createSandbox(t, { a: 'work' })
  sandbox.recordTurn('bad edit', () => sandbox.runShell('rm a'))
  sandbox.recordTurn('what did you do?', [])
  const [, id] = sandbox.runSuccessfully('restore', '1', '-y').match(/last differed at turn 2; `rewind diff (\w+)`/)
  assert.match(sandbox.runJson('blame', 'a').error.hint, /list --deleted/)
  sandbox.runSuccessfully('restore', id, '-y')
  sandbox.recordTurn('later', [])
  assert.match(sandbox.runSuccessfully('undo', '--dry-run'), new RegExp(`Restore to before ${id} "bad edit"`))
})

test('changes of turns that retention removed are reported', (t) => {
  const sandbox = createSandbox(t)
  sandbox.runSuccessfully('save', '-m', 'clean')
  for (const name of ['f1', 'f2', 'f3']) sandbox.recordTurn(name, () => sandbox.writeFile(name, name))
  sandbox.writeConfig({ maxRetainedTurns: 2 })
  sandbox.runSuccessfully('gc')
  const { changes, left } = sandbox.runJson('restore', 'clean', '--keep-mine', '--dry-run')
  assert.deepEqual([getPaths(changes), getPaths(left)], [['f2', 'f3'], ['f1']])
  assert.match(sandbox.runJson('revert', '--session', 'session-a', '--dry-run').warnings.join(), /earlier turns/)
})

test("retention of steps never attributes the user's edit to the agent, nor makes an attributed change unsure", (t) => {
  for (const hasUserEdit of [true, false]) {
    const sandbox = createSandbox(t, { a: 'one', mine: 'one' })
    const session = createSession(sandbox)
    session.sendPrompt('work')
    // Below the size at which retention removes a file version instead of its step.
    session.runCommand(() => sandbox.writeFile('big', randomBytes(200_000)))
    if (hasUserEdit) sandbox.writeFile('mine', 'two')
    session.runCommand('rm big; echo two > a')
    session.endTurn()
    session.sendPrompt('later')
    sandbox.writeConfig({ retentionBytes: 100_000 })
    assert.equal(sandbox.runJson('gc').removedSteps, 1)
    const { changes, left } = sandbox.runJson('revert', '2', '--dry-run')
    assert.deepEqual([getPaths(changes), getPaths(left)], hasUserEdit ? [[], ['a', 'mine']] : [['a'], []])
  }
})

test("an agent's changes in a nested worktree aren't attributed to the outer project's agent", (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('commit', '-qm', 'first', '--allow-empty')
  sandbox.runGit('worktree', 'add', '-q', 'trees/w')
  const [outer, inner] = [createSession(sandbox), createSession(sandbox, 'b', 'trees/w')]
  outer.sendPrompt('run the tests')
  outer.runCommand(() => {
    inner.sendPrompt('add a feature')
    inner.editFile('feature', 'x')
    inner.endTurn()
    sandbox.writeFile('a', 'two')
  })
  outer.runCommand('echo x > trees/w/later')
  outer.endTurn()
  const { changes, left } = sandbox.runJson('revert', '1', '--dry-run')
  assert.deepEqual([getPaths(changes), getPaths(left)], [['a', 'trees/w/later'], ['trees/w/feature']])
})

test('bisect reports the turn that wrote the change, not the turn that started last', (t) => {
  const sandbox = createSandbox(t, { a: 'ok\n' })
  const [first, second] = [createSession(sandbox), createSession(sandbox, 'b')]
  first.sendPrompt('refactor')
  second.sendPrompt('just a question')
  first.editFile('a', 'bad\n')
  first.endTurn()
  second.endTurn()
  const { checkpoint, warnings } = sandbox.runJson('bisect', '-y', '--', 'grep', '-q', 'ok', 'a')
  assert.deepEqual([checkpoint.label, warnings], ['refactor', []])
})

test("bisect doesn't report a different turn when the author is unknown", (t) => {
  const sandbox = createSandbox(t, { a: 'ok\n' })
  const [first, second] = [createSession(sandbox), createSession(sandbox, 'b')]
  first.sendPrompt('docs')
  first.runCommand(() => {
    second.sendPrompt('breaks')
    second.runCommand('echo bad > a')
  })
  first.editFile('README', 'x')
  first.endTurn()
  second.endTurn()
  const { checkpoint, warnings } = sandbox.runJson('bisect', '-y', '--', 'sh', '-c', 'echo $$ > report; grep -q ok a')
  assert.equal(checkpoint.label, 'breaks')
  assert.deepEqual(
    warnings.map((warning) => warning.slice(0, 14)),
    ['Turn 2 ran con', 'report changed'],
  )
})

test('bisect reports how to recover concurrent writes, and hooks warn that it is running', (t) => {
  const sandbox = createSandbox(t, { a: 'ok\n' })
  runScriptAsTurn(sandbox, 'echo bad > a')
  const script = `[ -e ../once ] || { touch ../once; echo mine > draft; "$0" hook other prompt 2> ../notices; }; grep -q ok a`
  const { warnings } = sandbox.runJson('bisect', '-y', '--', 'sh', '-c', script, EXECUTABLE_PATH)
  assert.match(sandbox.readFile('../notices'), /\bbisect\b/)
  assert.equal(warnings.length, 1)
  sandbox.runSuccessfully('restore', warnings[0].match(/^draft changed.*restore (\w+)/)[1], '-y', '--', 'draft')
  assert.equal(sandbox.readFile('draft'), 'mine\n')
  assert.match(
    sandbox.runJson('bisect', '-y', '--', 'sh', '-c', 'echo more >> draft').error.hint,
    /draft changed.*restore \w+/,
  )
})

test('forget also erases from the enclosing project and sidecar files, and lists the stores that it skips', (t) => {
  const sandbox = createSandbox(t, { 'sub/.env': 'hunter2', 'app.db': 'rows', 'app.db-wal': 'hunter2' })
  sandbox.runGit('init', '-q', 'sub')
  sandbox.runSuccessfully('save', '-m', 'old')
  assert.match(sandbox.runSuccessfully('-C', 'sub', 'forget', '.env', '--dry-run'), /affects the history of/)
  assert.match(sandbox.runSuccessfully('-C', 'sub', 'forget', '.env', '-y'), /erased there too/)
  sandbox.runSuccessfully('forget', 'app.db', '-y')
  sandbox.runSuccessfully('save')
  for (const file of ['old:sub/.env', '1:sub/.env', 'old:app.db-wal', '1:app.db-wal']) {
    assert.match(sandbox.runRewind(['show', file]).stderr, /erased by forget/, file)
  }
  assert.match(sandbox.runSuccessfully('forget', '-y'), /history of .*sub may contain the same files/)

  const otherSandbox = createSandbox(t, { 'p/.env': 'hunter2', 'q/a': 'x' })
  for (const directory of ['p', 'q']) otherSandbox.runSuccessfully('-C', directory, 'save')
  otherSandbox.runShell('rm -r p; mv q p')
  const [, store] = otherSandbox
    .runSuccessfully('-C', 'p', 'forget', '-y')
    .match(/an earlier \w+ at this path.*delete (.*)\.$/m)
  assert.ok(fs.existsSync(path.join(store, 'history')))
})

test("forget doesn't erase a path that only has the name of a sidecar file", (t) => {
  const sandbox = createSandbox(t, {
    'work/a': 'x',
    'work-journal/monday': 'one',
    notes: 'x',
    'notes-journal': 'two',
    'a.db': 'x',
    'a.db-journal/b': 'three',
  })
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('forget', 'work', 'notes', 'a.db', '-y')
  assert.deepEqual(
    ['work-journal/monday', 'notes-journal', 'a.db-journal/b'].map((file) =>
      sandbox.runSuccessfully('show', `1:${file}`),
    ),
    ['one', 'two', 'three'],
  )
})

test('a renamed project keeps its history when a new directory is created at its old path', (t) => {
  const sandbox = createSandbox(t, { 'p/a': 'work' })
  const listLabels = (directory) => sandbox.runJson('-C', directory, 'list').checkpoints.map((row) => row.label)
  sandbox.runSuccessfully('-C', 'p', 'run', '--', 'true')
  sandbox.runShell('mv p p.old')
  sandbox.writeConfig({ retentionDays: 0 })
  assert.equal(sandbox.runJson('gc', '--all').projects[0].erased, false)
  sandbox.runShell('mkdir p')
  assert.match(sandbox.runSuccessfully('-C', 'p', 'list'), /was moved to .*p\.old/)
  sandbox.runSuccessfully('-C', 'p', 'save', '-m', 'fresh')
  assert.deepEqual([listLabels('p'), listLabels('p.old')], [['fresh'], ['true']])
})

test('a store that predates `git init` in a parent directory warns where the hooks record', (t) => {
  const sandbox = createSandbox(t, { 'web/a': 'one' })
  sandbox.runSuccessfully('-C', 'web', 'save')
  sandbox.runGit('init', '-q')
  createSession(sandbox, 'a', 'web').sendPrompt('work')
  for (const args of [['list'], ['restore', '1', '--dry-run']]) {
    assert.match(sandbox.runJson('-C', 'web', ...args).warnings.join(), /turns are recorded in/)
  }
})

test('a moved or excluded secret stays hidden under any path filter', (t) => {
  const sandbox = createSandbox(t, { 'config/.env': 'hunter2\n', private: 'hunter3\n', 'notes/private': 'hunter4\n' })
  runScriptAsTurn(sandbox, 'mv config/.env settings.txt; echo /private > .rewindignore; rm private notes/private')
  sandbox.writeConfig({ exclude: ['notes/'] })
  for (const args of [
    ['diff', '1'],
    ['diff', '1', '--', 'settings.txt'],
    ['revert', '1', '--dry-run', '--', 'settings.txt'],
    ['blame', 'settings.txt'],
  ]) {
    assert.doesNotMatch(sandbox.runSuccessfully(...args), /hunter/, args.join(' '))
  }
})

test('export preserves the mode of a private output directory', (t) => {
  const sandbox = createSandbox(t, { '.env': 'secret' })
  sandbox.runSuccessfully('save')
  sandbox.runShell('chmod 755 .; mkdir -m 700 ../private')
  sandbox.runSuccessfully('export', '1', '../private')
  assert.deepEqual(
    [fs.statSync(sandbox.resolvePath('../private')).mode & 0o777, sandbox.readFile('../private/.env')],
    [0o700, 'secret'],
  )
})

test('a save whose label looks like a numeric selector gets a warning', (t) => {
  const sandbox = createSandbox(t)
  assert.deepEqual(
    ['2', '1.2', 'v1', 'inf'].map((label) => sandbox.runJson('save', '-m', label).warnings.length),
    [1, 1, 0, 0],
  )
})
