/**
 * Every way in which an attempt is made and changed. Each takes the attempt and its Node as they were read, and returns
 * what to write, or nothing if the attempt is not at a stage that allows it.
 */
import type { Policy } from '../config/policies.js';
import { waitBeforeDrainMs } from '../config/policy.js';
import { iso, MINUTE, SECOND } from '../lib/time.js';
import type { Attempt, AttemptEvent, AttemptStatus, Outcome, Stage } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import type { Grant } from '../model/fleet-state.js';
import { outOfBalancers, withCordon, withoutCordon, type NodeChange } from './marks.js';
import { awaitsReboot, awaitsVerdict, isDraining, mayBeStopped, whatComesNext } from './next.js';
import { interrupted } from './outcomes.js';
import { owesHooks, type HookChange } from './owed-hooks.js';

export interface Held {
  node: NodeView;
  attempt: Attempt;
}

export interface Change {
  status?: Partial<AttemptStatus>;
  node?: NodeChange;
}

export type Transition = (held: Held) => Change | undefined;

/** The fleet's reasons for a grant are not all checked again at the cordon, so they must not be old. */
export const GRANT_LIFETIME_MS = 5 * MINUTE;

/** The kubelet's proof. The caller has matched the Node's UID. */
export const hasRebooted = ({ node, attempt }: Held): boolean =>
  node.ready && node.bootId !== '' && node.bootId !== attempt.bootId;

/**
 * Whether a node's leaving excuses it from a verdict. One that is still down after a third of `reboot.nodeTimeout` is
 * more likely being replaced because the release does not boot.
 */
export function isExcused({ node, attempt }: Held, now: number): boolean {
  const orderedAt = Date.parse(attempt.orderedAt ?? attempt.since);
  const late = awaitsReboot(attempt) && !node.ready && now - orderedAt > (Date.parse(attempt.deadline) - orderedAt) / 3;
  return awaitsVerdict(attempt) && node.leaving !== undefined && !attempt.lostAt && !late;
}

const when =
  (allows: (attempt: Attempt, node: NodeView) => unknown, status: Change['status']): Transition =>
  ({ node, attempt }) =>
    allows(attempt, node) ? { status } : undefined;

const isAt =
  (...stages: Stage['is'][]) =>
  ({ stage, outcome }: Attempt): boolean =>
    !outcome && stages.includes(stage.is);

/** No hook, trial or protected pod stands between the drain and its end. */
export const isEvicting = isAt('Evicting', 'LeavingBalancers', 'DetachingVolumes');

const enter = (stage: Stage, deadline: number): Change['status'] => ({
  stage,
  deadline: iso(deadline),
  blockedBy: undefined,
});

const withEvent = (
  { events }: Attempt,
  type: AttemptEvent['type'],
  now: number,
  message?: string,
): Change['status'] => ({
  events: [...events, { type, at: iso(now), message }],
});

export const newAttempt = ({ id, node, pool, variant, goal, grantedAt }: Grant): Attempt => ({
  ...{ id, resourceVersion: '', node, pool, variant, goal, grantedAt },
  stage: { is: 'Granted' },
  deadline: iso(Date.parse(grantedAt) + GRANT_LIFETIME_MS),
  ...{ since: grantedAt, drainFrom: grantedAt, bootId: '', before: { workloads: [] }, evictOnce: {}, events: [] },
});

// The stages, in order.

const beginEvictions = (
  from: number,
  { timeout, trialTimeout }: Policy['drain'],
  trial?: string[],
): Change['status'] =>
  trial
    ? enter({ is: 'Trial', pods: trial, since: iso(from) }, from + Math.min(trialTimeout, timeout))
    : enter({ is: 'Evicting' }, from + timeout);

/** Each hook gets its own time, and after the last the drain gets all of its. */
function beginHooks(
  [hook, ...later]: string[],
  now: number,
  drainFrom: number,
  policy: Policy,
  trial?: string[],
): Change['status'] {
  const { timeout = policy.drain.timeout } = policy.hooks.beforeDrain.find(({ name }) => name === hook) ?? {};
  const next = hook
    ? enter({ is: 'BeforeDrain', hook, later, trial }, now + timeout)
    : beginEvictions(drainFrom, policy.drain, trial);
  return { ...next, drainFrom: iso(drainFrom) };
}

/** For an attempt that has just been read as `Granted`, and that the rules allow. */
export function beginCordon(
  { node, attempt }: Held,
  now: number,
  policy: Policy,
  found: Change['status'],
  trial?: string[],
): Change {
  const { hooks } = policy;
  const namesOf = (stage: keyof typeof hooks): string[] => hooks[stage].map(({ name }) => name);
  const status = {
    ...found,
    ...beginHooks(namesOf('beforeDrain'), now, now + waitBeforeDrainMs(policy), policy, trial),
    since: iso(now),
    bootId: node.bootId,
    afterUncordon: hooks.afterUncordon.length > 0 ? { names: namesOf('afterUncordon') } : undefined,
  };
  return { status, node: withCordon(node, attempt.id, String(status.deadline), found?.leftBalancers ?? false) };
}

