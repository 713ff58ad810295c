'use strict'
/**
 * @import { Bisected, Blame, CapsuleEntry, CapsuleSaved, Checkpoint, Checkup, Collected } from '../index.js'
 * @import { DeletedListing, Exported, Listing, Outcome, ProjectSummary, Recorded, Resumed } from '../index.js'
 * @import { ConversationFork, Saved, SessionSummary, Status } from '../index.js'
 * @import { AgentEvent, Bytes, Comparison, ConflictOptions, Control, ExternalOption, GcOptions } from './types.js'
 * @import { ListOptions, OpenOptions, Plan, Selector, Turn } from './types.js'
 */
/** @import { Call, ResponsePromise } from './addon-types' */

const { addon, callAddon, callAddonWithExtra, validateOptions, createUsageError } = require('./call.js')

/** @type {WeakMap<Plan, { owner: Project, handle: unknown }>} */
const planStates = new WeakMap()
const CONSTRUCTOR_KEY = Symbol('Project constructor key')

/**
 * As a number, step 3.10 would be step 3.1, so only integers are converted to strings; the addon rejects other numbers.
 * @param {Selector} selector
 */
function toSelectorArguments(selector) {
  return { selector: Number.isInteger(selector) ? String(selector) : selector }
}

/**
 * Defines `methods` on `data` as non-enumerable properties, so that cloning and logging skip them.
 * @param {any} data
 * @param {Record<string, (options?: any) => unknown>} methods
 */
function defineMethods(data, methods) {
  for (const [name, value] of Object.entries(methods)) Object.defineProperty(data, name, { value })
  return data
}

/** A directory and its history. Paths are literal, and absolute or relative to the directory passed to `open`. */
class Project {
  #handle

  /**
   * @private
   * @param {symbol} key
   * @param {string} root
   * @param {unknown} handle
   */
  constructor(key, root, handle) {
    if (key !== CONSTRUCTOR_KEY)
      throw createUsageError('the Project constructor is private; use `await Project.open(dir)`')
    /**
     * The project's root directory, which may be an ancestor of the directory passed to `open`.
     * @readonly
     */
    this.root = root
    this.#handle = handle
  }

  /**
   * Finds the project that `dir` belongs to, as the CLI does. Writes nothing.
   * @param {string} dir
   * @param {OpenOptions} [options]
   * @returns {Promise<Project>}
   */
  static async open(dir, options) {
    const { value, extra } = await callAddonWithExtra(addon.openProject, { dir }, options)
    return new Project(CONSTRUCTOR_KEY, value, extra)
  }

  /**
   * Applies retention to every project. The store of a project whose directory no longer exists is kept unless
   * `confirmedStores` lists it.
   * @param {OpenOptions & GcOptions & Control} [options]
   * @returns {Promise<Collected[]>}
   */
  static async gcAll(options) {
    return callAddon(addon.collectAllGarbage, {}, options)
  }

  /**
   * Every project that has a history, the one with the newest turn first.
   * @param {Pick<OpenOptions, 'home'> & Control} [options]
   * @returns {Promise<ProjectSummary[]>}
   */
  static async listAll(options) {
    return callAddon(addon.listProjects, {}, options)
  }

  /**
   * @param {(job: Call, handle: unknown) => ResponsePromise} method
   * @param {object} args
   * @param {any} options
   */
  #runJobWithExtra(method, args, options) {
    return callAddonWithExtra((job) => method(job, this.#handle), args, options)
  }

  /** @type {(method: (job: Call, handle: unknown) => ResponsePromise, args: object, options: any) => Promise<any>} */
  #runJob = async (...parameters) => (await this.#runJobWithExtra(...parameters)).value

  /** @type {(method: (job: Call, handle: unknown) => ResponsePromise, args: object, options: any) => Promise<Plan>} */
  #createPlan = async (...parameters) => {
    const { value, extra: handle } = await this.#runJobWithExtra(...parameters)
    planStates.set(value, { owner: this, handle })
    return defineMethods(value, {
      diff: (options) => callAddon((job) => addon.formatPlanDiff(job, handle), {}, options),
      patch: async (options) =>
        (await callAddonWithExtra((job) => addon.formatPlanPatch(job, handle), {}, options)).extra,
    })
  }

