// A host that has a real SQLite database open in its project. `node:sqlite` needs this package's Node version.

import assert from 'node:assert/strict'
import test from 'node:test'

import { runHost, writeHostProgram } from '../support/host-process.mjs'
import { createSandbox } from '../support/sandbox.mjs'

const COUNT_ROWS = [
  process.execPath,
  '-e',
  `const database = new (require('node:sqlite').DatabaseSync)('app.db')
   process.stdout.write(String(database.prepare('SELECT count(*) AS count FROM items').get().count))
   database.close()`,
]

for (const method of ['save', 'list']) {
  test(`rows committed to a WAL database after ${method}() survive the host's termination`, (t) => {
    const sandbox = createSandbox(t, { f: 'text' })
    sandbox.runSuccessfully('save')
    const { signal, stderr } = sandbox.runProgram(
      writeHostProgram(
        sandbox,
        `
      const database = new (await import('node:sqlite')).DatabaseSync('app.db')
      database.exec('PRAGMA journal_mode = WAL; CREATE TABLE items (value)')
      await project.${method}()
      // A reader that finds no other lock deletes the WAL file when it closes.
      const [program, ...programArguments] = ${JSON.stringify(COUNT_ROWS)}
      execFileSync(program, programArguments)
      for (let value = 0; value < 100; value++) database.prepare('INSERT INTO items VALUES (?)').run(value)
      process.kill(process.pid, 'SIGKILL')`,
      ),
    )
    assert.equal(signal, 'SIGKILL', stderr)
    assert.equal(runHost(sandbox, COUNT_ROWS), '100')
  })
}
