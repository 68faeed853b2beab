/** Dates as people type them. helm/templates/_dates.tpl must read the same day from each. */
import { Chrono, configuration, type Component } from 'chrono-node/en';
import { DateTime, FixedOffsetZone } from 'luxon';

export const DATE_FORMS = 'a date such as 2027-12-20 or 20 Dec 2027, or a time such as 2027-12-20 18:00';

const ISO_DATE = /^\d{4}-?\d\d-?\d\d(T|$)/;
/** Abbreviations are left out, since IST, CST and others each name several zones. */
const OFFSET = /(UTC|GMT|:\d\d(\.\d+)? ?([ap]m ?)?[+-]\d)/i;

const [MONTH_FIRST, DAY_FIRST] = [false, true].map(
  (littleEndian) => new Chrono(configuration.createConfiguration(true, littleEndian)),
) as [Chrono, Chrono];

/** chrono takes no space after a dot or between numbers and no Z outside ISO 8601, and reads `18:00 -05:00` as a range of times. */
const respelled = (typed: string): string =>
  typed
    .trim()
    .replace(/\s+/g, ' ')
    .replace(/^(\d+) (\d+) (\d+)\b/, '$1/$2/$3')
    .replace(/(?<=\d)\. (?=\d)/g, '.')
    .replace(/\. /g, ' ')
    .replace(/(?<=\d) ?Z$/i, ' UTC')
    .replace(/ (-(?:0\d|1[0-2])):(\d\d)$/, ' $1$2');

/** Undefined unless the whole text is one date with its year in full, since chrono also finds dates within prose. */
function readWith(parser: Chrono, text: string): string | undefined {
  const [found] = parser.parse(text, { timezone: 0 });
  if (found?.text !== text || found.end) return undefined;
  const part = (name: Component): number | undefined =>
    found.start.isCertain(name) ? Number(found.start.get(name)) : undefined;
  const units = ['year', 'month', 'day', 'hour', 'minute', 'second', 'millisecond'] as const;
  const offset = part('timezoneOffset');
  const time = DateTime.fromObject(Object.fromEntries(units.map((unit) => [unit, part(unit)])), {
    zone: FixedOffsetZone.instance(offset ?? 0),
  });
  if (!time.isValid || !part('day') || !text.match(/\d{4}/g)?.includes(String(part('year')))) return undefined;
  if ((part('weekday') ?? time.weekday % 7) !== time.weekday % 7)
    throw new Error(`${time.toISODate()} is a ${time.setLocale('en').weekdayLong}; correct the date or the weekday`);
  if (offset !== undefined && (part('hour') === undefined || !OFFSET.test(text)))
    throw new Error('a time zone must follow a time, and be UTC or an offset such as +01:00');
  return part('hour') === undefined
    ? time.toISODate()
    : time.toISO({ suppressSeconds: true, suppressMilliseconds: true, includeOffset: offset !== undefined });
}

/**
 * The date in ISO 8601, with a time and an offset only if the text has them. Undefined if it is no date. Throws if there
 * is more to say, as when it has two readings.
 */
export function readDate(typed: string): string | undefined {
  const written = typed.trim().replace(/(?<=^\d{4}-\d\d-\d\d) (?=\d\d:)/, 'T');
  if (ISO_DATE.test(written) && DateTime.fromISO(written, { zone: 'utc' }).isValid)
    return written.replace(/^(\d{4})(\d\d)(\d\d)/, '$1-$2-$3');

  const text = respelled(typed);
  const [one, other] = [readWith(MONTH_FIRST, text), readWith(DAY_FIRST, text)];
  if (one && other && one !== other) {
    const days = [one, other].map((date) => DateTime.fromISO(date.slice(0, 10), { locale: 'en' }).toFormat('d MMMM'));
    throw new Error(`it can mean ${days.join(' or ')}; write ${one} or ${other}`);
  }
  if (!one && !other && /^\d{4}-\d\d-\d\d$/.test(text)) {
    const lastOfMonth = DateTime.fromISO(text.slice(0, 7)).endOf('month').toISODate();
    throw new Error(`no such date; write year-month-day, such as ${lastOfMonth ?? '2027-12-20'}`);
  }
  return one ?? other;
}
