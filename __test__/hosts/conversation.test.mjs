// Going back in the real clients' conversations, in tmux, and forking them.

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { promisify } from 'node:util'
import { EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { Terminal } from '../support/terminal.mjs'
import { createAgentFixture, resolveAgentExecutable } from './agents.mjs'

const CLIENTS = {
  codex: {
    flags: '--no-daemon --dangerously-bypass-hook-trust',
    createShellCall: (cmd) => ({ name: 'exec', input: `await tools.exec_command({ cmd: '${cmd}' })` }),
    configure: ({ home, root }) =>
      fs.appendFileSync(path.join(home, '.codex/config.toml'), `[projects."${root}"]\ntrust_level = "trusted"\n`),
    readyPattern: /Ask Codex[^]*default ·/,
    idlePattern: /Worked for/g,
    async dropLastPrompt(terminal) {
      for (const [key, pattern] of [
        ['Escape', /esc again/i],
        ['Escape', /Browsing/],
        ['Enter', /Conversation reverted/],
      ]) {
        terminal.pressKeys(key)
        await terminal.waitForText(pattern)
      }
    },
  },
  claude: {
    flags: '',
    configure({ home, root }) {
      const projects = { [root]: { hasTrustDialogAccepted: true } }
      const state = { hasCompletedOnboarding: true, customApiKeyResponses: { approved: ['scripted'] }, projects }
      fs.writeFileSync(path.join(home, '.claude.json'), JSON.stringify(state))
    },
    readyPattern: /accept edits on/,
    idlePattern: /✻ \S+ for \d/g,
    async dropLastPrompt(terminal) {
      await submitText(terminal, '/rewind')
      await terminal.waitForText(/\(current\)/)
      terminal.pressKeys('Up')
      await terminal.waitForText(/❯ create second[^]*\(current\)/)
      terminal.pressKeys('Enter')
      await terminal.waitForText(/Restore conversation/)
      terminal.pressKeys('Enter')
      await terminal.waitForTextRemoved(/Restore conversation/)
    },
  },
  gemini: {
    flags: '--yolo',
    configure() {},
    readyPattern: /Type your message/,
    idlePattern: /✦ done(?![^]*esc to cancel)/g,
    async dropLastPrompt(terminal) {
      await submitText(terminal, '/rewind')
      await terminal.waitForText(/Stay at current position/)
      terminal.pressKeys('Up')
      await terminal.waitForText(/● +create second/)
      terminal.pressKeys('Enter')
      await terminal.waitForText(/Rewind conversation/)
      terminal.pressKeys('Enter')
      await terminal.waitForTextRemoved(/Rewind conversation/)
    },
  },
}

async function submitText(terminal, text) {
  terminal.typeText(text)
  await terminal.waitForText(new RegExp(text))
  // Without a pause, the clients treat Enter as part of a paste.
  await new Promise((resolve) => setTimeout(resolve, 300))
  terminal.pressKeys('Enter')
}

for (const [name, client] of Object.entries(CLIENTS)) {
  test(`${name}: after going back, the user and the model learn of the remaining changes`, async (t) => {
    let terminal
    t.after(() => terminal?.close())
    const { agent, agentEnv, sandbox, model } = await createAgentFixture(t, name)
    client.configure(sandbox)
    Object.assign(sandbox.env, agentEnv)
    terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), { columns: 220, rows: 120 })
    terminal.startCommand(`${resolveAgentExecutable(name)} ${client.flags}`)
    await terminal.waitForText(client.readyPattern)
    async function createFile(fileName) {
      const countAnswers = (screen) => screen.match(client.idlePattern)?.length ?? 0
      const answerCount = countAnswers(terminal.captureScreen())
      model.script.push((client.createShellCall ?? agent.createShellCall)(`touch ${fileName}.txt`))
      await submitText(terminal, `create ${fileName}`)
      await terminal.waitUntil((screen) => model.script.length === 0 && countAnswers(screen) > answerCount)
    }
    await createFile('first')
    await createFile('second')
    assert.doesNotMatch(terminal.captureScreen(), /dropped/)

    await client.dropLastPrompt(terminal)
    // The dropped prompt returns to the input box.
    await terminal.waitUntil((screen) => screen.includes('create second') && !screen.includes('second.txt'))
    terminal.pressKeys('C-e', 'C-u')
    await terminal.waitForTextRemoved(/create second/)
    await createFile('third')
    const pattern = /1 dropped turn: second\.txt\. .*rewind revert (\w+)/
    const [, id] = pattern.exec(await terminal.waitForText(pattern))
    // Claude Code writes its transcript asynchronously, so the model may be told only with the following prompt.
    if (name === 'claude') await createFile('fourth')
    assert.ok(model.requests.some((body) => /went back in this conversation[^\]]*second\.txt/.test(body)))
    sandbox.runSuccessfully('revert', id, '-y')
    assert.deepEqual(['first.txt', 'second.txt', 'third.txt'].map(sandbox.hasPath, sandbox), [true, false, true])
  })
}

for (const name of ['codex', 'claude']) {
  test(`${name}: restore --conversation forks before the prompt, with no model request`, async (t) => {
    const { agent, agentEnv, sandbox, model, sendPrompt } = await createAgentFixture(t, name)
    const env = { ...agentEnv, PATH: `${path.dirname(resolveAgentExecutable(name))}:${agentEnv.PATH}` }
    // Asynchronous, so that the scripted model could answer.
    async function runProgram(program, ...args) {
      const pendingRun = promisify(execFile)(program, args, { cwd: sandbox.root, env })
      pendingRun.child.stdin.end()
      return (await pendingRun).stdout
    }
    for (const fileName of ['first', 'second', 'third'])
      await sendPrompt(`create ${fileName}`, [agent.createShellCall(`touch ${fileName}.txt`)])
    const labels = sandbox.listLabels()
    const requestCount = model.requests.length

    await assert.rejects(runProgram(EXECUTABLE_PATH, 'restore', '2', '--conversation'), { code: 2 })
    const [, session] = /^ {2}\w+ (?:--)?resume (\S+)$/m.exec(await runProgram(EXECUTABLE_PATH, 'yes'))
    assert.deepEqual(['first.txt', 'second.txt', 'third.txt'].map(sandbox.hasPath, sandbox), [true, false, false])
    const { conversation } = JSON.parse(
      await runProgram(EXECUTABLE_PATH, 'restore', '3', '--conversation', '-y', '--json'),
    )
    assert.match(conversation.command, name === 'codex' ? /^codex resume \S+$/ : /^claude$/)
    assert.deepEqual([model.requests.length, sandbox.listLabels()], [requestCount, labels])

    const args = agent.getArgs('continue', { resume: true, session })
    await runProgram(name, ...args.map((argument) => (argument === '--last' ? session : argument)))
    assert.match(model.requests.at(-1), /create first/)
    assert.doesNotMatch(model.requests.at(-1), /create second|create third|rewind no/)
  })
}

test('claude: a chat command forks the conversation from inside its hook', async (t) => {
  const { agent, sandbox, sendPrompt } = await createAgentFixture(t, 'claude')
  for (const fileName of ['first', 'second'])
    await sendPrompt(`create ${fileName}`, [agent.createShellCall(`touch ${fileName}.txt`)])
  await sendPrompt('/file-rewind restore 1 --conversation')
  assert.match(await sendPrompt('/file-rewind yes'), /Forked the conversation[^]*claude --resume/)
  assert.equal(sandbox.hasPath('second.txt'), false)
})
