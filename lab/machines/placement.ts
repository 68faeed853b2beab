/** Where the scheduler lets a pod run. The lab in memory binds pods by it, and the observer asks it what was possible. */
import type {
  V1Node,
  V1NodeSelector,
  V1NodeSelectorTerm,
  V1PersistentVolume,
  V1Pod,
  V1PodSpec,
  V1Taint,
} from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';

export const UNSCHEDULABLE_TAINT = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

const UNITS: Record<string, number> = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };

/** In thousandths, so that sums are exact. */
const quantity = (text = '0'): number =>
  Math.round(parseFloat(text) * (UNITS[text.replace(/^[\d.]+/, '')] ?? 1) * 1000);

export const satisfies = ({ metadata }: V1Node, { matchExpressions, matchFields }: V1NodeSelectorTerm): boolean =>
  matches({ matchExpressions }, metadata?.labels ?? {}) &&
  matches({ matchExpressions: matchFields }, { 'metadata.name': String(metadata?.name) });

const allows = (selector: V1NodeSelector | undefined, node: V1Node): boolean =>
  selector?.nodeSelectorTerms.some((term) => satisfies(node, term)) ?? true;

export const selectsNode = (spec: V1PodSpec | undefined, node: V1Node): boolean =>
  matches({ matchLabels: spec?.nodeSelector }, node.metadata?.labels ?? {}) &&
  allows(spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution, node);

export const tolerates = (spec: V1PodSpec | undefined, taint: V1Taint): boolean =>
  (spec?.tolerations ?? []).some(
    ({ key = taint.key, effect = taint.effect, operator, value }) =>
      key === taint.key && effect === taint.effect && (operator === 'Exists' || value === taint.value),
  );

export const volumesOf = ({ metadata, spec }: V1Pod, all: V1PersistentVolume[]): V1PersistentVolume[] =>
  all.filter(
    ({ spec: { claimRef } = {} }) =>
      claimRef?.namespace === metadata?.namespace &&
      spec?.volumes?.some(({ persistentVolumeClaim: claim }) => claim && claim.claimName === claimRef?.name),
  );

/** Why the pod may not run on the node, however empty that is, in the scheduler's words. */
export function mismatch(pod: V1Pod, node: V1Node, volumes: V1PersistentVolume[]): string | undefined {
  if (node.spec?.unschedulable && !tolerates(pod.spec, UNSCHEDULABLE_TAINT)) return 'node(s) were unschedulable';
  const taint = node.spec?.taints?.find((one) => one.effect !== 'PreferNoSchedule' && !tolerates(pod.spec, one));
  if (taint) return `node(s) had untolerated taint {${taint.key}: ${taint.value ?? ''}}`;
  if (!selectsNode(pod.spec, node)) return "node(s) didn't match Pod's node affinity/selector";
  const reachable = volumesOf(pod, volumes).every(({ spec }) => allows(spec?.nodeAffinity?.required, node));
  return reachable ? undefined : "node(s) didn't match PersistentVolume's node affinity";
}

const hostPorts = ({ spec }: V1Pod): number[] =>
  (spec?.containers ?? []).flatMap(({ ports = [] }) => ports.flatMap(({ hostPort }) => hostPort ?? []));

function requested({ spec }: V1Pod, resource: string): number {
  if (resource === 'pods') return quantity('1');
  return (spec?.containers ?? []).reduce((sum, { resources }) => sum + quantity(resources?.requests?.[resource]), 0);
}

/** The topology keys within which `pod` will not run beside `other`. */
const avoidedBy = (pod: V1Pod, other: V1Pod): string[] =>
  (pod.spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).flatMap(
    ({ labelSelector, namespaces = [pod.metadata?.namespace], topologyKey }) =>
      labelSelector &&
      namespaces.includes(other.metadata?.namespace) &&
      matches(labelSelector, other.metadata?.labels ?? {})
        ? topologyKey
        : [],
  );

/** Why the other pods leave no room on the node. Those that are terminating still take theirs. */
export function crowding(pod: V1Pod, node: V1Node, others: V1Pod[], nodes: V1Node[]): string | undefined {
  const bound = others.filter(({ spec, status }) => spec?.nodeName && !/Succeeded|Failed/.test(status?.phase ?? ''));
  const here = bound.filter(({ spec }) => spec?.nodeName === node.metadata?.name);
  if (hostPorts(pod).some((port) => here.flatMap(hostPorts).includes(port)))
    return "node(s) didn't have free ports for the requested pod ports";
  const wanted = (pod.spec?.containers ?? []).flatMap(({ resources }) => Object.keys(resources?.requests ?? {}));
  const allocatable = node.status?.allocatable;
  const short = ['pods', ...wanted].find(
    (resource) =>
      allocatable &&
      [pod, ...here].reduce((sum, one) => sum + requested(one, resource), 0) > quantity(allocatable[resource]),
  );
  if (short) return short === 'pods' ? 'Too many pods' : `Insufficient ${short}`;
  const isNear = ({ spec }: V1Pod, key: string): boolean => {
    const domain = nodes.find(({ metadata }) => metadata?.name === spec?.nodeName)?.metadata?.labels?.[key];
    return domain !== undefined && domain === node.metadata?.labels?.[key];
  };
  const repelled = bound.some((other) =>
    [...avoidedBy(pod, other), ...avoidedBy(other, pod)].some((key) => isNear(other, key)),
  );
  return repelled ? "node(s) didn't match pod anti-affinity rules" : undefined;
}
