'use strict'
// Builds the addon and the native executable into npm/native. `--dev` skips optimisation.
// It is also the `prepare` script, which a global install runs without any dependency.

const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { name } = require('../package.json')
const { unsupportedPlatformMessage } = require('./platforms.js')

const packageRoot = path.dirname(__dirname)
const outputDirectory = path.join(__dirname, 'native')

/**
 * @param {string} message
 * @returns {never}
 */
function exitWithError(message) {
  console.error(message)
  process.exit(1)
}

/** Runs cargo and copies the addon and the executable to `outputDirectory`. */
function buildBinaries() {
  const profileArgs = process.argv.includes('--dev') ? [] : ['--release']
  const cargo = spawnSync('cargo', ['build', '--locked', ...profileArgs, '--message-format=json-render-diagnostics'], {
    cwd: packageRoot,
    stdio: ['ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
    maxBuffer: Infinity,
  })
  if (cargo.error)
    exitWithError(`Failed to run cargo: ${cargo.error.message}. Install Rust from https://rustup.rs, then try again.`)
  if (cargo.status !== 0)
    exitWithError(
      `cargo build failed (${cargo.signal ?? `exit status ${cargo.status}`}). It requires Rust 1.94 or newer and a C compiler.`,
    )

  fs.mkdirSync(outputDirectory, { recursive: true })
  for (const line of cargo.stdout.trim().split('\n')) {
    /** @type {{ target?: { name: string }, filenames?: string[], executable?: string }} */
    const { target, filenames, executable } = JSON.parse(line)
    if (target?.name !== 'rewind' || !filenames) continue
    const artifactPath = executable ?? filenames.find((file) => /\.(so|dylib|dll)$/.test(file))
    if (!artifactPath)
      exitWithError('Cargo produced no shared library. On musl, set RUSTFLAGS="-C target-feature=-crt-static".')
    // A running process may have the old file mapped, so it is replaced and not overwritten.
    const tempPath = path.join(outputDirectory, `temp-${process.pid}`)
    fs.copyFileSync(artifactPath, tempPath)
    fs.renameSync(tempPath, path.join(outputDirectory, executable ? path.basename(executable) : 'rewind.node'))
  }
}

/**
 * For `npm install -g git+...`, npm links its temporary clone into the global node_modules and then deletes
 * the clone. If a directory replaces the link, npm unpacks the package there instead.
 */
function unlinkTemporaryClone() {
  const prefix = process.env.npm_config_global_prefix
  if (!process.env.npm_config_global || !prefix) return
  const linkPath = path.join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules', name)
  if (!fs.existsSync(linkPath) || fs.realpathSync(linkPath) !== packageRoot) return
  fs.unlinkSync(linkPath)
  fs.mkdirSync(linkPath)
}

if (unsupportedPlatformMessage) exitWithError(unsupportedPlatformMessage)
if (path.basename(packageRoot).startsWith('git-clone')) {
  // npm prepares a clone twice, first from a nested install.
  if (process.env._PACOTE_NO_PREPARE_) process.exit(0)
  unlinkTemporaryClone()
}
buildBinaries()
