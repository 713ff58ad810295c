/** A Cordis plugin. `apply` takes Pi Harness's context. */
export interface Plugin<Config> {
  name: string
  inject: string[]
  apply(context: object, config?: Config): void
}

declare const plugin: Plugin<Record<string, never>>
export default plugin
