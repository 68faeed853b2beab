/** Gives up on silent nodes, and keeps the taints that follow from a node's state. It evicts no pod from a node that is down. */
import type { V1Lease, V1Node, V1Pod } from '@kubernetes/client-node';
import { sameJson } from '../../domain/lib/json.js';
import { UNSCHEDULABLE_TAINT } from '../machines/placement.js';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import { millisOf, patchObject } from './objects.js';

const NOT_READY_TAINT = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };

export function taintNodes(api: MemoryApi): void {
  for (const node of api.all<V1Node>('nodes')) {
    const { taints: before = [], unschedulable } = node.spec ?? {};
    const taints = [
      ...before.filter(({ key }) => key !== UNSCHEDULABLE_TAINT.key && key !== NOT_READY_TAINT.key),
      ...(unschedulable ? [UNSCHEDULABLE_TAINT] : []),
      ...(isReady(node) ? [] : [NOT_READY_TAINT]),
    ];
    if (!sameJson(taints, before)) patchObject(api, 'nodes', node, { spec: { taints: taints[0] ? taints : null } });
  }
}

export function markSilentNodes(api: MemoryApi, graceMs: number): void {
  for (const node of api.all<V1Node>('nodes').filter(isReady)) {
    const name = node.metadata?.name;
    const lease = api.find<V1Lease>({ plural: 'leases', namespace: 'kube-node-lease', name });
    const heard = [
      node.metadata?.creationTimestamp,
      node.status?.conditions?.[0]?.lastHeartbeatTime,
      lease?.spec?.renewTime,
    ];
    if (Date.now() - Math.max(...heard.map(millisOf)) <= graceMs) continue;
    const notReady = (status: string): object => ({
      status: { conditions: [{ type: 'Ready', status, lastTransitionTime: new Date() }] },
    });
    patchObject(api, 'nodes', node, notReady('Unknown'));
    for (const pod of api.all<V1Pod>('pods'))
      if (pod.spec?.nodeName === name && isReady(pod)) patchObject(api, 'pods', pod, notReady('False'));
  }
}
