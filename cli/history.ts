/** Reads the history, with the entries that are still on their way to it. It needs neither Temporal nor a worker. */
import { stringify } from 'csv-stringify/sync';
import { lines, oneLine, plural } from '../domain/lib/text.js';
import { clock, iso } from '../domain/lib/time.js';
import { droppedEntry, entryKey, type Entry } from '../domain/model/events.js';
import type { Kube } from '../kube/index.js';
import { resolveName, expectPool } from './choose-nodes.js';
import { paint, sections, table, UsageError, type Result } from './output.js';
import type { Session } from './session.js';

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

interface Found {
  entries: Entry[];
  startedAt?: string;
  /** Of the oldest, to make room. */
  dropped: number;
  warning?: string;
}

async function readHistory({ records, history }: Kube, since?: string): Promise<Found> {
  // In this order, an entry that moves on meanwhile is seen twice and not never.
  const state = await records.readState();
  const head = (await history.readHead())?.content;
  const older = head ? await history.readPages(head, since) : { entries: [], dropped: 0 };
  const { entries: pending = [], dropped } = state.history ?? {};
  const all = [...older.entries, ...(head?.entries ?? []), ...pending, ...(dropped ? [droppedEntry(dropped)] : [])];
  const entries = [...new Map(all.map((entry) => [entryKey(entry), entry])).values()];
  return {
    entries: entries.sort((a, b) => Number(a.time > b.time) - Number(a.time < b.time)),
    startedAt: head?.startedAt,
    dropped: older.dropped,
    warning: state.unreadable && `${state.unreadable}, so the newest entries may be missing.`,
  };
}

function entryTable(entries: Entry[], hasPools: boolean): string {
  const rows = entries.map(({ time, event, node = '', pool = '', from, to, by = '', reason, detail, variant }) => [
    clock(time),
    event,
    node || (variant ?? ''),
    ...(hasPools ? [pool] : []),
    [...new Set([from, to])].filter(Boolean).join(' to '),
    by,
    reason && detail ? `${reason} (${detail})` : (reason ?? detail ?? ''),
  ]);
  return table(['TIME', 'EVENT', 'NODE OR VARIANT', ...(hasPools ? ['POOL'] : []), 'VERSION', 'BY', 'WHY'], rows);
}

export async function history(session: Session, options: HistoryOptions): Promise<Result> {
  const [since, until] = [options.since, options.until].map((moment) => moment && iso(moment(session.now())));
  if (since && until && since >= until)
    throw new UsageError(`--since (${clock(since)}) has to be before --until (${clock(until)})`);
  const { entries: all, startedAt = null, dropped, warning } = await readHistory(session.kube, since);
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
    warning,
  ].filter((one) => typeof one === 'string');

  const { clusterName } = session.fleetPolicy();
  const rows = entries.map((entry) => ({
    ...Object.fromEntries(FIELDS.map((key) => [key, entry[key] ?? null])),
    clusterName,
  }));
  const data = { clusterName, startedAt, dropped, warnings, entries: rows };
  if (session.options.output === 'csv') {
    for (const line of warnings) process.stderr.write(`Warning: ${line}\n`);
    const columns = [...FIELDS, 'clusterName'];
    return { data, text: stringify(rows, { header: true, columns, escape_formulas: true, eof: false }) };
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
