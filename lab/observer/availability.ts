/** Promise 10, and what promise 2 says of pods that stay: could this loss have been avoided? */
import type { V1Deployment, V1Node, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { SECOND } from '../../domain/lib/time.js';
import { keyOf, ownerKind } from '../machines/world.js';
import { brokenIf, MARGIN_MS, noneAllows } from './steps.js';
import { BALANCER_WAIT_MS, type Allowances } from './values.js';

export const HASH_LABEL = 'pod-template-hash';
const HASH_NOTE = 'gantry.bottlerocket.aws/pod-template-hash';
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const UNBALANCED = 'node.kubernetes.io/exclude-from-external-load-balancers';

export interface Workload {
  namespace: string;
  kind: string;
  name: string;
}

/** A Ready pod that an eviction or a reboot took. */
export interface Loss {
  node: string;
  /** No other node could ever run it, or it follows a drain back onto its node. */
  confined: boolean;
}

/** A workload's last Ready pod is taken. */
export interface LastLoss extends Loss {
  /** Gantry had taken it out of its ReplicaSet, to start a replacement. */
  released: boolean;
  /** A sibling ran without being Ready when it was released, so a replacement may only stand by too. */
  releasedBesideStandby: boolean;
  /** The earlier losses that no Ready pod has made up for. */
  unreplaced: Loss[];
  deployment?: V1Deployment;
  /** The workload has a pod that is not Ready, as a standby or a stuck rollout leaves it. */
  hasUnreadySibling: boolean;
  hasExclusiveVolume: boolean;
  /** By a Service or a PDB, which would lose the pod with the label. */
  selectedByHash: boolean;
}

export const isReleased = ({ metadata }: V1Pod): boolean =>
  metadata?.annotations?.[HASH_NOTE] !== undefined && metadata.labels?.[HASH_LABEL] === undefined;

export const mayGoDown = ({ metadata }: V1Pod): boolean =>
  metadata?.annotations?.['gantry.bottlerocket.aws/may-go-down'] === 'true';

/** None for a pod that serves only its node, that ends by itself, or that nothing would replace. */
export function workloadOf(pod: V1Pod): Workload | undefined {
  const { namespace = '', labels, annotations, generateName, ownerReferences } = pod.metadata ?? {};
  const owner = ownerReferences?.find(({ controller }) => controller);
  const hash = labels?.[HASH_LABEL] ?? annotations?.[HASH_NOTE];
  const set = owner?.name ?? (isReleased(pod) ? generateName?.slice(0, -1) : undefined);
  if (hash && set?.endsWith(`-${hash}`)) return { namespace, kind: 'Deployment', name: set.slice(0, -hash.length - 1) };
  if (!owner || ['DaemonSet', 'Node', 'Job'].includes(owner.kind) || endsByItself(pod)) return undefined;
  return { namespace, kind: owner.kind, name: owner.name };
}

const endsByItself = ({ spec }: V1Pod): boolean => (spec?.restartPolicy ?? 'Always') !== 'Always';

function couldSurge(loss: LastLoss): boolean {
  const { spec, status } = loss.deployment ?? {};
  const { type, rollingUpdate } = spec?.strategy ?? {};
  const surges = type === 'RollingUpdate' && parseFloat(String(rollingUpdate?.maxSurge)) > 0;
  const rollsOut = (status?.updatedReplicas ?? 0) < (status?.replicas ?? 0);
  return (
    surges && !(rollsOut || loss.confined || loss.hasUnreadySibling || loss.hasExclusiveVolume || loss.selectedByHash)
  );
}

/** What would have kept the workload up, if anything. */
export function remedyFor(loss: LastLoss, values: Allowances[]): string | undefined {
  if (!noneAllows(values, ({ protects }) => !protects.availability)) return undefined;
  if (loss.released) return loss.releasedBesideStandby ? undefined : 'waiting for its replacement';
  const allTiedHere = [loss, ...loss.unreplaced].every(({ node, confined }) => confined && node === loss.node);
  if (loss.unreplaced.length > 0) return allTiedHere ? undefined : 'waiting for the pods that were taken before';
  const surges = noneAllows(values, ({ protects }) => !protects.bySurge);
  return surges && couldSurge(loss) ? 'starting its replacement first' : undefined;
}

/** Whether the values and the pod's annotations forbid destroying its work. */
export const isWorkProtected = (pod: V1Pod, values: Allowances[]): boolean =>
  !mayGoDown(pod) &&
  pod.metadata?.annotations?.[SAFE_TO_EVICT] !== 'true' &&
  noneAllows(values, ({ protects }) => !protects.work);

/** For an evicted pod. That of a Job is judged by what becomes of the Job. */
export function workDestroyed(pod: V1Pod, values: Allowances[]): string[] {
  if (pod.status?.phase !== 'Running' || !isWorkProtected(pod, values)) return [];
  const marked = pod.metadata?.annotations?.[SAFE_TO_EVICT] === 'false' && endsByItself(pod);
  return [
    ...brokenIf(!ownerKind(pod) && !isReleased(pod), 10, `${keyOf(pod)} was evicted, and nothing brings it back`),
    ...brokenIf(marked, 10, `${keyOf(pod)} was evicted before its end, though it is marked as not safe to evict`),
  ];
}

/** A released pod slips through a PDB that means "never", since the PDB counts it as one too many. */
export function surgedPastBudget(pod: V1Pod, pdb: V1PodDisruptionBudget): string[] {
  const never = parseFloat(String(pdb.spec?.maxUnavailable)) === 0 || pdb.spec?.minAvailable === '100%';
  return brokenIf(
    never && isReleased(pod),
    2,
    `${keyOf(pod)} was evicted past ${keyOf(pdb)}, which allows no eviction`,
  );
}

/** `left` is how many of the PDB's pods are Ready without those that the reboot takes. */
export function budgetBrokenByReboot(node: string, pdb: V1PodDisruptionBudget, left: number): string[] {
  const { spec, status } = pdb;
  const needed = typeof spec?.minAvailable === 'number' ? spec.minAvailable : (status?.desiredHealthy ?? 0);
  return brokenIf(left < needed, 2, `the reboot of ${node} left ${keyOf(pdb)} with ${left} of ${needed} healthy pods`);
}

/** For a node that a load balancer has had as a target, and that is told to reboot `cordonedMs` after its cordon. */
export function rebootInBalancer({ metadata }: V1Node, cordonedMs: number, values: Allowances[]): string[] {
  const left = metadata?.labels?.[UNBALANCED] !== undefined && cordonedMs >= BALANCER_WAIT_MS - MARGIN_MS;
  const what = `${metadata?.name} was told to reboot before it had been out of the load balancers for ${BALANCER_WAIT_MS / SECOND} s`;
  return brokenIf(!left && noneAllows(values, ({ protects }) => !protects.traffic), 10, what);
}

/** For a pod whose node Gantry does not hold. */
export function leftReleased(pod: V1Pod): string[] {
  const noted = pod.metadata?.annotations?.[HASH_NOTE] !== undefined && !pod.metadata.deletionTimestamp;
  const how = isReleased(pod) ? `without its label ${HASH_LABEL}` : `with the annotation ${HASH_NOTE}`;
  return brokenIf(noted, 10, `${keyOf(pod)} is left ${how}`);
}
