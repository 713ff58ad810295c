// Kills the hooks that preserve paths outside the project, and their restore, at each system call.

import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { EXECUTABLE_PATH, snapshotDirectory } from '../support/sandbox.mjs'
import { isStagingPath } from '../support/store.mjs'
import { listCapturedPaths, ToolSession, writeHomeFiles } from '../support/tool-calls.mjs'
import { buildRewindCommand, createTmpfsSandbox, injectFaultAtEachSyscall, KILL_FAULT } from './strace.mjs'

const HOOK_COMMAND = [EXECUTABLE_PATH, 'hook', 'claude']
const COMMAND = 'find ~/work/docs -name a -delete; rm -r ~/work/sibling; echo new > ~/work/notes'

function createFixture(t) {
  const sandbox = createTmpfsSandbox(t, { 'a.txt': 'a\n' })
  writeHomeFiles(sandbox, {
    'work/docs/a': 'a\n',
    'work/docs/b': 'b\n',
    'work/sibling/src/c': 'c\n',
    'work/notes': 'old\n',
  })
  const session = new ToolSession(sandbox)
  session.startTurn()
  const takeSnapshot = () => snapshotDirectory(path.join(sandbox.home, 'work'))
  return { sandbox, session, takeSnapshot, call: session.createCall(COMMAND), original: takeSnapshot() }
}

const selectCaptureCalls = (calls) => calls.filter(({ text }) => text.includes('/external'))

test('a killed start hook changes no file, and nothing stays if the tool never runs', (t) => {
  const { sandbox, session, takeSnapshot, call, original } = createFixture(t)
  const verifyResult = () => {
    session.runHook('Stop')
    assert.deepEqual([takeSnapshot(), listCapturedPaths(sandbox)], [original, []])
  }
  const options = { input: session.buildPayload('PreToolUse', call), select: selectCaptureCalls }
  injectFaultAtEachSyscall(t, sandbox, HOOK_COMMAND, [KILL_FAULT], verifyResult, options)
})

test('a killed end hook loses nothing', (t) => {
  const { sandbox, session, takeSnapshot, call, original } = createFixture(t)
  session.runHook('PreToolUse', call)
  sandbox.runShell(COMMAND)
  const verifyResult = () => {
    session.runHook('Stop')
    sandbox.runSuccessfully('restore', '1', '--external', '-y')
    assert.deepEqual([takeSnapshot(), fs.statSync(path.join(sandbox.home, 'work/docs/b')).nlink], [original, 1])
  }
  const options = { input: session.buildPayload('PostToolUse', call), select: selectCaptureCalls }
  injectFaultAtEachSyscall(t, sandbox, HOOK_COMMAND, [KILL_FAULT], verifyResult, options)
})

test('a killed restore leaves each path old or complete, and can be finished and undone', (t) => {
  const { sandbox, session, takeSnapshot, original } = createFixture(t)
  session.runCommand(COMMAND)
  const restoreArguments = ['restore', '1', '--external', '-y']
  const verifyResult = () => {
    const { warnings } = sandbox.runJson('save')
    const snapshot = takeSnapshot()
    assert.deepEqual(Object.keys(snapshot).filter(isStagingPath), [])
    if (snapshot.sibling) assert.equal(snapshot['sibling/src/c'], original['sibling/src/c'])
    const isInterrupted = warnings.some((warning) => /restore was interrupted/.test(warning))
    sandbox.runSuccessfully(...(isInterrupted ? ['redo', '-y'] : restoreArguments.with(1, '2')))
    assert.deepEqual(takeSnapshot(), original)
    sandbox.runSuccessfully('undo', '-y')
    assert.match(takeSnapshot().notes, /new/)
  }
  const select = (calls) => calls.filter(({ text }) => /\/external|\/work/.test(text))
  injectFaultAtEachSyscall(t, sandbox, buildRewindCommand(...restoreArguments), [KILL_FAULT], verifyResult, { select })
})
