/** PodDisruptionBudgets: their status, and the evictions that they refuse. */
import type { V1Pod, V1PodDisruptionBudget, V1ReplicaSet } from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';
import { isReady } from '../machines/world.js';
import { refusal, type MemoryApi } from './api.js';
import { isActive, patchObject } from './objects.js';

const PDBS = 'poddisruptionbudgets';

type Counts = Record<'expectedPods' | 'desiredHealthy' | 'currentHealthy' | 'disruptionsAllowed', number>;

const covers = ({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean =>
  metadata?.namespace === pod.metadata?.namespace && matches(spec?.selector ?? {}, pod.metadata?.labels ?? {});

const amount = (value: number | string, of: number): number =>
  typeof value === 'number' ? value : Math.ceil((parseFloat(value) * of) / 100);

function count(api: MemoryApi, pdb: V1PodDisruptionBudget): Counts {
  const { minAvailable, maxUnavailable = 0 } = pdb.spec ?? {};
  const pods = api.all<V1Pod>('pods').filter((pod) => covers(pdb, pod));
  const owners = new Set(pods.map(({ metadata }) => metadata?.ownerReferences?.[0]?.uid));
  const scale = [...api.all<V1ReplicaSet>('replicasets'), ...api.all<V1ReplicaSet>('statefulsets')]
    .filter(({ metadata }) => owners.has(metadata?.uid))
    .reduce((sum, { spec }) => sum + (spec?.replicas ?? 1), 0);
  const expectedPods = typeof minAvailable === 'number' ? pods.length : scale;
  const desiredHealthy =
    minAvailable === undefined ? Math.max(0, scale - amount(maxUnavailable, scale)) : amount(minAvailable, scale);
  const currentHealthy = pods.filter((pod) => isActive(pod) && isReady(pod)).length;
  const disruptionsAllowed = expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0;
  return { expectedPods, desiredHealthy, currentHealthy, disruptionsAllowed };
}

export function countBudgets(api: MemoryApi): void {
  for (const pdb of api.all<V1PodDisruptionBudget>(PDBS)) {
    const counts = count(api, pdb);
    const status = counts.disruptionsAllowed > 0 ? 'True' : 'False';
    const [before] = pdb.status?.conditions ?? [];
    const condition =
      before?.status === status ? before : { type: 'DisruptionAllowed', status, lastTransitionTime: new Date() };
    patchObject(api, PDBS, pdb, { status: { ...counts, conditions: [condition] } });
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
  const { currentHealthy, desiredHealthy, disruptionsAllowed } = count(api, pdb);
  const intact = currentHealthy >= desiredHealthy && desiredHealthy > 0;
  const unhealthyMayGo = intact || pdb.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow';
  if (disruptionsAllowed > 0 || (!isReady(pod) && unhealthyMayGo)) return;
  const message = `The disruption budget ${pdb.metadata?.name} needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`;
  throw refusal(429, "Cannot evict pod as it would violate the pod's disruption budget.", [
    { reason: 'DisruptionBudget', message },
  ]);
}
