/** What is worth telling people about, and how it is sent. */
import type { NodePlan, Plan } from '../fleet/plan.js';
import { splitReleaseKey, type FleetState } from '../model/fleet-state.js';
import { needsPerson, isSharedStop, type Reason } from '../model/reasons.js';
import { plainLines, plural, lines, shortList } from '../lib/text.js';
import { formatDuration, iso, clock } from '../lib/time.js';
import { describeStop } from '../rules/reboot-request.js';

export interface Notice {
  event:
    | 'RolloutStarted'
    | 'RolloutFinished'
    | 'RolloutHalted'
    | 'RollbackStarted'
    | 'FleetPaused'
    | 'FleetResumed'
    | 'ApprovalNeeded'
    | 'NodesOverdue'
    | 'RebootStopped'
    | 'NodeNeedsAttention';
  text: string;
  node?: string;
  /** Instead of `node`, when the notice stands for several. */
  nodes?: string[];
  reason?: Reason;
  version?: string;
  pool?: string;
  /** The nodes that a rollout has left behind. */
  left?: { node: string; reason?: Reason }[];
}

const POOL = 'pool:';
const APPROVAL = 'approval ';
const OVERDUE = 'overdue ';
const REBOOT = 'reboot ';
export const MAX_NAMED = 100;

interface Told {
  notices: Notice[];
  told: string[];
}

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

/** The notices for what is in force, each under a key that says which occasion it is. */
function standingNotices({ pause, poolPauses = [], releases }: FleetState): Map<string, Notice> {
  const notices = new Map<string, Notice>();
  if (pause) {
    const text = `Updates are paused by ${pause.by}: ${pause.why}\nNext: gantry resume`;
    notices.set(`pause fleet ${pause.at}`, { event: 'FleetPaused', text });
  }
  for (const { pool, by, why, at } of poolPauses) {
    const text = `Updates of the pool ${pool} are paused by ${by}: ${why}\nNext: gantry resume --pool ${pool}`;
    notices.set(`pause ${POOL}${pool} ${at}`, { event: 'FleetPaused', pool, text });
  }
  for (const [key, { halt, rollback }] of Object.entries(releases)) {
    const { variant, version } = splitReleaseKey(key);
    if (halt) {
      const text = `Rollout of ${version} (${variant}) halted: ${halt.evidence}\nNext: gantry status`;
      notices.set(`halt ${key} ${halt.at}`, { event: 'RolloutHalted', version, text });
    }
    if (rollback) {
      const text = `Rolling ${version} (${variant}) back to ${rollback.to}${rollback.urgent ? ' now' : ''}, as ${rollback.by} asks.\nNext: gantry status --watch, or stop it with gantry pause`;
      notices.set(`rollback ${key} ${rollback.at}`, { event: 'RollbackStarted', version, text });
    }
  }
  return notices;
}

const subjectOf = (occasion: string): string => occasion.split(' ')[1] ?? '';

function resumed(subject: string): Notice {
  const pool = subject.startsWith(POOL) && subject.slice(POOL.length);
  if (pool) return { event: 'FleetResumed', pool, text: `The pause of the pool ${pool} is over.` };
  const { variant, version } = splitReleaseKey(subject);
  return version
    ? { event: 'FleetResumed', version, text: `${version} (${variant}) may be installed again.` }
    : { event: 'FleetResumed', text: 'The pause is over, and updates go on.' };
}

