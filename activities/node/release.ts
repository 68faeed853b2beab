/** Gives a node back without its workflow: for the watchdog, and for a person. It runs the workflow's own steps. */
import { withoutCordon } from '../../domain/attempt/marks.js';
import { awaitsVerdict, hasFailedHook, whatComesNext } from '../../domain/attempt/next.js';
import { waiveHooks } from '../../domain/attempt/owed-hooks.js';
import { withSetback } from '../../domain/attempt/past.js';
import { conclude, hasRebooted, type Held } from '../../domain/attempt/transitions.js';
import {
  deadlineOf,
  earlyVerdict,
  pendingReboot,
  releaseRefusal,
  unattended,
  WITHOUT_RECORD,
} from '../../domain/attempt/verdict.js';
import { drainTimedOut } from '../../domain/drain/next-move.js';
import type { Outcome, Target } from '../../domain/model/attempt.js';
import type { NodeView } from '../../domain/model/cluster.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { storedTally, tallyField, type Shadow } from '../../domain/model/shadow.js';
import { iso } from '../../domain/lib/time.js';
import { isRefusal, retryOnConflict } from '../../kube/client.js';
import { watchNode, type Context } from '../../runtime/context.js';
import { awaitAnswer, disarmCommand, postCommand } from './agent-commands.js';
import { announce, changeAttempt, peekShadow, unlessReleased, unlessShadowIsOut } from './attempt-store.js';
import { awaitDaemons, awaitOverdueBoot, noteReturn } from './await-boot.js';
import { uncordon } from './cordon.js';
import { finish, recordSetback } from './finish.js';
import { advanceHooks } from './hooks.js';

interface Found {
  /** Its `attempt` is missing if only the claim is left. */
  node: NodeView;
  shadow?: Shadow;
  ref: AttemptRef;
}

/** Nothing unless the node has an open attempt or a claim. */
async function find(context: Context, nodeName: string): Promise<Found | undefined> {
  const { records } = context.kube;
  const node = await records.readNodeWithAttempt(nodeName);
  const id = node?.attempt?.id ?? node?.claim?.attempt ?? node?.unreadableAttempt?.id;
  if (!node || id === undefined) return undefined;
  return { node, shadow: await records.readShadow(node).catch(unlessShadowIsOut(context)), ref: { nodeName, id } };
}

async function noteSetback(context: Context, node: NodeView, target: Target, outcome: Outcome): Promise<void> {
  await context.kube.records.updateShadow(node, 'status', (shadow) => ({
    [tallyField(target)]: withSetback(storedTally(shadow, target), outcome, context.policyFor(node), context.now()),
  }));
}

/** With nothing but the claim to go by, the host is taken to be activated. Disarming one that is not does no harm. */
async function giveBackByClaim(context: Context, { node, shadow, ref }: Found, outcome: Outcome): Promise<void> {
  const { records, attempts } = context.kube;
  const { claim, unreadableAttempt } = node;
  const goal = unreadableAttempt?.goal ?? { to: shadow?.status.tally?.version ?? '' };
  const disarm = disarmCommand(context, { id: ref.id, goal, bootId: node.bootId });
  if (claim?.marks && (await postCommand(context, node, disarm)) && node.ready)
    await awaitAnswer(context, node, disarm.id);
  await retryOnConflict(async () => {
    const fresh = await records.readNode(node.name);
    if (fresh?.claim?.attempt === ref.id) await records.writeNode(fresh, withoutCordon(fresh) ?? {});
  });
  if (!claim?.marks && !unreadableAttempt) return;
  await noteSetback(context, node, goal, outcome).catch(unlessShadowIsOut(context));
  const ended = { at: iso(context.now()) };
  if (unreadableAttempt) await attempts.write({ ...unreadableAttempt, outcome: { ...outcome, retry: 'now' }, ended });
  announce(context, node, ref.id, 'UpdateUncordoned', 'given back without its NodeUpdate');
}

/** Takes a node whose reboot was ordered as far as its uncordon, or to the finding that it never rebooted. */
async function seeRebootThrough(context: Context, ref: AttemptRef): Promise<void> {
  try {
    await awaitOverdueBoot(context, ref);
    await awaitDaemons(context, ref, 0);
    await uncordon(context, ref);
  } catch (error) {
    unlessReleased(error);
  }
}

