// A revert that keeps some of a turn's changes lists them and exits 3. --include-unsure reverts them too.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { generateNumberedLines } from '../support/data.mjs'

const listUnrestored = (outcome) => outcome.left.map(({ path, reason, incomplete }) => [path, reason, incomplete])

function startCommand(sandbox, session) {
  const turn = { session_id: session, turn_id: `${session}-turn` }
  sandbox.runHook('UserPromptSubmit', { ...turn, prompt: 'run the server' })
  sandbox.runHook('PreToolUse', {
    ...turn,
    tool_name: 'Bash',
    tool_input: { command: 'npm start' },
    tool_use_id: 'call',
  })
}

test('revert exits 3 while another session has a command open, and --include-unsure completes it', (t) => {
  const sandbox = createSandbox(t, { f: 'work' })
  startCommand(sandbox, 'session-b')
  sandbox.recordTurn('remove f', () => sandbox.runShell('rm f'))

  const outcome = sandbox.runJson('revert', '1', '-y')
  assert.deepEqual([outcome.status, listUnrestored(outcome)], [3, [['f', 'unsure', true]]])
  assert.match(outcome.left[0].detail, /turn 2, in another session.*--include-unsure/)
  assert.equal(sandbox.runJson('restore', '1', '--keep-mine', '-y').status, 3)
  const steps = sandbox
    .runJson('show', '1')
    .steps.map(({ step, changes }) => [step?.step, changes.map(({ path }) => path)])
  assert.deepEqual(steps, [[1, ['f']]])

  for (const args of [
    ['revert', '1'],
    ['revert', '--session', 'session-a'],
    ['restore', '1', '--keep-mine'],
  ]) {
    sandbox.runSuccessfully(...args, '--include-unsure', '-y')
    assert.equal(sandbox.readFile('f'), 'work')
    assert.deepEqual(sandbox.runJson(...args, '-y').left, [])
    sandbox.runSuccessfully('undo', '-y')
  }
})

test('a change made while no tool of the turn ran is listed, and the revert is still complete', (t) => {
  const sandbox = createSandbox(t)
  sandbox.runHook('UserPromptSubmit', { prompt: 'think' })
  sandbox.writeFile('notes', 'mine')
  sandbox.runHook('Stop')
  const outcome = sandbox.runJson('revert', '1', '-y')
  assert.deepEqual([outcome.status, listUnrestored(outcome)], [0, [['notes', 'unsure', false]]])
})

test('revert follows the files that were renamed after the turn', (t) => {
  const original = generateNumberedLines(20)
  const sandbox = createSandbox(t, { edited: original })
  sandbox.recordTurn('work', () =>
    sandbox.writeFiles({ created: 'new file\n', deleted: 'other\n', edited: `agent\n${original}` }),
  )
  sandbox.runShell('mkdir moved; mv created moved/a; mv edited b; echo mine >> b; rm deleted')

  sandbox.runSuccessfully('revert', '1', '-y')
  assert.deepEqual([sandbox.hasPath('moved/a'), sandbox.readFile('b')], [false, `${original}mine\n`])
})

test('two hosts that share a session id have separate sessions', (t) => {
  const sandbox = createSandbox(t)
  for (const host of ['codex', 'claude']) {
    const sendEvent = (event, fields) =>
      sandbox.runProgram([EXECUTABLE_PATH, 'hook', host], {
        input: sandbox.buildPayload(event, { session_id: '42', ...fields }),
      })
    sendEvent('UserPromptSubmit', { prompt: host })
    sendEvent('PreToolUse', { tool_name: 'Bash', tool_input: { command: 'touch' } })
    sandbox.writeFile(host, host)
    sendEvent('PostToolUse', { tool_name: 'Bash' })
    sendEvent('Stop')
  }
  const { error } = sandbox.runJson('revert', '--session', '42', '-y')
  assert.equal(error.code, 'AMBIGUOUS')
  assert.match(error.hint, /claude:42 or codex:42/)
  const credits = sandbox
    .runJson('restore', '2', '--dry-run')
    .changes.map(({ path, credits }) => [path, credits[0].foreign])
  assert.deepEqual(credits, [
    ['claude', true],
    ['codex', false],
  ])
  assert.deepEqual(
    sandbox.runJson('list', '--session', 'codex:42').checkpoints.map(({ host }) => host),
    ['codex'],
  )

  sandbox.runSuccessfully('revert', '--session', 'codex:42', '-y')
  assert.deepEqual([sandbox.hasPath('codex'), sandbox.hasPath('claude')], [false, true])
})
