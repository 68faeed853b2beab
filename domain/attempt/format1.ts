/** Makes attempts of what releases before 0.3.0 kept in four places: the Node's hold, a grant, the shadow and a departure. */
import { z } from 'zod';
import { DEFAULT_POOL } from '../config/policies.js';
import { baselineSchema, claimSchema, outcomeSchema, type Attempt, type Claim, type Stage } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { goalOfFormat1, hooksOfFormat1 } from '../model/state-format1.js';
import { releaseKey, type FleetState, type Grant } from '../model/fleet-state.js';
import { archOf, runningVersion, type Shadow } from '../model/shadow.js';
import { wasOrdered } from './next.js';
import { newAttempt } from './transitions.js';

const time = z.iso.datetime();
const [text, flag] = [z.string().optional(), z.boolean().optional()];

const holdSchema = baselineSchema.extend({
  format: z.literal(1),
  ...{ id: z.string(), runId: z.string(), version: z.string(), from: z.string(), bootId: z.string() },
  ...{ since: time, drainFrom: time, deadline: time, pool: text, request: text, blockedBy: text },
  ...{ orderedAt: time.optional(), returnedAt: time.optional(), returnedBootId: text, lostAt: time.optional() },
  ...{ canary: flag, lookedBlocked: flag, hadVolumes: flag, agentLost: flag, revoked: flag },
  step: z.enum(['Draining', 'Activating', 'Rebooting', 'Returned', 'Verifying']),
  marks: claimSchema.shape.marks,
  hooks: hooksOfFormat1.optional(),
  evictOnce: z.record(z.string(), z.array(z.string())),
  trial: z.array(z.string()).optional(),
  podWait: z.object({ until: time, over: flag }).optional(),
  volumesLeft: z.number().optional(),
  outcome: outcomeSchema.extend({ exactReason: outcomeSchema.shape.reason }).optional(),
});

type Hold = z.infer<typeof holdSchema>;

export function claimOfFormat1(stored: unknown): Claim | undefined {
  const hold = holdSchema.safeParse(stored).data;
  return hold && { attempt: hold.id, marks: hold.marks, giveBackBy: hold.deadline };
}

function stageOf({ step, revoked, hooks, trial, podWait, drainFrom }: Hold): Stage {
  const [hook, ...later] = hooks?.beforeDrain ?? [];
  if (revoked) return { is: 'Granted' };
  if (step !== 'Draining') return { is: step };
  if (hook) return { is: 'BeforeDrain', hook, later, trial };
  if (podWait && !podWait.over) return { is: 'AwaitingPods' };
  return trial ? { is: 'Trial', pods: trial, since: podWait?.until ?? drainFrom } : { is: 'Evicting' };
}

const owedIn = (hooks: Hold['hooks']): Attempt['afterUncordon'] =>
  hooks && {
    names: hooks.afterUncordon,
    until: hooks.until,
    failed: hooks.failed,
    retrying: hooks.retrying,
    retries: hooks.retries,
  };

/** An arrival that the old planner has put into the history must not go there again. */
const arrivalEvents = (at: string | undefined, grant: Grant | undefined): Attempt['events'] =>
  at && !grant?.format1?.arrivedAt ? [{ type: 'Returned', at }] : [];

