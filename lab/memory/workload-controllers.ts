/** Runs the controllers of all workloads, and is itself the one for StatefulSets and DaemonSets. */
import type {
  V1DaemonSet,
  V1Deployment,
  V1Job,
  V1Node,
  V1Pod,
  V1ReplicaSet,
  V1StatefulSet,
} from '@kubernetes/client-node';
import { selectsNode, tolerates } from '../machines/placement.js';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import { syncDeployment } from './deployments.js';
import { syncJob } from './jobs.js';
import { deleteObject, isActive, ownedBy, reportStatus } from './objects.js';
import { syncReplicaSet } from './replica-sets.js';
import { createPod, revisionOf } from './templates.js';

const REVISION = 'controller-revision-hash';

function createMember(api: MemoryApi, set: V1StatefulSet, name: string): void {
  const claims = (set.spec?.volumeClaimTemplates ?? []).map(({ metadata }) => ({
    name: String(metadata?.name),
    persistentVolumeClaim: { claimName: `${metadata?.name}-${name}` },
  }));
  const volumes = [...claims, ...(set.spec?.template.spec?.volumes ?? [])];
  createPod(api, set, { name, labels: { [REVISION]: revisionOf(set) } }, volumes.length > 0 ? { volumes } : {});
}

/** Missing pods start from the first, one at a time unless Parallel. Outdated ones go from the last. */
function syncStatefulSet(api: MemoryApi, set: V1StatefulSet): void {
  const { replicas = 1, podManagementPolicy, updateStrategy } = set.spec ?? {};
  const pods = ownedBy<V1Pod>(api, 'pods', set);
  const serves = (pod: V1Pod | undefined): boolean => pod !== undefined && isActive(pod) && isReady(pod);
  const isOutdated = (pod: V1Pod | undefined): boolean => pod?.metadata?.labels?.[REVISION] !== revisionOf(set);
  const ready = pods.filter(isReady).length;
  reportStatus(api, 'statefulsets', set, {
    observedGeneration: set.metadata?.generation,
    replicas: pods.length,
    readyReplicas: ready,
    availableReplicas: ready,
    updatedReplicas: pods.filter((pod) => !isOutdated(pod)).length,
  });
  const members = [];
  for (let ordinal = 0; ordinal < replicas; ordinal++) {
    const name = `${set.metadata?.name}-${ordinal}`;
    const pod = pods.find(({ metadata }) => metadata?.name === name);
    if (!pod) createMember(api, set, name);
    if (!serves(pod) && podManagementPolicy !== 'Parallel') return;
    members.push(pod);
  }
  const outdated = members.findLast(isOutdated);
  if (outdated && members.every(serves) && updateStrategy?.type !== 'OnDelete') deleteObject(api, 'pods', outdated);
}

/** A new template reaches only new pods. */
function syncDaemonSet(api: MemoryApi, set: V1DaemonSet): void {
  const spec = set.spec?.template.spec;
  const pods = ownedBy<V1Pod>(api, 'pods', set);
  for (const node of api.all<V1Node>('nodes')) {
    const nodeName = node.metadata?.name;
    const pod = pods.find((one) => one.spec?.nodeName === nodeName);
    const welcome = (node.spec?.taints ?? []).every(
      (taint) =>
        taint.key.startsWith('node.kubernetes.io/') || taint.effect === 'PreferNoSchedule' || tolerates(spec, taint),
    );
    if (pod && !selectsNode(spec, node)) deleteObject(api, 'pods', pod);
    if (!pod && welcome && selectsNode(spec, node))
      createPod(api, set, { labels: { [REVISION]: revisionOf(set) } }, { nodeName });
  }
}

export function syncWorkloads(api: MemoryApi, deletedPods: V1Pod[]): void {
  for (const deployment of api.all<V1Deployment>('deployments')) syncDeployment(api, deployment);
  for (const set of api.all<V1ReplicaSet>('replicasets')) syncReplicaSet(api, set);
  for (const set of api.all<V1StatefulSet>('statefulsets')) syncStatefulSet(api, set);
  for (const set of api.all<V1DaemonSet>('daemonsets')) syncDaemonSet(api, set);
  for (const job of api.all<V1Job>('jobs')) syncJob(api, job, deletedPods);
}
