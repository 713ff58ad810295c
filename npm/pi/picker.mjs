// Lets the user preview and select a plan: a list above a live preview in Pi's TUI, and dialogs in other modes.
/** @import { Component, Context, Keybindings, Tui, Theme } from './host.js' */

import { formatError, loadNative, sanitizeLine } from './native.mjs'

/**
 * @typedef {{ body: string, closing: string, plan?: unknown }} Preview `plan` is absent when there is nothing to confirm.
 * @typedef {{ label: string, loadPreview(): Promise<Preview>, isCancel?: boolean }} Row
 */

const MAX_VISIBLE_ROWS = 7
/** Lines used by the picker's separators, title and key help, and by Pi's footer. */
const RESERVED_LINE_COUNT = 9

/**
 * @param {Context} context
 * @param {string} title
 * @param {Row[]} rows Rows with equal labels must have equal previews.
 * @returns {Promise<unknown>} The plan that the user saw and confirmed.
 */
export async function selectPlan({ mode, ui }, title, rows) {
  if (mode === 'tui') return ui.custom((...hostArguments) => createPicker(title, rows, ...hostArguments))
  const label = await ui.select(
    title,
    rows.map((row) => row.label),
  )
  const row = rows.find((candidate) => candidate.label === label)
  if (!row || row.isCancel) return undefined
  const { body, closing, plan } = await row.loadPreview()
  if (!plan) return ui.notify(body + closing, 'info')
  return (await ui.confirm('Change these files?', body + closing)) ? plan : undefined
}

/**
 * @param {string} title
 * @param {Row[]} rows
 * @param {Tui} tui
 * @param {Theme} theme
 * @param {Keybindings} keybindings
 * @param {(plan: unknown) => void} done
 * @returns {Component}
 */
function createPicker(title, rows, tui, theme, keybindings, done) {
  /** @type {(Preview | undefined)[]} */
  const previews = []
  let [selectedIndex, scrollOffset, pageHeight, isLoading] = [0, 0, 1, false]

  // Loads one preview at a time, so that holding an arrow key doesn't start a plan for every row.
  async function loadSelectedPreview() {
    if (isLoading) return
    isLoading = true
    while (!previews[selectedIndex]) {
      const index = selectedIndex
      previews[index] = await rows[index]
        .loadPreview()
        .catch((error) => ({ body: sanitizeLine(formatError(error)), closing: '' }))
      tui.requestRender()
    }
    isLoading = false
  }
  void loadSelectedPreview()

  /** @param {number} width */
  function render(width) {
    /** @param {string} line */
    const truncateLine = (line) => loadNative().addon.truncatePiLine(line, width)
    const separator = theme.fg('border', '─'.repeat(width))
    const firstVisibleIndex = Math.max(
      0,
      Math.min(selectedIndex - (MAX_VISIBLE_ROWS >> 1), rows.length - MAX_VISIBLE_ROWS),
    )
    const listLines = rows.slice(firstVisibleIndex, firstVisibleIndex + MAX_VISIBLE_ROWS).map(({ label }, offset) => {
      return firstVisibleIndex + offset === selectedIndex
        ? theme.fg('accent', truncateLine(`→ ${label}`))
        : truncateLine(`  ${label}`)
    })
    const { body, closing } = previews[selectedIndex] ?? { body: 'Comparing…', closing: '' }
    const previewHeight = Math.max(4, tui.terminal.rows - RESERVED_LINE_COUNT - listLines.length)
    // Warnings and the summary are pinned below the scrolling diff, and use at most half of `previewHeight`.
    const closingLines = closing.trim().split('\n')
    const pinnedLines = closingLines.slice(-(previewHeight >> 1))
    const lines = [...body.trimEnd().split('\n'), ...closingLines.slice(0, -pinnedLines.length)]
    pageHeight = previewHeight - pinnedLines.length
    scrollOffset = Math.max(0, Math.min(scrollOffset, lines.length - pageHeight))
    const visibleLines = Array.from({ length: pageHeight }, (_, offset) => lines[scrollOffset + offset] ?? '')
    const enterHint = rows[selectedIndex].isCancel ? 'Enter keeps the files' : 'Enter restores files only'
    const scrollHint = lines.length > pageHeight ? ` · ←→ scroll (${scrollOffset + pageHeight}/${lines.length})` : ''
    const heading = theme.fg(
      'accent',
      truncateLine(rows.length > MAX_VISIBLE_ROWS ? `${title} (${selectedIndex + 1}/${rows.length})` : title),
    )
    const helpLine = theme.fg('dim', truncateLine(`↑↓ choose · ${enterHint} · Esc closes${scrollHint}`))
    return [
      separator,
      heading,
      ...listLines,
      separator,
      ...[...visibleLines, ...pinnedLines].map(truncateLine),
      helpLine,
      separator,
    ]
  }

  /** @param {string} data */
  function handleInput(data) {
    /** @param {string} action */
    const matchesAction = (action) => keybindings.matches(data, `tui.select.${action}`)
    if (matchesAction('cancel') || (matchesAction('confirm') && rows[selectedIndex].isCancel)) return done(undefined)
    if (matchesAction('confirm') && previews[selectedIndex]?.plan) return done(previews[selectedIndex]?.plan)
    // Pi reserves PgUp and PgDn for its transcript.
    if (keybindings.matches(data, 'tui.editor.cursorLeft')) scrollOffset -= pageHeight
    if (keybindings.matches(data, 'tui.editor.cursorRight') || data === ' ') scrollOffset += pageHeight
    const indexDelta = matchesAction('up') || data === 'k' ? -1 : matchesAction('down') || data === 'j' ? 1 : 0
    if (indexDelta !== 0) {
      selectedIndex = (selectedIndex + indexDelta + rows.length) % rows.length
      scrollOffset = 0
      void loadSelectedPreview()
    }
    tui.requestRender()
  }

  return { render, handleInput, invalidate() {} }
}
