/** Runs one call of an activity from a workflow: its retries, its heartbeats and its cancellation. */
import {
  ActivityFailure,
  ApplicationFailure,
  CancelledFailure,
  msOptionalToNumber,
  type ActivityOptions,
} from '@temporalio/common';
import { backoffMs } from '../../domain/lib/backoff.js';
import { runningActivity } from './temporal-activity.js';
import { asPayload, type WorkflowRun } from './temporal-server.js';
import { setTimeout as sleep } from './timers.js';

export interface ActivityCall {
  run: WorkflowRun;
  type: string;
  args: unknown[];
  options: ActivityOptions;
  local: boolean;
  cancelled: AbortSignal;
}

/** Resolves with the activity's result, or rejects with what it threw. */
async function tryOnce(call: ActivityCall, activityId: string, attempt: number): Promise<unknown> {
  const { run, type, args, local, cancelled } = call;
  const poller = await run.nextTask();
  cancelled.throwIfAborted();
  const life = new AbortController();
  const stop = (): void => life.abort(new CancelledFailure('CANCELLED'));
  const workflowExecution = { workflowId: run.options.workflowId, runId: run.runId };
  const context = {
    info: { activityId, activityType: type, attempt, workflowExecution },
    cancellationSignal: life.signal,
    // Only the answer to a heartbeat tells an activity that it is no longer wanted.
    heartbeat(): void {
      if (run.server.up && (cancelled.aborted || !run.isOpen)) stop();
    },
  };
  const stoppers = local ? [poller.signal, cancelled] : [poller.signal];
  const { promise: workerStopped, reject } = Promise.withResolvers<never>();
  const onStop = (): void => {
    stop();
    reject(new Error('the activity was stopped'));
  };
  for (const signal of stoppers) signal.addEventListener('abort', onStop);
  try {
    const work = async (): Promise<unknown> => await poller.activities[type]?.(...asPayload(args));
    return asPayload(await Promise.race([runningActivity.run(context, work), workerStopped]));
  } finally {
    for (const signal of stoppers) signal.removeEventListener('abort', onStop);
  }
}

/** A local activity's failure arrives bare. */
export const activityFailure = ({ type, local }: ActivityCall, cause: Error): Error =>
  local ? cause : new ActivityFailure('Activity task failed', type, undefined, undefined, undefined, cause);

export async function runActivity(call: ActivityCall): Promise<unknown> {
  const { run, cancelled } = call;
  const { initialInterval, maximumInterval, maximumAttempts = Infinity } = call.options.retry ?? {};
  const firstMs = msOptionalToNumber(initialInterval) ?? 1000;
  const activityId = `${++run.activitiesMade}`;
  for (let attempt = 1; ; attempt++) {
    try {
      return await tryOnce(call, activityId, attempt);
    } catch (error) {
      const failure = ApplicationFailure.fromError(error);
      if (failure.nonRetryable || attempt >= maximumAttempts) throw activityFailure(call, failure);
      const waitMs = backoffMs(attempt, firstMs, msOptionalToNumber(maximumInterval) ?? 100 * firstMs);
      await sleep(waitMs, undefined, { signal: cancelled });
    }
  }
}
