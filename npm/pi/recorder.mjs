// Records Pi's agent events as checkpoints. Used by both the extension and the Pi Harness plugin.
/** @import { AgentEvent, CustomMessage, DeliveryOptions, SessionManager } from './host.js' */

import { MARKER_TYPE, getMessageText } from './markers.mjs'
import { formatError, loadNative, sanitizeLine } from './native.mjs'

/** @type {any} */
const sharedGlobals = globalThis

/**
 * The ids of the sessions that the Pi Harness plugin records, which the extension skips.
 * Global, because each may come from its own copy of this package.
 * @type {Set<string>}
 */
export const harnessSessionIds = (sharedGlobals[Symbol.for('file-rewind.harnessSessions')] ??= new Set())

/**
 * @typedef {object} Conversation
 * @property {string} dir
 * @property {SessionManager} manager
 * @property {(type: string, data: unknown) => unknown} appendEntry
 * @property {(message: CustomMessage, delivery: DeliveryOptions) => unknown} sendMessage
 * @property {(notice: string) => unknown} showWarning
 */

export class Recorder {
  #host
  #queue = Promise.resolve()
  #isTurnOpen = false
  /** @type {string | undefined} */
  #warnedSessionId
  /**
   * The arguments of each running tool, by call id. Pi provides them only in the start event.
   * @type {Map<string | undefined, object>}
   */
  #runningTools = new Map()
  /**
   * The reason for each tool call that the guard has denied, by call id.
   * @type {Map<string | undefined, string>}
   */
  #denials = new Map()

  /** @param {string} host */
  constructor(host) {
    this.#host = host
  }

  /**
   * Resolves once `event` and all earlier events are recorded. Never rejects, because that would abort the agent's run.
   * @param {AgentEvent} event
   * @param {Conversation} conversation
   */
  recordEvent(event, conversation) {
    const session = conversation.manager.getSessionId()
    const eventFields = this.#convertEvent(event)
    if (!eventFields) return undefined
    const createCheckpoint = async () => {
      const { addon, callAddon } = loadNative()
      const jobArguments = { dir: conversation.dir, host: this.#host, session, ...eventFields }
      const { id, notices, context, denial } = await callAddon(addon.recordPiEvent, jobArguments)
      if (denial) this.#denials.set(event.toolCallId, denial)
      if (event.message) conversation.appendEntry(MARKER_TYPE, { id, prompt: event.message.timestamp })
      if (context)
        conversation.sendMessage(
          { customType: 'rewind-note', content: context, display: false },
          { deliverAs: 'steer' },
        )
      for (const notice of notices) conversation.showWarning(notice)
    }
    /** @param {unknown} error */
    const reportError = (error) => {
      if (this.#warnedSessionId !== session)
        conversation.showWarning(`rewind: this session isn't protected. ${sanitizeLine(formatError(error))}`)
      this.#warnedSessionId = session
    }
    // `showWarning` itself throws if the session has been replaced.
    return (this.#queue = this.#queue
      .then(createCheckpoint)
      .catch(reportError)
      .catch(() => {}))
  }

  /**
   * Why the tool call must not run, if its recorded start was denied.
   * @param {string | undefined} callId
   */
  getDenial(callId) {
    return this.#denials.get(callId)
  }

  /** @param {AgentEvent} event */
  #convertEvent({ type, message, toolName: tool, toolCallId: call, args }) {
    if (type === 'session_start') return { event: 'session-start' }
    if (type === 'message_start' && message?.role === 'user') {
      this.#isTurnOpen = true
      return { event: 'prompt', text: getMessageText(message) }
    }
    if (type === 'tool_execution_start') {
      const [path, text] = [args?.path, args?.command].map((value) => (typeof value === 'string' ? value : undefined))
      this.#isTurnOpen = true
      this.#runningTools.set(call, { path, text })
      return { event: 'tool-start', tool, call, path, text }
    }
    if (type === 'tool_execution_end') {
      const input = this.#runningTools.get(call)
      this.#runningTools.delete(call)
      return this.#denials.delete(call) ? undefined : { event: 'tool-end', tool, call, ...input }
    }
    if (type !== 'agent_settled' || !this.#isTurnOpen) return undefined
    this.#isTurnOpen = false
    this.#runningTools.clear()
    this.#denials.clear()
    return { event: 'turn-end' }
  }
}
