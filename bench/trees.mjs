// The benchmarked directory trees: subdirectories of the Linux source, and generated trees.

import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'

const LINUX_ARCHIVE_PATH = '/usr/src/linux-source-6.1.tar.xz'

/** Unpacks Debian's package once, unless LINUX_SOURCE is the path of an unpacked copy. */
function getLinuxSource(tempDirectory) {
  if (process.env.LINUX_SOURCE) return process.env.LINUX_SOURCE
  const source = path.join(tempDirectory, 'linux-source-6.1')
  if (!fs.existsSync(LINUX_ARCHIVE_PATH)) throw new Error("Install Debian's linux-source-6.1, or set LINUX_SOURCE.")
  if (!fs.existsSync(source)) execFileSync('tar', ['xf', LINUX_ARCHIVE_PATH, '-C', tempDirectory])
  return source
}

const copyLinuxDirectory = (subdirectory) => (root, tempDirectory) => {
  execFileSync('cp', ['-a', `${path.join(getLinuxSource(tempDirectory), subdirectory)}/.`, root])
  // Debian adds a rule that ignores everything. With no rules at all, rewind would exclude build/.
  const ignoreFile = path.join(root, '.gitignore')
  fs.writeFileSync(ignoreFile, fs.readFileSync(ignoreFile, { encoding: 'utf8', flag: 'a+' }).replace(/^\/\*$/m, ''))
}

const generateText = (index) =>
  Array.from({ length: 20 + (index % 60) }, (_, line) => `value_${index}_${line} = f(${line * index});\n`).join('')

const generateFiles =
  (fileCount, getPath, getContent = generateText) =>
  (root) => {
    for (let index = 0; index < fileCount; index++) {
      const file = path.join(root, getPath(index))
      fs.mkdirSync(path.dirname(file), { recursive: true })
      fs.writeFileSync(file, getContent(index))
    }
  }

const isIgnoreFile = (index) => index % 20 === 0
const generateIgnoreRules = (index) =>
  Array.from({ length: 40 }, (_, line) => `*.gen${line}\n/tmp-${index}-${line}/\n`).join('')

/** `directoryToDelete` is the subdirectory that the "restore N deleted" row deletes and restores. */
export const TREES = {
  small: { populate: copyLinuxDirectory('scripts/kconfig'), runCount: 100 },
  medium: { populate: copyLinuxDirectory('tools'), runCount: 40, directoryToDelete: 'perf' },
  linux: { populate: copyLinuxDirectory('.'), runCount: 15, directoryToDelete: 'tools' },
  huge: {
    populate: generateFiles(500_000, (i) => `d${Math.floor(i / 10_000)}/e${Math.floor(i / 16) % 625}/f${i}.c`),
    runCount: 5,
  },
  wide: { populate: generateFiles(50_000, (i) => `all/f${i}.c`), runCount: 15 },
  deep: {
    populate: generateFiles(5000, (i) => `t${i % 10}/${'d/'.repeat(Math.floor(i / 50) * 2)}f${i}.c`),
    runCount: 15,
  },
  binaries: {
    populate: generateFiles(
      60,
      (i) => `assets/${i}.bin`,
      () => randomBytes(10_000_000),
    ),
    runCount: 15,
  },
  ignores: {
    populate: generateFiles(
      12_000,
      (i) => `p${Math.floor(i / 400)}/m${Math.floor(i / 20)}/${isIgnoreFile(i) ? '.gitignore' : `f${i}.c`}`,
      (i) => (isIgnoreFile(i) ? generateIgnoreRules(i) : generateText(i)),
    ),
    runCount: 15,
  },
}
