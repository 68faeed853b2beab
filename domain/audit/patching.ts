/** How long each pool took to get each release. docs/history.md defines the figures. */
import { iso, SECOND } from '../lib/time.js';
import { isVerified, type Entry } from '../model/events.js';
import { releaseKey } from '../model/fleet-state.js';
import { compareVersions } from '../rules/versions.js';
import { leftAt, type Life } from './lives.js';

export interface Span {
  since: number;
  until: number;
}

/** `open`: nodes still lack it, and have time left. An exemption: no deadline applies. */
export type DeadlineResult = 'met' | 'missed' | 'open' | Exemption | 'unknown';
type Exemption = 'halted' | 'rolledBack' | 'denied' | 'withdrawn';

export interface Patching {
  variant: string;
  version: string;
  pool: string;
  firstSeen: string;
  approvals: { time: string; by: string | null; verified: boolean | null; reason: string | null; storedAt?: string }[];
  firstNodeAt: string | null;
  lastNodeAt: string | null;
  /** The nodes that lacked it: those that got it or a newer one, those that still lack it, and those that left without. */
  patched: number;
  unpatched: number;
  leftUnpatched: number;
  medianSeconds: number | null;
  longestSeconds: number | null;
  deadlineSeconds: number | null;
  deadline: DeadlineResult;
}

/** What the config says now, if Gantry is installed and has that pool. It stands in for what earlier releases did not record. */
export type PoolTerms = (pool: string) => { deadline: number; denies: (version: string) => boolean } | undefined;

/** How one node fared with one release. */
interface Fate {
  life: Life;
  /** The pool that it got the release in, or else its last one. */
  pool: string;
  /** When it first ran the release or a newer one, and since when it has done so for good. */
  tookAt?: number;
  patchedAt?: number;
}

function fateOf(life: Life, seen: Entry, seenAt: number): Fate | [] {
  if (leftAt(life) <= seenAt || (life.variant ?? seen.variant) !== seen.variant) return [];
  const lacks = ({ version }: Life['versions'][number]): boolean => compareVersions(version, String(seen.to)) < 0;
  const since = life.versions.filter((_, index) => (life.versions[index + 1]?.at ?? Infinity) > seenAt);
  const first = since.findIndex(lacks);
  if (first < 0) return [];
  const patched = since[since.findLastIndex(lacks) + 1];
  return {
    life,
    pool: patched?.pool ?? life.pool,
    tookAt: since.slice(first).find((one) => !lacks(one))?.at,
    patchedAt: patched?.at,
  };
}

/** Since `at`, a release is not due: in one pool, or in all. */
interface Stop {
  variant: string;
  version: string;
  pool?: string;
  why: Exemption;
  at: number;
}

/** Those that stand after these entries. */
function stopsAfter(entries: Entry[]): Stop[] {
  const stops = new Map<string, Stop>();
  for (const { time, event, variant = '', from = '', to = '', pool, reason, lifts } of entries) {
    const version = event === 'RolledBack' ? from : to;
    const key = (): string => `${releaseKey(variant, version)} ${pool ?? ''}`;
    const stop = (why: Exemption): unknown =>
      stops.set(key(), { variant, version, pool, why, at: stops.get(key())?.at ?? Date.parse(time) });
    if (event === 'Halted') stop('halted');
    else if (event === 'RolledBack') stop('rolledBack');
    else if (event === 'ReleaseExcluded') stop(reason === 'withdrawn' ? reason : 'denied');
    else if (event === 'ReleaseIncluded' || (event === 'Resumed' && lifts !== 'doubt')) stops.delete(key());
  }
  return [...stops.values()];
}

/** No node goes to a release below one that is halted or rolled back. */
const keepsFrom = (stop: Stop, variant: string, version: string, pool: string): boolean =>
  stop.variant === variant &&
  (stop.pool === undefined
    ? compareVersions(version, stop.version) <= 0
    : stop.pool === pool && stop.version === version);

