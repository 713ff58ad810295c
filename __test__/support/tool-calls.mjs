// Claude Code's tool hooks in a sandbox, for tests of what a tool call destroys outside the project.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { createRepository, GIT_IDENTITY } from './repository.mjs'
import { createSandbox, EXECUTABLE_PATH } from './sandbox.mjs'

export class ToolSession {
  #callCount = 0

  constructor(sandbox, session = 'session-a') {
    Object.assign(this, { sandbox, session })
  }

  buildPayload(event, fields) {
    return this.sandbox.buildPayload(event, { session_id: this.session, ...fields })
  }

  runHook(event, fields, options) {
    const input = this.buildPayload(event, fields)
    const result = this.sandbox.runProgram([EXECUTABLE_PATH, 'hook', 'claude'], { input, ...options })
    assert.equal(result.status, 0, result.stderr)
    return result.stdout ? JSON.parse(result.stdout) : null
  }

  /** The fields of a new call of `tool`. A string `input` is a shell command. */
  createCall(input, tool = 'Bash') {
    const toolInput = typeof input === 'string' ? { command: input } : input
    return { tool_name: tool, tool_input: toolInput, tool_use_id: `call-${++this.#callCount}` }
  }

  /** Sends `command` to the hook, and never runs it. Returns the reason if it is denied. */
  findDenial(command, options) {
    const output = this.runHook('PreToolUse', this.createCall(command), options)?.hookSpecificOutput
    return output?.permissionDecision === 'deny' ? output.permissionDecisionReason : undefined
  }

  /** Runs `command` between its hooks, neither of which may reply. */
  runCommand(command) {
    const call = this.createCall(command)
    assert.equal(this.runHook('PreToolUse', call), null)
    const result = this.sandbox.runProgram(['bash', '-ec', command])
    assert.equal(result.status, 0, result.stderr)
    assert.equal(this.runHook('PostToolUse', call), null)
  }

  startTurn(prompt = 'go') {
    return this.runHook('UserPromptSubmit', { prompt })
  }

  runTurn(...commands) {
    this.startTurn()
    for (const command of commands) this.runCommand(command)
    return this.runHook('Stop')
  }
}

/** Writes `files`, whose paths are relative to the sandbox's home directory. */
export function writeHomeFiles(sandbox, files) {
  for (const [name, content] of Object.entries(files)) sandbox.writeFile(`../home/${name}`, content)
}

/** A project, and `homeFiles` outside it. The home directory isn't temporary, although it is in `/tmp`. */
export function createSessionFixture(t, homeFiles = {}, projectFiles = { 'a.txt': 'a\n' }) {
  const sandbox = createSandbox(t, projectFiles)
  writeHomeFiles(sandbox, homeFiles)
  return { sandbox, session: new ToolSession(sandbox), resolveHomePath: (name) => path.join(sandbox.home, name) }
}

/** Creates a repository with branches, a stash and staged work at `~/sibling`, and returns its path. */
export function createSiblingRepository(sandbox) {
  const directory = path.join(sandbox.home, 'sibling')
  Object.assign(sandbox.env, GIT_IDENTITY)
  fs.mkdirSync(directory)
  createRepository(sandbox, directory)
  return directory
}

/** Every file and symlink in the store's captures. */
export function listCapturedPaths(sandbox) {
  const directory = path.join(sandbox.store, 'external')
  if (!fs.existsSync(directory)) return []
  const names = fs.readdirSync(directory, { recursive: true })
  return names.map((name) => path.join(directory, name)).filter((file) => !fs.lstatSync(file).isDirectory())
}
