// Loads the addon on first use, because a host disables a plugin whose import is slow or throws. Also formats errors.

import { createRequire } from 'node:module'

/** @returns {typeof import('../call.js')} */
export function loadNative() {
  return createRequire(import.meta.url)('../call.js')
}

/**
 * Formats the message of `error` as a sentence. For a `RewindError`, appends its paths and hint.
 * An abort's reason can be any value; returns '' for one without a string message.
 * @param {any} error
 * @returns {string}
 */
export function formatError(error) {
  if (error?.name !== 'RewindError') {
    const message = error?.message ?? error
    return typeof message === 'string' ? message.trimEnd().replace(/[^.!?…。]$/u, '$&.') : ''
  }
  const paths = error.paths.length > 5 ? [...error.paths.slice(0, 5), '…'] : error.paths
  return [error.message, paths.length > 0 && `(${paths.join(', ')})`, error.hint].filter(Boolean).join(' ')
}

/**
 * Replaces control, format and line separator characters with spaces, so that `text` is one terminal-safe line.
 * @param {string} text
 */
export function sanitizeLine(text) {
  return text.replaceAll(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+/gu, ' ')
}
