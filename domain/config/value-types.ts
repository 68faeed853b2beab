/** The kinds of value in the config. Each says once how it is read, how Helm checks it and what is allowed. */
import { IANAZone } from 'luxon';
import semver from 'semver';
import { z } from 'zod';
import { parseCron, type CronSchedule } from './cron.js';
import { bareVersion } from '../protocol/index.js';
import { DATE_FORMS, readDate } from '../lib/date.js';
import { parseSelector } from '../lib/selector.js';
import { DAY, DURATION_PATTERN, formatDuration, parseDuration } from '../lib/time.js';
import { oneLine } from '../lib/text.js';

export type ValueType<T> = z.ZodType<T, unknown>;

/**
 * Numbers and booleans are read as the text they were typed as, so `3` and `"3"` work alike. `read` returns undefined
 * to refuse a value, or throws a more exact cause.
 */
function valueType<T>(
  allowed: string,
  json: { pattern?: string; [keyword: string]: unknown },
  read: Reader<T>,
): ValueType<T> {
  const pattern = new RegExp(json.pattern ?? '');
  return z
    .unknown()
    .transform((value, context) => {
      let message = `allowed: ${allowed}`;
      try {
        const scalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
        const text = scalar ? String(value).trim() : undefined;
        const result = text !== undefined && pattern.test(text) ? read(text) : undefined;
        if (result !== undefined) return result;
      } catch (error) {
        message = (error as Error).message;
      }
      context.addIssue({ code: 'custom', message });
      return z.NEVER;
    })
    .meta({ type: 'string', ...json, $comment: allowed });
}

type Reader<T> = (text: string) => T | undefined;

/** Helm's regular expressions and JavaScript's share no flag for this. */
const anyCase = (pattern: string): string => pattern.replace(/[a-z]/g, (char) => `[${char}${char.toUpperCase()}]`);

const VERSION = 'v?[0-9]+\\.[0-9]+\\.[0-9]+([-+][0-9A-Za-z.+-]+)?';
const readVersion: Reader<string> = (text) => (semver.valid(text) ? bareVersion(text) : undefined);

export const text = valueType('text', {}, (value) => value);

export const label = valueType(
  'one line of up to 100 characters',
  { type: ['string', 'integer'], pattern: '^.{0,100}$' },
  (value) => oneLine(value),
);

export const flag = valueType(
  'true or false',
  { type: ['boolean', 'string'], pattern: anyCase('^(true|false)$') },
  (value) => value.toLowerCase() === 'true',
);

export const flagOrAuto = valueType(
  'auto, true or false',
  { type: ['boolean', 'string'], pattern: anyCase('^(auto|true|false)$') },
  (value) => value.toLowerCase(),
);

/** A flag that the chart's templates test, where the text "false" would count as true. */
export const strictFlag = z.boolean('allowed: true or false').meta({ $comment: 'true or false' });

export const count = (minimum: number, maximum = 1_000_000): ValueType<number> =>
  valueType(
    maximum < 1_000_000 ? `a whole number from ${minimum} to ${maximum}` : `a whole number, ${minimum} or more`,
    { type: ['integer', 'string'], minimum, maximum, pattern: minimum > 0 ? '^0*[1-9][0-9]*$' : '^[0-9]+$' },
    (value) => (Number(value) >= minimum && Number(value) <= maximum ? Number(value) : undefined),
  );

/** Milliseconds. */
export const duration = (minMs: number, maxMs = 365 * DAY): ValueType<number> =>
  valueType(
    `a duration from ${formatDuration(minMs)} to ${formatDuration(maxMs)}, such as 45s, 10m or 1h30m`,
    minMs === 0
      ? { type: ['string', 'integer'], minimum: 0, maximum: 0, pattern: `^0$|${DURATION_PATTERN}` }
      : { pattern: DURATION_PATTERN, not: { type: 'string', pattern: '^[0. a-z]*$' } },
    (value) => {
      const ms = value === '0' ? 0 : parseDuration(value);
      return ms !== undefined && ms >= minMs && ms <= maxMs ? ms : undefined;
    },
  );

export const durationOrAuto = valueType<number | 'auto'>(
  'auto, or a duration from 0s to 365d, such as 45s, 10m or 1h30m',
  { type: ['string', 'integer'], minimum: 0, maximum: 0, pattern: `^0$|${anyCase('^auto$')}|${DURATION_PATTERN}` },
  (value) => (value.toLowerCase() === 'auto' ? 'auto' : duration(0).safeParse(value).data),
);

export type Amount = { count: number } | { percent: number };

