// Reverting one turn, one session or all agent changes, while keeping the other changes.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, createSeededRandom } from '../support/sandbox.mjs'
import { generateNumberedLines, listChangedPaths } from '../support/data.mjs'

const createReplaceStep = (sandbox, name, from, to) => () =>
  sandbox.writeFile(name, sandbox.readFile(name).replace(from, to))

/** A session whose events are sent individually, so that two sessions can overlap. */
function createSession(sandbox, id) {
  const sendEvent = (event, fields) => sandbox.runHook(event, { session_id: id, ...fields })
  const startTool = (name, command) => {
    const tool = { tool_name: name, tool_input: { command }, tool_use_id: `${id}-${command}` }
    sendEvent('PreToolUse', tool)
    return () => sendEvent('PostToolUse', tool)
  }
  return {
    sendEvent,
    sendPrompt: (prompt, turn = prompt) => sendEvent('UserPromptSubmit', { prompt, turn_id: turn }),
    startEdit: (name) => startTool('apply_patch', `*** Begin Patch\n*** Add File: ${name}\n+x\n*** End Patch\n`),
    startShell: () => startTool('Bash', 'make'),
    endTurn: () => sendEvent('Stop'),
  }
}

test('reverting one session keeps the changes of another session and of the user', (t) => {
  const sandbox = createSandbox(t, { foo: 'one', bar: 'one' })
  sandbox.recordTurn('edit foo', () => sandbox.writeFile('foo', 'two'), 'session-a')
  sandbox.recordTurn('edit bar', () => sandbox.writeFile('bar', 'two'), 'session-b')
  sandbox.writeFile('notes.md', 'mine')
  sandbox.recordTurn('add more', () => sandbox.writeFile('new/more', 'x'), 'session-a')

  const credits = Object.fromEntries(
    sandbox.runJson('restore', '3', '--dry-run').changes.map(({ path, credits }) => [path, credits]),
  )
  assert.deepEqual(credits.foo, [{ author: 'command', turn: 3, session: 'session-a', foreign: false }])
  assert.deepEqual(credits.bar, [{ author: 'command', turn: 2, session: 'session-b', foreign: true }])
  assert.deepEqual(credits['notes.md'], [{ author: 'user', turn: null, session: null, foreign: true }])

  assert.deepEqual(listChangedPaths(sandbox.runJson('restore', '3', '--keep-mine', '--dry-run')), [
    'bar',
    'foo',
    'new',
    'new/more',
  ])
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '--session', 'session-a', '--dry-run', '--', 'foo')), [
    'foo',
  ])
  const before = sandbox.takeSnapshot()
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '--session', 'session-a', '-y')), [
    'foo',
    'new',
    'new/more',
  ])
  assert.deepEqual(
    [sandbox.readFile('foo'), sandbox.readFile('bar'), sandbox.readFile('notes.md')],
    ['one', 'two', 'mine'],
  )
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test("with overlapping sessions, edit tools' files are attributed and other changes are listed as unsure", (t) => {
  const sandbox = createSandbox(t)
  const [sessionA, sessionB] = [createSession(sandbox, 'a'), createSession(sandbox, 'b')]
  sessionA.sendPrompt('first')
  sessionB.sendPrompt('second')
  const edits = [sessionA.startEdit('dir/a'), sessionB.startEdit('b')]
  sandbox.writeFiles({ 'dir/a': 'x', b: 'x' })
  edits.forEach((endTool) => endTool())
  const shells = [sessionA.startShell(), sessionB.startShell()]
  sandbox.writeFile('c', 'x')
  shells.forEach((endTool) => endTool())
  sessionA.endTurn()
  sessionB.endTurn()
  const outcome = sandbox.runJson('revert', '2', '-y')
  assert.deepEqual(
    outcome.left.map(({ path, reason }) => [path, reason]),
    [['c', 'unsure']],
  )
  assert.deepEqual(fs.readdirSync(sandbox.root).sort(), ['b', 'c'])
})

