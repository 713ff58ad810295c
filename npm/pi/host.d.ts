// The parts of Pi's API that rewind uses. Valid for versions 0.84.4 and 1.11.0.

export interface Message {
  role: string
  content: string | { type: string; text?: string }[]
  timestamp: number
  customType?: string
}

export interface SessionEntry {
  id: string
  type: string
  message?: Message
  customType?: string
  data?: any
}

export interface SessionManager {
  getSessionId(): string
  getCwd(): string
  getBranch(): SessionEntry[]
  getEntries(): SessionEntry[]
  appendCustomEntry(type: string, data: unknown): unknown
}

export interface AgentEvent {
  type: string
  message?: Message
  toolName?: string
  toolCallId?: string
  args?: { path?: unknown; command?: unknown }
  willRetry?: boolean
}

export interface CustomMessage {
  customType: string
  content: string
  display: boolean
}

export interface DeliveryOptions {
  deliverAs?: 'steer' | 'nextTurn'
}

export interface Component {
  render(width: number): string[]
  handleInput(data: string): void
  invalidate(): void
}

export interface Tui {
  terminal: { rows: number }
  requestRender(): void
}

export interface Theme {
  fg(color: string, text: string): string
}

export interface Keybindings {
  matches(data: string, action: string): boolean
}

export interface Context {
  cwd: string
  mode: string
  hasUI: boolean
  sessionManager: SessionManager
  waitForIdle(): Promise<void>
  ui: {
    notify(message: string, type: 'info' | 'warning'): void
    setWidget(key: string, lines: string[] | undefined): void
    select(title: string, options: string[]): Promise<string | undefined>
    confirm(title: string, message: string): Promise<boolean>
    custom<T>(
      createComponent: (tui: Tui, theme: Theme, keybindings: Keybindings, done: (result: T) => void) => Component,
    ): Promise<T>
  }
}

export interface ExtensionApi {
  on(event: string, handler: (event: any, context: Context) => unknown): void
  appendEntry(type: string, data: unknown): void
  sendMessage(message: CustomMessage, options?: DeliveryOptions): void
  registerCommand(
    name: string,
    command: { description: string; handler(args: string, context: Context): Promise<void> },
  ): void
}