const median = (sorted: number[]): number =>
  (Number(sorted[(sorted.length - 1) >> 1]) + Number(sorted[sorted.length >> 1])) / 2;

/** `entries` end with the span. Returns the rows, and for each node that left unpatched the newest release that it lacked. */
export function patchingIn(
  entries: Entry[],
  lives: Life[],
  span: Span,
  termsOf: PoolTerms,
): { rows: Patching[]; lacked: Map<Life, string> } {
  const ofEvent = (name: string): Entry[] => entries.filter(({ event }) => event === name);
  const sightings = Map.groupBy(ofEvent('ReleaseSeen'), ({ variant = '', to = '' }) => releaseKey(variant, to));
  const [stops, approved, lacked] = [stopsAfter(entries), ofEvent('Approved'), new Map<Life, string>()];

  const rows = [...sightings.values()].flatMap((group) => {
    const seen = group[0] as Entry;
    const [seenAt, { variant = '', to: version = '' }] = [Date.parse(seen.time), seen];
    const byPool = Map.groupBy(
      lives.flatMap((life) => fateOf(life, seen, seenAt)),
      ({ pool }) => pool,
    );
    return [...byPool].flatMap(([pool, fates]): Patching | [] => {
      const waitedUntil = ({ life, patchedAt }: Fate): number => patchedAt ?? Math.min(leftAt(life), span.until);
      if (fates.every((fate) => waitedUntil(fate) < span.since)) return [];
      const ascending = (times: (number | undefined)[]): number[] =>
        times.filter((one) => one !== undefined).sort((a, b) => a - b);
      const [took, waits] = [
        ascending(fates.map(({ tookAt }) => tookAt)),
        ascending(fates.map(({ patchedAt }) => patchedAt)),
      ];
      const { left = [], here = [] } = Object.groupBy(
        fates.filter(({ patchedAt }) => !patchedAt),
        ({ life }) => (life.left ? 'left' : 'here'),
      );
      const bars = stops.filter((stop) => keepsFrom(stop, variant, version, pool));
      const own = bars.find((stop) => stop.version === version && !stop.pool);
      const isDenied = !seen.deadlines && took.length === 0 && termsOf(pool)?.denies(version);
      const exemption = own?.why ?? (isDenied ? 'denied' : waits.length < fates.length ? bars[0]?.why : undefined);
      const dueUntil = Math.min(isDenied ? seenAt : Infinity, ...bars.map(({ at }) => at));
      for (const { life } of left) if (leftAt(life) < dueUntil && !own) lacked.set(life, version);

      const deadline = seen.deadlines?.[pool] ?? termsOf(pool)?.deadline;
      const isLate = fates.some((fate) => Math.min(waitedUntil(fate), dueUntil) - seenAt > Number(deadline));
      const seconds = (at: number | undefined): number | null => (at ? Math.round((at - seenAt) / SECOND) : null);
      const time = (at: number | undefined): string | null => (at ? iso(at) : null);
      return {
        ...{ variant, version, pool, firstSeen: seen.time },
        approvals: approved
          .filter((one) => one.to === version && (one.pool ?? pool) === pool)
          .map((one) => ({
            time: one.time,
            by: one.by ?? null,
            verified: isVerified(one),
            reason: one.reason ?? null,
            storedAt: one.storedAt,
          })),
        ...{ firstNodeAt: time(took[0]), lastNodeAt: time(waits.at(-1) ?? took.at(-1)) },
        ...{ patched: waits.length, unpatched: here.length, leftUnpatched: left.length },
        ...{ medianSeconds: seconds(median(waits)), longestSeconds: seconds(waits.at(-1)) },
        deadlineSeconds: deadline === undefined ? null : deadline / SECOND,
        deadline: isLate
          ? 'missed'
          : (exemption ?? (deadline === undefined ? 'unknown' : here.length > 0 ? 'open' : 'met')),
      };
    });
  });
  return { rows, lacked };
}
