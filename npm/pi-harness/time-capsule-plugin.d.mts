import type { Plugin } from './plugin.mjs'

export interface Config {
  /** Timeout of one capture or restore in milliseconds: 15,000 by default, and from 100 to 60,000. */
  timeoutMs?: number
}

/** A Standard Schema. */
export declare const Config: {
  '~standard': {
    version: 1
    vendor: string
    validate(config: unknown): { value: Config; issues?: undefined } | { issues: { message: string }[] }
  }
}

/** Reverse-applies a capsule file, all or nothing. `rewind undo` reverses it. */
export declare function applyCapsule(
  cwd: string,
  capsulePath: string,
  timeoutMs?: number,
  signal?: AbortSignal,
): Promise<void>

declare const plugin: Plugin<Config> & { Config: typeof Config }
export default plugin
