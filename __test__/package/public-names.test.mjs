// public-names.json has every name of release 0.1.0, and later additions. None may be removed or renamed.
// With ADD_PUBLIC_NAMES=1, a passing test adds the product's new names to the file.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { collectCommandNames, collectPackageNames, collectRuntimeNames } from '../support/public-names.mjs'
import { createSandbox, REPOSITORY_ROOT } from '../support/sandbox.mjs'

const namesPath = path.join(REPOSITORY_ROOT, '__test__/fixtures/public-names.json')
const pinned = JSON.parse(fs.readFileSync(namesPath, 'utf8'))

function addNames(section, actual) {
  for (const [group, names] of Object.entries(actual))
    pinned[section][group] = [...new Set([...(pinned[section][group] ?? []), ...names])]
  const formatGroup = ([group, names]) =>
    `    ${JSON.stringify(group)}: [${names.map((name) => JSON.stringify(name)).join(', ')}]`
  const formatSection = ([name, groups]) =>
    `  "${name}": {\n${Object.entries(groups).map(formatGroup).join(',\n')}\n  }`
  fs.writeFileSync(namesPath, `{\n${Object.entries(pinned).map(formatSection).join(',\n')}\n}\n`)
}

function assertPinnedNames(section, actual) {
  const missing = Object.entries(pinned[section]).flatMap(([group, names]) => {
    return actual[group]
      ? names.filter((name) => !actual[group].includes(name)).map((name) => `${group}: ${name}`)
      : [group]
  })
  assert.deepEqual(missing, [])
  if (process.env.ADD_PUBLIC_NAMES) addNames(section, actual)
}

test('the pinned entry points, TypeScript names and error codes are declared', () => {
  assertPinnedNames('types', collectPackageNames(REPOSITORY_ROOT))
})

test('the pinned commands and options are in the help', (t) => {
  assertPinnedNames('commands', collectCommandNames(createSandbox(t)))
})

test('the pinned JSON fields, exit codes, stored names and hook commands are produced', (t) => {
  assertPinnedNames('runtime', collectRuntimeNames(createSandbox(t)))
})
