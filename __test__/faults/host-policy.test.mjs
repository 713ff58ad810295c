// `doctor` reads administrators' policy files. Each run has a private /etc, in its own mount namespace.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { spawnSync } from 'node:child_process'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'

const skip = spawnSync('unshare', ['-m', 'true']).status !== 0 && 'requires a mount namespace'

const POLICIES = [
  ['codex', 'codex/requirements.toml', 'allow_managed_hooks_only = true', 'allow_managed_hooks_only'],
  ['codex', 'codex/requirements.toml', '[features]\nhooks = false', 'features.hooks'],
  ['claude', 'claude-code/managed-settings.json', '{"allowManagedHooksOnly": true}', 'allowManagedHooksOnly'],
  ['gemini', 'gemini-cli/settings.json', '{"hooksConfig": {"enabled": false}}', 'hooksConfig.enabled'],
]

for (const [host, file, text, key] of POLICIES) {
  test(`${host}: doctor reports ${key} in /etc/${file}`, { skip }, (t) => {
    const sandbox = createSandbox(t)
    sandbox.runSuccessfully('install', host)
    const etc = path.join(sandbox.base, 'etc')
    fs.mkdirSync(path.dirname(path.join(etc, file)), { recursive: true })
    fs.writeFileSync(path.join(etc, file), text)
    const { stdout } = sandbox.runProgram([
      'unshare',
      '-m',
      'sh',
      '-c',
      'mount --bind "$0" /etc && exec "$1" --json doctor',
      etc,
      EXECUTABLE_PATH,
    ])
    const { problems } = JSON.parse(stdout).hosts[0]
    assert.deepEqual(
      problems.map((problem) => problem.kind),
      ['disabled'],
    )
    for (const expected of [key, `/etc/${file}`]) assert.ok(problems[0].message.includes(expected), problems[0].message)
  })
}
