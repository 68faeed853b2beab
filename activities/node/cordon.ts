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
import { isRefusal, retryOnConflict } from '../../kube/client.js';
import { snapshot, type Context } from '../../runtime/context.js';
import type { PrometheusGate } from '../../runtime/prometheus-gate.js';
import { writeChange, announce, changeAttempt, peekShadow, readHeld, Setback } from './attempt-store.js';

export interface WorkflowRun {
  runId: string;
  wasTerminated(runId: string): Promise<boolean>;
}

/** The fleet asked the gate just before the grant, so this answer is usually that one. */
const GATE_ANSWER_MAX_AGE_MS = 3 * SECOND;

/** The cordon and its claim land in one conditional write. */
async function cordonIfGranted(
  context: Context,
  ref: AttemptRef,
  runId: string,
  prometheus: PrometheusGate,
): Promise<Attempt> {
  const { records, cache } = context.kube;
  if (!cache.live) throw new Error('the worker has lost its watch on Kubernetes');
  const held = await readHeld(context, ref);
  const { node, attempt } = held;
  if (attempt.stage.is !== 'Granted') return attempt;
  const [shadow, state, gate] = await Promise.all([
    records.readShadow(node),
    records.readState(),
    prometheus.read(context.policyFor(node), GATE_ANSWER_MAX_AGE_MS),
  ]);
  const cluster = { ...snapshot(context), state };
  const situation = stepSituation(cluster, node, shadow, () => gate);
  const outcome = refusal(situation, 'cordon');
  if (outcome) throw new Setback(outcome);

  const { obstruction, exits } = situation.fleet.forecast(node);
  const change = cordonChange(situation, held, runId);
  const cordoned = await writeChange(context, held, change).catch((error: unknown) => {
    // Before the cordon no deadline frees the slot, so retrying a refusal would keep it for ever.
    if (!isRefusal(error)) throw error;
    throw new Setback(
      stepAside(drainBlockedBy(`The API server refused the cordon: ${errorMessage(error)}`), 'backoff'),
    );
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
  const attempt = await retryOnConflict(() => cordonIfGranted(context, ref, run.runId, prometheus));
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
  announce(
    context,
    node,
    attempt.id,
    'UpdateUncordoned',
    node.cordonedBy ? `released; ${describeStayingCordon(node)}` : 'uncordoned',
  );
}