test('a write between tool calls, or after an interrupt, is unsure', (t) => {
  const sandbox = createSandbox(t)
  const agent = createSession(sandbox, 'a')
  agent.sendPrompt('work')
  sandbox.writeFile('thinking', 'x')
  agent.startShell()
  sandbox.writeFile('during', 'x')
  agent.sendEvent('Interrupt')
  sandbox.writeFile('after', 'x')
  const plan = sandbox.runJson('revert', '1', '--dry-run')
  assert.deepEqual([listChangedPaths(plan), plan.left.map((left) => left.path)], [['during'], ['after', 'thinking']])
})

test("subagents' and mid-turn prompts belong to their turn, and the next prompt closes it", (t) => {
  const sandbox = createSandbox(t)
  const agent = createSession(sandbox, 'a')
  agent.sendPrompt('first', 'turn-1')
  agent.sendPrompt('and also', 'turn-1')
  agent.sendEvent('UserPromptSubmit', { prompt: 'child task', turn_id: 'child', agent_id: 'child' })
  agent.startShell()
  sandbox.writeFile('first', 'x')
  agent.sendPrompt('second', 'turn-2')
  agent.startShell()
  sandbox.writeFile('second', 'x')
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.label),
    ['second', 'first'],
  )
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '2', '--dry-run')), ['first'])
})

const encodeUtf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le')
for (const [name, lineEnding, encode] of [
  ['LF', '\n', Buffer.from],
  ['CRLF', '\r\n', Buffer.from],
  ['Latin-1', ' é\n', (text) => Buffer.from(text, 'latin1')],
  ['UTF-16', '\r\n', encodeUtf16],
]) {
  test(`a revert keeps the user's later line in a ${name} file with no last newline`, (t) => {
    const original = `${generateNumberedLines(40, lineEnding)}last`
    const sandbox = createSandbox(t, { file: encode(original) })
    sandbox.recordTurn('line 2', () => sandbox.writeFile('file', encode(original.replace('line 2', 'agent'))))
    sandbox.writeFile('file', encode(original.replace('line 2', 'agent').replace('line 35', 'user')), 0o600)
    sandbox.runSuccessfully('revert', '1', '-y')
    assert.deepEqual(fs.readFileSync(sandbox.resolvePath('file')), encode(original.replace('line 35', 'user')))
    assert.equal(fs.statSync(sandbox.resolvePath('file')).mode & 0o777, 0o600)
  })
}

test('only the third of five turns in one file is reverted, and blame attributes each line', (t) => {
  const sandbox = createSandbox(t, { file: generateNumberedLines(60) })
  for (const turn of [1, 2, 3, 4, 5])
    sandbox.recordTurn(`edit ${turn}`, createReplaceStep(sandbox, 'file', `line ${turn}0\n`, `turn ${turn}\n`))
  const expected = sandbox.readFile('file').replace('turn 3', 'line 30')
  sandbox.runSuccessfully('revert', '3', '-y')
  assert.equal(sandbox.readFile('file'), expected)
  sandbox.runSuccessfully('undo', '-y')
  createReplaceStep(sandbox, 'file', 'line 1\n', 'mine\n')()
  const { lines, turns } = sandbox.runJson('blame', 'file')
  const attributedLines = lines
    .filter((line) => line.author)
    .map((line) => [line.text, turns[line.turn]?.label ?? line.author])
  assert.deepEqual(attributedLines, [
    ['mine', 'user'],
    ...[1, 2, 3, 4, 5].map((turn) => [`turn ${turn}`, `edit ${turn}`]),
  ])
})

