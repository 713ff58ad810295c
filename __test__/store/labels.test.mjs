// Secrets in commands and prompts reach neither the store nor any output.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import { test } from 'node:test'
import { Project } from 'file-rewind'
import { createSandbox } from '../support/sandbox.mjs'
import { listFilesRecursively } from '../support/store.mjs'

const SECRET = 'hunter2'

function assertNoSecret(sandbox) {
  const stored = listFilesRecursively(sandbox.rewindHome).map((file) => fs.readFileSync(file, 'latin1'))
  const objects = sandbox.runGit('--git-dir', sandbox.store, 'cat-file', '--batch-all-objects', '--batch')
  const chatReply = JSON.stringify(sandbox.runHook('UserPromptSubmit', { prompt: '$rewind show 1' }))
  const outputs = [
    sandbox.runSuccessfully('list', '--all'),
    sandbox.runSuccessfully('--json', 'list', '--all'),
    sandbox.runSuccessfully('show', '1'),
    sandbox.runSuccessfully('status'),
    chatReply,
  ]
  assert.deepEqual(
    [...stored, objects, ...outputs].filter((text) => text.includes(SECRET)),
    [],
  )
}

test('a step label keeps programs, option names and paths, and no value', (t) => {
  const sandbox = createSandbox(t, { a: '0' })
  const expectedLabels = {
    [`export TOKEN=${SECRET} && curl -H "Authorization: Bearer ${SECRET}"`]: 'export TOKEN=… && curl -H …',
    [`sed -i s/old/${SECRET}/ .env`]: 'sed -i … .env',
    [`dotenv set KEY ${SECRET} -f .env`]: 'dotenv set … … -f .env',
    [`printf "KEY=${SECRET}\n" > .env`]: 'printf … > .env',
    [`echo KEY=${SECRET} >> "$ENV_FILE"`]: 'echo … >> "$ENV_FILE"',
    [`npm config set //r/:_authToken ${SECRET}`]: 'npm config set … …',
    [`psql postgres://u:${SECRET}@db/x`]: 'psql …',
    [`cat > .env <<EOF\n${`${SECRET}\n`.repeat(10_000)}EOF`]: 'cat > .env <<< …',
    'rm -rf src && git reset --hard': 'rm -rf src && git reset --hard',
  }
  sandbox.runHook('UserPromptSubmit', { prompt: `Deploy with password=${SECRET} today` })
  for (const [index, command] of Object.keys(expectedLabels).entries()) {
    const call = { tool_name: 'Bash', tool_input: { command }, tool_use_id: `call-${index}` }
    sandbox.runHook('PreToolUse', call)
    sandbox.writeFile('a', `${index + 1}`)
    sandbox.runHook('PostToolUse', call)
  }
  sandbox.runHook('Stop')
  const { checkpoint, steps } = sandbox.runJson('show', '1')
  assert.equal(checkpoint.label, 'Deploy with password=[redacted] today')
  assert.deepEqual(
    steps.map(({ step }) => step.label),
    Object.values(expectedLabels).map((label) => `Bash: ${label}`),
  )
  sandbox.runSuccessfully('restore', '1.2', '-y')
  assertNoSecret(sandbox)
})

test('runs, restore titles and missed events keep no secret', (t) => {
  const sandbox = createSandbox(t, { a: '0' })
  sandbox.runSuccessfully('run', '--', 'env', `KEY=${SECRET}`, 'sh', '-c', `rm a; true ${SECRET}`)
  assert.equal(sandbox.runJson('list').checkpoints[0].label, "env KEY=… sh -c 'rm a; true …'")
  sandbox.runSuccessfully('revert', '1', '-y')
  sandbox.writeConfig('invalid')
  sandbox.runHook('UserPromptSubmit', { prompt: `Use https://user:${SECRET}@example.com` })
  sandbox.runHook('PreToolUse', { tool_name: 'Bash', tool_input: { command: `mysql -p${SECRET}` } })
  sandbox.writeConfig({})
  assert.equal(sandbox.runJson('list').checkpoints[0].label, 'Use https://[redacted]@example.com')
  assertNoSecret(sandbox)
})

test('Project.run keeps a descriptive label, and redacts the values in a command label', async (t) => {
  const sandbox = createSandbox(t, { a: '0' })
  const project = await Project.open(sandbox.root, { home: sandbox.rewindHome })
  const expectedLabels = {
    "Rename the user's parser - step 2": "Rename the user's parser - step 2",
    [`Log in with password ${SECRET}`]: 'Log in with password [redacted]',
    [`echo KEY=${SECRET} > .env`]: 'echo … > .env',
    [`mysql -p${SECRET}`]: 'mysql -p…',
  }
  for (const [index, label] of Object.keys(expectedLabels).entries())
    await project.run(label, () => sandbox.writeFile('a', `${index + 1}`))
  assert.deepEqual(
    sandbox
      .runJson('list')
      .checkpoints.map((row) => row.label)
      .reverse(),
    Object.values(expectedLabels),
  )
  assertNoSecret(sandbox)
})