export const passBeforeDrain =
  (name: string, now: number, policy: Policy): Transition =>
  ({ attempt: { stage, outcome, deadline, drainFrom } }) => {
    if (stage.is !== 'BeforeDrain' || stage.hook !== name || outcome) return undefined;
    // After an outage a hook can answer late, and the cordon must not grow by that.
    const passedAt = Math.min(now, Date.parse(deadline));
    return {
      status: beginHooks(stage.later, passedAt, Math.max(passedAt, Date.parse(drainFrom)), policy, stage.trial),
    };
  };

/** A hook that has been corrected gets all of its time. */
export const restartBeforeDrain = (name: string, deadline: number): Transition =>
  when(({ stage, outcome }) => stage.is === 'BeforeDrain' && stage.hook === name && !outcome, {
    deadline: iso(deadline),
  });

export const passTrial =
  (drain: Policy['drain']): Transition =>
  ({ attempt: { stage } }) =>
    stage.is === 'Trial' ? { status: beginEvictions(Date.parse(stage.since), drain) } : undefined;

export const beginPodWait = (deadline: number, blockedBy: string): Transition =>
  when(isAt('Evicting', 'Stopping', 'LeavingBalancers', 'DetachingVolumes'), {
    ...enter({ is: 'AwaitingPods' }, deadline),
    blockedBy,
    waitedForPods: true,
  });

/** Other drains have not been leaving anything for this node's pods, and get a moment to notice. */
export const endPodWait = (now: number, drain: Policy['drain'], trial?: string[]): Transition =>
  when(isAt('AwaitingPods'), { ...beginEvictions(now, drain, trial), drainFrom: iso(now + 2 * SECOND) });

export const awaitSlowStop = (deadline: number): Transition =>
  when(isAt('Evicting', 'Stopping'), { ...enter({ is: 'Stopping' }, deadline), slowStopUntil: iso(deadline) });

export const endSlowStop = (now: number, drain: Policy['drain']): Transition =>
  when(isAt('Stopping'), beginEvictions(now, drain));

/** For a node that was a balancer's only target at its cordon. */
export const leaveBalancers =
  (rebootFrom: number): Transition =>
  ({ node, attempt }) =>
    isAt('Evicting')(attempt) && !attempt.leftBalancers
      ? { status: { leftBalancers: true, rebootFrom: iso(rebootFrom) }, node: outOfBalancers(node) }
      : undefined;

export const awaitBalancers =
  (deadline: number): Transition =>
  (held) =>
    when(
      isAt('Evicting'),
      enter({ is: 'LeavingBalancers' }, Math.max(deadline, Date.parse(held.attempt.deadline))),
    )(held);

/** The wait begins once, however often the drain is run. */
export const beginVolumeWait =
  (now: number, deadline: number): Transition =>
  (held) =>
    when(
      isAt('Evicting', 'LeavingBalancers'),
      enter({ is: 'DetachingVolumes', since: iso(now) }, Math.max(deadline, Date.parse(held.attempt.deadline))),
    )(held);

export const beginActivation = (deadline: number): Transition =>
  when(isEvicting, enter({ is: 'Activating' }, deadline));

export const orderReboot = (now: number, deadline: number): Transition =>
  when(isAt('Activating'), { ...enter({ is: 'Rebooting' }, deadline), orderedAt: iso(now) });

export const enterReturned =
  (now: number, deadline: number): Transition =>
  (held) =>
    when((attempt) => awaitsReboot(attempt) && hasRebooted(held), {
      ...enter({ is: 'Returned' }, deadline),
      ...withEvent(held.attempt, 'Returned', now),
      returned: { at: iso(now), bootId: held.node.bootId, version: held.node.osVersion },
      lostAt: undefined,
    })(held);

export const beginVerification =
  (now: number, deadline: number, agentLost: boolean): Transition =>
  ({ node, attempt }) =>
    attempt.stage.is === 'Returned'
      ? {
          status: {
            ...enter({ is: 'Verifying' }, deadline),
            uncordonedAt: iso(now),
            agentLost: agentLost || undefined,
          },
          node: withoutCordon(node, attempt),
        }
      : undefined;

/**
 * Moves the afterUncordon hooks on, which needs no Node. Between them the deadline is `verifyBy`. After a failure the
 * verification waits for a retry, so a `verdict` that is already a setback is recorded now.
 */
