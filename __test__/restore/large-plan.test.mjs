// Plans that are computed in parallel, or without reading unchanged subtrees.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { assertFileEquals, generateLargeContent } from '../support/large-files.mjs'
import { createSandbox } from '../support/sandbox.mjs'

test('each of 1,200 changes is classified by its own name and ignore rules', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': '*.private\n', 'all/nested/.gitignore': '*.local\n' })
  const extensions = ['txt', 'private', 'c', 'local', 'pem']
  const paths = Array.from({ length: 1200 }, (_, index) => `all/nested/${index}.${extensions[index % 5]}`)
  for (const path of paths) sandbox.writeFile(path, path)
  const { id } = sandbox.runJson('save')
  sandbox.runShell('rm -r all')
  const { changes } = sandbox.runJson('restore', id, '-y')
  assert.deepEqual(
    changes.filter((change) => change.sensitive).map((change) => change.path),
    paths.filter((path) => /\.(private|local|pem)$/.test(path)).sort(),
  )
  assert.deepEqual(paths.map(sandbox.readFile, sandbox), paths)
})

test('bulk data is restored below a subtree whose id is unchanged', (t) => {
  const content = generateLargeContent(1)
  const sandbox = createSandbox(t, { '.gitignore': '*.log\n', 'a/b/run.log': 'one\n', 'c/d/video.mp4': content })
  const { id } = sandbox.runJson('save')
  // A checkpoint's tree has only the size and mtime of the video.
  sandbox.runShell('cd c/d; cp -p video.mp4 old; printf edited 1<> video.mp4; touch -r old video.mp4; rm old')
  sandbox.runShell('rm a/b/run.log')
  for (const option of ['--dry-run', '-y']) {
    const paths = sandbox.runJson('restore', id, option).changes.map((change) => change.path)
    assert.deepEqual(paths, ['a/b/run.log', 'c/d/video.mp4'])
  }
  assertFileEquals(sandbox.resolvePath('c/d/video.mp4'), content)
})

test('a directory with a large tree object is restored exactly', (t) => {
  const sandbox = createSandbox(t)
  const paths = Array.from({ length: 1500 }, (_, index) => `all/${'n'.repeat(200)}${index}`)
  for (const path of paths) sandbox.writeFile(path, 'old')
  const { id } = sandbox.runJson('save')
  sandbox.writeFile(paths[700], 'edited')
  sandbox.writeFile('all/added', 'added')
  const { changes } = sandbox.runJson('restore', id, '-y')
  assert.deepEqual(
    changes.map((change) => change.path),
    ['all/added', paths[700]],
  )
  assert.deepEqual([sandbox.readFile(paths[700]), sandbox.hasPath('all/added')], ['old', false])
})
