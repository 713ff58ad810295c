// A project with recorded turns, and a way to send it chat commands.

import assert from 'node:assert/strict'
import { stripVTControlCharacters } from 'node:util'
import { createSandbox } from '../support/sandbox.mjs'

/** Two turns: the older writes `one` to a.txt, the newer `two` to a.txt and b.txt. */
export function createTwoTurnSandbox(t) {
  const sandbox = createSandbox(t, { 'a.txt': 'zero\n' })
  sandbox.recordTurn('first prompt', () => sandbox.writeFile('a.txt', 'one\n'))
  sandbox.recordTurn('second prompt', [
    () => sandbox.writeFile('a.txt', 'two\n'),
    () => sandbox.writeFile('b.txt', 'two\n'),
  ])
  return sandbox
}

/** Sends a command to Codex's hook and returns what the user sees. */
export function sendChatCommand(sandbox, commandLine, fields) {
  const {
    decision,
    reason,
    systemMessage = '',
    ...otherFields
  } = sandbox.runHook('UserPromptSubmit', { prompt: `$rewind ${commandLine}`, ...fields })
  // Codex forwards the prompt to the model if `reason` is empty or a key is unknown, and corrupts colour in `reason`.
  assert.deepEqual([decision, otherFields], ['block', {}])
  assert.ok(reason.trim() && !reason.includes('\x1b'))
  return `${stripVTControlCharacters(systemMessage)}\n${reason}`
}
