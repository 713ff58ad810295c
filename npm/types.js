'use strict'
// The types of the API's options and of the results that have methods.

module.exports = {}

/** @import { Change, Checkpoint, ComparisonReport, ExternalChange, PlanReport, Progress } from '../index.js' */

/**
 * A number from `list`, a step such as `'3.2'`, a turn's end such as `'3.end'`, an id or a prefix of 6 or more
 * characters, or a save's label.
 * @typedef {string | number} Selector
 */

/**
 * A `Buffer`. Without `@types/node` it is typed as its base class, `Uint8Array`.
 * @typedef {typeof globalThis extends { Buffer: { alloc(size: number): infer B } } ? B : Uint8Array} Bytes
 */

/**
 * @typedef {object} Control
 * @property {AbortSignal} [signal] Aborts the call, which then rejects with `ABORTED` and has changed no file.
 * @property {(progress: Progress) => unknown} [onProgress] Never called after the call has settled.
 */

/**
 * @typedef {object} Config
 * @property {boolean} [enabled]
 * @property {readonly string[]} [exclude]
 * @property {boolean} [captureIgnored]
 * @property {boolean} [captureGit]
 * @property {boolean} [captureExternal]
 * @property {boolean} [guard]
 * @property {number} [maxFileBytes]
 * @property {number} [maxBulkBytes]
 * @property {number} [maxTotalBytes]
 * @property {number} [retentionDays]
 * @property {number} [retentionBytes]
 * @property {number} [maxRetainedTurns]
 * @property {number} [hookTimeoutSeconds]
 * @property {boolean | 'always'} [watch]
 */

/**
 * @typedef {object} OpenOptions
 * @property {string} [home] The directory that contains the stores and config.json; by default `REWIND_HOME`, else `~/.rewind`.
 * @property {Config} [config] Overrides the same keys of config.json.
 */

/**
 * @typedef {object} GcOptions
 * @property {boolean} [dryRun] Reports what would be removed, and writes nothing.
 * @property {readonly string[]} [confirmedStores] Collects only these stores, and also makes the removals that an earlier result listed in `unconfirmed`. Each is that result's `store`.
 */

/**
 * @typedef {object} AgentEvent
 * @property {'session-start' | 'prompt' | 'run' | 'tool-start' | 'tool-end' | 'turn-end' | 'interrupt'} event
 * @property {string} [host] The agent's name in `list`; `'api'` by default.
 * @property {string} [session] `'api'` by default.
 * @property {string} [turn] The host's id for the turn. A prompt that repeats the open turn's id joins it.
 * @property {boolean} [nested] True for a subagent's event, which belongs to the session's latest turn.
 * @property {string} [prompt]
 * @property {string} [tool]
 * @property {string} [command] A tool's command line, or the label of a run.
 * @property {'bash' | 'powershell' | 'cmd'} [shell] The shell that runs `command`. If set, the command's targets are preserved, and the result may have a `denial`.
 * @property {string} [cwd] The directory that `command` runs in. Without it, a relative path causes no denial.
 * @property {string} [call] Pairs a tool's end with its start.
 * @property {readonly string[]} [paths] The file paths in an edit tool's arguments.
 */

/**
 * @typedef {object} ConflictOptions
 * @property {boolean} [merge] Writes conflict markers where a later change conflicts.
 * @property {boolean} [skipConflicts] Reverts only the files that have no conflict.
 */

/**
 * @typedef {object} ExternalOption
 * @property {boolean} [external] Also brings back what the turns destroyed outside the project.
 */

/**
 * @typedef {object} DiffOptions
 * @property {boolean} [showIgnored] Shows the contents of sensitive files, which are otherwise listed by path only.
 * @property {boolean} [color]
 * @property {number} [maxLines] The approximate maximum number of lines to return.
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} PlanMethods
 * @property {(options?: DiffOptions) => Promise<string>} diff A human-readable diff, with control characters escaped.
 * @property {(options?: Pick<DiffOptions, 'showIgnored' | 'signal'>) => Promise<Bytes>} patch The exact patch, for `git apply`.
 */

/**
 * The changes that `apply` would make. Creating a plan changes nothing.
 * @typedef {PlanReport & PlanMethods} Plan
 */

/**
 * The changes between two checkpoints, or those of one session.
 * @typedef {ComparisonReport & PlanMethods} Comparison
 */

/**
 * A row must match every filter that is set.
 * @typedef {object} ListOptions
 * @property {string} [session]
 * @property {readonly string[]} [paths] Only rows that changed one of these, under any of its names.
 * @property {string} [grep] Only rows whose prompt or changed paths contain this text, ignoring case.
 * @property {string} [content] Only rows that added or removed this text in a file, as `-S` does.
 * @property {boolean} [showIgnored] Also searches sensitive files for `content`.
 * @property {string} [since] A duration such as `'2h'`, `'today'`, `'yesterday'`, or an ISO 8601 date or time.
 */

/**
 * @typedef {object} Turn
 * @property {Checkpoint} checkpoint
 * @property {{ step?: Checkpoint, changes: Change[] }[]} steps `step` is absent for changes made while no tool was running.
 * @property {ExternalChange[]} externalChanges What it overwrote or deleted outside the project, or in uncovered paths.
 * @property {(options?: DiffOptions) => Promise<string>} diff
 */
