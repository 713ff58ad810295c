// An earlier release stored labels verbatim. No output shows their secrets, and no new record copies them.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createStoreSandbox, editHistory } from '../support/store.mjs'

const SECRET = 'hunter2hunter2'

test('secrets in stored labels are neither displayed nor copied', (t) => {
  const sandbox = createStoreSandbox(t, { f: 'old\n' })
  sandbox.recordTurn('first', () => sandbox.writeFile('f', 'first\n'))
  sandbox.runSuccessfully('run', '--', 'sh', '-c', 'echo second > f')
  sandbox.runSuccessfully('restore', '1', '-y')
  sandbox.runSuccessfully('undo', '-y')
  const command = `dotenv set KEY ${SECRET} -f .env`
  editHistory(sandbox, (record) => {
    if (record.kind === 'prompt') return { ...record, label: `use password=${SECRET} here` }
    if (record.kind === 'run' || record.tool) return { ...record, label: command }
    return record.target ? { ...record, label: `Restore to before 1f3a9c2e "${command}"` } : record
  })

  const commands = [
    'list --all',
    'show 1',
    'show 2',
    'blame f',
    'diff 2.1',
    'restore 2 --dry-run',
    'undo --dry-run',
    'redo --dry-run',
    'revert 2 -y',
  ]
  for (const args of commands.flatMap((line) => [line.split(' '), ['--json', ...line.split(' ')]])) {
    const { stdout, stderr } = sandbox.runRewind(args)
    assert.doesNotMatch(stdout + stderr, /hunter2/, args.join(' '))
  }
  assert.match(sandbox.runJson('revert', '2', '-y').error.message, /turn 1 \("dotenv set/)

  const readHistory = () => fs.readFileSync(path.join(sandbox.store, 'history'), 'utf8')
  const oldLength = readHistory().length
  for (const selector of ['2', '1', '2.1']) sandbox.runSuccessfully('restore', selector, '-y')
  assert.match(readHistory().slice(oldLength), /use password=/)
  assert.doesNotMatch(readHistory().slice(oldLength), /hunter2/)
})