export const amount = valueType<Amount>(
  'a count, a percentage such as 10%, or unlimited',
  {
    type: ['integer', 'string'],
    minimum: 0,
    pattern: `^([0-9]+|(100|[0-9]{1,2}(\\.[0-9]+)?) ?%|${anyCase('unlimited')})$`,
  },
  (value) => {
    if (value.endsWith('%')) return { percent: parseFloat(value) };
    return { count: /^\d/.test(value) ? Number(value) : Infinity };
  },
);

export const version = valueType('a version such as 1.31.0', { pattern: `^${VERSION}$` }, readVersion);

export const versionOrLatest = valueType(
  'latest, or a version such as 1.31.0',
  { pattern: `^(${anyCase('latest')}|${VERSION})$` },
  (value) => (value.toLowerCase() === 'latest' ? 'latest' : readVersion(value)),
);

export const oneOf = <T extends string>(...choices: T[]): ValueType<T> =>
  valueType(choices.join(', '), { pattern: anyCase(`^(${choices.join('|')})$`) }, (value) => value.toLowerCase() as T);

const WEEKDAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'];

/** Monday is 1. */
export const weekday = valueType(
  'a day of the week, such as Sat or Saturday',
  { pattern: anyCase('^(mon(day)?|tue(s|sday)?|wed(nesday)?|thu(r|rs|rsday)?|fri(day)?|sat(urday)?|sun(day)?)$') },
  (value) => WEEKDAYS.indexOf(value.slice(0, 3).toLowerCase()) + 1,
);

/** Minutes after midnight. */
export const timeOfDay = valueType(
  'a 24-hour time such as "9:00" or "22:30"',
  { pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?$' },
  (value) => parseInt(value) * 60 + Number(value.split(':')[1]),
);

/** The hour of Brupop's `H:M:S`, or -1 for its default, which means "not set". */
export const legacyHour = valueType(
  'a time such as "9:0:0"',
  { pattern: '^([01]?[0-9]|2[0-3]):[0-5]?[0-9]:[0-5]?[0-9]$' },
  (value) => (/^[0:]+$/.test(value) ? -1 : parseInt(value)),
);

export const timeZone = valueType(
  'an IANA time zone such as UTC, Europe/Berlin or America/New_York',
  { pattern: '^[A-Za-z][A-Za-z0-9_+/ -]*$' },
  (value) => {
    if (IANAZone.isValidZone(value)) return value;
    const city = value.toLowerCase().replaceAll(' ', '_').replace(/.*\//, '');
    const meant = Intl.supportedValuesOf('timeZone').find((zone) => zone.toLowerCase().endsWith(`/${city}`));
    throw new Error(`no such time zone; write an IANA name such as ${meant ?? 'Europe/Berlin'}`);
  },
);

/** In ISO 8601. */
export const date = valueType(DATE_FORMS, { type: ['string', 'integer'] }, readDate);

/** Null when empty. */
export const cron = valueType<CronSchedule | null>('a cron expression of six or seven fields', {}, (value) =>
  value === '' ? null : parseCron(value),
);

/** Null when empty. */
export const selector = valueType('a label selector such as app=db,tier in (a,b)', {}, (value) =>
  value === '' ? null : parseSelector(value),
);

/** Helm gets no pattern for it, since its error would quote a password. */
export const url = valueType('an http or https URL', {}, (value) =>
  value === '' || (/^https?:\/\/[^ ]+$/.test(value) && URL.canParse(value)) ? value : undefined,
);

export const objectName = valueType(
  'a Kubernetes name',
  { pattern: '^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$' },
  (name) => name,
);

export const shortName = valueType(
  'a name of up to 40 letters, digits, dashes, dots and underscores',
  { type: ['string', 'integer'], pattern: '^[A-Za-z0-9]([A-Za-z0-9_.-]{0,38}[A-Za-z0-9])?$' },
  (name) => name,
);

export const namespacedName = valueType(
  'a namespace and a name, such as kafka/await-sync',
  { pattern: '^([a-z0-9]([a-z0-9-]*[a-z0-9])?/[a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$' },
  (name) => name,
);

/** A list, where a single item may be written without brackets. */
export const listOf = <T>(item: ValueType<T>): ValueType<T[]> =>
  z.union([z.array(item), item.transform((single) => [single])]).meta({ $comment: `a list; each ${comment(item)}` });

const comment = (item: z.ZodType): string => String(item.meta()?.$comment);

/** A setting with a default, written as a user would write it. */
export const setting = <T>(kind: z.ZodType<T>, byDefault: unknown, description: string): z.ZodType<T> =>
  kind.prefault(byDefault).describe(description);

export const section = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> =>
  z.strictObject(shape).prefault({} as never);
