// Records commands and their output, and compares them with a file in __test__/fixtures/transcripts.
// After a deliberate change of wording, run the tests with UPDATE_TRANSCRIPTS=1 and read the diff.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { REPOSITORY_ROOT } from './sandbox.mjs'

export function createTranscript(sandbox, name) {
  let text = ''
  return {
    /** Runs a shell line in which `rewind` is the built command. */
    recordCommand(line) {
      const script = `rewind() { "$REWIND" "$@"; }; { ${line}; } 2>&1`
      const { stdout, status } = sandbox.runProgram(['sh', '-c', script], { env: { REWIND: sandbox.command[0] } })
      text += `$ ${line}\n${stdout}${status === 0 ? '' : `[exit ${status}]\n`}\n`
    },
    assertMatchesFixture() {
      const file = path.join(REPOSITORY_ROOT, '__test__/fixtures/transcripts', `${name}.txt`)
      const actual = normalizeOutput(text.replaceAll(sandbox.base, ''))
      if (process.env.UPDATE_TRANSCRIPTS) fs.writeFileSync(file, actual)
      assert.equal(actual, fs.readFileSync(file, 'utf8'))
    },
  }
}

/** Replaces values that vary between runs. Each distinct id gets its own placeholder. */
function normalizeOutput(text) {
  const ids = []
  const getPlaceholder = (id) =>
    `<id-${String(ids.includes(id) ? ids.indexOf(id) + 1 : ids.push(id)).padStart(3, '0')}>`
  return text
    .replace(/\/home\/\.rewind\/(projects|stores)\/[^\s]*[^\s.]/g, '<store>')
    .replace(/session run-[\d-]+/g, 'session <run>')
    .replace(/(?<![\w.-])[0-9a-f]{8}(?![\w-])/g, getPlaceholder)
    .replace(/\dm ago {2}(?= )|\dm ago/g, 'just now')
    .replace(/\d+\.\d [KM]iB|\d{3,} B\b/g, '<size>')
}