test('a conflict writes nothing, and names the paths, the later turn and how to revert the rest', (t) => {
  const sandbox = createSandbox(t, { text: generateNumberedLines(9), binary: '\0one', 'other file': 'one' })
  sandbox.recordTurn('first', () =>
    sandbox.writeFiles({
      text: generateNumberedLines(9).replace('line 2', 'first'),
      binary: '\0two',
      'other file': 'two',
    }),
  )
  sandbox.recordTurn('conflicting edit', createReplaceStep(sandbox, 'text', 'first', 'second'))
  sandbox.writeFile('binary', '\0three')
  const before = sandbox.takeSnapshot()
  const { error, status } = sandbox.runJson('revert', '2', '-y')
  assert.deepEqual([status, error.code, error.paths], [1, 'CONFLICT', ['binary', 'text']])
  assert.match(error.message, /binary .*by you; text .*by turn 1 \("conflicting edit"\)/)
  assert.deepEqual(sandbox.takeSnapshot(), before)
  assert.equal(sandbox.runJson(...error.hint.match(/`rewind (.*?)`/)[1].split(' '), '-y').status, 3)
  assert.equal(sandbox.readFile('other file'), 'one')
})

test('reverting a turn that changed nothing writes nothing and reports that', (t) => {
  const sandbox = createSandbox(t, { a: 'one' })
  sandbox.recordTurn('look around', () => {})
  sandbox.writeFile('a', 'mine')
  assert.match(sandbox.runSuccessfully('revert', '1', '-y'), /nothing/i)
  assert.deepEqual([sandbox.readFile('a'), sandbox.runJson('status').canUndo], ['mine', false])
})

test('a revert creates and removes directories with their files', (t) => {
  const sandbox = createSandbox(t, { 'private/a': 'one', 'private/b': 'one', kind: 'file' })
  fs.chmodSync(sandbox.resolvePath('private'), 0o700)
  sandbox.recordTurn('reshape', () => sandbox.runShell('rm private/a kind; mkdir new kind; touch new/agent kind/agent'))
  sandbox.runShell('rm -r private; touch new/mine kind/mine')
  assert.deepEqual(sandbox.runJson('revert', '1', '-y').error.paths, ['kind'])
  sandbox.runShell('rm kind/mine')
  sandbox.runSuccessfully('revert', '1', '-y')
  const { private: directoryEntry, ...rest } = sandbox.takeSnapshot()
  assert.deepEqual(
    [directoryEntry, Object.keys(rest).sort()],
    ['directory 700', ['.', 'kind', 'new', 'new/mine', 'private/a']],
  )
})

test('a revert lists the paths that it cannot restore, and restores a file that became oversize', (t) => {
  const sandbox = createSandbox(t, { small: 'one', big: 'x'.repeat(200) })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.recordTurn('bad edit', () =>
    sandbox.writeFiles({ small: 'x'.repeat(300), big: 'gone', 'node_modules/a': 'x' }),
  )
  const outcome = sandbox.runJson('revert', '1', '-y')
  assert.deepEqual(
    outcome.left.map(({ path, reason }) => [path, reason]),
    [
      ['big', 'not-saved'],
      ['node_modules', 'not-covered'],
    ],
  )
  assert.deepEqual([outcome.status, sandbox.readFile('small'), sandbox.readFile('big')], [3, 'one', 'gone'])
})

test('list -- path and show report which turn and step changed each path', (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('first', [() => sandbox.writeFile('src/a', 'x'), () => {}, () => sandbox.writeFile('b', 'x')])
  sandbox.recordTurn('second', () => sandbox.writeFile('b', 'y'))
  assert.deepEqual(
    [sandbox.listLabels('--', 'src'), sandbox.listLabels('--', 'b'), sandbox.listLabels('--', 'none')],
    [['first'], ['second', 'first'], []],
  )
  assert.deepEqual(sandbox.runJson('show', '2').steps.map(listChangedPaths), [['src', 'src/a'], [], ['b']])
})

