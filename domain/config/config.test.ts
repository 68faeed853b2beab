import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { CLEAR_DATES, TWO_WAY_DATES, UNCLEAR_DATES } from '../../lab/support/date-examples.js';
import { readFileSync } from 'node:fs';
import { generatedFiles } from '../../scripts/generated-files.js';
import { ConfigError, configFrom, parseConfig, valuesJsonSchema } from './index.js';

test('the defaults', () => {
  expect(parseConfig('')).toMatchObject({
    updates: { version: 'latest', checkInterval: 600_000, deny: [], minReleaseAge: 0 },
    schedule: { timeZone: 'UTC', windows: [], freezes: [], cron: undefined },
    rollout: {
      maxConcurrent: { count: 1 },
      maxUnhealthy: { percent: 25 },
      canary: { nodes: 1, soak: 600_000 },
      maxFailures: { percent: 5 },
      maxAttempts: 3,
      retryBackoff: 300_000,
    },
    drain: {
      timeout: 1_800_000,
      keepAvailable: true,
      surge: true,
      roomWait: 3_600_000,
      podsWithoutController: 'block',
      loadBalancerWait: 'auto',
      crashLoopOverride: { enabled: false, minRestarts: 5, namespaces: [] },
    },
    reboot: { nodeTimeout: 900_000, agentTimeout: 120_000 },
    verify: { timeout: 600_000 },
    warnings: [],
  });
});

test.each([
  ['rollout: {maxConcurrent: "3"}', 'rollout: {maxConcurrent: 3}'],
  ['rollout: {maxConcurrent: Unlimited}', 'max_concurrent_updates: unlimited'],
  ['rollout: {oneZoneAtATime: "True"}', 'rollout: {oneZoneAtATime: true}'],
  ['drain: {timeout: 1h30m}', 'drain: {timeout: 90m}'],
  ['drain: {timeout: 1.5h}', 'drain: {timeout: 1h 30m}'],
  ['drain: {loadBalancerWait: 0}', 'drain: {loadBalancerWait: 0s}'],
  ['drain: {loadBalancerWait: " Auto"}', ''],
  ['drain: {loadBalancerWait: 1m}', 'exclude_from_lb_wait_time_in_sec: "60"'],
  ['updates: {version: v1.31.0, deny: 1.2.3}', 'updates: {version: 1.31.0, deny: [v1.2.3]}'],
  [
    'schedule: {windows: [{days: sat, start: 9:00, duration: 1h}]}',
    'schedule: {windows: [{days: [Saturday], start: "09:00", duration: 60m}]}',
  ],
  ['\ufeffrollout:\r\n  maxAttempts: 2\r\nschedule:\r\n', 'rollout: {maxAttempts: "2"}'],
  ['update_window_start: "0:0:0"\nupdate_window_stop: "0:0:0"\nscheduler_cron_expression: "* * * * * * *"', ''],
  ['logging: {controller: {tracing_filter: "hyper=warn,INFO"}, formatter: pretty}', ''],
])('%j means the same as %j', (typed, canonical) => {
  expect(parseConfig(typed)).toEqual(parseConfig(canonical));
});

test.each([
  [
    'rollout: {maxConcurrent: -1}',
    'rollout.maxConcurrent is -1; allowed: a count, a percentage such as 10%, or unlimited',
  ],
  [
    'image: public.ecr.aws/bottlerocket/bottlerocket-update-operator:v1.4.0',
    "image is Brupop's image; remove it from your values to get a released chart's own, or set it to Gantry's",
  ],
  ['drain: {timeout: 30}', 'drain.timeout is 30; allowed: a duration from 1s to 7d, such as 45s, 10m or 1h30m'],
  [
    'exclude_from_lb_wait_time_in_sec: "6O"',
    'exclude_from_lb_wait_time_in_sec is "6O"; allowed: a whole number, 0 or more',
  ],
  ['updates: {version: 1.31}', 'updates.version is 1.31; allowed: latest, or a version such as 1.31.0'],
  ['updates: {deny: [1.2.3, soon]}', 'updates.deny[1] is "soon"; allowed: a version such as 1.31.0'],
  ['rollout: {maxConcurent: 2}', 'rollout.maxConcurent is not a setting; did you mean rollout.maxConcurrent?'],
  ['maxConcurrent: 2', 'maxConcurrent is not a setting; did you mean rollout.maxConcurrent?'],
  [
    'schedule: {windows: [{strat: "9:00", duration: 1h}]}',
    'schedule.windows[0].strat is not a setting; did you mean schedule.windows[0].start?',
  ],
  [
    'schedule: {windows: [{start: "9:00"}]}',
    'schedule.windows[0].duration is missing; allowed: a duration from 1s to 7d, such as 45s, 10m or 1h30m',
  ],
  [
    'schedule: {windows: [{days: [Caturday], start: "9:00", duration: 1h}]}',
    'schedule.windows[0].days[0] is "Caturday"; allowed: a day of the week, such as Sat or Saturday',
  ],
  [
    'schedule: {timeZone: New York}',
    'schedule.timeZone is "New York"; no such time zone; write an IANA name such as America/New_York',
  ],
  [
    'schedule: {freezes: [{from: 2027-02-30, until: 2027-03-01}]}',
    'schedule.freezes[0].from is "2027-02-30"; no such date; write year-month-day, such as 2027-02-28',
  ],
  [
    'schedule: {freezes: [{from: 2027-03-02, until: 2027-03-01}]}',
    'schedule.freezes[0].until is "2027-03-01"; allowed: a time after its from, 2027-03-02',
  ],
  [
    'scheduler_cron_expression: 0 8 * * 0',
    'scheduler_cron_expression is "0 8 * * 0"; it needs six or seven fields, seconds first and Sunday as 1; write "0 0 8 * * 1"',
  ],
  ['rollout: {gate: {query: up}}', 'rollout.gate.url is missing; allowed: both url and query, or neither'],
  ['rollout: 3', 'rollout is 3; allowed: a map of settings'],
  [
    'a: [',
    'not valid YAML: Flow sequence in block collection must be sufficiently indented and end with a ] at line 1, column 5',
  ],
])('%j is refused', (yaml, message) => {
  expect(() => parseConfig(yaml)).toThrow(new ConfigError(message));
});

