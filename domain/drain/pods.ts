/** Which pods leave a node, in which order, and which may be deleted past their PDB. */
import type { Attempt } from '../model/attempt.js';
import { gantryComponent, isFinished, isLive, type PodView, type NodeView } from '../model/cluster.js';
import type { Policy } from '../config/policies.js';
import { matches } from '../lib/selector.js';
import { MINUTE, SECOND } from '../lib/time.js';
import { podsOf, type Snapshot } from '../model/snapshot.js';

type EvictOnce = Attempt['evictOnce'];

export function mustLeave(pod: PodView, evictOnce: EvictOnce = {}): boolean {
  if (pod.nodeBound) return false;
  // Nothing runs in it any more; only a finalizer keeps the object.
  if (isFinished(pod) && pod.deletionAt !== undefined) return false;
  const originals = pod.ignoresCordon && pod.workload ? evictOnce[pod.workload] : undefined;
  return originals?.includes(pod.uid) ?? true;
}

/** Adds the workloads among `pods` that can follow a drain back onto the node, or else it would never end. */
export function withReturningPods(evictOnce: EvictOnce, pods: PodView[]): EvictOnce {
  const returning = pods.filter(
    (pod) => pod.ignoresCordon && pod.workload && !pod.nodeBound && !evictOnce[pod.workload],
  );
  if (returning.length === 0) return evictOnce;
  const groups = [...Map.groupBy(returning, (pod) => String(pod.workload))];
  return { ...evictOnce, ...Object.fromEntries(groups.map(([key, group]) => [key, group.map((pod) => pod.uid)])) };
}

/**
 * The pods to evict now: the first of the waves that `waveOf` numbers, then Gantry's own, and Temporal the very last. A pod that
 * its operator keeps holds up no later wave, since the operator may be waiting for just those pods to leave.
 */
export function nextWave(
  pods: PodView[],
  gantryNamespace: string,
  kept: PodView[] = [],
  waveOf = (pod: PodView): number => Number(pod.critical),
): PodView[] {
  const wave = (pod: PodView): number => {
    const component = gantryComponent(pod, gantryNamespace);
    return component ? (component === 'temporal' ? 101 : 100) : waveOf(pod);
  };
  const first = Math.min(...pods.filter((pod) => !kept.includes(pod)).map(wave));
  return pods.filter((pod) => wave(pod) <= first);
}

/**
 * A pod on a node that has been told to reboot reads as Ready until well after it has stopped, even on the new boot.
 * Kubernetes cuts a container's start down to whole seconds.
 */
export const predatesReboot = (pod: PodView, attempt: Attempt | undefined): boolean =>
  attempt?.orderedAt !== undefined && (pod.startedAt ?? pod.createdAt) + SECOND <= Date.parse(attempt.orderedAt);

/** A container caught running does not count: it may have recovered. */
export function isCrashLooping(pod: PodView, minRestarts: number, now: number): boolean {
  if (pod.phase !== 'Running' || pod.ready || !isLive(pod)) return false;
  return (pod.restarts ?? []).some(
    ({ count, state, lastExitAt = 0 }) =>
      count >= minRestarts &&
      (state === 'backoff' || (state === 'terminated' && pod.longRunning && now - lastExitAt < 10 * MINUTE)),
  );
}

export const lastRunMs = ({ restarts = [] }: PodView): number =>
  Math.max(0, ...restarts.map((one) => one.lastRunMs ?? 0));

/** Without a readiness probe, a crashlooper is Ready for a moment after each restart. Returns when it last crashed. */
export function crashBeforeReady(pod: PodView, minRestarts: number, now: number): number | undefined {
  if (!pod.ready || !isLive(pod) || now - pod.readyChangedAt > MINUTE) return undefined;
  const exits = (pod.restarts ?? []).flatMap(({ count, lastExitAt = 0 }) =>
    count >= minRestarts && now - lastExitAt < 10 * MINUTE ? lastExitAt : [],
  );
  return exits.length > 0 ? Math.max(...exits) : undefined;
}