  /** @type {(method: (job: Call, handle: unknown) => ResponsePromise, args: object, options: any) => Promise<Comparison>} */
  #createComparison = async (...parameters) => {
    const { value, extra: handle } = await this.#runJobWithExtra(...parameters)
    return defineMethods(value, {
      diff: (options) => callAddon((job) => addon.formatComparisonDiff(job, handle), {}, options),
      patch: async (options) =>
        (await callAddonWithExtra((job) => addon.formatComparisonPatch(job, handle), {}, options)).extra,
    })
  }

  /**
   * Creates a manual checkpoint. Retention keeps one that has a label.
   * @param {{ label?: string } & Control} [options]
   * @returns {Promise<Saved>}
   */
  async save(options) {
    return this.#runJob(addon.saveCheckpoint, {}, options)
  }

  /**
   * Checkpoints an agent's event. Await it before the agent continues.
   * @param {AgentEvent & Control} event
   * @returns {Promise<Recorded>}
   */
  async record(event) {
    return this.#runJob(addon.recordEvent, {}, event)
  }

  /**
   * Runs `callback` as one turn, and returns its result. If the checkpoint fails, `callback` is not called.
   * @template T
   * @param {string} label
   * @param {() => T} callback
   * @param {{ host?: string, session?: string } & Control} [options]
   * @returns {Promise<Awaited<T>>}
   */
  async run(label, callback, options = {}) {
    if (typeof label !== 'string') throw createUsageError('label must be a string')
    if (typeof callback !== 'function') throw createUsageError('callback must be a function')
    validateOptions(options)
    // A unique default session prevents this run from closing another turn that is still open.
    const sessionKey = { host: options.host, session: options.session ?? crypto.randomUUID() }
    await this.#runJob(addon.recordEvent, { event: 'run', command: label }, { ...options, ...sessionKey })
    const recordTurnEnd = () => this.record({ event: 'turn-end', ...sessionKey })
    let result
    try {
      result = await callback()
    } catch (error) {
      // The caller's error takes precedence. `status` still reports a failure to record the end.
      await recordTurnEnd().catch(() => {})
      throw error
    }
    await recordTurnEnd()
    return result
  }

  /**
   * Prompts, runs and manual saves, newest first. `all` adds tool steps, turn ends and restores.
   * @param {ListOptions & { limit?: number, all?: boolean } & Control} [options]
   * @returns {Promise<Checkpoint[]>}
   */
  async list(options) {
    return this.#runJob(addon.listCheckpoints, {}, options)
  }

  /**
   * The rows of `list`, with the changes between turns, the restores and the commits among them.
   * @param {ListOptions & { limit?: number, all?: boolean } & Control} [options]
   * @returns {Promise<Listing>}
   */
  async listHistory(options) {
    return this.#runJob(addon.listHistory, {}, options)
  }

  /**
   * The deleted paths that can be restored. `grep` matches only the path.
   * @param {ListOptions & { limit?: number } & Control} [options]
   * @returns {Promise<DeletedListing>}
   */
  async listDeleted(options) {
    return this.#runJob(addon.listDeletedPaths, {}, options)
  }

  /**
   * The agents' sessions, the most recently active first.
   * @param {Control} [options]
   * @returns {Promise<SessionSummary[]>}
   */
  async listSessions(options) {
    return this.#runJob(addon.listSessions, {}, options)
  }

  /**
   * Has Codex or Claude Code copy its conversation up to just before a prompt. It changes no file of the project.
   * @param {Selector} selector
   * @param {Control} [options]
   * @returns {Promise<ConversationFork>}
   */
  async forkConversation(selector, options) {
    return this.#runJob(addon.forkConversation, toSelectorArguments(selector), options)
  }

  /**
   * The changes from the checkpoint `from` to `to`, or to the current files.
   * @param {Selector} from
   * @param {Selector} [to]
   * @param {{ paths?: readonly string[] } & Control} [options]
   * @returns {Promise<Comparison>}
   */
  async compareCheckpoints(from, to, options) {
    const range = { from: toSelectorArguments(from).selector, to: to && toSelectorArguments(to).selector }
    return this.#createComparison(addon.compareCheckpoints, range, options)
  }

  /**
   * The changes that one session's turns made, without those of other authors in between.
   * @param {string} session
   * @param {{ paths?: readonly string[] } & Control} [options]
   * @returns {Promise<Comparison>}
   */
  async showSession(session, options) {
    return this.#createComparison(addon.compareSession, { session }, options)
  }

  /**
   * The changes attributed to a turn, grouped by step.
   * @param {Selector} selector
   * @param {{ paths?: readonly string[] } & Control} [options]
   * @returns {Promise<Turn>}
   */
  async show(selector, options) {
    const { value, extra } = await this.#runJobWithExtra(addon.showTurn, toSelectorArguments(selector), options)
    return defineMethods(value, {
      diff: (diffOptions) => callAddon((job) => addon.formatTurnDiff(job, extra), {}, diffOptions),
    })
  }

  /**
   * A file's bytes at a checkpoint, in a `Buffer`.
   * @param {Selector} selector
   * @param {string} path
   * @param {Control} [options]
   * @returns {Promise<Bytes>}
   */
  async readFile(selector, path, options) {
    return (await this.#runJobWithExtra(addon.readFile, { ...toSelectorArguments(selector), path }, options)).extra
  }

  /**
   * Plans a restore to the state before a checkpoint. `deleted` only brings back what is missing. `keepMine` reverts
   * only the agents' changes, and takes the options of a revert. `git` also sets refs, the stash, HEAD and the index.
   * With `{ paths }` in place of a selector, restores each path's newest saved version that differs from the current one.
   * @param {Selector | { paths: readonly string[] }} target
   * @param {{ paths?: readonly string[], deleted?: boolean, keepMine?: boolean, includeUnsure?: boolean, git?: boolean } & ConflictOptions & ExternalOption & Control} [options]
   * @returns {Promise<Plan>}
   */
  async planRestore(target, options) {
    const args = typeof target === 'object' ? { ...target } : toSelectorArguments(target ?? null)
    return this.#createPlan(addon.planRestore, args, options)
  }

  /**
   * Plans a line-level revert of turns, steps or one session. It follows renames. A conflict rejects with `CONFLICT`.
   * `includeUnsure` also reverts the changes whose author is unknown.
   * @param {Selector | readonly Selector[] | { session: string }} target
   * @param {{ paths?: readonly string[], includeUnsure?: boolean } & ConflictOptions & ExternalOption & Control} [options]
   * @returns {Promise<Plan>}
   */
  async planRevert(target, options) {
    const isSession = typeof target === 'object' && !Array.isArray(target)
    const selectors = /** @type {Selector[]} */ ([target].flat())
    const args = isSession ? { ...target } : { selectors: selectors.map((item) => toSelectorArguments(item).selector) }
    return this.#createPlan(addon.planRevert, args, options)
  }

  /**
   * Plans an undo of the last restore, revert or capsule restore.
   * @param {Control} [options]
   * @returns {Promise<Plan>}
   */
  async planUndo(options) {
    return this.#createPlan(addon.planUndo, {}, options)
  }

  /**
   * Plans a redo, which reverses the last undo.
   * @param {Control} [options]
   * @returns {Promise<Plan>}
   */
  async planRedo(options) {
    return this.#createPlan(addon.planRedo, {}, options)
  }

  /**
   * Plans reverting a capsule's changes or, with `forward`, making them.
   * @param {string} name Its label, id or file name.
   * @param {{ forward?: boolean } & Control} [options]
   * @returns {Promise<Plan>}
   */
  async planCapsule(name, options) {
    return this.#createPlan(addon.planCapsule, { name }, options)
  }

  /**
   * Applies a plan, all or nothing. Rejects with `PLAN_CHANGED` if it would now modify other paths.
   * @param {Plan} plan
   * @param {Control} [options]
   * @returns {Promise<Outcome>}
   */
  async apply(plan, options) {
    const planState = planStates.get(plan)
    if (planState?.owner.root !== this.root)
      throw createUsageError("plan must be the result of one of this project's plan methods")
    return callAddon((job) => addon.applyPlan(job, planState.handle), {}, options)
  }

  /**
   * Which turn wrote each line of a file.
   * @param {string} path
   * @param {Control} [options]
   * @returns {Promise<Blame>}
   */
  async blame(path, options) {
    return this.#runJob(addon.blameFile, { path }, options)
  }

  /**
   * Finds the first turn after which `predicate` returns false. It receives the turn whose result is on disk, or
   * `undefined` for the state before the oldest turn, and may return `'skip'`. `good` is a checkpoint where it passes, and
   * the paths in `keep` stay as they are now. The files are restored afterwards, even if it throws.
   * @param {(turn?: Checkpoint) => boolean | 'skip' | Promise<boolean | 'skip'>} predicate
   * @param {{ good?: Selector, keep?: readonly string[] } & Control} [options]
   * @returns {Promise<Bisected>}
   */
  async bisect(predicate, options) {
    if (typeof predicate !== 'function') throw createUsageError('predicate must be a function')
    /** @type {unknown[]} */
    const predicateErrors = []
    /** @type {Parameters<typeof addon.bisectTurns>[2]} */
    const runTrial = async (trial) => {
      // An abort ends the search even if `predicate` hangs, so that the old state doesn't stay on disk.
      const cancelSearch = () => trial.sendAnswer()
      if (options?.signal?.aborted) return cancelSearch()
      options?.signal?.addEventListener('abort', cancelSearch)
      try {
        const hasPassed = await predicate(JSON.parse(trial.turnJson) ?? undefined)
        if (hasPassed === 'skip') return trial.sendSkip()
        if (typeof hasPassed !== 'boolean') throw createUsageError("predicate must return true, false or 'skip'")
        trial.sendAnswer(hasPassed)
      } catch (error) {
        predicateErrors.push(error)
        cancelSearch()
      } finally {
        options?.signal?.removeEventListener('abort', cancelSearch)
      }
    }
    const jobOptions =
      options?.good === undefined ? options : { ...options, good: toSelectorArguments(options.good).selector }
    return this.#runJob((job, handle) => addon.bisectTurns(job, handle, runTrial), {}, jobOptions).catch((error) => {
      throw predicateErrors.length > 0 && error.code === 'ABORTED' ? predicateErrors[0] : error
    })
  }

  /**
   * Writes a checkpoint's files into `outputDirectory`, a new directory, relative to the working directory.
   * @param {Selector} selector
   * @param {string} outputDirectory
   * @param {Control} [options]
   * @returns {Promise<Exported>}
   */
  async export(selector, outputDirectory, options) {
    return this.#runJob(addon.exportCheckpoint, { ...toSelectorArguments(selector), folder: outputDirectory }, options)
  }

  /**
   * The store, its size, the hosts that have hooks installed, the uncovered paths with their reasons, and recent failures.
   * @param {Control} [options]
   * @returns {Promise<Status>}
   */
  async status(options) {
    return this.#runJob(addon.getStatus, {}, options)
  }

  /**
   * Checks every stored object. `repair` rebuilds damaged objects from the project's files where possible.
   * @param {{ repair?: boolean } & Control} [options]
   * @returns {Promise<Checkup>}
   */
  async doctor(options) {
    return this.#runJob(addon.checkIntegrity, {}, options)
  }

  /**
   * Applies retention now.
   * @param {GcOptions & Control} [options]
   * @returns {Promise<Collected>}
   */
  async gc(options) {
    return this.#runJob(addon.collectGarbage, {}, options)
  }

  /**
   * Erases `paths` from all history and stops saving them or, without `paths`, erases the entire history.
   * This can't be undone.
   * @param {{ paths?: readonly string[] } & Control} [options]
   * @returns {Promise<Collected>}
   */
  async forget(options) {
    return this.#runJob(addon.forgetPaths, {}, options)
  }

  /**
   * Makes checkpoints save forgotten paths again. Erased versions are not recovered.
   * @param {readonly string[]} paths
   * @param {{ dryRun?: boolean } & Control} [options]
   * @returns {Promise<Resumed>}
   */
  async resumePaths(paths, options) {
    return this.#runJob(addon.resumePaths, { paths }, options)
  }

  /**
   * Saves the unstaged changes to tracked files, in and below the directory passed to `open`, as a capsule.
   * @param {{ label?: string } & Control} [options]
   * @returns {Promise<CapsuleSaved>}
   */
  async saveCapsule(options) {
    return this.#runJob(addon.saveCapsule, {}, options)
  }

  /**
   * The capsules of all projects, newest first.
   * @returns {Promise<CapsuleEntry[]>}
   */
  async listCapsules() {
    return this.#runJob(addon.listCapsules, {}, {})
  }

  /**
   * A capsule's patch, in a `Buffer`.
   * @param {string} name
   * @returns {Promise<Bytes>}
   */
  async readCapsule(name) {
    return (await this.#runJobWithExtra(addon.readCapsule, { name }, {})).extra
  }

  /**
   * @param {string} name
   * @returns {Promise<CapsuleEntry>}
   */
  async deleteCapsule(name) {
    return this.#runJob(addon.deleteCapsule, { name }, {})
  }
}

module.exports = { Project }
