'use strict'
// Locates the installed platform packages (see npm/platforms), and builds the error for when no addon loads.

const fs = require('node:fs')
const path = require('node:path')

const packageRoot = path.dirname(__dirname)

const unsupportedPlatformMessage = ['darwin', 'linux', 'win32'].includes(process.platform)
  ? undefined
  : `rewind is not supported on ${process.platform}. It runs on Linux, macOS and Windows.`

/** Yields the directories of this platform's packages. On Linux, only the one that matches the C library loads. */
function* listInstalledPackageDirectories() {
  for (const libc of process.platform === 'linux' ? ['-gnu', '-musl'] : ['']) {
    try {
      yield path.dirname(require.resolve(`file-rewind-${process.platform}-${process.arch}${libc}/package.json`))
    } catch {
      // Each package is an optional dependency.
    }
  }
}

/** @param {string[]} errorMessages The load error of each copy of the addon. */
function createAddonMissingError(errorMessages) {
  const scriptPath = path.join(__dirname, 'build.js')
  const quotedScriptPath =
    process.platform === 'win32' ? `"${scriptPath}"` : `'${scriptPath.replaceAll("'", String.raw`'\''`)}'`
  const hint = fs.existsSync(path.join(packageRoot, 'Cargo.toml'))
    ? `Build it, with Rust installed:\n  node ${quotedScriptPath}`
    : 'Install file-rewind again on this machine, without omitting optional dependencies.'
  const message =
    unsupportedPlatformMessage ?? `rewind's native addon can't be loaded:\n  ${errorMessages.join('\n  ')}\n${hint}`
  return Object.assign(new Error(message), { code: 'ADDON_MISSING' })
}

module.exports = { unsupportedPlatformMessage, listInstalledPackageDirectories, createAddonMissingError }
