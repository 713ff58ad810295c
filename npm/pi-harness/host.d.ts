// The parts of Pi Harness's services that rewind uses. Its own types aren't on the public registry.

import type { AgentEvent, CustomMessage, DeliveryOptions, SessionManager } from '../pi/host.js'

export interface Session {
  sessionId: string
  sessionManager: SessionManager
  agent?: {
    subscribe?(listener: (event: AgentEvent) => unknown): () => void
    state?: { tools?: { name: string; execute(callId: string, ...args: unknown[]): Promise<unknown> }[] }
  }
  sendCustomMessage(message: CustomMessage, options: DeliveryOptions): Promise<void>
}

export interface Property {
  type: 'string' | 'boolean' | 'integer' | 'array'
  description: string
  items?: { type: 'string' }
  minimum?: number
}

export interface ToolResult {
  content: { type: 'text'; text: string }[]
  details: unknown
}

export interface Tool {
  name: string
  label: string
  description: string
  parameters: { type: 'object'; properties: Record<string, Property>; required: string[]; additionalProperties: false }
  executionMode: 'sequential'
  execute(id: string, parameters: unknown, signal?: AbortSignal): Promise<ToolResult>
}

export interface Panel {
  id: string
  pluginId: string
  title: string
  description: string
  read(): Promise<unknown>
}

export interface Context {
  piHarnessLaunch: { cwd: string; agentDir: string }
  piTools: { register(tool: Tool): () => void }
  piPluginUi: { register(panel: Panel): () => void }
  get(name: 'piRuntime'): { session: Session } | undefined
  on(event: 'pi/session-event', listener: (event: AgentEvent) => void): unknown
  effect(start: () => () => unknown): unknown
  provide(name: string, value: unknown): unknown
}
