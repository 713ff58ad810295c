// Inspects a store, and simulates elapsed time and disk corruption.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { crc32, inflateSync } from 'node:zlib'
import { IS_WINDOWS, REPOSITORY_ROOT, Sandbox } from './sandbox.mjs'

/** A sandbox whose commands return only after the background maintenance that they start has ended. */
export class StoreSandbox extends Sandbox {
  runProgram(argv, options) {
    const versionsBefore = this.#readMaintenanceVersions()
    const result = super.runProgram(argv, options)
    this.#waitForMaintenance(versionsBefore)
    return result
  }

  startRewind(args, options) {
    const versionsBefore = this.#readMaintenanceVersions()
    const { child, done } = super.startRewind(args, options)
    return { child, done: done.finally(() => this.#waitForMaintenance(versionsBefore)) }
  }

  /** Maps each store to a version of its upkeep.json, which a command replaces before it starts maintenance. */
  #readMaintenanceVersions() {
    const projects = path.join(this.env.REWIND_HOME ?? this.rewindHome, 'projects')
    const stores = fs.existsSync(projects) ? fs.readdirSync(projects).map((name) => path.join(projects, name)) : []
    const readVersion = (store) => {
      const stat = fs.statSync(path.join(store, 'upkeep.json'), { bigint: true, throwIfNoEntry: false })
      return stat && `${stat.ino} ${stat.ctimeNs}`
    }
    return new Map(stores.map((store) => [store, readVersion(store)]))
  }

  /** A command takes upkeep.lock on behalf of the process that it starts, so there is no start-up race. */
  #waitForMaintenance(versionsBefore) {
    for (const [store, version] of this.#readMaintenanceVersions()) {
      if (version === versionsBefore.get(store)) continue
      if (IS_WINDOWS) {
        waitUntilClosed(path.join(store, 'upkeep.lock'))
        continue
      }
      // Node has no flock(2), and macOS has no flock(1).
      const script = 'open(my $lock, "<", $ARGV[0]) or exit; flock($lock, 1) or die $!'
      const result = spawnSync('perl', ['-e', script, path.join(store, 'upkeep.lock')], { timeout: 120_000 })
      assert.equal(result.status, 0, `waiting for upkeep.lock failed: ${result.error ?? result.stderr}`)
    }
  }

  /** The path of the only store, found without running rewind. */
  get store() {
    const projects = path.join(this.rewindHome, 'projects')
    return path.join(
      projects,
      fs.readdirSync(projects).find((name) => !name.startsWith('.')),
    )
  }

  /** Saves a checkpoint, and returns its `id` with a snapshot of the `files`. */
  saveWithSnapshot(...args) {
    return { id: JSON.parse(this.runSuccessfully('--json', 'save', ...args)).id, files: this.takeSnapshot() }
  }

  assertRestores({ id, files }) {
    this.runSuccessfully('restore', id, '-y')
    assert.deepEqual(this.takeSnapshot(), files)
  }

  assertHealthy() {
    const { problems, error } = this.runJson('doctor')
    assert.deepEqual(problems, [], error?.message)
  }

  /** Runs stock Git on the store. */
  runGitInStore(...args) {
    return this.runGit('--git-dir', this.store, ...args)
  }
}

/** libuv's flag for an open that fails on Windows while any process has the file open. */
export const EXCLUSIVE_OPEN_FLAG = 0x10000000

function waitUntilClosed(file) {
  for (const deadline = Date.now() + 120_000; ; Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20)) {
    try {
      return fs.closeSync(fs.openSync(file, EXCLUSIVE_OPEN_FLAG))
    } catch (error) {
      if (error.code === 'ENOENT') return
      if (error.code !== 'EBUSY' || Date.now() > deadline) throw error
    }
  }
}

export function createStoreSandbox(t, files = {}, options = {}) {
  const sandbox = new StoreSandbox({ ...options, test: t })
  t.after(() => sandbox.removeDirectory())
  sandbox.writeFiles(files)
  return sandbox
}

export const getFixturePath = (name) => path.join(REPOSITORY_ROOT, '__test__/fixtures/stores', name)

/** Makes a copy of the store fixture `name` the store of the sandbox's project. */
export function installStoreFixture(sandbox, name) {
  sandbox.writeConfig({ retentionDays: 100_000 })
  const store = path.join(sandbox.rewindHome, 'projects/example')
  fs.cpSync(getFixturePath(name), store, { recursive: true })
  // Git doesn't track empty directories.
  fs.mkdirSync(path.join(store, 'refs'), { recursive: true })
  const meta = JSON.parse(fs.readFileSync(path.join(store, 'rewind.json'), 'utf8'))
  fs.writeFileSync(path.join(store, 'rewind.json'), JSON.stringify({ ...meta, root: sandbox.root }))
}

