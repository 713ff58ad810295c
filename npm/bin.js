#!/usr/bin/env node
'use strict'
// Accessing process.stdin, stdout or stderr before the command runs would make pipes non-blocking.

try {
  const { addon, executable } = require('./addon.js')
  addon.runCli(process.argv.slice(2), executable)
} catch (error) {
  console.error(/** @type {Error} */ (error).message)
  // A hook always exits with status 0, because an agent may treat any other status as a reason to stop.
  process.exitCode = process.argv[2] === 'hook' ? 0 : 1
}
