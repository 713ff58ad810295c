// Reads bulk trees with stock Git, and controls the process that stores pending bulk data.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import path from 'node:path'
import { MIB } from './data.mjs'
import { readRecords } from './store.mjs'

/** A file of this size is bulk data, and a hook stores it itself. */
export const INLINE_FILE_BYTES = 17 * MIB
/** A hook leaves a file of this size to the background process. */
export const QUEUED_FILE_BYTES = 25 * MIB

export const readHistory = (sandbox) => readRecords(path.join(sandbox.store, 'history'))
export const readLastRecord = (sandbox) => readHistory(sandbox).at(-1)
export const getBulkTree = (record) => record.sources?.find(([source]) => source === 'bulk')?.[1]

/** The content of `file` in the Git tree `tree`, or null if it isn't stored there. */
export function readStoredFile(sandbox, tree, file) {
  const runShell = (script, name) =>
    sandbox.runProgram(['sh', '-c', script, 'sh', `${tree}:${name}`], {
      encoding: 'buffer',
      env: { GIT_DIR: sandbox.store },
    })
  const blob = runShell('git cat-file blob "$1"', file)
  if (blob.status === 0) return blob.stdout
  const chunkList = path.join(path.dirname(file), `.rewind-chunks-${path.basename(file)}`)
  const chunks = runShell('git cat-file -e "$1" && git archive "$1" | tar -xOf -', chunkList)
  return chunks.status === 0 ? chunks.stdout : null
}

export const readBulkFile = (sandbox, record, file) => readStoredFile(sandbox, getBulkTree(record), file)

export function assertBulkFile(sandbox, record, file, expected) {
  assert.ok(readBulkFile(sandbox, record, file)?.equals(Buffer.from(expected)), `${file} is missing or differs`)
}

/** Blocks until the background process has exited. A hook takes `bulk.lock` on its behalf. */
export function waitForBulkProcess(sandbox) {
  const script = 'open(my $lock, "<", $ARGV[0]) or exit; flock($lock, 1) or die $!'
  const result = spawnSync('perl', ['-e', script, path.join(sandbox.store, 'bulk.lock')], { timeout: 120_000 })
  assert.equal(result.status, 0, `waiting for bulk.lock failed: ${result.error ?? result.stderr}`)
}

/** Runs `action` while holding the maintenance lock, for which the background process waits. */
export async function suspendBulkProcess(sandbox, action) {
  const script = 'open(my $lock, ">>", $ARGV[0]) or die $!; flock($lock, 2) or die $!; $| = 1; print "locked"; <STDIN>'
  const holder = spawn('perl', ['-e', script, path.join(sandbox.store, 'upkeep.lock')])
  await once(holder.stdout, 'data')
  try {
    return await action()
  } finally {
    holder.stdin.end()
    await once(holder, 'close')
  }
}

/** Runs a prompt hook, and returns its record as it is after the background process has exited. */
export function recordPrompt(sandbox) {
  sandbox.runHook('UserPromptSubmit', { prompt: 'prompt' })
  waitForBulkProcess(sandbox)
  return readLastRecord(sandbox)
}
