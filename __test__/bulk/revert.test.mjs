// Bulk data in `revert`, `restore -- PATH` and `restore --deleted`.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { assertFileEquals, generateLargeContent } from '../support/large-files.mjs'
import { createSandbox } from '../support/sandbox.mjs'

const VIDEO = generateLargeContent(1)

test('a deleted large file and log come back by a revert, by path and with --deleted', (t) => {
  const sandbox = createSandbox(t, { 'media/video.mp4': VIDEO, '.gitignore': '*.log\n', 'run.log': 'one\n' })
  sandbox.runSuccessfully('save')
  sandbox.recordTurn('clean up', () => sandbox.runShell('rm -r media run.log'))
  sandbox.recordTurn('edit', () => sandbox.writeFile('later', 'x'))
  for (const command of ['revert 2', 'revert 2.1', 'restore 2 --deleted', 'restore -- media/video.mp4 run.log']) {
    sandbox.runSuccessfully('-y', ...command.split(' '))
    assertFileEquals(sandbox.resolvePath('media/video.mp4'), VIDEO)
    assert.deepEqual(['run.log', 'later'].map(sandbox.readFile, sandbox), ['one\n', 'x'])
    sandbox.runSuccessfully('undo', '-y')
    assert.equal(sandbox.hasPath('media'), false)
  }
})

test('a revert keeps a large file that has changed again since the turn', (t) => {
  const sandbox = createSandbox(t, { 'video.mp4': VIDEO })
  sandbox.runSuccessfully('save')
  sandbox.recordTurn('truncate', () => sandbox.writeFile('video.mp4', 'agent'))
  sandbox.writeFile('video.mp4', 'mine')
  const { status, left } = sandbox.runJson('revert', '1', '-y')
  assert.deepEqual([status, left[0].reason, sandbox.readFile('video.mp4')], [3, 'needs-restore', 'mine'])
})

test('in a large ignored directory, a revert brings back only what the turn deleted', (t) => {
  const sandbox = createSandbox(t, { '.gitignore': 'data/\n' })
  for (let index = 0; index <= 10_010; index++) sandbox.writeFile(`data/${index % 10}/${index}`, `${index}`)
  sandbox.runSuccessfully('run', '--', 'rm', 'data/1/1')
  sandbox.runShell('rm data/2/2')
  sandbox.runJson('revert', '1', '-y')
  assert.deepEqual([sandbox.readFile('data/1/1'), sandbox.hasPath('data/2/2')], ['1', false])
  sandbox.runSuccessfully('restore', '-y', '--', 'data/2/2')
  assert.equal(sandbox.readFile('data/2/2'), '2')
})
