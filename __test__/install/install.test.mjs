// Installs the last commit by each supported method, then records and restores a turn with the result.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { after, before, test } from 'node:test'
import { createSandbox, REPOSITORY_ROOT, Sandbox } from '../support/sandbox.mjs'

const manifest = JSON.parse(fs.readFileSync(path.join(REPOSITORY_ROOT, 'package.json'), 'utf8'))
const { version } = manifest
const findExecutable = (name) => execFileSync('sh', ['-c', 'command -v "$0"', name], { encoding: 'utf8' }).trim()
const buildSandbox = new Sandbox()
const clonePath = path.join(buildSandbox.base, 'clone')
const tarballPath = path.join(buildSandbox.base, `file-rewind-${version}.tgz`)

/** A developer's environment, with the caller's registries and toolchain but a temporary home. */
const developerEnv = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_TEST)/.test(name))),
  npm_config_userconfig: process.env.npm_config_userconfig ?? path.join(os.homedir(), '.npmrc'),
  CARGO_HOME: process.env.CARGO_HOME ?? path.join(os.homedir(), '.cargo'),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? path.join(os.homedir(), '.rustup'),
  // Reuses the dependencies that are already compiled.
  CARGO_TARGET_DIR: process.env.CARGO_TARGET_DIR ?? path.join(REPOSITORY_ROOT, 'target'),
  HOME: buildSandbox.home,
}
const runAsDeveloper = (script, cwd, env) =>
  buildSandbox.runShell(script, { cwd, env: { ...developerEnv, ...env }, timeout: 3_600_000 })

/** A user who has Node and a shell, and neither Rust nor git. */
function createUserSandbox(t) {
  const sandbox = createSandbox(t, { 'src/app.js': 'app\n', '.gitignore': '.env\n' })
  sandbox.writeFile('.env', 'KEY=1\n', 0o600)
  sandbox.prefix = path.join(sandbox.base, 'prefix')
  const toolsDirectory = path.join(sandbox.base, 'tools')
  fs.mkdirSync(toolsDirectory)
  for (const name of ['node', 'npm', 'sh']) fs.symlinkSync(findExecutable(name), path.join(toolsDirectory, name))
  Object.assign(sandbox.env, {
    PATH: `${sandbox.prefix}/bin:${toolsDirectory}`,
    npm_config_prefix: sandbox.prefix,
    npm_config_offline: 'true',
  })
  sandbox.command = [path.join(sandbox.prefix, 'bin/rewind')]
  return sandbox
}

/** Runs the hooks that `install` registered around a turn that deletes files, then restores them. */
function assertRestoreWorks(sandbox) {
  sandbox.runSuccessfully('install', 'codex')
  const { hooks } = JSON.parse(fs.readFileSync(path.join(sandbox.home, '.codex/hooks.json'), 'utf8'))
  const runInstalledHook = (event, fields) =>
    sandbox.runShell(hooks[event][0].hooks[0].command, { input: sandbox.buildPayload(event, fields) })
  const expected = sandbox.takeSnapshot()
  const call = { turn_id: 'one', tool_name: 'Bash', tool_input: { command: 'rm -r src .env' }, tool_use_id: 'call' }

  runInstalledHook('UserPromptSubmit', { turn_id: 'one', prompt: 'Tidy up' })
  runInstalledHook('PreToolUse', call)
  for (const name of ['src', '.env']) fs.rmSync(sandbox.resolvePath(name), { recursive: true })
  runInstalledHook('PostToolUse', call)
  runInstalledHook('Stop', { turn_id: 'one' })

  assert.deepEqual(
    sandbox.runJson('list').checkpoints.map(({ label }) => label),
    ['Tidy up'],
  )
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), expected)
}

before(() => {
  // Each install compiles the crate again, which takes minutes with optimisation.
  buildSandbox.writeFile('../.cargo/config.toml', '[profile.release.package.rewind]\nopt-level = 0\n')
  buildSandbox.runGit('clone', '--quiet', REPOSITORY_ROOT, clonePath)
  runAsDeveloper(`npm install && npm pack --pack-destination ..`, clonePath)
})

after(() => {
  // Cargo would otherwise reuse the clone's artifacts as a build of the work tree.
  runAsDeveloper('cargo clean --quiet --release --package rewind', REPOSITORY_ROOT)
  buildSandbox.removeDirectory()
})

test('a global install from a clone', (t) => {
  const sandbox = createUserSandbox(t)
  runAsDeveloper('npm install -g .', clonePath, { npm_config_prefix: sandbox.prefix })
  assertRestoreWorks(sandbox)
})

test('a global install from a tarball, with no Rust, git or install script', (t) => {
  const sandbox = createUserSandbox(t)
  sandbox.runShell(`npm install -g --ignore-scripts '${tarballPath}'`)
  assertRestoreWorks(sandbox)
})

