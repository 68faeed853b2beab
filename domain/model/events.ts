/**
 * What has happened, as one typed event. It is written to the fleet state with the change that it tells of, so neither can
 * land without the other. From there it goes to the history and, if people are told of it, to the webhook.
 */
import { z } from 'zod';
import { oneLine, plural } from '../lib/text.js';
import { clock, iso } from '../lib/time.js';

export const MAX_REASON_LENGTH = 200;
/** The fleet state has to stay small. What Gantry records leaves the last part free for what people do. */
const MAX_PENDING_BYTES = { byGantry: 250_000, byPerson: 300_000 };

const text = z.string().optional();

/** Loose, and with any event, so that what a later release writes is kept. */
export const entrySchema = z.looseObject({
  time: z.iso.datetime(),
  event: z.string(),
  node: text,
  pool: text,
  from: text,
  to: text,
  /** The Kubernetes user, and their own words. For what Gantry did by itself, `reason` is the cause. */
  by: text,
  reason: text,
  /** Whether the API server has vouched for `by`. False also for what somebody unknown did, as by a signal. */
  verified: z.boolean().optional(),
  /** When a worker stored it, if that was long after `time`, which the author's own clock gave. */
  storedAt: text,
  detail: text,
  variant: text,
  /** The name of the NodeUpdate. */
  attempt: text,
  /** By pool, `updates.deadline` in milliseconds when a release was first seen. */
  deadlines: z.record(z.string(), z.number()).optional(),
  /** What a `Resumed` has ended. */
  lifts: text,
  /** From first sight to full coverage. */
  seconds: z.number().optional(),
});

export const pendingSchema = z.object({
  /** When the oldest of them was put here. */
  since: z.iso.datetime(),
  entries: z.array(entrySchema),
  /** Entries that found no room here. */
  dropped: z.object({ count: z.number(), from: z.iso.datetime(), until: z.iso.datetime() }).optional(),
});

export type Entry = z.infer<typeof entrySchema>;
export type Pending = z.infer<typeof pendingSchema>;

export const HISTORY_EVENTS = [
  'Joined',
  'Left',
  'Updated',
  'VersionChanged',
  'Rebooted',
  'AttemptFailed',
  'AttemptStopped',
  'Skipped',
  'Unskipped',
  'ReleaseSeen',
  'ReleaseCovered',
  'ReleaseExcluded',
  'ReleaseIncluded',
  'Halted',
  'RolledBack',
  'Paused',
  'Resumed',
  'Approved',
  'ApprovalWithdrawn',
  'Retried',
  'Aborted',
  'Released',
  'Expedited',
  'ExpediteCancelled',
  'ExpediteExpired',
  'RebootRequested',
  'RebootCancelled',
  'RebootStopped',
  'RebootFinished',
  'PolicyChanged',
  'CommandRefused',
  'Uninstalling',
  'Reinstalled',
  'StateLost',
  'Recovered',
  'EntriesDropped',
] as const;

export type NewEntry = Entry & { event: (typeof HISTORY_EVENTS)[number] };

export const entryKey = ({ time, event, node, pool, to, from, variant, by, reason, detail }: Entry): string =>
  [time, event, node, pool, from, to, variant, by, reason, detail].join(' ');

/** Null for what Gantry did by itself. Releases before 0.3.0 took the command line's word. */
export const isVerified = ({ by, verified }: Pick<Entry, 'by' | 'verified'>): boolean | null =>
  verified ?? (by ? false : null);

export const describeAuthor = ({ by, verified }: { by?: string | null; verified?: boolean | null }): string =>
  verified === false || (by && !verified) ? `${by ?? 'unknown'} (unverified)` : (by ?? '');

export const describeWhy = ({ reason, detail }: { reason?: string | null; detail?: string | null }): string =>
  reason && detail ? `${reason} (${detail})` : (reason ?? detail ?? '');

export const droppedEntry = ({ count, from, until }: NonNullable<Pending['dropped']>): NewEntry => ({
  time: from,
  event: 'EntriesDropped',
  detail: `${plural(count, 'entry', 'entries')} from ${clock(from)} to ${clock(until)} could not be kept, because no worker was writing the history.`,
});

const sizeOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));

/** domain/report/notices.ts words these. */
const NOTIFIED: NewEntry['event'][] = ['Paused', 'Resumed', 'Halted', 'RolledBack', 'RebootStopped', 'StateLost'];
const MAX_UNSENT = 100;

/** Edits `draft`. It never fails: what finds no room is counted. */
export function record(draft: { history?: Pending; unsent?: Entry[] }, now: number, ...entries: NewEntry[]): void {
  if (entries.length === 0) return;
  const pending = (draft.history ??= { since: iso(now), entries: [] });
  let size = sizeOf(pending);
  for (const { reason, detail, ...fields } of entries) {
    const entry = { ...fields, reason: reason && oneLine(reason, 400), detail: detail && oneLine(detail, 400) };
    if (NOTIFIED.includes(entry.event)) draft.unsent = [...(draft.unsent ?? []), entry].slice(-MAX_UNSENT);
    if (size + sizeOf(entry) <= MAX_PENDING_BYTES[entry.by ? 'byPerson' : 'byGantry']) {
      size += sizeOf(entry) + 1;
      pending.entries.push(entry);
    } else {
      const { count = 0, from = iso(now) } = pending.dropped ?? {};
      pending.dropped = { count: count + 1, from, until: iso(now) };
    }
  }
}

/** Edits `draft`. Takes out the entries that the history now has. */
export function forgetStored(draft: { history?: Pending }, now: number, keys: string[]): void {
  const stored = new Set(keys);
  const { entries = [], dropped } = draft.history ?? {};
  const left = [
    ...entries.filter((entry) => !stored.has(entryKey(entry))),
    ...(dropped ? [droppedEntry(dropped)] : []),
  ];
  draft.history = left.length > 0 ? { since: iso(now), entries: left } : undefined;
}
