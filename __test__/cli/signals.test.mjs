// Repeated signals.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, ENTRY_POINTS } from '../support/sandbox.mjs'

/** Sends `signal` to `child` repeatedly until `done` settles. */
function signalUntilDone(child, signal, done) {
  const timer = setInterval(() => child.kill(signal), 50)
  return done.finally(() => clearInterval(timer))
}

for (const [name, command] of Object.entries(ENTRY_POINTS)) {
  for (const signal of ['SIGINT', 'SIGTERM']) {
    test(`${name}: a second ${signal} exits from work that can't be cancelled`, { timeout: 60_000 }, async (t) => {
      const sandbox = createSandbox(t, { a: '0' }, { command })
      sandbox.runSuccessfully('save')
      // Reading a FIFO blocks like a stalled mount. Opening its other end waits until rewind has opened it.
      const historyPath = path.join(sandbox.store, 'history')
      sandbox.runShell(`rm '${historyPath}'; mkfifo '${historyPath}'`)
      const { child, done } = sandbox.startRewind(['list'])
      t.after(() => child.kill('SIGKILL'))
      const writer = await fs.promises.open(historyPath, 'w')
      t.after(() => writer.close())
      assert.equal((await signalUntilDone(child, signal, done)).signal, signal)
    })
  }

  test(`${name}: run forwards every signal while its command is running`, { timeout: 60_000 }, async (t) => {
    const sandbox = createSandbox(t, {}, { command })
    const script = "trap 'echo caught' INT; trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    const { child, done } = sandbox.startRewind(['run', '--', 'sh', '-c', script])
    for (let count = 0; count < 10; count++) {
      await once(child.stdout, 'data')
      child.kill('SIGINT')
    }
    await once(child.stdout, 'data')
    child.kill('SIGTERM')
    assert.equal((await done).status, 9)
  })
}
