/** A simulated pod as an object of the Kubernetes API. */
import type { V1OwnerReference } from '@kubernetes/client-node';
import { clock, SECOND } from '../../domain/lib/time.js';
import { TEMPLATE_HASH_LABEL } from '../../domain/model/names.js';
import type { Item } from '../memory/api.js';
import { hasEnded, type App, type Exit, type Pod } from './model.js';

const EXIT_CODES = { Completed: 0, Error: 1, OOMKilled: 137, Unknown: 255 };

export const referenceTo = (kind: string, name: string): V1OwnerReference => ({
  apiVersion: kind.endsWith('Job') ? 'batch/v1' : 'apps/v1',
  kind,
  name,
  uid: `${kind}-${name}`,
  controller: true,
});

export function labelsOf({ name, kind }: App, revision: number): Record<string, string> {
  const key = kind === 'Deployment' ? TEMPLATE_HASH_LABEL : 'controller-revision-hash';
  return kind === 'CronJob' ? { app: name } : { app: name, [key]: `r${revision}` };
}

const graceSeconds = ({ stopMs }: App): number => Math.max(30, (2 * stopMs) / SECOND);

export function podSpec(app: App, pod?: Pod): object {
  const { milliCpu, memoryMi, gpus } = app.requests;
  const requests = { cpu: `${milliCpu}m`, memory: `${memoryMi}Mi`, ...(gpus > 0 && { 'nvidia.com/gpu': `${gpus}` }) };
  const readinessProbe = app.probed ? { httpGet: { port: 8080 } } : undefined;
  return {
    nodeName: pod?.machine?.name,
    containers: [{ name: 'app', image: `${app.name}:${pod?.revision ?? 1}`, resources: { requests }, readinessProbe }],
    restartPolicy: app.kind === 'CronJob' ? 'Never' : 'Always',
    terminationGracePeriodSeconds: graceSeconds(app),
    priority: app.critical ? 2_000_000_000 : 0,
    priorityClassName: app.critical ? 'system-cluster-critical' : undefined,
    tolerations: app.kind === 'DaemonSet' ? [{ operator: 'Exists' }] : undefined,
    volumes: pod && app.volumes && [{ name: 'data', persistentVolumeClaim: { claimName: `data-${pod.name}` } }],
  };
}

const terminated = ({ startedAt, finishedAt, reason }: Exit): object => ({
  terminated: { reason, exitCode: EXIT_CODES[reason], startedAt: clock(startedAt), finishedAt: clock(finishedAt) },
});

function containerStatus(pod: Pod): object {
  const { waiting, startAt, lastExit, restarts: restartCount, ready, endedAt = 0 } = pod;
  if (hasEnded(pod)) {
    const exit =
      pod.reason || !lastExit ? ({ startedAt: startAt, finishedAt: endedAt, reason: 'Error' } as const) : lastExit;
    return { name: 'app', ready, restartCount, state: terminated(exit), lastState: {} };
  }
  const state = waiting ? { waiting: { reason: waiting } } : { running: { startedAt: clock(startAt) } };
  return { name: 'app', ready, restartCount, state, lastState: lastExit ? terminated(lastExit) : {} };
}

function podStatus(pod: Pod): object {
  const { phase, reason, boundAt, ready, readyChangedAt } = pod;
  if (boundAt === undefined) {
    const condition = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'no node fits' };
    return { phase, conditions: [{ ...condition, lastTransitionTime: clock(pod.createdAt) }] };
  }
  const startTime = clock(boundAt);
  // A pod that the kubelet never admitted has neither conditions nor containers.
  if (reason && reason !== 'Evicted') return { phase, reason, startTime };
  const conditions = [
    { type: 'PodScheduled', status: 'True', lastTransitionTime: startTime },
    { type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: clock(Math.max(boundAt, readyChangedAt)) },
  ];
  return { phase, reason, startTime, conditions, containerStatuses: [containerStatus(pod)] };
}

/** The labels and annotations of `stored` stay, since Gantry may have changed them. */
export function podObject(pod: Pod, uid: string, stored?: Item): Item {
  const { name, app, owner, deletedAt } = pod;
  const metadata: Item['metadata'] = stored
    ? { ...stored.metadata }
    : {
        ...{ name, namespace: app.namespace, uid, generateName: `${owner.name}-` },
        ...{ labels: labelsOf(app, pod.revision), creationTimestamp: clock(pod.createdAt) },
      };
  metadata.ownerReferences = pod.detached ? undefined : [referenceTo(owner.kind, owner.name)];
  if (deletedAt !== undefined) {
    metadata.deletionTimestamp ??= clock(deletedAt + graceSeconds(app) * SECOND);
    metadata.deletionGracePeriodSeconds ??= graceSeconds(app);
  }
  return { metadata, spec: podSpec(app, pod), status: podStatus(pod) };
}
