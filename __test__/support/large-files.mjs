// Creates and compares files that are large enough to be chunked.

import assert from 'node:assert/strict'
import { createCipheriv } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { MIB } from './data.mjs'

/** The smallest whole number of MiB that is chunked. */
export const LARGE_FILE_BYTES = 17 * MIB

/** Incompressible bytes that depend only on `seed`, an integer below 256. */
export function generateLargeContent(seed, size = LARGE_FILE_BYTES) {
  return createCipheriv('aes-128-ctr', Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(size))
}

/** Compressible bytes, which keep a store fixture small. */
export const generateRepetitiveContent = (text) => Buffer.alloc(LARGE_FILE_BYTES, text)

/** Unlike `assert.deepEqual`, this doesn't print the contents. */
export function assertFileEquals(file, expected) {
  assert.ok(fs.readFileSync(file).equals(expected), `${file} doesn't have the expected content`)
}

export const readFormatVersion = (store) => JSON.parse(fs.readFileSync(path.join(store, 'rewind.json'), 'utf8')).format
