/** The Deployment controller: one ReplicaSet for each template, scaled as the strategy allows. */
import type { V1Deployment, V1DeploymentCondition, V1ReplicaSet } from '@kubernetes/client-node';
import { merged } from '../../domain/lib/json.js';
import { SECOND } from '../../domain/lib/time.js';
import { paths } from '../../kube/paths.js';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import {
  amountOf,
  conditionAfter,
  millisOf,
  ownedBy,
  patchObject,
  referenceTo,
  reportStatus,
  sendAsController,
} from './objects.js';
import { activePodsOf, isAvailable } from './replica-sets.js';
import { revisionOf } from './templates.js';

const REVISION = 'deployment.kubernetes.io/revision';

interface Counted {
  set: V1ReplicaSet;
  wanted: number;
  active: number;
  ready: number;
  available: number;
}

const sum = (sets: Counted[], field: Exclude<keyof Counted, 'set'>): number =>
  sets.reduce((total, one) => total + one[field], 0);

function counted(api: MemoryApi, set: V1ReplicaSet): Counted {
  const pods = activePodsOf(api, set);
  const available = pods.filter((pod) => isAvailable(pod, set.spec?.minReadySeconds)).length;
  return { set, wanted: set.spec?.replicas ?? 1, active: pods.length, ready: pods.filter(isReady).length, available };
}

function limitsOf({ spec }: V1Deployment): Record<'replicas' | 'maxTotal' | 'minAvailable', number> {
  const { replicas = 1, strategy } = spec ?? {};
  if (strategy?.type === 'Recreate') return { replicas, maxTotal: replicas, minAvailable: replicas };
  const surge = amountOf(strategy?.rollingUpdate?.maxSurge ?? 0, replicas);
  const unavailable = amountOf(strategy?.rollingUpdate?.maxUnavailable ?? 0, replicas, Math.floor) || (surge ? 0 : 1);
  return { replicas, maxTotal: replicas + surge, minAvailable: Math.max(0, replicas - unavailable) };
}

function createSet(api: MemoryApi, deployment: V1Deployment, name: string, revision: number): void {
  const { selector, template, minReadySeconds } = deployment.spec ?? {};
  const hashLabel = { 'pod-template-hash': revisionOf(deployment) };
  const labels = { ...template?.metadata?.labels, ...hashLabel };
  const annotations = { [REVISION]: `${revision}` };
  sendAsController(api, 'POST', paths.replicaSets(deployment.metadata?.namespace), {
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name, labels, annotations, ownerReferences: referenceTo(deployment) },
    spec: {
      replicas: revision === 1 ? limitsOf(deployment).replicas : 0,
      minReadySeconds,
      selector: merged({ ...selector }, { matchLabels: hashLabel }),
      template: merged({ ...template }, { metadata: { labels } }),
    },
  });
  patchObject(api, 'deployments', deployment, { metadata: { annotations } });
}

function scale(api: MemoryApi, { set, wanted }: Counted, replicas: number): void {
  if (replicas !== wanted) patchObject(api, 'replicasets', set, { spec: { replicas } });
}

function recreate(api: MemoryApi, deployment: V1Deployment, current: Counted, old: Counted[]): void {
  for (const one of old) scale(api, one, 0);
  if (old.every(({ set }) => ownedBy(api, 'pods', set).length === 0))
    scale(api, current, limitsOf(deployment).replicas);
}

function roll(api: MemoryApi, deployment: V1Deployment, current: Counted, old: Counted[]): void {
  const { replicas, maxTotal, minAvailable } = limitsOf(deployment);
  const grown = Math.min(replicas, Math.max(current.wanted, maxTotal - sum(old, 'wanted')));
  if (grown !== current.wanted) return scale(api, current, grown);
  // Old pods that are not available go first, but not for new ones that are no better.
  let removable = sum(old, 'wanted') + current.available - minAvailable;
  let spare = sum(old, 'available') + current.available - minAvailable;
  for (const one of old) {
    const unhealthy = Math.max(0, Math.min(removable, one.wanted - one.available));
    const healthy = Math.max(0, Math.min(removable - unhealthy, spare, one.wanted - unhealthy));
    [removable, spare] = [removable - unhealthy - healthy, spare - healthy];
    scale(api, one, one.wanted - unhealthy - healthy);
  }
}

