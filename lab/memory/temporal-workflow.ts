/** Stands in for `@temporalio/workflow`, as far as Gantry's workflows use it. */
import {
  ActivityFailure,
  CancelledFailure,
  msToNumber,
  type ActivityOptions,
  type Duration,
  type SearchAttributePair,
} from '@temporalio/common';
import { activityFailure, runActivity } from './temporal-activity-runner.js';
import { ContinueAsNew, runningWorkflow, type Functions, type WorkflowRun } from './temporal-server.js';
import { setTimeout as wait } from './timers.js';

export { ActivityFailure, ApplicationFailure } from '@temporalio/common';

function current(): { run: WorkflowRun; cancelled: AbortSignal } {
  const store = runningWorkflow.getStore();
  if (!store) throw new Error('this may only be called from a workflow');
  return store;
}

/** Hands the result to the workflow with its next task. A cancellation does not wait for the work to stop. */
async function cancellable<T>(work: () => Promise<T>, wrap = (cause: Error) => cause): Promise<T> {
  const { run, cancelled } = current();
  cancelled.throwIfAborted();
  const { promise: interrupted, reject } = Promise.withResolvers<never>();
  const onCancel = (): void => reject(wrap(cancelled.reason as Error));
  cancelled.addEventListener('abort', onCancel);
  try {
    return await Promise.race([interrupted, work()]);
  } finally {
    cancelled.removeEventListener('abort', onCancel);
    await run.nextTask();
  }
}

export class CancellationScope {
  private readonly controller = new AbortController();

  static nonCancellable<T>(work: () => Promise<T>): Promise<T> {
    return runningWorkflow.run({ ...current(), cancelled: new AbortController().signal }, work);
  }

  run<T>(work: () => Promise<T>): Promise<T> {
    const { run, cancelled: outer } = current();
    if (outer.aborted) this.cancel();
    outer.addEventListener('abort', () => this.cancel(), { signal: this.controller.signal });
    return runningWorkflow.run({ run, cancelled: this.controller.signal }, work);
  }

  cancel(): void {
    this.controller.abort(new CancelledFailure('Cancellation scope cancelled'));
  }
}

export const isCancellation = (error: unknown): boolean =>
  (error instanceof ActivityFailure ? error.cause : error) instanceof CancelledFailure;

const activityProxy =
  (local: boolean) =>
  (options: ActivityOptions): Functions =>
    new Proxy<Functions>(
      {},
      {
        get:
          (_target, type: string) =>
          (...args: unknown[]) => {
            const call = { ...current(), type, args, options, local };
            return cancellable(
              () => runActivity(call),
              (cause) => activityFailure(call, cause),
            );
          },
      },
    );

export const proxyActivities = activityProxy(false);
export const proxyLocalActivities = activityProxy(true);

export async function sleep(duration: Duration): Promise<void> {
  const { cancelled } = current();
  await cancellable(() => wait(msToNumber(duration), undefined, { signal: cancelled }));
}

/** Only a signal can make it true. */
export async function condition(holds: () => boolean, timeout?: Duration): Promise<boolean> {
  const { run } = current();
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const check = (): void => void (holds() && resolve(true));
  const timer = timeout === undefined ? undefined : setTimeout(resolve, msToNumber(timeout), false);
  run.conditions.add(check);
  check();
  try {
    return await cancellable(() => promise);
  } finally {
    clearTimeout(timer);
    run.conditions.delete(check);
  }
}

export const defineSignal = (name: string): { name: string } => ({ name });
export const defineQuery = defineSignal;

export function setHandler({ name }: { name: string }, handler: Functions[string]): void {
  current().run.setHandler(name, handler);
}

export function upsertSearchAttributes(attributes: SearchAttributePair[]): void {
  current().run.index(attributes);
}

/** Only the web UI shows them. */
export const setCurrentDetails = (): void => undefined;

export function workflowInfo(): object {
  const { options, runId } = current().run;
  return { workflowId: options.workflowId, taskQueue: options.taskQueue, runId, continueAsNewSuggested: false };
}

export function continueAsNew(...args: unknown[]): never {
  throw new ContinueAsNew(args);
}

export const makeContinueAsNewFunc = (): typeof continueAsNew => continueAsNew;
