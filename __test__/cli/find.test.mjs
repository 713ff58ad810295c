// Finding a file or a change without knowing the turn.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { sendChatCommand } from '../hooks/chat-session.mjs'
import { generateNumberedLines, getLabels, listChangedPaths, MIB } from '../support/data.mjs'
import { CART_SOURCE, recordLongHistory, SESSIONS } from '../support/long-history.mjs'
import { createSandbox } from '../support/sandbox.mjs'
import { createStoreSandbox, flipBit } from '../support/store.mjs'
import { createSessionFixture } from '../support/tool-calls.mjs'

const listNumbers = (sandbox, ...args) => sandbox.runJson('list', ...args).checkpoints.map((row) => row.number)
const listDeletedPaths = (sandbox, ...args) =>
  sandbox.runJson('list', '--deleted', ...args).deleted.map((row) => row.path)

test('a history of 30 turns, two sessions and manual edits', async (t) => {
  const sandbox = createStoreSandbox(t)
  recordLongHistory(sandbox)

  await t.test('list shows what each turn did, its session, and the rows between turns', () => {
    const text = sandbox.runSuccessfully('list')
    assert.match(text, /^ 1 .* codex:019a3f2c-c +WHAT DID YOU DO\?\? +no changes$/m)
    assert.match(text, /^10 .* codex:019a3f2c-5 +rename the module +renamed 1: shop\/basket.py$/m)
    assert.match(text, /^ 7 .*\n - .* git +Commit \w{7}: Finish the basket\n 8 /m)
    assert.match(
      text,
      /^22 .*\n - .* yesterday \d\d:\d\d +you +Changes between turns +deleted 1: scratch\/plan.md\n23 /m,
    )
    assert.deepEqual(sandbox.runJson('list', '-n', '3').events, [])
  })

  await t.test('list --deleted names the selector that has the file', () => {
    const [renamed, deleted] = sandbox.runJson('list', '--deleted').deleted
    assert.deepEqual([renamed.path, renamed.renamedTo, renamed.turn.number], ['shop/cart.py', 'shop/basket.py', 10])
    assert.deepEqual([deleted.path, deleted.author, deleted.turn], ['scratch/plan.md', 'user', null])
    assert.equal(sandbox.runSuccessfully('show', `${deleted.selector}:${deleted.path}`), 'the plan\n')
    assert.deepEqual(listDeletedPaths(sandbox, '--grep', 'PLAN'), ['scratch/plan.md'])
    assert.deepEqual(listDeletedPaths(sandbox, '--since', '2h'), ['shop/cart.py'])
    assert.deepEqual(listDeletedPaths(sandbox, '--session', SESSIONS.docs), [])
  })

  await t.test('filters select by content, prompt, path and time', () => {
    assert.deepEqual(listNumbers(sandbox, '-S', 'apply_discount'), [20])
    assert.deepEqual(listNumbers(sandbox, '-S', 'LINE 7'), [], 'a rename neither adds nor removes text')
    assert.deepEqual(listNumbers(sandbox, '-S', 'apply_discount', '--', 'guide.md'), [])
    assert.deepEqual(listNumbers(sandbox, '--grep', 'SIMPLIFY'), [20])
    assert.deepEqual(listNumbers(sandbox, '--grep', 'basket'), [6, 10])
    assert.deepEqual(listNumbers(sandbox, '--grep', 'footer', '--', 'shop'), [6])
    assert.equal(sandbox.runJson('list', '--since', '2h').total, 15)
    assert.equal(sandbox.runJson('list', '--since', 'yesterday').total, 30)
    assert.match(sandbox.runSuccessfully('list', '-S', 'a manual line'), /^- .* you +Changes between turns +edited 1/)
    assert.match(sandbox.runSuccessfully('list', '--', 'scratch/plan.md'), /Changes between turns +deleted 1/)
  })

  await t.test('list -- PATH and blame follow a rename', () => {
    for (const name of ['shop/basket.py', 'shop/cart.py'])
      assert.deepEqual(listNumbers(sandbox, '--', name), [6, 10, 20])
    const { lines, turns } = sandbox.runJson('blame', 'shop/basket.py')
    assert.deepEqual(getLabels(turns), ['add a footer'])
    assert.deepEqual([lines[0].author, lines.at(-1).author], [null, 'command'])
  })

  await t.test("a session's diff has its own changes only", () => {
    const { sessions } = sandbox.runJson('sessions')
    assert.deepEqual(
      sessions.map(({ id, turns, firstPrompt }) => [id, turns, firstPrompt]),
      [SESSIONS.docs, SESSIONS.cart].map((id) => [id, 15, 'yes']),
    )
    const { patch, turns, changes } = sandbox.runJson('show', '--session', sessions[0].selector)
    assert.deepEqual([turns.length, listChangedPaths({ changes })], [15, ['guide.md', 'guide.md']])
    assert.match(patch, /^\+turn 29$[^]*^\+turn 3$/m)
    assert.doesNotMatch(patch, /^\+a manual line/m)
    assert.equal(sandbox.runSuccessfully('diff', '--session', SESSIONS.docs), patch)
    const text = sandbox.runSuccessfully('show', '--session', SESSIONS.cart, '--stat')
    assert.match(text, /simplify the totals[^]*shop\/cart.py → shop\/basket.py/)
  })

  await t.test('diff A..B is the patch from one checkpoint to the other', () => {
    sandbox.runSuccessfully('export', '21', '../older')
    sandbox.runSuccessfully('export', '6.end', '../newer')
    sandbox.runShell('git apply; diff -r . ../newer', {
      cwd: path.join(sandbox.base, 'older'),
      input: sandbox.runSuccessfully('diff', '21..6.end'),
    })
    assert.deepEqual(listChangedPaths(sandbox.runJson('diff', '4..', '--', 'shop')), ['shop/tax.py'])
    assert.match(sandbox.runJson('diff', '19', '13').error.hint, /`rewind diff 19\.\.13`/)
  })

  await t.test('undo with nothing to undo names the last turn that changed files', () => {
    assert.match(sandbox.runJson('undo', '-y').error.hint, /`rewind restore 2`/)
  })

  await t.test('chat commands search too', () => {
    assert.match(sendChatCommand(sandbox, 'list --deleted'), /scratch\/plan.md +by you/)
    assert.match(sendChatCommand(sandbox, 'sessions'), /15 turns/)
    assert.match(sendChatCommand(sandbox, 'list -S apply_discount'), /^20 .*simplify/m)
    assert.match(sendChatCommand(sandbox, 'diff 20..20.end'), /^-apply_discount/m)
    assert.match(sendChatCommand(sandbox, 'show --session --stat', { session_id: SESSIONS.docs }), /guide.md/)
  })
})

