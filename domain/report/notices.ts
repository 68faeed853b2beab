/** What is worth telling people about. */
import type { NodePlan, Plan } from '../fleet/plan.js';
import { record, type Entry } from '../model/events.js';
import { splitReleaseKey, releaseKey, type FleetState } from '../model/fleet-state.js';
import type { Notice } from '../model/outbox.js';
import { needsPerson, isSharedStop } from '../model/reasons.js';
import { plural, lines, shortList } from '../lib/text.js';
import { formatDuration, clock } from '../lib/time.js';
import { sharesShadowsWithBrupop, type Snapshot } from '../model/snapshot.js';
import { AUTOMATIC } from '../release/rollbacks.js';
import { afterHalt } from '../rules/promotion.js';
import { AFTER_A_STOP } from '../rules/reboot-request.js';
import { describeLostState } from '../rules/standstill.js';
import { hasMoved, needsRedisplay } from './shadow-status.js';
import { fleetEvents } from './fleet-events.js';
import { isUrgentRollback } from '../rules/versions.js';

export const MAX_NAMED = 100;

/** One line for each reason. */
export const namesByReason = (nodes: { name: string; reason?: string | null; phase: string }[]): string[] =>
  [...Map.groupBy(nodes, ({ reason, phase }) => reason ?? phase)].map(
    ([why, group]) =>
      `${why}: ${shortList(
        group.map(({ name }) => name),
        10,
      )}`,
  );

const byReason = (nodes: NodePlan[]): string[] =>
  namesByReason(nodes.map(({ node, status }) => ({ name: node.name, ...status })));

function noticeOf(
  state: FleetState,
  { time, event, pool, by, reason, from = '', to, variant = '', lifts, detail }: Entry,
): Notice | [] {
  switch (event) {
    case 'Paused': {
      const [whose, flag] = pool ? [` of the pool ${pool}`, ` --pool ${pool}`] : ['', ''];
      const text = `Updates${whose} are paused by ${by ?? 'Gantry'}: ${reason ?? 'no reason given'}\nNext: gantry resume${flag}`;
      return { event: 'FleetPaused', pool, text };
    }
    case 'Resumed': {
      if (lifts === 'halt' || lifts === 'rollback')
        return { event: 'FleetResumed', version: to, text: `${to} (${variant}) may be installed again.` };
      const text = pool ? `The pause of the pool ${pool} is over.` : 'The pause is over, and updates go on.';
      return lifts === 'pause' ? { event: 'FleetResumed', pool, text } : [];
    }
    case 'Halted': {
      const text = `Rollout of ${to} (${variant}) halted: ${state.releases[releaseKey(variant, to ?? '')]?.halt?.evidence ?? reason}\n${afterHalt(String(to))}`;
      return { event: 'RolloutHalted', version: to, text };
    }
    case 'RolledBack': {
      const when = isUrgentRollback(state, variant, from) ? ' now' : '';
      const text = `Rolling ${from} (${variant}) back to ${to}${when}, as ${by ?? AUTOMATIC} asks.\nNext: gantry status --watch, or stop it with gantry pause`;
      return { event: 'RollbackStarted', version: from, text };
    }
    case 'StateLost':
      return { event, text: describeLostState(time) };
    default:
      return { event: 'RebootStopped', text: lines(detail, `They have stopped: ${reason}`, AFTER_A_STOP) };
  }
}

function rolloutNotices(before: FleetState, { state, nodes, halts }: Plan, now: number): Notice[] {
  if (state.rollout && !before.rollout) {
    const due = nodes.filter(({ target }) => target);
    const version = Object.values(state.grants).find(({ goal }) => !goal.request)?.goal.to;
    const downtime = [...new Set(nodes.flatMap((planned) => planned.downtime))];
    const text = lines(
      `Rollout of ${version} started: ${plural(due.length, 'node')} to update.`,
      ...downtime.slice(0, 10),
      downtime.length > 10 && 'For the rest: gantry plan',
    );
    return [{ event: 'RolloutStarted', version, text }];
  }
  if (!before.rollout || state.rollout) return [];
  const { startedAt } = before.rollout;
  // A halt that has ended it has a notice of its own.
  if (halts.some(({ at }) => at >= startedAt)) return [];
  const left = nodes.filter(({ status, goal, behind }) => behind ?? (status.phase !== 'UpToDate' && !goal?.request));
  const took = formatDuration(now - Date.parse(startedAt));
  const text = lines(
    `Rollout finished after ${took}: ${nodes.length - left.length} of ${plural(nodes.length, 'node')} up to date.`,
    ...(left.length > 0 ? ['These are left behind.', ...byReason(left), 'Next: gantry status'] : []),
  );
  const named = left.slice(0, MAX_NAMED).map(({ node, status }) => ({ node: node.name, reason: status.reason }));
  return [{ event: 'RolloutFinished', text, left: named }];
}

