// A drop-in replacement for Pi Harness's Git Time Capsule plugin: same tools, config, results, panel and store.
/** @import { Context } from './host.js' */

import { realpath } from 'node:fs/promises'
import path from 'node:path'

import { loadNative } from '../pi/native.mjs'
import { readPlainObject } from './input.mjs'
import { sanitizeError, runJob } from './job.mjs'
import { Workspace } from './workspace.mjs'

const DEFAULT_TIMEOUT_MS = 15_000

/** @param {unknown} value */
function normalizeTimeout(value = DEFAULT_TIMEOUT_MS) {
  if (typeof value !== 'number') throw new TypeError('timeoutMs must be a number of milliseconds.')
  return Number.isFinite(value) ? Math.min(Math.max(Math.trunc(value), 100), 60_000) : DEFAULT_TIMEOUT_MS
}

/** @param {unknown} config */
function readConfig(config) {
  return {
    timeoutMs: normalizeTimeout(readPlainObject(config ?? undefined, ['timeoutMs'], 'config').timeoutMs ?? undefined),
  }
}

/** @type {typeof import('./time-capsule-plugin.mjs').Config} */
export const Config = {
  '~standard': {
    version: 1,
    vendor: 'file-rewind',
    validate(config) {
      try {
        return { value: readConfig(config) }
      } catch (error) {
        return { issues: [{ message: /** @type {Error} */ (error).message }] }
      }
    },
  },
}

/** @type {typeof import('./time-capsule-plugin.mjs').applyCapsule} */
export async function applyCapsule(cwd, capsulePath, timeoutMs, signal) {
  const { dir: store, base: name } = path.parse(path.resolve(capsulePath))
  try {
    const jobArguments = { dir: cwd, store: await realpath(store), name }
    await runJob('restorePluginCapsule', jobArguments, { signal, timeoutMs: normalizeTimeout(timeoutMs) })
  } catch (error) {
    throw sanitizeError(error, { workspace: path.resolve(cwd), store })
  }
}

/**
 * @param {Context} context
 * @param {{ timeoutMs?: number }} [config]
 */
function applyPlugin(context, config) {
  const { timeoutMs } = readConfig(config)
  const store = path.join(context.piHarnessLaunch.agentDir, 'capsules')
  const workspace = new Workspace(context, timeoutMs)

  workspace.addTool({
    name: 'git_snapshot',
    label: 'Git snapshot',
    description:
      'Save the unstaged changes to tracked files as an undo capsule. Restoring it later reverts those changes.',
    properties: {},
    action: 'capture',
    job: 'savePluginCapsule',
    buildJobArguments: (_, { dir }) => ({ dir, store }),
    convertResponse: ({ name, bytes, files }) => ({
      details: { name, bytes, files },
      activity: { name, bytes, files },
    }),
  })
  workspace.addTool({
    name: 'git_restore',
    label: 'Git restore',
    description: 'Revert the changes that an undo capsule contains, all or none of them. Ask the user first.',
    properties: {
      name: { type: 'string', description: 'The name that git_snapshot returned.' },
      confirm: { type: 'boolean', description: 'Must be true: the user has agreed to change files.' },
    },
    required: ['name', 'confirm'],
    action: 'restore',
    job: 'restorePluginCapsule',
    buildJobArguments({ name, confirm }, { dir }) {
      if (!confirm) throw new Error('Restoring a capsule changes files, so it needs confirm: true.')
      return { dir, store, name }
    },
    convertResponse: ({ name, bytes, files }) => ({
      details: { name, restored: true },
      activity: { name, bytes, files, restored: true },
    }),
  })

  const panel = {
    id: 'git-time-capsule-panel',
    pluginId: 'file-rewind/pi-harness/time-capsule',
    title: 'Git Time Capsule',
    description: 'Undo capsules of unstaged changes.',
  }
  workspace.addPanel(panel, async () => {
    const { addon, callAddon } = loadNative()
    const { capsules, inventory, limits } = await callAddon(addon.getCapsulePanel, { store })
    return { capsules, inventory, timeoutMs, limits }
  })
  context.provide('fileRewindTimeCapsule', {})
}

export default {
  name: 'pi-git-time-capsule',
  inject: ['piHarnessLaunch', 'piPluginUi', 'piTools'],
  Config,
  apply: applyPlugin,
}