/** Once a rollout is complete, it stays so when pods are lost. */
function progressOf(deployment: V1Deployment, current: Counted, old: Counted[]): V1DeploymentCondition {
  const { spec, status } = deployment;
  const before = status?.conditions?.find(({ type }) => type === 'Progressing');
  const subject = `ReplicaSet "${current.set.metadata?.name}"`;
  const sameSet = before?.message?.startsWith(subject) ? before : undefined;
  if (sameSet?.reason === 'NewReplicaSetAvailable') return sameSet;
  const says = (isTrue: boolean, reason: string, words: string): V1DeploymentCondition => ({
    ...{ type: 'Progressing', status: isTrue ? 'True' : 'False', reason, message: `${subject} ${words}.` },
    ...{ lastUpdateTime: new Date(), lastTransitionTime: new Date() },
  });
  if (sum(old, 'active') === 0 && current.available >= limitsOf(deployment).replicas)
    return says(true, 'NewReplicaSetAvailable', 'has successfully progressed');
  const advanced =
    current.active > (status?.updatedReplicas ?? 0) || sum([current, ...old], 'ready') > (status?.readyReplicas ?? 0);
  if (!sameSet || advanced) return says(true, 'ReplicaSetUpdated', 'is progressing');
  const late = Date.now() > millisOf(sameSet.lastUpdateTime) + (spec?.progressDeadlineSeconds ?? Infinity) * SECOND;
  return late && sameSet.status === 'True'
    ? says(false, 'ProgressDeadlineExceeded', 'has timed out progressing')
    : sameSet;
}

function statusOf(deployment: V1Deployment, current: Counted, old: Counted[]): object {
  const all = [current, ...old];
  const available = sum(all, 'available') >= limitsOf(deployment).minAvailable;
  const availability = {
    type: 'Available',
    status: available ? 'True' : 'False',
    reason: available ? 'MinimumReplicasAvailable' : 'MinimumReplicasUnavailable',
  };
  return {
    observedGeneration: deployment.metadata?.generation,
    replicas: sum(all, 'active'),
    updatedReplicas: current.active,
    readyReplicas: sum(all, 'ready'),
    availableReplicas: sum(all, 'available'),
    unavailableReplicas: Math.max(0, sum(all, 'wanted') - sum(all, 'available')),
    conditions: [
      conditionAfter(deployment.status?.conditions, availability),
      progressOf(deployment, current, old),
      ...(current.set.status?.conditions ?? []),
    ],
  };
}

/** Its status may change with time alone: a pod becomes available, or the rollout runs out of time. */
export const awaitsTime = ({ status }: V1Deployment): boolean =>
  status?.readyReplicas !== status?.availableReplicas ||
  (status?.conditions ?? []).some(({ reason }) => reason === 'ReplicaSetUpdated');

export function syncDeployment(api: MemoryApi, deployment: V1Deployment): void {
  const name = `${deployment.metadata?.name}-${revisionOf(deployment)}`;
  const sets = ownedBy<V1ReplicaSet>(api, 'replicasets', deployment).map((set) => counted(api, set));
  const current = sets.find(({ set }) => set.metadata?.name === name);
  if (!current) return createSet(api, deployment, name, sets.length + 1);
  const old = sets.filter((one) => one !== current);
  (deployment.spec?.strategy?.type === 'Recreate' ? recreate : roll)(api, deployment, current, old);
  reportStatus(api, 'deployments', deployment, statusOf(deployment, current, old));
}
