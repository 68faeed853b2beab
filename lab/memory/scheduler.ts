/** Binds pods by selectors, node affinity and taints. Every node has room, and the emptiest one wins a tie. */
import type { V1Node, V1NodeSelectorTerm, V1Pod, V1PodSpec, V1Taint } from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';
import { isReady } from '../machines/world.js';
import type { KubeApiserver } from './kube-apiserver.js';
import { isActive, patchObject } from './objects.js';

const satisfies = ({ metadata }: V1Node, { matchExpressions }: V1NodeSelectorTerm): boolean =>
  matches({ matchExpressions }, metadata?.labels ?? {});

export function selectsNode(spec: V1PodSpec | undefined, node: V1Node): boolean {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return (
    matches({ matchLabels: spec?.nodeSelector }, node.metadata?.labels ?? {}) &&
    (required?.nodeSelectorTerms.some((term) => satisfies(node, term)) ?? true)
  );
}

export const tolerates = (spec: V1PodSpec | undefined, taint: V1Taint): boolean =>
  taint.effect === 'PreferNoSchedule' ||
  (spec?.tolerations ?? []).some(
    ({ key = taint.key, effect = taint.effect, operator, value }) =>
      key === taint.key && effect === taint.effect && (operator === 'Exists' || value === taint.value),
  );

export const UNSCHEDULABLE_TAINT = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

function fits({ spec }: V1Pod, node: V1Node): boolean {
  const taints = [...(node.spec?.taints ?? []), ...(node.spec?.unschedulable ? [UNSCHEDULABLE_TAINT] : [])];
  return isReady(node) && selectsNode(spec, node) && taints.every((taint) => tolerates(spec, taint));
}

function score(api: KubeApiserver, { spec }: V1Pod, node: V1Node): number {
  const preferred = spec?.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const liking = preferred.reduce((sum, { weight, preference }) => sum + (satisfies(node, preference) ? weight : 0), 0);
  return liking * 1000 - api.all<V1Pod>('pods').filter((pod) => pod.spec?.nodeName === node.metadata?.name).length;
}

export function schedule(api: KubeApiserver): void {
  const nodes = api.all<V1Node>('nodes');
  for (const pod of api.all<V1Pod>('pods').filter((one) => !one.spec?.nodeName && isActive(one))) {
    const [best] = nodes.filter((node) => fits(pod, node)).sort((a, b) => score(api, pod, b) - score(api, pod, a));
    const message = `0/${nodes.length} nodes are available.`;
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
    if (best) api.bind(pod, String(best.metadata?.name));
    else patchObject(api, 'pods', pod, { status: { conditions } });
  }
}
