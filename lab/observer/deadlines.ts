/** Promise 3: a hold's deadline is one that the values allow, and it is kept. */
import { HOUR, MINUTE, SECOND } from '../../domain/lib/time.js';
import type { SeenHold } from './records.js';
import { brokenIf } from './steps.js';
import { BALANCER_WAIT_MS, type Allowances } from './values.js';

/** The watchdog's 3 s, and a worker's start and its writes on a loaded machine. */
const LATENESS_MS = 15 * SECOND;
/** Without an agent, two renewals of a Lease prove that a node never rebooted. The slowest kubelet here takes 20 s each. */
const TWO_LEASES_MS = 40 * SECOND;

/** `graceMs` is the longest grace period among the pods that the node has had. */
type TimedHold = SeenHold & { graceMs?: number };

/** A slow pod gets its grace period and a minute, and the drain a fresh timeout afterwards. */
function latestAfterSlowStop(hold: TimedHold, now: number, { slowStopAbove, waits }: Allowances): number {
  const { stage, slowStopUntil, graceMs = 0 } = hold;
  if (graceMs <= slowStopAbove) return 0;
  const stoppedBy = now + graceMs + MINUTE;
  if (stage?.is === 'Stopping') return stoppedBy;
  return slowStopUntil ? Math.max(now, Math.min(stoppedBy, Date.parse(slowStopUntil))) + waits.drain : 0;
}

function latestOutOfBalancers({ stage, rebootFrom = '' }: SeenHold, now: number, values: Allowances): number {
  if (stage?.is !== 'LeavingBalancers' || !values.protects.traffic) return 0;
  return Math.max(now, Math.min(now + BALANCER_WAIT_MS, Date.parse(rebootFrom) || 0)) + values.waits.answer;
}

function latestDeadline(hold: TimedHold, heldFrom: number, now: number, values: Allowances): number {
  const { step } = hold;
  const { drain, trial, pods, volumes, answer, node, agent, verify, before, after } = values.waits;
  if (step === 'Draining') {
    const evictedBy = heldFrom + before + (hold.trial ? trial : drain) + (hold.podWait ? pods : 0);
    // The wait for volumes starts when the last pod has left.
    const detachedBy = hold.hadVolumes !== false && volumes > 0 ? now + volumes + answer : 0;
    return Math.max(
      evictedBy,
      detachedBy,
      latestAfterSlowStop(hold, now, values),
      latestOutOfBalancers(hold, now, values),
    );
  }
  const allowed: Record<string, number> = {
    Activating: 2 * answer,
    Rebooting: node,
    Returned: agent,
    Verifying: Math.max(verify, after),
  };
  return now + (allowed[step ?? ''] ?? Infinity);
}

/** For a deadline that has just been written, in a hold that was first seen at `heldFrom`. */
export function deadlineTooFar(
  name: string,
  hold: TimedHold,
  heldFrom: number,
  now: number,
  values: Allowances[],
): string[] {
  const { step, deadline } = hold;
  const latest = Math.max(...values.map((one) => latestDeadline(hold, heldFrom, now, one)));
  return brokenIf(deadline > latest + SECOND, 3, `${name} has a later deadline than the values allow for ${step}`);
}

export interface Cordoned {
  name: string;
  hold: SeenHold | undefined;
  /** When the hold's deadline last changed, or the hold went. */
  changedAt: number;
  bootId: string | undefined;
  /** Since when the node has been Ready, and Gantry able to act. */
  ableSince: number;
}

export function leftCordoned(node: Cordoned, now: number, values: Allowances[]): string[] {
  const { name, hold, changedAt, bootId, ableSince } = node;
  const deadline = hold ? hold.deadline || changedAt + HOUR : changedAt;
  // A host that may be armed is disarmed before its uncordon.
  const mayBeArmed = hold && hold.step !== 'Draining' && (hold.bootId ?? bootId) === bootId;
  const disarm = mayBeArmed ? Math.max(...values.map(({ waits }) => waits.answer)) : 0;
  const proof = mayBeArmed && hold.step === 'Rebooting' ? TWO_LEASES_MS : 0;
  const late = now > Math.max(deadline, ableSince) + proof + disarm + LATENESS_MS;
  const how = hold ? `past its deadline, in step ${hold.step}` : 'with no hold';
  return brokenIf(late, 3, `${name} is Ready and was left cordoned ${how}`);
}
