// `rewind mcp`, through the official SDK's client and as raw JSON-RPC.

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { test } from 'node:test'
import { createSandbox, ENTRY_POINTS, LINUX_ONLY } from '../support/sandbox.mjs'

const FILES = { 'a.txt': 'one\n', 'b.txt': 'two\n', '.env': 'TOKEN=hunter2\n' }

async function connectClient(t, sandbox, flags = []) {
  const [command, ...args] = [...sandbox.command, ...flags, 'mcp']
  const client = new Client({ name: 'test', version: '1' })
  await client.connect(new StdioClientTransport({ command, args, cwd: sandbox.root, env: sandbox.env }))
  t.after(() => client.close())
  async function callTool(name, toolArguments) {
    const { content, isError } = await client.callTool({ name: `rewind_${name}`, arguments: toolArguments })
    return `${isError ? 'failed' : 'ok'}: ${content[0].text}`
  }
  return { client, callTool }
}

/** Records a turn that deletes `a.txt` and `.env`, and returns its id. */
function recordDeletion(sandbox) {
  sandbox.recordTurn('delete files', () => sandbox.runShell('rm a.txt .env'))
  return sandbox.runJson('list').checkpoints[0].id
}

function exchangeMessages(sandbox, messages) {
  const lines = messages.map((line) => (typeof line === 'string' ? line : JSON.stringify({ jsonrpc: '2.0', ...line })))
  const { status, stdout, stderr } = sandbox.runRewind(['mcp'], { input: lines.join('\n') })
  assert.deepEqual([status, stderr], [0, ''])
  return stdout.match(/.+/g).map((line) => JSON.parse(line))
}

for (const [name, command] of Object.entries(ENTRY_POINTS)) {
  test(`every tool works through the ${name} entry point, and shows no sensitive contents`, async (t) => {
    const sandbox = createSandbox(t, FILES, { command })
    const [original, checkpoint] = [sandbox.takeSnapshot(), recordDeletion(sandbox)]
    const { client, callTool } = await connectClient(t, sandbox, ['--show-ignored', '-y'])
    await client.ping()
    const { tools } = await client.listTools()
    const selectNames = (hint) => tools.filter((tool) => tool.annotations[hint]).map((tool) => tool.name)
    assert.deepEqual(selectNames('readOnlyHint'), ['rewind_list', 'rewind_show', 'rewind_diff'])
    assert.deepEqual(selectNames('destructiveHint'), ['rewind_restore', 'rewind_revert', 'rewind_undo'])

    assert.match(await callTool('list'), new RegExp(`^ok: [^]*${checkpoint.slice(0, 8)}`))
    for (const tool of ['show', 'diff', 'restore', 'revert']) {
      const text = await callTool(tool, { checkpoint })
      assert.match(text, /^ok: [^]*\.env[^]*a\.txt/)
      assert.doesNotMatch(text, /hunter2/)
    }
    assert.match(await callTool('save', { label: 'green' }), /^ok: Saved .* "green"/)
    assert.equal(sandbox.hasPath('a.txt'), false)
    assert.match(await callTool('restore', { checkpoint, confirm: true }), /^ok/)
    assert.deepEqual(sandbox.takeSnapshot(), original)
    await callTool('undo')
    assert.match(await callTool('undo', { confirm: true }), /^ok/)
    assert.equal(sandbox.hasPath('a.txt'), false)
    assert.match(await callTool('revert', { checkpoint, confirm: true }), /^ok/)
    assert.deepEqual(sandbox.takeSnapshot(), original)
  })
}

test('a confirmation applies only the plan that the same connection previewed', async (t) => {
  const sandbox = createSandbox(t, FILES)
  const checkpoint = recordDeletion(sandbox)
  const [{ callTool }, other] = [await connectClient(t, sandbox), await connectClient(t, sandbox)]
  await other.callTool('restore', { checkpoint })
  await callTool('restore', { checkpoint, paths: ['a.txt'] })
  assert.match(await callTool('restore', { checkpoint, confirm: true }), /^failed: .*needs a preview/)
  await callTool('restore', { checkpoint })
  sandbox.writeFile('b.txt', 'edited since\n')
  assert.match(await callTool('restore', { checkpoint, confirm: true }), /^failed: .*also touch b\.txt/)
  assert.deepEqual(fs.readdirSync(sandbox.root), ['b.txt'])
})

