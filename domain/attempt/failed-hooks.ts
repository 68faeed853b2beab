/** The attempts whose afterUncordon hooks have not succeeded. */
import { owesHooks, awaitsRetry } from './owed-hooks.js';
import { lines } from '../lib/text.js';
import type { Attempt } from '../model/attempt.js';
import { openAttempts, nodeOf, type Cluster } from '../model/snapshot.js';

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
