// A history of 30 turns by two sessions, with manual edits and a commit.

import { generateNumberedLines } from './data.mjs'
import { shiftTimestamps } from './store.mjs'

/** Time-based UUIDs, which share a prefix. */
export const SESSIONS = {
  cart: '019a3f2c-51aa-7000-8000-000000000001',
  docs: '019a3f2c-c7bb-7000-8000-000000000002',
}
export const CART_SOURCE = `${generateNumberedLines(10)}apply_discount(total)\n${generateNumberedLines(10).toUpperCase()}`

/**
 * Records the history in `sandbox`, a `StoreSandbox`. The first 15 turns were yesterday. The user deletes
 * scratch/plan.md after turn 23, turn 20 removes `apply_discount`, and turn 10 renames its file.
 */
export function recordLongHistory(sandbox) {
  const files = { 'shop/cart.py': CART_SOURCE, 'shop/tax.py': '', 'guide.md': '', 'scratch/plan.md': 'the plan\n' }
  sandbox.writeFiles({ ...files, '.gitignore': 'scratch/\n' })
  sandbox.runGit('init', '-q', '-b', 'main')
  const appendLine = (name, line) => sandbox.writeFile(name, `${sandbox.readFile(name)}${line}\n`)
  const specialTurns = {
    20: ['simplify the totals', () => sandbox.runShell('grep -v apply_discount shop/cart.py > t; mv t shop/cart.py')],
    10: ['rename the module', () => sandbox.runShell('mv shop/cart.py shop/basket.py')],
    6: ['add a footer', () => appendLine('shop/basket.py', 'footer()')],
    1: ['WHAT DID YOU DO??', () => {}],
  }
  for (let number = 30; number > 0; number--) {
    const [session, name] = number % 2 ? [SESSIONS.docs, 'guide.md'] : [SESSIONS.cart, 'shop/tax.py']
    const [prompt, step] = specialTurns[number] ?? ['yes', () => appendLine(name, `turn ${number}`)]
    sandbox.recordTurn(prompt, step, session)
    if (number === 23) sandbox.runShell('rm scratch/plan.md')
    if (number === 16) shiftTimestamps(sandbox, 1)
    if (number === 13) appendLine('guide.md', 'a manual line')
    if (number === 8) {
      sandbox.runGit('add', '-A')
      sandbox.runGit('commit', '-qm', 'Finish the basket')
    }
  }
}
