// A whole turn's hooks, and one tool hook, with and without the watcher. The peers are shadow git with and
// without fsmonitor.

import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { Fixture, NATIVE_COMMAND, measureMedians, sleepSync } from './fixture.mjs'
import { TREES } from './trees.mjs'

const MAX_WATCHER_MB = 50
/** Git has had fsmonitor on Linux since 2.55. FSMONITOR_GIT may be the path of such a build. */
const FSMONITOR_GIT = process.env.FSMONITOR_GIT ?? 'git'
const hasFsmonitor = String(spawnSync(FSMONITOR_GIT, ['version', '--build-options']).stdout).includes('fsmonitor')

const READ_ONLY_COMMANDS = ['ls -la', 'rg -n probe .', 'git status --short', "sed -n '1,80p' Makefile"]
/** 12 read-only commands, 5 edits and 3 scripts. */
const TOOL_KINDS = [...'rrrrerresrreresrrers'].map((letter) => ({ r: 'read', e: 'edit', s: 'script' })[letter])
/** The time between a write and the next hook. With none, every written file would be read twice. */
const WRITE_DELAY_MS = 30

const measureMs = async (run) => (await measureMedians(1, { run })).run

class RewindCandidate {
  constructor(fixture, name, config) {
    Object.assign(this, { fixture, home: path.join(fixture.baseDirectory, name) })
    fixture.resetRewind(this.home)
    const configPath = path.join(this.home, 'config.json')
    fs.writeFileSync(configPath, JSON.stringify({ ...JSON.parse(fs.readFileSync(configPath, 'utf8')), ...config }))
    this.runHook('SessionStart')
  }

  runHook(event, fields) {
    const payload = { session_id: 'bench', hook_event_name: event, cwd: this.fixture.root, prompt: 'go', ...fields }
    const script = `exec ${NATIVE_COMMAND} hook codex --home '${this.home}'`
    const response = this.fixture.runShell(script, JSON.stringify(payload))
    if (/watcher|protected/.test(response)) throw new Error(response)
  }

  findProcesses(command) {
    return String(spawnSync('pgrep', ['-f', `${command} ${this.home} `]).stdout).match(/\d+/g) ?? []
  }

  /** Throws unless the watcher is running. Returns its peak memory. */
  readWatcherPeakMb() {
    const [pid] = this.findProcesses('watch-project')
    if (!pid) throw new Error(`${this.fixture.name}: no watcher is running; see \`rewind status\``)
    return Math.round(fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(/^VmHWM:\s*(\d+)/m)[1] / 1024)
  }

  waitUntilIdle() {
    while (this.findProcesses('upkeep').length > 0) sleepSync(20)
  }
}

/** Like `Fixture.createGitCheckpoint`, with a repository of its own and a running daemon. */
class FsmonitorCandidate {
  constructor(fixture) {
    this.fixture = fixture
    this.runGit(`git init -q; git config feature.manyFiles true; git config gc.auto 0; git config core.fsmonitor true
      git fsmonitor--daemon start >/dev/null 2>&1`)
  }

  runGit(script) {
    // With `..` in GIT_DIR, every query of the daemon times out.
    const environment = `export GIT_DIR='${this.fixture.baseDirectory}/fsmonitor' GIT_WORK_TREE="$PWD"`
    this.fixture.runShell(`git() { command '${FSMONITOR_GIT}' "$@"; }; ${environment}; ${script}`)
  }

  /** With `-f`, git bypasses its untracked cache and lists every directory. Without it, ignored files aren't saved. */
  createCheckpoint() {
    this.runGit('git add -A; git commit-tree -m checkpoint $(git write-tree)')
  }
}

/** Plays one turn, and returns the total time of the calls that `onEvent(event, fields)` returns. */
async function measureTurn(fixture, onEvent) {
  let ms = 0
  const sendEvent = async (event, fields) => {
    const run = onEvent(event, fields)
    if (run) ms += await measureMs(run)
  }
  await sendEvent('UserPromptSubmit')
  for (const [index, kind] of TOOL_KINDS.entries()) {
    const file = fixture.files[(++fixture.editCount * 7919) % fixture.files.length]
    const command = {
      read: READ_ONLY_COMMANDS[index % READ_ONLY_COMMANDS.length],
      edit: `*** Begin Patch\n*** Update File: ${file}\n@@\n+// edit\n*** End Patch`,
      script: 'python3 scripts/generate.py',
    }[kind]
    const toolName = kind === 'edit' ? 'apply_patch' : 'Bash'
    const call = { tool_name: toolName, tool_input: { command }, tool_use_id: `call-${fixture.editCount}` }
    await sendEvent('PreToolUse', call)
    if (kind !== 'read') {
      fs.appendFileSync(path.join(fixture.root, file), `// edit ${fixture.editCount}\n`)
      sleepSync(WRITE_DELAY_MS)
    }
    await sendEvent('PostToolUse', call)
  }
  await sendEvent('Stop')
  return { ms }
}

