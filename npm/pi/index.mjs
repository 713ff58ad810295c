// The Pi extension: checkpoints, `/rewind`, and the offer to restore files after `/tree` or `/fork`.
/** @import { Context, ExtensionApi, Message } from './host.js' */
/** @import { Preview } from './picker.mjs' */

import { MARKER_TYPE, findCheckpointId, listPrompts } from './markers.mjs'
import { formatError, loadNative, sanitizeLine } from './native.mjs'
import { selectPlan } from './picker.mjs'
import { Recorder, harnessSessionIds } from './recorder.mjs'

const RESPONSE_MESSAGE_TYPE = 'rewind-answer'
const OUTCOME_WIDGET_KEY = 'rewind-outcome'
const NO_CHECKPOINT_PREVIEW = {
  body: 'There is no checkpoint from before this prompt: none was created, or it has expired.',
  closing: '',
}

/**
 * The checkpoint id of the entry that `/tree` or `/fork` navigates to. Module-level, because a fork calls the extension
 * factory again.
 * @type {string | undefined}
 */
let targetCheckpointId

/** @param {ExtensionApi} pi */
export default function registerExtension(pi) {
  const recorder = new Recorder('pi')

  /** @type {Parameters<ExtensionApi['on']>[1]} */
  const handleAgentEvent = (event, context) => {
    const { cwd: dir, sessionManager: manager } = context
    if (harnessSessionIds.has(manager.getSessionId())) return undefined
    /** @param {string} notice */
    const showWarning = (notice) => (context.hasUI ? context.ui.notify(notice, 'warning') : console.error(notice))
    return recorder.recordEvent(event, {
      dir,
      manager,
      showWarning,
      appendEntry: pi.appendEntry,
      sendMessage: pi.sendMessage,
    })
  }
  for (const event of ['message_start', 'tool_execution_start', 'tool_execution_end', 'agent_settled'])
    pi.on(event, handleAgentEvent)

  // Follows `tool_execution_start`, which Pi has awaited.
  pi.on('tool_call', ({ toolCallId }) => {
    const reason = recorder.getDenial(toolCallId)
    return reason ? { block: true, reason } : undefined
  })

  pi.on('session_start', async (event, context) => {
    // Not awaited: creates the initial checkpoint while the user types.
    void handleAgentEvent(event, context)
    if (event.reason === 'fork') await offerRestore(pi, context)
  })
  pi.on('session_before_fork', ({ entryId }, { sessionManager }) => {
    targetCheckpointId = findCheckpointId(sessionManager.getEntries(), entryId)
  })
  pi.on('session_before_tree', ({ preparation }, { sessionManager }) => {
    targetCheckpointId = findCheckpointId(sessionManager.getEntries(), preparation.targetId)
  })
  pi.on('agent_start', (_, context) => clearOutcome(context))
  pi.on('session_tree', (_, context) => offerRestore(pi, context))

  pi.on('context', (/** @type {{ messages: Message[] }} */ { messages }) => {
    const modelMessages = messages.filter(({ customType }) => customType !== RESPONSE_MESSAGE_TYPE)
    return modelMessages.length < messages.length ? { messages: modelMessages } : undefined
  })

  pi.registerCommand('rewind', {
    description: 'Restore files to their state before a prompt; see `/rewind help`',
    async handler(commandLine, context) {
      await context.waitForIdle()
      clearOutcome(context)
      const pendingCommand =
        commandLine.trim() === '' && context.hasUI ? runPicker(pi, context) : executeCommand(pi, context, commandLine)
      await pendingCommand.catch((error) => showMessage(pi, context, sanitizeLine(formatError(error)), 'warning'))
    },
  })
}

/**
 * @param {ExtensionApi} pi
 * @param {Context} context
 * @param {string} text
 * @param {'info' | 'warning'} level
 */
