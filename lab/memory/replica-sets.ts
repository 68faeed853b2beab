/** The ReplicaSet controller: it adopts and releases pods by its selector, and keeps their number. */
import type { V1Pod, V1ReplicaSet } from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';
import { SECOND } from '../../domain/lib/time.js';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import {
  conditionAfter,
  controllerOf,
  deleteObject,
  isActive,
  millisOf,
  ownedBy,
  patchObject,
  referenceTo,
  reportStatus,
} from './objects.js';
import { createPod } from './templates.js';

const readyChangedAt = ({ status }: V1Pod): number =>
  millisOf(status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime);

export const activePodsOf = (api: MemoryApi, set: V1ReplicaSet): V1Pod[] =>
  ownedBy<V1Pod>(api, 'pods', set).filter(isActive);

export const isAvailable = (pod: V1Pod, minReadySeconds = 0): boolean =>
  isReady(pod) && readyChangedAt(pod) + minReadySeconds * SECOND <= Date.now();

function claimPods(api: MemoryApi, set: V1ReplicaSet): void {
  const selector = set.spec?.selector;
  if (!selector) return;
  for (const pod of api.all<V1Pod>('pods')) {
    if (pod.metadata?.namespace !== set.metadata?.namespace || !isActive(pod)) continue;
    const owner = controllerOf(pod);
    if (owner && owner.uid !== set.metadata?.uid) continue;
    const selected = matches(selector, pod.metadata?.labels ?? {});
    if (selected !== Boolean(owner))
      patchObject(api, 'pods', pod, { metadata: { ownerReferences: selected ? referenceTo(set) : null } });
  }
}

/** Unscheduled, Pending, not Ready, cheap to delete, on a node with siblings, Ready for the shortest time, youngest. */
function inDeletionOrder(pods: V1Pod[]): V1Pod[] {
  const keys: ((pod: V1Pod) => number | boolean)[] = [
    ({ spec }) => Boolean(spec?.nodeName),
    ({ status }) => status?.phase === 'Running',
    isReady,
    ({ metadata }) => Number(metadata?.annotations?.['controller.kubernetes.io/pod-deletion-cost'] ?? 0),
    ({ spec }) => -pods.filter((other) => other.spec?.nodeName === spec?.nodeName).length,
    (pod) => (isReady(pod) ? -readyChangedAt(pod) : 0),
  ];
  // The API lists pods in the order of their creation.
  return pods.toReversed().sort((a, b) => keys.map((key) => Number(key(a)) - Number(key(b))).find(Boolean) ?? 0);
}

export function syncReplicaSet(api: MemoryApi, set: V1ReplicaSet): void {
  claimPods(api, set);
  const pods = activePodsOf(api, set);
  const missing = (set.spec?.replicas ?? 1) - pods.length;
  if (missing < 0) for (const pod of inDeletionOrder(pods).slice(0, -missing)) deleteObject(api, 'pods', pod);
  let refused: Error | undefined;
  for (let count = 0; count < missing && !refused; count++) refused = createPod(api, set);
  const failure = { type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message: refused?.message };
  reportStatus(api, 'replicasets', set, {
    observedGeneration: set.metadata?.generation,
    replicas: pods.length,
    readyReplicas: pods.filter(isReady).length,
    availableReplicas: pods.filter((pod) => isAvailable(pod, set.spec?.minReadySeconds)).length,
    conditions: refused && [conditionAfter(set.status?.conditions, failure)],
  });
}
