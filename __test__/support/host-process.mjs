// Runs a program that embeds the API in its own process, and inspects its worker process.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'

/** Writes an ES module that opens `project` and runs `body`. Returns the command that runs it. */
export function writeHostProgram(sandbox, body) {
  const file = path.join(sandbox.base, 'host.mjs')
  fs.writeFileSync(
    file,
    `
    import assert from 'node:assert/strict'
    import { execFileSync, spawnSync } from 'node:child_process'
    import fs from 'node:fs'
    import api from ${JSON.stringify(new URL('../../npm/index.js', import.meta.url))}
    import native from ${JSON.stringify(new URL('../../npm/call.js', import.meta.url))}
    import { isIdle, isRunning, listWorkerPids } from ${JSON.stringify(import.meta.url)}
    import { waitUntil, waitUntilSync } from ${JSON.stringify(new URL('wait.mjs', import.meta.url))}
    const { Project } = api
    const project = await Project.open('.')
    ${body}`,
  )
  return [process.execPath, file]
}

/** Runs `command`, asserts that it exits with 0, and returns its standard output. */
export function runHost(sandbox, command) {
  const { status, stdout, stderr } = sandbox.runProgram(command)
  assert.equal(status, 0, stdout + stderr)
  return stdout
}

function listProcesses() {
  const { stdout } = spawnSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,stat=,args='], { encoding: 'utf8' })
  return [...stdout.matchAll(/^ *(\d+) +(\d+) +(\S+) +(.*)$/gm)]
    .map(([, pid, parentPid, state, command]) => ({ pid: Number(pid), parentPid: Number(parentPid), state, command }))
    .filter(({ state }) => !state.startsWith('Z'))
}

/** The worker processes that are children of this process. */
export function listWorkerPids() {
  return listProcesses()
    .filter(({ parentPid, command }) => parentPid === process.pid && command.includes(' api-worker '))
    .map(({ pid }) => pid)
}

export function isRunning(pid) {
  return listProcesses().some((candidate) => candidate.pid === pid)
}

/** Whether every thread of the process `pid` is sleeping. Needs Linux. */
export function isIdle(pid) {
  const { stdout } = spawnSync('ps', ['-L', '-o', 'state=', '-p', String(pid)], { encoding: 'utf8' })
  return /^(S\n)+$/.test(stdout)
}
