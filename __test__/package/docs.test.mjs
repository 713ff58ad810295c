// Runs the examples that are marked `sh test` or `js test`. CONTRIBUTING.md has the rules.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { linkPackage, runModule } from '../support/api.mjs'
import { createSandbox, REPOSITORY_ROOT } from '../support/sandbox.mjs'

const readRepositoryFile = (page) => fs.readFileSync(path.join(REPOSITORY_ROOT, page), 'utf8')
const docFileNames = fs.readdirSync(path.join(REPOSITORY_ROOT, 'docs')).filter((name) => name.endsWith('.md'))
const pages = ['README.md', ...docFileNames.map((name) => `docs/${name}`)]

function createExampleProject(t) {
  const sandbox = createSandbox(t, { 'README.md': '# Example\n', 'src/app.js': "console.log('hello')\n" })
  sandbox.runGit('init', '--quiet')
  sandbox.runGit('add', '.')
  sandbox.runGit('commit', '--quiet', '--message', 'Start')
  linkPackage(sandbox)
  const binDirectory = path.join(sandbox.base, 'node_modules/.bin')
  fs.mkdirSync(binDirectory)
  fs.symlinkSync(path.join(REPOSITORY_ROOT, 'npm/bin.js'), path.join(binDirectory, 'rewind'))
  sandbox.env.PATH = [binDirectory, path.dirname(process.execPath), sandbox.env.PATH].join(path.delimiter)
  return sandbox
}

for (const page of pages) {
  test(`the examples and links of ${page} work`, (t) => {
    const text = readRepositoryFile(page)
    let sandbox
    for (const [, language, source] of text.matchAll(/^ *```(\w+) test\n([^]*?)^ *```$/gm)) {
      assert.match(language, /^(sh|js)$/)
      sandbox ??= createExampleProject(t)
      if (language === 'sh') sandbox.runShell(source)
      else runModule(sandbox, source)
    }
    for (const [, target] of text.matchAll(/\]\(([\w./-]+)(?:#[\w-]*)?\)/g)) {
      assert.ok(fs.existsSync(path.join(REPOSITORY_ROOT, path.dirname(page), target)), `${target} doesn't exist`)
    }
  })
}

test('the API page lists every error code and every method', () => {
  const types = readRepositoryFile('index.d.ts')
  const codes = [...types.matchAll(/^ {2}\| '([A-Z_]+)'/gm)].map(([, code]) => `\`${code}\``)
  const methods = [...types.matchAll(/^ {2}(?:static )?(?!constructor)(\w+)(?:<T>)?\(/gm)].map(([, name]) => `${name}(`)
  assert.ok(codes.includes('`USAGE`') && methods.includes('planRestore('))
  assert.deepEqual(
    [...codes, ...methods].filter((name) => !readRepositoryFile('docs/api.md').includes(name)),
    [],
  )
})