test('reverts agree with git merge-file on random edits', (t) => {
  const random = createSeededRandom(5)
  const applyRandomEdits = (text) => {
    const lines = text.split('\n')
    for (let count = 1 + random.below(3); count > 0; count--) {
      const added = Array.from({ length: random.below(3) }, () => random.pick(['', '}', `new ${random.below(50)}`]))
      lines.splice(random.below(lines.length), random.below(3), ...added)
    }
    return lines.join('\n')
  }
  const files = Array.from({ length: 120 }, (_, index) => {
    const before = Array.from({ length: 30 }, () =>
      random.pick(['', '}', `old ${random.below(40)}`, `old ${random.below(40)}`]),
    ).join('\n')
    const after = applyRandomEdits(before)
    return { name: `f${index}`, before, after, current: applyRandomEdits(after) }
  })
  const getFileContents = (key) => Object.fromEntries(files.map((file) => [file.name, file[key]]))
  const sandbox = createSandbox(t, getFileContents('before'))
  sandbox.recordTurn('edit', () => sandbox.writeFiles(getFileContents('after')))
  sandbox.writeFiles(getFileContents('current'))
  for (const file of files) {
    const sides = ['current', 'after', 'before'].map((key) => path.join(sandbox.base, key))
    for (const side of sides) fs.writeFileSync(side, file[path.basename(side)])
    file.git = sandbox.runProgram(['git', 'merge-file', '-p', ...sides])
  }
  const [cleanFiles, conflictingFiles] = [true, false].map((expectClean) =>
    files.filter((file) => (file.git.status === 0) === expectClean),
  )
  assert.ok(cleanFiles.length > 20 && conflictingFiles.length > 20)
  const conflicts = sandbox.runJson('revert', '1', '-y', '--skip-conflicts').left.map((entry) => entry.path)
  // Unlike Git, rewind merges an insertion that only touches lines which the turn added.
  const adjacentFiles = conflictingFiles.filter((file) => !conflicts.includes(file.name))
  assert.ok(adjacentFiles.length <= 3 && conflicts.length + adjacentFiles.length === conflictingFiles.length)
  const countLines = (text) => text.split('\n').length
  for (const { name, before, after, current } of adjacentFiles)
    assert.equal(countLines(sandbox.readFile(name)), countLines(current) + countLines(before) - countLines(after))
  for (const file of cleanFiles) assert.equal(sandbox.readFile(file.name), file.git.stdout, file.name)
})

test("a revert's plan reports how each change was attributed to the turn", (t) => {
  const sandbox = createSandbox(t)
  const agent = createSession(sandbox, 'a')
  agent.sendPrompt('work')
  for (const [start, name] of [
    [() => agent.startEdit('named'), 'named'],
    [agent.startShell, 'appeared'],
  ]) {
    const endTool = start()
    sandbox.writeFile(name, 'x')
    endTool()
  }
  const { changes } = sandbox.runJson('revert', '1', '--dry-run')
  assert.deepEqual(
    changes.map(({ path, credits }) => [path, credits[0].author]),
    [
      ['appeared', 'command'],
      ['named', 'edit'],
    ],
  )
})

test("restoring a capsule saves only its own paths, and hides no turn's changes", (t) => {
  const sandbox = createSandbox(t, { 'src/a': 'one\n', 'src/other': 'x', 'lib/other': 'x' })
  sandbox.runGit('init', '-q')
  sandbox.runGit('add', '.')
  sandbox.writeFile('src/a', 'two\n')
  const { name } = sandbox.runJson('capsule', 'save')
  sandbox.recordTurn('both', () => {
    sandbox.writeFile('lib/other', 'changed')
    const { id } = sandbox.runJson('capsule', 'restore', name, '-y')
    assert.equal(
      sandbox.runGit('--git-dir', sandbox.store, 'ls-tree', '-r', '--name-only', id).replace(/.*rewind-notes\n/g, ''),
      'src/a\n',
    )
  })
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '1', '--dry-run')), ['lib/other', 'src/a'])
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual([sandbox.readFile('src/a'), sandbox.readFile('lib/other')], ['two\n', 'changed'])
})

