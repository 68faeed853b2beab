/** How long a rehearsal takes the parts of an update to last, if nothing holds them up. */
import type { Policy } from '../config/policies.js';
import { memoized } from '../lib/memo.js';
import { SECOND } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';

export interface Pace {
  /** From the cordon to the reboot order, from there to the uncordon, and from there to the end. */
  drainMs: number;
  rebootMs: number;
  verifyMs: number;
  /** Measured times include the hooks. */
  hookMs: number;
  /** How many past updates it comes from. */
  samples: number;
}

const GUESS: Pace = { drainMs: 30 * SECOND, rebootMs: 90 * SECOND, verifyMs: 0, hookMs: 30 * SECOND, samples: 0 };

const median = (values: number[]): number | undefined => values.sort((a, b) => a - b)[(values.length - 1) >> 1];

const between = (from: string | undefined, to: string | undefined): number =>
  Date.parse(`${to}`) - Date.parse(`${from}`);

function paceOf(attempts: Attempt[], { rollout }: Policy): Pace {
  const drains = attempts.map(({ since, orderedAt }) => between(since, orderedAt));
  // A drain that waited for a soak says nothing about the others.
  const unwaited = drains.filter((ms) => rollout.canary.nodes === 0 || ms < (rollout.canary.soak || Infinity));
  return {
    drainMs: median(unwaited) ?? GUESS.drainMs,
    rebootMs: median(attempts.map(({ orderedAt, uncordonedAt }) => between(orderedAt, uncordonedAt))) ?? 0,
    verifyMs: median(attempts.map(({ uncordonedAt, ended }) => between(uncordonedAt, ended?.at))) ?? 0,
    hookMs: 0,
    samples: attempts.length,
  };
}

/** Each pool's pace comes from its own past updates, or else from those of the other pools. */
export function pacesFrom(attempts: Attempt[]): (policy: Policy) => Pace {
  const done = attempts.filter(({ uncordonedAt, ended, outcome }) => uncordonedAt && ended && !outcome?.reason);
  return memoized((policy: Policy) => {
    const own = done.filter(({ pool }) => pool === policy.pool);
    return done.length > 0 ? paceOf(own.length > 0 ? own : done, policy) : GUESS;
  });
}

/** How long a pod takes to stop, and how often a step looks again. */
export const tickOf = ({ drainMs }: Pace): number => Math.ceil(Math.min(Math.max(drainMs / 3, 100), 10 * SECOND));
