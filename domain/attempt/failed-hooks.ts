/** What an afterUncordon hook that has not succeeded means for the rest of its pool. */
import { hasFailedHook } from './next.js';
import { owesHooks, awaitsRetry } from './owed-hooks.js';
import type { Policy } from '../config/policies.js';
import { lines } from '../lib/text.js';
import type { Attempt } from '../model/attempt.js';
import type { Obstacle } from '../model/reasons.js';
import { heldNodes, openAttempts, nodeOf, type Snapshot, type Cluster } from '../model/snapshot.js';

export const describeFailedHook = ({ node: { name }, afterUncordon, outcome, ended }: Attempt): string =>
  lines(
    afterUncordon?.failed,
    outcome?.reason && !ended?.nodeDeleted && `Before that: ${outcome.message.split('\n')[0]}`,
    `No other node in the pool of ${name} starts until the hook has succeeded.`,
    `Next: fix the cause and run gantry retry ${name}, or go on without the hook with gantry release ${name}`,
  );

/** The attempts whose node has been deleted, and that are not finished. */
export const departures = (cluster: Cluster): Attempt[] =>
  openAttempts(cluster).filter((attempt) => !nodeOf(cluster, attempt) && owesHooks(attempt.afterUncordon));

/** Those whose hook waits for a person. */
export const failedDepartures = (cluster: Cluster): Attempt[] =>
  departures(cluster).filter(({ afterUncordon }) => awaitsRetry(afterUncordon));

export function owedHookObstacle(snapshot: Snapshot, { pool }: Policy): Obstacle | undefined {
  const failed = heldNodes(snapshot).find(
    (node) => hasFailedHook(node.attempt) && snapshot.policyFor(node).pool === pool,
  );
  if (failed) {
    const message = `The pool ${pool} is held back, because an afterUncordon hook has failed for ${failed.name}.\nNext: gantry explain ${failed.name}`;
    return { reason: 'AwaitingPool', message };
  }
  const departure = departures(snapshot).find((one) => one.pool === pool);
  if (!departure) return undefined;
  const deleted = `${departure.node.name} was deleted during its update`;
  // No node is left to ask for a person, so those that wait do.
  return awaitsRetry(departure.afterUncordon)
    ? { reason: 'HookFailed', message: lines(`${deleted}.`, describeFailedHook(departure)) }
    : { reason: 'AwaitingPool', message: `${deleted}, and the pool ${pool} waits for its afterUncordon hooks.` };
}
