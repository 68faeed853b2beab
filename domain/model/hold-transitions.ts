/**
 * Every way in which a hold is made, changed and removed. docs/architecture.md has the same as a table. Each takes the
 * Node as it was read and returns one conditional write, or nothing if the hold is not in a state that allows it.
 */
import type { Policy } from '../config/policies.js';
import { iso } from '../lib/time.js';
import type { Command } from '../protocol/index.js';
import type { NodeView } from './cluster.js';
import type { Grant } from './fleet-state.js';
import {
  awaitsReboot,
  awaitsVerdict,
  hasReturned,
  isDraining,
  isOnTrial,
  mayBeActivated,
  mayBeRebooted,
  mayBeStopped,
  nextBeforeDrain,
  waitsForPods,
  type Hold,
  type Outcome,
} from './hold.js';
import { hookNamesOf, owesCleanUp, type CleanUpStep } from './hook-progress.js';
import { withCordon, withoutCordon, type NodeChange } from './marks.js';

export interface Held {
  node: NodeView;
  hold: Hold;
}

export type Transition = (held: Held) => NodeChange | undefined;

/** The kubelet's proof. The caller has matched the Node UID through the hold. */
export const hasRebooted = ({ node, hold }: Held): boolean =>
  node.ready && node.bootId !== '' && node.bootId !== hold.bootId;

/**
 * Whether a node's leaving excuses it from a verdict. One that is still down after a third of `reboot.nodeTimeout` is
 * more likely being replaced because the release does not boot.
 */
export function isExcused({ node, hold }: Held, now: number): boolean {
  const orderedAt = Date.parse(hold.orderedAt ?? hold.since);
  const late = awaitsReboot(hold) && !node.ready && now - orderedAt > (Date.parse(hold.deadline) - orderedAt) / 3;
  return node.leaving !== undefined && !hold.lostAt && !late;
}

const when =
  (allows: (hold: Hold, node: NodeView) => unknown, fields: Partial<Hold>): Transition =>
  ({ node, hold }) =>
    allows(hold, node) ? { hold: { ...hold, ...fields } } : undefined;

function newHold(node: NodeView, { id, version, request }: Grant, now: number): Hold {
  const times = { since: iso(now), drainFrom: iso(now), deadline: iso(now) };
  const attempt = { id, runId: '', version, request, from: '', bootId: node.bootId };
  return { format: 1, ...attempt, ...times, step: 'Draining', workloads: [], evictOnce: {} };
}

const evictionTime = ({ timeout, trialTimeout }: Policy['drain'], trial?: string[]): number =>
  trial ? Math.min(trialTimeout, timeout) : timeout;

// From no hold.

export function cordon(
  node: NodeView,
  grant: Grant,
  now: number,
  policy: Policy,
  found: Pick<Hold, 'runId' | 'from' | 'workloads' | 'evictOnce' | 'fitness' | 'canary' | 'lookedBlocked' | 'trial'>,
): NodeChange & { hold: Hold } {
  const {
    pool,
    drain,
    hooks: {
      beforeDrain: [hook],
    },
  } = policy;
  const drainFrom = now + drain.loadBalancerWait;
  const deadline = hook ? now + hook.timeout : drainFrom + evictionTime(drain, found.trial);
  const times = { drainFrom: iso(drainFrom), deadline: iso(deadline) };
  return withCordon(
    node,
    { ...newHold(node, grant, now), ...times, ...found, pool, hooks: hookNamesOf(policy), hadVolumes: false },
    drain.loadBalancerWait > 0,
  );
}

/** Ends an attempt that has a grant and no cordon. This and the cordon are both conditional on the Node, so only one lands. */
export const revoke = (node: NodeView, grant: Grant, now: number, outcome: Outcome): NodeChange => ({
  hold: { ...newHold(node, grant, now), revoked: true, outcome },
});

// The steps, in order.

/** The next hook gets its own time, and after the last the drain gets all of its. */
export const passBeforeDrain =
  (name: string, now: number, policy: Policy): Transition =>
  ({ hold }) => {
    if (!hold.hooks || nextBeforeDrain(hold) !== name) return undefined;
    const beforeDrain = hold.hooks.beforeDrain.slice(1);
    const next = policy.hooks.beforeDrain.find((hook) => hook.name === beforeDrain[0]);
    // After an outage a hook can answer late, and the cordon must not grow by that.
    const passedAt = Math.min(now, Date.parse(hold.deadline));
    const drainFrom = Math.max(passedAt, Date.parse(hold.drainFrom));
    const deadline = next ? passedAt + next.timeout : drainFrom + evictionTime(policy.drain, hold.trial);
    const times = { drainFrom: iso(drainFrom), deadline: iso(deadline) };
    return { hold: { ...hold, ...times, hooks: { ...hold.hooks, beforeDrain } } };
  };

export const passTrial = (deadline: number): Transition =>
  when(isOnTrial, { trial: undefined, blockedBy: undefined, deadline: iso(deadline) });

export const beginPodWait = (deadline: number, blockedBy: string): Transition =>
  when(mayBeActivated, {
    podWait: { until: iso(deadline) },
    blockedBy,
    deadline: iso(deadline),
  });

