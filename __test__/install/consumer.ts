// Compiled against the installed package, as an ES module and as CommonJS.

import { Project, RewindError } from 'file-rewind'
import type { Checkpoint, Effect, ErrorCode, Plan } from 'file-rewind'

export async function restore(dir: string, signal: AbortSignal): Promise<Effect[] | ErrorCode> {
  try {
    const project: Project = await Project.open(dir, { config: { exclude: ['*.tmp'] } })
    const { id } = await project.save({ label: 'start', signal, onProgress: ({ done }) => done.toFixed() })
    await project.record({ event: 'prompt', host: 'mine', session: 'one', prompt: 'Hello' })
    const checkpoints: Checkpoint[] = await project.list({ limit: 1 })
    const count: number = await project.run('count', async () => checkpoints.length)
    const plan: Plan = await project.planRestore(id, { keepMine: count > 0 })
    const diff: string = await plan.diff()
    await project.bisect((turn) => turn?.label === diff)

    const bytes: Uint8Array = await project.readFile('1.end', 'a.txt')
    await project.planRevert(id, { includeUnsure: bytes.length > 0 })
    const { store } = await project.gc({ dryRun: true })
    await Project.gcAll({ confirmedStores: [store] })
    await project.resumePaths((await project.status()).skipped.map(({ path }) => path))

    // @ts-expect-error: no such option
    await project.save({ lable: 'start' })
    // @ts-expect-error: no such event
    await project.record({ event: 'promt' })
    // @ts-expect-error: a step's number may be absent
    checkpoints.map((checkpoint) => checkpoint.step.toFixed())

    return (await project.apply(plan)).changes.map((change) => change.effect)
  } catch (error) {
    if (error instanceof RewindError) return error.code
    throw error
  }
}