export function changeHooks(
  attempt: Attempt,
  change: HookChange,
  now: number,
  verifyBy: number,
  verdict?: Outcome,
): Change | undefined {
  const { stage, afterUncordon: before, outcome, ended } = attempt;
  const hooks = before && ['Verifying', 'AfterUncordon'].includes(stage.is) ? change(before) : undefined;
  if (!hooks) return undefined;
  const failed = hooks.retrying ? undefined : hooks.failed;
  const status = {
    afterUncordon: hooks,
    deadline: hooks.until ?? iso(verifyBy),
    ...(failed !== undefined && withEvent(attempt, 'HookFailed', now, failed)),
    outcome: outcome ?? (failed !== undefined && verdict?.reason ? verdict : undefined),
    ...(ended && !owesHooks(hooks) && enter({ is: 'Finished' }, now)),
  };
  return { status };
}

// Notes within a stage.

export const noteRun = (runId: string): Transition => when(mayBeStopped, { runId });

export const noteBlockers = (blockedBy: string | undefined): Transition => when(isDraining, { blockedBy });

/** A workload that is on record keeps the pods that it was first seen with. */
export const noteReturningPods =
  (evictOnce: Attempt['evictOnce']): Transition =>
  (held) =>
    when(mayBeStopped, { evictOnce: { ...evictOnce, ...held.attempt.evictOnce } })(held);

export const noteVolumes =
  (leaving: number): Transition =>
  (held) =>
    when(isDraining, { volumesLeft: Math.max(0, held.node.attachedVolumes - leaving) })(held);

export const noteRefusedReboot = (blockedBy: string): Transition => when(awaitsReboot, { blockedBy });

/** A node that still reads as Ready is lost only if its reboot is overdue. */
export const noteLoss =
  (now: number): Transition =>
  (held) =>
    when(
      (attempt, node) => !attempt.lostAt && (!node.ready || (awaitsReboot(attempt) && node.bootId === attempt.bootId)),
      { lostAt: iso(now), ...withEvent(held.attempt, 'Lost', now) },
    )(held);

// To an outcome, which is set once.

export const stop = (outcome: Outcome): Transition => when(mayBeStopped, { outcome });

/** For an order that is proved never to have been posted. */
export const withdrawOrder = (outcome: Outcome): Transition =>
  when(awaitsReboot, { stage: { is: 'Activating' }, orderedAt: undefined, outcome });

export const noteIgnoredReboot = (outcome: Outcome): Transition =>
  when((attempt, node) => awaitsReboot(attempt) && node.bootId === attempt.bootId, { lostAt: undefined, outcome });

export const conclude = (outcome: Outcome): Transition => when(awaitsVerdict, { outcome });

// After the outcome.

/** A cordon may be on its way. Once the Node has changed it cannot land, and only then may the slot go to another node. */
export const fenceCordon: Transition = ({ node, attempt: { id, stage, outcome, deadline } }) =>
  outcome && stage.is === 'Granted' && !node.claim
    ? { node: { claim: { attempt: id, giveBackBy: deadline } } }
    : undefined;

export const liftCordon: Transition = ({ node, attempt }) =>
  attempt.outcome && node.claim ? { node: withoutCordon(node, attempt) } : undefined;

function ending(attempt: Attempt, ended: NonNullable<Attempt['ended']>, hooksBy: number): Change['status'] {
  const now = Date.parse(ended.at);
  const next = owesHooks(attempt.afterUncordon)
    ? enter({ is: 'AfterUncordon' }, hooksBy)
    : enter({ is: 'Finished' }, now);
  return { ...next, ...withEvent(attempt, 'Ended', now), ended, lostAt: undefined };
}

/** It comes after the uncordon, so that the slot is never free while the node is still out. */
export const end =
  (now: number, hooksBy: number, retryAt: string | undefined): Transition =>
  ({ node, attempt }) =>
    whatComesNext(attempt) === 'giveBack' && !node.claim
      ? { status: ending(attempt, { at: iso(now), retryAt }, hooksBy) }
      : undefined;

/** An auto-scaling group replaces a machine that does not boot. A spot node can go at any time, so its deletion shows nothing. */
export function endWithoutNode(attempt: Attempt, now: number, hooksBy: number): Change | undefined {
  if (attempt.ended) return undefined;
  const vanished = awaitsReboot(attempt) && !attempt.spot;
  const outcome: Outcome = vanished
    ? { reason: 'NodeLost', message: 'The node was deleted while it was rebooting.', retry: 'now' }
    : interrupted('The node was deleted.');
  const ended = { at: iso(now), nodeDeleted: true };
  return { status: { ...ending(attempt, ended, hooksBy), outcome: attempt.outcome ?? outcome } };
}
