// Host settings files in a sandbox's home directory.

import fs from 'node:fs'
import path from 'node:path'
import { createSandbox, snapshotDirectory } from '../support/sandbox.mjs'

export const SETTINGS_FILES = {
  codex: '.codex/hooks.json',
  claude: '.claude/settings.json',
  gemini: '.gemini/settings.json',
  pi: '.pi/agent/settings.json',
  'pi-harness': '.pi-harness/profiles/default/cordis.yml',
}

export const HARNESS_PROFILE = `# Café profile
- id: agent
  name: cordis:group
  group: true
  config:
    - id: models
      config:
        provider: !!js process.env.PROVIDER ?? 'none'

    # Starts last.
    - id: runtime # the agent itself
      name: "@pi-harness/core/plugins/runtime"
    - id: stdio
`

export function writeHomeFile(sandbox, name, text) {
  fs.mkdirSync(path.dirname(path.join(sandbox.home, name)), { recursive: true })
  fs.writeFileSync(path.join(sandbox.home, name), text)
}

/** The `kind` of each problem that `doctor` reports for any host. */
export const listProblemKinds = (sandbox) =>
  sandbox.runJson('doctor').hosts.flatMap((host) => host.problems.map((problem) => problem.kind))

/** A sandbox whose home directory contains `files`, with accessors that take paths relative to that directory. */
export function createHomeFixture(t, files = {}) {
  const sandbox = createSandbox(t)
  const resolveHomePath = (name) => path.join(sandbox.home, name)
  for (const [name, text] of Object.entries(files)) writeHomeFile(sandbox, name, text)
  return {
    sandbox,
    resolveHomePath,
    readSettings: (name) => fs.readFileSync(resolveHomePath(name), 'utf8'),
    writeSettings: (name, text) => writeHomeFile(sandbox, name, text),
    snapshotSettings: () =>
      Object.fromEntries(
        Object.entries(snapshotDirectory(sandbox.home)).filter(([name]) => !name.startsWith('.rewind')),
      ),
    listProblems: () => listProblemKinds(sandbox),
  }
}
