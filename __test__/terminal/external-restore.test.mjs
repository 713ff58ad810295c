// The further question that offers what was destroyed outside the project.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH, Sandbox } from '../support/sandbox.mjs'
import { Terminal } from '../support/terminal.mjs'
import { ToolSession, writeHomeFiles } from '../support/tool-calls.mjs'

test('restore offers a directory outside the project, and restores it only after a yes', async (t) => {
  const sandbox = new Sandbox()
  const terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), { rows: 80 })
  t.after(() => {
    terminal.close()
    sandbox.removeDirectory()
  })
  writeHomeFiles(sandbox, { 'docs/a.txt': 'a\n' })
  new ToolSession(sandbox).runTurn('rm -r ~/docs')

  for (const [answer, expectedExitCode] of Object.entries({ n: 3, y: 0 })) {
    terminal.startCommand('PAGER=cat rewind restore 1')
    await terminal.waitForText(/docs\/: recreated \(1 file\)/, /Also restore these paths outside the project\? \S+\s*$/)
    terminal.pressKeys(answer, 'Enter')
    assert.equal(await terminal.waitForExit(), expectedExitCode)
    assert.equal(fs.existsSync(path.join(sandbox.home, 'docs/a.txt')), answer === 'y')
  }
})
