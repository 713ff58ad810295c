// Codex's interactive client, in tmux.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { Terminal } from '../support/terminal.mjs'
import { createAgentFixture, resolveAgentExecutable } from './agents.mjs'

test('!rewind restore and !rewind yes restore files, and Esc Esc still works afterwards', async (t) => {
  let terminal
  t.after(() => terminal?.close())
  const { sandbox, model } = await createAgentFixture(t, 'codex')
  fs.appendFileSync(
    path.join(sandbox.home, '.codex/config.toml'),
    `[projects."${sandbox.root}"]\ntrust_level = "trusted"\n`,
  )
  // `!command` runs in a login shell, whose system profile may reset PATH.
  fs.writeFileSync(path.join(sandbox.home, '.profile'), `PATH='${path.dirname(EXECUTABLE_PATH)}':$PATH\n`)
  terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), { columns: 120, rows: 80 })
  let turnCount = 0
  async function submitPrompt(text) {
    terminal.typeText(text)
    await terminal.waitForText(new RegExp(text.replace('!', '')))
    terminal.pressKeys('End', 'Enter')
    turnCount++
    await terminal.waitUntil((screen) => screen.match(/Worked for/g)?.length === turnCount)
  }
  terminal.startCommand(`${resolveAgentExecutable('codex')} --no-daemon --dangerously-bypass-hook-trust`)
  await terminal.waitForText(/Ask Codex/, /default ·/)

  model.script.push({ name: 'exec', input: "await tools.exec_command({ cmd: 'rm README.md' })" })
  await submitPrompt('delete the readme')
  const requestCount = model.requests.filter((body) => !JSON.parse(body).text?.format).length
  await submitPrompt('!rewind restore 1')
  assert.equal(sandbox.hasPath('README.md'), false)
  await submitPrompt('!rewind yes')
  assert.equal(sandbox.readFile('README.md'), 'hello\n')
  assert.equal(model.requests.filter((body) => !JSON.parse(body).text?.format).length, requestCount)

  await submitPrompt('a later prompt')
  terminal.pressKeys('Escape')
  await terminal.waitForText(/esc again/i)
  terminal.pressKeys('Escape')
  await terminal.waitForText(/Browsing/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/Conversation reverted/)
})
