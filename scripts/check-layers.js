'use strict'
// Checks the architecture of src/: the layer order, import cycles, and which layers may use system and Node APIs.

const fs = require('node:fs')
const path = require('node:path')

/** The top-level modules, lowest first. A module may use only those before it. */
const LAYERS = [
  'base',
  'platform',
  'api',
  'config',
  'model',
  'git',
  'shell',
  'store',
  'diff',
  'worktree',
  'watcher',
  'git_data',
  'bulk',
  'external',
  'history',
  'plan',
  'apply',
  'capsule',
  'maintenance',
  'project',
  'render',
  'agent',
  'hosts',
  'service',
  'cli',
  'node',
  'fuzzing',
]

/** @type {{ pattern: RegExp, layers: string[] }[]} Each pattern may occur only in its `layers`. */
const RESTRICTED_APIS = [
  { pattern: /\b(?:os::(?:unix|fd|linux|macos|windows)|(?:rustix|libc|signal_hook|memmap2)::)/, layers: ['platform'] },
  { pattern: /\bnapi(?:_derive)?::/, layers: ['base', 'api', 'node'] },
]

/** @typedef {{ file: string, module: string[], code: string }} SourceFile */

/**
 * @param {string} sourceDirectory
 * @returns {SourceFile[]} The library's modules, without comments.
 */
function readSourceFiles(sourceDirectory) {
  return fs
    .readdirSync(sourceDirectory, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.rs') && file !== 'lib.rs' && path.dirname(file) !== 'bin')
    .sort()
    .map((file) => ({
      file,
      module: file.replace(/(?:\/mod)?\.rs$/, '').split('/'),
      code: fs.readFileSync(path.join(sourceDirectory, file), 'utf8').replace(/^\s*\/\/.*$/gm, ''),
    }))
}

/**
 * @param {SourceFile} source
 * @returns {string[][]} The absolute form of each `crate::` and `super::` path, with `{a, b}` groups expanded.
 */
function listReferencedPaths({ module, code }) {
  const groupPattern = /((?:\w+::)+)\{([^{}]*)\}/g
  // In an inline test module, `super` is the file's own module.
  let expanded = code.replace(/^mod \w+ \{[^]*?^\}/gm, (block) => block.replaceAll('super::', 'self::'))
  while (expanded.search(groupPattern) >= 0) {
    expanded = expanded.replace(groupPattern, (_, prefix, /** @type {string} */ members) =>
      members.replace(/[^,\s][^,]*/g, (member) => prefix + member),
    )
  }
  return [...expanded.matchAll(/(?<![\w:])(?:crate|super)(?:::\w+)+/g)].map(([match]) => {
    const segments = match.split('::')
    if (segments[0] === 'crate') return segments.slice(1)
    const depth = segments.lastIndexOf('super') + 1
    return [...module.slice(0, -depth), ...segments.slice(depth)]
  })
}

/**
 * @param {Map<string, Set<string>>} graph
 * @returns {string[][]} One cycle for each back edge of a depth-first search.
 */
function findCycles(graph) {
  /** @type {string[][]} */
  const cycles = []
  const visited = new Set()
  /** @type {(name: string, stack: string[]) => void} */
  const visitModule = (name, stack) => {
    if (stack.includes(name)) cycles.push([...stack.slice(stack.indexOf(name)), name])
    if (visited.has(name)) return
    visited.add(name)
    for (const dependency of graph.get(name) ?? []) visitModule(dependency, [...stack, name])
  }
  for (const name of graph.keys()) visitModule(name, [])
  return cycles
}

/**
 * @param {string} sourceDirectory
 * @returns {string[]} One message for each violation.
 */
function listViolations(sourceDirectory) {
  const sources = readSourceFiles(sourceDirectory)
  const moduleNames = new Set(sources.map(({ module }) => module.join('::')))
  /** @type {Set<string>} */
  const violations = new Set()
  /** @type {Map<string, Set<string>>} Imports between sibling modules, their descendants included. */
  const siblingGraph = new Map()
  for (const source of sources) {
    const { file, module, code } = source
    const [layer = ''] = module
    if (!LAYERS.includes(layer)) violations.add(`${file}: add "${layer}" to LAYERS in scripts/check-layers.js`)
    for (const { pattern, layers } of RESTRICTED_APIS) {
      const match = pattern.exec(code)
      if (match && !layers.includes(layer)) violations.add(`${file}: only ${layers.join(', ')} may use ${match[0]}`)
    }
    for (const target of listReferencedPaths(source)) {
      const index = module.findIndex((name, position) => name !== target[position])
      if (index === 0 && LAYERS.indexOf(target[0] ?? '') > LAYERS.indexOf(layer)) {
        violations.add(`${file}: ${layer} may not use the higher layer in ${target.join('::')}`)
      }
      const [from = '', to = ''] = [module, target].map((segments) => segments.slice(0, index + 1).join('::'))
      if (index > 0 && moduleNames.has(to)) siblingGraph.set(from, (siblingGraph.get(from) ?? new Set()).add(to))
    }
  }
  for (const cycle of findCycles(siblingGraph)) violations.add(`import cycle: ${cycle.join(' -> ')}`)
  return [...violations]
}

const violations = listViolations(process.argv[2] ?? path.join(__dirname, '../src'))
for (const violation of violations) console.error(violation)
process.exitCode = violations.length > 0 ? 1 : 0
