/** Planning a large fleet takes a good part of a second, so those who do it again and again go by what it costs. */
import { policiesOf } from '../domain/config/policies.js';
import { planInSlices, type Plan } from '../domain/fleet/plan.js';
import { MINUTE, SECOND } from '../domain/lib/time.js';
import type { Gates, Snapshot } from '../domain/model/snapshot.js';
import { inTurns } from '../kube/in-turns.js';

export interface TimedPlan {
  planned: Plan;
  cpuMs: number;
}

/**
 * Keeps what a plan looks up more than once as it is now, since the cache moves on between its slices. Pods are too
 * many to copy. Their watch is never in step with the others anyway, so no rule depends on that.
 */
export function frozen(snapshot: Snapshot): Snapshot {
  const { nodes, shadows, attempts, pdbs } = snapshot;
  const copies = { nodes: nodes.copy(), shadows: shadows.copy(), attempts: attempts.copy(), pdbs: pdbs.copy() };
  return { ...snapshot, ...copies, ...policiesOf({ current: snapshot.fleetPolicy() }) };
}

/** For a `frozen` snapshot. */
export async function timedPlan(observed: Snapshot, gates: Gates): Promise<TimedPlan> {
  const { result, cpuMs } = await inTurns(planInSlices(observed, gates));
  return { planned: result[0], cpuMs };
}

/** A plan that takes no longer is not worth putting off. */
const CHEAP_PLAN_MS = 20;
/** Well below the 45 s after which a planner counts as stopped. */
const LONGEST_REST_MS = 20 * SECOND;

/**
 * How long the planner rests after a plan: after news that may free a slot or that a person waits for, after any other
 * change, and with no change at all. So a large fleet in which only pods come and go costs little.
 */
export function restAfter(cpuMs: number): Record<'urgent' | 'changed' | 'unchanged', number> {
  const excessMs = Math.max(0, cpuMs - CHEAP_PLAN_MS);
  const changed = Math.min(LONGEST_REST_MS, Math.max(10, 15 * cpuMs, 200 * excessMs));
  const urgent = Math.min(5 * SECOND, Math.max(10, 15 * excessMs));
  return { urgent, changed, unchanged: Math.min(LONGEST_REST_MS, 2 * changed + SECOND / 2) };
}

/** A plan that was not cheap serves later callers too, for a minute at most. Those who come while it is made share it. */
export function planReuser(
  clock = (): number => performance.now(),
): (makePlan: () => Promise<TimedPlan>) => Promise<Plan> {
  let recent: { timed: Promise<TimedPlan>; until: number } | undefined;
  return async (makePlan) => {
    if (recent && clock() < recent.until) return (await recent.timed).planned;
    const own = (recent = { timed: makePlan(), until: clock() + MINUTE });
    const { planned, cpuMs } = await own.timed.finally(() => (own.until = 0));
    own.until = clock() + Math.min(MINUTE, 200 * (cpuMs - CHEAP_PLAN_MS));
    return planned;
  };
}
