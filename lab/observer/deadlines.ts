/** Promise 3: a hold's deadline is one that the values allow, and it is kept. */
import { HOUR, SECOND } from '../../domain/lib/time.js';
import type { SeenHold } from './records.js';
import { brokenIf } from './steps.js';
import type { Allowances } from './values.js';

/** The watchdog's 3 s, and a worker's start and its writes on a loaded machine. */
const LATENESS_MS = 15 * SECOND;
/** Without an agent, two renewals of a Lease prove that a node never rebooted. The slowest kubelet here takes 20 s each. */
const TWO_LEASES_MS = 40 * SECOND;

function latestDeadline(hold: SeenHold, heldFrom: number, now: number, { waits }: Allowances): number {
  const { step } = hold;
  const { drain, trial, pods, volumes, answer, node, agent, verify, before, after } = waits;
  if (step === 'Draining') {
    const evictedBy = heldFrom + before + (hold.trial ? trial : drain) + (hold.podWait ? pods : 0);
    // The wait for volumes starts when the last pod has left.
    return Math.max(evictedBy, hold.hadVolumes !== false && volumes > 0 ? now + volumes + answer : 0);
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
  hold: SeenHold,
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