export function mayOverride(pod: PodView, { crashLoopOverride }: Policy['drain'], now: number): boolean {
  const { enabled, minRestarts, namespaces } = crashLoopOverride;
  const inScope = namespaces.length === 0 || namespaces.includes(pod.namespace);
  return enabled && inScope && pod.workload !== undefined && isCrashLooping(pod, minRestarts, now);
}

/** A pod that has restarted this often, and has just done so again, is expected to go on crashing. */
export const RESTARTS_OF_A_LOOP = 3;
/** A pod that runs for this long between crashes can be evicted in that time. */
const LONG_RUN_MS = 10 * SECOND;

/** A crashlooper that is caught running, as it will be in a moment. Otherwise each restart would get its node cordoned. */
export function afterNextCrash(pod: PodView, now: number): PodView {
  if (!pod.restarts || lastRunMs(pod) >= LONG_RUN_MS) return pod;
  const justStarted = pod.ready ? pod : { ...pod, ready: true, readyChangedAt: pod.startedAt ?? 0 };
  if (!crashBeforeReady(justStarted, RESTARTS_OF_A_LOOP, now)) return pod;
  return { ...pod, ready: false, restarts: pod.restarts.map((restarts) => ({ ...restarts, state: 'backoff' })) };
}

/**
 * No server counts evictions against a budget that is only implied. So each attempt leaves enough for the pods on the
 * nodes that got their slots before it, and two drains never spend the same allowance.
 */
export function isAhead(
  { nodes, state: { grants } }: Snapshot,
  { nodeName = '' }: Pick<PodView, 'nodeName'>,
  own: NodeView,
): boolean {
  const node = nodes.get(nodeName);
  const [theirs, ours] = [grants[node?.uid ?? ''], grants[own.uid]];
  if (!theirs || theirs === ours || node?.attempt?.returned || node?.attempt?.outcome) return false;
  // That wait can last for hours, and its drain gives the others a moment to notice its end.
  if (node?.attempt?.stage.is === 'AwaitingPods') return false;
  return !ours || theirs.grantedAt + theirs.id < ours.grantedAt + ours.id;
}

/** Every eviction counts as a failure of the Job. One that is not known may have no retry left. */
function failsItsJob(cluster: Snapshot, { ofJob, workload = '', nodeName }: PodView): boolean {
  if (!ofJob) return false;
  const { retries = 0, retriesPerIndex = 0 } = cluster.jobs.get(workload) ?? {};
  const node = cluster.nodes.get(nodeName ?? '');
  const goesToo = (pod: PodView): boolean =>
    pod.nodeName === nodeName || (node !== undefined && isAhead(cluster, pod, node));
  const evictions = podsOf(cluster, workload).filter((pod) => isLive(pod) && goesToo(pod)).length;
  return retries < evictions || retriesPerIndex <= ofJob.indexFailures;
}

export type Protection = 'doNotDisturb' | 'notSafeToEvict' | 'noRetry' | 'noController' | 'emptyDir';

/** Why the pod's marks or the operator's settings forbid evicting it, if they do. */
export function protection(snapshot: Snapshot, pod: PodView, drain: Policy['drain']): Protection | undefined {
  if (!isLive(pod)) return undefined;
  const { now, namespace } = snapshot;
  const selected = drain.doNotDisturbSelector && matches(drain.doNotDisturbSelector, pod.labels);
  if (selected || now < (pod.protectedUntil ?? 0)) return 'doNotDisturb';
  // Nothing of Gantry's own is lost with its pod.
  if (gantryComponent(pod, namespace)) return undefined;
  const keepsWork = drain.podsWithoutController === 'block' && !pod.mayGoDown && !pod.safeToEvict;
  if (keepsWork && !pod.workload) return 'noController';
  // A pod that has long failed to start would never end, and has done no work.
  const isAtWork = !pod.longRunning && (pod.phase !== 'Pending' || now - pod.createdAt < drain.timeout);
  if (isAtWork && pod.safeToEvict === false && !pod.mayGoDown) return 'notSafeToEvict';
  if (isAtWork && keepsWork && failsItsJob(snapshot, pod)) return 'noRetry';
  return pod.emptyDir && drain.podsWithEmptyDir === 'block' ? 'emptyDir' : undefined;
}
