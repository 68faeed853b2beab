import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { configFrom } from '../config/index.js';
import { parseCron } from '../config/cron.js';
import { advanceTrigger, describeOpenings, isOpen, nextOpenings } from './schedule.js';

const at = Date.parse;
const schedule = (values) => configFrom({ schedule: values }).schedule;
const cron = (expression, values) => configFrom({ scheduler_cron_expression: expression, schedule: values }).schedule;

const weekend = { windows: [{ days: ['Sat'], start: '22:00', duration: '6h' }] };
const berlin = (start, duration) => ({ timeZone: 'Europe/Berlin', windows: [{ days: ['Sun'], start, duration }] });
const frozen = { timeZone: 'America/New_York', freezes: [{ from: '2027-12-20', until: '2028-01-03' }] };

test.each([
  ['with no windows', {}, '2027-01-06T12:00:00Z', true],
  ['just before a window', weekend, '2027-01-09T21:59:59Z', false],
  ['at its start', weekend, '2027-01-09T22:00:00Z', true],
  ['past midnight', weekend, '2027-01-10T03:59:59Z', true],
  ['at its end', weekend, '2027-01-10T04:00:00Z', false],
  ['in winter time', berlin('9:00', '1h'), '2027-03-21T08:30:00Z', true],
  ['in summer time', berlin('9:00', '1h'), '2027-03-28T07:30:00Z', true],
  ['an hour late in summer time', berlin('9:00', '1h'), '2027-03-28T08:30:00Z', false],
  ['at a start that the clocks skip', berlin('2:30', '1h'), '2027-03-28T01:30:00Z', true],
  ['for its elapsed duration when the clocks go back', berlin('1:00', '3h'), '2027-10-31T01:59:00Z', true],
  ['and no longer', berlin('1:00', '3h'), '2027-10-31T02:00:00Z', false],
  ['before a freeze, in its zone', frozen, '2027-12-20T04:59:00Z', true],
  ['on the last day of a freeze', frozen, '2028-01-04T04:59:00Z', false],
  ['after it', frozen, '2028-01-04T05:00:00Z', true],
])('open %s', (_name, values, time, open) => {
  expect(isOpen(schedule(values), at(time), false)).toBe(open);
});

test.each([
  ['* * * * * * *', 'always'],
  ['* * 10-12 * * Mon', 'window'],
  ['0-29 * * * * *', 'window'],
  ['0 * 10-12 * * *', 'trigger'],
  ['*/2 * * * * *', 'trigger'],
  ['@weekly', 'trigger'],
])('%s is of the kind %s', (expression, kind) => {
  expect(parseCron(expression).kind).toBe(kind);
});

test.each([
  ['0 0 8 * * 1', '2027-01-10T08:00:00Z'],
  ['0 0 8 * * sunday', '2027-01-10T08:00:00Z'],
  ['0 0 8 ? * 7', '2027-01-09T08:00:00Z'],
  ['0 0 8 * * Tues,THURS', '2027-01-07T08:00:00Z'],
  ['0 0 2 1-7 * Sat', '2027-02-06T02:00:00Z'],
  ['0 10/20 13 * * *', '2027-01-06T13:10:00Z'],
  ['0 0 0 1 Mar-Dec/3 * 2028', '2028-03-01T00:00:00Z'],
  ['@monthly', '2027-02-01T00:00:00Z'],
])('after Wednesday 6 January, %s next matches at %s', (expression, next) => {
  expect(parseCron(expression).next(at('2027-01-06T12:00:00Z'))).toBe(at(next));
});

test.each([
  ['0 0 8 * * 0', 'the day of week runs from 1 (Sunday) to 7, not "0"'],
  ['0 0 22-2 * * *', 'runs backwards'],
  ['0 0 8 * * Sat-Sun', 'runs backwards'],
  ['0 0 0 30 2 *', 'no date ever matches it'],
  ['0 0 0 L * *', 'the day of month runs from 1 to 31'],
  ['*/0 * * * * *', 'is not a valid second'],
  ['? * * * * *', 'is not a valid second'],
  ['30 2 * * 1-5', 'write "0 30 2 * * 2-6"'],
])('%s is refused: %s', (expression, cause) => {
  expect(() => parseCron(expression)).toThrow(cause);
});

