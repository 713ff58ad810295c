'use strict'
// Loads the addon and locates the native executable: in npm/native if built locally, else in a platform package.

const path = require('node:path')

const EXECUTABLE_NAME = process.platform === 'win32' ? 'rewind.exe' : 'rewind'

/** @returns {{ addon: typeof import('./addon-types'), executable: string }} */
function loadAddon() {
  const errorMessages = []
  for (const directory of listCandidateDirectories()) {
    const addonModule = { exports: /** @type {any} */ ({}) }
    try {
      process.dlopen(addonModule, path.join(directory, 'rewind.node'))
      return { addon: addonModule.exports, executable: path.join(directory, EXECUTABLE_NAME) }
    } catch (error) {
      errorMessages.push(/** @type {Error} */ (error).message)
    }
  }
  throw require('./platforms.js').createAddonMissingError(errorMessages)
}

function* listCandidateDirectories() {
  yield path.join(__dirname, 'native')
  yield* require('./platforms.js').listInstalledPackageDirectories()
}

module.exports = loadAddon()