test('in that history, each recovery takes one command', (t) => {
  const sandbox = createStoreSandbox(t)
  recordLongHistory(sandbox)
  assert.match(sandbox.runSuccessfully('list', '--', 'plan.md'), /Did you mean scratch\/plan.md\?/)
  sandbox.runSuccessfully('restore', '-y', '--', 'scratch/plan.md')
  assert.equal(sandbox.readFile('scratch/plan.md'), 'the plan\n')

  const [turn, ...otherTurns] = sandbox.runJson('list', '-S', 'apply_discount').checkpoints
  assert.deepEqual([turn.label, otherTurns], ['simplify the totals', []])

  const before = sandbox.takeSnapshot()
  sandbox.runSuccessfully('revert', String(turn.number), '-y')
  const expectedEntry = `file 644 ${CART_SOURCE}footer()\n`
  assert.deepEqual(sandbox.takeSnapshot(), { ...before, 'shop/basket.py': expectedEntry })

  const text = sandbox.runSuccessfully('show', '--session', SESSIONS.cart)
  assert.match(text, /simplify the totals[^]*^-apply_discount[^]*^\+turn 30$/m)
  assert.doesNotMatch(text, /guide.md|plan.md/)
})

test('no plan, conflict or query shows a secret that was moved, copied and edited', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': '*.bak\n', 'a.txt': 'a\n', 'old.txt': 'old\n' })
  for (const script of [
    'cp a.txt a.bak; echo b >> a.txt',
    'cp a.bak a.txt; rm a.bak',
    'echo KEY=hunter2 > .env; seq 20 >> .env; echo c >> a.txt',
    'mv .env notes.txt',
    'echo NEXT=hunter2 >> notes.txt',
    'mkdir docs; cp notes.txt docs/copy.txt; cp notes.txt old.txt',
    'mv notes.txt last.txt',
    'for name in docs/copy.txt old.txt last.txt; do echo LAST=hunter2 >> $name; done; echo visible >> a.txt',
  ]) {
    sandbox.recordTurn('yes', () => sandbox.runShell(script))
  }
  sandbox.runShell('perl -pi -e s/NEXT/OTHER/ last.txt')
  const runCommand = (...args) => {
    const { stdout, stderr, status } = sandbox.runRewind(args)
    assert.notEqual(status, 2, stderr)
    return stdout + stderr
  }
  for (const args of [
    'diff 6',
    'diff 1',
    'diff 6..1',
    'show 1',
    'show 3',
    'blame docs/copy.txt',
    'restore --dry-run -- old.txt',
    'revert 2 --dry-run',
    'revert 4 --dry-run',
    'revert 4 --merge --dry-run',
    'restore 6 -y',
    'undo -y',
  ]) {
    assert.doesNotMatch(runCommand(...args.split(' ')), /hunter2/, args)
  }
  assert.deepEqual(listNumbers(sandbox, '-S', 'hunter2'), [])
  assert.match(runCommand('diff', '1', '--show-ignored'), /hunter2/)
  assert.match(runCommand('diff', '1'), /visible/)
})

