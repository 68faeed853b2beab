/** Whether a rollout met its goal, and if not, how it missed. */
import type { Result } from './rollout.js';

const DOUBTS = ['AwaitingEvidence', 'ReleaseInDoubt'];

export type Verdict =
  // Of a good release.
  | 'finished'
  | 'wrongly halted'
  | 'in doubt for good'
  | 'blocked for good'
  // Of a bad one.
  | 'halted in time'
  | 'halted too late'
  | 'halted before any harm'
  | 'stopped before any harm'
  | 'stopped without a halt'
  | 'not halted'
  | 'never showed';

const WITHOUT_HARM = {
  halted: 'halted before any harm',
  stuck: 'stopped before any harm',
  finished: 'never showed',
} as const;

export function verdictOf({ drawn, end, reports, oldNodes, firstHarmMs }: Result): Verdict {
  if (!drawn.defect) {
    if (end !== 'stuck') return end === 'halted' ? 'wrongly halted' : 'finished';
    return reports.some(({ reason }) => DOUBTS.includes(reason)) ? 'in doubt for good' : 'blocked for good';
  }
  if (firstHarmMs === undefined) return WITHOUT_HARM[end];
  if (end === 'halted') return oldNodes > 0 ? 'halted in time' : 'halted too late';
  return end === 'stuck' ? 'stopped without a halt' : 'not halted';
}

/** A release whose defect did no harm says nothing about the halting of bad ones. */
export const countsAsBad = (result: Result): boolean => result.firstHarmMs !== undefined;

export const missedGoal = (result: Result): boolean =>
  result.errors.length > 0 || !['finished', 'halted in time', 'never showed'].includes(verdictOf(result));
