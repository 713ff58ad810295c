// The real agent clients, each with a temporary home and a scripted model.
// Updates, telemetry and plugin sync are off.

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { createSandbox } from '../support/sandbox.mjs'
import { startScriptedModel } from './model.mjs'

export const SECRET = 'hunter2-must-not-leak'

export const resolveAgentExecutable = (name) => fileURLToPath(new URL(`node_modules/.bin/${name}`, import.meta.url))

export const AGENTS = {
  codex: {
    command: '$rewind',
    getSettings: ({ url }) => ({
      '.codex/config.toml': `model_provider = "scripted"
check_for_update_on_startup = false
[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[features]
plugins = false
`,
    }),
    getEnv: () => ({}),
    getArgs: (
      prompt,
      { resume, sandboxMode = 'workspace-write', flags = ['--dangerously-bypass-hook-trust', '-m', 'gpt-5.5'] },
    ) => [
      'exec',
      '--skip-git-repo-check',
      '-s',
      sandboxMode,
      ...flags,
      ...(resume ? ['resume', '--last'] : []),
      prompt,
    ],
    createShellCall: (cmd) => ({ name: 'exec_command', input: { cmd } }),
    createWriteCall: (file, line) => ({
      name: 'apply_patch',
      input: `*** Begin Patch\n*** Add File: ${file}\n+${line}\n*** End Patch\n`,
    }),
  },
  claude: {
    command: '/file-rewind',
    getSettings: () => ({
      '.claude/settings.json': { permissions: { defaultMode: 'acceptEdits', allow: ['Bash', 'Edit', 'Write'] } },
    }),
    getEnv: ({ url }) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: 'scripted',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      DISABLE_AUTOUPDATER: '1',
    }),
    getArgs: (prompt, { resume, session }) => ['-p', prompt, resume ? '--resume' : '--session-id', session],
    createShellCall: (command) => ({ name: 'Bash', input: { command } }),
    createWriteCall: (file, line) => ({ name: 'Write', input: { file_path: file, content: `${line}\n` } }),
  },
  gemini: {
    command: '$rewind',
    getSettings: (_, sandbox) => ({
      '.gemini/settings.json': {
        security: { auth: { selectedType: 'gemini-api-key' } },
        model: { name: 'gemini-2.5-flash' },
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        privacy: { usageStatisticsEnabled: false },
        tools: { useRipgrep: false, allowed: ['run_shell_command', 'write_file', 'replace'] },
      },
      '.gemini/trustedFolders.json': { [sandbox.root]: 'TRUST_FOLDER' },
    }),
    getEnv: ({ url }) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: 'scripted' }),
    getArgs: (prompt, { resume }) => ['-p', prompt, ...(resume ? ['--resume', 'latest'] : [])],
    createShellCall: (command) => ({ name: 'run_shell_command', input: { command } }),
    createWriteCall: (file, line) => ({ name: 'write_file', input: { file_path: file, content: `${line}\n` } }),
  },
  copilot: {
    command: '$rewind',
    chatCommandExitCode: 1,
    getSettings: () => ({}),
    getEnv: ({ url }) => ({
      COPILOT_OFFLINE: 'true',
      COPILOT_AUTO_UPDATE: 'false',
      COPILOT_MODEL: 'scripted',
      COPILOT_PROVIDER_BASE_URL: `${url}/v1`,
      // The executable unpacks itself, which takes seconds for each new directory.
      COPILOT_PKG_CACHE_HOME: fileURLToPath(new URL('node_modules/.cache/copilot', import.meta.url)),
    }),
    getArgs: (prompt, { resume }) => ['-p', prompt, '--allow-all', ...(resume ? ['--continue'] : [])],
    createShellCall: (command) => ({ name: 'bash', input: { command, description: 'run' } }),
    createWriteCall: (file, line) => ({ name: 'create', input: { path: file, file_text: `${line}\n` } }),
  },
  opencode: {
    command: '/rewind',
    getSettings: ({ url }) => ({
      '.config/opencode/opencode.json': {
        autoupdate: false,
        share: 'disabled',
        model: 'mock/scripted',
        enabled_providers: ['mock'],
        permission: 'allow',
        provider: {
          mock: {
            npm: '@ai-sdk/openai-compatible',
            models: { scripted: {}, 'gpt-5': {} },
            options: { baseURL: `${url}/v1`, apiKey: 'scripted' },
          },
        },
      },
    }),
    getEnv: () => ({
      OPENCODE_DISABLE_AUTOUPDATE: '1',
      OPENCODE_DISABLE_MODELS_FETCH: '1',
      OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
      OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
      npm_config_offline: 'true',
    }),
    getArgs: (prompt, { resume, flags = [] }) => ['run', ...flags, ...(resume ? ['--continue'] : []), prompt],
    createShellCall: (command) => ({ name: 'bash', input: { command, description: 'run' } }),
    createWriteCall: (file, line) => ({ name: 'write', input: { filePath: file, content: `${line}\n` } }),
  },
  qwen: {
    command: '$rewind',
    getSettings: () => ({
      '.qwen/settings.json': {
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        security: { auth: { selectedType: 'openai' } },
        // Background requests would consume the script.
        memory: { enableManagedAutoMemory: false },
      },
    }),
    getEnv: ({ url }) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: 'scripted', OPENAI_MODEL: 'scripted' }),
    getArgs: (prompt, { resume, session }) => ['-y', '-p', prompt, resume ? '--resume' : '--session-id', session],
    createShellCall: (command) => ({ name: 'run_shell_command', input: { command } }),
    createWriteCall: (file, line) => ({ name: 'write_file', input: { file_path: file, content: `${line}\n` } }),
  },
}

/** A small project with rewind installed in the agent `name`. `sendPrompt` sends the next prompt of one session. */
export async function createAgentFixture(t, name, { getRewindEnv } = {}) {
  const agent = AGENTS[name]
  const sandbox = createSandbox(t, { 'README.md': 'hello\n', 'src/app.js': 'one\r\ntwo', '.gitignore': '.env\n' })
  sandbox.writeFile('src/bin/run.sh', '#!/bin/sh\n', 0o755)
  sandbox.writeFile('.env', `TOKEN=${SECRET}\n`, 0o600)
  const model = await startScriptedModel(t)
  for (const [file, content] of Object.entries(agent.getSettings(model, sandbox))) {
    fs.mkdirSync(path.dirname(path.join(sandbox.home, file)), { recursive: true })
    fs.writeFileSync(path.join(sandbox.home, file), typeof content === 'string' ? content : JSON.stringify(content))
  }
  // Only rewind's own commands see these variables, as when they are set in another terminal.
  const agentEnv = { ...sandbox.env, ...agent.getEnv(model) }
  Object.assign(sandbox.env, getRewindEnv?.(sandbox))
  sandbox.runSuccessfully('install', name)

  const session = { session: randomUUID(), resume: false }
  async function sendPrompt(prompt, calls = [], options = {}) {
    model.script.push(...calls)
    const args = agent.getArgs(prompt, { ...session, ...options })
    const pendingRun = promisify(execFile)(resolveAgentExecutable(name), args, {
      cwd: sandbox.root,
      env: agentEnv,
      timeout: 240_000,
    })
    pendingRun.child.stdin.end()
    const { stdout, stderr } = await pendingRun.catch((error) => {
      if (prompt.startsWith(agent.command) && error.code === agent.chatCommandExitCode) return error
      throw error
    })
    assert.deepEqual(model.script, [], `the agent stopped early\n${stdout}${stderr}`)
    session.resume = true
    return stdout + stderr
  }
  return { agent, agentEnv, sandbox, model, sendPrompt }
}
