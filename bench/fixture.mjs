// A benchmark project with rewind, shadow git and jj set up on it, and the timing functions.

import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'

const REPOSITORY_ROOT = fileURLToPath(new URL('..', import.meta.url))
const quoteShellArgument = (argument) => `'${argument.replaceAll("'", `'\\''`)}'`
export const NATIVE_COMMAND = quoteShellArgument(path.join(REPOSITORY_ROOT, 'npm/native/rewind'))
export const NODE_COMMAND = quoteShellArgument(process.execPath)
export const CLI_COMMAND = `${NODE_COMMAND} ${quoteShellArgument(path.join(REPOSITORY_ROOT, 'npm/bin.js'))}`
/** Another build of the native executable to compare with, if REWIND_BASELINE is set. */
export const BASELINE_COMMAND =
  process.env.REWIND_BASELINE && quoteShellArgument(resolveBaseline(process.env.REWIND_BASELINE))
export const hasJj = spawnSync('jj', ['--version']).status === 0

function resolveBaseline(file) {
  const executable = path.resolve(process.env.INIT_CWD ?? '.', file)
  if (spawnSync(executable, ['--version']).status === 0) return executable
  throw new Error(`Invalid REWIND_BASELINE: failed to run ${executable}. Set it to a build's npm/native/rewind.`)
}

export function buildFloor() {
  const options = { cwd: REPOSITORY_ROOT, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: Infinity }
  const { stdout } = spawnSync('cargo', ['build', '--release', '--example=floor', '--message-format=json'], options)
  const messages = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  return quoteShellArgument(messages.find((message) => message.target?.name === 'floor').executable)
}

// Bash measures the time, because Node takes longer to start a process than a small hook takes to run.
const TIMING_SCRIPT = 'start=${EPOCHREALTIME/./}; sh -ec "$0" 3>&-; echo $((${EPOCHREALTIME/./} - start)) >&3'
let lastShellDurationMs

const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]
export const sleepSync = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)

export class Fixture {
  constructor(tempDirectory, name, tree) {
    Object.assign(this, { name, ...tree, baseDirectory: path.join(tempDirectory, name) })
    this.root = path.join(this.baseDirectory, 'project')
    this.home = path.join(this.baseDirectory, 'rewind')
    this.baselineHome = path.join(this.baseDirectory, 'baseline')
    fs.mkdirSync(this.root, { recursive: true })
    tree.populate(this.root, tempDirectory)
    const identity = {
      GIT_AUTHOR_NAME: 'b',
      GIT_AUTHOR_EMAIL: 'b@example.com',
      JJ_USER: 'b',
      JJ_EMAIL: 'b@example.com',
    }
    this.env = { PATH: process.env.PATH, HOME: this.baseDirectory, REWIND_HOME: this.home, ...identity }
    Object.assign(this.env, { GIT_COMMITTER_NAME: 'b', GIT_COMMITTER_EMAIL: 'b@example.com' })
    this.files = this.runShell('find . -type f').trim().split('\n').sort()
    this.editCount = 0
  }

  /** Runs a command line as a host would, through a shell. */
  runShell(script, input = '') {
    const options = { cwd: this.root, env: this.env, input, encoding: 'utf8', maxBuffer: Infinity }
    const result = spawnSync('bash', ['-ec', TIMING_SCRIPT, script], {
      ...options,
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    })
    if (result.status !== 0) throw new Error(`${script}\n${result.stdout.slice(0, 2000)}${result.stderr}`)
    lastShellDurationMs = result.output[3] / 1000
    return result.stdout
  }

  runHook(event = 'PreToolUse', { prefix = '', command = NATIVE_COMMAND, home = this.home } = {}) {
    const payload = { session_id: 'bench', hook_event_name: event, cwd: this.root, prompt: 'go', tool_name: 'Bash' }
    const response = this.runShell(
      `exec ${prefix} ${command} hook codex --home ${quoteShellArgument(home)}`,
      JSON.stringify(payload),
    )
    if (response.includes('systemMessage')) throw new Error(response)
  }

  runBaselineHook(event) {
    this.runHook(event, { command: BASELINE_COMMAND, home: this.baselineHome })
  }

  /** Runs a script against the shadow repository, which keeps its index. */
  runShadowGit(script) {
    return this.runShell(`export GIT_DIR=../shadow GIT_WORK_TREE=.; ${script}`)
  }

  createGitCheckpoint() {
    return this.runShadowGit('git add -A -f; git commit-tree -m checkpoint $(git write-tree)').trim()
  }

  resetRewind(home = this.home) {
    this.waitUntilIdle()
    fs.rmSync(home, { recursive: true, force: true })
    fs.mkdirSync(home)
    const config = { hookTimeoutSeconds: 600, maxFileBytes: 32 << 20, ...(home === this.home && this.config) }
    fs.writeFileSync(path.join(home, 'config.json'), JSON.stringify(config))
  }

  resetGit() {
    this.runShell('rm -rf ../shadow; git init -q --bare ../shadow; cd ../shadow')
    this.runShadowGit('git config feature.manyFiles true; git config gc.auto 0; git config core.bare false')
  }

  /** jj's repository is outside the project, behind a symlink, so that shadow git doesn't save it. */
  resetJj() {
    this.runShell(
      'rm -rf .jj ../jj; mkdir ../jj; cd ../jj; jj git init --no-colocate 2>&1; ln -s ../jj/.jj ../project/.jj',
    )
    this.runShell('jj config set --user snapshot.max-new-file-size 32MiB')
  }

  /** Waits for background processes and pending disk writes, so that neither affects the next measurement. */
  waitUntilIdle() {
    for (const home of [this.home, this.baselineHome]) {
      while (spawnSync('pgrep', ['-f', `(upkeep|store-pending) ${home}`]).status === 0) sleepSync(20)
    }
    this.runShell('sync')
  }

  /** Appends to `count` files, spread over the tree and different each time. */
  editFiles(count = 1) {
    this.editCount += 1
    for (let index = 0; index < count; index++) {
      const fileIndex = (Math.floor((index * this.files.length) / count) + this.editCount * 7919) % this.files.length
      fs.appendFileSync(path.join(this.root, this.files[fileIndex]), `\n// edit ${this.editCount}\n`)
    }
  }

  /** Writes the name list that floor.rs reads. */
  writeNameList() {
    const names = []
    const visitDirectory = (directory) => {
      const entries = fs.readdirSync(path.join(this.root, directory), { withFileTypes: true })
      names.push(`${directory}/`)
      for (const entry of entries) if (!entry.isDirectory()) names.push(entry.name)
      for (const entry of entries) if (entry.isDirectory()) visitDirectory(`${directory}/${entry.name}`)
    }
    visitDirectory('.')
    fs.writeFileSync(path.join(this.baseDirectory, 'names'), names.join('\0'))
  }
}

/**
 * Times the candidates in round-robin order, `runCount` times each, and returns the medians in ms.
 * A candidate is a function or `{ before, run }`. `run` may return `{ ms }` to report its own measurement.
 */
export async function measureMedians(runCount, candidates) {
  const enabledCandidates = Object.entries(candidates).filter(([, candidate]) => candidate)
  const times = Object.fromEntries(enabledCandidates.map(([name]) => [name, []]))
  for (let round = 0; round < runCount; round++) {
    for (const [name, candidate] of enabledCandidates) {
      await candidate.before?.()
      lastShellDurationMs = undefined
      const start = performance.now()
      const result = await (candidate.run ?? candidate)()
      times[name].push(result?.ms ?? lastShellDurationMs ?? performance.now() - start)
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, getMedian(values)]))
}
