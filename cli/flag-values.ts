/** Reads the values of flags. */
import { InvalidArgumentError } from 'commander';
import { DateTime } from 'luxon';
import type { Amount } from '../domain/config/index.js';
import { amount } from '../domain/config/value-types.js';
import { readDate } from '../domain/lib/date.js';
import { errorMessage } from '../domain/lib/text.js';
import { parseDuration } from '../domain/lib/time.js';
import { HISTORY_EVENTS } from '../domain/model/events.js';
import { MAX_SLOTS } from '../domain/rules/limits.js';
import type { Moment } from './history.js';

export function durationFlag(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined || !Number.isSafeInteger(ms))
    throw new InvalidArgumentError('Allowed: a duration such as 30s, 5m or 12h.');
  return ms;
}

/** One that a timer can hold. */
export function timeout(text: string): number {
  const ms = parseDuration(text);
  if (!ms || ms >= 2 ** 31) throw new InvalidArgumentError('Allowed: a duration such as 30s or 5m.');
  return ms;
}

export function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Allowed: a port number.');
  return Number(text);
}

export function concurrency(text: string): Amount {
  const { data } = amount.safeParse(text);
  if (!data || Object.values(data).includes(0))
    throw new InvalidArgumentError('Allowed: a count from 1, a percentage such as 10%, or unlimited.');
  return 'count' in data ? { count: Math.min(data.count, MAX_SLOTS) } : data;
}

function date(text: string): string | undefined {
  try {
    return readDate(text);
  } catch (error) {
    throw new InvalidArgumentError(`${errorMessage(error).replace(/^./, (first) => first.toUpperCase())}.`);
  }
}

export function moment(text: string): Moment {
  const ago = parseDuration(text);
  if (ago !== undefined) return (now) => Math.max(0, now - ago);
  // ISO 8601 can also name a month or a week, which stands for its start.
  const written = date(text) ?? text;
  const time = DateTime.fromISO(written, { zone: 'UTC' });
  if (time.isValid && /^\d{4}-/.test(written)) return () => time.toMillis();
  throw new InvalidArgumentError('Allowed: a duration such as 90d, or a UTC date such as 2027-01-31 or 31 Jan 2027.');
}

export const events = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map((typed) => {
    const event = HISTORY_EVENTS.find((known) => known.toLowerCase() === typed.trim().toLowerCase());
    if (!event) throw new InvalidArgumentError(`Allowed: ${HISTORY_EVENTS.join(', ')}.`);
    return event;
  }),
];
