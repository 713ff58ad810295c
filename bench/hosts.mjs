// Each host's tool hook beside Codex's, in a small project, where the adapter's share is largest.

import { Fixture, NATIVE_COMMAND, measureMedians, sleepSync } from './fixture.mjs'
import { TREES } from './trees.mjs'

/** The fields in which each host's payload for the start of a shell command differs from Claude Code's. */
const HOST_FIELDS = {
  codex: () => ({}),
  claude: () => ({}),
  gemini: () => ({ hook_event_name: 'BeforeTool', tool_name: 'run_shell_command' }),
  copilot: () => ({ tool_use_id: undefined }),
  opencode: () => ({ hook_event_name: 'tool.execute.before', tool_name: 'bash' }),
  qwen: () => ({ tool_name: 'run_shell_command' }),
  cursor: (root) => ({ hook_event_name: 'preToolUse', tool_name: 'Shell', workspace_roots: [root] }),
}

export async function benchmarkHosts(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'hosts', TREES.small)
  const { root, home } = fixture
  Object.assign(fixture.env, { CLAUDE_PROJECT_DIR: root, GEMINI_PROJECT_DIR: root, QWEN_PROJECT_DIR: root })
  fixture.resetRewind()
  const createHook = ([host, getFields]) => {
    const call = { tool_name: 'Bash', tool_use_id: 'call', tool_input: { command: 'npm test' } }
    const payload = { session_id: 'bench', hook_event_name: 'PreToolUse', cwd: root, ...call, ...getFields(root) }
    return [
      host,
      () => fixture.runShell(`exec ${NATIVE_COMMAND} hook ${host} --home '${home}'`, JSON.stringify(payload)),
    ]
  }
  const candidates = Object.fromEntries(Object.entries(HOST_FIELDS).map(createHook))
  sleepSync(100)
  await measureMedians(2, candidates)
  // A hook that ignored its payload would look fast.
  const stdout = fixture.runShell(`${NATIVE_COMMAND} --json list`)
  if (JSON.parse(stdout).checkpoints.length !== Object.keys(candidates).length)
    throw new Error(`A host recorded no turn: ${stdout}`)
  const times = await measureMedians(101, candidates)
  const maxRatio = Math.max(...Object.values(times)) / times.codex
  printRow(fixture, 'tool hook', times, `slowest ${maxRatio.toFixed(2)}x codex`)
  return fixture
}
