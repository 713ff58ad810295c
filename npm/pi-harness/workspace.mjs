// Shared by both plugins: binds each job to the session and directory that requested it, and runs jobs sequentially.
/** @import { Context, Panel, Property, Session, Tool } from './host.js' */
/** @import { JobName } from './job.mjs' */

import { parseParameters } from './input.mjs'
import { JobError, sanitizeError, runJob, raceWithAbort } from './job.mjs'

/**
 * The state for one session and directory. It is discarded, with its panel data, when either changes.
 * @typedef {object} Scope
 * @property {Session | undefined} session
 * @property {unknown} manager
 * @property {string | undefined} sessionId
 * @property {string} dir
 * @property {AbortController} abortController
 * @property {object | null} latestActivity
 * @property {string[]} notices
 */

/**
 * @typedef {object} ToolSpec
 * @property {string} name
 * @property {string} label
 * @property {string} description
 * @property {Record<string, Property>} properties
 * @property {string[]} [required]
 * @property {string} action The name that the panel displays.
 * @property {JobName} job
 * @property {(parameters: Record<string, any>, scope: Scope) => object} buildJobArguments May throw.
 * @property {(response: any) => { details: object, activity: object }} convertResponse
 */

export class Workspace {
  #context
  #launch
  #timeoutMs
  #isLoaded = true
  /** @type {Scope | undefined} */
  #scope
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve()

  /**
   * @param {Context} context
   * @param {number} [timeoutMs]
   */
  constructor(context, timeoutMs) {
    this.#context = context
    this.#launch = context.piHarnessLaunch
    this.#timeoutMs = timeoutMs
    context.effect(() => () => {
      this.#isLoaded = false
      this.#scope?.abortController.abort(new Error('Cancelled: the plugin was unloaded.'))
      return this.#queue
    })
    context.on('pi/session-event', () => void this.getScope())
  }

  /** Returns the current scope. The host emits no event when the session changes, so each call checks for a change. */
  getScope() {
    if (!this.#isLoaded) throw new Error('Cancelled: the plugin was unloaded.')
    const session = this.#context.get('piRuntime')?.session
    const manager = session?.sessionManager
    const currentIdentity = {
      session,
      manager,
      sessionId: session?.sessionId,
      dir: manager?.getCwd() ?? this.#launch.cwd,
    }
    const previousScope = /** @type {any} */ (this.#scope)
    if (!this.#scope || Object.entries(currentIdentity).some(([key, value]) => previousScope[key] !== value)) {
      this.#scope?.abortController.abort(new Error('The session or workspace changed.'))
      this.#scope = { ...currentIdentity, abortController: new AbortController(), latestActivity: null, notices: [] }
    }
    return this.#scope
  }

  /** @param {Scope} scope */
  #isCurrent(scope) {
    try {
      return this.getScope() === scope
    } catch (error) {
      // The runtime's getter throws while it has no session.
      scope.abortController.abort(error)
      return false
    }
  }

  /**
   * @param {unknown} error
   * @param {Scope} scope
   */
  #sanitizeError(error, scope) {
    return sanitizeError(error, { workspace: scope.dir, 'agent directory': this.#launch.agentDir })
  }

  /** @param {ToolSpec} spec */
  addTool(spec) {
    const { name, label, description, properties, required = [] } = spec
    /** @type {Tool['parameters']} */
    const parameters = { type: 'object', properties, required, additionalProperties: false }
    /** @type {Tool['execute']} */
    const execute = async (_, input, signal) => {
      const scope = this.getScope()
      try {
        const jobArguments = spec.buildJobArguments(parseParameters(input, parameters), scope)
        return await this.#enqueueJob(spec, jobArguments, scope, signal)
      } catch (cause) {
        const error = this.#sanitizeError(cause, scope)
        const status = signal?.aborted ? 'cancelled' : 'failed'
        scope.latestActivity = { action: spec.action, status, at: new Date().toISOString(), error: error.message }
        throw error
      }
    }
    const tool = { name, label, description, parameters, executionMode: /** @type {const} */ ('sequential'), execute }
    this.#context.effect(() => this.#context.piTools.register(tool))
  }

  /**
   * @param {ToolSpec} spec
   * @param {object} jobArguments
   * @param {Scope} scope
   * @param {AbortSignal | undefined} callerSignal
   */
  async #enqueueJob({ job, action, convertResponse }, jobArguments, scope, callerSignal) {
    const signal = AbortSignal.any(
      callerSignal ? [callerSignal, scope.abortController.signal] : [scope.abortController.signal],
    )
    const checkScope = () => this.#isCurrent(scope)
    const previousJobs = this.#queue
    const pendingJob = raceWithAbort(previousJobs, signal).then(() => {
      checkScope()
      return runJob(job, jobArguments, { signal, timeoutMs: this.#timeoutMs, beforeWrite: checkScope })
    })
    this.#queue = Promise.allSettled([previousJobs, pendingJob]).then(() => {})

    const response = await pendingJob
    const { details, activity } = convertResponse(response)
    if (!checkScope()) {
      const effect = `The ${action} had already been written; inspect the workspace that it ran in.`
      throw new JobError(signal.reason, response.written ? effect : undefined)
    }
    scope.latestActivity = { action, status: 'completed', at: new Date().toISOString(), ...activity }
    return { content: [{ type: /** @type {const} */ ('text'), text: response.text }], details }
  }

  /**
   * @param {Omit<Panel, 'read'>} panel
   * @param {(scope: Scope) => Promise<object>} readPanelData
   */
  addPanel(panel, readPanelData) {
    /** @returns {Promise<object>} */
    const readPanel = async () => {
      const scope = this.getScope()
      const panelData = await readPanelData(scope).catch((error) => {
        throw this.#sanitizeError(new JobError(error, ''), scope)
      })
      return this.getScope() === scope ? structuredClone({ latest: scope.latestActivity, ...panelData }) : readPanel()
    }
    this.#context.effect(() => this.#context.piPluginUi.register({ ...panel, read: readPanel }))
  }
}
