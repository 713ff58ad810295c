// The picker, the pager, confirmation prompts and progress, in tmux, through the command that npm installs.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { after, test } from 'node:test'
import { Sandbox, snapshotDirectory } from '../support/sandbox.mjs'
import { installGlobally, Terminal } from '../support/terminal.mjs'

const installSandbox = new Sandbox()
const binDirectory = installGlobally(installSandbox)
after(() => installSandbox.removeDirectory())

const generatePrefixedLines = (count, prefix) =>
  Array.from({ length: count }, (_, index) => `${prefix} ${index}\n`).join('')

/** Three turns by two sessions, and a terminal in their project. */
function createFixture(t, size) {
  const sandbox = new Sandbox()
  sandbox.writeFiles({ 'a.txt': 'first draft\n', 'b.txt': 'bee\n', 'c.txt': 'sea\n' })
  sandbox.recordTurn('Edit the draft', () => sandbox.writeFile('a.txt', 'second draft\n'))
  sandbox.recordTurn(
    '日本語のメモを追加 🎉 and a tail that is much too long to fit',
    () => sandbox.writeFile('memo.md', 'メモ 🎉\n'),
    'session-b',
  )
  sandbox.recordTurn('Remove clutter', [() => sandbox.runShell('rm b.txt'), () => sandbox.runShell('rm c.txt')])
  const terminal = new Terminal(sandbox, binDirectory, size)
  t.after(() => {
    terminal.close()
    sandbox.removeDirectory()
  })
  return { sandbox, terminal, listFileNames: () => Object.keys(sandbox.takeSnapshot()).slice(1).sort() }
}

async function openPicker(t, size) {
  const fixture = createFixture(t, size)
  fixture.terminal.startCommand('rewind')
  await fixture.terminal.waitForText(/\+bee/)
  return fixture
}

/** Presses `key`, waits for a plan that matches, and confirms it. */
async function confirmPlan(terminal, key, pattern) {
  terminal.pressKeys(key)
  await terminal.waitForText(/y confirm/, pattern)
  terminal.pressKeys('y')
  assert.equal(await terminal.waitForExit(), 0)
}

async function assertTerminalRestored(terminal) {
  assert.equal(terminal.runTmux('display', '-p', '#{alternate_on} #{cursor_flag}'), '0 1\n')
  terminal.startCommand('stty -a')
  await terminal.waitForExit()
  assert.match(terminal.captureScreen(), /\sicanon[^]*\secho\s/)
}

test('Enter and y restore the newest turn; u and U undo and redo it', async (t) => {
  const { terminal, listFileNames } = await openPicker(t, { columns: 80, rows: 24 })
  await terminal.waitForText(/▌.*1 Remove clutter/, /codex +deleted 2/, /enter restore/, /m keep mine/)
  await confirmPlan(terminal, 'Enter', /Remove clutter/)
  assert.deepEqual(listFileNames(), ['a.txt', 'b.txt', 'c.txt', 'memo.md'])
  assert.match(terminal.captureScreen(), /rewind undo/)
  await assertTerminalRestored(terminal)
  for (const [key, fileCount] of [
    ['u', 2],
    ['U', 4],
  ]) {
    terminal.startCommand('rewind')
    await terminal.waitForText(/Turns in/)
    await confirmPlan(terminal, key, /b\.txt/)
    assert.equal(listFileNames().length, fileCount)
  }
})

