// Applies one random change to a directory. Names are few, so that each path soon goes through every file type.

import fs from 'node:fs'
import { IS_WINDOWS, IS_WINE, removePath as removeAbsolutePath, REQUIRES_UTF8_NAMES } from './sandbox.mjs'

const NAMES = ['a', 'b', 'a.b', 'c d', '-rf', 'new\nline', '\xe6\x97\xa5', '\xff\xfe', '.GIT', '.rewind-notes']
const FILE_MODES = [0o644, 0o644, 0o755, 0o600, 0o664, 0o444, 0o4711]
const DIRECTORY_MODES = [0o755, 0o755, 0o700, 0o775, 0o2750]
// macOS accepts only UTF-8 names, and treats .GIT as .git. So does Windows, which also forbids control characters.
const UNSUPPORTED_NAMES = ['\xff\xfe', '.GIT', ...(IS_WINDOWS ? ['new\nline'] : [])]
const SUPPORTED_NAMES = REQUIRES_UTF8_NAMES ? NAMES.filter((name) => !UNSUPPORTED_NAMES.includes(name)) : NAMES

export function applyRandomMutation(root, random) {
  const toAbsolutePath = (name) => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(name, 'latin1')])
  const getStat = (name) => fs.lstatSync(toAbsolutePath(name), { throwIfNoEntry: false })
  const removePath = (name) => removeAbsolutePath(toAbsolutePath(name))
  const pickPath = () => {
    let name = random.pick(SUPPORTED_NAMES)
    while (getStat(name)?.isDirectory() && random() < 0.75) name += `/${random.pick(SUPPORTED_NAMES)}`
    return name
  }
  const generateContent = () => {
    const size = random.pick([0, 1, 20, 300, 5000])
    return Buffer.from(Array.from({ length: size }, () => random.pick([0, 10, 13, 97, 98, 255])))
  }
  const name = pickPath()
  const previousStat = getStat(name)
  const createFile = () => {
    removePath(name)
    fs.writeFileSync(toAbsolutePath(name), generateContent())
    fs.chmodSync(toAbsolutePath(name), random.pick(FILE_MODES))
  }
  const createDirectory = () => {
    removePath(name)
    fs.mkdirSync(toAbsolutePath(name))
    fs.chmodSync(toAbsolutePath(name), random.pick(DIRECTORY_MODES))
  }
  const isWritableFile = previousStat?.isFile() && previousStat.mode & 0o200
  random.pick([
    createFile,
    createFile,
    createDirectory,
    createDirectory,
    () => removePath(name),
    () => {
      removePath(name)
      if (IS_WINE) return
      fs.symlinkSync(Buffer.from(random.pick([...SUPPORTED_NAMES, '..', '/nowhere']), 'latin1'), toAbsolutePath(name))
    },
    () => (isWritableFile ? fs.appendFileSync(toAbsolutePath(name), generateContent()) : createFile()),
    () => {
      if (!isWritableFile || previousStat.size === 0) return createFile()
      // Changes the content but not the size or the mtime.
      fs.writeFileSync(
        toAbsolutePath(name),
        fs.readFileSync(toAbsolutePath(name)).map((byte) => byte ^ 1),
      )
      fs.utimesSync(toAbsolutePath(name), previousStat.atime, previousStat.mtime)
    },
    () => {
      if (!previousStat || previousStat.isSymbolicLink()) return createDirectory()
      fs.chmodSync(toAbsolutePath(name), random.pick(previousStat.isFile() ? FILE_MODES : DIRECTORY_MODES))
    },
    () => {
      const target = pickPath()
      if (!previousStat || `${target}/`.startsWith(`${name}/`) || name.startsWith(`${target}/`))
        return createDirectory()
      removePath(target)
      fs.renameSync(toAbsolutePath(name), toAbsolutePath(target))
    },
  ])()
}