test('a search never matches the contents of a sensitive file, under any of its names', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'private/\n', 'a.txt': 'a\n' })
  const secrets = `${generateNumberedLines(5)}KEY=hunter2\n`
  sandbox.recordTurn('write', () => sandbox.writeFiles({ '.env': secrets, 'private/a': 'hunter2 too\n' }))
  sandbox.recordTurn('copy', () => sandbox.runShell('cp .env copy.txt'))
  sandbox.recordTurn('remove', () => sandbox.runShell('rm -r private copy.txt'))
  sandbox.recordTurn('move', () => sandbox.runShell('mv .env first.txt'))
  sandbox.recordTurn('move again', () => sandbox.runShell('mv first.txt notes.txt'))
  sandbox.recordTurn('append', () => sandbox.runShell('echo OLD=hunter2 >> notes.txt'))
  for (const args of [[], ['--all'], ['--deleted'], ['--json']]) {
    const [right, wrong] = ['hunter2', 'hunter3'].map((text) => sandbox.runSuccessfully('list', '-S', text, ...args))
    assert.equal(right, wrong)
  }
  assert.deepEqual(listNumbers(sandbox, '-S', 'hunter2', '--show-ignored'), [1, 4, 5, 6])
  for (const args of [
    ['diff', '6..'],
    ['diff', '6..1'],
    ['diff', '1..', 'notes.txt'],
    ['diff', '--session', 'session-a'],
    ['show', '--session', 'session-a'],
    ['show', '1', 'notes.txt'],
    ['blame', 'notes.txt'],
  ]) {
    assert.doesNotMatch(sandbox.runSuccessfully(...args), /hunter2/, args.join(' '))
  }
})

test('--grep ignores what a stored prompt had before redaction', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n' })
  sandbox.recordTurn('use password=hunter2', () => {})
  assert.deepEqual([listNumbers(sandbox, '--grep', 'hunter2'), listNumbers(sandbox, '--grep', 'password')], [[], [1]])
})

test('a rename in two steps is followed, and blame keeps the authors of its lines', (t) => {
  const sandbox = createSandbox(t)
  sandbox.recordTurn('write', () => sandbox.writeFile('old.txt', generateNumberedLines(8)))
  sandbox.recordTurn('move', [
    () => sandbox.writeFile('new.txt', generateNumberedLines(9)),
    () => sandbox.runShell('rm old.txt'),
  ])
  sandbox.recordTurn('reuse the name', () => sandbox.writeFile('old.txt', 'unrelated\n'))
  const { lines, turns } = sandbox.runJson('blame', 'new.txt')
  assert.deepEqual(
    lines.map((line) => turns[line.turn].label),
    [...Array(8).fill('write'), 'move'],
  )
  assert.deepEqual(listNumbers(sandbox, '--', 'new.txt'), [2, 3])
  assert.deepEqual(listDeletedPaths(sandbox), [])
})

test('reverts and changes with an unsure author have their own text', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n', 'b.txt': 'b\n' })
  sandbox.recordTurn('edit', () => sandbox.writeFile('a.txt', 'new\n'))
  sandbox.runSuccessfully('revert', '1', '-y')
  const removeFile = () => sandbox.runShell('rm b.txt')
  sandbox.recordTurn('outer', () => sandbox.recordTurn('inner', removeFile, 'session-b'))
  const text = sandbox.runSuccessfully('list')
  assert.match(
    text,
    /inner +possibly deleted 1: b.txt\n.*outer +possibly deleted 1: b.txt\n- .* rewind +Revert .*edited 1: a.txt\n3 /,
  )
  assert.match(sandbox.runSuccessfully('list', '--deleted'), /b.txt +by an unknown author/)
})

