/** Every way in which Gantry itself can be stuck. `status`, `doctor` and the metrics all read this list. */
import { oneLine, shortList, plural } from '../lib/text.js';
import { clock, SECOND, MINUTE } from '../lib/time.js';
import { LEASE_DURATION_MS, type PlannerLease } from '../model/planner-lease.js';
import { heldNodes, shadowIn, sharesShadowsWithBrupop, type Snapshot } from '../model/snapshot.js';
import { brupopObstacle } from '../rules/fleet-rules.js';
import { missedDeadline } from '../fleet/missed-deadline.js';
import { standstills, type Stall } from '../rules/standstill.js';

const PLANNER_STOPPED_AFTER_MS = 45 * SECOND;

const HISTORY_LATE_MS = 5 * MINUTE;

/** Says so while an update moves the bundled Temporal, which is then away as planned. It has `verify.timeout` for each stage. */
export function temporalsMove(snapshot: Snapshot): string | undefined {
  const { namespace, now, policyFor } = snapshot;
  const isTemporal = ({ key }: { key: string }): boolean =>
    new RegExp(`^${namespace}/\\w+/gantry-temporal(-|$)`).test(key);
  const node = heldNodes(snapshot).find((one) => {
    const { before, since = '', orderedAt = since, lostAt } = one.attempt ?? {};
    return before?.workloads.some(isTemporal) && !lostAt && now < Date.parse(orderedAt) + policyFor(one).verify.timeout;
  });
  return (
    node &&
    `Temporal is moving, because its node ${node.name} is being updated. The update goes on when its pod is Ready.`
  );
}

function plannerStopped(
  { now, namespace }: Snapshot,
  { plannedAt, temporalAt, problem: cause }: PlannerLease,
): Stall[] {
  const isStale = (time = -Infinity): boolean => now - time > PLANNER_STOPPED_AFTER_MS;
  const since = (time?: number): string => (time === undefined ? 'yet' : `since ${clock(time)}`);
  if (cause && now - (plannedAt ?? 0) > LEASE_DURATION_MS) {
    const message = `No worker has been able to plan the fleet ${since(plannedAt)}, so no node is updated. Gantry ${oneLine(cause)}\nNext: remove that cause. Gantry keeps trying.`;
    return [{ cause: 'PlannerStopped', message }];
  }
  if (!isStale(plannedAt) && !isStale(temporalAt)) return [];
  const problem = isStale(plannedAt)
    ? `No worker has planned the fleet ${since(plannedAt)}, so no node is updated and what they show may be out of date. The workers are down, frozen or cut off.`
    : `The planner has not reached Temporal ${since(temporalAt)}, so no node is updated. What the nodes show is up to date, and releases are still judged.`;
  const message = `${problem}\nNext: kubectl -n ${namespace} get pods, and kubectl -n ${namespace} logs deploy/gantry-worker`;
  return [{ cause: 'PlannerStopped', message }];
}

function attemptsStuck(snapshot: Snapshot): Stall[] {
  const { nodes } = snapshot;
  const late = nodes
    .all()
    .filter((node) => node.managed || node.attempt)
    .filter((node) => missedDeadline(snapshot, node, shadowIn(snapshot, node)) !== undefined)
    .map(({ name }) => name);
  const message = `The update of ${shortList(late)} is past its deadline, and holds up others.\nNext: gantry explain ${late[0]}`;
  return late.length > 0 ? [{ cause: 'AttemptStuck', message }] : [];
}

/** Without `lease`, nothing is known about the planner. */
export function stallsOf(snapshot: Snapshot, lease?: PlannerLease): Stall[] {
  // Elsewhere, Brupop keeps no node from saying so itself.
  const brupop = sharesShadowsWithBrupop(snapshot, snapshot.namespace) && brupopObstacle(snapshot);
  return [
    ...standstills(snapshot),
    ...(brupop ? [{ cause: 'BrupopRunning', message: brupop.message } as const] : []),
    ...(lease && (lease.problem ?? !temporalsMove(snapshot)) ? plannerStopped(snapshot, lease) : []),
    ...attemptsStuck(snapshot),
  ];
}

/** It holds up no update, so it is no stall. */
export function historyWarnings({ state: { history }, now, namespace }: Snapshot): string[] {
  const isStuck = history && (history.dropped ?? now - Date.parse(history.since) > HISTORY_LATE_MS);
  if (!isStuck) return [];
  const lost = history.dropped ? `, and ${history.dropped.count} more have been dropped` : '';
  return [
    `No worker has written the history since ${clock(history.since)}. ${plural(history.entries.length, 'entry waits', 'entries wait')} in gantry-state${lost}. For the cause: kubectl -n ${namespace} logs deploy/gantry-worker`,
  ];
}

export function outboxWarnings({ state: { outbox = [] }, now, namespace }: Snapshot): string[] {
  const [oldest] = outbox;
  if (!oldest || now - Date.parse(oldest.dueAt) <= HISTORY_LATE_MS) return [];
  return [
    `The webhook has taken no notification since ${clock(oldest.dueAt)}, and ${plural(outbox.length, 'waits', 'wait')}. For the cause: kubectl -n ${namespace} logs deploy/gantry-worker`,
  ];
}
