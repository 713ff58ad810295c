'use strict'
// The JavaScript side of an addon call. src/node/call.rs is the Rust side.
/** @import { Call, ResponseChunks, ResponsePromise } from './addon-types' */
/** @import { Progress } from '../index.js' */

const { setImmediate: yieldToEventLoop } = require('node:timers/promises')
const { addon, executable } = require('./addon.js')
const { RewindError } = require('./error.js')

const PROGRESS_POLL_INTERVAL_MS = 15

/** @param {string} reason */
function createUsageError(reason) {
  return new RewindError('USAGE', `Invalid argument: ${reason}.`, {
    hint: 'Compare the call with its type in index.d.ts.',
  })
}

/**
 * Whether `value` has only own, enumerable properties. An inherited or non-enumerable `paths` option would be lost in a
 * copy, and a missing `paths` selects every path.
 * @param {any} value
 */
function isPlainObject(value) {
  if (Object.prototype.toString.call(value) !== '[object Object]') return false
  const prototype = Object.getPrototypeOf(value)
  const hasInheritedProperties =
    prototype !== null && (Object.getPrototypeOf(prototype) !== null || Object.keys(prototype).length > 0)
  return !hasInheritedProperties && Object.keys(value).length === Object.getOwnPropertyNames(value).length
}

/** @param {unknown} options */
function validateOptions(options) {
  if (!isPlainObject(options)) throw createUsageError('the options must be a plain object')
}

/** Node caches the working directory's path, so it usually knows the path of one that was deleted. */
function getCachedDirectory() {
  try {
    return process.cwd()
  } catch {
    return undefined
  }
}

/**
 * Runs a job in the worker process. Returns its decoded `value` and its `extra` result, such as a handle or a Buffer.
 * The job's arguments are `args` and the caller's `options`, without `signal` and `onProgress`.
 *
 * @param {(call: Call) => ResponsePromise} startJob
 * @param {object} [args]
 * @param {{ signal?: AbortSignal, onProgress?: (progress: Progress) => unknown, [name: string]: unknown }} [options]
 * @returns {Promise<{ value: any, extra: any }>}
 */
async function callAddonWithExtra(startJob, args = {}, options = {}) {
  validateOptions(options)
  const { signal, onProgress, ...jobOptions } = options
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw createUsageError('signal must be an AbortSignal')
  if (onProgress !== undefined && typeof onProgress !== 'function')
    throw createUsageError('onProgress must be a function')
  const conflictingKey = Object.keys(jobOptions).find((name) => Object.hasOwn(args, name))
  if (conflictingKey) throw createUsageError(`unknown option \`${conflictingKey}\``)

  const { [process.platform === 'win32' ? 'USERPROFILE' : 'HOME']: HOME, REWIND_HOME } = process.env
  const json = serializeArguments({ ...jobOptions, ...args })
  const job = new addon.Call(json, executable, onProgress !== undefined, HOME, REWIND_HOME, getCachedDirectory())
  const cancelJob = () => job.cancel()
  if (signal?.aborted) cancelJob()
  signal?.addEventListener('abort', cancelJob)
  const stopPolling = onProgress && pollProgress(job, onProgress)
  let chunks, extra
  try {
    ;[chunks, extra] = await startJob(job)
  } catch (cause) {
    throw new RewindError('INTERNAL', `Internal error: ${cause}.`, { hint: 'Please report it.', cause })
  } finally {
    signal?.removeEventListener('abort', cancelJob)
    stopPolling?.()
  }

  const { value, error } = await decodeChunks(chunks)
  if (!error) return { value, extra }
  const { code, message, ...details } = error
  throw new RewindError(code, message, code === 'ABORTED' ? { ...details, cause: signal?.reason } : details)
}

/**
 * Like `callAddonWithExtra`, but returns only `value`.
 * @param {Parameters<typeof callAddonWithExtra>} parameters
 */
async function callAddon(...parameters) {
  return (await callAddonWithExtra(...parameters)).value
}

/**
 * Rejects the values that JSON would drop or convert to null, because the addon would then silently use a default.
 * @param {object} args
 */
function serializeArguments(args) {
  try {
    return JSON.stringify(args, (name, value) => {
      if (typeof value === 'string') return value.toWellFormed()
      const isUnserializable =
        ['function', 'symbol', 'bigint'].includes(typeof value) ||
        (typeof value === 'number' && !Number.isFinite(value)) ||
        (typeof value === 'object' && value !== null && !Array.isArray(value) && !isPlainObject(value))
      if (isUnserializable) throw new TypeError(`${name} must be plain data`)
      return value
    })
  } catch (cause) {
    throw createUsageError(cause instanceof Error ? cause.message : String(cause))
  }
}

/**
 * Decodes what src/service/encoding.rs writes, one chunk per iteration of the event loop.
 * @param {ResponseChunks} chunks
 */
async function decodeChunks(chunks) {
  const readChunk = () => JSON.parse(chunks.takeChunk() ?? 'null')
  const response = readChunk()
  for (let chunk = readChunk(); chunk; chunk = readChunk()) {
    const [path, items] = chunk
    const key = path.pop()
    let parent = response
    for (const segment of path) parent = parent[segment]
    if (items) parent[key].push(...items)
    else parent[key] += chunks.takeChunk()
    await yieldToEventLoop()
  }
  return response
}

/**
 * Forwards progress to `onProgress` until the returned function is called. A listener that throws is disabled with a
 * warning: the job may be in the middle of a restore, and the caller must still receive its result.
 *
 * @param {Call} job
 * @param {(progress: Progress) => unknown} onProgress
 */
function pollProgress(job, onProgress) {
  let hasListenerFailed = false
  /** @param {Progress} progress */
  const notifyListener = async (progress) => {
    try {
      if (!hasListenerFailed) await onProgress(progress)
    } catch (error) {
      if (!hasListenerFailed)
        process.emitWarning(`onProgress threw: ${require('node:util').inspect(error)}`, 'RewindWarning')
      hasListenerFailed = true
    }
  }
  const drainProgress = () => job.takeProgress().forEach(notifyListener)
  const timer = setInterval(drainProgress, PROGRESS_POLL_INTERVAL_MS)
  return () => {
    clearInterval(timer)
    drainProgress()
  }
}

module.exports = { addon, callAddon, callAddonWithExtra, validateOptions, createUsageError }
