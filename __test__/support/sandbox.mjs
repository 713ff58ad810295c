// A temporary home directory and project, with methods that run rewind in them.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { fileURLToPath } from 'node:url'

export const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const IS_WINDOWS = process.platform === 'win32'
/** Set by scripts/test-wine.sh. Wine has no Git, symlinks or junctions. */
export const IS_WINE = process.env.REWIND_TEST_WINE === '1'
export const EXECUTABLE_PATH = path.join(REPOSITORY_ROOT, 'npm/native', IS_WINDOWS ? 'rewind.exe' : 'rewind')
/** Command prefixes for the two entry points. They share all code; the native one starts faster. */
export const ENTRY_POINTS = {
  native: [EXECUTABLE_PATH],
  npm: [process.execPath, path.join(REPOSITORY_ROOT, 'npm/bin.js')],
}

/** faults/apfs.test.mjs sets the variable. */
export const REQUIRES_UTF8_NAMES = process.platform !== 'linux' || process.env.REWIND_TEST_APFS === '1'

export const LINUX_ONLY = { skip: process.platform !== 'linux' }

/** Creates a sandbox that is removed when the test `t` ends. `files` maps paths to contents. */
export function createSandbox(t, files = {}, { command = ENTRY_POINTS.native } = {}) {
  const sandbox = new Sandbox({ command, test: t })
  t.after(() => sandbox.removeDirectory())
  sandbox.writeFiles(files)
  return sandbox
}

export class Sandbox {
  constructor({ command = ENTRY_POINTS.native, parentDirectory = os.tmpdir(), test } = {}) {
    this.test = test
    this.command = command
    this.base = fs.realpathSync.native(fs.mkdtempSync(path.join(parentDirectory, 'rewind-test-')))
    for (const name of ['home', 'project', 'tmp']) fs.mkdirSync(path.join(this.base, name))
    this.home = path.join(this.base, 'home')
    this.root = path.join(this.base, 'project')
    this.rewindHome = path.join(this.home, '.rewind')
    this.env = {
      PATH: process.env.PATH,
      HOME: this.home,
      TMPDIR: path.join(this.base, 'tmp'),
      LANG: 'C.UTF-8',
      TZ: 'UTC',
    }
    if (IS_WINDOWS) Object.assign(this.env, { USERPROFILE: this.home, TMP: this.env.TMPDIR, TEMP: this.env.TMPDIR })
  }

  removeDirectory() {
    if (IS_WINDOWS) return removeWindowsTree(this.base)
    spawnSync('chmod', ['-R', 'u+rwX', this.base])
    // Background maintenance may still be creating files.
    for (let attempt = 0; attempt < 20 && fs.existsSync(this.base); attempt++) spawnSync('rm', ['-rf', this.base])
  }

  resolvePath(name) {
    return path.join(this.root, name)
  }

  writeFile(name, content, mode) {
    fs.mkdirSync(path.dirname(this.resolvePath(name)), { recursive: true })
    fs.writeFileSync(this.resolvePath(name), content)
    if (mode !== undefined) fs.chmodSync(this.resolvePath(name), mode)
  }

  writeFiles(files) {
    for (const [name, content] of Object.entries(files)) this.writeFile(name, content)
  }

  readFile(name) {
    return fs.readFileSync(this.resolvePath(name), 'utf8')
  }

  hasPath(name) {
    return fs.lstatSync(this.resolvePath(name), { throwIfNoEntry: false }) !== undefined
  }

  writeConfig(config) {
    fs.mkdirSync(this.rewindHome, { recursive: true })
    const text = typeof config === 'string' ? config : JSON.stringify(config)
    fs.writeFileSync(path.join(this.rewindHome, 'config.json'), text)
  }

  /** Runs a program in the project directory and returns `{ status, stdout, stderr }`. */
  runProgram([program, ...args], { env, ...options } = {}) {
    if ((IS_WINDOWS && program === 'sh') || (IS_WINE && program === 'git')) {
      // The error ends the test, which then counts as skipped.
      this.test?.skip(`needs ${program}`)
      throw new Error(`${program} is unavailable`)
    }
    const defaults = { cwd: this.root, encoding: 'utf8', maxBuffer: Infinity, timeout: 120_000 }
    const spawnProgram = () => spawnSync(program, args, { ...defaults, env: { ...this.env, ...env }, ...options })
    const result = spawnProgram()
    // Wine occasionally fails to create a process, which then has no output.
    return IS_WINE && result.error && !result.output ? spawnProgram() : result
  }

