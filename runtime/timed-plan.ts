/** Planning a large fleet takes a good part of a second, so those who do it again and again go by what it costs. */
import { MINUTE } from '../domain/lib/time.js';
import { plan, type Plan } from '../domain/fleet/plan.js';

export interface TimedPlan {
  planned: Plan;
  cpuMs: number;
}

export function timedPlan(...inputs: Parameters<typeof plan>): TimedPlan {
  const before = process.threadCpuUsage();
  const planned = plan(...inputs);
  const { user, system } = process.threadCpuUsage(before);
  return { planned, cpuMs: (user + system) / 1000 };
}

const CHEAP_PLAN_MS = 50;
const REUSE_FACTOR = 100;

/** A plan that was not cheap serves later callers too, for `REUSE_FACTOR` times as long as it took, and a minute at most. */
export function planReuser(clock = (): number => performance.now()): (makePlan: () => TimedPlan) => Plan {
  let recent: { planned: Plan; until: number } | undefined;
  return (makePlan) => {
    if (!recent || clock() >= recent.until) {
      const { planned, cpuMs } = makePlan();
      recent = { planned, until: clock() + (cpuMs < CHEAP_PLAN_MS ? 0 : Math.min(MINUTE, cpuMs * REUSE_FACTOR)) };
    }
    return recent.planned;
  };
}
