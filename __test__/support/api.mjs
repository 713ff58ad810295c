// Helpers for tests of the JavaScript API.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { Project, RewindError } from 'file-rewind'
import { createSandbox, REPOSITORY_ROOT } from './sandbox.mjs'

export async function openTestProject(t, files, options) {
  const sandbox = createSandbox(t, files)
  return { sandbox, project: await Project.open(sandbox.root, { home: sandbox.rewindHome, ...options }) }
}

/** Records a turn that runs `work` as a shell tool call, and returns the turn's id. */
export async function recordApiTurn(project, prompt, work, session = 'one') {
  const identity = { host: 'test', session }
  const { id } = await project.record({ ...identity, event: 'prompt', prompt })
  await project.record({ ...identity, event: 'tool-start', tool: 'sh', command: `do ${prompt}` })
  work()
  await project.record({ ...identity, event: 'tool-end', tool: 'sh' })
  await project.record({ ...identity, event: 'turn-end' })
  return id
}

/** Asserts that `promise` rejects with `code`, a message and a hint, and returns the error. */
export async function assertRejectsWithCode(promise, code, message = /./) {
  const error = await promise.then(
    (value) => assert.fail(`gave ${JSON.stringify(value)}, not ${code}`),
    (error) => error,
  )
  assert.ok(error instanceof RewindError, error)
  assert.equal(error.code, code, error.message)
  assert.match(error.message, message)
  assert.notEqual(error.hint, '')
  return error
}

/** Makes `file-rewind` resolve from the sandbox, as if it were a dependency. */
export function linkPackage(sandbox) {
  fs.mkdirSync(path.join(sandbox.base, 'node_modules'), { recursive: true })
  fs.symlinkSync(REPOSITORY_ROOT, path.join(sandbox.base, 'node_modules/file-rewind'))
}

/** Runs an ES module in a child process, asserts that it exits with 0, and returns the result. */
export function runModule(sandbox, source, flags = []) {
  const file = path.join(sandbox.base, 'script.mjs')
  fs.writeFileSync(file, source)
  const result = sandbox.runProgram([process.execPath, ...flags, file], { timeout: 600_000 })
  assert.equal(result.status, 0, `${source}\n${result.stdout}${result.stderr}`)
  return result
}
