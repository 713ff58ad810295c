// The guard and the preservation of external paths, with PowerShell and cmd commands. No command is executed.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { removePath, snapshotDirectory } from '../support/sandbox.mjs'
import { createSessionFixture } from '../support/tool-calls.mjs'

test('deleting the profile or a drive is denied', (t) => {
  const { sandbox, session } = createSessionFixture(t, { 'notes.txt': 'notes' })
  const findDenial = (command, tool = 'PowerShell') =>
    session.runHook('PreToolUse', session.createCall(command, tool))?.hookSpecificOutput?.permissionDecisionReason
  for (const command of [
    'Remove-Item -Recurse -Force $env:USERPROFILE',
    'rm -r ~',
    'cmd /c "rd /s /q %USERPROFILE%"',
    `Remove-Item -Recurse '${sandbox.home.toUpperCase()}\\*'`,
    'cmd /c rd /s /q \\',
    `ri -r ${path.parse(sandbox.home).root}`,
  ]) {
    assert.match(findDenial(command) ?? '', /home directory/, command)
  }
  const gitBashHome = sandbox.home.replace(/^(\w):/, (_, drive) => `/${drive.toLowerCase()}`).replaceAll('\\', '/')
  for (const command of ['rm -rf ~', `rm -rf '${gitBashHome}'`])
    assert.match(findDenial(command, 'Bash') ?? '', /home directory/, command)
  // Wine and GitHub's runners have the checkout on another drive than the profile.
  assert.match(
    findDenial(`Remove-Item -Recurse ${path.parse(process.cwd()).root}`) ?? '',
    /entire drive|home directory/,
  )
  assert.equal(findDenial('Remove-Item -Recurse .\\a.txt'), undefined)
})

test('restore --external brings back a directory that PowerShell deleted in the profile', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'My Notes/deep/a.txt': 'notes' })
  sandbox.writeFile('../home/My Notes/read-only.txt', 'kept', 0o444)
  const directory = resolveHomePath('My Notes')
  const files = snapshotDirectory(directory)
  const call = session.createCall('Remove-Item -Recurse -Force "$env:USERPROFILE\\my notes"', 'PowerShell')
  session.startTurn()
  assert.equal(session.runHook('PreToolUse', call), null)
  removePath(directory)
  assert.equal(session.runHook('PostToolUse', call), null)
  session.runHook('Stop')

  assert.equal(sandbox.runRewind(['restore', '1', '-y']).status, 3)
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.ok(fs.readdirSync(sandbox.home).includes('My Notes'))
  assert.deepEqual(snapshotDirectory(directory), files)
})
