/** Reading and changing an attempt together with its Node. Every write is a compare-and-swap. */
import { interrupted } from '../../domain/attempt/outcomes.js';
import { conclude, isExcused, type Change, type Held, type Transition } from '../../domain/attempt/transitions.js';
import type { Attempt, Claim, Outcome } from '../../domain/model/attempt.js';
import type { NodeView } from '../../domain/model/cluster.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { type Shadow } from '../../domain/model/shadow.js';
import { isRefusal, retryOnConflict } from '../../kube/client.js';
import { CrdMissing } from '../../kube/records.js';
import { watchNode, type Context } from '../../runtime/context.js';
import { shadowIn } from '../../domain/model/snapshot.js';

/** Ends an attempt. The workflow goes straight to giving the node back. */
export class Setback extends Error {
  constructor(readonly outcome: Outcome) {
    super(outcome.message);
  }
}

/** Nothing unless the attempt is open, and the Node is its own and claimed by no other. */
function together(node: NodeView | undefined, attempt: Attempt | undefined, ref: AttemptRef): Held | undefined {
  if (!node || attempt?.node.uid !== node.uid || attempt.stage.is === 'Finished') return undefined;
  // A damaged claim names no attempt.
  if (![ref.id, ''].includes(node.claim?.attempt ?? '')) return undefined;
  if (node.format1Hold) throw new Error("the planner has yet to migrate the node's attempt");
  return { node: { ...node, attempt }, attempt };
}

/** The Node is read first: an attempt gets its outcome before its Node is given back, so one of the reads shows that. */
export async function readHeld({ kube }: Context, ref: AttemptRef, withCachedNode = false): Promise<Held> {
  const node = withCachedNode ? kube.cache.cluster.nodes.get(ref.nodeName) : await kube.records.readNode(ref.nodeName);
  const held = together(node, await kube.attempts.read(ref.id), ref);
  if (!held) throw new Setback(interrupted('The node was deleted or released, and has no such attempt.'));
  return held;
}

/** From the cache, but an attempt that seems to be over is confirmed first. */
export async function peekHeld(context: Context, ref: AttemptRef): Promise<Held> {
  const { nodes, attempts } = context.kube.cache.cluster;
  return together(nodes.get(ref.nodeName), attempts.get(ref.id), ref) ?? readHeld(context, ref);
}

export const peekShadow = ({ kube }: Context, node: NodeView): Shadow | undefined => shadowIn(kube.cache.cluster, node);

/** A node that begins to leave after its reboot order will give no verdict, so no step waits for one. */
export async function unlessLeaving(context: Context, ref: AttemptRef, held: Held): Promise<Held> {
  if (!isExcused(held, context.now())) return held;
  const outcome = interrupted(`The node is leaving the cluster: ${held.node.leaving}.`);
  await changeAttempt(context, ref, conclude(outcome));
  throw new Setback(outcome);
}

/**
 * Another worker may have run the step before. The cache is read afresh unless it shows that step as done, on both the
 * attempt and the claim.
 */
export async function heldAfter(
  context: Context,
  ref: AttemptRef,
  isDone: (attempt: Attempt) => unknown,
): Promise<Held> {
  const held = await peekHeld(context, ref);
  const { node, attempt } = held;
  const isInStep = node.claim?.giveBackBy === (attempt.uncordonedAt ? undefined : attempt.deadline);
  return isInStep && isDone(attempt) ? held : readHeld(context, ref);
}

export function watchHeld<T>(
  context: Context,
  ref: AttemptRef,
  check: (held: Held) => T | undefined | Promise<T | undefined>,
  moreTopics?: string[],
): Promise<T> {
  const look = async (): Promise<T | undefined> =>
    check(await unlessLeaving(context, ref, await peekHeld(context, ref)));
  return watchNode(context, ref.nodeName, look, moreTopics);
}

/** Copies a deadline to the claim, so that anyone can give the node back on time from the claim alone. */
const claimFor = ({ node: { claim }, attempt }: Held, giveBackBy: string): Claim | undefined =>
  claim && { ...claim, attempt: attempt.id, giveBackBy };

/**
 * A claimed Node is written first, which proves the copy current on which the change was decided. It gets a later
 * deadline last, or a change that keeps failing would keep the node cordoned.
 */
export async function writeChange({ kube }: Context, held: Held, change: Change): Promise<Held> {
  let { node, attempt } = held;
  const [earliest = ''] = [attempt.deadline, change.status?.deadline ?? attempt.deadline].sort();
  if (node.claim ?? change.node)
    node = await kube.records.writeNode(node, { claim: claimFor(held, earliest), ...change.node });
  if (change.status) attempt = await kube.attempts.write({ ...attempt, ...change.status });
  if (node.claim && node.claim.giveBackBy !== attempt.deadline) {
    // The change has landed. If the copy fails, the next change or the watchdog makes it.
    node = await kube.records
      .writeNode(node, { claim: claimFor({ node, attempt }, attempt.deadline) })
      .catch(() => node);
  }
  return { node: { ...node, attempt }, attempt };
}

/**
 * Applies a transition. It is tried on the cache first, since conditional writes prove those copies current. If it
 * comes to no such write, it runs again on a fresh read.
 */
export async function changeAttempt(
  context: Context,
  ref: AttemptRef,
  transition: (held: Held) => ReturnType<Transition> | Promise<ReturnType<Transition>>,
): Promise<Held & { changed: boolean }> {
  const apply = async (read: typeof readHeld): Promise<Held & { changed: boolean }> => {
    const before = await read(context, ref);
    const change = await transition(before);
    // After its uncordon, an attempt never claims the Node again.
    const isProved = read === readHeld || (before.node.claim ?? change?.node ?? before.attempt.uncordonedAt);
    return change && isProved
      ? { ...(await writeChange(context, before, change)), changed: true }
      : { ...before, changed: false };
  };
  const hopeful = await apply(peekHeld).catch(() => undefined);
  return hopeful?.changed ? hopeful : retryOnConflict(() => apply(readHeld));
}

/** For a change that needs no Node. Returns the attempt as it is stored afterwards. */
export const changeStatus = (
  { kube: { attempts } }: Context,
  id: string,
  transition: (attempt: Attempt) => Change | undefined,
): Promise<Attempt | undefined> =>
  retryOnConflict(async () => {
    const attempt = await attempts.read(id);
    const change = attempt && transition(attempt);
    return attempt && change ? attempts.write({ ...attempt, ...change.status }) : attempt;
  });

/** A node is given back without its shadow if the CRD is gone, and past its deadline also if the shadow is refused. */
export const unlessShadowIsOut =
  ({ lastResort }: Context) =>
  (error: unknown): undefined => {
    if (!(error instanceof CrdMissing) && !(lastResort && isRefusal(error))) throw error;
  };

export function unlessReleased(error: unknown): undefined {
  if (!(error instanceof Setback)) throw error;
}

/** One log line and one Event for a step of an attempt. */
export function announce(
  { kube, log }: Context,
  node: NodeView,
  occasion: string,
  reason: string,
  message: string,
  warning = false,
): void {
  log[warning ? 'warn' : 'info'](message);
  void kube.events.record(node, { reason, message, occasion, warning });
}
