/** Reads the history, with the entries that are still on their way to it. It needs neither Temporal nor a worker. */
import { stringify } from 'csv-stringify/sync';
import { lines, oneLine, plural } from '../domain/lib/text.js';
import { clock, iso } from '../domain/lib/time.js';
import { describeAuthor, describeWhy, isVerified, type Entry } from '../domain/model/events.js';
import type { History } from '../domain/model/history-pages.js';
import { resolveName, expectPool } from './choose-nodes.js';
import { paint, sections, table, UsageError, type Result } from './output.js';
import { NotInstalled, type Session } from './session.js';

const FIELDS = ['time', 'event', 'node', 'pool', 'from', 'to', 'by', 'reason', 'detail', 'variant', 'seconds'] as const;

/** A moment, given the present one. */
export type Moment = (now: number) => number;

export interface HistoryOptions {
  since?: Moment;
  until?: Moment;
  node?: string;
  pool?: string;
  event?: string[];
}

/** From `since` on, or else all of it. Its damage includes a fleet state that cannot be read. */
export async function readHistory({ kube, isRemoved }: Session, since?: string): Promise<History> {
  const state = await kube.records.readState();
  const found = await kube.history.readAll(state, since);
  if (isRemoved && found.entries.length + found.damage.length === 0) throw new NotInstalled(kube.namespace);
  const isDamaged = state.unreadable && !(state.isMissing && (isRemoved ?? found.entries.length === 0));
  return {
    ...found,
    damage: [...found.damage, ...(isDamaged ? [`${state.unreadable}, so the newest entries may be missing`] : [])],
  };
}

export function spanOf(
  { now }: Session,
  options: Pick<HistoryOptions, 'since' | 'until'>,
): { since?: string; until?: string } {
  const [since, until] = [options.since, options.until].map((moment) => moment && iso(moment(now())));
  if (since && until && since >= until)
    throw new UsageError(`--since (${clock(since)}) has to be before --until (${clock(until)})`);
  return { since, until };
}

/** A cell that a spreadsheet would take for a formula gets a quote in front. */
export const csv = (rows: object[], columns: readonly string[]): string =>
  stringify(rows, { header: true, columns, escape_formulas: true, eof: false, cast: { boolean: String } });

function entryTable(entries: Entry[], hasPools: boolean): string {
  const rows = entries.map(({ time, event, node = '', pool = '', from, to, reason, detail, variant, ...author }) => [
    clock(time),
    event,
    node || (variant ?? ''),
    ...(hasPools ? [pool] : []),
    [...new Set([from, to])].filter(Boolean).join(' to '),
    describeAuthor(author),
    describeWhy({ reason, detail }),
  ]);
  return table(['TIME', 'EVENT', 'NODE OR VARIANT', ...(hasPools ? ['POOL'] : []), 'VERSION', 'BY', 'WHY'], rows);
}

export async function history(session: Session, options: HistoryOptions): Promise<Result> {
  const { since, until } = spanOf(session, options);
  const { entries: all, startedAt = null, dropped, damage } = await readHistory(session, since);
  const known = [
    ...all.flatMap((entry) => entry.node ?? []),
    ...session.kube.cache.cluster.nodes.all().map(({ name }) => name),
  ];
  const node = options.node === undefined ? undefined : resolveName([...new Set(known)], options.node);
  if (options.pool !== undefined && !all.some(({ pool }) => pool === options.pool)) expectPool(session, options.pool);
  const inSpan = all.filter(({ time }) => (!since || time >= since) && (!until || time < until));
  const entries = inSpan.filter(
    (entry) =>
      (node ?? entry.node) === entry.node &&
      (options.pool ?? entry.pool) === entry.pool &&
      (options.event?.includes(entry.event) ?? true),
  );
  const warnings = [
    dropped > 0 &&
      `${plural(dropped, 'older entry has', 'older entries have')} been dropped. The oldest that is kept is from ${clock(all[0]?.time ?? 0)}.`,
    ...inSpan.map(
      ({ event, detail }) => event === 'EntriesDropped' && `Entries have been dropped: ${oneLine(detail ?? '')}`,
    ),
    ...damage.map((piece) => `Part of the history is not shown: ${piece}.`),
  ].filter((one) => typeof one === 'string');

  const { clusterName } = session.fleetPolicy();
  const rows = entries.map((entry) => ({
    ...Object.fromEntries(FIELDS.map((key) => [key, entry[key] ?? null])),
    clusterName,
    verified: isVerified(entry),
    storedAt: entry.storedAt ?? null,
    attempt: entry.attempt ?? null,
  }));
  const data = { clusterName, startedAt, dropped, warnings, entries: rows };
  if (session.options.output === 'csv') {
    for (const line of warnings) process.stderr.write(`Warning: ${line}\n`);
    return { data, text: csv(rows, [...FIELDS, 'clusterName', 'verified', 'storedAt', 'attempt']) };
  }
  const hasPools = entries.some(({ pool = 'default' }) => pool !== 'default');
  const text = sections(
    session.options.output === 'text' &&
      (entries.length > 0 ? entryTable(entries, hasPools) : 'The history has no such entry.'),
    lines(
      startedAt !== null && (!since || since < startedAt) && `The history begins at ${clock(startedAt)}.`,
      ...warnings.map((line) => paint('yellow', `Warning: ${line}`)),
    ),
  );
  return { data, text };
}
