// The exact output of each command.

import fs from 'node:fs'
import { test } from 'node:test'
import { createSandbox } from '../support/sandbox.mjs'
import { createTranscript } from '../support/transcript.mjs'

process.umask(0o022)

const generateSampleText = (replacedLines = {}) =>
  Array.from({ length: 12 }, (_, index) => `${replacedLines[index + 1] ?? `line ${index + 1}`}\n`).join('')

/** A project after a save and two turns. */
function createModifiedProject(t) {
  const sandbox = createSandbox(t, {
    '.gitignore': '.env\n',
    '.env': 'KEY=hunter2\n',
    'README.md': '# App\n',
    'src/app.js': generateSampleText(),
  })
  sandbox.writeFile('src/util.js', 'export const one = 1\n')
  sandbox.runSuccessfully('save', '-m', 'clean')
  sandbox.recordTurn('Reword the second line\nand keep the rest', () =>
    sandbox.writeFile('src/app.js', generateSampleText({ 2: 'line two' })),
  )
  sandbox.recordTurn('Tidy up', [
    () => sandbox.runShell('rm .env; mv src/util.js src/helpers.js'),
    () => sandbox.writeFile('notes/todo.md', '- more\n'),
  ])
  return sandbox
}

function defineTranscriptTest(name, createProject, commandLines) {
  test(name, (t) => {
    const transcript = createTranscript(createProject(t), name)
    for (const line of commandLines) transcript.recordCommand(line)
    transcript.assertMatchesFixture()
  })
}

const createSingleFileProject = (t) => createSandbox(t, { 'a.txt': 'a\n' })

defineTranscriptTest('empty', createSingleFileProject, [
  'rewind',
  'rewind status',
  'rewind restore 1',
  'rewind undo',
  'rewind redo',
  'rewind capsule list',
])

defineTranscriptTest('usage', createModifiedProject, [
  'rewind --help',
  'rewind restore --help',
  'rewind restor 1',
  'rewind restore',
  'rewind restore 1 --force',
  'rewind list -n many',
  'rewind install vim',
  'rewind export 1',
  'rewind restore 9',
  'rewind restore 1 -- ../elsewhere',
  'rewind -C missing list',
  'rewind --json restor',
])

defineTranscriptTest('list', createModifiedProject, [
  'rewind list',
  'rewind list -n 1',
  'rewind list --all',
  'rewind list -- src/app.js',
  'rewind list -- README.md',
  'rewind status',
])

defineTranscriptTest('diff', createModifiedProject, [
  'rewind diff clean',
  'rewind diff clean --stat',
  'rewind diff 1 --show-ignored -- .env',
  'rewind show 1',
  'rewind show 2',
  'rewind show clean:src/util.js',
  'rewind show clean:missing',
  'rewind blame src/app.js',
])

defineTranscriptTest('restore', createModifiedProject, [
  'echo mine >> README.md',
  'rewind restore 2',
  'rewind restore 2 --keep-mine --dry-run -- README.md src/app.js',
  'rewind restore 1.2 -y',
  'rewind undo -y',
  'rewind redo -y',
  'rewind restore 1.2',
  'cd src && rewind restore 2 -y app.js',
])

defineTranscriptTest('revert', createModifiedProject, [
  'rewind revert 2 -y',
  'rewind restore --undo -y',
  'rewind revert --session session-a --dry-run',
  'echo clash > src/app.js; rewind revert 2 -y',
])

defineTranscriptTest('kinds', createSingleFileProject, [
  "printf 'one\\r\\ntwo\\r\\n' > dos; printf 'x\\0y' > blob; ln -s a.txt link; mkdir empty; seq 20 > moved; printf end > tail",
  'rewind save',
  "printf 'one\\r\\n2\\r\\n' > dos; printf 'x\\0yz' > blob; rm link; echo file > link; rmdir empty; chmod 755 a.txt",
  'mv moved there; echo 21 >> there; echo end > tail',
  'rewind restore 1 --dry-run',
  'rewind diff --stat',
])

defineTranscriptTest(
  'many',
  (t) => {
    const sandbox = createSingleFileProject(t)
    for (let index = 0; index < 300; index++)
      sandbox.writeFile(`lib/${['core', 'core', 'ui'][index % 3]}/${index}.js`, `${index}\n`)
    sandbox.recordTurn('Remove dead code', () => fs.rmSync(sandbox.resolvePath('lib'), { recursive: true }))
    sandbox.writeFile('a.txt', 'mine\n')
    return sandbox
  },
  ["rewind restore 1 -y | sed -n '1,22p;/diff is truncated/,$p'"],
)

defineTranscriptTest('run', createSingleFileProject, [
  "rewind run -- sh -c 'echo fine > b.txt; echo hello; exit 7'",
  'rewind run rm a.txt',
  'rewind run -- touch c.txt',
  'rewind run -- no-such-program',
  'rewind list',
  'rewind bisect -- test -f a.txt',
  'rewind bisect -y -- test -f a.txt',
  'rewind export 3 ../copy && ls ../copy',
])

defineTranscriptTest('maintenance', createModifiedProject, [
  'rewind forget .env',
  'rewind forget -y .env | sed "s/: [kr].*/: .../"',
  'rewind gc',
  'rewind doctor | sed "s/[0-9]* objects/N objects/"',
  'rewind forget -y',
])

defineTranscriptTest(
  'errors',
  (t) => {
    const sandbox = createSandbox(t, { 'a.txt': 'a\n', 'big.bin': 'x'.repeat(90), 'node_modules/x.js': 'x\n' })
    sandbox.writeConfig({ maxFileBytes: 50 })
    sandbox.recordTurn('Protected', () => sandbox.writeFile('a.txt', 'b\n'))
    sandbox.writeConfig('{ "maxFileBites": 50 }')
    sandbox.recordTurn('Unprotected', [])
    return sandbox
  },
  [
    'rewind list',
    `echo '{ "maxFileBytes": 50 }' > ~/.rewind/config.json`,
    'rewind list',
    'rewind restore 1',
    'rewind status',
    'rewind save',
    'rm big.bin; rewind restore 3 -y',
  ],
)

defineTranscriptTest('install', createSingleFileProject, [
  'rewind install codex --dry-run',
  'rewind install codex',
  'rewind install codex',
  'rewind uninstall codex',
  'rewind uninstall codex',
])

defineTranscriptTest(
  'capsule',
  (t) => {
    const sandbox = createSingleFileProject(t)
    sandbox.runGit('init', '--quiet')
    sandbox.runGit('add', '.')
    sandbox.writeFile('a.txt', 'b\n')
    return sandbox
  },
  [
    'rewind capsule save | sed "s/[^ ]*\\.patch/NAME/"',
    'cd ~/.rewind/capsules && mv *.patch one.patch',
    'rewind capsule list',
    'rewind capsule show one.patch',
    'rewind capsule restore one.patch -y',
    'rewind capsule delete one.patch -y',
    'rewind capsule show one.patch',
  ],
)
