/** The auditor's report, from the history alone. */
import { plural } from '../lib/text.js';
import { clock, iso } from '../lib/time.js';
import { isVerified, type Entry, type NewEntry } from '../model/events.js';
import type { History } from '../model/history-pages.js';
import { compareVersions } from '../rules/versions.js';
import { censuses, livesIn } from './lives.js';
import { patchingIn, type Patching, type PoolTerms, type Span } from './patching.js';

const CHART_STEPS = 240;

export interface Exception {
  time: string;
  event: string;
  node: string | null;
  pool: string | null;
  version: string | null;
  by: string | null;
  verified: boolean | null;
  reason: string | null;
  detail: string | null;
}

export interface Gap {
  /** Where known, the time of which the record may lack something. */
  from: string | null;
  until: string | null;
  message: string;
}

export interface Audit {
  since: string;
  until: string;
  releases: Patching[];
  exceptions: Exception[];
  gaps: Gap[];
  /** How many nodes ran each version, at even steps through the span. */
  versions: string[];
  nodesByVersion: { time: string; nodes: Record<string, number> }[];
}

type Event = NewEntry['event'];

const EXCEPTIONS: Event[] = [
  ...(['Paused', 'Resumed', 'Skipped', 'Unskipped', 'Expedited', 'ExpediteCancelled', 'Halted', 'RolledBack'] as const),
  ...([
    'Aborted',
    'Released',
    'ApprovalWithdrawn',
    'PolicyChanged',
    'ReleaseExcluded',
    'Uninstalling',
    'Recovered',
    'CommandRefused',
  ] as const),
];

/** The pauses, skips, aborts and halts that still stand after these entries. */
function standingAfter(entries: Entry[]): Entry[] {
  const standing = new Map<string, Entry>();
  for (const entry of entries) {
    const { event, node, pool, variant, from, to, lifts = 'pause' } = entry;
    if (event === 'Paused') standing.set(`pause ${pool}`, entry);
    else if (event === 'Skipped') standing.set(`skip ${node}`, entry);
    else if (event === 'Halted') standing.set(`halt ${variant} ${to}`, entry);
    else if (event === 'RolledBack') standing.delete(`halt ${variant} ${from}`);
    else if (event === 'Aborted' && from !== to) standing.set(`abort ${node}`, entry);
    else if (event === 'Unskipped') standing.delete(`skip ${node}`);
    else if (['Retried', 'Updated', 'VersionChanged'].includes(event)) standing.delete(`abort ${node}`);
    else if (event === 'Left') for (const what of ['skip', 'abort']) standing.delete(`${what} ${node}`);
    else if (event === 'Resumed') standing.delete(to ? `halt ${variant} ${to}` : `${lifts} ${pool}`);
    else if (event === 'Reinstalled')
      for (const [key, one] of standing) if (one.event === 'Paused') standing.delete(key);
  }
  return [...standing.values()];
}

function exceptionOf(entry: Entry): Exception {
  const { time, event, node = null, pool = null, from, to, by = null, reason = null, storedAt } = entry;
  const version = (event === 'RolledBack' ? from : to) ?? null;
  const notes = [
    event === 'RolledBack' && `Back to ${to}.`,
    entry.detail,
    storedAt && `It was stored only at ${clock(storedAt)}.`,
  ];
  return {
    time,
    event,
    node,
    pool,
    version,
    by,
    verified: isVerified(entry),
    reason,
    detail: notes.filter(Boolean).join(' ') || null,
  };
}

function gapsIn({ startedAt, dropped, damage }: History, entries: Entry[], since: string, until: string): Gap[] {
  const gap = (message: string, from?: string, to?: string): Gap => ({
    from: from ?? null,
    until: to ?? null,
    message,
  });
  const beginsAt = (dropped > 0 ? undefined : startedAt) ?? entries[0]?.time ?? until;
  const cause = dropped > 0 ? `, since ${plural(dropped, 'older entry has', 'older entries have')} made room` : '';
  const lapses = entries.flatMap(({ time, event, detail = '' }, index) => {
    const last = entries[index - 1]?.time;
    if (time < since) return [];
    if (event === 'EntriesDropped') return gap(detail, time);
    if (event === 'StateLost') return gap(`The fleet state was lost. ${detail}`, last, time);
    return event === 'Reinstalled' ? gap('Gantry was not installed for some of this time.', last, time) : [];
  });
  return [
    ...(beginsAt > since
      ? [gap(`The history begins at ${clock(beginsAt)}${cause}.`, since, beginsAt < until ? beginsAt : until)]
      : []),
    ...damage.map((piece) => gap(`Part of the history is left out: ${piece}.`)),
    ...lapses,
  ];
}

export function auditOf(history: History, span: Span, termsOf: PoolTerms): Audit {
  const [since, until] = [iso(span.since), iso(span.until)];
  const entries = history.entries.filter(({ time }) => time < until);
  const lives = livesIn(entries);
  const { rows, lacked } = patchingIn(entries, lives, span, termsOf);
  const departures = [...lacked].map(([{ left }, version]): Entry => ({
    ...(left as Entry),
    ...{ event: 'LeftUnpatched', to: version, detail: `It ran ${left?.from}.` },
  }));
  const listed = [...entries.filter(({ event }) => EXCEPTIONS.includes(event as Event)), ...departures];
  const exceptions = [
    ...standingAfter(entries.filter(({ time }) => time < since)),
    ...listed.filter(({ time }) => time >= since).sort((a, b) => Date.parse(a.time) - Date.parse(b.time)),
  ];
  const counted = censuses(lives, span.since, span.until, CHART_STEPS);
  return {
    since,
    until,
    releases: rows,
    exceptions: exceptions.map(exceptionOf),
    gaps: gapsIn(history, entries, since, until),
    versions: [...new Set(counted.flatMap(({ nodes }) => Object.keys(nodes)))].sort(compareVersions),
    nodesByVersion: counted.map(({ time, nodes }) => ({ time: iso(Math.round(time)), nodes })),
  };
}