test.each([
  ['9:0:0', '21:00:00', { start: 9 * 60, duration: 13 * 3_600_000 }],
  ['21:0:0', '8:30:0', { start: 21 * 60, duration: 12 * 3_600_000 }],
  ['0:0:0', '5:0:0', { start: 0, duration: 6 * 3_600_000 }],
])("Brupop's old keys %s to %s make a daily window in UTC that includes the stop hour", (start, stop, window) => {
  const { schedule } = configFrom({
    update_window_start: start,
    update_window_stop: stop,
    schedule: { timeZone: 'Asia/Tokyo' },
  });
  expect(schedule.windows).toEqual([{ ...window, days: [1, 2, 3, 4, 5, 6, 7], zone: 'UTC' }]);
});

test('the old keys lose to a cron expression, with a warning', () => {
  const { schedule, warnings } = configFrom({
    update_window_start: '9:0:0',
    scheduler_cron_expression: '0 0 8 * * Sun',
  });
  expect([schedule.windows, schedule.cron.kind]).toEqual([[], 'trigger']);
  expect(warnings).toEqual([
    'update_window_start and update_window_stop are ignored, because scheduler_cron_expression is set',
  ]);
});

test('any value at any key gives a config or one clear line', () => {
  const paths = ({ properties = {} }) =>
    Object.entries(properties).flatMap(([key, child]) => [[key], ...paths(child).map((rest) => [key, ...rest])]);
  const outcome = (parse) => {
    try {
      return parse().rollout !== undefined;
    } catch (error) {
      return error instanceof ConfigError && /^\P{Cc}+$/u.test(error.message);
    }
  };
  const nested = (path, value) => path.reduceRight((inner, key) => ({ [key]: inner }), value);
  const atKeys = fc.property(fc.constantFrom(...paths(valuesJsonSchema())), fc.jsonValue(), (path, value) =>
    outcome(() => configFrom(nested(path, value))),
  );
  expect(() => fc.assert(atKeys, { seed: 1, numRuns: 1000 })).not.toThrow();
  expect(() =>
    fc.assert(
      fc.property(fc.string({ unit: 'binary' }), (text) => outcome(() => parseConfig(text))),
      { seed: 1 },
    ),
  ).not.toThrow();
});

test.each(Object.entries(generatedFiles()))('%s is what `make generate` writes', (path, text) => {
  expect(readFileSync(path, 'utf8')).toBe(text);
});

test("the chart's values are the defaults", () => {
  expect(parseConfig(readFileSync('helm/values.yaml', 'utf8'))).toEqual(parseConfig(''));
});

const freezeFrom = (from) => configFrom({ schedule: { freezes: [{ from, until: '2099-01-01' }] } }).schedule.freezes[0];

test.each([...CLEAR_DATES, [20271220, '2027-12-20']])('the date %j is %s', (typed, meant) => {
  expect(freezeFrom(typed).from).toBe(meant);
});

test.each(TWO_WAY_DATES)('the date %s is refused with both readings', (typed) => {
  expect(() => freezeFrom(typed)).toThrow(`from is "${typed}"; it can mean 4 March or 3 April; write 2027-03-04`);
});

test.each(UNCLEAR_DATES)('the date %s is refused', (typed) => {
  expect(() => freezeFrom(typed)).toThrow(`schedule.freezes[0].from is "${typed}"; `);
});
