// Git repositories with unpushed state, and a description of that state for comparisons.

export const GIT_IDENTITY = {
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
}

/** Drops both stashes, deletes the branch and the tag, resets `main` and prunes the unreachable objects. */
export const DESTROY_HISTORY_SCRIPT = `git stash clear; git branch -qD feature; git tag -d v1; git reset -q --hard HEAD~1
  git reflog expire --expire=now --all; git gc -q --prune=now`

/** Creates a repository in `directory` with packed and loose objects, two branches, two stashes and a staged file. */
export function createRepository(sandbox, directory = '.', initOptions = '') {
  Object.assign(sandbox.env, GIT_IDENTITY)
  sandbox.runShell(`mkdir -p ${directory}; cd ${directory}; git init -q -b main ${initOptions}
    echo one > a.txt; git add a.txt; git commit -qm one; git gc -q
    git checkout -qb feature; echo feature > feature.txt; git add feature.txt; git commit -qm feature
    git tag -a v1 -m v1; git checkout -q main; echo two > a.txt; git commit -qam two
    for name in first second; do echo $name > a.txt; git stash -q -m $name; done
    echo staged > a.txt; git add a.txt; echo unstaged > a.txt`)
}

/** The refs, stash, HEAD, index and staged content in `directory`. Throws unless `git fsck` passes. */
export function describeRepository(sandbox, directory = '.') {
  return sandbox.runShell(`cd ${directory}; test -e .git; git fsck --full --no-dangling; git for-each-ref
    git stash list --format='%H %gd %gs'; git rev-parse HEAD --symbolic-full-name HEAD; git ls-files --stage
    git diff --cached`)
}
