// The Pi Harness plugin: checkpoints around prompts and tools, tools that restore them, and a panel.
/** @import { AgentEvent } from '../pi/host.js' */
/** @import { Context, Property, Session } from './host.js' */

import { readFileSync } from 'node:fs'
import { loadNative } from '../pi/native.mjs'
import { Recorder, harnessSessionIds } from '../pi/recorder.mjs'
import { readPlainObject } from './input.mjs'
import { Workspace } from './workspace.mjs'

const MAX_NOTICES = 10

/** @type {{ parameters: Record<string, Property>, tools: { name: string, description: string, parameters: string[] }[] }} */
const DEFINITIONS = JSON.parse(readFileSync(new URL('../tools.json', import.meta.url), 'utf8'))

/**
 * Cordis listeners aren't awaited, so a tool could write before its checkpoint. The agent's own listeners are awaited.
 * @param {Context} context
 * @param {Workspace} workspace
 */
function registerRecorder(context, workspace) {
  const recorder = new Recorder('pi-harness')
  /** @type {{ session: Session, id: string, unsubscribe?: () => void } | undefined} */
  let subscription
  let [willRetry, isSettled] = [false, false]

  /**
   * @param {AgentEvent} event
   * @param {Session} session
   */
  function handleAgentEvent(event, session) {
    const { sessionManager: manager } = session
    /** @type {Session['sendCustomMessage']} */
    const sendMessage = (message, delivery) => session.sendCustomMessage(message, delivery).catch(() => {})
    /** @param {string} notice */
    const showWarning = (notice) => {
      const scope = workspace.getScope()
      if (scope.session !== session) return
      scope.notices = [notice, ...scope.notices].slice(0, MAX_NOTICES)
      // `deliverAs: 'steer'` after the run has settled would trigger another model request.
      void sendMessage(
        { customType: 'rewind-notice', content: notice, display: true },
        { deliverAs: isSettled ? 'nextTurn' : 'steer' },
      )
    }
    isSettled = event.type === 'agent_settled'
    const appendEntry = manager.appendCustomEntry.bind(manager)
    return recorder.recordEvent(event, { dir: manager.getCwd(), manager, appendEntry, sendMessage, showWarning })
  }

  /** @type {WeakSet<object>} */
  const guardedTools = new WeakSet()

  /**
   * Makes the tool fail for a denied call. No listener of Pi Harness can block a call.
   * @param {Session} session
   * @param {string | undefined} toolName
   */
  function guardTool(session, toolName) {
    const tool = session.agent?.state?.tools?.find(({ name }) => name === toolName)
    if (!tool || guardedTools.has(tool)) return
    guardedTools.add(tool)
    const executeTool = tool.execute.bind(tool)
    tool.execute = (callId, ...args) => {
      const reason = recorder.getDenial(callId)
      return reason ? Promise.reject(new Error(reason)) : executeTool(callId, ...args)
    }
  }

  function removeSubscription() {
    subscription?.unsubscribe?.()
    if (subscription) harnessSessionIds.delete(subscription.id)
  }

  /** @param {Session} session */
  function subscribeToSession(session) {
    removeSubscription()
    const unsubscribe = session.agent?.subscribe?.(async (event) => {
      // Nothing waits for `agent_settled`, so the turn is closed at the run's last `agent_end`.
      await handleAgentEvent(event.type === 'agent_end' && !willRetry ? { type: 'agent_settled' } : event, session)
      if (recorder.getDenial(event.toolCallId)) guardTool(session, event.toolName)
    })
    subscription = { session, id: session.sessionId, unsubscribe }
    if (unsubscribe) harnessSessionIds.add(session.sessionId)
    else workspace.getScope().notices.push("This version of Pi can't wait for checkpoints, so the plugin makes none.")
  }

  context.effect(() => removeSubscription)
  context.on('pi/session-event', (event) => {
    const { session } = workspace.getScope()
    if (!session) return
    if (event.type === 'agent_start' && (subscription?.session !== session || subscription.id !== session.sessionId))
      subscribeToSession(session)
    if (event.type === 'agent_end') willRetry = event.willRetry === true
    if (event.type === 'agent_settled' && subscription?.session === session) void handleAgentEvent(event, session)
  })
}

/**
 * @param {Context} context
 * @param {Record<string, never>} [config] Must be empty: settings are read from rewind's config.json.
 */
function applyPlugin(context, config) {
  readPlainObject(config ?? undefined, [], 'config')
  const workspace = new Workspace(context)
  for (const { name: tool, description, parameters: keys } of DEFINITIONS.tools) {
    workspace.addTool({
      description,
      properties: Object.fromEntries(keys.map((key) => [key, DEFINITIONS.parameters[key]])),
      name: `rewind_${tool}`,
      label: `Rewind ${tool}`,
      required: keys.includes('checkpoint') ? ['checkpoint'] : [],
      action: tool,
      job: 'callPiTool',
      buildJobArguments: (parameters, { dir, sessionId = '' }) => ({
        dir,
        session: sessionId,
        request: { ...parameters, tool },
      }),
      convertResponse: ({ details, written = false }) => ({
        details,
        activity: { written, ...(details.summary && { summary: details.summary }) },
      }),
    })
  }
  const panel = {
    id: 'file-rewind-panel',
    pluginId: 'file-rewind/pi-harness',
    title: 'Rewind',
    description: "This session's file checkpoints.",
  }
  workspace.addPanel(panel, async ({ dir, sessionId = '', notices }) => {
    const { addon, callAddon } = loadNative()
    const checkpoints = await callAddon(addon.listRecentPrompts, { dir, session: sessionId })
    return { checkpoints, notices }
  })
  registerRecorder(context, workspace)
  // The runtime's entry injects this, so it doesn't freeze the tool list before this plugin's tools are registered.
  context.provide('fileRewind', {})
}

export default { name: 'file-rewind', inject: ['piHarnessLaunch', 'piPluginUi', 'piTools'], apply: applyPlugin }
