// Runs the JavaScript tests that apply to Windows, or the files that are named as arguments.

import fs from 'node:fs'
import { run } from 'node:test'
import { spec } from 'node:test/reporters'
import { IS_WINE } from '../support/sandbox.mjs'

/** A test in these files that starts `sh`, or Git under Wine, skips itself. */
const CORE_FILES = [
  'api/options',
  'api/project',
  'hooks/events',
  'restore/advice',
  'restore/property',
  'restore/revert',
  'store/compatibility',
  'store/foreign',
  'store/forget',
]
const SKIPPED_TESTS = [
  // They expect POSIX modes or users, a symlink without a privilege, or `rm`.
  /^a format 1 store supports restore/,
  /^a format 2 store restores its Git data/,
  /^every checkpoint of a format 1 store/,
  /^forget --resume saves a path again/,
  /^a revert keeps the user's later line/,
  /^a revert reports the paths that a turn made unreadable/,
  // Under Wine, starting a process is slow, and a directory's creation time changes with its entries.
  ...(IS_WINE ? [/\(seed [2-6]\)/, /^a payload over 64 MiB/, /^a root directory that .* recreated/] : []),
]

const defaultFiles = [
  ...fs.globSync('__test__/windows/*.test.mjs'),
  ...CORE_FILES.map((name) => `__test__/${name}.test.mjs`),
]

/** A test that skips itself ends with an error, which Node reports as a failure. */
async function* correctSkippedTests(events) {
  for await (const event of events) {
    if (event.type === 'test:fail' && event.data.skip) {
      yield { type: 'test:pass', data: { ...event.data, details: { duration_ms: event.data.details.duration_ms } } }
    } else {
      if (event.type === 'test:fail') process.exitCode = 1
      yield event
    }
  }
}

const files = process.argv.length > 2 ? process.argv.slice(2) : defaultFiles
run({ files, concurrency: 2, timeout: 600_000, testSkipPatterns: SKIPPED_TESTS })
  .compose(correctSkippedTests)
  .compose(spec)
  .pipe(process.stdout)
