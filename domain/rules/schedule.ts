/** When nodes may be disturbed. */
import { DateTime } from 'luxon';
import type { Policy } from '../config/policies.js';
import type { FleetState } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import { DAY, HOUR, iso } from '../lib/time.js';

export type Schedule = Policy['schedule'];

/** A trigger has no `until`, and neither has a window that does not close within a year. */
export interface Opening {
  from: number;
  until?: number;
}

/** A trigger missed by more than this is dropped, so that a long outage does not end in a surprise rollout. */
const MISSED_TRIGGER_GRACE_MS = HOUR;

const HORIZON_MS = 366 * DAY;

function freezes({ freezes: written, timeZone: zone }: Schedule): Required<Opening>[] {
  return written.map(({ from, until }) => ({
    from: DateTime.fromISO(from, { zone }).toMillis(),
    // A bare date includes that whole day.
    until: DateTime.fromISO(until, { zone })
      .plus({ days: until.includes('T') ? 0 : 1 })
      .toMillis(),
  }));
}

const freezeAt = (schedule: Schedule, time: number): Required<Opening> | undefined =>
  freezes(schedule).find(({ from, until }) => from <= time && time < until);

/** Windows that end after `time`, by start. A start is local time; a duration is elapsed time. */
function* weeklyWindows({ windows, timeZone }: Schedule, time: number): Generator<Required<Opening>> {
  const byStart = windows.toSorted((a, b) => a.start - b.start);
  const earliest = time - Math.max(...windows.map(({ duration }) => duration)) - DAY;
  const firstDay = DateTime.fromMillis(earliest, { zone: timeZone }).startOf('day');
  for (let days = 0; days * DAY < time - earliest + HORIZON_MS; days++) {
    const day = firstDay.plus({ days });
    for (const { days: weekdays, start, duration, zone } of byStart) {
      if (!weekdays.includes(day.weekday)) continue;
      const local = {
        year: day.year,
        month: day.month,
        day: day.day,
        hour: Math.floor(start / 60),
        minute: start % 60,
      };
      const from = DateTime.fromObject(local, { zone: zone ?? timeZone }).toMillis();
      if (from + duration > time) yield { from, until: from + duration };
    }
  }
}

/** The opening that `time` is in, or else the next one, with freezes left aside. */
function openingFrom(schedule: Schedule, time: number): Opening | undefined {
  const { cron } = schedule;
  if (cron) {
    const from = cron.kind === 'window' && cron.matches(time) ? time : cron.next(time - 1);
    if (from === undefined) return undefined;
    return { from, until: cron.kind === 'window' ? cron.endOfMatch(from) : undefined };
  }
  if (schedule.windows.length === 0) return { from: time };
  let merged: Required<Opening> | undefined;
  for (const window of weeklyWindows(schedule, time)) {
    if (merged && window.from > merged.until) return merged;
    merged = { from: merged?.from ?? Math.max(time, window.from), until: Math.max(merged?.until ?? 0, window.until) };
  }
  return merged && { from: merged.from };
}

export function nextOpenings(schedule: Schedule, now: number, count: number): Opening[] {
  const openings: Opening[] = [];
  const triggered = schedule.cron?.kind === 'trigger';
  for (let time: number | undefined = now; time !== undefined && openings.length < count;) {
    const opening = openingFrom(schedule, time);
    if (!opening) break;
    time = freezeAt(schedule, opening.from)?.until;
    if (time !== undefined) continue;
    const laterFreezes = freezes(schedule).filter(({ from }) => from > opening.from && !triggered);
    const until = Math.min(opening.until ?? Infinity, ...laterFreezes.map(({ from }) => from));
    openings.push({ from: opening.from, until: until === Infinity ? undefined : until });
    time = triggered ? opening.from + 1 : openings.at(-1)?.until;
  }
  return openings;
}

/** Whether a node may be cordoned now. `inRun`: it belongs to the run of the last trigger. */
export function isOpen(schedule: Schedule, now: number, inRun: boolean): boolean {
  if (freezeAt(schedule, now)) return false;
  if (schedule.cron) return schedule.cron.kind === 'trigger' ? inRun : schedule.cron.matches(now);
  if (schedule.windows.length === 0) return true;
  const [first] = weeklyWindows(schedule, now);
  return first !== undefined && first.from <= now;
}

/** Starts a run for the nodes in `due` if a trigger has come since the last one handled. One in a freeze is skipped. */
export function advanceTrigger(
  schedule: Schedule,
  trigger: FleetState['trigger'],
  due: string[],
  now: number,
): FleetState['trigger'] {
  const { cron } = schedule;
  if (cron?.kind !== 'trigger') return undefined;
  // An expression answers only for the time since it was configured.
  if (trigger?.expression !== cron.expression) return { expression: cron.expression, handledUntil: iso(now), due: [] };
  const fired = cron.next(Math.max(Date.parse(trigger.handledUntil), now - MISSED_TRIGGER_GRACE_MS));
  if (fired === undefined || fired > now) return trigger;
  return { expression: cron.expression, handledUntil: iso(now), due: freezeAt(schedule, fired) ? [] : due };
}

export function localTime(time: number, zone: string): string {
  const local = DateTime.fromMillis(time, { zone, locale: 'en-US' });
  return local.toFormat(`ccc d LLL yyyy HH:mm${local.second ? ':ss' : ''}`);
}

/** The next openings in plain words. */
export function describeOpenings(schedule: Schedule, now: number, count = 3): string[] {
  const zone = schedule.timeZone;
  return nextOpenings(schedule, now, count).map(({ from, until }) => {
    if (schedule.cron?.kind === 'trigger') return `${localTime(from, zone)} (${zone}), until every due node is done`;
    if (until === undefined) return from <= now ? 'always open' : `from ${localTime(from, zone)} (${zone}) on`;
    return `${from <= now ? 'now' : localTime(from, zone)} until ${localTime(until, zone)} (${zone})`;
  });
}

export function describeClosed(schedule: Schedule, now: number): string {
  const [next = 'none: the schedule never opens again'] = describeOpenings(schedule, now + 1, 1);
  return `${freezeAt(schedule, now) ? 'A freeze is in force' : 'Outside the maintenance window'}. Next window: ${next}.`;
}

export const outsideWindow = (schedule: Schedule, now: number): Obstacle => ({
  reason: 'OutsideWindow',
  message: describeClosed(schedule, now),
  until: nextOpenings(schedule, now + 1, 1)[0]?.from,
});
