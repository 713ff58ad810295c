// Pi's interactive client, in tmux.

import assert from 'node:assert/strict'
import path from 'node:path'
import test from 'node:test'

import { Terminal } from '../support/terminal.mjs'
import { createPiSandbox, SECRET } from './pi.mjs'

function openPi(t) {
  // Registered first, so that Pi exits before its sandbox is removed.
  t.after(() => terminal.close())
  const sandbox = createPiSandbox(t)
  sandbox.runSuccessfully('install', 'pi')
  const terminal = new Terminal(sandbox, path.dirname(process.execPath), { columns: 80, rows: 24 })
  terminal.startCommand(sandbox.piCommand.map((argument) => `'${argument}'`).join(' '))
  async function submitText(text) {
    terminal.typeText(`${text} `)
    await terminal.waitUntil((screen) => screen.includes(`\n${text}`), text)
    terminal.pressKeys('Enter')
  }
  return { sandbox, terminal, submitText }
}

test('the picker previews, closes, restores and undoes, and /tree and /fork offer a restore', async (t) => {
  const { sandbox, terminal, submitText } = openPi(t)
  const wideText = `${'界🙂'.repeat(60)}\n`.repeat(40)
  sandbox.addScript({ 'edit the app': [{ tool: 'write', path: 'src/app.js', content: wideText }] })
  const states = [sandbox.takeSnapshot()]
  await terminal.waitForText(/\(auto\) +scripted/)
  for (const prompt of ['edit the app', 'bad command']) {
    await submitText(prompt)
    await terminal.waitUntil(
      (screen) => sandbox.readModelRequests().length === states.length * 2 && screen.includes('All done.'),
      'the answer',
    )
    states.push(sandbox.takeSnapshot())
  }

  await submitText('/rewind')
  await terminal.waitForText(/→ .*bad command[^]*junk\.txt[^]*Esc closes/)
  terminal.pressKeys('Right', 'Right')
  assert.doesNotMatch(await terminal.waitForText(/\+界🙂/), new RegExp(SECRET))
  terminal.runTmux('resize-window', '-x', '41', '-y', '24')
  await terminal.waitForText(/^─{41}$/m)
  terminal.runTmux('resize-window', '-x', '80', '-y', '24')
  terminal.pressKeys('Escape')
  await terminal.waitUntil((screen) => !screen.includes('choose'), 'the picker to close')
  assert.deepEqual(sandbox.takeSnapshot(), states[2])

  await submitText('/rewind')
  await terminal.waitForText(/Esc closes/)
  terminal.pressKeys('Down')
  await terminal.waitForText(/→ .*edit the app[^]*junk\.txt/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/Restored:/)
  assert.deepEqual(sandbox.takeSnapshot(), states[0])

  await submitText('/rewind')
  await terminal.waitForText(/Esc closes/)
  terminal.pressKeys('Up')
  await terminal.waitForText(/→ Undo[^]*junk\.txt/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/Undone:/)
  assert.deepEqual(sandbox.takeSnapshot(), states[2])

  await submitText('/fork')
  await terminal.waitForText(/bad command[^]*Message 2 of 2/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/→ Keep the files[^]*junk\.txt/)
  terminal.pressKeys('Down')
  await terminal.waitForText(/→ Bring[^]*junk\.txt/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/Restored:/)
  assert.deepEqual(sandbox.takeSnapshot(), states[1])

  terminal.pressKeys('C-u')
  await submitText('/tree')
  await terminal.waitForText(/Session Tree/)
  terminal.pressKeys('Up', 'Up', 'Enter')
  await terminal.waitForText(/No summary/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/→ Keep the files/)
  terminal.pressKeys('Down')
  await terminal.waitForText(/→ Bring[^]*app\.js/)
  terminal.pressKeys('Enter')
  await terminal.waitForText(/Navigated[^]*Restored:/)
  assert.deepEqual(sandbox.takeSnapshot(), states[0])
})