function showMessage(pi, context, text, level) {
  if (context.hasUI) return context.ui.notify(text.trimEnd(), level)
  // Pi Harness displays custom messages, whereas `pi -p` displays only stderr.
  pi.sendMessage({ customType: RESPONSE_MESSAGE_TYPE, content: text, display: true })
  console.error(text.trimEnd())
}

/**
 * @param {ExtensionApi} pi
 * @param {Context} context
 * @param {string} commandLine
 */
async function executeCommand(pi, context, commandLine) {
  const { addon, callAddon } = loadNative()
  const session = context.sessionManager.getSessionId()
  const jobArguments = { dir: context.cwd, session, commandLine, color: context.mode === 'tui' }
  showMessage(pi, context, await callAddon(addon.runPiCommand, jobArguments), 'info')
}

/**
 * @param {Context} context
 * @param {{ id?: string, text: string }[]} prompts
 */
async function openMenu({ cwd: dir, mode, sessionManager }, prompts) {
  const { addon, callAddonWithExtra } = loadNative()
  const jobArguments = { dir, session: sessionManager.getSessionId(), prompts, color: mode === 'tui' }
  const { value, extra: menu } = await callAddonWithExtra(addon.openPiMenu, jobArguments)
  /** @type {(choice: unknown) => Promise<Preview>} */
  const loadPreview = async (choice) => {
    if (!choice) return NO_CHECKPOINT_PREVIEW
    const { value: text, extra: plan } = await callAddonWithExtra((job) => addon.previewPiChoice(job, menu), { choice })
    return { ...text, plan }
  }
  return { loadPreview, rows: /** @type {{ label: string, choice?: unknown }[]} */ (value) }
}

/**
 * @param {ExtensionApi} pi
 * @param {Context} context
 */
async function runPicker(pi, context) {
  const prompts = listPrompts(context.sessionManager.getBranch())
  const { rows, loadPreview } = await openMenu(context, prompts)
  const title =
    prompts.length > 0 ? 'Put the files back to before…' : 'No prompts here yet; `/rewind list` shows other sessions.'
  const choices = rows.map(({ label, choice }) => ({ label, loadPreview: () => loadPreview(choice) }))
  const outcome = await applyPlan(pi, await selectPlan(context, title, choices))
  if (outcome) showMessage(pi, context, outcome.text, outcome.complete ? 'info' : 'warning')
}

/**
 * @param {ExtensionApi} pi
 * @param {Context} context
 */
async function offerRestore(pi, context) {
  const id = targetCheckpointId
  targetCheckpointId = undefined
  clearOutcome(context)
  if (!id || !context.hasUI) return
  try {
    const preview = await (await openMenu(context, [])).loadPreview({ restore: id })
    if (!preview.plan) return
    const loadPreview = async () => preview
    const rows = [
      { label: 'Keep the files as they are', loadPreview, isCancel: true },
      { label: 'Bring the files along', loadPreview },
    ]
    const outcome = await applyPlan(pi, await selectPlan(context, 'The files were different at this point.', rows))
    // Pi redraws its transcript after navigation, which would erase a notification.
    if (outcome && context.mode === 'tui') context.ui.setWidget(OUTCOME_WIDGET_KEY, [outcome.text.trimEnd()])
    else if (outcome) showMessage(pi, context, outcome.text, outcome.complete ? 'info' : 'warning')
  } catch (error) {
    showMessage(pi, context, sanitizeLine(formatError(error)), 'warning')
  }
}

/** @param {Context} context */
function clearOutcome({ mode, ui }) {
  if (mode === 'tui') ui.setWidget(OUTCOME_WIDGET_KEY, undefined)
}

/**
 * @param {ExtensionApi} pi
 * @param {unknown} plan
 * @returns {Promise<{ text: string, complete: boolean } | undefined>}
 */
async function applyPlan(pi, plan) {
  if (!plan) return undefined
  const { addon, callAddon } = loadNative()
  const outcome = await callAddon((job) => addon.applyPiChoice(job, plan))
  if (outcome.id) pi.appendEntry(MARKER_TYPE, { id: outcome.id })
  return outcome
}
