/** Which pods leave a node, in which order, and which may be deleted past their PDB. */
import type { Attempt } from '../model/attempt.js';
import { gantryComponent, isFinished, isLive, type PodView } from '../model/cluster.js';
import type { Policy } from '../config/policies.js';
import { matches } from '../lib/selector.js';
import { MINUTE } from '../lib/time.js';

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
 * The pods to evict now: ordinary ones, then critical ones, then Gantry's, with Temporal the very last. A pod that its
 * operator keeps holds up no later wave, since the operator may be waiting for just those pods to leave.
 */
export function nextWave(pods: PodView[], gantryNamespace: string, kept: PodView[] = []): PodView[] {
  const wave = (pod: PodView): number => {
    const component = gantryComponent(pod, gantryNamespace);
    return component ? (component === 'temporal' ? 3 : 2) : Number(pod.critical);
  };
  const first = Math.min(...pods.filter((pod) => !kept.includes(pod)).map(wave));
  return pods.filter((pod) => wave(pod) <= first);
}

export const isStuckTerminating = (pod: PodView, now: number): boolean => now > (pod.deletionAt ?? Infinity) + MINUTE;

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

/** Why the operator's settings forbid evicting this pod, if they do. */
export function protection(
  pod: PodView,
  drain: Policy['drain'],
  gantryNamespace: string,
  now: number,
): 'doNotDisturb' | 'noController' | 'emptyDir' | undefined {
  if (!isLive(pod)) return undefined;
  const selected = drain.doNotDisturbSelector && matches(drain.doNotDisturbSelector, pod.labels);
  if (selected || now < (pod.protectedUntil ?? 0)) return 'doNotDisturb';
  if (!pod.workload && drain.podsWithoutController === 'block') return 'noController';
  // Gantry's own scratch data can always be lost.
  const holdsData = pod.emptyDir && !gantryComponent(pod, gantryNamespace);
  return holdsData && drain.podsWithEmptyDir === 'block' ? 'emptyDir' : undefined;
}
