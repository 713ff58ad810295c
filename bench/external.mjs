// The cost of a tool call's analysis, and of preserving a large directory outside the project.

import fs from 'node:fs'
import path from 'node:path'
import { Fixture, NATIVE_COMMAND, measureMedians } from './fixture.mjs'
import { TREES } from './trees.mjs'

const SIBLING_FILE_COUNT = 100_000

function createSibling(directory) {
  for (let index = 0; index < SIBLING_FILE_COUNT; index++) {
    const subdirectory = path.join(directory, String(Math.floor(index / 50)))
    if (index % 50 === 0) fs.mkdirSync(subdirectory, { recursive: true })
    fs.writeFileSync(path.join(subdirectory, `${index}.txt`), `${index}\n`)
  }
}

export async function benchmarkExternalPaths(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'external', TREES.small)
  const createHook = (event, command) => () => {
    const call = { tool_name: 'Bash', tool_input: { command }, tool_use_id: 'call' }
    const payload = { session_id: 'bench', hook_event_name: event, cwd: fixture.root, prompt: 'go', ...call }
    const reply = fixture.runShell(`exec ${NATIVE_COMMAND} hook claude`, JSON.stringify(payload))
    if (reply) throw new Error(reply)
  }
  const measureOnce = async (label, run) => printRow(fixture, label, await measureMedians(1, { hook: run }))
  createHook('UserPromptSubmit')()
  const commands = {
    'no command': undefined,
    'unknown command': 'npm test 2>&1 | tail -20',
    'read-only command': 'rg -n main src | head',
  }
  for (const [label, command] of Object.entries(commands)) {
    printRow(fixture, label, await measureMedians(101, { hook: createHook('PreToolUse', command) }))
  }

  createSibling(path.join(fixture.baseDirectory, 'sibling'))
  fixture.waitUntilIdle()
  const [startDeletion, endDeletion] = ['PreToolUse', 'PostToolUse'].map((event) =>
    createHook(event, 'rm -rf ~/sibling'),
  )
  await measureOnce('preserve 100,000 files', startDeletion)
  await measureOnce('release them, unchanged', endDeletion)
  startDeletion()
  fixture.runShell('rm -rf ~/sibling')
  await measureOnce('keep them, deleted', endDeletion)
  const restore = () => fixture.runShell(`exec ${NATIVE_COMMAND} restore 1 --external -y`)
  printRow(fixture, 'restore them', await measureMedians(1, { native: restore }))
  return fixture
}
