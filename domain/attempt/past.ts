/**
 * What a node's ended attempts add up to. The shadow has what no attempt tells of: failed downloads, aborts, retries,
 * and the totals that releases before 0.3.0 kept there.
 */
import type { Policy } from '../config/policies.js';
import { backoffMs } from '../lib/backoff.js';
import { DAY, iso } from '../lib/time.js';
import type { Attempt, Baseline, Outcome, Target } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { runningVersion, storedTally, type Shadow, type Tally, type Update } from '../model/shadow.js';
import { wasOrdered } from './next.js';

/** A finished attempt is deleted this long after its end, unless `stillNeeded` names it. */
const KEEP_MS = 7 * DAY;
const KEEP_INTERRUPTED_MS = DAY / 24;
/** More setbacks than this make the backoff no longer. */
const SETBACKS_KEPT = 20;

const tallyKey = ({ to, request }: Target): string => request ?? to;

/** An abort is counted on the shadow. */
const isSetback = ({ outcome }: Attempt): boolean => outcome?.reason !== undefined && outcome.retry === 'backoff';

const counts = (attempt: Attempt): boolean => wasOrdered(attempt) || isSetback(attempt);

/** The attempts at `target` since the node last had another. Updates and reboots on request are counted apart. */
function triesAt({ past = [] }: NodeView, target: Target): Attempt[] {
  const ofKind = past.filter((attempt) => counts(attempt) && !attempt.goal.request === !target.request);
  return ofKind.slice(ofKind.findLastIndex(({ goal }) => tallyKey(goal) !== tallyKey(target)) + 1);
}

function setbackOf(attempt: Attempt, retriedAt: string): Tally['setback'] {
  const { outcome, ended, lookedBlocked } = attempt;
  if (!outcome?.reason || !ended || !isSetback(attempt)) return undefined;
  const { reason, message } = outcome;
  // A drain that looked clear and failed would look clear again at once, so it has to wait out its backoff.
  const untilClear = (lookedBlocked && (reason === 'DrainBlocked' || reason === 'DoNotDisturb')) || undefined;
  return {
    reason,
    message,
    at: ended.at,
    retryAt: retriedAt > ended.at ? ended.at : (ended.retryAt ?? ended.at),
    untilClear,
  };
}

/** Only a retry lets the node go on. */
export const isAborted = ({ setback }: Tally): boolean => setback !== undefined && setback.retryAt === undefined;

/** What has been tried on this node for one version, or for one reboot request. */
export function tallyOf(node: NodeView, shadow: Shadow | undefined, target: Target): Tally {
  const stored = storedTally(shadow, target);
  const { retriedAt = '', lastAttempt } = shadow?.status ?? {};
  const tries = triesAt(node, target).filter(({ id }) => id !== lastAttempt?.id);
  const last = tries.at(-1);
  const lastRebootAt = tries.findLast(wasOrdered)?.ended?.at ?? stored.setback?.at ?? '';
  const storedStands = !last || isAborted(stored) || String(last.ended?.at) < (stored.setback?.at ?? '');
  return {
    ...stored,
    reboots: stored.reboots + tries.filter(wasOrdered).length,
    setbacks: stored.setbacks + tries.filter(isSetback).length,
    setback: storedStands ? stored.setback : setbackOf(last, retriedAt),
    retried: retriedAt > lastRebootAt,
  };
}

/** The tally of the node's last attempt, or else the one on its shadow. */
export function lastTally(node: NodeView, shadow: Shadow | undefined, kind: 'update' | 'reboot'): Tally {
  const { tally, rebootTally } = shadow?.status ?? {};
  const stored = kind === 'reboot' ? { to: '', request: rebootTally?.version ?? kind } : { to: tally?.version ?? '' };
  const last = node.past?.findLast((attempt) => counts(attempt) && !attempt.goal.request === (kind === 'update'));
  return tallyOf(node, shadow, last?.goal ?? stored);
}

/** A retry grants one more reboot if none is left. */
export const hasRebootLeft = ({ reboots, retried }: Tally, policy: Policy): boolean =>
  reboots < policy.rollout.maxAttempts || retried === true;

/** When the node may be tried again, after one more setback than `tally` has. */
export const retryTime = ({ setbacks }: Tally, { retry }: Outcome, policy: Policy, now: number): string | undefined =>
  retry === 'backoff' ? iso(now + backoffMs(setbacks + 1, policy.rollout.retryBackoff, DAY)) : undefined;