test("an edit's step is named by its path, and show takes paths", (t) => {
  const sandbox = createSandbox(t, { 'shop/cart.py': 'a\n', 'other.txt': 'a\n' })
  const command = '*** Begin Patch\n*** Update File: shop/cart.py\n@@\n-a\n+b\n*** End Patch'
  const call = { tool_name: 'apply_patch', tool_input: { command }, tool_use_id: 'edit' }
  sandbox.runHook('UserPromptSubmit', { prompt: 'edit' })
  sandbox.runHook('PreToolUse', call)
  sandbox.writeFiles({ 'shop/cart.py': 'b\n', 'other.txt': 'b\n' })
  sandbox.runHook('PostToolUse', call)
  assert.match(sandbox.runSuccessfully('list', '--all'), /1\.1 .* Edit shop\/cart.py +edited 1/)
  const { stat } = sandbox.runJson('show', '1', '--stat', '--', 'shop')
  assert.deepEqual(
    stat.map((row) => [row.path, row.insertions, row.deletions]),
    [['shop/cart.py', 1, 1]],
  )
  assert.match(sandbox.runSuccessfully('show', '1', '--', 'missing'), /changed none of those paths/)
})

test('deleted bulk data is listed, and can be restored by its selector', (t) => {
  const sandbox = createStoreSandbox(t, { '.gitignore': 'data/\n', 'large.bin': Buffer.alloc(17 * MIB, 'x') })
  sandbox.writeFiles({ 'data/0': 'row\n', 'node_modules/a.js': 'a\n' })
  for (let index = 1; index <= 10_001; index++)
    fs.linkSync(sandbox.resolvePath('data/0'), sandbox.resolvePath(`data/${index}`))
  sandbox.runSuccessfully('save')
  sandbox.runSuccessfully('run', '--', 'rm', '-r', 'large.bin', 'data/7', 'node_modules')
  assert.match(sandbox.runSuccessfully('list'), /deleted 3: data\/7, large.bin, node_modules\//)
  assert.match(sandbox.runSuccessfully('show'), /In large ignored directories[^]*data\/7/)
  const { deleted } = sandbox.runJson('list', '--deleted')
  assert.deepEqual(deleted.map((row) => row.path).sort(), ['data/7', 'large.bin'])
  for (const row of deleted) sandbox.runSuccessfully('restore', row.selector, '-y', '--', row.path)
  assert.deepEqual([sandbox.readFile('data/7'), listDeletedPaths(sandbox)], ['row\n', []])
})

test('a turn that only deleted a file outside the project is not shown as unchanged', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n', '../home/notes.md': 'notes\n' })
  const call = { tool_name: 'Bash', tool_input: { command: 'rm ~/notes.md' }, tool_use_id: 'remove' }
  sandbox.runHook('UserPromptSubmit', { prompt: 'tidy' })
  sandbox.runHook('PreToolUse', call)
  sandbox.runShell('rm ../home/notes.md')
  sandbox.runHook('PostToolUse', call)
  assert.match(sandbox.runSuccessfully('list'), /tidy +deleted 1 outside the project: \S+notes.md/)
  assert.doesNotMatch(sandbox.runSuccessfully('show'), /changed no files/)
  assert.equal(sandbox.runJson('show').externalChanges[0].path, path.join(sandbox.home, 'notes.md'))
})

test('list --deleted has the paths outside the project that --external brings back', (t) => {
  const homeFiles = { 'notes.md': 'notes\n', 'photos/a.jpg': 'a\n', 'photos/b.jpg': 'b\n', 'edited.txt': 'old\n' }
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, homeFiles)
  session.runTurn('rm ~/notes.md; echo new > ~/edited.txt')
  session.runTurn('rm a.txt')
  session.runTurn('rm -r ~/photos')
  const [photos, notes, photo] = ['photos', 'notes.md', 'photos/b.jpg'].map(resolveHomePath)
  const { deleted } = sandbox.runJson('list', '--deleted')
  assert.deepEqual(
    deleted.map((row) => [row.path, row.isExternal, row.isDirectory, row.turn.number]),
    [
      [photos, true, true, 1],
      ['a.txt', false, false, 2],
      [notes, true, false, 3],
    ],
  )
  assert.match(sandbox.runSuccessfully('list', '--deleted'), /photos\/ +by turn 1[^]*--external/)
  assert.match(sandbox.runSuccessfully('list'), /overwrote 1 and deleted 1 outside the project/)
  assert.deepEqual(listDeletedPaths(sandbox, '--grep', 'B.JPG'), [photo])
  assert.deepEqual(listDeletedPaths(sandbox, '--', notes), [notes])
  assert.deepEqual(listDeletedPaths(sandbox, '--', 'a.txt'), ['a.txt'])
  assert.deepEqual(listDeletedPaths(sandbox, '-n', '1'), [photos])
  assert.deepEqual(listDeletedPaths(sandbox, '--since', '2999-01-01'), [])
  for (const row of deleted) sandbox.runSuccessfully('restore', row.selector, '--external', '-y', '--', row.path)
  assert.deepEqual([fs.readFileSync(photo, 'utf8'), listDeletedPaths(sandbox)], ['b\n', []])
})

