// index.d.ts as a consumer's compiler and editor read it.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import test from 'node:test'

import { linkPackage } from '../support/api.mjs'
import { createSandbox, REPOSITORY_ROOT } from '../support/sandbox.mjs'

test('readFile is typed as Buffer with @types/node, and as Uint8Array without it', (t) => {
  const sandbox = createSandbox(t)
  linkPackage(sandbox)
  for (const [typeName, types] of [
    ['Buffer', ['node']],
    ['Uint8Array', []],
  ]) {
    const typeRoots = [path.join(REPOSITORY_ROOT, 'node_modules/@types')]
    sandbox.writeFiles({
      'tsconfig.json': JSON.stringify({
        compilerOptions: { strict: true, noEmit: true, module: 'nodenext', types, typeRoots },
      }),
      'consumer.mts': `
        import { Project } from 'file-rewind'
        export const bytes: ${typeName} = await (await Project.open('.')).readFile(1, 'f')`,
    })
    const { status, stdout, stderr } = sandbox.runProgram([
      process.execPath,
      path.join(REPOSITORY_ROOT, 'node_modules/.bin/tsc'),
    ])
    assert.equal(status, 0, stdout + stderr)
  }
})

test("no doc comment keeps a delimiter of Rust's raw strings", () => {
  assert.doesNotMatch(fs.readFileSync(path.join(REPOSITORY_ROOT, 'index.d.ts'), 'utf8'), /"#+ \*\/|"#+$|\* r#*"/m)
})
