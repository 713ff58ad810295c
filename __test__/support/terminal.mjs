// A real terminal: a shell in a private tmux server, inside a sandbox.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { REPOSITORY_ROOT } from './sandbox.mjs'

const TIMEOUT_MS = 60_000

/** Installs the built package globally under `sandbox`, as npm does from a tarball. Returns its `bin` directory. */
export function installGlobally(sandbox) {
  const [stagingDirectory, prefix] = ['stage', 'prefix'].map((name) => path.join(sandbox.base, name))
  fs.cpSync(path.join(REPOSITORY_ROOT, 'npm'), path.join(stagingDirectory, 'npm'), { recursive: true })
  const manifest = JSON.parse(fs.readFileSync(path.join(REPOSITORY_ROOT, 'package.json'), 'utf8'))
  // Without its scripts, packing doesn't build again.
  fs.writeFileSync(path.join(stagingDirectory, 'package.json'), JSON.stringify({ ...manifest, scripts: undefined }))
  sandbox.runShell('npm install --global --offline --install-links --no-audit "$STAGE"', {
    env: { STAGE: stagingDirectory, npm_config_prefix: prefix, npm_config_update_notifier: 'false' },
  })
  return path.join(prefix, 'bin')
}

export class Terminal {
  /** Opens a shell in the project, with `binDirectory` first on its PATH. */
  constructor(sandbox, binDirectory, { columns = 100, rows = 30 } = {}) {
    this.sandbox = sandbox
    this.socket = path.join(sandbox.base, 'tmux')
    const configPath = path.join(sandbox.base, 'tmux.conf')
    fs.writeFileSync(configPath, 'set -g status off\nset -g escape-time 0\n')
    const shell = [
      'env',
      `PATH=${binDirectory}:${sandbox.env.PATH}`,
      'PS1=$ ',
      'HISTFILE=',
      'bash',
      '--norc',
      '--noprofile',
    ]
    this.runTmux('-f', configPath, 'new-session', '-d', '-x', String(columns), '-y', String(rows), ...shell)
  }

  runTmux(...args) {
    const result = this.sandbox.runProgram(['tmux', '-u', '-S', this.socket, ...args])
    assert.equal(result.status, 0, result.error?.message ?? result.stderr)
    return result.stdout
  }

  close() {
    this.sandbox.runProgram(['tmux', '-S', this.socket, 'kill-server'])
  }

  /** Sends `keys`, which are tmux key names. */
  pressKeys(...keys) {
    this.runTmux('send-keys', ...keys)
  }

  typeText(text) {
    this.runTmux('send-keys', '-l', '--', text)
  }

  /** Clears the screen and starts a command line. `waitForExit` returns its exit code. */
  startCommand(line) {
    this.commandCount = (this.commandCount ?? 0) + 1
    this.typeText(`printf '\\033[H\\033[2J'; ${line}; echo "run ${this.commandCount} exited $?"`)
    this.pressKeys('Enter')
  }

  async waitForExit() {
    const pattern = new RegExp(`run ${this.commandCount} exited (\\d+)`)
    return Number(pattern.exec(await this.waitForText(pattern))[1])
  }

  /** Returns the text on the screen. `withColors` includes the SGR sequences. */
  captureScreen({ withColors = false } = {}) {
    return this.runTmux('capture-pane', '-p', ...(withColors ? ['-e', '-N'] : []))
  }

  /** Waits until the screen satisfies `predicate`, and returns its text. */
  async waitUntil(predicate, expected = predicate) {
    for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(25)) {
      const screen = this.captureScreen()
      if (predicate(screen)) return screen
      assert.ok(Date.now() < deadline, `Waited for ${expected} on:\n${screen}`)
    }
  }

  waitForText(...patterns) {
    return this.waitUntil((screen) => patterns.every((pattern) => pattern.test(screen)), patterns.join(' and '))
  }

  waitForTextRemoved(pattern) {
    return this.waitUntil((screen) => !pattern.test(screen), `the end of ${pattern}`)
  }
}
