// Sandboxes with private mounts. Needs root.

import fs from 'node:fs'
import path from 'node:path'
import { StoreSandbox } from '../support/store.mjs'

/** Creates a sandbox with a private tmpfs mounted at `name`, which is `home` or `project`. */
export function createSandboxWithMount(t, name, mountOptions) {
  const sandbox = new StoreSandbox()
  const mountPoint = path.join(sandbox.base, name)
  t.after(() => {
    sandbox.runProgram(['umount', '--lazy', mountPoint], { cwd: '/' })
    sandbox.removeDirectory()
  })
  sandbox.runShell(`mount -t tmpfs -o ${mountOptions},mode=755 rewind-test ${mountPoint}`)
  return sandbox
}

export function getFreeBytes(directory) {
  const { bavail, bsize } = fs.statfsSync(directory)
  return bavail * bsize
}

/** Writes `directory/filler`, so that only `remainingBytes` stay free. */
export function fillFileSystem(directory, remainingBytes) {
  fs.writeFileSync(path.join(directory, 'filler'), Buffer.alloc(getFreeBytes(directory) - remainingBytes))
}
