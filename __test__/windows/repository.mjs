// A Git repository with packed and loose objects. `node repository.mjs DIRECTORY` creates it ahead, for Wine.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { REPOSITORY_ROOT } from '../support/sandbox.mjs'

function createRepository(directory) {
  const options = ['user.name=Test', 'user.email=test@example.com', 'commit.gpgsign=false', 'core.autocrlf=false']
  // These would write caches, which rewind doesn't save.
  options.push('gc.writeCommitGraph=false', 'repack.updateServerInfo=false', 'pack.writeReverseIndex=false')
  const runGit = (...args) =>
    execFileSync('git', [...options.flatMap((option) => ['-c', option]), ...args], { cwd: directory, stdio: 'pipe' })
  fs.mkdirSync(path.join(directory, 'src/deep'), { recursive: true })
  runGit('init', '--initial-branch=main', '--template=')
  for (const name of ['src/app.js', 'src/deep/util.js']) {
    runGit('gc')
    fs.writeFileSync(path.join(directory, name), `// ${name}\n`)
    runGit('add', '.')
    runGit('commit', '-m', `Add ${name}`)
  }
}

/** Creates the repository in the project of `sandbox`. */
export function addRepository(sandbox) {
  if (!process.env.REWIND_TEST_WINE) return createRepository(sandbox.root)
  fs.cpSync(path.join(REPOSITORY_ROOT, 'repository'), sandbox.root, { recursive: true })
}

if (process.argv[1] === fileURLToPath(import.meta.url)) createRepository(process.argv[2])
