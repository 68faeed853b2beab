/** Stands in for `@temporalio/activity`. */
import { AsyncLocalStorage } from 'node:async_hooks';

export interface ActivityContext {
  info: {
    activityId: string;
    activityType: string;
    attempt: number;
    workflowExecution: { workflowId: string; runId: string };
  };
  cancellationSignal: AbortSignal;
  heartbeat(): void;
}

export const runningActivity = new AsyncLocalStorage<ActivityContext>();

export const Context = {
  current(): ActivityContext {
    const context = runningActivity.getStore();
    if (!context) throw new Error('Activity context not initialized');
    return context;
  },
};