  #succeed(argv, options) {
    const result = this.runProgram(argv, options)
    assert.equal(result.status, 0, `${argv.join(' ')}\n${result.stdout}${result.stderr}`)
    return result.stdout
  }

  runShell(script, options) {
    return this.#succeed(['sh', '-ec', script], options)
  }

  runGit(...args) {
    return this.#succeed(['git', '-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args])
  }

  /** Runs rewind without checking its exit code. */
  runRewind(args, options) {
    return this.runProgram([...this.command, ...args], options)
  }

  /** Runs rewind, asserts success and returns its output. */
  runSuccessfully(...args) {
    return this.#succeed([...this.command, ...args])
  }

  /** Runs rewind with `--json`; the exit code is added as `status`. */
  runJson(...args) {
    const result = this.runRewind(['--json', ...args])
    assert.ok(result.stdout, `rewind ${args.join(' ')} printed no JSON\n${result.error ?? result.stderr}`)
    return { ...JSON.parse(result.stdout), status: result.status }
  }

  /** Starts rewind and returns `{ child, done }`. With `input: null`, standard input stays open. */
  startRewind(args, { input, env, ...options } = {}) {
    const [program, ...prefixArguments] = this.command
    const child = spawn(program, [...prefixArguments, ...args], {
      cwd: this.root,
      env: { ...this.env, ...env },
      ...options,
    })
    const output = { stdout: '', stderr: '' }
    for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (output[name] += chunk))
    child.stdin.on('error', () => {})
    if (input !== null) child.stdin.end(input)
    const done = new Promise((resolve) => child.on('close', (status, signal) => resolve({ status, signal, ...output })))
    return { child, done }
  }

  /** Builds a Codex hook payload. */
  buildPayload(event, fields = {}) {
    return JSON.stringify({ session_id: 'session-a', cwd: this.root, hook_event_name: event, ...fields })
  }

  /** Runs a Codex hook and returns its reply, or null if it prints nothing. */
  runHook(event, fields, options) {
    const stdout = this.#succeed([EXECUTABLE_PATH, 'hook', 'codex'], {
      input: this.buildPayload(event, fields),
      ...options,
    })
    return stdout ? JSON.parse(stdout) : null
  }

  /** Records a complete turn, with one shell tool call for each function in `steps`. */
  recordTurn(prompt, steps, session = 'session-a') {
    const turn = { session_id: session, turn_id: `turn-${(this.turns = (this.turns ?? 0) + 1)}` }
    this.runHook('UserPromptSubmit', { ...turn, prompt })
    for (const [index, step] of [steps].flat().entries()) {
      const call = {
        ...turn,
        tool_name: 'Bash',
        tool_input: { command: `step ${index + 1}` },
        tool_use_id: `call-${index}`,
      }
      this.runHook('PreToolUse', call)
      step()
      this.runHook('PostToolUse', call)
    }
    this.runHook('Stop', turn)
  }

  /** The labels that `list` prints, newest first. */
  listLabels(...args) {
    return this.runJson('list', '-n', '5000', ...args).checkpoints.map((row) => row.label)
  }

  get store() {
    return this.runJson('status').store
  }

  takeSnapshot() {
    return snapshotDirectory(this.root)
  }

  /** Asserts that `git fsck --strict` accepts the store. Under Wine, the test goes on without that check. */
  assertGitFsckPasses() {
    if (IS_WINE) return
    const result = this.runProgram(['git', '--git-dir', this.store, 'fsck', '--strict', '--no-dangling'])
    assert.equal(result.status, 0, result.stdout + result.stderr)
  }
}

/** Best effort: the worker process of an open `Project` may still have a pack mapped. */
function removeWindowsTree(root) {
  try {
    removePath(root)
  } catch {}
}

/** `rm -rf`. Under Wine, Node can't delete a read-only file. */
export function removePath(target) {
  const stat = IS_WINE && fs.lstatSync(target, { throwIfNoEntry: false })
  if (stat) fs.chmodSync(target, 0o700)
  if (stat && stat.isDirectory()) for (const name of fs.readdirSync(target)) removePath(`${target}/${name}`)
  fs.rmSync(target, { recursive: true, force: true })
}

/** Maps each path under `root` to its type, mode and content. Latin-1 preserves every byte of names and contents. */
export function snapshotDirectory(root) {
  const entries = {}
  const visitEntry = (name) => {
    const absolutePath = Buffer.concat([Buffer.from(`${root}/`), Buffer.from(name, 'latin1')])
    const stat = fs.lstatSync(absolutePath)
    const mode = (stat.mode & 0o7777).toString(8)
    if (stat.isSymbolicLink()) entries[name] = `link ${fs.readlinkSync(absolutePath, 'latin1')}`
    else if (stat.isFile()) entries[name] = `file ${mode} ${fs.readFileSync(absolutePath, 'latin1')}`
    else if (!stat.isDirectory()) entries[name] = 'special'
    else {
      entries[name] = `directory ${mode}`
      for (const child of fs.readdirSync(absolutePath, 'latin1')) visitEntry(name === '.' ? child : `${name}/${child}`)
    }
  }
  visitEntry('.')
  return entries
}

/** Returns a deterministic `random()` in [0, 1), with the methods `below(limit)` and `pick(list)`. */
export function createSeededRandom(seed) {
  let state = seed >>> 0
  const random = () => {
    state = (state + 0x9e3779b9) >>> 0
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97)
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32
  }
  random.below = (limit) => Math.floor(random() * limit)
  random.pick = (list) => list[random.below(list.length)]
  return random
}
