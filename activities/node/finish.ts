/** The one way out of an attempt, whoever takes it: the workflow, the watchdog or `gantry release`. */
import { mayBeArmed, isDraining } from '../../domain/attempt/next.js';
import { outcomeName } from '../../domain/attempt/outcomes.js';
import { retryTime, tallyOf } from '../../domain/attempt/past.js';
import { end, fenceCordon, noteLoss, stop, liftCordon, type Held } from '../../domain/attempt/transitions.js';
import { oneLine, errorMessage } from '../../domain/lib/text.js';
import type { Outcome } from '../../domain/model/attempt.js';
import type { NodeView } from '../../domain/model/cluster.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { isRefusal } from '../../kube/client.js';
import type { Context } from '../../runtime/context.js';
import { awaitAnswer, disarmCommand, postCommand } from './agent-commands.js';
import { announceUncordon } from './cordon.js';
import { settleDetachedPods } from './detached-pods.js';
import { stopBeforeDrain } from './hooks.js';
import {
  announce,
  changeAttempt,
  peekHeld,
  peekShadow,
  readHeld,
  unlessReleased,
  unlessShadowIsOut,
  watchHeld,
} from './attempt-store.js';
import { forgetDownload } from './stage.js';

interface Urgency {
  /** The slot is freed although the node is down. */
  evenIfDown?: boolean;
  asPerson?: boolean;
}

/** Records why an attempt ends, unless that is known already or its reboot has been ordered. */
export async function recordSetback(context: Context, ref: AttemptRef, outcome: Outcome): Promise<void> {
  await changeAttempt(context, ref, stop(outcome)).catch(unlessReleased);
}

/** Returns once the host is disarmed and the node is up, as far as those can be waited for. */
async function disarm(
  context: Context,
  ref: AttemptRef,
  { node, attempt }: Held,
  { evenIfDown }: Urgency,
): Promise<void> {
  const command = mayBeArmed(attempt, node) ? disarmCommand(context, attempt) : undefined;
  const posted =
    command && (await postCommand(context, node, command, async () => Boolean(await readHeld(context, ref))));
  // A node that went down in Gantry's hands keeps its slot, since its capacity is still missing.
  if (!node.ready && !node.leaving && !evenIfDown) {
    await changeAttempt(context, ref, noteLoss(context.now()));
    await watchHeld(context, ref, (held) => held.node.ready || held.node.leaving);
  }
  // A node that is leaving stays cordoned, so its slot need not wait for the host's answer.
  if (posted && node.claim && !evenIfDown && !node.leaving) await awaitAnswer(context, node, command.id);
}

/** Every worker also keeps trying, so a failure here holds nothing up. */
async function reattachPods(context: Context, { name }: NodeView): Promise<void> {
  try {
    await settleDetachedPods(
      context,
      (await context.kube.pods.on(name)).filter(({ detachedHash }) => detachedHash),
    );
  } catch (error) {
    context.log.warn(`cannot give a detached pod back yet: ${errorMessage(error)}`);
  }
}

async function giveBack(
  context: Context,
  ref: AttemptRef,
  held: Held,
  outcome: Outcome,
  urgency: Urgency,
): Promise<void> {
  const wasCordoned = held.attempt.stage.is !== 'Granted';
  if (wasCordoned) await disarm(context, ref, held, urgency);
  else
    await changeAttempt(context, ref, fenceCordon).catch((error: unknown) => {
      // Whatever refuses this write to the worker refuses its cordon too. A person has other rights.
      if (urgency.asPerson || !isRefusal(error)) throw error;
    });
  if (held.node.claim ?? !wasCordoned) {
    const uncordoned = await changeAttempt(context, ref, liftCordon);
    if (uncordoned.changed && wasCordoned) announceUncordon(context, uncordoned);
  }
  await stopBeforeDrain(context, held);
  if (isDraining(held.attempt)) await reattachPods(context, held.node);
  // An image that would not activate is downloaded again.
  if (outcome.reason === 'ActivateFailed')
    await forgetDownload(context, held.node).catch(unlessShadowIsOut({ ...context, lastResort: true }));

  const { node, attempt, changed } = await changeAttempt(context, ref, (fresh) => {
    const [policy, now] = [context.policyFor(fresh.node), context.now()];
    const tally = tallyOf(fresh.node, peekShadow(context, fresh.node), fresh.attempt.goal);
    return end(now, now + policy.verify.timeout, retryTime(tally, outcome, policy, now))(fresh);
  });
  if (!changed) return;
  const { reason, message } = outcome;
  context.metrics?.attempts.inc({ outcome: outcomeName(outcome, attempt.goal) });
  if (!wasCordoned) context.log.info(`gave up the slot: ${oneLine(message)}`);
  else if (reason) announce(context, node, ref.id, 'UpdateStopped', oneLine(`${reason}: ${message}`));
  else announce(context, node, ref.id, 'UpdateSucceeded', oneLine(message));
}

/** Disarms, uncordons and ends the attempt. `fallback` is its outcome if no step has recorded one. */
export async function finish(
  context: Context,
  ref: AttemptRef,
  fallback: Outcome,
  urgency: Urgency = {},
): Promise<void> {
  try {
    const cached = await peekHeld(context, ref);
    // An outcome is set once, and after its uncordon only the conditional write of its end is left.
    const isSettled =
      context.kube.cache.live &&
      cached.attempt.outcome &&
      cached.attempt.uncordonedAt &&
      !cached.node.claim &&
      cached.node.ready;
    const held = isSettled ? cached : await changeAttempt(context, ref, stop(fallback));
    // Without an outcome its reboot was ordered and has no verdict yet; the planner starts a workflow to see it through.
    const { outcome, ended } = held.attempt;
    if (outcome && !ended) await giveBack(context, ref, held, outcome, urgency);
  } catch (error) {
    unlessReleased(error);
  }
}