export function listFilesRecursively(directory) {
  const entries = fs.existsSync(directory) ? fs.readdirSync(directory, { withFileTypes: true }) : []
  return entries.flatMap((entry) =>
    entry.isDirectory() ? listFilesRecursively(path.join(directory, entry.name)) : [path.join(directory, entry.name)],
  )
}

export const getDirectorySize = (directory) =>
  listFilesRecursively(directory).reduce((sum, file) => sum + fs.lstatSync(file).size, 0)
export const listPackFiles = (sandbox) =>
  listFilesRecursively(sandbox.store).filter((file) => /objects.pack.pack-\w+\.pack$/.test(file))
export const getPackIndexPath = (pack) => pack.replace(/pack$/, 'idx')

const getSample = (bytes) => bytes.subarray(bytes.length / 2, bytes.length / 2 + 24)

/** The files under `directory` that contain the middle 24 bytes of `bytes`, which must be incompressible. */
export const findFilesContainingSample = (directory, bytes) =>
  listFilesRecursively(directory).filter((file) => fs.readFileSync(file).includes(getSample(bytes)))

/** The files under `directory` that contain `text`, either raw or in a zlib stream at any offset. */
export function findFilesContaining(directory, text) {
  const inflateAt = (bytes, offset) => {
    try {
      return inflateSync(bytes.subarray(offset))
    } catch {
      return Buffer.alloc(0)
    }
  }
  return listFilesRecursively(directory).filter((file) => {
    const bytes = fs.readFileSync(file)
    return (
      bytes.includes(text) || bytes.some((byte, offset) => byte === 0x78 && inflateAt(bytes, offset).includes(text))
    )
  })
}

/** Applies `transform` to the bytes of `file` and preserves its mode and mtime, as disk corruption does. */
export function modifyPreservingMtime(sandbox, file, transform) {
  const [mode, timestampFile] = [fs.statSync(file).mode, path.join(sandbox.base, 'times')]
  sandbox.runShell(`touch -r '${file}' '${timestampFile}'; chmod u+w '${file}'`)
  fs.writeFileSync(file, transform(fs.readFileSync(file)))
  fs.chmodSync(file, mode)
  sandbox.runShell(`touch -r '${timestampFile}' '${file}'`)
}

export function flipBit(sandbox, file, getOffset = (bytes) => bytes.length >> 1) {
  modifyPreservingMtime(sandbox, file, (bytes) => {
    bytes[getOffset(bytes)] ^= 2
    return bytes
  })
}

/** Flips a bit in every stored copy of `content`, which must be incompressible. */
export function corruptStoredContent(sandbox, content) {
  const matchingFiles = findFilesContainingSample(sandbox.store, content)
  assert.notEqual(matchingFiles.length, 0)
  for (const file of matchingFiles) flipBit(sandbox, file, (bytes) => bytes.indexOf(getSample(content)))
}

/** Parses a store log, such as `history`. Each line is a CRC-32 in hexadecimal, a space and a JSON record. */
export function readRecords(file) {
  const lines = fs.readFileSync(file, 'utf8').trimEnd().split('\n')
  return lines.map((line) => JSON.parse(line.slice(9)))
}

export function writeRecords(file, records) {
  const encodeLine = (json) => `${crc32(json).toString(16).padStart(8, '0')} ${json}\n`
  fs.writeFileSync(file, records.map((record) => encodeLine(JSON.stringify(record))).join(''))
}

export function editHistory(sandbox, transformRecord) {
  const file = path.join(sandbox.store, 'history')
  writeRecords(
    file,
    readRecords(file).map((record) => transformRecord(record)),
  )
}

/** Moves the timestamps of all records and of the last maintenance run `days` into the past. */
export function shiftTimestamps(sandbox, days) {
  const offsetMs = days * 86_400_000
  editHistory(sandbox, (record) => ({ ...record, time: record.time - offsetMs }))
  const file = path.join(sandbox.store, 'upkeep.json')
  const state = JSON.parse(fs.readFileSync(file, 'utf8'))
  fs.writeFileSync(file, JSON.stringify({ ...state, thorough: state.thorough - offsetMs }))
}

/** Whether `name` is a temporary file of a restore. */
export const isStagingPath = (name) => name.includes('.rewind-staging-')

/** Asserts that each path matches `before` or `after`. Directory modes are ignored: they have intermediate values. */
export function assertOldOrNew(actual, before, after) {
  const omitDirectoryMode = (entry) => entry?.replace(/^directory .*/, 'directory')
  for (const name of Object.keys({ ...actual, ...before, ...after }).filter((name) => !isStagingPath(name))) {
    assert.ok(
      [before[name], after[name]].map(omitDirectoryMode).includes(omitDirectoryMode(actual[name])),
      `${name} is neither old nor new: ${actual[name]}`,
    )
  }
}
