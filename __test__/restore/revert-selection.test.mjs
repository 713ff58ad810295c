// Reverts of several turns and of steps, through renames, format conversions and conflicts.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sendChatCommand } from '../hooks/chat-session.mjs'
import { assertRejectsWithCode, openTestProject, recordApiTurn } from '../support/api.mjs'
import { generateNumberedLines, listChangedPaths } from '../support/data.mjs'
import { createSandbox } from '../support/sandbox.mjs'

const LINES = generateNumberedLines(20)
const replaceLine = (sandbox, name, number, text) =>
  sandbox.writeFile(name, sandbox.readFile(name).replace(`line ${number}\n`, `${text}\n`))

test('several turns and steps are reverted together, once, and undone together', (t) => {
  const sandbox = createSandbox(t, { file: LINES })
  const createStep = (number) => () => replaceLine(sandbox, 'file', number, `edit ${number}`)
  sandbox.recordTurn('first', createStep(1))
  sandbox.recordTurn('second', [createStep(5), createStep(9), () => sandbox.writeFile('new', 'x')])
  sandbox.recordTurn('third', createStep(13))
  const before = sandbox.takeSnapshot()
  assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '2.3', '3', 'new', '--dry-run')), ['new'])
  assert.match(sandbox.runSuccessfully('revert', '1', '2.2', '3', '-y'), /^Revert turn 3, step 2\.2, turn 1$/m)
  assert.deepEqual([sandbox.readFile('file'), sandbox.hasPath('new')], [LINES.replace('line 5', 'edit 5'), true])
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
  sandbox.runSuccessfully('redo', '-y')
  createStep(9)()
  createStep(13)()
  assert.deepEqual(sandbox.runJson('revert', '1', '2.2', '--dry-run').changes, [])
})

test('a revert follows a chain of renames and rewrites, under the old or the new name', (t) => {
  const sandbox = createSandbox(t, { first: LINES })
  sandbox.recordTurn('edit', () => replaceLine(sandbox, 'first', 2, 'agent'))
  sandbox.runShell('mv first second')
  sandbox.recordTurn('rewrite', () => sandbox.runShell("perl -pi -e 's/line/row/ if $. >= 6' second"))
  sandbox.recordTurn('move', [
    () => sandbox.runShell('mkdir src; cp second src/third'),
    () => sandbox.runShell('rm second'),
  ])
  const expected = sandbox.readFile('src/third').replace('agent', 'line 2')
  for (const paths of [['first'], ['src/third'], ['src']])
    assert.deepEqual(listChangedPaths(sandbox.runJson('revert', '3', '--dry-run', '--', ...paths)), ['src/third'])
  assert.match(sandbox.runSuccessfully('revert', '3', '-y'), /first has been renamed to src\/third/)
  assert.deepEqual([sandbox.readFile('src/third'), sandbox.hasPath('first')], [expected, false])
})

test('an identical file that was created long after a deletion is not a rename', (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('create', () => sandbox.writeFile('a/LICENSE', LINES))
  sandbox.runShell('rm -r a')
  sandbox.recordTurn('create another', () => sandbox.writeFile('b/LICENSE', LINES))
  assert.deepEqual(sandbox.runJson('revert', '2', '-y').changes, [])
})

test('reverting a rename moves the later edits back to the old name', (t) => {
  const sandbox = createSandbox(t, { 'old/file': LINES })
  sandbox.recordTurn('move', () => sandbox.runShell("mv old new; perl -pi -e 's/line 2$/agent/' new/file"))
  replaceLine(sandbox, 'new/file', 18, 'mine')
  assert.ok(listChangedPaths(sandbox.runJson('revert', '1', '--dry-run', '--', 'new/file')).includes('old/file'))
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.deepEqual([sandbox.readFile('old/file'), sandbox.hasPath('new')], [LINES.replace('line 18', 'mine'), false])
})

test("a later line ending conversion and another turn's changelog line don't conflict", (t) => {
  const sandbox = createSandbox(t, { 'CHANGELOG.md': '# Changes\n', file: LINES })
  sandbox.recordTurn('first', () =>
    sandbox.runShell("echo one | tee -a CHANGELOG.md new; perl -pi -e 's/line 2$/agent/' file"),
  )
  sandbox.recordTurn('second', () => sandbox.runShell('echo two >> CHANGELOG.md'))
  for (const name of ['file', 'new']) sandbox.writeFile(name, sandbox.readFile(name).replaceAll('\n', '\r\n'))
  sandbox.runSuccessfully('revert', '2', '-y')
  assert.deepEqual(
    [sandbox.readFile('CHANGELOG.md'), sandbox.readFile('file'), sandbox.hasPath('new')],
    ['# Changes\ntwo\n', generateNumberedLines(20, '\r\n'), false],
  )
})