test('a search for text omits the counts of a restore, which other filters keep', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n' })
  sandbox.recordTurn('edit', () => sandbox.writeFile('a.txt', 'needle\n'))
  const getCounts = (...args) =>
    sandbox.runJson('list', ...args).checkpoints.map((row) => [row.changed, row.summary, row.ownChanges.edited])
  for (const args of [['--grep=edit'], ['-Sneedle']]) assert.deepEqual(getCounts(...args), [[0, '', 1]])
  assert.deepEqual(getCounts('a.txt'), [[1, 'a.txt is reverted', 1]])
})

test("the change index never alters a result, and forget erases a file's hash from it", (t) => {
  const sandbox = createStoreSandbox(t, { 'private-name.txt': 'a\n' })
  const blobId = Buffer.from(sandbox.runGit('hash-object', 'private-name.txt').trim(), 'hex')
  sandbox.recordTurn('remove', () => sandbox.runShell('rm private-name.txt'))
  const steps = Array.from({ length: 70 }, (_, index) => () => sandbox.writeFile(`src/${index % 9}`, `${index}\n`))
  sandbox.recordTurn('edit', steps)
  const runQueries = () =>
    [['--deleted'], ['--all', '-n', '99'], ['--', 'src/1']].map((args) => sandbox.runJson('list', ...args))
  sandbox.runSuccessfully('gc')
  const [indexPath, indexedResults] = [path.join(sandbox.store, 'change-index'), runQueries()]
  flipBit(sandbox, indexPath, (bytes) => bytes.indexOf('private-name'))
  assert.deepEqual(runQueries(), indexedResults)
  sandbox.runSuccessfully('gc')
  assert.ok(fs.readFileSync(indexPath).includes(blobId))
  sandbox.runSuccessfully('forget', 'private-name.txt', '-y')
  assert.ok(!fs.readFileSync(indexPath).includes(blobId))
  assert.deepEqual(listDeletedPaths(sandbox), [])
})

test('projects works from any directory, and a directory above projects names them', (t) => {
  const sandbox = createSandbox(t, { 'one/a.txt': 'a\n', 'two/a.txt': 'a\n' })
  for (const name of ['one', 'two']) sandbox.runSuccessfully('-C', name, 'save', '-m', `in ${name}`)
  sandbox.runShell('rm -r one')
  const { projects } = sandbox.runJson('-C', sandbox.home, 'projects')
  assert.deepEqual(
    projects.map(({ root, exists, bytes, lastTurn }) => [root, exists, bytes > 0, lastTurn.label]),
    [
      [sandbox.resolvePath('two'), true, true, 'in two'],
      [sandbox.resolvePath('one'), false, true, 'in one'],
    ],
  )
  assert.match(sandbox.runSuccessfully('projects'), /one \(missing\) .* 1 turn +last just now: in one/)
  const text = sandbox.runSuccessfully('list')
  assert.match(text, /projects below it do: one, two\./)
  assert.doesNotMatch(text, /install/)
})

test('invalid search arguments name the cause and the next step', (t) => {
  const sandbox = createSandbox(t, { 'a.txt': 'a\n' })
  sandbox.runSuccessfully('save', '-m', 'v1..v2')
  for (const [args, code, pattern] of [
    [['list', '--since', 'soon'], 'USAGE', /"soon" isn't a duration.*2h/],
    [['list', '-S', ''], 'USAGE', /is empty/],
    [['diff', '1..9'], 'NOT_FOUND', /"9"/],
    [['diff', '1..', '--keep-mine'], 'USAGE', /--session/],
    [['show', '--session', 'unknown'], 'NOT_FOUND', /rewind sessions/],
  ]) {
    const { error } = sandbox.runJson(...args)
    assert.equal(error.code, code)
    assert.match(`${error.message} ${error.hint}`, pattern)
  }
  assert.equal(sandbox.runJson('diff', 'v1..v2').target.label, 'v1..v2')
})
