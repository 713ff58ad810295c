// Changes a repository and a large file at random, destroys them, and restores them, with commands killed at random.
// Usage: npm run soak:data -- [seed] [rounds].

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createRepository, describeRepository } from '../support/repository.mjs'
import { createSeededRandom } from '../support/sandbox.mjs'
import { buildRewindCommand, createTmpfsSandbox, KILL_FAULT, traceSyscalls } from './strace.mjs'

const [seed = 1, roundCount = 300] = process.argv.slice(2).map(Number)
/** System calls at which to inject SIGKILL, each with its approximate count in one command. */
const KILL_POINTS = [
  ['write', 20],
  ['fsync', 25],
  ['linkat', 10],
  ['openat', 200],
]
const CHANGES = [
  (round) => `echo ${round} > a.txt; git commit -qam ${round}`,
  (round) => `echo ${round} > a.txt; git stash -q`,
  (round) => `echo ${round} > a.txt; git add a.txt`,
  (round) => `git branch topic-${round} $(git commit-tree -m ${round} HEAD^{tree})`,
  (round) => `echo ${round} | dd of=large.bin bs=1k seek=${round * 37} conv=notrunc status=none`,
  () => 'git gc -q --prune=now',
]
/** Each destructive script, with the options of the restore that reverses it. */
const DESTRUCTIONS = [
  ['rm -rf .git', []],
  ['rm -rf .git large.bin a.txt', []],
  ['truncate -s 1000 large.bin', []],
  [
    `git stash clear; git branch --list 'topic-*' | xargs -r git branch -qD; git reset -q --hard HEAD~1
     git reflog expire --expire=now --all; git gc -q --prune=now`,
    ['--git'],
  ],
]

test(`${roundCount} rounds from seed ${seed} lose no Git data or bulk data`, (t) => {
  const [sandbox, random] = [createTmpfsSandbox(t), createSeededRandom(seed)]
  sandbox.writeConfig({ maxRetainedTurns: 10 })
  createRepository(sandbox)
  sandbox.runShell('seq 3000000 > large.bin')
  const describeProject = () => describeRepository(sandbox) + sandbox.runShell('cksum a.txt large.bin')
  let killCount = 0
  const runWithRandomKill = (...args) => {
    const [call, maxIndex] = random.pick(KILL_POINTS)
    const injections = [`${call}:${KILL_FAULT}:when=${1 + random.below(maxIndex)}`]
    const { log } = traceSyscalls(sandbox, buildRewindCommand(...args), { injections, calls: [] })
    killCount += Number(log.includes('killed by SIGKILL'))
  }

  for (let round = 0; round < roundCount; round++) {
    sandbox.runShell(random.pick(CHANGES)(round))
    if (random() < 0.5) runWithRandomKill('save')
    const [{ id }, expected] = [sandbox.runJson('save'), describeProject()]
    const [script, options] = random.pick(DESTRUCTIONS)
    sandbox.runShell(script)
    if (random() < 0.5) runWithRandomKill('gc')
    // A kill during `--git` can leave a ref's lock file, which the user must remove.
    if (options.length === 0 && random() < 0.5) runWithRandomKill('restore', id, '-y')
    sandbox.runSuccessfully('restore', id, '-y', ...options)
    assert.equal(describeProject(), expected, `round ${round}: ${script}`)
  }
  sandbox.assertHealthy()
  sandbox.assertGitFsckPasses()
  t.diagnostic(`${killCount} kills`)
})
