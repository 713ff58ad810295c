// Generates docs/picker.svg: records example turns, opens the picker in tmux, and renders the screen as SVG.
//   npm run build && npm run picture

import fs from 'node:fs'
import path from 'node:path'
import { EXECUTABLE_PATH, REPOSITORY_ROOT, Sandbox } from '../support/sandbox.mjs'
import { Terminal } from '../support/terminal.mjs'

const [COLUMNS, ROWS] = [108, 25]
const [CELL_WIDTH, LINE_HEIGHT, MARGIN] = [8.4, 17, 14]
const [BACKGROUND_COLOR, FOREGROUND_COLOR] = ['#1b1e28', '#d5d9e3']
const PALETTE = [BACKGROUND_COLOR, '#f2777a', '#8fd19e', '#f0c674', '#81a2f0', '#cc99e0', '#6cc7d6', FOREGROUND_COLOR]

const CART_SOURCE = `import { taxFor } from './tax.js'

export function total(cart) {
  const net = sum(cart.items)
  return round(net + taxFor(cart.country, net))
}
`

function recordExampleTurns(sandbox) {
  sandbox.root = path.join(sandbox.base, 'shop')
  sandbox.writeFiles({
    '.gitignore': '.env\n',
    '.env': 'STRIPE_KEY=example\n',
    'src/cart.js': CART_SOURCE,
    'README.md': '# Shop\n',
  })
  sandbox.writeFile('src/tax.js', 'export const taxFor = (country, net) => net * rates[country]\n')
  const createReplaceStep = (name, from, to) => () => sandbox.writeFile(name, sandbox.readFile(name).replace(from, to))
  sandbox.recordTurn('Explain how to run the shop', [createReplaceStep('README.md', '\n', '\n\nRun `npm start`.\n')])
  sandbox.recordTurn('Add discount codes to the cart', [
    () => sandbox.writeFile('src/discount.js', 'export const discount = (code) => codes[code] ?? 0\n'),
    createReplaceStep('src/cart.js', 'items)\n', 'items) - discount(cart.code)\n'),
  ])
  sandbox.runSuccessfully('save', '-m', 'tests pass')
  sandbox.recordTurn('Write tests for the checkout', [
    () => sandbox.writeFile('test/cart.test.js', "import '../src/cart.js'\n"),
  ])
  sandbox.recordTurn('Clean up anything we no longer need', [
    () => sandbox.runShell('rm .env src/tax.js'),
    createReplaceStep('src/cart.js', 'taxFor(cart.country, net)', 'net * 0.2'),
  ])
}

const DEFAULT_STYLE = { color: FOREGROUND_COLOR, bold: false, dim: false, reversed: false }

function applySgrCodes(style, codes) {
  for (const code of codes
    .replace(/38;5;(\d)/g, '3$1')
    .split(';')
    .map(Number)) {
    if (code === 0) style = DEFAULT_STYLE
    else if (code === 1) style = { ...style, bold: true }
    else if (code === 2) style = { ...style, dim: true }
    else if (code === 7) style = { ...style, reversed: true }
    else if (code >= 30 && code <= 39) style = { ...style, color: PALETTE[code - 30] ?? FOREGROUND_COLOR }
  }
  return style
}

/** Each character has an explicit x position, so that the grid is aligned in any monospace font. */
function renderTextRun(text, column, row, { color, bold, dim, reversed }) {
  const [left, top] = [MARGIN + column * CELL_WIDTH, MARGIN + row * LINE_HEIGHT]
  const styleAttributes = `fill="${reversed ? BACKGROUND_COLOR : color}"${bold ? ' font-weight="bold"' : ''}${dim ? ' opacity=".55"' : ''}`
  const textElements = [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => {
    const xPositions = [...word].map((_, offset) => Math.round((left + (index + offset) * CELL_WIDTH) * 10) / 10)
    const position = `x="${xPositions.join(' ')}" y="${top + 13}"`
    return `<text ${position}>${word.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`)}</text>`
  })
  const bounds = `x="${left.toFixed(1)}" y="${top}" width="${(text.length * CELL_WIDTH).toFixed(1)}" height="${LINE_HEIGHT}"`
  return `${reversed ? `<rect ${bounds} fill="${color}"/>` : ''}${textElements.length ? `<g ${styleAttributes}>${textElements.join('')}</g>` : ''}`
}

function renderSvg(screen) {
  let style = DEFAULT_STYLE
  const rows = screen
    .trimEnd()
    .split('\n')
    .map((line, row) => {
      let [column, markup] = [0, '']
      for (const [index, part] of line.split('\x1b[').entries()) {
        const end = index === 0 ? -1 : part.indexOf('m')
        if (index > 0) style = applySgrCodes(style, part.slice(0, end))
        markup += renderTextRun(part.slice(end + 1), column, row, style)
        column += part.length - end - 1
      }
      return markup
    })
  const size = `width="${Math.ceil(COLUMNS * CELL_WIDTH + 2 * MARGIN)}" height="${ROWS * LINE_HEIGHT + 2 * MARGIN}"`
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="Menlo, 'DejaVu Sans Mono', Consolas, monospace" font-size="14">
<title>The rewind picker: turns on the left, and on the right what restoring the selected one would change</title>
<rect ${size} rx="8" fill="${BACKGROUND_COLOR}"/>
${rows.join('\n')}
</svg>
`
}

const sandbox = new Sandbox()
recordExampleTurns(sandbox)
const terminal = new Terminal(sandbox, path.dirname(EXECUTABLE_PATH), { columns: COLUMNS, rows: ROWS })
try {
  terminal.startCommand('rewind')
  await terminal.waitForText(/\+export const taxFor/, /((edited|added|deleted) \d[^]*){5}/)
  fs.writeFileSync(
    path.join(REPOSITORY_ROOT, 'docs/picker.svg'),
    renderSvg(terminal.captureScreen({ withColors: true })),
  )
} finally {
  terminal.close()
  sandbox.removeDirectory()
}
