/** Whether a drain could finish, judged without touching the node. */
import { isHeld } from '../attempt/next.js';
import { isImpossible, isLive, qualified, type PdbView, type NodeView, type PodView } from '../model/cluster.js';
import type { Policy } from '../config/policies.js';
import {
  shadowIn,
  pdbsFor,
  heldNodes,
  isInService,
  podsOf,
  podsOn,
  unscheduledUnder,
  type Snapshot,
} from '../model/snapshot.js';
import { SECOND } from '../lib/time.js';
import { readyCount } from './workloads.js';
import type { Blocker } from './blockers.js';
import { obstructionOf, type Obstruction } from './obstruction.js';
import {
  crashBeforeReady,
  isCrashLooping,
  isStuckTerminating,
  lastRunMs,
  mayOverride,
  mustLeave,
  protection,
} from './pods.js';

export interface Forecast {
  blockers: Blocker[];
  /** What is made of those that are worth a report, and of the evictions that a dry run has seen refused. */
  obstruction?: Obstruction;
  /** How many evictions the drain takes from each PDB. */
  spends: Map<PdbView, number>;
}

export const isClear = ({ blockers, obstruction }: Forecast): boolean => blockers.length === 0 && !obstruction;

/** The API server's own rule. */
export function evictsFreely(pod: PodView, pdb: PdbView): boolean {
  if (!isLive(pod) || pod.phase === 'Pending') return true;
  return !pod.ready && (pdb.alwaysAllowUnhealthy || (pdb.healthy >= pdb.required && pdb.required > 0));
}

/** A pod that has restarted this often, and has just done so again, is expected to go on crashing. */
const RESTARTS_OF_A_LOOP = 3;

/** A pod that runs for this long between crashes can be evicted in that time. */
const LONG_RUN_MS = 10 * SECOND;

/** A crashlooper that is caught running, as it will be in a moment. Otherwise each restart would get its node cordoned. */
function afterNextCrash(pod: PodView, now: number): PodView {
  const justStarted = pod.ready ? pod : { ...pod, ready: true, readyChangedAt: pod.startedAt ?? 0 };
  if (!pod.restarts || lastRunMs(pod) >= LONG_RUN_MS || !crashBeforeReady(justStarted, RESTARTS_OF_A_LOOP, now))
    return pod;
  return { ...pod, ready: false, restarts: pod.restarts?.map((restarts) => ({ ...restarts, state: 'backoff' })) };
}

/** A PDB shuts whenever one of its pods is replaced. That is not worth a report until it has lasted this long. */
export const reportBlockedAfterMs = ({ drain }: Policy): number => Math.min(30 * SECOND, drain.timeout / 10);

export function pdbBlocker(snapshot: Snapshot, { drain }: Policy, pod: PodView, pdb: PdbView): Blocker {
  const crashLooping = isCrashLooping(pod, 1, snapshot.now) && !mayOverride(pod, drain, snapshot.now);
  return { pod, cause: 'pdb', pdb, crashLooping, unscheduled: unscheduledUnder(snapshot, pdb) };
}

/** A PDB that shut a moment ago, and can be expected to open by itself. */
export function isPassing(blocker: Blocker, policy: Policy, snapshot: Snapshot): boolean {
  if (blocker.cause !== 'pdb') return false;
  const { now } = snapshot;
  const { pod, pdb } = blocker;
  return (
    now - (pdb.shutSince ?? -Infinity) < reportBlockedAfterMs(policy) &&
    !isImpossible(pdb) &&
    ![pod, ...podsOf(snapshot, pod.workload ?? '')].some((replica) =>
      isCrashLooping(afterNextCrash(replica, now), 1, now),
    )
  );
}

/** Per PDB, the healthy pods that updates in flight have displaced and are waiting to see back. */
function owedByUpdates(snapshot: Snapshot): Map<PdbView, number> {
  const before = new Map<string, number>();
  for (const { attempt } of heldNodes(snapshot)) {
    for (const { key, ready, daemon } of attempt?.before.workloads ?? []) {
      if (!daemon) before.set(key, Math.max(ready, before.get(key) ?? 0));
    }
  }
  const owed = new Map<PdbView, number>();
  for (const [key, ready] of before) {
    const [sample] = podsOf(snapshot, key);
    const missing = Math.max(0, ready - readyCount(snapshot, key));
    for (const pdb of sample ? pdbsFor(snapshot, sample) : []) owed.set(pdb, (owed.get(pdb) ?? 0) + missing);
  }
  return owed;
}