test('a malformed expression is refused with an example, never with a crash', () => {
  const field = fc.oneof(
    fc.constantFrom('*', '?', '1', '7', '1-5', '*/7', '3/9', 'Sat', '1,2'),
    fc.stringMatching(/^[0-9a-z*,/#-]{1,5}$/),
  );
  const property = fc.property(fc.array(field, { minLength: 4, maxLength: 8 }), (fields) => {
    try {
      expect(describeOpenings(cron(fields.join(' ')), at('2027-01-06T12:00:00Z')).length).toBeLessThanOrEqual(3);
    } catch (error) {
      expect(error.message).toMatch(/^scheduler_cron_expression is .* write "/);
    }
  });
  fc.assert(property, { seed: 2, numRuns: 400 });
});

test.each([
  [schedule({}), ['always open']],
  [schedule({ windows: [{ start: '0:00', duration: '24h' }] }), ['always open']],
  [
    schedule(frozen),
    ['now until Mon 20 Dec 2027 00:00 (America/New_York)', 'from Tue 4 Jan 2028 00:00 (America/New_York) on'],
  ],
  [
    schedule({ ...weekend, freezes: [{ from: '2027-01-10', until: '2027-01-17' }] }),
    [
      'Sat 9 Jan 2027 22:00 until Sun 10 Jan 2027 00:00 (UTC)',
      'Sat 23 Jan 2027 22:00 until Sun 24 Jan 2027 04:00 (UTC)',
      'Sat 30 Jan 2027 22:00 until Sun 31 Jan 2027 04:00 (UTC)',
    ],
  ],
  [
    cron('* * 10-12 * * Wed 2027', { freezes: [{ from: '2027-01-14', until: '2027-12-31' }] }),
    ['now until Wed 6 Jan 2027 13:00 (UTC)', 'Wed 13 Jan 2027 10:00 until Wed 13 Jan 2027 13:00 (UTC)'],
  ],
  [cron('0 0 8 10 1 * 2027'), ['Sun 10 Jan 2027 08:00 (UTC), until every due node is done']],
])('the next windows in words, case %#', (given, words) => {
  expect(describeOpenings(given, at('2027-01-06T12:00:00Z'))).toEqual(words);
});

test('the openings that are announced are the times that are open', () => {
  const window = fc.record({
    days: fc.subarray(['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'], { minLength: 1, maxLength: 3 }),
    start: fc.integer({ min: 0, max: 23 }).map((hour) => `${hour}:30`),
    duration: fc.integer({ min: 1, max: 20 }).map((hours) => `${hours}h`),
  });
  const zones = fc.constantFrom('UTC', 'Europe/Berlin', 'America/Santiago', 'Australia/Lord_Howe');
  const times = fc.integer({ min: at('2027-03-01'), max: at('2027-11-15') });
  fc.assert(
    fc.property(fc.array(window, { minLength: 1, maxLength: 2 }), zones, times, (windows, timeZone, now) => {
      const given = schedule({ windows, timeZone, freezes: [{ from: '2027-06-01', until: '2027-06-20' }] });
      for (const { from, until } of nextOpenings(given, now, 3)) {
        const open = [from, until - 1, until].map((time) => isOpen(given, time, false));
        expect([from === now || !isOpen(given, from - 1, false), ...open]).toEqual([true, true, true, false]);
      }
    }),
    { seed: 3 },
  );
});

test.each([
  ['does not fire for the time before it was configured', undefined, '2027-01-10T08:00:05Z', []],
  ['waits for its time', '2027-01-09T00:00:00Z', '2027-01-10T07:59:59Z', []],
  ['fires on time', '2027-01-09T00:00:00Z', '2027-01-10T08:00:00Z', ['a']],
  ['fires after a short outage', '2027-01-09T00:00:00Z', '2027-01-10T08:59:00Z', ['a']],
  ['is dropped after a long one', '2027-01-09T00:00:00Z', '2027-01-10T09:01:00Z', []],
  ['fires once', '2027-01-10T08:00:00Z', '2027-01-10T08:00:30Z', []],
])('a trigger %s', (_name, handledUntil, now, due) => {
  const expression = '0 0 8 * * Sun';
  expect(
    advanceTrigger(cron(expression), handledUntil && { expression, handledUntil, due: [] }, ['a'], at(now)).due,
  ).toEqual(due);
});