test('a global install from a git URL', (t) => {
  const sandbox = createUserSandbox(t)
  runAsDeveloper(`npm install -g 'git+file://${clonePath}'`, sandbox.base, { npm_config_prefix: sandbox.prefix })
  assert.ok(fs.lstatSync(path.join(sandbox.prefix, 'lib/node_modules/file-rewind')).isDirectory())
  assertRestoreWorks(sandbox)
})

test('as a dependency, require and import work and strict TypeScript compiles', (t) => {
  const sandbox = createUserSandbox(t)
  sandbox.writeFile('package.json', '{}')
  sandbox.runShell(`npm install '${tarballPath}'`)
  const saveScript = `Project.open('.').then((project) => project.save()).then(({ root }) => console.log(root))`
  sandbox.writeFile('use.cjs', `const { Project } = require('file-rewind'); ${saveScript}`)
  sandbox.writeFile('use.mjs', `import { Project } from 'file-rewind'; ${saveScript}`)
  assert.equal(sandbox.runShell('node use.cjs; node use.mjs'), `${sandbox.root}\n`.repeat(2))

  const subpaths = ['pi', 'pi-harness', 'pi-harness/time-capsule']
  sandbox.writeFile('plugins.mjs', subpaths.map((name) => `import 'file-rewind/${name}'\n`).join(''))
  sandbox.runShell('node plugins.mjs')
  const packageDirectory = sandbox.resolvePath('node_modules/file-rewind')
  const { pi } = JSON.parse(fs.readFileSync(path.join(packageDirectory, 'package.json'), 'utf8'))
  assert.deepEqual(
    pi.extensions.map((file) => fs.existsSync(path.join(packageDirectory, file))),
    [true],
  )

  for (const name of ['consumer.mts', 'consumer.cts'])
    fs.copyFileSync(new URL('consumer.ts', import.meta.url), sandbox.resolvePath(name))
  const strictFlags = '--strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess --module nodenext --noEmit'
  sandbox.runShell(`'${clonePath}/node_modules/.bin/tsc' ${strictFlags} consumer.mts consumer.cts`)
})

test("the release's main package runs on this machine's platform package", (t) => {
  const libc = process.report.getReport().header.glibcVersionRuntime ? '-gnu' : '-musl'
  const platform = `${process.platform}-${process.arch}${process.platform === 'linux' ? libc : ''}`
  runAsDeveloper(`node scripts/package.js dist main && node scripts/package.js dist ${platform}`, clonePath)

  const sandbox = createUserSandbox(t)
  sandbox.runShell(`npm install -g --ignore-scripts '${clonePath}/dist/file-rewind-${version}.tgz'`)
  const resultWithoutPlatform = sandbox.runRewind(['list'])
  assert.equal(resultWithoutPlatform.status, 1)
  assert.match(resultWithoutPlatform.stderr, /optional dependencies/)

  const releasedManifest = JSON.parse(
    fs.readFileSync(`${sandbox.prefix}/lib/node_modules/file-rewind/package.json`, 'utf8'),
  )
  assert.equal(releasedManifest.scripts, undefined)
  assert.equal(Object.keys(releasedManifest.optionalDependencies).length, 7)
  assert.equal(releasedManifest.optionalDependencies[`file-rewind-${platform}`], version)

  sandbox.runShell(`npm install -g --ignore-scripts '${clonePath}/dist/file-rewind-${platform}-${version}.tgz'`)
  assertRestoreWorks(sandbox)
})

test('the binaries need only the C runtime', { skip: process.platform !== 'linux' }, () => {
  for (const name of ['rewind', 'rewind.node']) {
    const neededLibraries = [
      ...runAsDeveloper(`readelf --dynamic npm/native/${name}`, clonePath).matchAll(/NEEDED.*\[(.*)\]/g),
    ]
    assert.notEqual(neededLibraries.length, 0)
    const unexpectedLibraries = neededLibraries
      .map(([, library]) => library)
      .filter((library) => !/^(lib(c|m|dl|rt|pthread|gcc_s)\.|ld-)/.test(library))
    assert.deepEqual(unexpectedLibraries, [])
  }
})

test('on an unsupported system, the install fails', (t) => {
  const sandbox = createUserSandbox(t)
  sandbox.writeFile('platform.cjs', `Object.defineProperty(process, 'platform', { value: 'aix' })`)
  const build = sandbox.runProgram(['node', '--require', './platform.cjs', path.join(clonePath, 'npm/build.js')])
  assert.equal(build.status, 1)
  assert.match(build.stderr, /not supported on aix.*Linux/)
  // npm rejects a tarball based on this field, with "Unsupported platform".
  assert.deepEqual(manifest.os, ['darwin', 'linux', 'win32'])
})
