/** How the workflows call activities and keep time. */
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  isCancellation,
  proxyActivities,
  proxyLocalActivities,
  sleep,
} from '@temporalio/workflow';
import type { Duration } from '@temporalio/common';
import type { Activities } from '../activities/index.js';
import { HEARTBEAT } from '../domain/model/messages.js';

/**
 * Activities with a label for the web UI. Each is idempotent and retried without limit, and ends an attempt by failing
 * for good. All of them heartbeat, so the heartbeat timeout is what notices a dead worker.
 */
export const step = (summary: string, longestWait: Duration = '4s'): Activities =>
  proxyActivities<Activities>({
    summary,
    startToCloseTimeout: '30d',
    heartbeatTimeout: HEARTBEAT.timeoutMs,
    retry: { initialInterval: '500ms', maximumInterval: longestWait },
  });

/** For steps that never wait. They run inside the workflow task, which saves a round trip while a slot is held. */
export const quickStep = (summary: string): Pick<Activities, 'nextStep' | 'cordon' | 'uncordon'> =>
  proxyLocalActivities<Activities>({
    summary,
    startToCloseTimeout: '1m',
    retry: { initialInterval: '500ms', maximumInterval: '10s' },
    // Later retries wait on a timer, so that an outage of Kubernetes does not keep the workflow from answering.
    localRetryThreshold: '1s',
  });

/** An activity's failure arrives wrapped in an ActivityFailure, but a local activity's arrives bare. */
export const isSetback = (error: unknown): boolean =>
  (error instanceof ActivityFailure ? error.cause : error) instanceof ApplicationFailure;

/** Runs `work` until `interruption` resolves, and says whether it finished. The loser is cancelled. */
export async function finishesBefore(
  interruption: () => Promise<unknown>,
  work: () => Promise<unknown>,
): Promise<boolean> {
  const scope = new CancellationScope();
  const quietly = (error: unknown): void => {
    if (!isCancellation(error) && !isSetback(error)) throw error;
  };
  try {
    return await scope.run(() => {
      const rivals = [work().then(() => true), interruption().then(() => false)];
      for (const rival of rivals) rival.catch(quietly);
      return Promise.race(rivals);
    });
  } finally {
    scope.cancel();
  }
}

/** A durable timer. Deadlines are kept in Kubernetes, so a workflow that takes over from a lost one keeps them. */
export const deadline = (at: number, summary: string) => (): Promise<void> =>
  sleep(Math.max(1, at - Date.now()), { summary });
