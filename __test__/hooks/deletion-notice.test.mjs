// The notice at the end of a turn that deleted many files, or one that only rewind has.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { generateNumberedLines } from '../support/data.mjs'
import { createSandbox } from '../support/sandbox.mjs'

function createRepository(t) {
  const files = Array.from({ length: 12 }, (_, index) => [`src/${index}`, `file ${index}\n`])
  const sandbox = createSandbox(t, Object.fromEntries(files))
  sandbox.runShell('git init -q; git add .')
  sandbox.runGit('commit', '-qm', 'first')
  sandbox.writeFiles({ 'notes.md': generateNumberedLines(9), 'node_modules/a': 'x' })
  return sandbox
}

/** Returns the message of the turn's end, if any. */
function runTurn(sandbox, script, { beforeEnd = () => {} } = {}) {
  const call = { tool_name: 'Bash', tool_input: { command: 'make' }, tool_use_id: script }
  sandbox.runHook('UserPromptSubmit', { prompt: 'work' })
  sandbox.runHook('PreToolUse', call)
  sandbox.runShell(script)
  sandbox.runHook('PostToolUse', call)
  beforeEnd()
  return sandbox.runHook('Stop')?.systemMessage
}

for (const [script, expected] of [
  ['rm -r src', '12 files'],
  ['rm notes.md', "notes.md, which Git can't give back"],
  ['rm src/1 notes.md', "2 files, including notes.md, which Git can't give back"],
  ['rm -rf .git', ".git/, which Git can't give back"],
]) {
  test(`\`${script}\` is reported once, with a command that restores the files`, (t) => {
    const sandbox = createRepository(t)
    const message = runTurn(sandbox, script)
    const [, subject, command] = message.match(/^rewind: this turn deleted (.*)\. `rewind (.*)` restores (it|them)\.$/)
    assert.equal(subject, expected)
    assert.equal(sandbox.runHook('SessionEnd'), null)
    sandbox.runSuccessfully(...command.split(' '), '-y')
    assert.equal(sandbox.runGit('status', '--short'), '?? node_modules/\n?? notes.md\n')
  })
}

test('ordinary turns are silent', (t) => {
  const sandbox = createRepository(t)
  for (const script of [
    'echo edit >> src/0; echo scratch > scratch',
    'rm scratch',
    'git rm -q src/1 src/2',
    'mv src lib; echo edit >> notes.md; mv notes.md todo.md',
    'rm -r node_modules',
  ])
    assert.equal(runTurn(sandbox, script), undefined, script)
  assert.equal(runTurn(sandbox, 'true', { beforeEnd: () => sandbox.runShell('rm todo.md') }), undefined)
})

test("the user's uncommitted edit makes a tracked or agent-written file irreplaceable", (t) => {
  const sandbox = createRepository(t)
  runTurn(sandbox, 'echo agent > generated')
  for (const name of ['generated', 'src/1']) {
    sandbox.writeFile(name, 'mine')
    assert.match(runTurn(sandbox, `rm ${name}`), new RegExp(`deleted ${name}, which`))
  }
})

test('`rewind run` prints the notice with one prefix', (t) => {
  const { stderr } = createRepository(t).runRewind(['run', '--', 'rm', 'notes.md'])
  assert.match(stderr, /^warning: this turn deleted notes\.md/)
})

test('deleting compiler output is an ordinary turn', (t) => {
  const sandbox = createRepository(t)
  sandbox.runShell('for name in src/*; do echo $name > $name.o; done; echo a > a.pyc; echo b > .DS_Store')
  assert.equal(runTurn(sandbox, 'rm src/*.o a.pyc .DS_Store'), undefined)
})
