import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import readline from 'node:readline'
import { test } from 'node:test'
import { createAgentFixture, resolveAgentExecutable } from './agents.mjs'
import { listProblemKinds } from '../hooks/host-settings.mjs'

const PATCH =
  '*** Begin Patch\n*** Update File: README.md\n@@\n-hello\n+patched\n*** Add File: new.txt\n+new\n*** End Patch\n'

/** Lists the hooks through Codex's app server. */
async function queryCodexHooks({ sandbox, agentEnv }) {
  const server = spawn(resolveAgentExecutable('codex'), ['app-server'], {
    cwd: sandbox.root,
    env: agentEnv,
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  const closed = once(server, 'close')
  const sendMessage = (message) => server.stdin.write(`${JSON.stringify(message)}\n`)
  sendMessage({ id: 1, method: 'initialize', params: { clientInfo: { name: 'test', version: '0' } } })
  let hookListing
  for await (const line of readline.createInterface(server.stdout)) {
    const { id, result } = JSON.parse(line)
    if (id === 1) {
      sendMessage({ method: 'initialized' })
      sendMessage({ id: 2, method: 'hooks/list', params: { cwds: [sandbox.root] } })
    } else if (id === 2) {
      hookListing = result.data[0]
      server.stdin.end()
    }
  }
  await closed
  return hookListing
}

/** Writes the state that Codex writes when the user trusts all hooks. */
async function trustAllHooks(fixture) {
  const { hooks } = await queryCodexHooks(fixture)
  const states = hooks.map(
    (hook) => `[hooks.state.${JSON.stringify(hook.key)}]\ntrusted_hash = "${hook.currentHash}"\n`,
  )
  fs.appendFileSync(path.join(fixture.sandbox.home, '.codex/config.toml'), states.join(''))
}

for (const withGit of [true, false]) {
  test(`Codex deletes files in a project ${withGit ? 'with' : 'without'} a .git, and rewind restores them`, async (t) => {
    const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'codex')
    if (withGit) for (const command of ['init -q', 'add .', 'commit -qm start']) sandbox.runGit(...command.split(' '))
    const original = sandbox.takeSnapshot()
    await sendPrompt('patch the readme', [{ name: 'apply_patch', input: PATCH }])
    const patched = sandbox.takeSnapshot()
    await sendPrompt('tidy up', [agent.createShellCall('rm -r src .env')])
    const modified = sandbox.takeSnapshot()
    assert.deepEqual(
      [sandbox.readFile('README.md'), sandbox.hasPath('src'), sandbox.hasPath('.env')],
      ['patched\n', false, false],
    )
    assert.deepEqual(
      sandbox.runJson('list').checkpoints.map((row) => row.label),
      ['tidy up', 'patch the readme'],
    )

    for (const [command, expected] of [
      ['restore 1', patched],
      ['restore 2', original],
      ['undo', patched],
      ['undo', modified],
    ]) {
      sandbox.runSuccessfully(...command.split(' '), '-y')
      assert.deepEqual(sandbox.takeSnapshot(), expected, command)
    }
    sandbox.assertGitFsckPasses()
  })
}

test('changes from code mode, a command in a subdirectory and a shell patch are attributed to the turn', async (t) => {
  const { sandbox, sendPrompt } = await createAgentFixture(t, 'codex')
  const before = sandbox.takeSnapshot()
  const script = `await tools.exec_command({ cmd: 'rm app.js', workdir: ${JSON.stringify(sandbox.resolvePath('src'))} }); await tools.apply_patch(${JSON.stringify(PATCH)})`
  await sendPrompt('in code mode', [{ name: 'exec', input: script }], { flags: ['--dangerously-bypass-hook-trust'] })
  const cmd = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: shell.txt\n+x\n*** End Patch\nEOF"
  await sendPrompt('through the shell', [{ name: 'exec_command', input: { cmd } }], { resume: false })
  assert.deepEqual(
    ['src/app.js', 'new.txt', 'shell.txt'].map((name) => sandbox.hasPath(name)),
    [false, true, true],
  )
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.steps),
    [1, 2],
  )
  sandbox.runSuccessfully('restore', '2', '--keep-mine', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('doctor agrees with Codex about trust', async (t) => {
  const fixture = await createAgentFixture(t, 'codex')
  const { sandbox, sendPrompt } = fixture
  const { hooks, warnings, errors } = await queryCodexHooks(fixture)
  assert.deepEqual([hooks.length, warnings, errors], [7, [], []])
  await sendPrompt('not recorded', [], { flags: [] })
  assert.deepEqual(listProblemKinds(sandbox), ['untrusted'])

  await trustAllHooks(fixture)
  assert.deepEqual(listProblemKinds(sandbox), ['never-ran'])
  sandbox.writeConfig({ hookTimeoutSeconds: 30 })
  sandbox.runSuccessfully('install', 'codex')
  await sendPrompt('recorded', [], { flags: [] })
  assert.deepEqual(listProblemKinds(sandbox), [])
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.label),
    ['recorded'],
  )

  const file = path.join(sandbox.home, '.codex/hooks.json')
  const text = fs.readFileSync(file, 'utf8')
  fs.writeFileSync(file, text.replace('600', '601'))
  assert.ok((await queryCodexHooks(fixture)).hooks.some((hook) => hook.trustStatus === 'modified'))
  assert.deepEqual(listProblemKinds(sandbox), ['modified'])

  for (const unreadable of [`\ufeff${text}`, `// mine\n${text}`, text.replace('{', '{"mine": 1,')]) {
    fs.writeFileSync(file, unreadable)
    assert.deepEqual((await queryCodexHooks(fixture)).hooks, [])
    assert.deepEqual(listProblemKinds(sandbox), ['unreadable'])
  }
})

test("uninstall preserves the trust of a hook that was added after rewind's", async (t) => {
  const fixture = await createAgentFixture(t, 'codex')
  const file = path.join(fixture.sandbox.home, '.codex/hooks.json')
  const settings = JSON.parse(fs.readFileSync(file, 'utf8'))
  settings.hooks.Stop.push({ hooks: [{ type: 'command', command: 'true' }] })
  fs.writeFileSync(file, JSON.stringify(settings))
  await trustAllHooks(fixture)
  fixture.sandbox.runSuccessfully('uninstall', 'codex')
  const { hooks, warnings } = await queryCodexHooks(fixture)
  assert.deepEqual([hooks.map((hook) => [hook.command, hook.trustStatus]), warnings], [[['true', 'trusted']], []])
})