/** Waits for a reboot that has been ordered, up to its deadline. */
export async function awaitOrderedReboot(context: Context, nodeName: string): Promise<void> {
  const found = await find(context, nodeName);
  const attempt = found?.node.attempt;
  if (!found || !(attempt ? awaitsVerdict(attempt) : pendingReboot(found.node, found.shadow))) return;
  const signal = AbortSignal.timeout(Math.max(0, deadlineOf(found.node, found.shadow) - context.now()) + 1000);
  const isBack = (): true | undefined => {
    const node = context.kube.cache.cluster.nodes.get(nodeName);
    return !node?.claim || (node.ready && !pendingReboot(node, peekShadow(context, node))) || undefined;
  };
  try {
    if (attempt) await seeRebootThrough({ ...context, signal }, found.ref);
    else await watchNode({ ...context, signal }, nodeName, isBack);
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/** Does nothing unless a fresh read shows the node to be claimed past its deadline. */
export async function releaseOverdue(context: Context, nodeName: string): Promise<void> {
  const isOverdue = (node: NodeView, shadow?: Shadow): boolean =>
    node.claim !== undefined && context.now() >= deadlineOf(node, shadow);
  try {
    const found = await find(context, nodeName);
    if (!found) return;
    const { attempt, claim } = found.node;
    if (!isOverdue(found.node, found.shadow)) {
      // An empty change copies the deadline to the claim.
      if (attempt && claim) await changeAttempt(context, found.ref, () => ({})).catch(unlessReleased);
      return;
    }
    if (attempt && awaitsVerdict(attempt)) await seeRebootThrough(context, found.ref);
    if (attempt)
      return await finish(context, found.ref, attempt.blockedBy ? drainTimedOut(attempt) : unattended(attempt));
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
  // The attempt is gone, or may not be read or written.
  const node = await context.kube.records.readNode(nodeName);
  const shadow = node && (await context.kube.records.readShadow(node).catch(unlessShadowIsOut(context)));
  if (node?.claim && isOverdue({ ...node, attempt: undefined }, shadow))
    await giveBackByClaim(context, { node, shadow, ref: { nodeName, id: node.claim.attempt } }, WITHOUT_RECORD);
}

/**
 * Ends the node's attempt with `outcome`. It returns false if there is none, and throws if that is not safe. The
 * afterUncordon hooks stay owed. With `mayWaive` they do not if one has failed, or if `force` meets an attempt that has only them left.
 */
export async function releaseByHand(
  context: Context,
  nodeName: string,
  outcome: Outcome,
  { force = false, mayWaive = false } = {},
): Promise<boolean> {
  const found = await find(context, nodeName);
  if (!found) return false;
  const { node, shadow, ref } = found;
  const expectSafe = (latest: NodeView): void => {
    const refusal = releaseRefusal(latest, shadow, context.now(), force);
    if (refusal) throw new Error(refusal);
  };
  expectSafe(node);
  if (!node.attempt) return giveBackByClaim(context, found, outcome).then(() => true);
  const hasOnlyHooks = whatComesNext(node.attempt) === 'afterUncordon' && node.attempt.ended;
  if (mayWaive && (hasFailedHook(node.attempt) || (force && hasOnlyHooks)))
    await advanceHooks(context, ref, waiveHooks);
  await recordSetback(context, ref, outcome);
  // The reboot may have been ordered since the check above.
  const concludeNow = (held: Held): ReturnType<ReturnType<typeof conclude>> => {
    if (awaitsVerdict(held.attempt)) expectSafe(held.node);
    return conclude(hasRebooted(held) ? earlyVerdict(held, shadow) : outcome)(held);
  };
  if (awaitsVerdict(node.attempt))
    await noteReturn(context, ref, { node, attempt: node.attempt }).catch(unlessReleased);
  await changeAttempt(context, ref, concludeNow).catch(unlessReleased);
  await finish(context, ref, outcome, { evenIfDown: force && !node.ready, asPerson: true });
  return true;
}

/** Throws if the node's attempt can no longer be stopped. */
export async function expectAbortable(context: Context, nodeName: string): Promise<void> {
  const found = await find(context, nodeName);
  const attempt = found?.node.attempt;
  if (hasFailedHook(attempt))
    throw new Error('it waits after a failed afterUncordon hook; only gantry retry or gantry release ends that');
  if (found && (attempt ? awaitsVerdict(attempt) : pendingReboot(found.node, found.shadow)))
    throw new Error('its reboot has been ordered, and cannot be recalled');
}
