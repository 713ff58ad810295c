'use strict'
/** @import { ErrorCode } from '../index.js' */

/** The error of every failed call. `message` states the cause and `hint` the next step. */
class RewindError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {{ hint?: string, paths?: string[], hunks?: { path: string, line: number, current: string[], reverted: string[] }[], cause?: unknown }} [details]
   */
  constructor(code, message, { hint = '', paths = [], hunks, ...options } = {}) {
    super(message, options)
    this.name = 'RewindError'
    /** Stable across versions. Only `INCOMPLETE` means that files have changed. */
    this.code = code
    this.hint = hint
    /** The affected paths, for conflicts and changed plans. */
    this.paths = paths
    if (hunks) this.hunks = hunks
  }
}

module.exports = { RewindError }
