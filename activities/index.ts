/** Turns the steps into Temporal activities: heartbeats, input checks, and setbacks that are recorded before they fail. */
import { Context as Activity } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import type { Outcome } from '../domain/model/attempt.js';
import { HEARTBEAT, type AttemptRef, type HookRef, type NextStep, type NodeRef } from '../domain/model/messages.js';
import { FLEET_WORKFLOW_ID, isNodeName, nodeWorkflowId } from '../domain/model/names.js';
import { errorMessage } from '../domain/lib/text.js';
import type { Context } from '../runtime/context.js';
import { Setback } from './node/attempt-store.js';
import { cordon, uncordon } from './node/cordon.js';
import { drain } from './node/drain.js';
import { finish, recordSetback } from './node/finish.js';
import type { PrometheusGate } from '../runtime/prometheus-gate.js';
import { runHook } from './node/hooks.js';
import { activate } from './node/activate.js';
import { reboot } from './node/reboot.js';
import { awaitBoot, awaitDaemons, awaitOverdueBoot } from './node/await-boot.js';
import type { Workflows } from '../runtime/workflows.js';
import { allowRetry, nextStep } from './node/next-step.js';
import { stage } from './node/stage.js';
import { sendNotices, storedOutbox } from './notices.js';
import { verify } from './node/verify.js';

const CANCELLED: Outcome = { reason: 'Aborted', message: 'Its workflow was cancelled.', retry: 'backoff' };

type Step<Result = void> = (attempt: AttemptRef) => Promise<Result>;

export interface Activities {
  nextStep: (node: NodeRef & { expectsWork?: boolean }) => Promise<NextStep>;
  allowRetry: (node: NodeRef) => Promise<void>;
  stage: (node: NodeRef) => Promise<void>;
  cordon: Step;
  runHook: (hook: HookRef) => Promise<boolean>;
  drain: Step;
  activate: Step;
  reboot: Step<number>;
  awaitBoot: Step<number>;
  awaitOverdueBoot: Step<number>;
  awaitDaemons: Step;
  uncordon: Step;
  verify: Step;
  finish: Step;
  sendNotices: () => Promise<void>;
}

function execution(): { workflowId: string; runId: string } {
  return Activity.current().info.workflowExecution ?? { workflowId: '', runId: '' };
}

/** The same for every retry of one activity. */
const commandId = (): string => `${execution().runId}-${Activity.current().info.activityId}`;

async function runAs<Result>(
  base: Context,
  node: string | undefined,
  work: (context: Context) => Promise<Result>,
): Promise<Result> {
  const [activity, workflowId] = [Activity.current(), node ? nodeWorkflowId(node) : FLEET_WORKFLOW_ID];
  const { activityType, attempt } = activity.info;
  if (execution().workflowId !== workflowId)
    throw ApplicationFailure.nonRetryable(`only ${workflowId} may do this`, 'BadInput');
  let progress: string | undefined;
  const heartbeat = setInterval(() => activity.heartbeat(progress), HEARTBEAT.everyMs);
  const log = base.log.child({ node, workflowId });
  try {
    return await work({ ...base, log, signal: activity.cancellationSignal, showProgress: (text) => (progress = text) });
  } catch (error) {
    if (error instanceof ApplicationFailure || activity.cancellationSignal.aborted) throw error;
    if (Number.isInteger(Math.log2(attempt)))
      log.warn(`${activityType} failed, and will be retried: ${errorMessage(error)}`);
    throw ApplicationFailure.retryable(errorMessage(error), 'Unavailable');
  } finally {
    clearInterval(heartbeat);
  }
}

export function createActivities(base: Context, workflows: Workflows, prometheus: PrometheusGate): Activities {
  const forNode =
    <Input extends NodeRef, Result>(work: (context: Context, input: Input) => Promise<Result>) =>
    (input: Input): Promise<Result> => {
      const nodeName = (input as Input | null)?.nodeName;
      if (!isNodeName(nodeName)) throw ApplicationFailure.nonRetryable('nodeName is not a node name', 'BadInput');
      return runAs(base, nodeName, (context) => work(context, input));
    };

  const step = <Result>(work: (context: Context, attempt: AttemptRef) => Promise<Result>): Step<Result> =>
    forNode(async (context, { nodeName, id }: AttemptRef) => {
      const attempt = { nodeName, id: String(id) };
      const stopTimer = base.metrics?.stepSeconds.startTimer({ step: Activity.current().info.activityType });
      try {
        const result = await work(context, attempt);
        stopTimer?.();
        return result;
      } catch (error) {
        if (!(error instanceof Setback)) throw error;
        await recordSetback(context, attempt, error.outcome);
        throw ApplicationFailure.nonRetryable(error.message, error.outcome.reason);
      }
    });

  const wasTerminated = (runId: string): Promise<boolean> =>
    workflows.wasTerminatedByPerson(execution().workflowId, runId);

  return {
    nextStep: forNode(nextStep),
    allowRetry: forNode((context, node) => allowRetry(context, node, commandId())),
    stage: forNode((context, node) => stage(context, node, commandId())),
    cordon: step((context, attempt) =>
      cordon(context, attempt, { runId: execution().runId, wasTerminated }, prometheus),
    ),
    runHook: (hook) =>
      step((context, attempt) => runHook(context, { ...attempt, stage: hook.stage, name: hook.name }))(hook),
    drain: step(drain),
    activate: step(activate),
    reboot: step(reboot),
    awaitBoot: step(awaitBoot),
    awaitOverdueBoot: step(awaitOverdueBoot),
    awaitDaemons: step(awaitDaemons),
    uncordon: step(uncordon),
    verify: step((context, attempt) => verify(context, attempt, prometheus)),
    finish: step((context, attempt) => finish(context, attempt, CANCELLED)),
    sendNotices: () => runAs(base, undefined, (context) => sendNotices(context, storedOutbox(context))),
  };
}