/** Does the fleet-wide sums once, and returns the check for a single node. */
export function drainForecaster(snapshot: Snapshot): (node: NodeView) => Forecast {
  const { now } = snapshot;
  const owed = owedByUpdates(snapshot);
  const usableNodes = snapshot.nodes.all().filter((node) => isHeld(node) || isInService(node)).length;

  const crashLoopers = new Map<string, number>();
  /** The PDB without the health that it is lent by replicas of `pod` that are between crashes. */
  const steady = (pdb: PdbView, { workload = '' }: PodView): PdbView => {
    const loops = (replica: PodView): boolean => isCrashLooping(afterNextCrash(replica, now), RESTARTS_OF_A_LOOP, now);
    const count = crashLoopers.get(workload) ?? podsOf(snapshot, workload).filter(loops).length;
    crashLoopers.set(workload, count);
    const healthy = Math.max(0, pdb.expected - count);
    if (count === 0 || healthy >= pdb.healthy) return pdb;
    return { ...pdb, healthy, allowed: Math.min(pdb.allowed, Math.max(0, healthy - pdb.required)) };
  };

  const allowance = (pdb: PdbView, pods: PodView[]): number => {
    if (pdb.syncError) return 0;
    if (!owed.has(pdb) || pdb.expected === 0) return Math.min(...pods.map((pod) => steady(pdb, pod).allowed));
    // A PDB's status trails its pods, so while an update moves them, count the pods too.
    const workloads = new Set(pods.flatMap((pod) => pod.workload ?? []));
    const counted = [...workloads].reduce((sum, key) => sum + readyCount(snapshot, key), 0);
    const healthy = Math.max(pdb.healthy, counted) + (owed.get(pdb) ?? 0);
    return Math.max(pdb.allowed, Math.min(healthy, pdb.expected) - pdb.required);
  };

  return (node) => {
    const policy = snapshot.policyFor(node);
    const blockers: Blocker[] = [];
    const spenders = new Map<PdbView, PodView[]>();
    for (const seen of podsOn(snapshot, node.name)) {
      if (!mustLeave(seen)) continue;
      const pod = afterNextCrash(seen, now);
      const cause = protection(pod, policy.drain, snapshot.namespace, now);
      const pdbs = isLive(pod) && pod.phase !== 'Pending' ? pdbsFor(snapshot, pod) : [];
      const [pdb] = pdbs;
      if (cause) blockers.push({ pod, cause });
      else if (isStuckTerminating(pod, now)) blockers.push({ pod, cause: 'terminating' });
      else if (pdbs.length > 1) blockers.push({ pod, cause: 'twoPdbs', pdbs });
      else if (pdb && !evictsFreely(pod, steady(pdb, pod)) && !mayOverride(pod, policy.drain, now)) {
        spenders.set(pdb, [...(spenders.get(pdb) ?? []), pod]);
      }
    }
    const spends = new Map<PdbView, number>();
    for (const [pdb, pods] of spenders) {
      spends.set(pdb, pods.length);
      // A replacement that turns Ready pays the PDB back, so one eviction at a time is enough for those.
      const unreplaced = pods.filter((pod) => !pod.workload || (usableNodes < 2 && !pod.ignoresCordon)).length;
      if (allowance(pdb, pods) < Math.max(1, unreplaced)) {
        blockers.push(...pods.map((pod) => pdbBlocker(snapshot, policy, pod, steady(pdb, pod))));
      }
    }
    const { status = {} } = shadowIn(snapshot, node) ?? {};
    // The node keeps its own clock too, since a PDB may open and shut between two passes for ever.
    const overdue = now - Date.parse(status.budgetWaitSince ?? '') >= reportBlockedAfterMs(policy);
    const lasting = blockers.filter((blocker) => overdue || !isPassing(blocker, policy, snapshot));
    return { blockers, obstruction: obstructionOf(lasting, status, policy.drain), spends };
  };
}

export const impossiblePdbs = (pdbs: PdbView[]): string[] => pdbs.filter(isImpossible).map(qualified);
