// A scripted model on loopback, in the wire formats of OpenAI, Anthropic and Gemini.

import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'

const formatEventStream = (events) =>
  events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('')

/** Each formatter converts a tool call `{ name, input }`, or undefined for the final message, to an event stream. */
const RESPONSE_FORMATTERS = {
  '/responses': (call, id) => {
    const item = !call
      ? { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'done' }] }
      : typeof call.input === 'string'
        ? { type: 'custom_tool_call', call_id: id, name: call.name, input: call.input }
        : { type: 'function_call', call_id: id, name: call.name, arguments: JSON.stringify(call.input) }
    return formatEventStream([
      { type: 'response.created', response: { id } },
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response: { id } },
    ])
  },
  '/messages': (call, id) => {
    const usage = { input_tokens: 1, output_tokens: 1 }
    const block = call ? { type: 'tool_use', id, name: call.name, input: {} } : { type: 'text', text: '' }
    const delta = call
      ? { type: 'input_json_delta', partial_json: JSON.stringify(call.input) }
      : { type: 'text_delta', text: 'done' }
    return formatEventStream([
      {
        type: 'message_start',
        message: { id, type: 'message', role: 'assistant', model: 'scripted', content: [], usage },
      },
      { type: 'content_block_start', index: 0, content_block: block },
      { type: 'content_block_delta', index: 0, delta },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage },
      { type: 'message_stop' },
    ])
  },
  '/chat/completions': (call, id) => {
    const toolFunction = call && { name: call.name, arguments: JSON.stringify(call.input) }
    const delta = call
      ? { tool_calls: [{ index: 0, id, type: 'function', function: toolFunction }] }
      : { content: 'done' }
    const choices = [
      { index: 0, delta: { role: 'assistant', ...delta } },
      { index: 0, delta: {}, finish_reason: call ? 'tool_calls' : 'stop' },
    ]
    const chunks = choices.map((choice) =>
      JSON.stringify({ id, object: 'chat.completion.chunk', created: 1, model: 'scripted', choices: [choice] }),
    )
    return [...chunks, '[DONE]'].map((data) => `data: ${data}\n\n`).join('')
  },
  ':streamGenerateContent': (call) => {
    const part = call ? { functionCall: { name: call.name, args: call.input } } : { text: 'done' }
    return `data: ${JSON.stringify({ candidates: [{ content: { role: 'model', parts: [part] }, finishReason: 'STOP' }] })}\n\n`
  },
}

/** Push tool calls onto `script`. `requests` collects the body of everything that was posted. */
export async function startScriptedModel(t) {
  const model = { script: [], requests: [] }
  const server = http.createServer(async (request, response) => {
    const body = await text(request)
    if (request.method === 'POST') model.requests.push(body)
    const formatResponse = Object.entries(RESPONSE_FORMATTERS).find(([urlSuffix]) =>
      request.url.split('?')[0].endsWith(urlSuffix),
    )?.[1]
    if (!formatResponse) return response.writeHead(404).end()
    // Auxiliary requests, such as for a title, get a text response.
    const { tools, input, text: textOptions } = JSON.parse(body)
    const call = (input ? !textOptions?.format : tools?.length) ? model.script.shift() : undefined
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end(formatResponse(call, `call_${model.requests.length}`))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}` })
}
