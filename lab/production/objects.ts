/** The objects of a cluster that looks like production, as large as a real API server sends them. */
import { clock } from '../../domain/lib/time.js';
import { OPT_IN_LABEL, OPT_IN_VALUE, TEMPLATE_HASH_LABEL, ZONE_LABEL } from '../../domain/model/names.js';
import { VARIANT } from '../machines/host.js';
import type { Item } from '../memory/api.js';

export const POOLS = ['a', 'b', 'c'];
const [PODS_PER_NODE, DAEMON_SETS, ZONES, APPS_PER_NAMESPACE] = [30, 5, 3, 20];
/** The first Deployment has three replicas for each node, and the others have these in turn. */
const SIZES = [1, 2, 3, 3, 5, 10, 20, 50, 200];
const HASH = '5d8f7c9b64';

export interface Workload {
  kind: 'Deployment' | 'DaemonSet';
  name: string;
  namespace: string;
  replicas: number;
  /** Its PDB's, if it has one. */
  maxUnavailable?: number;
}

export function workloadsFor(nodes: number): Workload[] {
  const all = Array.from({ length: DAEMON_SETS }, (_, number): Workload => {
    return { kind: 'DaemonSet', name: `daemon-${number}`, namespace: 'kube-system', replicas: nodes };
  });
  for (let number = 0, left = nodes * (PODS_PER_NODE - DAEMON_SETS); left > 0; number++) {
    const replicas = Math.min(left, number ? Number(SIZES[number % SIZES.length]) : 3 * nodes);
    const [name, namespace] = [`app-${number}`, `team-${Math.floor(number / APPS_PER_NAMESPACE)}`];
    const maxUnavailable = number % 2 ? undefined : Math.ceil(replicas / 10);
    all.push({ kind: 'Deployment', name, namespace, replicas, maxUnavailable });
    left -= replicas;
  }
  return all;
}

const fieldsOf = (count: number): object =>
  Object.fromEntries(Array.from({ length: count }, (_, number) => [`f:field${number}`, { '.': {} }]));
const MANAGED_FIELDS = ['kube-controller-manager', 'kubelet'].map((manager) => ({ manager, fieldsV1: fieldsOf(45) }));
const CONTAINERS = [
  {
    name: 'app',
    image: 'registry.invalid/app:1.0.0',
    env: Array.from({ length: 20 }, (_, number) => ({ name: `SETTING_${number}`, value: 'x'.repeat(30) })),
    resources: { requests: { cpu: '200m', memory: '512Mi' } },
  },
];
const IMAGES = Array.from({ length: 25 }, (_, number) => ({ names: [`image-${number}@sha256:${'0'.repeat(64)}`] }));

export const nodeObject = (name: string, number: number, now: number): Item => ({
  metadata: {
    name,
    uid: crypto.randomUUID(),
    creationTimestamp: clock(now),
    labels: {
      'kubernetes.io/hostname': name,
      [OPT_IN_LABEL]: OPT_IN_VALUE,
      [ZONE_LABEL]: `zone-${Math.floor(number / POOLS.length) % ZONES}`,
      pool: POOLS[number % POOLS.length],
    },
  },
  spec: {},
});

export const nodeStatus = (version: string, bootID: string, now: number): object => ({
  allocatable: { cpu: '16', memory: '64Gi', pods: '110' },
  conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: clock(now) }],
  nodeInfo: { bootID, osImage: `Bottlerocket OS ${version} (${VARIANT})` },
  images: IMAGES,
});

export function controllerObjects({ name, namespace, replicas }: Workload): [string, Item][] {
  const ownerReferences = [{ kind: 'Deployment', name, controller: true }];
  const set = { name: `${name}-${HASH}`, namespace, uid: `set-${name}`, ownerReferences };
  return [
    ['deployments', { metadata: { name, namespace, uid: name }, spec: { replicas } }],
    ['replicasets', { metadata: set, spec: { replicas } }],
    ['services', { metadata: { name, namespace, uid: `service-${name}` }, spec: { selector: { app: name } } }],
  ];
}

export function pdbObject(workload: Workload, currentHealthy: number, changedAt: number): Item {
  const { name, namespace, replicas, maxUnavailable = 0 } = workload;
  const desiredHealthy = replicas - maxUnavailable;
  const disruptionsAllowed = Math.max(0, currentHealthy - desiredHealthy);
  const conditions = [{ type: 'DisruptionAllowed', lastTransitionTime: clock(changedAt) }];
  return {
    metadata: { name, namespace, uid: `pdb-${name}` },
    spec: { selector: { matchLabels: { app: name } }, maxUnavailable },
    status: { currentHealthy, desiredHealthy, disruptionsAllowed, expectedPods: replicas, conditions },
  };
}

export function podObject({ kind, name, namespace }: Workload, serial: number, nodeName: string, now: number): Item {
  const owner = kind === 'DaemonSet' ? { kind, name } : { kind: 'ReplicaSet', name: `${name}-${HASH}` };
  const revision = kind === 'DaemonSet' ? 'controller-revision-hash' : TEMPLATE_HASH_LABEL;
  return {
    metadata: {
      name: `${owner.name}-${serial}`,
      generateName: `${owner.name}-`,
      namespace,
      uid: crypto.randomUUID(),
      creationTimestamp: clock(now),
      labels: { app: name, [revision]: HASH, 'app.kubernetes.io/name': name, 'app.kubernetes.io/part-of': namespace },
      ownerReferences: [{ apiVersion: 'apps/v1', controller: true, ...owner }],
      managedFields: MANAGED_FIELDS,
    },
    spec: { nodeName, containers: CONTAINERS },
    status: { phase: 'Pending' },
  };
}

export const podStatus = (ready: boolean, now: number): object => ({
  phase: 'Running',
  conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: clock(now) }],
  containerStatuses: [{ name: 'app', restartCount: 0, state: { running: { startedAt: clock(now) } } }],
});
