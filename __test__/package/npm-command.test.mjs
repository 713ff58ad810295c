// The npm command runs inside Node, and must behave as the native executable does.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, ENTRY_POINTS, REPOSITORY_ROOT } from '../support/sandbox.mjs'

/** Runs a shell script in which "$@" is rewind. */
const runScript = (sandbox, text, options) => sandbox.runProgram(['sh', '-ec', text, 'sh', ...sandbox.command], options)

for (const [name, command] of Object.entries(ENTRY_POINTS)) {
  const createProject = (t, files = { 'a.txt': 'a\n' }) => createSandbox(t, files, { command })

  test(`${name}: arguments arrive byte for byte`, (t) => {
    const text = String.raw`"$@" run -- printf '[%s]' "$(printf 'caf\351')" '' "$(printf '\357\277\275')" --inspect`
    assert.equal(
      runScript(createProject(t), text, { encoding: 'latin1' }).stdout,
      '[caf\xe9][][\xef\xbf\xbd][--inspect]',
    )
  })

  test(`${name}: a child process inherits every descriptor of the command`, (t) => {
    const sandbox = createProject(t)
    const result = runScript(
      sandbox,
      `echo piped | "$@" run -- sh -c 'cat; cat <&3; cat <&4; echo err >&2' 3<a.txt 4<&0 </dev/null`,
    )
    assert.equal(result.stdout, 'a\npiped\n')
    assert.match(result.stderr, /^err$/m)
  })

  test(`${name}: a slow reader gets all the output, and a closed pipe causes no error`, (t) => {
    const sandbox = createProject(t, { 'big.txt': 'line\n'.repeat(400_000) })
    sandbox.runSuccessfully('save')
    assert.equal(Number(runScript(sandbox, '"$@" show 1:big.txt | (sleep 0.3; wc -c)').stdout), 2_000_000)
    const { stdout, stderr } = runScript(sandbox, '"$@" show 1:big.txt | head -n 1')
    assert.deepEqual([stdout, stderr], ['line\n', ''])
  })

  test(`${name}: exit codes pass through`, (t) => {
    const sandbox = createProject(t)
    assert.equal(sandbox.runRewind(['run', '--', 'sh', '-c', 'exit 7']).status, 7)
    assert.equal(sandbox.runRewind(['no-such-command']).status, 2)
  })

  for (const signal of ['INT', 'TERM']) {
    test(`${name}: the child command handles SIG${signal}`, async (t) => {
      const sandbox = createProject(t)
      const trapScript = `trap 'echo bye > a.txt; exit 9' ${signal}; echo ready; while :; do sleep 0.05; done`
      const { child, done } = sandbox.startRewind(['run', '--', 'sh', '-c', trapScript], { detached: true })
      await once(child.stdout, 'data')
      process.kill(-child.pid, `SIG${signal}`)
      assert.equal((await done).status, 9)
      sandbox.runSuccessfully('revert', '1', '-y')
      assert.equal(sandbox.readFile('a.txt'), 'a\n')
    })
  }
}

test('arguments are preserved when a process title overwrites their bytes', (t) => {
  const sandbox = createSandbox(t, {}, { command: ENTRY_POINTS.npm })
  assert.equal(
    sandbox.runRewind(['run', '--', 'echo', 'hello'], { env: { NODE_OPTIONS: '--title=other' } }).stdout,
    'hello\n',
  )
})

test('without the addon, the command that builds it is printed, and a hook still exits 0', (t) => {
  const sandbox = createSandbox(t)
  const clone = path.join(sandbox.base, "it's a clone")
  const isSourcePath = (source) => path.basename(source) !== 'native'
  for (const entry of ['npm', 'package.json', 'Cargo.toml']) {
    fs.cpSync(path.join(REPOSITORY_ROOT, entry), path.join(clone, entry), { recursive: true, filter: isSourcePath })
  }
  const cliCommand = [process.execPath, path.join(clone, 'npm/bin.js')]

  const { status, stderr } = sandbox.runProgram([...cliCommand, 'list'])
  assert.equal(status, 1)
  const buildCommand = stderr.trim().split('\n').at(-1)
  assert.equal(sandbox.runShell(`printf '%s\\n' ${buildCommand}`), `node\n${clone}/npm/build.js\n`)
  assert.equal(sandbox.runProgram([...cliCommand, 'hook', 'codex']).status, 0)
  assert.match(sandbox.runProgram([process.execPath, '-e', 'require(process.argv[1])', clone]).stderr, /ADDON_MISSING/)

  const build = sandbox.runProgram([process.execPath, path.join(clone, 'npm/build.js')], {
    env: { PATH: sandbox.home },
  })
  assert.equal(build.status, 1)
  assert.match(build.stderr, /Failed to run cargo.*Install Rust/)
})

test('the npm package and the crate have the same version', (t) => {
  const { version } = JSON.parse(fs.readFileSync(path.join(REPOSITORY_ROOT, 'package.json'), 'utf8'))
  assert.equal(createSandbox(t).runSuccessfully('--version'), `rewind ${version}\n`)
})