function createConflicts(t) {
  const sandbox = createSandbox(t, { text: LINES, binary: '\0one', clean: 'one' })
  sandbox.recordTurn('edit', () => {
    sandbox.writeFiles({ binary: '\0two', clean: 'two' })
    for (const number of [3, 15]) replaceLine(sandbox, 'text', number, `agent ${number}`)
  })
  sandbox.writeFiles({ binary: '\0three', text: sandbox.readFile('text').replace('agent 3', 'mine \x1b[2J') })
  return sandbox
}

test('a conflict shows its hunk, escaped', (t) => {
  const sandbox = createConflicts(t)
  const { stderr } = sandbox.runRewind(['revert', '1', '-y'])
  assert.ok(
    stderr.includes('text:3\n  <<<<<<< current\n  mine \\x1b[2J\n  =======\n  line 3\n  >>>>>>> reverted\n'),
    stderr,
  )
  assert.match(stderr, /revert \w{8} --skip-conflicts`.*revert \w{8} --merge`/)
})

for (const command of [['revert'], ['restore', '--keep-mine']]) {
  test(`${command.join(' ')} skips or marks conflicts on request, and exits 3`, (t) => {
    const sandbox = createConflicts(t)
    const before = sandbox.takeSnapshot()
    const marked = LINES.replace('line 3', '<<<<<<< current\nmine \x1b[2J\n=======\nline 3\n>>>>>>> reverted')
    for (const [flag, expectedText] of [
      ['--skip-conflicts', sandbox.readFile('text')],
      ['--merge', marked],
    ]) {
      const { status, left } = sandbox.runJson(...command, '1', flag, '-y')
      assert.deepEqual(
        [status, left.map(({ path, reason }) => `${path} ${reason}`)],
        [3, ['binary conflict', 'text conflict']],
      )
      assert.deepEqual(['text', 'binary', 'clean'].map(sandbox.readFile, sandbox), [expectedText, '\0three', 'one'])
      sandbox.runSuccessfully('undo', '-y')
      assert.deepEqual(sandbox.takeSnapshot(), before)
    }
  })
}