test('browsing and cancelling write nothing', async (t) => {
  const { sandbox, terminal } = createFixture(t)
  sandbox.runSuccessfully('gc')
  const before = [sandbox.takeSnapshot(), snapshotDirectory(sandbox.rewindHome)]
  terminal.startCommand('rewind')
  await terminal.waitForText(/\+bee/)
  terminal.pressKeys('j', 'Down')
  await terminal.waitForText(/▌.*3 Edit the draft/, /\+first draft/)
  assert.match(terminal.captureScreen({ withColors: true }), /\[7m.{0,16}first/)
  terminal.pressKeys('y', 'Enter')
  await terminal.waitForText(/y confirm/)
  terminal.pressKeys('Escape')
  await terminal.waitForText(/Turns in/)
  terminal.pressKeys('Escape')
  assert.equal(await terminal.waitForExit(), 0)
  assert.deepEqual([sandbox.takeSnapshot(), snapshotDirectory(sandbox.rewindHome)], before)
  await assertTerminalRestored(terminal)
})

test('only the selected files are restored', async (t) => {
  const { terminal, listFileNames } = await openPicker(t)
  terminal.pressKeys('Tab', 'j', 'Space')
  await terminal.waitForText(/\[x\] add +c\.txt/, /1 of 2 files selected/)
  await confirmPlan(terminal, 'Enter', /\+sea/)
  assert.deepEqual(listFileNames(), ['a.txt', 'c.txt', 'memo.md'])
})

test('a turn expands into steps that can be restored', async (t) => {
  const { terminal, listFileNames } = await openPicker(t)
  terminal.pressKeys('Right', 'j', 'j')
  await terminal.waitForText(/▌.*1\.2 /)
  await confirmPlan(terminal, 'Enter', /\+sea/)
  assert.deepEqual(listFileNames(), ['a.txt', 'c.txt', 'memo.md'])
})

test("a turn's end follows its steps, and can be restored", async (t) => {
  const { sandbox, terminal } = createFixture(t)
  sandbox.runShell('rm memo.md')
  terminal.startCommand('rewind')
  await terminal.waitForText(/\+bee/)
  terminal.pressKeys('Right', 'j', 'j', 'j')
  await terminal.waitForText(/▌.*1\.end /)
  await confirmPlan(terminal, 'Enter', /end of turn 1/)
  assert.deepEqual([sandbox.hasPath('memo.md'), sandbox.hasPath('b.txt')], [true, false])
})

test('search matches prompts and paths, s filters by session, and r reverts', async (t) => {
  const { sandbox, terminal, listFileNames } = await openPicker(t)
  terminal.typeText('/MEMO.md')
  await terminal.waitForText(/▌.*2 日本語/)
  await terminal.waitForTextRemoved(/Remove clutter/)
  terminal.pressKeys('Escape')
  await terminal.waitForText(/Remove clutter/)
  terminal.pressKeys('g', 's')
  await terminal.waitForText(/this session only/, /Edit the draft/)
  await terminal.waitForTextRemoved(/日本語/)
  terminal.typeText('/edit')
  terminal.pressKeys('Enter')
  await confirmPlan(terminal, 'r', /\+first draft/)
  assert.deepEqual([sandbox.readFile('a.txt'), listFileNames()], ['first draft\n', ['a.txt', 'memo.md']])
})

test('the picker renders at any size, and wide characters keep the frame aligned', async (t) => {
  const { terminal } = await openPicker(t)
  const resizeWindow = (columns, rows) => terminal.runTmux('resize-window', '-x', String(columns), '-y', String(rows))
  for (const [columns, rows] of [
    [2, 2],
    [12, 5],
    [50, 20],
    [200, 60],
    [80, 24],
  ]) {
    resizeWindow(columns, rows)
    await terminal.waitForText(columns < 50 ? /\S/ : new RegExp(`^╭.{${columns - 2}}╮$`, 'm'))
  }
  const row = (await terminal.waitForText(/日本語.*…/)).split('\n').find((line) => line.includes('日本語'))
  assert.equal(row.replace(/[\u3040-\u9fff]|🎉/gu, '..').length, 80)
  terminal.pressKeys('q')
  assert.equal(await terminal.waitForExit(), 0)
})

test('a 50,000-line diff scrolls, and the picker still handles keys', async (t) => {
  const { sandbox, terminal } = createFixture(t)
  sandbox.writeFile('big', generatePrefixedLines(25_000, 'old'))
  sandbox.recordTurn('Rewrite it all', () => sandbox.writeFile('big', generatePrefixedLines(25_000, 'new')))
  terminal.startCommand('rewind')
  await terminal.waitForText(/of 5000\d/)
  terminal.pressKeys('j', 'k', 'Enter')
  await terminal.waitForText(/y confirm/, /of 500\d\d/)
  terminal.pressKeys('G')
  await terminal.waitForText(/\+old 24999/)
  terminal.pressKeys('C-c')
  assert.equal(await terminal.waitForExit(), 0)
})

for (const signal of ['SIGTERM', 'SIGHUP']) {
  test(`the terminal is restored on Ctrl-Z and on ${signal}`, async (t) => {
    const { sandbox, terminal } = createFixture(t)
    terminal.startCommand("sh -c 'echo $$ > ../pid; exec rewind'")
    await terminal.waitForText(/\+bee/)
    terminal.pressKeys('C-z')
    await terminal.waitForText(/Stopped/)
    await assertTerminalRestored(terminal)
    terminal.startCommand('fg')
    await terminal.waitForText(/\+bee/)
    process.kill(Number(sandbox.readFile('../pid')), signal)
    await terminal.waitForExit()
    await assertTerminalRestored(terminal)
  })
}

test('the confirmation prompt defaults to no, and is repeated when the plan has changed', async (t) => {
  const { sandbox, terminal, listFileNames } = createFixture(t, { rows: 60 })
  terminal.startCommand('rewind restore 1')
  await terminal.waitForText(/Restore\? \[y\/N\]/)
  terminal.pressKeys('Enter')
  assert.equal(await terminal.waitForExit(), 2)
  terminal.startCommand('rewind restore 1')
  await terminal.waitForText(/Restore\? \[y\/N\]\s*$/)
  sandbox.recordTurn('A newer turn', () => sandbox.writeFile('late.txt', 'late\n'))
  terminal.pressKeys('y', 'Enter')
  await terminal.waitForText(/new plan[^]*Remove clutter[^]*delete +late\.txt[^]*\[y\/N\]/)
  assert.deepEqual(listFileNames(), ['a.txt', 'late.txt', 'memo.md'])
  terminal.pressKeys('y', 'Enter')
  assert.equal(await terminal.waitForExit(), 0)
  assert.deepEqual(listFileNames(), ['a.txt', 'b.txt', 'c.txt', 'memo.md'])
})

test('long output is paged, and the confirmation prompt follows the pager', async (t) => {
  const { sandbox, terminal } = createFixture(t)
  sandbox.recordTurn('Add a lot', () => sandbox.writeFile('big', generatePrefixedLines(500, 'line')))
  terminal.startCommand('rewind restore 1')
  await terminal.waitForText(/Add a lot/, /q when done/)
  terminal.pressKeys('q')
  await terminal.waitForText(/Restore\? \[y\/N\]/)
  terminal.pressKeys('n', 'Enter')
  assert.equal(await terminal.waitForExit(), 2)
  for (const line of ['PAGER=missing rewind diff', 'REWIND_PAGER= rewind diff', 'rewind diff --no-pager']) {
    terminal.startCommand(line)
    assert.equal(await terminal.waitForExit(), 0)
    assert.match(terminal.captureScreen(), /-line 499/)
  }
})

test('lists fit the width, in colour unless NO_COLOR is set', async (t) => {
  const { terminal } = createFixture(t, { columns: 60 })
  for (const [setting, expectColor] of [
    ['', true],
    ['NO_COLOR=1', false],
  ]) {
    terminal.startCommand(`${setting} rewind list`)
    await terminal.waitForExit()
    assert.match(terminal.captureScreen(), /^2 .*codex:session-b {2}日本語.*…\n +added 1: memo.md/m)
    assert.equal(terminal.captureScreen({ withColors: true }).includes('\x1b[3'), expectColor)
  }
})

test('run passes the terminal to the command, which receives Ctrl-C once', async (t) => {
  const { sandbox, terminal } = createFixture(t)
  const script = "let n = 0; process.on('SIGINT', () => n++ || setTimeout(() => process.exit(10 + n), 300))"
  sandbox.writeFile(
    '../wait.js',
    `${script}\nconsole.log('terminal', process.stdin.isTTY, process.stdout.isTTY)\nsetInterval(() => {}, 1000)`,
  )
  terminal.startCommand('rewind run -- node ../wait.js')
  await terminal.waitForText(/terminal true true/)
  terminal.pressKeys('C-c')
  assert.equal(await terminal.waitForExit(), 11)
})

test('a slow operation shows progress, and Ctrl-C cancels it', async (t) => {
  const { sandbox, terminal } = createFixture(t)
  const before = sandbox.takeSnapshot()
  const lockScript = 'open LOCK, "<", $ARGV[0] or die; flock LOCK, 2; syswrite STDOUT, "held"; sleep'
  const lockProcess = spawn('perl', ['-e', lockScript, `${sandbox.store}/lock`])
  t.after(() => lockProcess.kill())
  await once(lockProcess.stdout, 'data')
  terminal.startCommand('rewind restore 1 -y')
  await terminal.waitForText(/Waiting for another rewind/)
  terminal.pressKeys('C-c')
  assert.equal(await terminal.waitForExit(), 1)
  assert.match(terminal.captureScreen(), /Cancelled/)
  assert.doesNotMatch(terminal.captureScreen(), /Waiting|Stopping/)
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test(
  'zsh completes an option after a selector',
  { skip: spawnSync('zsh', ['--version']).error && 'needs zsh' },
  async (t) => {
    const { sandbox, terminal } = createFixture(t)
    sandbox.writeFile(
      '../home/.zshrc',
      "autoload compinit; compinit -Du; source <(rewind completions zsh); PS1='ready '",
    )
    terminal.startCommand('zsh -d')
    await terminal.waitForText(/ready/)
    terminal.typeText('rewind restore 1 --k')
    terminal.pressKeys('Tab')
    await terminal.waitForText(/--keep-mine/)
  },
)

test('fish completes the names of hosts', { skip: spawnSync('fish', ['--version']).error && 'needs fish' }, (t) => {
  const { sandbox } = createFixture(t)
  sandbox.writeFile('../completions.fish', sandbox.runSuccessfully('completions', 'fish'))
  const completions = sandbox.runProgram([
    'fish',
    '--no-config',
    '-c',
    "source ../completions.fish; complete -C 'rewind install c'",
  ])
  assert.equal(completions.stdout, 'claude\ncodex\ncopilot\ncursor\n')
})