export function attemptOfHold(
  stored: unknown,
  node: NodeView,
  shadow: Shadow | undefined,
  { grants, releases }: FleetState,
): Attempt {
  const [hold, grant] = [holdSchema.parse(stored), grants[node.uid]];
  const { id, since, returnedAt, lostAt, outcome, workloads, fitness } = hold;
  const { deadline, drainFrom, bootId, runId, canary, evictOnce, lookedBlocked, blockedBy, orderedAt, agentLost } =
    hold;
  const spec = {
    node: { name: node.name, uid: node.uid },
    pool: hold.pool ?? DEFAULT_POOL,
    variant: grant?.variant ?? shadow?.status.host?.variant ?? '',
    goal: goalOfFormat1(hold),
    grantedAt: grant?.grantedAt ?? since,
  };
  // A loss that `gantry resume` has excused must not halt the release again.
  const excusedAt = hold.request ? undefined : releases[releaseKey(spec.variant, hold.version)]?.excused?.at;
  const loss = lostAt && lostAt > (excusedAt ?? '') ? [{ type: 'Lost', at: lostAt } as const] : [];
  return {
    ...newAttempt({ id, ...spec, seen: 0 }),
    ...{
      since,
      deadline,
      drainFrom,
      bootId,
      runId,
      canary,
      evictOnce,
      lookedBlocked,
      blockedBy,
      orderedAt,
      lostAt,
      agentLost,
    },
    stage: stageOf(hold),
    before: { workloads, fitness },
    arch: archOf(node, shadow),
    spot: grant?.format1?.atRisk?.spot,
    waitedForPods: hold.podWait && true,
    // Gantry 0.1.0 did not note volumes, so every one that no remaining pod claims is waited for.
    volumesLeft: hold.hadVolumes === false ? undefined : (hold.volumesLeft ?? node.attachedVolumes),
    returned: returnedAt
      ? { at: returnedAt, bootId: hold.returnedBootId ?? node.bootId, version: node.osVersion }
      : undefined,
    afterUncordon: owedIn(hold.hooks),
    outcome: outcome && {
      reason: outcome.exactReason ?? outcome.reason,
      message: outcome.message,
      retry: outcome.retry,
    },
    events: [...loss, ...arrivalEvents(returnedAt, grant)],
  };
}

/** For a grant whose node has no hold: the attempt has not begun, or is over, or its node has been deleted. */
export function attemptOfGrant(grant: Grant, node: NodeView | undefined, shadow: Shadow | undefined): Attempt {
  const { grantedAt: at, format1: { hooks, rebooting, atRisk, departed } = {} } = grant;
  const { lastAttempt, lastUpdate, reportedAt } = shadow?.status ?? {};
  const arrival = lastUpdate && lastUpdate.at >= at ? lastUpdate : undefined;
  // A grant of Gantry 0.1.0 does not say which version the node leaves.
  const from = grant.goal.from || (arrival?.from ?? (node && runningVersion(node, shadow)) ?? '');
  const attempt = newAttempt({ ...grant, goal: { ...grant.goal, from } });
  if (node && lastAttempt?.id !== grant.id) return attempt;
  if (!node) {
    const stage: Stage = { is: departed ? 'AfterUncordon' : rebooting ? 'Rebooting' : 'Evicting' };
    const gone = { ...attempt, stage, afterUncordon: owedIn(hooks), orderedAt: rebooting ? at : undefined };
    const outcome = { reason: 'Interrupted', message: 'The node was deleted.', retry: 'now' } as const;
    const arch = atRisk?.cohort.split('/').at(-1);
    return { ...gone, arch, spot: atRisk?.spot, ...(departed && { outcome, ended: { at, nodeDeleted: true } }) };
  }
  const { reason, rebooted } = lastAttempt ?? {};
  // A reboot on request leaves no `lastUpdate` of its own.
  const returnedAt = arrival?.at ?? (grant.goal.request && rebooted && !reason ? reportedAt : undefined);
  return {
    ...attempt,
    stage: { is: 'Finished' },
    orderedAt: rebooted ? at : undefined,
    before: { workloads: arrival?.workloads ?? [], fitness: arrival?.fitness },
    returned: arrival && { at: arrival.at, bootId: arrival.bootId ?? node.bootId, version: arrival.version },
    outcome: { reason, message: 'The attempt ended before Gantry was upgraded.', retry: 'now' },
    ended: { at },
    events: [...arrivalEvents(returnedAt, grant), { type: 'Ended', at }],
  };
}

/**
 * An old worker that finds its hold gone takes the attempt for one that never began, and revokes it. That must not
 * replace the record of a reboot. Only at `Rebooting` can an order really be withdrawn.
 */
export const supersedes = (attempt: Attempt, stored: Attempt): boolean =>
  wasOrdered(attempt) || !wasOrdered(stored) || stored.stage.is === 'Rebooting';
