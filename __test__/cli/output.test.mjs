// The CLI's contract with other programs: patches, JSON, pipes, signals and escaped text.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox, createSeededRandom, ENTRY_POINTS } from '../support/sandbox.mjs'

process.umask(0o022)

const omitDirectories = (tree) =>
  Object.entries(tree)
    .filter(([, description]) => !description.startsWith('directory'))
    .sort()

test('git apply accepts a piped diff, for every kind of file and name', (t) => {
  const names = [
    'plain',
    'with space',
    ' lead',
    'tab\there',
    'new\nline',
    'q"uote',
    'back\\slash',
    '日本',
    '-rf',
    'bad\xff',
    'a/b c',
  ]
  const generateLines = (random) =>
    Array.from({ length: 30 }, (_, line) => (random() < 0.1 ? `edit ${random.below(9)}` : `line ${line}`))
  const entryWriters = [
    () => {},
    (file) => fs.writeFileSync(file, ''),
    (file) => fs.writeFileSync(file, 'the same everywhere\n'),
    (file, random) => fs.writeFileSync(file, generateLines(random).join('\n')),
    (file, random) => fs.writeFileSync(file, `${generateLines(random).join('\r\n')}\r\n`),
    (file, random) => fs.writeFileSync(file, `${generateLines(random).join('\n')}\n`, { mode: 0o755 }),
    (file, random) => fs.writeFileSync(file, `caf\xe9\n-- ${random.below(3)}\n@@ -1 +1 @@\n`, 'latin1'),
    (file, random) => fs.writeFileSync(file, `\0${generateLines(random).join('\0')}`),
    (file) => fs.writeFileSync(file, 'target 0'),
    (file, random) => fs.symlinkSync(`target ${random.below(2)}`, file),
    (file) => (fs.mkdirSync(file), fs.writeFileSync(Buffer.concat([file, Buffer.from('/inner')]), 'inner\n')),
  ]
  // macOS rejects names that aren't UTF-8.
  const encodedNames = names.map((name) =>
    Buffer.from(name, name.includes('\xff') && process.platform === 'linux' ? 'latin1' : 'utf8'),
  )
  for (let seed = 1; seed <= 25; seed++) {
    const [sandbox, random] = [createSandbox(t), createSeededRandom(seed)]
    const randomizeFiles = () => {
      sandbox.runShell('find . -mindepth 1 -delete; mkdir a')
      for (const name of encodedNames)
        random.pick(entryWriters)(Buffer.concat([Buffer.from(`${sandbox.root}/`), name]), random)
    }
    randomizeFiles()
    const saved = sandbox.takeSnapshot()
    sandbox.runSuccessfully('save')
    randomizeFiles()
    const input =
      seed % 3
        ? sandbox.runRewind(['diff', '1'], { encoding: 'buffer' }).stdout
        : Buffer.from(sandbox.runJson('diff', '1').patch)
    const applied = sandbox.runProgram(['git', 'apply', '--whitespace=nowarn'], { input })
    assert.equal(applied.status, 0, `seed ${seed}: ${applied.stderr}`)
    assert.deepEqual(omitDirectories(sandbox.takeSnapshot()), omitDirectories(saved), `seed ${seed}`)
  }
})

test('control characters in prompts, names and contents are escaped in all but byte-exact output', (t) => {
  const controlText = 'x\x1b]0;title\x07\x1b[2J\u009b\u202e\ry'
  const sandbox = createSandbox(t, { [controlText]: `${controlText}\n` })
  sandbox.runSuccessfully('save', '-m', controlText)
  sandbox.recordTurn(
    controlText,
    () => sandbox.writeFiles({ [controlText]: `${controlText}!\n`, [`new/${controlText}`]: 'new\n' }),
    controlText,
  )
  sandbox.runShell('mkfifo "$NAME.fifo"', { env: { NAME: controlText } })
  const commandLines = [
    ['list', '--all'],
    ['show', '1'],
    ['diff', '--stat'],
    ['blame', controlText],
    ['status'],
    ['restore', '1'],
    ['forget', controlText],
  ]
  commandLines.push(
    ['restore', `${controlText}?`],
    [controlText],
    ['list', '-n', controlText],
    ['run', '--', controlText],
    ['bisect', '--', controlText],
    ['save', '-m', controlText],
  )
  for (const line of commandLines.flatMap((args) => [args, ['--json', ...args]])) {
    const { stdout, stderr } = sandbox.runRewind(line)
    assert.notEqual(stdout + stderr, '')
    assert.doesNotMatch((stdout + stderr).replaceAll('\n', ''), /[\p{Cc}\u202e]/u, JSON.stringify(line))
  }
  assert.equal(sandbox.runJson('list', '--session', controlText).checkpoints[0].label, controlText)
})

