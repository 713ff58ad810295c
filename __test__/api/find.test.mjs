// Searching and comparing through the API.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Project } from '../../npm/index.js'
import { assertRejectsWithCode, openTestProject, recordApiTurn } from '../support/api.mjs'
import { getLabels, listChangedPaths } from '../support/data.mjs'

test('the API searches the history, and compares checkpoints and sessions', async (t) => {
  const { sandbox, project } = await openTestProject(t, { 'a.txt': 'old\n', 'notes.md': 'notes\n' })
  await recordApiTurn(project, 'first', () => sandbox.writeFiles({ 'a.txt': 'new\n', '.env': 'hunter2\n' }))
  sandbox.runShell('rm notes.md')
  await recordApiTurn(project, 'second', () => sandbox.writeFile('b.txt', 'b\n'), 'two')

  assert.deepEqual(getLabels(await project.list({ content: 'old', since: '1h' })), ['first'])
  assert.deepEqual(getLabels(await project.list({ grep: 'B.TXT' })), ['second'])
  assert.deepEqual(await project.list({ content: 'hunter2' }), [])
  assert.deepEqual(getLabels(await project.list({ content: 'hunter2', showIgnored: true })), ['first'])
  await assertRejectsWithCode(project.list({ since: 'soon' }), 'USAGE')

  const { checkpoints, events } = await project.listHistory()
  assert.deepEqual(checkpoints[1].ownChanges, {
    edited: 1,
    added: 1,
    deleted: 0,
    renamed: 0,
    external: 0,
    externalDeleted: 0,
    paths: ['a.txt', '.env'],
  })
  assert.deepEqual(
    events.map(({ kind, author, position }) => [kind, author, position]),
    [['changes', 'user', 1]],
  )
  const [deleted] = (await project.listDeleted()).deleted
  assert.equal(String(await project.readFile(deleted.selector, deleted.path)), 'notes\n')

  const comparison = await project.compareCheckpoints(2, 1)
  assert.deepEqual(listChangedPaths(comparison), ['.env', 'a.txt', 'notes.md'])
  assert.match(await comparison.diff(), /contents hidden[^]*^\+new$/m)
  assert.match(String(await comparison.patch({ showIgnored: true })), /^\+hunter2$/m)
  assert.deepEqual(listChangedPaths(await project.compareCheckpoints(1)), ['b.txt'])
  assert.deepEqual(listChangedPaths((await project.show(2, { paths: ['a.txt'] })).steps[0]), ['a.txt'])

  const sessions = await project.listSessions()
  assert.deepEqual(sessions.map((session) => session.selector).sort(), ['test:one', 'test:two'])
  assert.deepEqual(listChangedPaths(await project.showSession('test:two')), ['b.txt'])
  const [summary] = await Project.listAll({ home: sandbox.rewindHome })
  assert.deepEqual([summary.root, summary.turns], [sandbox.root, 2])
})
