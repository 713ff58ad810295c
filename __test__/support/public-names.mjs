// Collects the names that programs and stored data depend on, as sorted lists of strings.

import fs from 'node:fs'
import path from 'node:path'
import { listFilesRecursively, readRecords } from './store.mjs'

const sortUnique = (names) => [...new Set(names)].sort()

/** The path of each key in `value`, such as `changes[].before.id`, with the type of its value. */
function listKeyPaths(value, prefix = '') {
  if (Array.isArray(value)) return value.flatMap((item) => listKeyPaths(item, `${prefix}[]`))
  if (value === null) return []
  if (typeof value !== 'object') return [`${prefix}:${typeof value}`]
  return Object.entries(value).flatMap(([key, child]) => [
    `${prefix}.${key}`,
    ...listKeyPaths(child, `${prefix}.${key}`),
  ])
}

/** Key paths without the ones that a longer entry implies. */
function listLeaves(values) {
  const paths = sortUnique(values.flatMap((value) => listKeyPaths(value)))
  const isImplied = (name) => paths.some((other) => other.startsWith(name) && /^[.:[]/.test(other.slice(name.length)))
  return paths.filter((name) => !isImplied(name)).map((name) => name.slice(1))
}

/** Each exported declaration's fields, methods, option names and string literals. */
function collectTypeNames(declarations) {
  const source = declarations.replaceAll(/\/\*[^]*?\*\/|\/\/.*/g, '')
  const names = {}
  for (const block of source.split(/^export /m).slice(1)) {
    const group = `type ${block.match(/^default\b|(?<=^(?:declare )?(?!declare )\w+ )\w+/)?.[0]}`
    const members = block.matchAll(/(?:^ *(?:readonly |static )*|[{;] )(\w+)\??[:(<]|('[\w-]+')/gm)
    // A type and a value may share a name.
    names[group] = sortUnique([
      ...(names[group] ?? []),
      ...[...members].map(([, member, literal]) => member ?? literal),
    ])
  }
  return names
}

/** The entry points of the package at `root`, and the names that each one declares. */
export function collectPackageNames(root) {
  const readText = (name) => fs.readFileSync(path.join(root, name), 'utf8')
  const manifest = JSON.parse(readText('package.json'))
  const names = { 'package exports': Object.keys(manifest.exports), 'package bin': Object.keys(manifest.bin) }
  for (const [subpath, { types }] of Object.entries(manifest.exports).filter(([, entry]) => entry.types)) {
    for (const [group, members] of Object.entries(collectTypeNames(readText(types)))) {
      names[subpath === '.' ? group : `${subpath} ${group}`] = members
    }
  }
  return names
}

/** The subcommands and options that `--help` lists for `command` and for each of its subcommands. */
export function collectCommandNames(sandbox, command = []) {
  const help = sandbox.runSuccessfully(...command, '--help')
  const commandSection = help.match(/^Commands:\n((?: .*\n)+)/m)?.[1] ?? ''
  const subcommands = (commandSection.match(/(?<=^ {2})[\w-]+/gm) ?? []).filter((name) => name !== 'help')
  const options = [...help.matchAll(/^ {2,6}(-[\w-]+)(?:, (--[\w-]+))?/gm)].flatMap((match) =>
    match.slice(1).filter(Boolean),
  )
  const nested = subcommands.map((name) => collectCommandNames(sandbox, [...command, name]))
  return Object.assign({ [['command', ...command].join(' ')]: sortUnique([...subcommands, ...options]) }, ...nested)
}

/** Runs each command in `sandbox`, and collects its exit code and JSON fields, and the keys and files that it stores. */
export function collectRuntimeNames(sandbox) {
  const names = {}
  const runCommand = (name, ...args) => {
    const { status, ...output } = sandbox.runJson(...args)
    names[`json ${name}`] = [
      `exit=${status}`,
      ...(output.error ? [`code=${output.error.code}`] : []),
      ...listLeaves([output]),
    ]
    return output
  }
  const readJson = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), 'utf8'))

  sandbox.writeFiles({ 'a.txt': 'a0\n', 'b.txt': 'b0\n', 'private.txt': 'p\n', 'node_modules/x': 'x' })
  sandbox.runGit('init', '-qb', 'main')
  sandbox.runGit('add', 'a.txt', 'b.txt')
  sandbox.runGit('commit', '-qm', 'Start')
  runCommand('save', 'save', '-m', 'start')
  runCommand('undo with no restore', 'undo', '-y')
  runCommand('redo with no undo', 'redo', '-y')
  sandbox.recordTurn('Edit', () => sandbox.writeFiles({ 'a.txt': 'a1\n', 'c.txt': 'c1\n' }))
  runCommand('run', 'run', '--', 'sh', '-c', 'rm b.txt; exit 7')
  runCommand('run with no program', 'run', '--', './missing')
  runCommand('list', 'list', '--all')
  runCommand('show', 'show', '3')
  runCommand('show file', 'show', 'start:a.txt')
  runCommand('show missing', 'show', '99')
  runCommand('diff', 'diff', 'start')
  runCommand('diff --stat', 'diff', 'start', '--stat')
  runCommand('blame', 'blame', 'a.txt')
  runCommand('export', 'export', 'start', path.join(sandbox.base, 'export'))
  runCommand('bisect', 'bisect', '-y', '--', 'test', '-e', 'b.txt')
  const capsule = runCommand('capsule save', 'capsule', 'save').name
  runCommand('capsule list', 'capsule', 'list')
  runCommand('capsule show', 'capsule', 'show', capsule)
  runCommand('capsule restore', 'capsule', 'restore', capsule, '-y')
  runCommand('capsule delete', 'capsule', 'delete', capsule, '-y')
  runCommand('undo', 'undo', '-y')
  runCommand('restore unconfirmed', 'restore', 'start')
  runCommand('restore --dry-run', 'restore', 'start', '--dry-run')
  runCommand('restore', 'restore', 'start', '--keep-mine', '-y')
  sandbox.runGit('init', '-q', 'c.txt')
  runCommand('undo incomplete', 'undo', '-y')
  fs.rmSync(sandbox.resolvePath('c.txt'), { recursive: true })
  sandbox.runSuccessfully('undo', '-y')
  runCommand('revert', 'revert', '2', '-y')
  sandbox.runSuccessfully('undo', '-y')
  runCommand('redo', 'redo', '-y')
  sandbox.writeFile('a.txt', 'a2\n')
  runCommand('revert conflict', 'revert', '3', '-y')
  runCommand('usage', 'list', '--no-such-option')
  runCommand('root refused', '-C', sandbox.home, 'save')
  sandbox.writeConfig('invalid')
  runCommand('invalid config', 'save')
  sandbox.runHook('UserPromptSubmit', { prompt: 'Missed' })
  sandbox.writeConfig({})
  runCommand('status', 'status')
  runCommand('gc', 'gc')
  runCommand('gc --all', 'gc', '--all', '-y')
  names['stored recent-restores'] = listLeaves(readJson(sandbox.store, 'recent-restores'))
  runCommand('forget path', 'forget', 'private.txt', '-y')

  const store = sandbox.store
  const records = ['history', 'missed/events'].flatMap((name) => readRecords(path.join(store, name)))
  names['stored record keys'] = listLeaves(records)
  names['stored record values'] = sortUnique(
    records.flatMap((record) => ['kind', 'action'].filter((key) => record[key]).map((key) => `${key}=${record[key]}`)),
  )
  for (const name of ['rewind.json', 'upkeep.json', 'provenance.json'])
    names[`stored ${name}`] = listLeaves([readJson(store, name)])
  names['stored files'] = sortUnique(
    listFilesRecursively(store)
      .map((file) => path.relative(store, file).replace(/[0-9a-f]{40}/, 'ID'))
      .filter((name) => !/(^|\/)objects\/..\/|\.tmp-/.test(name)),
  )

  const settingsFiles = { codex: '.codex/hooks.json', claude: '.claude/settings.json', gemini: '.gemini/settings.json' }
  for (const file of Object.values(settingsFiles)) fs.mkdirSync(path.join(sandbox.home, path.dirname(file)))
  runCommand('install', 'install', ...Object.keys(settingsFiles))
  for (const [host, file] of Object.entries(settingsFiles)) {
    const listCommands = ([event, groups]) =>
      groups.flatMap((group) => group.hooks.map((hook) => `${event}: ${hook.command.replaceAll(sandbox.home, '~')}`))
    names[`hooks ${host}`] = sortUnique(Object.entries(readJson(sandbox.home, file).hooks).flatMap(listCommands))
  }
  runCommand('doctor', 'doctor')
  runCommand('forget --resume', 'forget', '--resume', 'private.txt')
  runCommand('uninstall', 'uninstall', ...Object.keys(settingsFiles))
  runCommand('forget', 'forget', '-y')
  return names
}
