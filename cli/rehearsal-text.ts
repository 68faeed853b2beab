/** A rehearsal in words. */
import { poolNamed, type FleetPolicy } from '../domain/config/policies.js';
import { lines, plural, shortList } from '../domain/lib/text.js';
import { formatDuration, MINUTE } from '../domain/lib/time.js';
import { VERDICTS, type Verdict } from '../domain/rehearsal/findings.js';
import type { Outlook, WorkloadRow } from '../domain/rehearsal/outlook.js';
import type { Pace } from '../domain/rehearsal/pace.js';
import type { Rehearsal } from '../domain/rehearsal/rehearse.js';
import { localTime } from '../domain/rules/schedule.js';
import { indent, paint, sections, table } from './output.js';

const MAX_CAUSES = 30;
const MAX_PER_CAUSE = 10;

const WORDS: Record<Verdict, [one: string, many: string]> = {
  LosesData: ['loses data', 'lose data'],
  GoesDown: ['goes down', 'go down'],
  Blocks: ['blocks a node', 'block nodes'],
  NoRoom: ['finds no room', 'find no room'],
  Unknown: ['is unknown', 'are unknown'],
  StaysUp: ['stays up', 'stay up'],
};

/** To the minute, which is all that a forecast is good for. */
function inZone(time: number | string, timeZone: string): string {
  const at = new Date(time).getTime();
  return `${localTime(at - (at % MINUTE), timeZone)} (${timeZone})`;
}

export function summaryOf({ finish, schedule, workloads, left }: Outlook, { schedule: top }: FleetPolicy): string {
  const updated = schedule.reduce((sum, { nodes }) => sum + nodes, 0);
  if (updated + left.length === 0) return 'No node is due for an update. To rehearse one: gantry plan --to VERSION';
  const counts = VERDICTS.flatMap((verdict) => {
    const { length } = workloads.filter((one) => one.verdict === verdict);
    return length > 0 ? `${length} ${WORDS[verdict][Number(length > 1)]}` : [];
  });
  const nodes = `${updated} of ${plural(updated + left.length, 'node')} would be updated`;
  const of = counts.length > 0 ? ` Of ${plural(workloads.length, 'workload')}, ${counts.join(', ')}.` : '';
  return `${nodes}${finish ? ` by ${inZone(finish, top.timeZone)}` : ''}.${of}`;
}

function describePace({ drainMs, rebootMs, hookMs, samples }: Pace, hasHooks: boolean): string {
  const times = `A drain takes at least ${formatDuration(drainMs)}, and a reboot ${formatDuration(rebootMs)}`;
  if (samples > 0) return `${times}, as in this cluster's ${plural(samples, 'past update')}`;
  return `${times}${hasHooks ? `, and each hook ${formatDuration(hookMs)}` : ''}. These are guesses, since no past update is on record`;
}

export function assumptionsOf(
  { assumptions, approvals, paceOf }: Rehearsal,
  { schedule }: Outlook,
  fleet: FleetPolicy,
): string[] {
  const paces = Map.groupBy(
    schedule.flatMap(({ pool, start }) => (start ? poolNamed(fleet, pool) : [])),
    (policy) => describePace(paceOf(policy), policy.hooks.beforeDrain.length + policy.hooks.afterUncordon.length > 0),
  );
  return [
    ...assumptions,
    ...approvals.map(
      ({ pool, version, at }) =>
        `A person approves ${version}${fleet.hasPools ? ` for the pool ${pool}` : ''} as soon as asked, on ${inZone(at, poolNamed(fleet, pool).schedule.timeZone)}.`,
    ),
    ...[...paces].map(([text, pools]) =>
      paces.size > 1 ? `In ${shortList(pools.map(({ pool }) => pool))}: ${text}.` : `${text}.`,
    ),
  ];
}

const nameOf = ({ kind, namespace, name }: WorkloadRow): string => `${kind} ${namespace}/${name}`;

/** Each cause once, under the workloads that have it. */
function verdictsText(workloads: WorkloadRow[]): string {
  const { fine = [], others = [] } = Object.groupBy(workloads, ({ verdict }) =>
    verdict === 'StaysUp' ? 'fine' : 'others',
  );
  const groups = [...Map.groupBy(others, ({ verdict, message }) => verdict + message).values()];
  const shown = groups.slice(0, MAX_CAUSES).map((alike) => {
    const heads = alike.slice(0, MAX_PER_CAUSE).map((row) => {
      const head = `${row.verdict}: ${nameOf(row)}${row.nodes.length > 0 ? `, on ${shortList(row.nodes)}` : ''}`;
      return row.accepted
        ? `${head} (its owner accepts that)`
        : paint(row.verdict === 'Unknown' ? 'yellow' : 'red', head);
    });
    const rest = alike.length - heads.length;
    return lines(...heads, rest > 0 && `... and ${rest} more`, indent(String(alike[0]?.message)));
  });
  return sections(
    ...shown,
    groups.length > shown.length && `... and ${groups.length - shown.length} more causes. -o json shows them all.`,
    fine.length > 0 &&
      paint(
        'green',
        `StaysUp: ${shortList(
          fine.map(({ namespace, name }) => `${namespace}/${name}`),
          8,
        )}`,
      ),
  );
}

/** The verdicts have told why a drain is blocked. */
const leftText = (left: Outlook['left']): string =>
  lines(
    ...[...Map.groupBy(left, ({ reason }) => reason ?? 'Unknown')].map(([reason, alike]) =>
      lines(
        paint(
          'bold',
          `Not updated (${reason}): ${shortList(
            alike.map(({ name }) => name),
            10,
          )}`,
        ),
        !['DrainBlocked', 'DoNotDisturb'].includes(reason) && indent(String(alike[0]?.message)),
      ),
    ),
  );

export function rehearsalText(outlook: Outlook, assumptions: string[], unread: string[], fleet: FleetPolicy): string {
  const { schedule, workloads, left } = outlook;
  const rows = schedule.map(({ pool, nodes, start, finish }) => [
    ...[pool, `${nodes}`],
    ...[start, finish].map((time) => (time ? inZone(time, poolNamed(fleet, pool).schedule.timeZone) : 'never')),
  ]);
  return sections(
    lines(
      paint('bold', summaryOf(outlook, fleet)),
      unread.length > 0 && paint('yellow', `You may not list ${unread.join(', ')}. What depends on that is Unknown.`),
    ),
    rows.length > 0 && table(['POOL', 'NODES', 'START', 'FINISH'], rows),
    rows.length > 0 && verdictsText(workloads),
    leftText(left),
    lines(
      `This was a rehearsal, and nothing was changed.${assumptions.length > 0 ? ' It assumes a good release, and:' : ''}`,
      ...assumptions.map((one) => `  - ${one}`),
    ),
  );
}
