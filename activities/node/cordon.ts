import { describeStayingCordon } from '../../domain/attempt/marks.js';
import { mayBeStopped } from '../../domain/attempt/next.js';
import { interrupted, stepAside } from '../../domain/attempt/outcomes.js';
import { awaitsAgent } from '../../domain/attempt/verdict.js';
import { describeDowntime } from '../../domain/drain/exits.js';
import { drainBlockedBy } from '../../domain/drain/obstruction.js';
import { errorMessage } from '../../domain/lib/text.js';
import { SECOND } from '../../domain/lib/time.js';
import type { Attempt } from '../../domain/model/attempt.js';
import * as transitions from '../../domain/attempt/transitions.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { refusal } from '../../domain/rules/permission.js';
import { cordonChange } from '../../domain/fleet/cordon.js';
import { stepSituation } from '../../domain/fleet/fleet-view.js';
import { hasCode, isRefusal, retryOnConflict } from '../../kube/client.js';
import { snapshot, type Context } from '../../runtime/context.js';
import type { PrometheusGate } from '../../runtime/prometheus-gate.js';
import { writeChange, announce, changeAttempt, peekShadow, readHeld, Setback } from './attempt-store.js';

export interface WorkflowRun {
  runId: string;
  wasTerminated(runId: string): Promise<boolean>;
}

/** The fleet asked the gate just before the grant, so this answer is usually that one. */
const GATE_ANSWER_MAX_AGE_MS = 3 * SECOND;

/** Before the cordon no deadline frees the slot, so retrying a refusal would keep it for ever. */
class CordonRefused extends Setback {
  constructor(words: string) {
    super(stepAside(drainBlockedBy(`The API server refused the cordon: ${words}`), 'backoff'));
  }
}

/**
 * The cordon and its claim land in one conditional write. So a first try takes the Node from the cache, and the shadow
 * too, since the activation checks the host again. Whatever stops that try is asked again, on fresh reads.
 */
async function cordonIfGranted(
  context: Context,
  ref: AttemptRef,
  runId: string,
  prometheus: PrometheusGate,
  isFirstTry: boolean,
): Promise<Attempt> {
  const { records, cache } = context.kube;
  if (!cache.live) throw new Error('the worker has lost its watch on Kubernetes');
  const [held, state] = await Promise.all([readHeld(context, ref, isFirstTry), records.readState()]);
  const { node, attempt } = held;
  if (attempt.stage.is !== 'Granted') return attempt;

  const [shadow, gate] = await Promise.all([
    isFirstTry ? peekShadow(context, node) : records.readShadow(node),
    prometheus.read(context.policyFor(node), GATE_ANSWER_MAX_AGE_MS),
  ]);
  await cache.changes.ownTurn();
  const situation = stepSituation({ ...snapshot(context), state }, node, shadow, () => gate);
  const outcome = refusal(situation, 'cordon');
  if (outcome) throw new Setback(outcome);
  const { obstruction, exits } = situation.fleet.forecast(node);
  const change = cordonChange(situation, held, runId);
  const cordoned = await writeChange(context, held, change).catch((error: unknown) => {
    throw isRefusal(error) ? new CordonRefused(errorMessage(error)) : error;
  });
  const { from, to, request } = attempt.goal;
  const despite = obstruction ? ', although its drain looks blocked' : '';
  const purpose = request ? 'reboot on request' : `update from ${from} to ${to}`;
  announce(context, node, ref.id, 'UpdateCordoned', `cordoned to ${purpose}${despite}`);
  for (const message of describeDowntime(exits))
    announce(context, node, `${ref.id} ${message}`, 'WorkloadGoesDown', message, true);
  return cordoned.attempt;
}

export async function cordon(
  context: Context,
  ref: AttemptRef,
  run: WorkflowRun,
  prometheus: PrometheusGate,
): Promise<void> {
  const tryCordon = (isFirst: boolean): Promise<Attempt> =>
    cordonIfGranted(context, ref, run.runId, prometheus, isFirst);
  const attempt = await tryCordon(true).catch((error: unknown) => {
    if (error instanceof CordonRefused || !(error instanceof Setback || hasCode(error, 409))) throw error;
    return retryOnConflict(() => tryCordon(false));
  });
  if (attempt.runId !== run.runId && mayBeStopped(attempt)) {
    // Whoever terminates a workflow wants the node back. After a replacement or a lost database, the attempt goes on.
    if (attempt.runId && (await run.wasTerminated(attempt.runId)))
      throw new Setback(interrupted('Its workflow was terminated.'));
    await changeAttempt(context, ref, transitions.noteRun(run.runId));
  }
}

/** Returns a rebooted node to service, whatever the verdict will be. */
export async function uncordon(context: Context, ref: AttemptRef): Promise<void> {
  const { node, attempt, changed } = await changeAttempt(context, ref, (held) => {
    const deadline = context.now() + context.policyFor(held.node).verify.timeout;
    return transitions.beginVerification(
      context.now(),
      deadline,
      awaitsAgent(held.node, peekShadow(context, held.node)),
    )(held);
  });
  if (changed) announceUncordon(context, { node, attempt });
}

export function announceUncordon(context: Context, { node, attempt }: transitions.Held): void {
  context.metrics?.cordonSeconds.observe((context.now() - Date.parse(attempt.since)) / 1000);
  if (node.cordonedBy)
    announce(context, node, attempt.id, 'UpdateUncordoned', `released; ${describeStayingCordon(node)}`);
  else context.log.info('uncordoned');
}
