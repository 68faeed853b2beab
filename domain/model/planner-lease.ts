/** Which worker plans. Two planners at once would be safe, since every write is conditional, but they would waste work. */
import { SECOND } from '../lib/time.js';

export const RENEW_EVERY_MS = 5 * SECOND;
export const LEASE_DURATION_MS = 15 * SECOND;
/** How long a planner that cannot reach Temporal keeps the Lease from a worker that can. */
const CUT_OFF_MS = 30 * SECOND;

export interface PlannerLease {
  holder?: string;
  renewedAt?: number;
  /** When a planner last finished a pass, and when Temporal last answered one. */
  plannedAt?: number;
  temporalAt?: number;
  /** Why no pass has finished since. */
  problem?: string;
}

export interface Contender {
  identity: string;
  /** When it became the holder, if it is. */
  heldSince?: number;
  plannedAt?: number;
  /** The end of the rest that follows a pass. */
  restsUntil?: number;
  temporalAt?: number;
  problem?: string;
}

const age = (time: number | undefined, now: number): number => now - (time ?? -Infinity);
const later = (a: number | undefined, b: number | undefined): number | undefined => (age(a, 0) < age(b, 0) ? a : b);

/** The Lease that this worker should write now, if any. A holder that finishes no pass lets the Lease run out. */
export function nextLease(lease: PlannerLease, worker: Contender, now: number): PlannerLease | undefined {
  const next = {
    holder: worker.identity,
    renewedAt: now,
    plannedAt: later(worker.plannedAt, lease.plannedAt),
    temporalAt: later(worker.temporalAt, lease.temporalAt),
    // One failure after a long rest is no stall yet.
    problem:
      (age(worker.restsUntil, now) > RENEW_EVERY_MS ? worker.problem : undefined) ??
      (age(worker.plannedAt, 0) < age(lease.plannedAt, 0) ? undefined : lease.problem),
  };
  if (!lease.holder || age(lease.renewedAt, now) > LEASE_DURATION_MS) return next;
  if (lease.holder !== worker.identity)
    return age(lease.temporalAt, now) > CUT_OFF_MS && age(worker.temporalAt, now) < RENEW_EVERY_MS ? next : undefined;
  // A worker that has restarted in the same pod goes on at once.
  if (worker.heldSince === undefined) return next;
  if (age([worker.plannedAt, worker.restsUntil, worker.heldSince].reduce(later), now) > LEASE_DURATION_MS)
    return undefined;
  const isDue = (['renewedAt', 'plannedAt', 'temporalAt'] as const).some(
    (time) => age(lease[time], next[time] ?? -Infinity) >= RENEW_EVERY_MS,
  );
  return isDue ? next : undefined;
}