/** Measures each of `checkpoints` after a script has edited one file. */
async function measureToolHooks(fixture, runCount, checkpoints) {
  const withEdit = (run) => run && { before: () => (run(), fixture.editFiles(), sleepSync(WRITE_DELAY_MS)), run }
  const candidates = Object.fromEntries(Object.entries(checkpoints).map(([name, run]) => [name, withEdit(run)]))
  await measureMedians(3, candidates)
  fixture.waitUntilIdle()
  return measureMedians(runCount, candidates)
}

const SCRIPT_CALL = { tool_name: 'Bash', tool_input: { command: 'make' } }
const formatRatio = (time, peerTime, peerName) => `${(peerTime / time).toFixed(1)}x ${peerName}`
const formatRatios = (times) =>
  [
    times.fsmonitor && `hook ${formatRatio(times.hook, times.fsmonitor, 'fsmonitor')}`,
    `watch-off ${formatRatio(times['watch-off'], times.git, 'git')}`,
  ]
    .filter(Boolean)
    .join(', ')

export async function benchmarkTurn(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'turn', TREES.linux)
  const [watched, unwatched] = [{}, { watch: false }].map(
    (config, index) => new RewindCandidate(fixture, `rewind-${index}`, config),
  )
  fixture.resetGit()
  const fsmonitor = hasFsmonitor && new FsmonitorCandidate(fixture)
  try {
    const gitCheckpoints = {
      git: () => fixture.createGitCheckpoint(),
      fsmonitor: fsmonitor && (() => fsmonitor.createCheckpoint()),
    }
    const hookTimes = await measureToolHooks(fixture, 21, {
      hook: () => watched.runHook('PostToolUse', SCRIPT_CALL),
      'watch-off': () => unwatched.runHook('PostToolUse', SCRIPT_CALL),
      ...gitCheckpoints,
    })
    printRow(fixture, 'hook after a script', hookTimes, formatRatios(hookTimes))
    // An untimed checkpoint first saves the other candidates' edits.
    const playHooks = (candidate) => ({
      before: () => (candidate.runHook('SessionStart'), watched.waitUntilIdle(), unwatched.waitUntilIdle()),
      run: () => measureTurn(fixture, (event, fields) => () => candidate.runHook(event, fields)),
    })
    const playCheckpoints = (run) =>
      run && { before: run, run: () => measureTurn(fixture, (event) => event !== 'PostToolUse' && run) }
    const turnTimes = await measureMedians(5, {
      hook: playHooks(watched),
      'watch-off': playHooks(unwatched),
      git: playCheckpoints(gitCheckpoints.git),
      fsmonitor: playCheckpoints(gitCheckpoints.fsmonitor),
    })
    const memory = `watcher ${watched.readWatcherPeakMb()} MB`
    printRow(fixture, 'whole turn', turnTimes, `${formatRatios(turnTimes)}, ${memory}`)
  } finally {
    if (fsmonitor) fsmonitor.runGit('git fsmonitor--daemon stop')
  }
  for (const candidate of [watched, unwatched]) candidate.waitUntilIdle()
  return fixture
}

/** Compares a tool hook at 500,000 files with the small project's, which has no watcher. */
export async function benchmarkHookScaling(tempDirectory, printRow) {
  const fixtures = ['small', 'huge'].map((name) => new Fixture(tempDirectory, `scaling-${name}`, TREES[name]))
  const [small, huge] = fixtures.map((fixture) => new RewindCandidate(fixture, 'rewind', {}))
  const withEdit = (candidate) => ({
    before: () => (candidate.fixture.editFiles(), candidate.waitUntilIdle(), sleepSync(WRITE_DELAY_MS)),
    run: () => candidate.runHook('PostToolUse', SCRIPT_CALL),
  })
  const candidates = { small: withEdit(small), huge: withEdit(huge) }
  huge.fixture.waitUntilIdle()
  await measureMedians(10, candidates)
  const [times, memoryMb] = [await measureMedians(101, candidates), huge.readWatcherPeakMb()]
  const note = `${(times.huge / times.small).toFixed(2)}x as long, watcher ${memoryMb} MB`
  printRow({ name: 'scaling' }, 'hook after a script', times, note)
  if (memoryMb >= MAX_WATCHER_MB) throw new Error(`The watcher's peak memory is over ${MAX_WATCHER_MB} MB.`)
  return huge.fixture
}
