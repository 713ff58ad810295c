// The stat cache on overlayfs, where a directory's timestamps don't reflect its lower layers.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox } from '../support/sandbox.mjs'
import { waitUntilCacheable } from '../support/wait.mjs'

test('a file added to a lower layer between two mounts is saved and restored', (t) => {
  const sandbox = new Sandbox()
  const runInBase = (script) => sandbox.runShell(script, { cwd: sandbox.base })
  t.after(() => {
    sandbox.runProgram(['umount', 'project'], { cwd: sandbox.base })
    sandbox.removeDirectory()
  })
  const mountCommand = 'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay project'
  runInBase(`mkdir -p lower/src upper/src work; echo old > lower/src/old; ${mountCommand}`)
  // The first lookup of a merged directory changes its ctime, so it must precede the wait.
  const original = sandbox.takeSnapshot()
  waitUntilCacheable(sandbox)
  sandbox.runSuccessfully('save')

  runInBase(`umount project; echo new > lower/new; echo new > lower/src/new; ${mountCommand}`)
  const modified = sandbox.takeSnapshot()
  sandbox.runSuccessfully('restore', '1', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), original)
  sandbox.runSuccessfully('undo', '-y')
  assert.deepEqual(sandbox.takeSnapshot(), modified)
})