test('a database and its sidecar files are reverted together, or not at all', (t) => {
  const sandbox = createSandbox(t, { 'dev.db': 'one', 'dev.db-wal': 'one' })
  sandbox.recordTurn('migrate', () => sandbox.writeFiles({ 'dev.db': 'two', 'dev.db-wal': 'two' }))
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '1', '--dry-run', '--', 'dev.db')), [
    'dev.db',
    'dev.db-wal',
  ])
  sandbox.recordTurn('insert', () => sandbox.writeFile('dev.db-wal', 'three'))
  sandbox.writeFile('dev.db', 'mine')
  for (const name of ['dev.db', 'dev.db-wal'])
    assert.equal(sandbox.runJson('revert', '1', '-y', '--', name).error.code, 'CONFLICT')
  assert.deepEqual([sandbox.readFile('dev.db'), sandbox.readFile('dev.db-wal')], ['mine', 'three'])
})

test("show lists a turn's changes to paths that aren't saved", (t) => {
  const sandbox = createSandbox(t, { small: 'one\n', big: 'x'.repeat(200), 'node_modules/a': 'x' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.recordTurn('bad edit', () => sandbox.runShell('rm -r big node_modules; seq 100 > small; seq 200 > other'))
  const output = sandbox.runSuccessfully('show', '1')
  assert.match(
    output,
    /delete big\n +contents not saved[^]*delete node_modules\/[^]*add other[^]*change small\n +contents not saved/,
  )
  assert.doesNotMatch(output, /no files|-one|rename/)
})

test('a revert restores or reports each path that a turn replaced with an unsaved entry', (t) => {
  const sandbox = createSandbox(t, { 'subdir/a': 'one', pipe: 'one', other: 'one' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runShell('ln -s other link')
  const before = sandbox.takeSnapshot()
  sandbox.recordTurn('bad edit', () =>
    sandbox.runShell('rm -r subdir link pipe; seq 100 > subdir; seq 200 > link; mkfifo pipe; echo two > other'),
  )
  const outcome = sandbox.runJson('revert', '1', '-y')
  assert.deepEqual([outcome.status, outcome.left.map((left) => left.path)], [3, ['pipe']])
  assert.deepEqual(sandbox.takeSnapshot(), { ...before, pipe: 'special' })
})

test('a revert reports the paths that a turn made unreadable', (t) => {
  const sandbox = createSandbox(t, { file: 'one', 'subdir/a': 'one' })
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {}
  const executableCopy = path.join(sandbox.base, 'rewind')
  fs.copyFileSync(sandbox.command[0], executableCopy)
  if (user.uid) sandbox.runShell(`chown -R ${user.uid} ..`)
  sandbox.runProgram([executableCopy, 'run', '--', 'chmod', '0', 'file', 'subdir'], user)
  const { status, stdout } = sandbox.runProgram([executableCopy, 'revert', '1', '-y', '--json'], user)
  assert.deepEqual([status, JSON.parse(stdout).left.map((left) => left.path)], [3, ['file', 'subdir']])
})

test('an undo skips a database that has been opened since the restore', (t) => {
  const sandbox = createSandbox(t, { 'dev.db': 'one', 'dev.db-wal': 'one' })
  sandbox.recordTurn('migrate', () => sandbox.runShell('echo two > dev.db; rm dev.db-wal'))
  const [migrated, { id }] = [sandbox.takeSnapshot(), sandbox.runJson('restore', '1', '-y')]
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), migrated)
  sandbox.runSuccessfully('redo', '-y')
  sandbox.writeFile('dev.db-wal', 'live')
  assert.deepEqual(
    [sandbox.runJson('undo', '-y').status, sandbox.readFile('dev.db'), sandbox.readFile('dev.db-wal')],
    [3, 'one', 'live'],
  )
  sandbox.runSuccessfully('restore', id, '-y', '--', 'dev.db')
  assert.deepEqual(sandbox.takeSnapshot(), migrated)
})

test('a file that a capsule restores is no more permissive than its directory', (t) => {
  const sandbox = createSandbox(t, { 'private/deep/a': 'one\n' })
  sandbox.runShell('git init -q; git add .; chmod -R go= private')
  const before = sandbox.takeSnapshot()
  sandbox.runShell('rm -r private/deep')
  sandbox.runSuccessfully('capsule', 'restore', sandbox.runJson('capsule', 'save').name, '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})
