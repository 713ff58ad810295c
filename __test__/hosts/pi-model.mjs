// A Pi extension for tests: a scripted model, and `/goto`, since RPC has no tree navigation.
// A prompt's steps come from script.json in `SCRIPT_DIRECTORY`; each request is added to requests.jsonl there.

import fs from 'node:fs'
import path from 'node:path'

const getMessageText = ({ content }) =>
  typeof content === 'string' ? content : content.map((part) => part.text).join('')

export default async function registerScriptedModel(pi) {
  const { fauxProvider, fauxAssistantMessage, fauxToolCall } = await import(process.env.PI_AI_MODULE)
  const resolveScriptPath = (name) => path.join(process.env.SCRIPT_DIRECTORY, name)
  const createResponse = ({ messages }) => {
    fs.appendFileSync(resolveScriptPath('requests.jsonl'), `${JSON.stringify(messages)}\n`)
    const script = JSON.parse(fs.readFileSync(resolveScriptPath('script.json'), 'utf8'))
    const promptIndex = messages.findLastIndex(
      (message) => message.role === 'user' && getMessageText(message) in script,
    )
    const step =
      script[getMessageText(messages[promptIndex])][
        messages.slice(promptIndex).filter(({ role }) => role === 'assistant').length
      ]
    if (!step) return fauxAssistantMessage('All done.')
    const calls = [step].flat().map(({ tool, ...input }) => fauxToolCall(tool, input))
    return fauxAssistantMessage(calls, { stopReason: 'toolUse' })
  }
  const faux = fauxProvider({ provider: 'faux', models: [{ id: 'scripted' }] })
  faux.setResponses(Array.from({ length: 100 }, () => createResponse))
  pi.registerProvider(faux.provider)

  pi.registerCommand('goto', {
    async handler(commandLine, context) {
      const entries = context.sessionManager.getEntries()
      const prompt = commandLine.replace(/^after /, '')
      const promptIndex = entries.findIndex(
        ({ message }) => message?.role === 'user' && getMessageText(message) === prompt,
      )
      const responseEntry = entries
        .slice(promptIndex)
        .find(({ message }) => message?.role === 'assistant' && message.stopReason === 'stop')
      await context.navigateTree((prompt === commandLine ? entries[promptIndex] : responseEntry).id)
    },
  })
}
