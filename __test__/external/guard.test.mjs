// The guard. Its commands are only sent to the hook, and never run.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { test } from 'node:test'
import { LINUX_ONLY } from '../support/sandbox.mjs'
import { createSessionFixture, listCapturedPaths } from '../support/tool-calls.mjs'

const DENIED_COMMANDS = {
  'rm -rf ~': /home directory/,
  'rm -rf build/ ~/': /home directory/,
  'rm -rf "$UNSET"/*': /UNSET isn't set/,
  'rm -rf "$HOME/$UNSET"': /UNSET isn't set/,
  'cd && rm -r ./*': /home directory/,
  'env X=1 sh -c "rm -fr ~/"': /home directory/,
  'rm -rf ~/docs/home-link/': /home directory/,
  'find ~ -delete': /home directory/,
  'rm -rf ~/.rewind': /checkpoints/,
  'rm -rf ~/.rewind/projects': /checkpoints/,
}
const ALLOWED_COMMANDS = [
  'rm -rf ./* build',
  'rm -rf "~"',
  'rm -rf ~/docs/home-link',
  'rm -rf ~/*.tmp "$UNSET"/rewind-missing',
  'rm -f ~/.rewind/config.json',
  'echo "rm -rf ~" > notes.md',
  'git commit -m "never rm -rf ~"',
  'cat > clean.sh <<EOF\nrm -rf ~\nEOF',
  'rm -rf "$(mktemp -d)"/*',
  'rm -rf ~ "',
]

test('the deletion of either home is denied, and leaves no step', (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n' })
  fs.symlinkSync(sandbox.home, resolveHomePath('docs/home-link'))
  // If the guard missed a command, the hook would still link no file.
  sandbox.writeConfig({ captureExternal: false })
  session.startTurn()
  for (const [command, reason] of Object.entries(DENIED_COMMANDS))
    assert.match(session.findDenial(command) ?? '', reason, command)
  assert.equal(sandbox.runJson('list').checkpoints[0].steps, 0)
  for (const command of ALLOWED_COMMANDS) assert.equal(session.findDenial(command), undefined, command)
  for (const config of [{ guard: false }, { enabled: false }]) {
    sandbox.writeConfig({ ...config, captureExternal: false })
    assert.equal(session.findDenial('rm -rf ~'), undefined)
  }
})

test('each host gets the denial in its own form, and a guessed directory causes none', (t) => {
  const { sandbox } = createSessionFixture(t)
  const runHook = (host, event, tool, input) => {
    const payload = sandbox.buildPayload(event, { tool_name: tool, tool_input: input })
    return sandbox.runRewind(['hook', host], { input: payload }).stdout
  }
  assert.match(runHook('codex', 'PreToolUse', 'Bash', { command: 'rm -rf ~' }), /"permissionDecision":"deny"/)
  assert.equal(runHook('codex', 'PreToolUse', 'Bash', { command: 'rm -rf ../home' }), '')
  assert.equal(runHook('codex', 'PreToolUse', 'mcp__server__run', { command: 'rm -rf ~' }), '')
  const geminiReply = runHook('gemini', 'BeforeTool', 'run_shell_command', { command: 'rm -rf home', dir_path: '..' })
  assert.equal(JSON.parse(geminiReply).decision, 'deny')
  const args = ['hook', 'custom', 'tool-start', '--shell', 'bash', '--cwd', sandbox.base, '--command', 'rm -r home']
  assert.match(sandbox.runSuccessfully(...args), /^rewind denied this command/)
})

