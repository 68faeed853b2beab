/** Orders a drained and activated node to reboot. It does not trust that the steps before it have run. */
import { awaitsReboot, wasOrdered } from '../../domain/attempt/next.js';
import { interrupted } from '../../domain/attempt/outcomes.js';
import { orderReboot, withdrawOrder, type Held } from '../../domain/attempt/transitions.js';
import { orderExpiry } from '../../domain/attempt/verdict.js';
import { mustLeave } from '../../domain/drain/pods.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { answer, type Shadow } from '../../domain/model/shadow.js';
import { podsOn } from '../../domain/model/snapshot.js';
import type { Context } from '../../runtime/context.js';
import { disarmCommand, postCommand } from './agent-commands.js';
import { changeAttempt, peekHeld, peekShadow, readHeld, Setback } from './attempt-store.js';
import { emptyNode } from './drain.js';
import { expectPermitted } from './permission.js';

const NOT_REBOOTED = interrupted('The node was not rebooted, because it is not Ready or its update is not activated.');

/** A command that lands straight on the activation proves that no order was sent, and keeps any from following. */
async function takeBackUnsentOrder(context: Context, ref: AttemptRef, { node, attempt }: Held): Promise<void> {
  const blocker = { ...disarmCommand(context, attempt), id: `${attempt.id}-unsent` };
  if (!(await postCommand(context, node, blocker, (current) => current?.id === `${attempt.id}-activate`))) return;
  const outcome = interrupted(
    'Just before the reboot, the node got a new pod, was uncordoned or rebooted by itself, so Gantry did not order the reboot.',
  );
  await changeAttempt(context, ref, withdrawOrder(outcome));
  throw new Setback(outcome);
}

/** Returns the time by which the node must be back. */
export async function reboot(context: Context, ref: AttemptRef): Promise<number> {
  const { records, pods, cache } = context.kube;
  const isActivated = (shadow: Shadow | undefined): boolean =>
    shadow?.spec.command?.id === `${ref.id}-activate` && answer(shadow)?.state === 'done';
  await emptyNode(context, ref, { confirm: true });
  // This write and a release are both conditional on the Node, so only one of them can win.
  const { node, attempt, changed } = await changeAttempt(context, ref, async (held) => {
    if (wasOrdered(held.attempt)) return undefined;
    await expectPermitted(context, held);
    // The order is posted only on top of the activation, which proves a cached shadow current.
    const activated = isActivated(peekShadow(context, held.node)) || isActivated(await records.readShadow(held.node));
    if (!activated || !held.node.ready) throw new Setback(NOT_REBOOTED);
    const now = context.now();
    return orderReboot(now, now + context.policyFor(held.node).reboot.nodeTimeout)(held);
  });
  if (!wasOrdered(attempt)) throw new Setback(NOT_REBOOTED);
  const {
    id,
    bootId,
    goal: { to: version },
  } = attempt;

  const command = { id: `${id}-reboot`, action: 'reboot', version, bootId, expiresAt: orderExpiry(attempt) } as const;
  const stillSafe = async (): Promise<boolean> => {
    // The listing above is a moment old, unless this is a retry of an order that was recorded earlier.
    const present = changed ? podsOn(cache.cluster, node.name) : await pods.on(node.name);
    // Once the order is on record, nobody ends the attempt without a change to the Node or the command.
    const now = changed
      ? await records.readNode(node.name).then(() => peekHeld(context, ref))
      : await readHeld(context, ref);
    const drained = !present.some((pod) => mustLeave(pod, now.attempt.evictOnce));
    return drained && awaitsReboot(now.attempt) && now.node.cordonedBy === 'gantry' && now.node.bootId === bootId;
  };
  // Only ever on top of its activation: once withdrawn, an order is not posted again.
  const posted = await postCommand(
    context,
    node,
    command,
    async (current) => current?.id === `${id}-activate` && (await stillSafe()),
  );
  if (posted) context.log.info(`ordered the reboot ${attempt.goal.request ? 'with no update' : `into ${version}`}`);
  else await takeBackUnsentOrder(context, ref, { node, attempt });
  return Date.parse(attempt.deadline);
}
