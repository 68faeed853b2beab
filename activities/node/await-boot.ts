/** Waiting for a node after its reboot order. The kubelet's word is enough for all of it; the agent only adds to it. */
import type { V1Lease } from '@kubernetes/client-node';
import { whatComesNext, wasOrdered } from '../../domain/attempt/next.js';
import { interrupted } from '../../domain/attempt/outcomes.js';
import type { Held } from '../../domain/attempt/transitions.js';
import { awaitsAgent, rebootIgnored } from '../../domain/attempt/verdict.js';
import * as transitions from '../../domain/attempt/transitions.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { answer } from '../../domain/model/shadow.js';
import { SECOND } from '../../domain/lib/time.js';
import { daemonsNotBack } from '../../domain/drain/workloads.js';
import { paths } from '../../kube/paths.js';
import { answerTimeoutMs } from '../../domain/rules/limits.js';
import { disarmCommand, postCommand } from './agent-commands.js';
import type { Context } from '../../runtime/context.js';
import { changeAttempt, heldAfter, peekShadow, readHeld, Setback, watchHeld } from './attempt-store.js';

/** The agent's deadline if the node is back, which is recorded the first time it is seen. */
export async function noteReturn(
  context: Context,
  ref: AttemptRef,
  { node, attempt }: Held,
): Promise<number | undefined> {
  if (attempt.returned) return Date.parse(attempt.deadline);
  if (attempt.outcome || !wasOrdered(attempt))
    throw new Setback(attempt.outcome ?? interrupted('No reboot was ordered.'));
  if (!transitions.hasRebooted({ node, attempt })) return undefined;
  const deadline = context.now() + context.policyFor(node).reboot.agentTimeout;
  const noted = await changeAttempt(context, ref, transitions.enterReturned(context.now(), deadline));
  if (noted.changed) context.log.info(`back on a new boot, running ${noted.node.osVersion}`);
  return noted.attempt.returned ? Date.parse(noted.attempt.deadline) : undefined;
}

export async function awaitBoot(context: Context, ref: AttemptRef): Promise<number> {
  await heldAfter(context, ref, wasOrdered);
  return watchHeld(context, ref, async (held) => {
    const { node, attempt } = held;
    const shadow = peekShadow(context, node);
    // Pods can land on a node that someone has uncordoned, so an order that has not been carried out is withdrawn.
    if (
      !node.cordonedBy &&
      node.bootId === attempt.bootId &&
      shadow?.spec.command?.action === 'reboot' &&
      !answer(shadow)
    ) {
      await postCommand(context, node, disarmCommand(context, attempt));
    }
    return noteReturn(context, ref, held);
  });
}

/** A dead node can read as Ready for a minute, so "it never rebooted" takes fresh proof that the old boot lives. */
function oldBootWitness(context: Context): (held: Held) => Promise<boolean> {
  const renewals = new Set<string>();
  let askAt = 0;
  return async ({ node, attempt }) => {
    const shadow = peekShadow(context, node);
    if (
      !node.ready ||
      node.bootId !== attempt.bootId ||
      (shadow?.status.host?.bootId ?? attempt.bootId) !== attempt.bootId
    ) {
      renewals.clear();
      return false;
    }
    if (
      shadow?.spec.command?.action === 'disarm' &&
      answer(shadow) &&
      String(shadow.status.reportedAt) > attempt.deadline
    )
      return true;
    if (context.now() < askAt) return false;
    askAt = context.now() + SECOND / 2;
    const lease = await context.kube.client.find<V1Lease>(paths.leases('kube-node-lease', node.name));
    renewals.add(String(lease?.spec?.renewTime));
    // Two renewals, since a kubelet that has just booted may renew once before it reports its new boot.
    return renewals.size > 2;
  };
}

/** After the deadline: ends when the node returns, or when it turns out never to have left. No timer ends it. */
export async function awaitOverdueBoot(context: Context, ref: AttemptRef): Promise<number> {
  const oldBootLives = oldBootWitness(context);
  let lostAfter: number | undefined;
  await readHeld(context, ref);
  return watchHeld(context, ref, async (held) => {
    const returned = await noteReturn(context, ref, held);
    const { node, attempt } = held;
    if (returned !== undefined || context.now() < Date.parse(attempt.deadline)) return returned;
    if (lostAfter === undefined) {
      // The disarm replaces the order and its answer, so the host's reason is kept first.
      const shadow = peekShadow(context, node);
      const blockedBy = shadow?.spec.command?.action === 'reboot' ? answer(shadow)?.error : undefined;
      if (blockedBy) await changeAttempt(context, ref, transitions.noteRefusedReboot(blockedBy));
      await postCommand(
        context,
        node,
        disarmCommand(context, attempt),
        async () => !(await readHeld(context, ref)).attempt.returned,
      );
      lostAfter = context.now() + answerTimeoutMs(context.policyFor(node));
    }
    if (await oldBootLives(held))
      await changeAttempt(context, ref, (fresh) => transitions.noteIgnoredReboot(rebootIgnored(fresh.attempt))(fresh));
    else if (!attempt.lostAt && (!node.ready || context.now() > lostAfter))
      await changeAttempt(context, ref, transitions.noteLoss(context.now()));
    return undefined;
  });
}

/** A workflow's timer ends this wait at the deadline, and its history shows that. The grace keeps the two from racing. */
export async function awaitDaemons(context: Context, ref: AttemptRef, graceMs = 5 * SECOND): Promise<void> {
  await heldAfter(context, ref, ({ returned }) => returned);
  await watchHeld(context, ref, ({ node, attempt }) => {
    if (whatComesNext(attempt) !== 'uncordon' || context.now() > Date.parse(attempt.deadline) + graceMs) return true;
    if (awaitsAgent(node, peekShadow(context, node))) return undefined;
    return !node.managed || daemonsNotBack(context.kube.cache.cluster, node.name, attempt).length === 0 || undefined;
  });
}
