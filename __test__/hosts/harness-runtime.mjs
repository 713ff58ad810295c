// A test double for Pi Harness's `runtime` entry, on the real Pi SDK version that Pi Harness pins.

import * as sdk from 'pi-sdk'

import { MODEL_EXTENSION } from './pi.mjs'

export default {
  name: 'runtime',
  inject: ['piHarnessLaunch', 'piTools'],
  async apply(context) {
    const { cwd: initialDirectory, agentDir } = context.piHarnessLaunch
    const customTools = context.piTools.acquire()
    const createRuntime = async ({ cwd, sessionManager, sessionStartEvent }) => {
      const resourceLoaderOptions = { additionalExtensionPaths: [MODEL_EXTENSION] }
      const services = await sdk.createAgentSessionServices({ cwd, agentDir, resourceLoaderOptions })
      const model = services.modelRuntime.getModel('faux', 'scripted')
      const created = await sdk.createAgentSessionFromServices({
        services,
        sessionManager,
        sessionStartEvent,
        customTools,
        model,
      })
      return { ...created, services, diagnostics: services.diagnostics }
    }
    const sessionRuntime = await sdk.createAgentSessionRuntime(createRuntime, {
      cwd: initialDirectory,
      agentDir,
      sessionManager: sdk.SessionManager.inMemory(initialDirectory),
    })
    const bindSession = async () => {
      await sessionRuntime.session.bindExtensions({ mode: 'print' })
      sessionRuntime.session.subscribe((event) => context.emit('pi/session-event', event))
    }
    sessionRuntime.setRebindSession(bindSession)
    await bindSession()
    context.effect(() => () => sessionRuntime.dispose())
    context.provide('piRuntime', {
      sessionRuntime,
      get session() {
        return sessionRuntime.session
      },
      prompt: (text) => sessionRuntime.session.prompt(text),
    })
  },
}
