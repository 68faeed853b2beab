/** Follows the reboot requests: which nodes are done, and whether one has failed. These functions edit a draft of the state. */
import { iso } from '../lib/time.js';
import { shortUid, type FleetState, type Grant } from '../model/fleet-state.js';
import { meaningOf, type Reason } from '../model/reasons.js';
import { awaitsRebootOf, isRequestOpen } from '../rules/reboot-request.js';
import { holdsSlot, type Member } from '../rules/members.js';

const MAX_FAILED_KEPT = 200;

/** A node that is lost in an update stops its requests too, since what they are for may be the cause. */
export function noteFailedReboot(
  draft: FleetState,
  { node, goal }: Grant,
  reason: Reason | undefined,
  now: number,
): void {
  const cause = (goal.request ?? reason === 'NodeLost') && meaningOf(reason).stopsReboots;
  for (const request of cause ? (draft.rebootRequests ?? []) : []) {
    if (!(shortUid(node.uid) in request.nodes) || request.failed?.includes(node.name)) continue;
    request.failed = [...(request.failed ?? []), node.name].slice(-MAX_FAILED_KEPT);
    request.stopped ??= { at: iso(now), cause: `${node.name} ${cause}.` };
  }
}

/** A node stays in its request until its attempt is over, since that may yet fail. */
export function settleRequests(draft: FleetState, members: Member[]): void {
  const open = draft.rebootRequests?.filter((request) => {
    const isOwed = (one: Member): boolean => awaitsRebootOf(request, one.node) || holdsSlot(one);
    const left = new Set(members.flatMap((one) => (isOwed(one) ? shortUid(one.node.uid) : [])));
    request.nodes = Object.fromEntries(Object.entries(request.nodes).filter(([uid]) => left.has(uid)));
    return isRequestOpen(request);
  });
  draft.rebootRequests = open?.length ? open : undefined;
}
