// Links a conversation to its checkpoints with marker entries in Pi's session file, which are not sent to the model.
// Unlike the session id, markers are preserved by resume and fork.
/** @import { SessionEntry, Message } from './host.js' */

/** A marker's data is `{ id, prompt }` directly before the prompt with that timestamp, or `{ id }` for a restore. */
export const MARKER_TYPE = 'rewind-checkpoint'

/** @param {Message} message */
export function getMessageText({ content }) {
  return typeof content === 'string' ? content : content.flatMap((part) => part.text ?? []).join('\n')
}

/**
 * Yields each restore marker and each prompt. `id` is undefined for a prompt without a checkpoint.
 * @param {SessionEntry[]} entries
 * @returns {Generator<{ index: number, id?: string, prompt?: Message }>}
 */
function* iterateCheckpointEntries(entries) {
  let marker
  for (const [index, { type, customType, data, message }] of entries.entries()) {
    if (type === 'custom' && customType === MARKER_TYPE) {
      if (data.prompt === undefined) yield { index, id: data.id }
      else marker = data
    } else if (message?.role === 'user') {
      yield { index, id: marker?.prompt === message.timestamp ? marker.id : undefined, prompt: message }
      marker = undefined
    }
  }
}

/**
 * Lists the prompts of `branch`, newest first.
 * @param {SessionEntry[]} branch
 */
export function listPrompts(branch) {
  return [...iterateCheckpointEntries(branch)]
    .flatMap(({ id, prompt }) => (prompt ? [{ id, text: getMessageText(prompt) }] : []))
    .reverse()
}

/**
 * Finds the checkpoint id for `entryId`: a prompt's own, else the first one created after the entry on any branch.
 * @param {SessionEntry[]} entries All entries of the session, in write order.
 * @param {string} entryId
 */
export function findCheckpointId(entries, entryId) {
  const startIndex = entries.findIndex(({ id }) => id === entryId)
  return startIndex < 0
    ? undefined
    : [...iterateCheckpointEntries(entries)].find(({ index }) => index >= startIndex)?.id
}
