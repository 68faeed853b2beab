/** Turns a node's plan into the shadow's fields for people, Brupop's among them. */
import { isHeld, hasFailedHook } from '../attempt/next.js';
import { tallyOf } from '../attempt/past.js';
import type { FleetPolicy } from '../config/policies.js';
import type { WorkflowDisplay } from '../model/messages.js';
import { changedKeys } from '../lib/json.js';
import type { NodePlan } from '../fleet/plan.js';
import type { Condition, ShadowSpec, ShadowStatus } from '../model/shadow.js';
import { isActive, needsPerson, runsByItself, type NodeStatus } from '../model/reasons.js';
import { iso } from '../lib/time.js';

const TIMELINE_LENGTH = 20;

export const BRUPOP_STATES = [
  'Idle',
  'StagedAndPerformedUpdate',
  'RebootedIntoUpdate',
  'MonitoringUpdate',
  'ErrorReset',
] as const;
type BrupopState = (typeof BRUPOP_STATES)[number];

/** As in Brupop, `current` is the last step finished and `target` the step asked for. */
export function brupopStates({ node, status }: NodePlan): { current: BrupopState; target: BrupopState } {
  if (hasFailedHook(node.attempt)) return { current: 'ErrorReset', target: 'Idle' };
  if (['Verifying', 'AfterUncordon'].includes(node.attempt?.stage.is ?? ''))
    return { current: 'MonitoringUpdate', target: 'Idle' };
  if (node.attempt?.stage.is === 'Returned') return { current: 'RebootedIntoUpdate', target: 'MonitoringUpdate' };
  if (isHeld(node) || status.phase === 'Draining')
    return { current: 'StagedAndPerformedUpdate', target: 'RebootedIntoUpdate' };
  if (status.phase === 'Staging') return { current: 'Idle', target: 'StagedAndPerformedUpdate' };
  return { current: status.phase === 'Failed' ? 'ErrorReset' : 'Idle', target: 'Idle' };
}

function conditions({ phase, reason }: NodeStatus, before: Condition[], at: string): Condition[] {
  const truths = { UpToDate: phase === 'UpToDate', Updating: isActive(phase), NeedsAttention: needsPerson(reason) };
  return Object.entries(truths).map(([type, holds]) => {
    const status = holds ? 'True' : 'False';
    const unchanged = before.find((condition) => condition.type === type && condition.status === status);
    return { type, status, reason: reason ?? phase, lastTransitionTime: unchanged?.lastTransitionTime ?? at };
  });
}

/** The version that the node is due for, or will be once an earlier pool or a person lets it go. */
export const shownTarget = ({ target, awaited, status: { reason } }: NodePlan): string | undefined =>
  target ?? (reason === 'AwaitingPool' || reason === 'AwaitingApproval' ? awaited : undefined);

/** Without pools, a Temporal that others run needs no search attribute for them. */
export const displayOf = (planned: NodePlan, { hasPools }: FleetPolicy): WorkflowDisplay => ({
  ...planned.status,
  targetVersion: shownTarget(planned),
  ...(hasPools && { pool: planned.pool }),
});

export const hasMoved = ({ shadow, status }: NodePlan): boolean =>
  shadow?.status.phase !== status.phase || shadow.status.reason !== status.reason;

export function displayedStatus(planned: NodePlan, now: number): ShadowStatus {
  const { node, shadow, pool, status, goal, version, mayStage, budgetWaitSince, blockedSince, noRoomSince } = planned;
  const { phase, reason, message } = status;
  const { timeline = [], conditions: before = [] } = shadow?.status ?? {};
  const tally = tallyOf(node, shadow, goal ?? { to: '' });
  const at = iso(now);
  return {
    pool,
    phase,
    reason,
    message,
    mayStage,
    mayStageSince: mayStage && ((mayStage === shadow?.status.mayStage && shadow.status.mayStageSince) || at),
    budgetWaitSince,
    blockedSince,
    noRoomSince,
    current_state: brupopStates(planned).current,
    target_version: shownTarget(planned) ?? version,
    crash_count: tally.setbacks,
    state_transition_failure_timestamp: tally.setback?.at,
    ...(hasMoved(planned) && {
      since: at,
      timeline: [...timeline, { at, phase, reason }].slice(-TIMELINE_LENGTH),
      conditions: conditions(status, before, at),
    }),
  };
}

export function displayedSpec(planned: NodePlan, now: number): ShadowSpec {
  const state = brupopStates(planned).target;
  const moved = state !== planned.shadow?.spec.state;
  return {
    state,
    version: planned.target,
    settings: planned.settings,
    ...(moved && { state_transition_timestamp: iso(now) }),
  };
}

/** A shadow that is `resting` was written a moment ago, and is not written again for a new wording or a brief step. */
export function needsRedisplay(planned: NodePlan, resting: boolean, now: number): boolean {
  const { shadow, node, status } = planned;
  // A shadow is created a moment before the first report lands in it, and that is no missing agent.
  if (!shadow || (!shadow.status.host && !isHeld(node))) return false;
  // Its cordon follows within moments, and would need another write. If it does not, the node reports `Stalled`.
  if (status.phase === 'Draining' && !isHeld(node)) return false;
  // The reboot is never skipped. It waits for its order, whose conditional write would otherwise lose to this one.
  const rebootOrdered = status.phase === 'Rebooting' && shadow.spec.command?.action === 'reboot';
  if (resting && !rebootOrdered && runsByItself(status) && runsByItself(shadow.status)) return false;
  const changed = [
    ...changedKeys(shadow.spec, displayedSpec(planned, now)),
    ...changedKeys(shadow.status, displayedStatus(planned, now)),
  ];
  return changed.some((key) => key !== 'message' || !resting);
}
