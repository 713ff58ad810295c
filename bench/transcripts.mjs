// The cost of checking for dropped turns: a turn's hooks with no transcript, and with one of 200 MB.

import fs from 'node:fs'
import path from 'node:path'
import { Fixture, NATIVE_COMMAND, measureMedians } from './fixture.mjs'
import { TREES } from './trees.mjs'

const EVENTS = {
  codex: ['UserPromptSubmit', 'Stop'],
  claude: ['UserPromptSubmit', 'Stop'],
  gemini: ['BeforeAgent', 'AfterAgent'],
}

export async function benchmarkTranscripts(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'transcripts', TREES.small)
  const transcriptPath = path.join(fixture.baseDirectory, 'transcript.jsonl')
  fs.writeFileSync(transcriptPath, `${JSON.stringify({ output: 'x'.repeat(10_000) })}\n`.repeat(20_000))
  let turnCount = 0
  const appendPrompt = () => {
    const [parentUuid, uuid] = [`turn-${turnCount - 1}`, `turn-${turnCount}`]
    fs.appendFileSync(transcriptPath, `${JSON.stringify({ parentUuid, uuid, promptId: uuid })}\n`)
  }
  appendPrompt()
  for (const [host, [promptEvent, endEvent]] of Object.entries(EVENTS)) {
    const runHook = (event, fields) => {
      const payload = { session_id: 'bench', hook_event_name: event, turn_id: `turn-${turnCount}`, ...fields }
      fixture.runShell(`exec ${NATIVE_COMMAND} hook ${host} --home '${fixture.home}'`, JSON.stringify(payload))
    }
    for (const [label, fields] of Object.entries({ none: {}, '200 MB': { transcript_path: transcriptPath } })) {
      const runTurn = () => {
        turnCount++
        runHook(promptEvent, fields)
        appendPrompt()
        runHook(endEvent, fields)
      }
      printRow(fixture, `${host} turn, ${label}`, await measureMedians(31, { hook: runTurn }))
    }
  }
  return fixture
}
