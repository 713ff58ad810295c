// The cost of Git data and bulk data: hooks in a project that has both, and storing a large file beside restic.

import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { BASELINE_COMMAND, Fixture, NATIVE_COMMAND, measureMedians } from './fixture.mjs'
import { TREES } from './trees.mjs'

const hasRestic = spawnSync('restic', ['version']).status === 0
const IGNORED_FILE_COUNT = 100_000

const measureStoreKib = (fixture) => Number.parseInt(fixture.runShell('du -sk ../rewind'))

function resetStores(fixture) {
  fixture.waitUntilIdle()
  for (const home of [fixture.home, fixture.baselineHome]) fs.rmSync(home, { recursive: true, force: true })
}

async function benchmarkLargeFile(fixture, printRow) {
  const restic = 'restic -q --no-cache --insecure-no-password -r ../restic'
  const save = () => fixture.runShell(`exec /usr/bin/time -f %M -o ../memory ${NATIVE_COMMAND} save`)
  const generators = { text: 'seq 200000000', random: 'cat /dev/urandom' }
  for (const [name, generator] of Object.entries(generators)) {
    fixture.runShell(`${generator} | head -c 1G > large.bin`)
    const times = await measureMedians(1, {
      restic: hasRestic && {
        before: () => fixture.runShell(`rm -rf ../restic; ${restic} init; sync`),
        run: () => fixture.runShell(`exec ${restic} backup large.bin`),
      },
      native: { before: () => resetStores(fixture), run: save },
    })
    const memoryMb = Math.round(fs.readFileSync(path.join(fixture.baseDirectory, 'memory'), 'utf8') / 1024)
    const ratio = hasRestic ? `${(times.restic / times.native).toFixed(1)}x restic, ` : ''
    printRow(fixture, `store 1 GiB ${name}`, times, `${ratio}memory ${memoryMb} MB`)
  }
  fixture.waitUntilIdle()
  const sizeBeforeKib = measureStoreKib(fixture)
  fixture.runShell('rm -rf ../restic; { printf x; cat large.bin; } > ../shifted; mv ../shifted large.bin')
  const times = await measureMedians(1, { native: save })
  fixture.waitUntilIdle()
  printRow(fixture, 'insert one byte', times, `store grew by ${measureStoreKib(fixture) - sizeBeforeKib} KiB`)
}

/** Adds an ignored directory, and a repository with 2 GiB of objects. */
function addRepositoryAndIgnoredFiles(fixture) {
  fixture.runShell(`git init -q; printf '%s\\n' /data /large.bin > .gitignore; git add -A; git commit -qm source
    for size in 1024M 1023M; do
      head -c $size large.bin > ../blob; git -c core.compression=0 hash-object -w ../blob
    done; rm ../blob`)
  for (let index = 0; index < IGNORED_FILE_COUNT; index++) {
    const directory = path.join(fixture.root, 'data', String(Math.floor(index / 1000)))
    if (index % 1000 === 0) fs.mkdirSync(directory, { recursive: true })
    fs.writeFileSync(path.join(directory, `${index}.json`), `{"sample": ${index}}\n`)
  }
}

async function benchmarkHooks(fixture, printRow) {
  addRepositoryAndIgnoredFiles(fixture)
  resetStores(fixture)
  // Unlike `runHook`, these accept notices: the first prompt reports pending data.
  const createHook = (command, home, event) => () => {
    const payload = { session_id: 'bench', hook_event_name: event, cwd: fixture.root, prompt: 'go', tool_name: 'Bash' }
    fixture.runShell(`exec ${command} hook codex --home '${home}'`, JSON.stringify(payload))
  }
  const createCandidates = (event) => ({
    hook: createHook(NATIVE_COMMAND, fixture.home, event),
    baseline: BASELINE_COMMAND && createHook(BASELINE_COMMAND, fixture.baselineHome, event),
  })
  printRow(fixture, 'first prompt', await measureMedians(1, createCandidates('UserPromptSubmit')))
  fixture.waitUntilIdle()
  printRow(fixture, 'later prompt', await measureMedians(5, createCandidates('UserPromptSubmit')))
  fixture.waitUntilIdle()
  const storeSize = `store ${Math.round(Number.parseInt(fixture.runShell('du -sk .git ../rewind | tail -1')) / 1024)} MB`
  printRow(fixture, 'idle tool hook', await measureMedians(101, createCandidates('PreToolUse')), storeSize)
}

export async function benchmarkBulkData(tempDirectory, printRow) {
  const fixture = new Fixture(tempDirectory, 'bulk', TREES.small)
  await benchmarkLargeFile(fixture, printRow)
  await benchmarkHooks(fixture, printRow)
  return fixture
}