function rolloutNotices(before: FleetState, { state, nodes, halts }: Plan, now: number): Notice[] {
  if (state.rollout && !before.rollout) {
    const due = nodes.filter(({ target }) => target);
    const version = Object.values(state.grants).find(({ goal }) => !goal.request)?.goal.to;
    const text = `Rollout of ${version} started: ${plural(due.length, 'node')} to update.`;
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

/** One for each pool and version. It stays told while the release is on record, however often its nodes wait for something else. */
function approvalNotices(known: string[], { nodes, state }: Plan): Told {
  const waiting = Map.groupBy(
    nodes.filter(({ status, awaited }) => status.reason === 'AwaitingApproval' && awaited),
    ({ pool, awaited }) => `${APPROVAL}${pool}/${awaited}`,
  );
  const fresh = [...waiting].filter(([occasion]) => !known.includes(occasion));
  const notices = fresh.map(([, group]): Notice => {
    const [{ pool, awaited: version, status }] = group as [NodePlan];
    const text = `${plural(group.length, 'node')} could be updated. ${status.message}`;
    return { event: 'ApprovalNeeded', reason: status.reason, pool, version, text };
  });
  const onRecord = Object.keys(state.releases).map((key) => splitReleaseKey(key).version);
  const kept = known.filter((one) => waiting.has(one) || onRecord.includes(splitReleaseKey(one).version));
  return { notices, told: [...kept, ...fresh.map(([occasion]) => occasion)] };
}

/** One for the nodes of a pool that have been behind since the same moment. */
function overdueNotices(known: string[], { nodes }: Plan): Told {
  const groups = Map.groupBy(
    nodes.filter(({ behind }) => behind?.overdue),
    ({ pool, behind }) => `${OVERDUE}${pool}/${behind?.since}`,
  );
  const notices = [...groups].flatMap(([occasion, group]): Notice[] => {
    const [{ pool, behind }] = group as [NodePlan];
    const text = lines(
      `Overdue: ${plural(group.length, 'node')} of the pool ${pool}, behind since ${clock(behind?.since ?? 0)}, which is longer than updates.deadline.`,
      ...byReason(group),
      'Next: gantry status',
    );
    const names = group.slice(0, MAX_NAMED).map(({ node }) => node.name);
    return known.includes(occasion) ? [] : [{ event: 'NodesOverdue', pool, nodes: names, text }];
  });
  return { notices, told: [...groups.keys()] };
}

function stoppedRebootNotices(known: string[], { state }: Plan): Told {
  const stopped = new Map(
    state.rebootRequests?.flatMap((one) => (one.stopped ? [[REBOOT + one.stopped.at, one]] : [])),
  );
  const notices = [...stopped].flatMap(([occasion, request]): Notice[] =>
    known.includes(occasion) ? [] : [{ event: 'RebootStopped', text: describeStop(request) }],
  );
  return { notices, told: [...stopped.keys()] };
}

/** Notices that tell when something begins, and not when it ends. */
const ONE_WAY = { [APPROVAL]: approvalNotices, [OVERDUE]: overdueNotices, [REBOOT]: stoppedRebootNotices };

/**
 * People pause, resume and roll back by writing the state themselves. So the state records what has been told, and
 * `told` is to be stored with the plan.
 */
export function fleetNotices(before: FleetState, planned: Plan, now: number): Told {
  const standing = standingNotices(planned.state);
  const occasions = before.told ?? [...standingNotices(before).keys()];
  const known = occasions.filter((one) => !Object.keys(ONE_WAY).some((kind) => one.startsWith(kind)));
  const others = Object.entries(ONE_WAY).map(([kind, tell]) =>
    tell(
      occasions.filter((one) => one.startsWith(kind)),
      planned,
    ),
  );
  const told = [...standing.keys()];
  const begun = [...standing].flatMap(([occasion, notice]) => (known.includes(occasion) ? [] : notice));
  const ended = new Set(known.map(subjectOf).filter((subject) => !told.map(subjectOf).includes(subject)));
  const halted = begun.some(({ event }) => event === 'RolloutHalted');
  const rollout = rolloutNotices(before, planned, now).filter(({ event }) => !halted || event !== 'RolloutFinished');
  return {
    notices: [...[...ended].map(resumed), ...begun, ...rollout, ...others.flatMap((one) => one.notices)],
    told: [...told, ...others.flatMap((one) => one.told)],
  };
}

export function nodeNotice({ node, pool, status, target }: NodePlan): Notice | undefined {
  if (!needsPerson(status.reason) || isSharedStop(status.reason)) return undefined;
  const text = `${node.name} needs attention (${status.reason}).\n${status.message}\nMore: gantry explain ${node.name}`;
  return { event: 'NodeNeedsAttention', node: node.name, pool, reason: status.reason, version: target, text };
}

export function noticeBody(notice: Notice, format: string, clusterName: string, now: number): object {
  const text = plainLines(notice.text);
  if (format !== 'slack') return { source: 'gantry', clusterName, time: iso(now), ...notice, text };
  // Slack reads <...> as a link or a mention even where formatting is off.
  const escaped = `Gantry${clusterName && ` (${clusterName})`}: ${text}`
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;');
  return { text: escaped, mrkdwn: false, parse: 'none', unfurl_links: false };
}