export const endPodWait = (now: number, drain: Policy['drain'], trial?: string[]): Transition =>
  when(waitsForPods, {
    podWait: { until: iso(now), over: true },
    trial,
    blockedBy: undefined,
    deadline: iso(now + evictionTime(drain, trial)),
  });

export const beginActivation = (deadline: number): Transition =>
  when(mayBeActivated, { step: 'Activating', blockedBy: undefined, deadline: iso(deadline) });

export const orderReboot = (now: number, deadline: number): Transition =>
  when(mayBeRebooted, { step: 'Rebooting', orderedAt: iso(now), deadline: iso(deadline) });

export const noteReturn =
  (now: number, deadline: number): Transition =>
  (held) =>
    when((hold) => awaitsReboot(hold) && hasRebooted(held), {
      step: 'Returned',
      returnedAt: iso(now),
      returnedBootId: held.node.bootId,
      lostAt: undefined,
      deadline: iso(deadline),
    })(held);

export const beginVerification =
  (deadline: number, agentLost: boolean): Transition =>
  ({ node, hold }) =>
    hasReturned(hold)
      ? withoutCordon(node, { ...hold, step: 'Verifying', deadline: iso(deadline), agentLost: agentLost || undefined })
      : undefined;

/**
 * Moves the afterUncordon hooks on. Between them the deadline is `verifyBy`. After a failure the verification waits for a
 * retry, so a `verdict` that is already a setback is recorded now.
 */
export const advanceCleanUp =
  (step: CleanUpStep, verifyBy: number, verdict: Outcome): Transition =>
  ({ hold }) => {
    const hooks = hold.hooks && !hold.marks ? step(hold.hooks) : undefined;
    const outcome = hold.outcome ?? (hooks?.failed !== undefined && verdict.reason ? verdict : undefined);
    return hooks && { hold: { ...hold, hooks, outcome, deadline: hooks.until ?? iso(verifyBy) } };
  };

// Notes within a step.

export const noteRun = (runId: string): Transition => when(mayBeStopped, { runId });

export const noteBlockers = (blockedBy: string | undefined): Transition => when(isDraining, { blockedBy });

/** A workload that is on record keeps the pods that it was first seen with. */
export const noteReturningPods =
  (evictOnce: Hold['evictOnce']): Transition =>
  (held) =>
    when(mayBeStopped, { evictOnce: { ...evictOnce, ...held.hold.evictOnce } })(held);

export const noteVolumes =
  (leaving: number): Transition =>
  (held) =>
    when(isDraining, { hadVolumes: true, volumesLeft: Math.max(0, held.node.attachedVolumes - leaving) })(held);

export const extendDrain = (deadline: number): Transition =>
  when((hold) => isDraining(hold) && hold.deadline < iso(deadline), { deadline: iso(deadline) });

export const noteRefusedReboot = (blockedBy: string): Transition => when(awaitsReboot, { blockedBy });

/** A node that still reads as Ready is lost only if its reboot is overdue. */
export const noteLoss = (now: number): Transition =>
  when((hold, node) => !hold.lostAt && (!node.ready || (awaitsReboot(hold) && node.bootId === hold.bootId)), {
    lostAt: iso(now),
  });

// To an outcome, which is set once.

export const stop = (outcome: Outcome): Transition => when(mayBeStopped, { outcome });

/** For an order that is proved never to have been posted. */
export const withdrawOrder = (outcome: Outcome): Transition =>
  when(awaitsReboot, { step: 'Activating', orderedAt: undefined, outcome });

export const noteIgnoredReboot = (outcome: Outcome): Transition =>
  when((hold, node) => awaitsReboot(hold) && node.bootId === hold.bootId, { lostAt: undefined, outcome });

/** `returnedAt` is for a return that no step has noted. */
export const conclude =
  (outcome: Outcome, returnedAt?: number): Transition =>
  (held) =>
    when(awaitsVerdict, { outcome, returnedAt: held.hold.returnedAt ?? (returnedAt ? iso(returnedAt) : undefined) })(
      held,
    );

/**
 * Replaces an unreadable hold with one that can be finished. Its id has to be the grant's, or the slot would stay taken.
 * `reboot` is the command that the node has carried out since, if it has.
 */
export const takeOver =
  (outcome: Outcome, grant: Grant | undefined, reboot?: Command & { seenAt: number }): Transition =>
  ({ hold: { unreadable, ...guess } }) => {
    if (unreadable === undefined) return undefined;
    const hold = { ...guess, ...(grant && { id: grant.id, version: grant.version, request: grant.request }), outcome };
    if (!reboot) return { hold };
    const { version, bootId, issuedAt: orderedAt, seenAt } = reboot;
    return { hold: { ...hold, step: 'Returned', version, bootId, orderedAt, returnedAt: iso(seenAt) } };
  };

// After the outcome.

export const uncordon: Transition = ({ node, hold }) =>
  hold.outcome && hold.marks ? withoutCordon(node, { ...hold, lostAt: undefined }) : undefined;

export const waiveCleanUp: Transition = when((hold) => !hold.marks && hold.hooks, { hooks: undefined });

export const remove: Transition = ({ hold }) =>
  hold.outcome && !hold.marks && !owesCleanUp(hold.hooks) ? { hold: null } : undefined;
