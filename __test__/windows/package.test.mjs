// Installs the release's tarballs in a profile with a space, and recovers a deleted tree and repository.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { IS_WINE, REPOSITORY_ROOT } from '../support/sandbox.mjs'
import { createStoreSandbox } from '../support/store.mjs'
import { addRepository } from './repository.mjs'

test('the installed command restores and undoes the deletion of a tree and of .git', (t) => {
  const sandbox = createStoreSandbox(t)
  const profile = path.join(sandbox.home, 'First Last')
  const [prefix, tarballDirectory] = ['npm', 'tarballs'].map((name) => path.join(profile, name))
  fs.mkdirSync(profile)
  sandbox.rewindHome = path.join(profile, '.rewind')
  Object.assign(sandbox.env, {
    USERPROFILE: profile,
    PATH: `${prefix};${sandbox.env.PATH}`,
    PATHEXT: '.EXE;.CMD',
    npm_config_prefix: prefix,
    npm_config_cache: path.join(profile, 'cache'),
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  })
  const runCommandLine = (commandLine) => {
    const result = sandbox.runProgram([commandLine], { shell: true, timeout: 300_000 })
    assert.equal(result.status, 0, `${commandLine}\n${result.stdout}${result.stderr}`)
    return result.stdout
  }
  for (const kind of ['main', 'win32-x64'])
    runCommandLine(`node "${path.join(REPOSITORY_ROOT, 'scripts/package.js')}" "${tarballDirectory}" ${kind}`)
  const tarballs = fs.readdirSync(tarballDirectory).map((name) => `"${path.join(tarballDirectory, name)}"`)
  runCommandLine(`npm install --global --no-audit ${tarballs.join(' ')}`)
  assert.ok(fs.existsSync(path.join(prefix, 'rewind.cmd')))
  // Wine's cmd ends npm's shim at its `goto`, before it starts Node.
  const command = IS_WINE ? `node "${path.join(prefix, 'node_modules/file-rewind/npm/bin.js')}"` : 'rewind'
  const runRewind = (argumentText) => runCommandLine(`${command} ${argumentText}`)

  addRepository(sandbox)
  sandbox.writeFile('src/untracked.txt', 'never committed\r\n')
  const originalFiles = sandbox.takeSnapshot()
  sandbox.writeFile('../delete.cmd', '@attrib -r .git\\* /s >nul\r\n@rd /s /q src .git\r\n')
  runRewind('run -- cmd /c ..\\delete.cmd')
  assert.deepEqual(fs.readdirSync(sandbox.root), [])

  runRewind('restore 1 -y')
  assert.deepEqual(sandbox.takeSnapshot(), originalFiles)
  // An undo keeps a rebuilt repository.
  runRewind('undo -y')
  assert.deepEqual(fs.readdirSync(sandbox.root), ['.git'])
  runRewind('redo -y')
  assert.deepEqual(sandbox.takeSnapshot(), originalFiles)
  assert.equal(JSON.parse(runRewind('--json doctor')).healthy, true)
})
