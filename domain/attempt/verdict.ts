/** How an attempt ends once its reboot was ordered, or its deadline has passed. */
import type { Policy } from '../config/policies.js';
import type { Attempt, Goal, Outcome } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { answer, currentFacts, type Shadow } from '../model/shadow.js';
import type { Gate } from '../model/snapshot.js';
import { shortList } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { Loss } from '../model/fitness.js';
import { isHeld, awaitsVerdict, isDraining } from './next.js';
import { hookFailed, goalName } from './outcomes.js';
import { hasRebooted, type Held } from './transitions.js';

/** Half of `reboot.nodeTimeout`: an order taken at the last moment still has the other half to show. */
export const orderExpiry = ({ orderedAt, since, deadline }: Attempt): number =>
  (Date.parse(orderedAt ?? since) + Date.parse(deadline)) / 2;

export function rebootIgnored({ blockedBy, orderedAt, since }: Attempt): Outcome {
  const cause = blockedBy
    ? `The host said: ${blockedBy}`
    : 'Look for a shutdown inhibitor, or an agent that did not get the order.';
  const message = `The reboot ordered at ${clock(orderedAt ?? since)} did not happen. ${cause}`;
  return { reason: 'RebootIgnored', message, retry: 'backoff' };
}

/** It backs off, because the drain itself may be what stopped the workflow, and would do so again. */
export function unattended(attempt: Attempt): Outcome {
  const { stage, since, deadline, goal } = attempt;
  const rest = `without the ${goalName(goal)}. Temporal or the workers were probably down or cut off.\nNext: gantry doctor`;
  if (stage.is === 'BeforeDrain')
    return hookFailed(
      `The beforeDrain hook ${stage.hook} had not succeeded by ${clock(deadline)}, and no workflow was following it, so Gantry gave the node back ${rest}`,
    );
  const step = isDraining(attempt) ? 'drain' : 'activation';
  const message = `The node was cordoned at ${clock(since)}, but no workflow had finished its ${step} by ${clock(deadline)}, so Gantry gave it back ${rest}`;
  return { reason: 'Aborted', message, retry: 'backoff' };
}

/** Whether anything that could still change the verdict is outstanding. An unlabelled node gets no agent. */
export const awaitsAgent = (node: NodeView, shadow: Shadow | undefined): boolean =>
  node.managed && !currentFacts(node, shadow);

function bootFallback(node: NodeView, { to }: Goal, shadow: Shadow | undefined): Outcome | undefined {
  const running = currentFacts(node, shadow)?.version ?? node.osVersion;
  if (running === undefined || running === to) return undefined;
  const message = `The node rebooted into ${running} instead of ${to}. Its console output may say why.`;
  return { reason: 'BootFallback', message, retry: 'backoff' };
}

export function verdict(
  { node, attempt: { goal } }: Held,
  shadow: Shadow | undefined,
  gate: Gate,
  missing: string[] = [],
  losses: Loss[] = [],
): Outcome {
  const failed = (reason: Outcome['reason'], message: string): Outcome => ({ reason, message, retry: 'backoff' });
  const fallback = bootFallback(node, goal, shadow);
  if (fallback) return fallback;
  if (awaitsAgent(node, shadow)) {
    return failed(
      'AgentLost',
      `The node is in service on ${goal.to}, but its agent has not reported since the reboot.`,
    );
  }
  if (gate.state === 'closed')
    return failed('GateFailed', `After the reboot, rollout.gate.query still returned ${gate.detail}.`);
  // After an update, the judge of the release sees to these.
  if (goal.request && losses.length > 0) {
    const message = `The node is less healthy than before its reboot: ${shortList(losses.map(({ text }) => text))}.`;
    return failed('NodeUnfit', message);
  }
  const but = missing.length > 0 ? `, but verify.timeout passed while waiting for ${shortList(missing)}` : '';
  const done = goal.request ? `Rebooted on ${goal.to}` : `Updated from ${goal.from} to ${goal.to}`;
  return { message: `${done}${but}.`, retry: 'now' };
}

/** For a rebooted node that is given back without waiting for its agent, its workloads or the gate. */
export const earlyVerdict = ({ node, attempt: { goal } }: Held, shadow: Shadow | undefined): Outcome =>
  bootFallback(node, goal, shadow) ?? {
    message: `${goal.request ? 'Rebooted on' : 'Updated to'} ${goal.to}, and given back without the last checks.`,
    retry: 'now',
  };

/** A reboot that was ordered and has not been seen to happen. For a node that has only its claim, the shadow is asked. */
export function pendingReboot(
  node: NodeView,
  shadow: Shadow | undefined,
): { mayStartUntil: number; backBy: number } | undefined {
  const { attempt } = node;
  if (attempt) {
    const pending = awaitsVerdict(attempt) && !hasRebooted({ node, attempt });
    return pending ? { mayStartUntil: orderExpiry(attempt), backBy: Date.parse(attempt.deadline) } : undefined;
  }
  const command = shadow?.spec.command;
  if (command?.action !== 'reboot' || command.bootId !== node.bootId) return undefined;
  const mayStartUntil = Date.parse(command.expiresAt);
  return { mayStartUntil, backBy: 2 * mayStartUntil - Date.parse(command.issuedAt) };
}

/** Why a person may not take the node back now, if they may not. */
export function releaseRefusal(
  node: NodeView,
  shadow: Shadow | undefined,
  now: number,
  force: boolean,
): string | undefined {
  if (!node.ready && isHeld(node) && !force)
    return 'it is down, so it still counts towards rollout.maxConcurrent; --force uncordons it and frees its slot';
  const reboot = pendingReboot(node, shadow);
  if (reboot && now < reboot.mayStartUntil)
    return `its reboot has been ordered, and may start until ${clock(reboot.mayStartUntil)}`;
  return reboot && !force ? 'it may be shutting down; --force gives it back all the same' : undefined;
}

/** When the watchdog takes over from the workflow. A claim without marks has done its job once it is written. */
export const deadlineOf = (node: NodeView, shadow: Shadow | undefined): number =>
  Math.max(
    Date.parse(node.attempt?.deadline ?? (node.claim?.marks && node.claim.giveBackBy) ?? '') || 0,
    pendingReboot(node, shadow)?.backBy ?? 0,
  );

export const WITHOUT_RECORD: Outcome = {
  reason: 'Aborted',
  message: "The node's NodeUpdate was missing or could not be read, so Gantry gave the node back at its deadline.",
  retry: 'backoff',
};

/** The disarm that withdraws a reboot order has no answer yet, so the host may be shutting down. */
export function mayStillReboot(policy: Policy, now: number, node: NodeView, shadow: Shadow | undefined): boolean {
  const command = shadow?.spec.command;
  const unanswered = command?.action === 'disarm' && command.bootId === node.bootId && !answer(shadow);
  return unanswered && now - Date.parse(command.issuedAt) < policy.reboot.nodeTimeout;
}
