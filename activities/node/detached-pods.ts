/** Detaches a pod so that its replacement starts first, and undoes that. */
import type { Blocker } from '../../domain/drain/blockers.js';
import { fateOfDetached } from '../../domain/drain/surge.js';
import { errorMessage } from '../../domain/lib/text.js';
import { SECOND } from '../../domain/lib/time.js';
import { isFinished, qualified, type PodView } from '../../domain/model/cluster.js';
import { detachedPods } from '../../domain/model/snapshot.js';
import { isOvertaken, unlessOvertaken } from '../../kube/client.js';
import { snapshot, type Context } from '../../runtime/context.js';

const ASK_AGAIN_MS = 10 * SECOND;

/** Returns what detaches pods for one drain, and says which it could not. `confirm` throws unless the drain may go on. */
export function podDetacher(
  { kube, log, now }: Context,
  confirm: () => Promise<void>,
): (pods: PodView[]) => Promise<Blocker[]> {
  const refusals = new Map<string, { at: number; detail: string }>();
  return async (pods) => {
    const due = pods.filter(({ uid }) => now() - (refusals.get(uid)?.at ?? -Infinity) > ASK_AGAIN_MS);
    if (due.length > 0) await confirm();
    for (const pod of due) {
      try {
        await kube.pods.setDetached(pod, true);
        refusals.delete(pod.uid);
        log.info(`starting the replacement of ${qualified(pod)} first`);
      } catch (error) {
        if (!isOvertaken(error)) refusals.set(pod.uid, { at: now(), detail: errorMessage(error) });
      }
    }
    return pods.flatMap((pod): Blocker | [] => {
      const refusal = refusals.get(pod.uid);
      return refusal ? { pod, cause: 'notDetached', detail: refusal.detail } : [];
    });
  };
}

/** The cache only says where to look. */
async function settle(context: Context, cached: PodView): Promise<void> {
  const { pods, records, cache } = context.kube;
  const fateOf = (pod: PodView, node = cache.cluster.nodes.get(pod.nodeName ?? ''), state = cache.state): string =>
    fateOfDetached({ ...snapshot(context), state }, pod, node);
  if (fateOf(cached) === 'keep') return;
  const [pod, node] = await Promise.all([pods.reread(cached), records.readNodeWithAttempt(cached.nodeName ?? '')]);
  if (!pod?.detachedHash || fateOf(pod, node, await records.readState()) === 'keep') return;
  if (isFinished(pod) || !(await pods.hasReplicaSet(pod))) {
    const { result, detail } = await pods.evict(pod);
    if (result !== 'evicted' && result !== 'gone')
      throw new Error(`its Deployment is gone, and its eviction was refused: ${detail}`);
  } else if (await pods.setDetached(pod, false).then(() => true, unlessOvertaken))
    context.log.info(`gave ${qualified(pod)} back to its ReplicaSet`);
}

/** Gives each pod that no drain waits for its label back, or evicts it if its ReplicaSet is gone. One failure holds up no other pod. */
export async function settleDetachedPods(
  context: Context,
  pods = detachedPods(context.kube.cache.cluster),
): Promise<void> {
  const failures = await Promise.all(
    pods.map((pod) =>
      settle(context, pod).then(
        () => [],
        (error: unknown) => `${qualified(pod)}: ${errorMessage(error)}`,
      ),
    ),
  );
  if (failures.flat().length > 0) throw new Error(failures.flat().join('; '));
}
