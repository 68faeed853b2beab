/** Keeps the pods of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs. */
import type {
  KubernetesObject,
  V1DaemonSet,
  V1Deployment,
  V1Job,
  V1Node,
  V1ObjectMeta,
  V1Pod,
  V1PodTemplateSpec,
  V1ReplicaSet,
  V1StatefulSet,
} from '@kubernetes/client-node';
import { hash } from 'node:crypto';
import { paths } from '../../kube/paths.js';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import { deleteObject, isActive, ownedBy, patchObject } from './objects.js';
import { selectsNode, tolerates } from './scheduler.js';

type Workload = KubernetesObject & { spec?: { template?: V1PodTemplateSpec } };

const REVISION = 'controller-revision-hash';

const revisionOf = ({ spec }: Workload): string => hash('sha256', JSON.stringify(spec?.template)).slice(0, 10);

const referenceTo = ({ apiVersion, kind, metadata }: KubernetesObject): object[] => [
  { apiVersion, kind, name: metadata?.name, uid: metadata?.uid, controller: true },
];

function createPod(api: MemoryApi, owner: Workload, { name, labels }: V1ObjectMeta = {}, nodeName?: string): void {
  const template = owner.spec?.template;
  const metadata = {
    ...template?.metadata,
    name,
    generateName: `${owner.metadata?.name}-`,
    labels: { ...template?.metadata?.labels, ...labels },
    ownerReferences: referenceTo(owner),
  };
  const spec = { nodeName, ...template?.spec };
  api.handle('POST', paths.pods(owner.metadata?.namespace), { body: { metadata, spec } });
}

/** A new template replaces the old pods all at once. */
function syncDeployment(api: MemoryApi, deployment: V1Deployment): void {
  const name = `${deployment.metadata?.name}-${revisionOf(deployment)}`;
  const { replicas = 1, template } = deployment.spec ?? {};
  const sets = ownedBy<V1ReplicaSet>(api, 'replicasets', deployment);
  for (const set of sets)
    patchObject(api, 'replicasets', set, { spec: { replicas: set.metadata?.name === name ? replicas : 0 } });
  if (sets.some(({ metadata }) => metadata?.name === name)) return;
  const metadata = { name, ownerReferences: referenceTo(deployment) };
  const body = { apiVersion: 'apps/v1', kind: 'ReplicaSet', metadata, spec: { replicas, template } };
  api.handle('POST', paths.replicaSets(deployment.metadata?.namespace), { body });
}

function syncReplicaSet(api: MemoryApi, set: V1ReplicaSet): void {
  const wanted = set.spec?.replicas ?? 1;
  const pods = ownedBy<V1Pod>(api, 'pods', set).filter(isActive);
  for (const pod of pods.slice(wanted)) deleteObject(api, 'pods', pod);
  for (let count = pods.length; count < wanted; count++) createPod(api, set);
}

/** One pod at a time: missing ones from the first, and outdated ones from the last. */
function syncStatefulSet(api: MemoryApi, set: V1StatefulSet): void {
  const labels = { [REVISION]: revisionOf(set) };
  const owned = ownedBy<V1Pod>(api, 'pods', set);
  const pods = [];
  for (let ordinal = 0; ordinal < (set.spec?.replicas ?? 1); ordinal++) {
    const name = `${set.metadata?.name}-${ordinal}`;
    const pod = owned.find(({ metadata }) => metadata?.name === name);
    if (!pod) return createPod(api, set, { name, labels });
    if (!isActive(pod) || !isReady(pod)) return;
    pods.push(pod);
  }
  const outdated = pods.findLast(({ metadata }) => metadata?.labels?.[REVISION] !== labels[REVISION]);
  if (outdated) deleteObject(api, 'pods', outdated);
}

/** A new template reaches only new pods. */
function syncDaemonSet(api: MemoryApi, set: V1DaemonSet): void {
  const spec = set.spec?.template.spec;
  const pods = ownedBy<V1Pod>(api, 'pods', set);
  for (const node of api.all<V1Node>('nodes')) {
    const pod = pods.find((one) => one.spec?.nodeName === node.metadata?.name);
    const welcome = (node.spec?.taints ?? []).every(
      (taint) => taint.key.startsWith('node.kubernetes.io/') || tolerates(spec, taint),
    );
    if (pod && !selectsNode(spec, node)) deleteObject(api, 'pods', pod);
    if (!pod && welcome && selectsNode(spec, node))
      createPod(api, set, { labels: { [REVISION]: revisionOf(set) } }, node.metadata?.name);
  }
}

/** The first pod that ends decides. One that is evicted is replaced. */
function syncJob(api: MemoryApi, job: V1Job): void {
  if (job.status?.conditions) return;
  const [pod] = ownedBy<V1Pod>(api, 'pods', job);
  if (!pod) return createPod(api, job, { labels: { 'job-name': String(job.metadata?.name) } });
  const type = { Succeeded: 'Complete', Failed: 'Failed' }[String(pod.status?.phase)];
  if (type) patchObject(api, 'jobs', job, { status: { conditions: [{ type, status: 'True' }] } });
}

export function syncWorkloads(api: MemoryApi): void {
  for (const deployment of api.all<V1Deployment>('deployments')) syncDeployment(api, deployment);
  for (const set of api.all<V1ReplicaSet>('replicasets')) syncReplicaSet(api, set);
  for (const set of api.all<V1StatefulSet>('statefulsets')) syncStatefulSet(api, set);
  for (const set of api.all<V1DaemonSet>('daemonsets')) syncDaemonSet(api, set);
  for (const job of api.all<V1Job>('jobs')) syncJob(api, job);
}
