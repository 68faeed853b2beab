/** PodDisruptionBudgets: their status, and the evictions that they refuse. */
import type { KubernetesObject, V1Pod, V1PodDisruptionBudget, V1ReplicaSet } from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';
import { isReady } from '../machines/world.js';
import { refusal, type MemoryApi } from './api.js';
import { amountOf, conditionAfter, controllerOf, isActive, patchObject } from './objects.js';

const PDBS = 'poddisruptionbudgets';

type Counts = Record<'expectedPods' | 'desiredHealthy' | 'currentHealthy' | 'disruptionsAllowed', number>;

const covers = ({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean =>
  metadata?.namespace === pod.metadata?.namespace && matches(spec?.selector ?? {}, pod.metadata?.labels ?? {});

function scalableOwner(api: MemoryApi, object: KubernetesObject): V1ReplicaSet | undefined {
  const { kind = '', name } = controllerOf(object) ?? {};
  if (!['Deployment', 'ReplicaSet', 'StatefulSet'].includes(kind)) return undefined;
  const owner = api.find<V1ReplicaSet>({
    plural: `${kind.toLowerCase()}s`,
    namespace: object.metadata?.namespace,
    name,
  });
  return owner && (scalableOwner(api, owner) ?? owner);
}

/** Pods with no controller count as healthy, but not as expected. Undefined if an owner has no scale. */
function count(api: MemoryApi, pdb: V1PodDisruptionBudget): Counts | undefined {
  const { minAvailable, maxUnavailable = 0 } = pdb.spec ?? {};
  const pods = api.all<V1Pod>('pods').filter((pod) => covers(pdb, pod));
  const owners = new Set(pods.filter(controllerOf).map((pod) => scalableOwner(api, pod)));
  if (typeof minAvailable !== 'number' && owners.has(undefined)) return undefined;
  const scale = [...owners].reduce((sum, owner) => sum + (owner?.spec?.replicas ?? 0), 0);
  const expectedPods = typeof minAvailable === 'number' ? pods.length : scale;
  const desiredHealthy =
    minAvailable === undefined ? Math.max(0, scale - amountOf(maxUnavailable, scale)) : amountOf(minAvailable, scale);
  const currentHealthy = pods.filter((pod) => isActive(pod) && isReady(pod)).length;
  const disruptionsAllowed = expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0;
  return { expectedPods, desiredHealthy, currentHealthy, disruptionsAllowed };
}

/** A failed count leaves the last one standing, and allows nothing. */
const failedCount = ({ status }: V1PodDisruptionBudget): Counts => ({
  expectedPods: status?.expectedPods ?? 0,
  desiredHealthy: status?.desiredHealthy ?? 0,
  currentHealthy: status?.currentHealthy ?? 0,
  disruptionsAllowed: 0,
});

/** Counts those with these names. Default: all. */
export function countBudgets(api: MemoryApi, names?: Set<string>): void {
  for (const pdb of api.all<V1PodDisruptionBudget>(PDBS)) {
    if (names && !names.has(String(pdb.metadata?.name))) continue;
    const counts = count(api, pdb);
    const verdict = !counts
      ? {
          status: 'False',
          reason: 'SyncFailed',
          message: 'the owner of a pod does not implement the scale subresource',
        }
      : counts.disruptionsAllowed > 0
        ? { status: 'True', reason: 'SufficientPods' }
        : { status: 'False', reason: 'InsufficientPods' };
    const conditions = [conditionAfter(pdb.status?.conditions, { type: 'DisruptionAllowed', ...verdict })];
    const status = counts ? { ...counts, observedGeneration: pdb.metadata?.generation } : failedCount(pdb);
    patchObject(api, PDBS, pdb, { status: { ...status, conditions } });
  }
}

/** Throws what the real server answers. It counts afresh, so a budget is never stale here. */
export function expectEvictable(api: MemoryApi, pod: V1Pod): void {
  if (!isActive(pod) || pod.status?.phase === 'Pending') return;
  const [pdb, another] = api.all<V1PodDisruptionBudget>(PDBS).filter((one) => covers(one, pod));
  if (another)
    throw refusal(
      500,
      'This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.',
    );
  if (!pdb) return;
  const counts = count(api, pdb);
  const { currentHealthy, desiredHealthy, disruptionsAllowed } = counts ?? failedCount(pdb);
  const intact = currentHealthy >= desiredHealthy && desiredHealthy > 0;
  const unhealthyMayGo = intact || pdb.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow';
  if (disruptionsAllowed > 0 || (!isReady(pod) && unhealthyMayGo)) return;
  const state =
    !counts && pdb.status?.observedGeneration !== pdb.metadata?.generation
      ? 'is still being processed by the server.'
      : `needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`;
  const message = `The disruption budget ${pdb.metadata?.name} ${state}`;
  throw refusal(429, "Cannot evict pod as it would violate the pod's disruption budget.", [
    { reason: 'DisruptionBudget', message },
  ]);
}