const approvalKey = (pool: string, version = ''): string => `approval ${pool}/${version}`;

function approvalNotice(group: NodePlan[]): Notice {
  const [{ pool, awaited: version, status }] = group as [NodePlan];
  const text = `${plural(group.length, 'node')} could be updated. ${status.message}`;
  return { event: 'ApprovalNeeded', reason: status.reason, pool, version, text };
}

function overdueNotice(group: NodePlan[]): Notice {
  const [{ pool, behind }] = group as [NodePlan];
  const text = lines(
    `Overdue: ${plural(group.length, 'node')} of the pool ${pool}, behind since ${clock(behind?.since ?? 0)}, which is longer than updates.deadline.`,
    ...byReason(group),
    'Next: gantry status',
  );
  return { event: 'NodesOverdue', pool, nodes: group.slice(0, MAX_NAMED).map(({ node }) => node.name), text };
}

/** What one pass has to tell, and the state to store, with the events of that pass in it. */
export function withEventsTold(observed: Snapshot, planned: Plan): { state: FleetState; notices: Notice[] } {
  const { state: before, now, fleetPolicy } = observed;
  const state = { ...planned.state, history: structuredClone(planned.state.history) };
  record(state, now, ...fleetEvents(observed, state));
  const approvals = Map.groupBy(
    planned.nodes.filter(({ status, awaited }) => status.reason === 'AwaitingApproval' && awaited),
    ({ pool, awaited }) => approvalKey(pool, awaited),
  );
  const overdue = Map.groupBy(
    planned.nodes.filter(({ behind }) => behind?.overdue),
    ({ pool, behind }) => `overdue ${pool}/${behind?.since}`,
  );
  const untold = (groups: typeof overdue): NodePlan[][] =>
    [...groups].flatMap(([key, group]) => (before.told?.includes(key) ? [] : [group]));
  // An approval stays told while its release is on record, however often its nodes wait for something else.
  const kept = Object.keys(state.releases)
    .flatMap((key) => fleetPolicy().pools.map(({ pool }) => approvalKey(pool, splitReleaseKey(key).version)))
    .filter((key) => before.told?.includes(key));
  const refusals = new Map(
    planned.halts.flatMap(({ variant, version, at, notRolledBack }) => {
      const text = `${version} (${variant}) is halted, and ${notRolledBack}\nNext: gantry rollback --dry-run`;
      return notRolledBack
        ? [[`refusal ${releaseKey(variant, version)} ${at}`, { event: 'RollbackRefused', version, text }] as const]
        : [];
    }),
  );
  const told = [...new Set([...kept, ...approvals.keys(), ...overdue.keys(), ...refusals.keys()])].sort();
  const happened = (state.unsent ?? []).flatMap((event) => noticeOf(state, event));
  const halted = happened.some(({ event }) => event === 'RolloutHalted');
  const notices = [
    ...happened,
    ...rolloutNotices(before, planned, now).filter(({ event }) => !halted || event !== 'RolloutFinished'),
    ...[...refusals].flatMap(([key, notice]) => (before.told?.includes(key) ? [] : notice)),
    ...untold(approvals).map(approvalNotice),
    ...untold(overdue).map(overdueNotice),
  ];
  return { state: { ...state, unsent: undefined, told }, notices };
}

/** For the nodes whose shadow is about to show that they need a person. */
export function nodeNotices(observed: Snapshot, { nodes }: Plan): Notice[] {
  const isNews = (planned: NodePlan): boolean =>
    needsPerson(planned.status.reason) &&
    !isSharedStop(planned.status.reason) &&
    // Most drains that look blocked only wait for a pod to start.
    (planned.untried?.isMisconfigured ?? true) &&
    // A drain that only looked blocked may turn out to be hopeless.
    (hasMoved(planned) || (planned.shadow?.status.blockedSince !== undefined && !planned.blockedSince)) &&
    needsRedisplay(planned, false, observed.now);
  return (sharesShadowsWithBrupop(observed, observed.namespace) ? [] : nodes.filter(isNews)).map(
    ({ node, pool, status: { reason, message }, target }) => {
      const text = `${node.name} needs attention (${reason}).\n${message}\nMore: gantry explain ${node.name}`;
      return { event: 'NodeNeedsAttention', node: node.name, pool, reason, version: target, text };
    },
  );
}
