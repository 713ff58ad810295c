// Runs one addon job. Its errors state whether any file was written.

import { homedir } from 'node:os'

import { formatError, loadNative, sanitizeLine } from '../pi/native.mjs'

const MAX_MESSAGE_LENGTH = 2000
/** Time allowed, after an abort, for a job that has started writing to finish or roll back. */
const ABORT_GRACE_PERIOD_MS = 2000

/** @typedef {'callPiTool' | 'savePluginCapsule' | 'restorePluginCapsule'} JobName */

/** The error of a failed job. `effect` describes the job's effect on files. */
export class JobError extends Error {
  /**
   * @param {unknown} cause
   * @param {string} effect
   */
  constructor(cause, effect = 'Nothing was written.') {
    super(formatError(cause) || 'Cancelled.', { cause })
    this.effect = effect
  }
}

/**
 * Converts `error` for display to a model or in a panel: truncated, without control characters or private paths.
 * @param {unknown} error
 * @param {Record<string, string>} privateDirectories Maps each placeholder name to the directory path that it replaces.
 */
export function sanitizeError(error, privateDirectories) {
  const { message, effect, cause } = error instanceof JobError ? error : new JobError(error)
  let text = message
  const directoriesByLength = Object.entries({ ...privateDirectories, home: homedir() }).sort(
    ([, a], [, b]) => b.length - a.length,
  )
  for (const [name, directory] of directoriesByLength)
    if (directory.length > 1) text = text.replaceAll(directory, `<${name}>`)
  text = sanitizeLine(text.replaceAll(/(?<![^\s'"(])(\/[^\s/:'"]+){2,}/g, '<path>'))
  const maxTextLength = MAX_MESSAGE_LENGTH - effect.length - 1
  const sanitizedMessage = `${text.length > maxTextLength ? `${text.slice(0, maxTextLength - 1)}…` : text} ${effect}`
    .trim()
    .toWellFormed()
  return Object.assign(new Error(sanitizedMessage, { cause }), { code: /** @type {any} */ (cause)?.code })
}

/**
 * Rejects with the signal's reason as soon as it aborts, unless `promise` settles first.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export function raceWithAbort(promise, signal) {
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal.reason)
    if (signal.aborted) onAbort()
    signal.addEventListener('abort', onAbort)
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort))
  })
}

/**
 * The job calls `mayWrite` before its first write. Until then it can be abandoned, even if the file system hangs,
 * because `mayWrite` returns false after an abort.
 *
 * @param {JobName} name
 * @param {object} jobArguments
 * @param {{ signal?: AbortSignal, timeoutMs?: number, beforeWrite?: () => void }} options `beforeWrite` may abort `signal`.
 * @returns {Promise<any>}
 */
export async function runJob(name, jobArguments, { signal: callerSignal, timeoutMs, beforeWrite }) {
  const timeoutController = new AbortController()
  const signal = AbortSignal.any(callerSignal ? [callerSignal, timeoutController.signal] : [timeoutController.signal])
  let isWriting = false
  const mayWrite = () => {
    beforeWrite?.()
    return (isWriting = !signal.aborted)
  }
  signal.throwIfAborted()
  const { addon, callAddon } = loadNative()
  const job = callAddon((handle) => addon[name](handle, mayWrite), jobArguments, { signal })
  const timer =
    timeoutMs && setTimeout(() => timeoutController.abort(new Error(`Timed out after ${timeoutMs} ms.`)), timeoutMs)
  try {
    return await raceWithAbort(job, signal)
  } catch (cause) {
    if (!isWriting) throw new JobError(cause)
    const gracePeriodSignal = AbortSignal.timeout(ABORT_GRACE_PERIOD_MS)
    return await raceWithAbort(job, gracePeriodSignal).catch((error) => {
      const isStateUnknown = gracePeriodSignal.aborted || ['INCOMPLETE', 'INTERNAL'].includes(error.code)
      throw new JobError(error.code === 'INCOMPLETE' ? error : cause, describeEffect(name, isStateUnknown))
    })
  } finally {
    clearTimeout(timer)
  }
}

/**
 * @param {JobName} name
 * @param {boolean} isStateUnknown
 */
function describeEffect(name, isStateUnknown) {
  if (name === 'savePluginCapsule') return isStateUnknown ? 'A capsule may have been saved.' : 'No capsule was saved.'
  const effect = isStateUnknown ? 'Files may have changed' : 'Writing had begun and was rolled back'
  return `${effect}; inspect the workspace before trying again.`
}
