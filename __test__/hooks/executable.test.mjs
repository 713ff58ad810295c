// Any command upgrades the hooks' executable, but only `install` downgrades it.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, EXECUTABLE_PATH } from '../support/sandbox.mjs'

const MARKER = 'another build'

/** Installs hooks from a second installation, whose manifest `editManifest` then changes. */
function installOtherBuild(t, editManifest) {
  const sandbox = createSandbox(t)
  const [source, installedPath, manifestFile] = [
    path.join(sandbox.base, 'rewind'),
    ...['rewind', 'manifest.json'].map((name) => path.join(sandbox.rewindHome, 'bin', name)),
  ]
  fs.copyFileSync(EXECUTABLE_PATH, source)
  fs.appendFileSync(source, MARKER)
  assert.equal(sandbox.runProgram([source, 'install', 'claude']).status, 0)
  const manifest = JSON.parse(fs.readFileSync(manifestFile, 'utf8'))
  fs.writeFileSync(manifestFile, JSON.stringify({ ...manifest, ...editManifest(manifest) }))
  return {
    sandbox,
    source,
    copy: installedPath,
    hasOtherBuild: () => fs.statSync(installedPath).size !== fs.statSync(EXECUTABLE_PATH).size,
    findProblem: () => sandbox.runJson('doctor').hosts[0].problems.find((problem) => problem.kind === 'executable'),
  }
}

test('a newer version is kept until install, which reports the downgrade', (t) => {
  const { sandbox, hasOtherBuild, findProblem } = installOtherBuild(t, () => ({ version: '100.0.0' }))
  sandbox.runSuccessfully('list')
  assert.deepEqual([findProblem(), hasOtherBuild()], [undefined, true])
  assert.match(sandbox.runSuccessfully('install', 'claude'), /downgraded.*100\.0\.0/)
  assert.equal(hasOtherBuild(), false)
})

test('an older version or a pre-release is upgraded by any command', (t) => {
  for (const getVersion of [() => '0.0.9', ({ version }) => `${version}-rc.1`]) {
    const { sandbox, hasOtherBuild } = installOtherBuild(t, (manifest) => ({ version: getVersion(manifest) }))
    sandbox.runSuccessfully('list')
    assert.equal(hasOtherBuild(), false)
  }
})

test('another build of the same version is kept, unless its own installation is rebuilt or the copy is damaged', (t) => {
  const { sandbox, source, copy: installedPath, hasOtherBuild, findProblem } = installOtherBuild(t, () => ({}))
  sandbox.runSuccessfully('list')
  assert.ok(findProblem().message.includes(`a different build, from ${source}`))
  assert.equal(hasOtherBuild(), true)
  fs.appendFileSync(source, MARKER)
  sandbox.runProgram([source, 'list'])
  assert.equal(fs.statSync(installedPath).size, fs.statSync(source).size)
  fs.truncateSync(installedPath, 10)
  sandbox.runSuccessfully('list')
  assert.equal(hasOtherBuild(), false)
})
