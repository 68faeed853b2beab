import { drainBlockedBy } from '../../domain/drain/obstruction.js';
import { withReturningPods } from '../../domain/drain/pods.js';
import { errorMessage } from '../../domain/lib/text.js';
import { SECOND } from '../../domain/lib/time.js';
import { interrupted, mayBeStopped, stepAside, type Hold } from '../../domain/model/hold.js';
import * as transitions from '../../domain/model/hold-transitions.js';
import { describeStayingCordon } from '../../domain/model/marks.js';
import type { Attempt } from '../../domain/model/messages.js';
import { podsOn } from '../../domain/model/snapshot.js';
import { goesAsCanary } from '../../domain/node/fleet-rules.js';
import { takeRecord } from '../../domain/node/record.js';
import { refusal } from '../../domain/node/permission.js';
import { awaitsAgent } from '../../domain/node/verdict.js';
import { stepSituation } from '../../domain/plan/fleet-view.js';
import { topics } from '../../kube/changes.js';
import { isRefusal, retryOnConflict } from '../../kube/client.js';
import { snapshot, type Context } from '../../runtime/context.js';
import type { PrometheusGate } from '../../runtime/prometheus-gate.js';
import { announce, changeHold, peekShadow, readHold, Setback, watchHold } from './hold-store.js';
import { expectStillPermitted } from './permission.js';

export interface WorkflowRun {
  runId: string;
  wasTerminated(runId: string): Promise<boolean>;
}

/** The fleet asked the gate just before the grant, so this answer is usually that one. */
const GATE_ANSWER_MAX_AGE_MS = 3 * SECOND;

/** The cordon and its hold land in one conditional write. */
async function takeHold(context: Context, attempt: Attempt, runId: string, prometheus: PrometheusGate): Promise<Hold> {
  const { records, cache } = context.kube;
  const { nodeName, id } = attempt;
  if (!cache.live) throw new Error('the worker has lost its watch on Kubernetes');
  // In this order: an attempt is closed before its hold is removed, so one of the reads must show that it is over.
  const node = await records.readNode(nodeName);
  if (!node) throw new Setback(interrupted('The node was deleted.'));
  if (node.hold) return (await readHold(context, attempt)).hold;
  const [shadow, state, gate] = await Promise.all([
    records.readShadow(node),
    records.readState(),
    prometheus.read(context.policyFor(node), GATE_ANSWER_MAX_AGE_MS),
  ]);
  const cluster = { ...snapshot(context), state };
  const situation = stepSituation(cluster, node, shadow, id, () => gate);
  const [outcome, grant] = [refusal(situation, 'cordon'), state.grants[node.uid]];
  if (outcome || !grant || !situation.update)
    throw new Setback(outcome ?? interrupted('The node holds no slot, so Gantry may not take it out of service.'));

  const { from, to } = situation.update;
  const { obstruction } = situation.fleet.forecast(node);
  const found = {
    runId,
    from,
    ...takeRecord(cluster, node, shadow),
    canary: goesAsCanary(situation) || undefined,
    evictOnce: withReturningPods({}, podsOn(cluster, nodeName)),
    lookedBlocked: obstruction?.getsTry,
    trial: obstruction?.trial,
  };
  const change = transitions.cordon(node, grant, cluster.now, situation.policy, found);
  await records.writeNode(node, change).catch((error: unknown) => {
    // With no hold there is no deadline, so retrying a refusal would keep the slot for ever.
    if (!isRefusal(error)) throw error;
    throw new Setback(
      stepAside(drainBlockedBy(`The API server refused the cordon: ${errorMessage(error)}`), 'backoff'),
    );
  });
  const despite = obstruction ? ', although its drain looks blocked' : '';
  const purpose = grant.request ? 'reboot on request' : `update from ${from} to ${to}`;
  announce(context, node, id, 'UpdateCordoned', `cordoned to ${purpose}${despite}`);
  return change.hold;
}

/** Returns when the drain may begin, if that is not at once. */
export async function cordon(
  context: Context,
  attempt: Attempt,
  run: WorkflowRun,
  prometheus: PrometheusGate,
): Promise<number | undefined> {
  const hold = await retryOnConflict(() => takeHold(context, attempt, run.runId, prometheus));
  if (hold.runId !== run.runId && mayBeStopped(hold)) {
    // Whoever terminates a workflow wants the node back. After a replacement or a lost database, the attempt goes on.
    if (await run.wasTerminated(hold.runId)) throw new Setback(interrupted('Its workflow was terminated.'));
    await changeHold(context, attempt, transitions.noteRun(run.runId));
  }
  const drainFrom = Date.parse(hold.drainFrom);
  return drainFrom > context.now() ? drainFrom : undefined;
}

/** Never succeeds: it runs beside a timer, and fails if the node must be given back first. */
export async function standBy(context: Context, attempt: Attempt): Promise<void> {
  await watchHold(context, attempt, (held) => expectStillPermitted(context, held).then(() => undefined), [
    topics.state,
    topics.config,
  ]);
}

/** Returns a rebooted node to service, whatever the verdict will be. */
export async function uncordon(context: Context, attempt: Attempt): Promise<void> {
  const { node, hold, changed } = await changeHold(context, attempt, (held) => {
    const deadline = context.now() + context.policyFor(held.node).verify.timeout;
    return transitions.beginVerification(deadline, awaitsAgent(held.node, peekShadow(context, held.node)))(held);
  });
  if (changed) announceUncordon(context, { node, hold });
}

export function announceUncordon(context: Context, { node, hold }: transitions.Held): void {
  context.metrics?.cordonSeconds.observe((context.now() - Date.parse(hold.since)) / 1000);
  announce(
    context,
    node,
    hold.id,
    'UpdateUncordoned',
    node.cordonedBy ? `released; ${describeStayingCordon(node)}` : 'uncordoned',
  );
}
