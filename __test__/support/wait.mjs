// Waits for observable conditions. A timeout only bounds a test that has already failed.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from './sandbox.mjs'

const TIMEOUT_MS = 60_000

/** Polls `condition` until its result is truthy, and returns that result. */
export async function waitUntil(condition, timeoutMs = TIMEOUT_MS) {
  for (const deadline = Date.now() + timeoutMs; ; await sleep(5)) {
    const result = await condition()
    if (result) return result
    assert.ok(Date.now() < deadline, `condition still false after ${timeoutMs} ms: ${condition}`)
  }
}

/** Like `waitUntil`, but blocks the event loop. */
export function waitUntilSync(condition, timeoutMs = TIMEOUT_MS) {
  for (const deadline = Date.now() + timeoutMs; !condition();) {
    assert.ok(Date.now() < deadline, `condition still false after ${timeoutMs} ms: ${condition}`)
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5)
  }
}

/**
 * Blocks until the stat cache accepts the timestamps of all earlier writes in `sandbox`. It saves a newer file in a
 * second project on the same file system until the cache holds a fingerprint for that file.
 */
export function waitUntilCacheable(sandbox) {
  const probe = new Sandbox({ parentDirectory: path.dirname(sandbox.base) })
  try {
    const fileName = 'timestamp-probe'
    probe.writeFile(fileName, 'probe')
    const projectsDirectory = path.join(probe.rewindHome, 'projects')
    waitUntilSync(() => {
      probe.runSuccessfully('save')
      const storeName = fs.readdirSync(projectsDirectory).find((name) => !name.startsWith('.'))
      const cache = fs.readFileSync(path.join(projectsDirectory, storeName, 'cache'))
      // A cache entry ends with an 8-byte fingerprint (0 if untrusted), a 20-byte object id and the file name.
      return cache.readBigUInt64LE(cache.lastIndexOf(fileName) - 28) !== 0n
    })
  } finally {
    probe.removeDirectory()
  }
}
