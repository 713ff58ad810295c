// Test doubles for Pi Harness's services, as its documentation describes them. Pi Harness isn't on the registry.

export function provideServices(context, launch) {
  const [tools, panels] = [new Map(), new Map()]
  let isFrozen = false
  const registerEntry = (map, key, value) => {
    if (map.has(key)) throw new Error(`${key} is registered already`)
    map.set(key, value)
    return () => map.delete(key)
  }
  context.provide('piHarnessLaunch', launch)
  context.provide('piTools', {
    register(tool) {
      if (isFrozen) throw new Error('The tool list is frozen')
      return registerEntry(tools, tool.name, tool)
    },
    acquire() {
      isFrozen = true
      return [...tools.values()]
    },
  })
  context.provide('piPluginUi', { register: (panel) => registerEntry(panels, panel.id, panel) })
  return { tools, panels }
}

/** Replaces the environment of this process, where the plugins run, with the sandbox's until the test ends. */
export function useSandboxEnvironment(t, sandbox) {
  const originalEnv = { ...process.env }
  const replaceEnvironment = (values) => {
    for (const name of Object.keys(process.env)) delete process.env[name]
    Object.assign(process.env, values)
  }
  replaceEnvironment(sandbox.env)
  t.after(() => replaceEnvironment(originalEnv))
}