test("it works when the project can't be opened", (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n' })
  assert.match(session.findDenial('rm -rf ~', { cwd: sandbox.home }), /home directory/)
  assert.equal(session.findDenial('rm -rf ~/docs', { cwd: sandbox.home }), undefined)
  sandbox.writeConfig('{ invalid')
  assert.match(session.findDenial('rm -rf ~'), /home directory/)
  assert.match(session.findDenial('rm -rf ~/docs'), /couldn't be saved first.*config\.json is invalid/)
  for (const command of ['rm -rf .', 'rm ~/docs/a']) assert.equal(session.findDenial(command), undefined)
  assert.equal(fs.statSync(resolveHomePath('docs/a')).nlink, 1)
})

test('it denies and preserves while the store is locked', LINUX_ONLY, async (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, { 'docs/a': 'a\n' })
  session.startTurn()
  sandbox.writeConfig({ hookTimeoutSeconds: 2 })
  const lockHolder = spawn('flock', [`${sandbox.store}/lock`, 'sh', '-c', 'echo locked; cat'])
  t.after(() => lockHolder.stdin.end())
  await once(lockHolder.stdout, 'data')
  assert.match(session.findDenial('rm -rf ~'), /home directory/)
  assert.match(session.runHook('PreToolUse', session.createCall('rm -r ~/docs')).systemMessage, /not protected/)
  lockHolder.stdin.end()
  await once(lockHolder, 'exit')
  fs.rmSync(resolveHomePath('docs'), { recursive: true })
  session.runHook('Stop')
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('docs/a'), 'utf8'), 'a\n')
})

test('on another file system, a deletion is copied, or denied if it is too large', LINUX_ONLY, (t) => {
  const { sandbox, session, resolveHomePath } = createSessionFixture(t, {
    'small/a': 'a\n',
    'large/a': Buffer.alloc(17 << 20),
  })
  sandbox.rewindHome = sandbox.env.REWIND_HOME = fs.mkdtempSync('/dev/shm/rewind-test-')
  t.after(() => fs.rmSync(sandbox.rewindHome, { recursive: true, force: true }))
  sandbox.writeConfig({ maxTotalBytes: 1 << 20 })
  session.startTurn()
  assert.match(session.findDenial('rm -r ~/small ~/large'), /large, which is outside the project.*maxTotalBytes/)
  assert.deepEqual(listCapturedPaths(sandbox), [])
  assert.match(session.runHook('PreToolUse', session.createCall('rm ~/large/a')).systemMessage, /couldn't be saved/)
  session.runCommand('rm -r ~/small')
  sandbox.runSuccessfully('restore', '1', '--external', '-y')
  assert.equal(fs.readFileSync(resolveHomePath('small/a'), 'utf8'), 'a\n')
})

test("a long here-document doesn't hide the commands around it, and its text is no command", (t) => {
  const { session } = createSessionFixture(t)
  const body = 'rm -rf ~; `${a}` (\'"\n'.repeat(2000)
  session.startTurn()
  for (const start of ["<<'EOF'", '<< "EOF"', '<<-\\EOF', '<<EOF']) {
    const script = `cat > a ${start}\n${body}EOF\n`.repeat(2)
    assert.equal(session.findDenial(script), undefined, start)
    assert.match(session.findDenial(`${script}rm -rf ~`), /home directory/, start)
  }
  // Here `<<` is quoted, and the supposed body closes that quote and opens another.
  assert.equal(session.findDenial(`echo '<<EOF\n${'x'.repeat(20_000)}' "\nEOF\n'; rm -rf ~ #"`), undefined)
})

test("a pull request's text and another user's home cause no denial", (t) => {
  const { session } = createSessionFixture(t, { 'docs/a': 'a\n' })
  session.startTurn()
  for (const text of ["1) it's `rm -rf ~`\n2) $(rm -rf ~)", 'Deny it (`rm -rf ~`']) {
    const command = `gh pr create --body "$(cat <<'EOF'\n${text}\nEOF\n)"`
    assert.equal(session.findDenial(command), undefined, text)
  }
  assert.equal(session.findDenial("sudo -u build sh -c 'rm -rf ~/*'"), undefined)
  assert.match(session.findDenial('sudo -u build rm -rf ~/*'), /home directory/)
})
