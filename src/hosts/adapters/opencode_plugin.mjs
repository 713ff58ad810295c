// rewind's plugin for OpenCode: sends each event to `rewind hook opencode`, and applies the reply.

import { execFile } from 'node:child_process'

/** @type {{ hookCommand: string[], timeoutMs: number, toolMatcher: string, chatCommand: string }} */
const OPTIONS = JSON.parse('PLUGIN_OPTIONS')
const TOOL_MATCHER = new RegExp(OPTIONS.toolMatcher)

/** @typedef {{ notice?: string, context?: string, denial?: string, response?: string }} Reply */
/** @typedef {{ tool: string, sessionID: string, callID: string }} ToolCall */
/** @typedef {{ id: string, type: string, text?: string, synthetic?: boolean, ignored?: boolean } & Record<string, unknown>} Part */

/** @type {(payload: object) => Promise<Reply>} */
async function runHook(payload) {
  const [program, ...args] = OPTIONS.hookCommand
  const output = await new Promise((resolve, reject) => {
    const options = { timeout: OPTIONS.timeoutMs, maxBuffer: Infinity, windowsHide: true }
    const child = execFile(program, args, options, (error, stdout) => (error ? reject(error) : resolve(stdout)))
    // The callback reports a hook that failed before it read its input.
    child.stdin?.on('error', () => {}).end(JSON.stringify(payload))
  })
  return output ? JSON.parse(output) : {}
}

/** @param {{ directory: string, client: any }} context */
export async function RewindPlugin({ directory, client }) {
  /** The id of each session's running turn. @type {Map<string, string>} */
  const turnIds = new Map()
  /** @type {Map<string, string | undefined>} */
  const parentIds = new Map()
  /** The ids of the tool calls that have started and not ended. @type {Set<string>} */
  const runningCallIds = new Set()
  /** The ids of the messages that were chat commands. @type {Set<string>} */
  const commandMessageIds = new Set()
  /** OpenCode doesn't wait for `event`, so a queue keeps the hooks in order. @type {Promise<unknown>} */
  let queue = Promise.resolve()
  /** @type {string | undefined} */
  let shell

  /** A subagent's session descends from the user's. @type {(id: string) => Promise<string>} */
  async function findRootSession(id) {
    if (!parentIds.has(id)) parentIds.set(id, (await client.session.get({ path: { id } })).data?.parentID)
    const parentId = parentIds.get(id)
    return parentId ? findRootSession(parentId) : id
  }

  /** `async` turns a synchronous failure into a rejection. @type {(message: string) => Promise<unknown>} */
  const showWarning = async (message) => client.tui.showToast({ body: { message, variant: 'warning' } })

  /**
   * Never rejects, because that would stop the prompt or tool.
   * @type {(name: string, sessionId: string, fields?: object) => Promise<Reply>}
   */
  function sendEvent(name, sessionId, fields) {
    const pendingReply = queue
      .then(async () => {
        const rootId = await findRootSession(sessionId)
        const agentId = rootId === sessionId ? undefined : sessionId
        return runHook({ hook_event_name: name, session_id: rootId, agent_id: agentId, cwd: directory, ...fields })
      })
      .catch((error) => ({ notice: `rewind: this turn is not protected. ${error.message}. Run \`rewind doctor\`.` }))
      .then((/** @type {Reply} */ reply) => {
        if (reply.notice) showWarning(reply.notice).catch(() => {})
        return reply
      })
    queue = pendingReply
    return pendingReply
  }

  /** @type {(name: string, call: ToolCall, input: unknown) => Promise<Reply>} */
  const sendToolEvent = (name, { tool, sessionID, callID }, input) =>
    sendEvent(name, sessionID, { tool_name: tool, tool_use_id: callID, tool_input: input, shell })

  /** @type {(call: ToolCall, input: unknown) => Promise<void>} */
  async function endToolCall(call, input) {
    if (runningCallIds.delete(call.callID)) await sendToolEvent('tool.execute.after', call, input)
  }

  return {
    /** Adds the chat command to the completions. @param {{ command?: Record<string, object>, shell?: string }} config */
    async config(config) {
      shell = config.shell
      config.command ??= {}
      config.command[OPTIONS.chatCommand.slice(1)] ??= {
        description: 'Undo what the agent did to files',
        template: `${OPTIONS.chatCommand} $ARGUMENTS`,
      }
    },

    /** @type {(input: { sessionID: string }, output: { message: { id: string }, parts: Part[] }) => Promise<void>} */
    async 'chat.message'({ sessionID }, { message, parts }) {
      const userParts = parts.filter((part) => !part.synthetic && !part.ignored)
      if (userParts.length === 0) return
      const prompt = userParts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n')
      const turnId = turnIds.get(sessionID) ?? message.id
      const { notice, context, response } = await sendEvent('chat.message', sessionID, { turn_id: turnId, prompt })
      // Parts are ordered by id.
      const appendPart = (/** @type {object} */ fields) =>
        parts.push({ id: `${parts.at(-1)?.id}r`, sessionID, messageID: message.id, type: 'text', ...fields })
      // The model never gets an ignored part, and `opencode run` prints a part that has an end time.
      const showText = (/** @type {string} */ text) =>
        appendPart({ text, ignored: true, time: { start: Date.now(), end: Date.now() } })
      if (response === undefined) {
        turnIds.set(sessionID, turnId)
        if (notice) showText(notice)
        if (context) appendPart({ text: context, synthetic: true })
        return
      }
      for (const part of parts) part.ignored = true
      showText(response)
      commandMessageIds.add(message.id)
    },

    /**
     * A plugin can't decline a prompt, so a chat command's turn is aborted just before its model request.
     * @type {(input: unknown, output: { messages: { info: { id: string, role: string, sessionID: string } }[] }) => Promise<void>}
     */
    async 'experimental.chat.messages.transform'(_input, { messages }) {
      const prompt = messages.findLast(({ info }) => info.role === 'user')?.info
      if (prompt && commandMessageIds.delete(prompt.id)) await client.session.abort({ path: { id: prompt.sessionID } })
    },

    /** @type {(call: ToolCall, output: { args: unknown }) => Promise<void>} */
    async 'tool.execute.before'(call, { args }) {
      if (!TOOL_MATCHER.test(call.tool)) return
      const { denial } = await sendToolEvent('tool.execute.before', call, args)
      if (denial) throw new Error(denial)
      runningCallIds.add(call.callID)
    },

    'tool.execute.after': (/** @type {ToolCall & { args: unknown }} */ call) => endToolCall(call, call.args),

    /** @param {{ event: { type: string, properties: any } }} input */
    async event({ event: { type, properties } }) {
      const { sessionID, part, error } = properties ?? {}
      // A tool that throws gets no `tool.execute.after`.
      if (type === 'message.part.updated' && part.state?.status === 'error') await endToolCall(part, part.state.input)
      const isAborted = type === 'session.error' && error?.name === 'MessageAbortedError'
      if ((isAborted || type === 'session.idle') && turnIds.delete(sessionID))
        await sendEvent(isAborted ? 'session.aborted' : type, sessionID)
    },

    dispose: () => queue,
  }
}