test('no argument reaches outside the project or changes Git', async (t) => {
  const sandbox = createSandbox(t, FILES)
  const checkpoint = recordDeletion(sandbox)
  const { client, callTool } = await connectClient(t, sandbox)
  for (const outsidePath of ['../home', path.join(sandbox.home, 'a.txt')])
    assert.match(await callTool('restore', { checkpoint, paths: [outsidePath] }), /^failed: .*isn't a path in the/)
  for (const key of ['git', 'external', 'showIgnored', 'dir'])
    assert.match(await callTool('restore', { checkpoint, [key]: true }), new RegExp(`^failed: .*unknown field .${key}`))
  assert.match(await callTool('restore', { checkpoint, paths: [] }), /^failed: .*`paths` is empty/)
  assert.match(await callTool('show'), /^failed: .*missing field .checkpoint/)
  await assert.rejects(client.callTool({ name: 'rewind_forget' }), { code: -32602 })
})

test('a running server restores its deleted working directory', async (t) => {
  const sandbox = createSandbox(t, FILES)
  const { callTool } = await connectClient(t, sandbox)
  await callTool('save', { label: 'green' })
  fs.rmSync(sandbox.root, { recursive: true })
  await callTool('restore', { checkpoint: 'green' })
  assert.match(await callTool('restore', { checkpoint: 'green', confirm: true }), /^ok/)
  assert.equal(sandbox.readFile('a.txt'), 'one\n')
})

test('a call that waits for the lock leaves pings answered, and can be cancelled', LINUX_ONLY, async (t) => {
  const sandbox = createSandbox(t, FILES)
  const checkpoint = recordDeletion(sandbox)
  const { client, callTool } = await connectClient(t, sandbox)
  await callTool('restore', { checkpoint })
  const lockProcess = spawn('flock', [`${sandbox.store}/lock`, 'cat'])
  t.after(() => lockProcess.stdin.end())
  lockProcess.stdin.write('held')
  await once(lockProcess.stdout, 'data')
  const controller = new AbortController()
  const request = { name: 'rewind_restore', arguments: { checkpoint, confirm: true } }
  const pendingCall = client.callTool(request, undefined, { signal: controller.signal })
  await client.ping()
  controller.abort()
  await assert.rejects(pendingCall)
  // Calls run in order, so this one returns only if the first has stopped.
  assert.match(await callTool('list'), /^ok/)
  assert.equal(sandbox.hasPath('a.txt'), false)
})

test('each invalid message gets its JSON-RPC error, and the server continues', (t) => {
  const responses = exchangeMessages(createSandbox(t), [
    '{',
    '',
    '[]',
    { id: null, method: 'ping' },
    { id: 1, method: 'ping', jsonrpc: '1.0' },
    { id: 2, method: 'resources/list' },
    { id: 3, method: 'tools/call', params: { name: 'rewind_list', arguments: [] } },
    { id: 4, result: {} },
    { method: 'notifications/cancelled', params: { requestId: 99 } },
    { id: 5, method: 'ping', params: { padding: 'x'.repeat(5 << 20) } },
    '\uFEFF{"jsonrpc":"2.0","id":"last","method":"ping"}\r',
  ])
  assert.deepEqual(
    responses.map(({ id, error }) => `${id} ${error?.code}`),
    [
      'undefined -32700',
      'undefined -32600',
      'undefined -32600',
      '1 -32600',
      '2 -32601',
      '3 -32602',
      'undefined -32600',
      'last undefined',
    ],
  )
})

test('versions are negotiated by initialize, or by each request', (t) => {
  const initialize = (protocolVersion) => ({ id: 0, method: 'initialize', params: { protocolVersion } })
  const createParams = (version) => ({
    name: 'rewind_list',
    _meta: { 'io.modelcontextprotocol/protocolVersion': version, 'io.modelcontextprotocol/clientCapabilities': {} },
  })
  const [exact, older, newer, discovery, unsupported, call] = exchangeMessages(createSandbox(t), [
    ...['2025-06-18', '2025-03-26', '2099-01-01'].map(initialize),
    { id: 1, method: 'server/discover', params: createParams('2026-07-28') },
    { id: 2, method: 'tools/list', params: createParams('2099-01-01') },
    { id: 3, method: 'tools/call', params: createParams('2026-07-28') },
  ])
  assert.deepEqual(
    [exact, older, newer].map(({ result }) => result.protocolVersion),
    ['2025-06-18', '2024-11-05', '2025-11-25'],
  )
  assert.deepEqual(discovery.result.supportedVersions, ['2026-07-28'])
  assert.deepEqual([unsupported.error.code, unsupported.error.data.supported], [-32022, ['2026-07-28']])
  assert.deepEqual([call.result.resultType, call.result.isError], ['complete', false])
})