test('a skipped conflict in a renamed file loses neither name', (t) => {
  const sandbox = createSandbox(t, { 'dir/old': LINES })
  sandbox.recordTurn('move', () => sandbox.runShell('mv dir/old new'))
  replaceLine(sandbox, 'new', 18, 'mine')
  sandbox.runShell('rmdir dir; echo file > dir')
  const before = sandbox.takeSnapshot()
  assert.equal(sandbox.runJson('revert', '1', '--skip-conflicts', '-y').status, 3)
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

for (const currentName of ['.env', 'settings.txt']) {
  test(`no output shows the conflicting lines of .env, now named ${currentName}`, (t) => {
    const sandbox = createSandbox(t, { '.env': `KEY=secret-one\n${LINES}` })
    sandbox.recordTurn('rotate', () => sandbox.writeFile('.env', `KEY=secret-two\n${LINES}`))
    sandbox.runShell('rm .env')
    sandbox.writeFile(currentName, `KEY=secret-three\n${LINES}`)
    for (const flags of [[], ['--json'], ['--merge']]) {
      const { stdout, stderr } = sandbox.runRewind(['revert', '1', '--dry-run', ...flags])
      assert.match(stdout + stderr, /conflict/)
      assert.doesNotMatch(stdout + stderr, /secret-/)
    }
  })
}

test("a file that changed during a command that doesn't name it may be the user's", (t) => {
  const sandbox = createSandbox(t, { named: 'one', saved: 'one', deleted: 'one' })
  sandbox.runHook('UserPromptSubmit', { prompt: 'work' })
  for (const [command, script] of [
    ['cp saved named', 'echo two > named'],
    ['npm test', 'echo two > saved; rm deleted'],
  ]) {
    const call = { tool_name: 'Bash', tool_input: { command }, tool_use_id: command }
    sandbox.runHook('PreToolUse', call)
    sandbox.runShell(script)
    sandbox.runHook('PostToolUse', call)
  }
  const listMarkedRows = (...args) =>
    sandbox.runSuccessfully(...args, '--dry-run').match(/\w+ +turn 1: .*may be yours/g)
  assert.deepEqual(
    listMarkedRows('restore', '1', '--keep-mine').map((row) => row.replace(/ +/, ' ')),
    ['saved turn 1: changed while `npm test` ran; may be yours'],
  )
  assert.equal(listMarkedRows('restore', '1'), null)
})

test("a revert that only keeps a new repository doesn't claim that nothing differs", (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('clone', () => sandbox.runShell('git init -q nested; touch nested/file'))
  assert.match(sandbox.runSuccessfully('revert', '1', '--dry-run'), /is kept\nOnly the skipped paths differ/)
})

test('the API and chat revert several turns, and handle conflicts', async (t) => {
  const { sandbox, project } = await openTestProject(t, { text: 'one\n' })
  await recordApiTurn(project, 'first', () => sandbox.writeFiles({ text: 'two\n', a: 'x' }))
  await recordApiTurn(project, 'second', () => sandbox.writeFiles({ text: 'three\n', b: 'x' }))
  assert.deepEqual(listChangedPaths(await project.planRevert([2, '1.1'])), ['a', 'b', 'text'])
  const { hunks } = await assertRejectsWithCode(project.planRevert(2), 'CONFLICT')
  assert.deepEqual(hunks, [{ path: 'text', line: 1, current: ['three'], reverted: ['one'] }])
  assert.deepEqual(listChangedPaths(await project.planRevert(2, { skipConflicts: true })), ['a'])
  await assertRejectsWithCode(project.planRevert(2, { skipConflicts: true, merge: true }), 'USAGE')
  await assertRejectsWithCode(project.planRevert([]), 'USAGE')
  assert.match(sendChatCommand(sandbox, 'revert 2'), /=======[^]*`\$rewind revert \w{8} --merge`/)
  assert.match(sendChatCommand(sandbox, 'revert 1 2 text'), /Revert turn 2, turn 1/)
  sendChatCommand(sandbox, 'yes')
  assert.deepEqual([sandbox.readFile('text'), sandbox.hasPath('a')], ['one\n', true])
})

test('a revert across a rename credits each turn, and matches a command against the old name', (t) => {
  const sandbox = createSandbox(t, { old: LINES })
  for (const script of ['echo added >> old', 'mv old new']) sandbox.runSuccessfully('run', '--', 'sh', '-c', script)
  assert.doesNotMatch(sandbox.runSuccessfully('revert', '2', '--dry-run'), /may be yours/)
  replaceLine(sandbox, 'new', 3, 'mine')
  assert.match(sandbox.runSuccessfully('revert', '1', '2', '--dry-run'), /new → old .*(turn 1.*turn 2|turn 2.*turn 1)/)
})

test('a revert edits the right one of several equal or similar files that were renamed together', (t) => {
  const sandbox = createSandbox(t, { 'x/a': LINES, 'x/own': 'x\n', 'y/a': LINES, 'y/own': 'y\n', m: LINES, n: LINES })
  sandbox.recordTurn('first', () => sandbox.runShell('echo added >> x/a; echo added >> m; echo other >> m'))
  sandbox.recordTurn('second', () => sandbox.runShell('echo added >> y/a; echo added >> n; touch y/empty'))
  sandbox.recordTurn('move directories', () => sandbox.runShell('mv x b; mv y c; mv b z'))
  sandbox.recordTurn('move one, delete one', () => sandbox.runShell('mv m p; rm n'))
  assert.deepEqual(sandbox.runJson('revert', '3', '-y').error.paths, ['n'])
  sandbox.runRewind(['revert', '3', '--skip-conflicts', '-y'])
  assert.deepEqual(
    ['c/a', 'z/a', 'p'].map((name) => sandbox.readFile(name).slice(LINES.length)),
    ['', 'added\n', 'added\nother\n'],
  )
  assert.equal(sandbox.hasPath('c/empty'), false)
  assert.equal(sandbox.runJson('blame', 'z/a').turns[0].label, 'first')
})

test('a plan that writes conflict markers does not call the file reverted', (t) => {
  const sandbox = createSandbox(t, { file: 'old\n' })
  sandbox.recordTurn('edit', () => sandbox.writeFile('file', 'agent\n'))
  sandbox.writeFile('file', 'mine\n')
  assert.match(sandbox.runRewind(['revert', '1', '--merge', '--dry-run']).stdout, /^file is edited\.$/m)
  assert.match(sandbox.runJson('restore', '--deleted').error.hint, /list --deleted/)
})