test('sensitive contents appear only with --show-ignored', (t) => {
  const generateContent = (suffix) => `shared 1\nshared 2\nshared 3\nhunter2 ${suffix}\n`
  const sandbox = createSandbox(t, {
    '.gitignore': 'private/\n',
    '.env': 'hunter2 old\n',
    'private/key': generateContent('old'),
  })
  sandbox.recordTurn('Rotate', () => {
    sandbox.writeFiles({ '.env': 'hunter2 new\n', moved: generateContent('new') })
    sandbox.runShell('rm -r private')
  })
  const diffCommands = [
    ['diff'],
    ['diff', '--json'],
    ['diff', '--color=always'],
    ['show'],
    ['restore', '1'],
    ['revert', '1', '--dry-run'],
  ]
  for (const line of [...diffCommands, ['blame', '.env'], ['blame', '.env', '--json']]) {
    assert.doesNotMatch(sandbox.runRewind(line).stdout, /hunter2/, line.join(' '))
    assert.match(sandbox.runRewind([...line, '--show-ignored']).stdout, /hunter2/, line.join(' '))
  }
  assert.equal(sandbox.runJson('diff', '--stat').stat.find((file) => file.path === '.env').insertions, 0)
})

test('--json prints one object and preserves the exit code, in any argument position', (t) => {
  const sandbox = createSandbox(t, { a: 'old\n' })
  const { id } = JSON.parse(sandbox.runSuccessfully('save', '--json', '-m', 'wip: one'))
  sandbox.writeFile('a', 'new\n')
  const summarizeResult = ({ status, applied, changes }) => [status, applied, changes.map((change) => change.path)]
  assert.deepEqual(summarizeResult(sandbox.runJson('restore', id)), [2, false, ['a']])
  assert.deepEqual(summarizeResult(sandbox.runJson('restore', id, '--dry-run', '-y')), [0, false, ['a']])
  assert.equal(sandbox.readFile('a'), 'new\n')
  assert.deepEqual(summarizeResult(sandbox.runJson('restore', id, '-y')), [0, true, ['a']])
  assert.equal(sandbox.runJson('show', 'wip: one').checkpoint.id, id)
  assert.equal(sandbox.runJson('show', 'wip: one:a').text, 'old\n')
  assert.equal(sandbox.runJson('run', '--', 'sh', '-c', 'echo noise; exit 4').exitCode, 4)
  for (const [line, code, status] of [
    [['restore', '99'], 'NOT_FOUND', 1],
    [['restore'], 'USAGE', 2],
    [['capsule'], 'USAGE', 2],
  ]) {
    const result = sandbox.runJson(...line)
    assert.deepEqual(
      [result.error.code, result.status, Object.keys(result.error).sort()],
      [code, status, ['code', 'hint', 'message', 'paths']],
    )
  }
})

test('a partial restore exits 3 and lists the unrestored path', (t) => {
  const sandbox = createSandbox(t, { big: 'x'.repeat(200), small: 'old\n' })
  sandbox.writeConfig({ maxFileBytes: 100 })
  sandbox.runSuccessfully('save')
  sandbox.runShell('rm big small')
  const { status, stdout } = sandbox.runRewind(['restore', '1', '-y'])
  assert.equal(status, 3)
  assert.match(stdout, /:\n {2}big: [^]*Restored in part/)
})

test('a plan truncates a long diff and a long line', (t) => {
  const sandbox = createSandbox(t, { long: `${'é'.repeat(100_000)}\n${'line\n'.repeat(5000)}`, more: 'more\n' })
  sandbox.runSuccessfully('save')
  sandbox.runShell('rm long more')
  const plan = sandbox.runSuccessfully('restore', '1', '--dry-run')
  assert.ok(plan.length < 4000)
  assert.match(plan, /é…\n[^]*The diff is truncated here, before 1 more file/)
})

