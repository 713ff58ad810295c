// The real Pi, offline, in a temporary home, with a scripted model.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'

import { createSandbox } from '../support/sandbox.mjs'

export const SECRET = 'hunter2-must-not-leak'

const resolveLocalPath = (name) => fileURLToPath(new URL(name, import.meta.url))
export const MODEL_EXTENSION = resolveLocalPath('pi-model.mjs')
export const VERSIONS = {
  '1.11.0': { agent: 'node_modules/@earendil-works/pi-coding-agent', ai: 'node_modules/@earendil-works/pi-ai' },
  '0.84.4': { agent: 'node_modules/pi-sdk', ai: 'node_modules/pi-sdk/node_modules/@earendil-works/pi-ai' },
}

export const SCRIPT = {
  'edit the app': [
    { tool: 'read', path: 'src/app.js' },
    { tool: 'write', path: 'src/app.js', content: 'edited\n' },
  ],
  'bad command': [{ tool: 'bash', command: 'rm -r src .env; echo junk > junk.txt' }],
  'say hello': [],
}

/** A small project with an ignored secret. Adds `addScript`, `readModelRequests` and `piCommand` to the sandbox. */
export function createPiSandbox(t, version = '1.11.0') {
  const sandbox = createSandbox(t, { 'src/app.js': 'original\n', '.gitignore': '.env\n' })
  sandbox.writeFile('.env', `KEY=${SECRET}\n`, 0o600)
  const { agent, ai } = VERSIONS[version]
  const offlineEnv = { PI_OFFLINE: '1', PI_SKIP_VERSION_CHECK: '1', PI_TELEMETRY: '0' }
  Object.assign(sandbox.env, offlineEnv, {
    SCRIPT_DIRECTORY: sandbox.base,
    PI_AI_MODULE: resolveLocalPath(`${ai}/dist/index.js`),
  })
  const { bin } = JSON.parse(fs.readFileSync(resolveLocalPath(`${agent}/package.json`), 'utf8'))
  sandbox.piCommand = [
    process.execPath,
    resolveLocalPath(`${agent}/${bin.pi}`),
    '-e',
    MODEL_EXTENSION,
    '--provider',
    'faux',
    '--model',
    'scripted',
  ]
  sandbox.agentDir = path.join(sandbox.home, '.pi/agent')
  fs.mkdirSync(sandbox.agentDir, { recursive: true })

  const [script, requestLogPath] = [{}, path.join(sandbox.base, 'requests.jsonl')]
  sandbox.addScript = (prompts) =>
    fs.writeFileSync(path.join(sandbox.base, 'script.json'), JSON.stringify(Object.assign(script, prompts)))
  sandbox.addScript(SCRIPT)
  fs.writeFileSync(requestLogPath, '')
  sandbox.readModelRequests = () => fs.readFileSync(requestLogPath, 'utf8').split('\n').slice(0, -1)
  return sandbox
}

/** Pi in RPC mode. Dialogs take their answers from `answers`: a boolean, a pattern for an option, or a function. */
export class PiRpcClient extends EventEmitter {
  answers = []
  dialogs = []
  notices = []

  constructor(t, sandbox) {
    super()
    const [program, ...args] = sandbox.piCommand
    this.child = spawn(program, [...args, '--mode', 'rpc'], {
      cwd: sandbox.root,
      env: sandbox.env,
      stdio: ['pipe', 'pipe', 'inherit'],
    })
    t.after(() => this.child.kill('SIGKILL'))
    this.child.on('exit', (code, signal) => signal || this.emit('error', new Error(`Pi exited with ${code}`)))
    let partialLine = ''
    this.child.stdout.setEncoding('utf8').on('data', (chunk) => {
      const lines = (partialLine + chunk).split('\n')
      partialLine = lines.pop()
      for (const line of lines) this.#handleEvent(JSON.parse(line))
    })
  }

  #writeMessage(message) {
    this.child.stdin.write(`${JSON.stringify(message)}\n`)
  }

  #handleEvent(event) {
    if (event.type === 'extension_error') this.emit('error', new Error(JSON.stringify(event)))
    else if (event.type === 'response') this.emit(event.id, event)
    else if (event.type !== 'extension_ui_request') this.emit(event.type, event)
    else if (event.method === 'notify') this.notices.push(event.message)
    else if (['select', 'confirm'].includes(event.method)) {
      this.dialogs.push(event)
      const next = this.answers.shift()
      const answer = typeof next === 'function' ? next() : next
      const reply =
        answer instanceof RegExp
          ? { value: event.options.find((option) => answer.test(option)) }
          : { confirmed: answer }
      this.#writeMessage({
        type: 'extension_ui_response',
        id: event.id,
        ...(answer === undefined ? { cancelled: true } : reply),
      })
    }
  }

  async sendRequest(command) {
    const id = crypto.randomUUID()
    this.#writeMessage({ id, ...command })
    const [response] = await once(this, id)
    assert.ok(response.success, response.error)
    return response.data
  }

  async sendPrompt(message) {
    await Promise.all([once(this, 'agent_settled'), this.sendRequest({ type: 'prompt', message })])
  }

  /** Runs a slash command, and returns the dialogs that it showed. */
  async runCommand(message, ...answers) {
    Object.assign(this, { answers, dialogs: [] })
    await this.sendRequest({ type: 'prompt', message })
    assert.deepEqual(this.answers, [], `unused answers; notices: ${this.notices}`)
    return this.dialogs
  }
}
