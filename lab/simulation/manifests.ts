/** The simulated machines and apps as objects of the Kubernetes API. */
import { clock } from '../../domain/lib/time.js';
import { ARCH_LABEL, OPT_IN_LABEL, OPT_IN_VALUE, ZONE_LABEL } from '../../domain/model/names.js';
import { VARIANT } from '../machines/host.js';
import type { Item } from '../memory/api.js';
import { BACKOFF_LIMIT } from './controllers.js';
import type { App, Machine, Owner } from './model.js';
import { labelsOf, podSpec, referenceTo } from './pod-manifest.js';

const HOSTNAME_LABEL = 'kubernetes.io/hostname';

export const nodeLabels = ({ name, type, arch, zone, spot }: Machine): Record<string, string> => ({
  [OPT_IN_LABEL]: OPT_IN_VALUE,
  [HOSTNAME_LABEL]: name,
  [ARCH_LABEL]: arch,
  [ZONE_LABEL]: zone,
  'node.kubernetes.io/instance-type': type,
  'karpenter.sh/capacity-type': spot ? 'spot' : 'on-demand',
});

export function nodeStatus({ conditions, reported: { bootId, version, allocatable } }: Machine): object {
  const { milliCpu, memoryMi, pods, gpus } = allocatable;
  return {
    conditions: [...conditions].map(([type, { status, since }]) => ({
      type,
      status,
      lastTransitionTime: clock(since),
    })),
    nodeInfo: { bootID: bootId, osImage: `Bottlerocket OS ${version} (${VARIANT})` },
    allocatable: { cpu: `${milliCpu}m`, memory: `${memoryMi}Mi`, pods: `${pods}`, 'nvidia.com/gpu': `${gpus}` },
  };
}

const metadataOf = ({ namespace }: App, kind: string, name: string): Item['metadata'] => ({
  name,
  namespace,
  uid: referenceTo(kind, name).uid,
});

function workloadSpec(app: App, replicas: number, labels: Record<string, string>): object {
  const template = { metadata: { labels }, spec: podSpec(app) };
  return { replicas, selector: { matchLabels: labels }, template };
}

export const deploymentObject = (app: App): Item => ({
  metadata: metadataOf(app, 'Deployment', app.name),
  spec: workloadSpec(app, app.replicas, { app: app.name }),
});

export function ownerObject(app: App, { kind, name, replicas, revision, job }: Owner): Item {
  const ownerReferences = app.kind === kind ? undefined : [referenceTo(app.kind, app.name)];
  const metadata = { ...metadataOf(app, kind, name), ownerReferences };
  const labels = kind === 'ReplicaSet' ? labelsOf(app, revision) : { app: app.name };
  if (!job) return { metadata, spec: workloadSpec(app, replicas, labels) };
  const conditions = job.end && [{ type: job.end, status: 'True' }];
  const status = { failed: job.failed, succeeded: Number(job.end === 'Complete'), conditions };
  return { metadata, spec: { backoffLimit: BACKOFF_LIMIT }, status };
}

export const pdbObject = (app: App): Item => ({
  metadata: { ...metadataOf(app, 'PodDisruptionBudget', app.name), generation: 1 },
  spec: { ...app.pdb, selector: { matchLabels: { app: app.name } } },
});

export const serviceObject = (app: App): Item => ({
  metadata: metadataOf(app, 'Service', app.name),
  spec: { type: 'ClusterIP', selector: { app: app.name } },
});

export function volumeObject({ namespace, volumes }: App, podName: string, place: string): Item {
  const key = volumes?.tiedTo === 'zone' ? ZONE_LABEL : HOSTNAME_LABEL;
  const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: 'In', values: [place] }] }];
  return {
    metadata: { name: `pv-${podName}`, uid: `pv-${podName}-${place}` },
    spec: {
      claimRef: { namespace, name: `data-${podName}` },
      accessModes: ['ReadWriteOnce'],
      nodeAffinity: { required: { nodeSelectorTerms } },
    },
  };
}
