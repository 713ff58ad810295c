// Store size and memory use over a long session.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSeededRandom, EXECUTABLE_PATH } from '../support/sandbox.mjs'
import { getDirectorySize } from '../support/store.mjs'
import { generateRandomBytes } from '../support/data.mjs'
import { createTmpfsSandbox } from './strace.mjs'

test('1,000 one-line edits of a 1 MB file take under 10 MB, with no manual gc', (t) => {
  const [sandbox, random] = [createTmpfsSandbox(t), createSeededRandom(8)]
  const generateLine = () => `${generateRandomBytes(random, 24).toString('hex')}\n`
  const [lines, samples] = [Array.from({ length: 1_000_000 / 49 }, generateLine), new Map()]
  let peakBytes = 0
  for (let edit = 1000; edit > 0; edit--) {
    lines[random.below(lines.length)] = generateLine()
    sandbox.writeFile('file.txt', lines.join(''))
    assert.equal(sandbox.runHook('UserPromptSubmit', { prompt: `edit ${edit}` }), null)
    if (edit % 111 === 1) samples.set(edit, lines.join(''))
    peakBytes = Math.max(peakBytes, getDirectorySize(sandbox.store))
  }
  t.diagnostic(`${getDirectorySize(sandbox.store)} bytes at the end, ${peakBytes} at most`)
  assert.ok(peakBytes < 10_000_000)
  for (const [number, text] of samples)
    assert.ok(sandbox.runSuccessfully('show', `${number}:file.txt`) === text, `turn ${number}`)
  sandbox.assertGitFsckPasses()
})

test('reading a long history of a large directory takes bounded memory', (t) => {
  const sandbox = createTmpfsSandbox(
    t,
    Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`file-${index}`, ''])),
  )
  const reportPath = path.join(sandbox.base, 'peak-memory')
  const measurePeakKib = (args) => {
    assert.equal(sandbox.runProgram(['time', '-f', '%M', '-o', reportPath, EXECUTABLE_PATH, ...args]).status, 0)
    return Number(fs.readFileSync(reportPath, 'utf8'))
  }
  let turnCount = 0
  const measureAt = (targetCount) => {
    while (turnCount < targetCount) {
      sandbox.runHook('UserPromptSubmit', { prompt: `turn ${++turnCount}` })
      sandbox.writeFile('file-0', `${turnCount}\n`)
    }
    sandbox.runSuccessfully('gc')
    return [
      ['blame', 'file-0'],
      ['diff', `${turnCount}`],
      ['list', '--', 'file-0'],
    ].map(measurePeakKib)
  }
  // The tree cache is full at 80 turns. Without a bound, 120 more would take 50 MiB.
  const [before, after] = [measureAt(90), measureAt(210)]
  t.diagnostic(`peak KiB: ${before} at 90 turns, ${after} at 210`)
  for (const [index, peakKib] of after.entries())
    assert.ok(peakKib - before[index] < 25 << 10, `${before} KiB, then ${after}`)
})