/** For a setback outside an attempt. An abort outlasts any other. */
export function withSetback(stored: Tally, outcome: Outcome, policy: Policy, now: number): Tally {
  const { reason = 'Aborted', message } = outcome;
  const setback = { reason, message, at: iso(now), retryAt: retryTime(stored, outcome, policy, now) };
  return isAborted(stored) ? stored : { ...stored, setbacks: stored.setbacks + 1, setback };
}

export const arrivalIn = ({ goal, returned, before }: Attempt): Update | undefined =>
  returned && {
    version: goal.to,
    from: goal.from,
    at: returned.at,
    bootId: returned.bootId,
    ...(before satisfies Baseline),
  };

const hasArrived = ({ goal, returned, outcome }: Attempt): boolean =>
  !goal.request && returned !== undefined && outcome?.reason !== 'BootFallback' && outcome?.reason !== 'Interrupted';

const hasRebootedOnRequest = (attempt: Attempt): boolean =>
  attempt.goal.request !== undefined && wasOrdered(attempt) && attempt.outcome?.reason !== 'RebootIgnored';

/** The last update that Gantry has finished on the node. */
export function lastUpdateOf({ past = [] }: NodeView, shadow: Shadow | undefined): Update | undefined {
  const arrival = past.findLast(hasArrived);
  const update = arrival ? arrivalIn(arrival) : shadow?.status.lastUpdate;
  const reboot = past.findLast(hasRebootedOnRequest);
  const rebootedAt = reboot?.returned?.at ?? reboot?.orderedAt;
  return update && rebootedAt && rebootedAt > update.at
    ? { ...update, rebootedAt, bootId: reboot?.returned?.bootId }
    : update;
}

/** The update that took the node to the version that it runs, if Gantry made it. */
export function currentUpdate(node: NodeView, shadow: Shadow | undefined): Update | undefined {
  const { attempt } = node;
  const update = (attempt && !attempt.goal.request ? arrivalIn(attempt) : undefined) ?? lastUpdateOf(node, shadow);
  return update?.version === runningVersion(node, shadow) ? update : undefined;
}

/** Its last attempt, if the window closed on that one's drain. */
export function lastCutShort({ past = [] }: NodeView): Attempt | undefined {
  const last = past.findLast(({ bootId }) => bootId);
  return last?.outcome?.reason === 'OutsideWindow' ? last : undefined;
}

/** The tries at `target` that cordoned the node and ended with no backoff, since its last reboot, setback or retry. */
export function recentInterruptions(
  { past = [] }: NodeView,
  shadow: Shadow | undefined,
  target: Target,
  now: number,
): Attempt[] {
  return past.slice(past.findLastIndex(counts) + 1).filter(({ ended: { at = '' } = {}, bootId, goal }) => {
    const isRecent = at > (shadow?.status.retriedAt ?? '') && now - Date.parse(at) < KEEP_INTERRUPTED_MS;
    return isRecent && bootId && tallyKey(goal) === tallyKey(target);
  });
}

/** The attempts that the functions above read. */
function stillNeeded(node: NodeView): (Attempt | undefined)[] {
  const { past = [] } = node;
  const latestTries = [true, false].flatMap((isUpdate) => {
    const last = past.findLast((attempt) => counts(attempt) && !attempt.goal.request === isUpdate);
    const tries = last ? triesAt(node, last.goal) : [];
    return [...tries.filter(wasOrdered), ...tries.slice(-SETBACKS_KEPT)];
  });
  return [past.findLast(hasArrived), past.findLast(hasRebootedOnRequest), lastCutShort(node), ...latestTries];
}

/** `node` is the attempt's, unless that has been deleted. */
export function mayBePruned(attempt: Attempt, node: NodeView | undefined, now: number): boolean {
  // One that cannot be read may be a later release's.
  if (!attempt.node.uid || attempt.unreadable) return false;
  const age = now - Date.parse(attempt.ended?.at ?? attempt.since);
  if (attempt.stage.is !== 'Finished' || age < (counts(attempt) ? KEEP_MS : KEEP_INTERRUPTED_MS)) return false;
  return !node || !stillNeeded(node).some((needed) => needed?.id === attempt.id);
}