test('a failed write to stdout is an error', { skip: !fs.existsSync('/dev/full') }, (t) => {
  const sandbox = createSandbox(t, { a: 'a\n' })
  sandbox.runSuccessfully('save')
  sandbox.writeFile('a', 'b\n')
  for (const line of ['diff', 'show 1:a'])
    assert.equal(sandbox.runProgram(['sh', '-c', `"$0" ${line} > /dev/full`, ...sandbox.command]).status, 1)
})

test('the completion script completes commands and options in bash', (t) => {
  const sandbox = createSandbox(t)
  const getCompletions = (...args) => {
    const script =
      'eval "$SCRIPT"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rewind rewind "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    return sandbox.runProgram(['bash', '-c', script, '-', 'rewind', ...args], {
      env: { SCRIPT: sandbox.runSuccessfully('completions', 'bash') },
    }).stdout
  }
  assert.equal(getCompletions('rest'), 'restore\n')
  assert.equal(getCompletions('restore', '--ke'), '--keep-mine\n')
  assert.match(sandbox.runSuccessfully('completions', 'zsh'), /^#compdef rewind/)
  assert.match(sandbox.runSuccessfully('completions', 'fish'), /complete -c rewind/)
})

for (const [entryPoint, command] of Object.entries(ENTRY_POINTS)) {
  test(`${entryPoint}: a closed pipe causes no error, and never stops a restore`, async (t) => {
    const sandbox = createSandbox(t, { big: 'line\n'.repeat(200_000) }, { command })
    const before = sandbox.takeSnapshot()
    sandbox.runSuccessfully('save')
    sandbox.runShell('rm big')
    for (const line of [
      ['list'],
      ['diff'],
      ['show', '1:big'],
      ['completions', 'zsh'],
      ['--help'],
      ['restore', '1', '-y'],
    ]) {
      const { child, done } = sandbox.startRewind(line)
      child.stdout.destroy()
      const { status, stderr } = await done
      assert.deepEqual([status, stderr], [0, ''], line.join(' '))
    }
    assert.deepEqual(sandbox.takeSnapshot(), before)
  })

  test(`${entryPoint}: run forwards input, signals and the exit code, and records the changes`, async (t) => {
    const sandbox = createSandbox(t, {}, { command })
    assert.equal(sandbox.runRewind(['run', 'cat', '-'], { input: 'through' }).stdout, 'through')
    assert.equal(sandbox.runRewind(['run', '--', 'sh', '-c', 'kill -KILL $$']).status, 137)
    for (const signal of ['INT', 'TERM', 'HUP']) {
      const script = `trap 'echo caught > ${signal}; exit 9' ${signal}; echo ready; while :; do sleep 0.05; done`
      const { child, done } = sandbox.startRewind(['run', '--', 'sh', '-c', script])
      await once(child.stdout, 'data')
      child.kill(`SIG${signal}`)
      assert.equal((await done).status, 9)
      assert.deepEqual(
        sandbox.runJson('show', '1').steps.flatMap((step) => step.changes.map((change) => change.path)),
        [signal],
      )
    }
  })

  test(`${entryPoint}: an interrupted bisect restores the files`, async (t) => {
    const sandbox = createSandbox(t, { n: '0' }, { command })
    for (const n of '123') sandbox.recordTurn(`Turn ${n}`, () => sandbox.writeFile('n', n))
    const before = sandbox.takeSnapshot()
    const script = 'grep -q 3 n && exit 1; echo testing; exec sleep 600'
    const { child, done } = sandbox.startRewind(['bisect', '-y', '--', 'sh', '-c', script])
    await new Promise((resolve) => child.stdout.on('data', (chunk) => /^testing/m.test(chunk) && resolve()))
    assert.notDeepEqual(sandbox.takeSnapshot(), before)
    child.kill('SIGINT')
    assert.equal((await done).status, 1)
    assert.deepEqual(sandbox.takeSnapshot(), before)
  })

  test(`${entryPoint}: a path that is not UTF-8 restores by name`, { skip: process.platform !== 'linux' }, (t) => {
    const sandbox = createSandbox(t, {}, { command })
    const script =
      'name=$(printf "caf\\351"); echo a > "$name"; echo b > other; "$@" save; rm "$name" other; "$@" restore 1 -y -- "$name"'
    assert.match(sandbox.runProgram(['sh', '-ec', script, '-', ...command]).stdout, /add {5}caf\\xe9/)
    assert.deepEqual(Object.keys(sandbox.takeSnapshot()), ['.', 'caf\xe9'])
  })
}
