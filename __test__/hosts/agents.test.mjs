// Behaviour common to every host that runs command hooks.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { AGENTS, createAgentFixture, SECRET } from './agents.mjs'

for (const name of Object.keys(AGENTS)) {
  test(`${name}: chat commands restore deleted files without reaching the model`, async (t) => {
    // A home path that needs shell quoting. The hooks can only get it from the installed command line.
    const getRewindEnv = (sandbox) => ({ REWIND_HOME: path.join(sandbox.home, `it's "my" $HOME \`id\``) })
    const { agent, sandbox, model, sendPrompt } = await createAgentFixture(t, name, { getRewindEnv })
    await sendPrompt('write notes', [agent.createWriteCall(sandbox.resolvePath('notes.md'), 'kept')])
    const expected = sandbox.takeSnapshot()
    await sendPrompt('clean up', [agent.createShellCall('rm -r src .env')])
    assert.deepEqual(
      [sandbox.readFile('notes.md'), sandbox.hasPath('src'), sandbox.hasPath('.env')],
      ['kept\n', false, false],
    )

    const requestCount = model.requests.length
    const listOutput = await sendPrompt(`${agent.command} list`)
    const planOutput = await sendPrompt(`${agent.command} restore 1`)
    assert.equal(sandbox.hasPath('src'), false)
    await sendPrompt(`${agent.command} yes`)
    assert.deepEqual(sandbox.takeSnapshot(), expected)
    assert.equal(model.requests.length, requestCount)
    // `codex exec` discards hook output.
    if (name !== 'codex') {
      assert.match(listOutput, /clean up[^]*write notes/)
      assert.match(planOutput, /src\/app\.js/)
      assert.ok(!planOutput.includes(SECRET))
    }

    await sendPrompt('carry on')
    await sendPrompt('and again')
    const conversation = model.requests.findLast((body) => body.includes('and again'))
    assert.equal(conversation.match(/src\/bin\/run\.sh/g)?.length, 1)
    assert.ok(model.requests.every((body) => !body.includes(SECRET) && !body.includes('restore 1')))
    const rows = sandbox.runJson('list').checkpoints.map((row) => [row.label, row.host, row.protected])
    assert.deepEqual(
      rows,
      ['and again', 'carry on', 'clean up', 'write notes'].map((label) => [label, name, true]),
    )

    sandbox.runSuccessfully('revert', '4', '-y')
    assert.deepEqual([sandbox.hasPath('notes.md'), sandbox.hasPath('src/app.js')], [false, true])
  })

  test(`${name}: a hook whose executable is missing doesn't block the agent`, async (t) => {
    const { agent, sandbox, sendPrompt } = await createAgentFixture(t, name)
    fs.rmSync(sandbox.rewindHome, { recursive: true })
    await sendPrompt('write notes', [agent.createWriteCall(sandbox.resolvePath('notes.md'), 'written')])
    assert.equal(sandbox.readFile('notes.md'), 'written\n')
  })
}

test('claude: the project root is unchanged when the model changes directory, and a failed command ends its step', async (t) => {
  const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'claude')
  const before = sandbox.takeSnapshot()
  await sendPrompt('wander', [agent.createShellCall('cd src'), agent.createShellCall('rm ../README.md; exit 3')])
  assert.equal(sandbox.hasPath('README.md'), false)
  sandbox.runSuccessfully('revert', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), before)
})

test('gemini: the contents of a file attached with @ are not in the label', async (t) => {
  const { sandbox, model, sendPrompt } = await createAgentFixture(t, 'gemini')
  sandbox.writeFile('keys.txt', SECRET)
  await sendPrompt('explain @keys.txt')
  assert.ok(model.requests.some((body) => body.includes(SECRET)))
  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map((row) => row.label),
    ['explain @keys.txt'],
  )
})

for (const isExternal of [false, true]) {
  test(`claude: the project follows the session into a worktree ${isExternal ? 'outside' : 'inside'} the repository, and back`, async (t) => {
    const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'claude')
    for (const command of ['init -q', 'add .', 'commit -qm start']) sandbox.runGit(...command.split(' '))
    const worktree = sandbox.resolvePath(isExternal ? '../external' : '.claude/worktrees/x')
    const settingsFile = path.join(sandbox.home, '.claude/settings.json')
    const settings = JSON.parse(fs.readFileSync(settingsFile, 'utf8'))
    settings.permissions.allow.push('EnterWorktree', 'ExitWorktree')
    const command = `git worktree add -q --detach '${worktree}' && echo '${worktree}'`
    if (isExternal) settings.hooks.WorktreeCreate = [{ hooks: [{ type: 'command', command }] }]
    fs.writeFileSync(settingsFile, JSON.stringify(settings))

    await sendPrompt('round trip', [
      { name: 'EnterWorktree', input: { name: 'x' } },
      agent.createShellCall('rm README.md'),
      { name: 'ExitWorktree', input: { action: 'keep' } },
      agent.createShellCall('rm src/app.js'),
    ])
    for (const [directory, deletedFile] of [
      [worktree, 'README.md'],
      [sandbox.root, 'src/app.js'],
    ]) {
      assert.deepEqual(
        sandbox.runJson('-C', directory, 'list').checkpoints.map((row) => [row.label, row.protected]),
        [['round trip', true]],
      )
      assert.equal(fs.existsSync(path.join(directory, deletedFile)), false)
      sandbox.runSuccessfully('-C', directory, 'revert', '1', '-y', deletedFile)
      assert.equal(fs.existsSync(path.join(directory, deletedFile)), true)
    }
  })
}
