import { describe, expect, test } from '@jest/globals';
import { deadlineTooFar, leftCordoned } from './deadlines.js';
import { leftArmed, settingsNotReturned, stalls } from './end-state.js';
import { holdOf, StopHistory } from './records.js';
import * as steps from './steps.js';
import { AllowanceHistory, allowancesOf } from './values.js';

const under = (...values) => values.map((one) => allowancesOf(one));
const saying = (words) => (words ? [expect.stringContaining(words)] : []);
const [S, MIN] = [1000, 60_000];

describe('the values', () => {
  test.each([
    [{}, 1],
    [{ rollout: { maxConcurrent: '25%' } }, 2],
    [{ rollout: { maxConcurrent: '1%' } }, 1],
    [{ rollout: { maxConcurrent: '0%' } }, 0],
    [{ rollout: { maxConcurrent: 'unlimited' } }, Infinity],
    [{ rollout: { maxConcurrent: 5 }, max_concurrent_updates: '2' }, 2],
  ])('%j lets %d of 10 nodes out', (values, limit) => {
    expect(allowancesOf(values).nodesOut(10)).toBe(limit);
  });

  const weekend = { timeZone: 'Europe/Berlin', windows: [{ days: ['Saturday'], start: '22:00', duration: '6h' }] };
  const frozen = { freezes: [{ from: '2027-01-01', until: '2027-01-02' }] };
  const nights = { update_window_start: '22:0:0', update_window_stop: '2:0:0' };
  // 2 January 2027 is a Saturday.
  test.each([
    [{}, '02T12:00', true],
    [{ schedule: weekend }, '02T20:59', false],
    [{ schedule: weekend }, '02T21:00', true],
    [{ schedule: weekend }, '03T02:59', true],
    [{ schedule: weekend }, '03T03:00', false],
    [{ schedule: weekend }, '03T21:00', false],
    [{ schedule: frozen }, '02T23:59', false],
    [{ schedule: frozen }, '03T00:00', true],
    [{ schedule: { freezes: [{ from: '2027/1/1', until: '2 Jan 2027' }] } }, '02T23:59', false],
    [{ schedule: { freezes: [{ from: 20270101, until: '2 Jan 2027 6pm' }] } }, '02T17:59', false],
    [{ schedule: { freezes: [{ from: 20270101, until: '2 Jan 2027 6pm' }] } }, '02T18:01', true],
    [nights, '02T02:59', true],
    [nights, '02T03:00', false],
    [{ update_window_start: '0:0:0', scheduler_cron_expression: '* * * * * * *' }, '02T12:00', true],
    [{ scheduler_cron_expression: '* * 2-4 * * 7' }, '02T04:59', true],
    [{ scheduler_cron_expression: '* * 2-4 * * Sat *' }, '02T05:00', false],
    [{ scheduler_cron_expression: '0 0 8 * * *' }, '02T12:00', true],
  ])('%j at %s allows a cordon: %s', (values, time, open) => {
    expect(allowancesOf(values).mayCordonAt(Date.parse(`2027-01-${time}Z`))).toBe(open);
  });

  test('earlier values count until the workers have the new ones, and refused ones do not count', () => {
    const history = new AllowanceHistory();
    const [first, second, refused] = under({}, {}, {});
    for (const one of [first, second, refused]) history.push(one);
    history.withdraw(refused);
    expect(history.since(Date.now() + 60 * MIN)).toEqual([first, second]);
    history.retireEarlier(MIN);
    expect([history.since(Date.now()), history.since(Date.now() + MIN)]).toEqual([[first, second], [second]]);
  });
});

describe('a cordon', () => {
  const firstHour = { schedule: { windows: [{ start: '0:00', duration: '1h' }] } };
  test.each([
    ['as the window closes', 60 * MIN - S, [firstHour], ''],
    ['after it has closed', 60 * MIN, [firstHour], 'outside every window'],
    ['while values without a window still count', 60 * MIN, [{}, firstHour], ''],
  ])('%s', (_what, from, values, words) => {
    expect(steps.outsideWindow('a', from, from + 5 * S, under(...values))).toEqual(saying(words));
  });

  const move = { name: 'a', to: '1.10.0', skipsTrial: false };
  const halted = (version) => ({ releases: { [`aws/${version}`]: { halt: { at: 'then' } } } });
  test.each([
    ['in a pause', { pause: { at: 'then' } }, 10, move, 'during a pause'],
    ['as a pause lands', { pause: { at: 'then' } }, 9, move, ''],
    ['in a halt', halted('1.10.0'), 10, move, 'which is halted'],
    ['as a halt lands', halted('1.10.0'), 9, move, ''],
    ['in the halt of another release', halted('1.11.0'), 10, move, ''],
    ['for a rollback to a halted release', halted('1.10.0'), 10, { ...move, skipsTrial: true }, ''],
  ])('%s', (_what, state, readAt, one, words) => {
    const stops = new StopHistory();
    stops.note(state, 10);
    stops.note(state, 20);
    expect(steps.cordonedWhileStopped(one, stops.standingSince(state, readAt))).toEqual(saying(words));
  });

  test.each([
    ['of the first canary', 1, [], [], move, ''],
    ['beside the canary', 1, ['b'], [], move, 'too many canaries'],
    ['during the soak', 1, ['b'], [MIN + 1], move, 'too many canaries'],
    ['after the soak', 1, ['b'], [MIN], move, ''],
    ['of the second of two canaries', 2, ['b'], [], move, ''],
    ['before the second canary has soaked', 2, ['b', 'c'], [0, 2 * MIN], move, 'too many canaries'],
    ['with canaries off', 0, ['b'], [], move, ''],
    ['for a rollback', 1, ['b'], [], { ...move, skipsTrial: true }, ''],
  ])('%s', (_what, nodes, others, reboots, one, words) => {
    const values = under({ rollout: { canary: { nodes } } });
    expect(steps.tooManyCanaries(one, { others, reboots }, 11 * MIN, values)).toEqual(saying(words));
  });
});

describe('a reboot', () => {
  const deny = { updates: { deny: ['v1.10.0'] } };
  test.each([
    ['into a denied version', {}, [deny], 'which is denied'],
    ['as the denial lands', {}, [{}, deny], ''],
    ['into a release that was rolled back', { releases: { 'aws/1.10.0': { rollback: {} } } }, [{}], 'which is denied'],
    ['into another version', {}, [{ updates: { deny: ['1.11.0'] } }], ''],
  ])('%s', (_what, state, values, words) => {
    expect(steps.rebootIntoDenied('a', '1.10.0', state, under(...values))).toEqual(saying(words));
  });

  const abort = { version: '1.10.0' };
  test.each([
    ['with no abort', undefined, abort, ''],
    ['after an abort', abort, abort, 'after gantry abort'],
    ['after an abort and a retry', abort, { ...abort, retriedAt: 'later' }, ''],
    ['into a later release than was aborted', abort, { ...abort, version: '1.11.0' }, ''],
  ])('%s', (_what, aborted, now, words) => {
    expect(steps.rebootAfterAbort('a', aborted, now)).toEqual(saying(words));
  });
});

describe('a deadline', () => {
  test.each([
    ['Draining', {}, 30 * MIN],
    ['Draining', { exclude_from_lb_wait_time_in_sec: '60' }, 31 * MIN],
    ['Draining', { drain: { timeout: '1m', volumeDetachTimeout: '5m' } }, 8 * MIN, { hadVolumes: true }],
    ['Draining', {}, 5 * MIN, { trial: ['uid'], hadVolumes: false }],
    ['Draining', { drain: { doNotDisturbWait: '1h' } }, 90 * MIN, { podWait: {} }],
    ['Activating', {}, 5 * MIN],
    ['Activating', { reboot: { agentTimeout: '1s' } }, MIN + 16 * S],
    ['Rebooting', {}, 16 * MIN],
    ['Returned', {}, 3 * MIN],
    ['Verifying', {}, 11 * MIN],
  ])(
    'for %s under %j, written a minute after the cordon, is at most %i ms after it',
    (...[step, values, latest, fields]) => {
      const judge = (deadline) => deadlineTooFar('a', { step, deadline, ...fields }, 0, MIN, under(values));
      expect([judge(latest), judge(latest + 2 * S)]).toEqual([[], saying('later deadline than the values allow')]);
    },
  );

  const hold = (step, bootId = 'now') => ({ step, bootId, deadline: MIN });
  const garbled = holdOf({ metadata: { annotations: { 'gantry.bottlerocket.aws/hold': '{' } } });
  test.each([
    ['in a drain', hold('Draining'), 0, MIN],
    ['after an outage', hold('Draining'), 5 * MIN, 5 * MIN],
    ['with a host to disarm', hold('Activating'), 0, 3 * MIN],
    ['for a reboot that never came', hold('Rebooting'), 0, 3 * MIN + 40 * S],
    ['after the reboot', hold('Returned', 'before'), 0, MIN],
    ['with a hold that cannot be read', garbled, 0, 62 * MIN],
    ['with no hold', undefined, 0, 0],
  ])('is kept %s', (_what, held, ableSince, dueAt) => {
    const node = { name: 'a', hold: held, changedAt: 0, bootId: 'now', ableSince };
    const judge = (now) => leftCordoned(node, now, under({}));
    expect([judge(dueAt + 15 * S), judge(dueAt + 16 * S)]).toEqual([[], saying('was left cordoned')]);
  });
});

describe('in the end', () => {
  const owners = { 'version-lock': 'latest', 'ignore-waves': false };
  const node = (fields, host) => ({
    name: 'a',
    up: true,
    labelled: true,
    ownersSettings: owners,
    host: { version: '1.9.0', settings: owners, ...host },
    ...fields,
  });

  test.each([
    ['in service', {}, 'left armed'],
    ['that says so, while nobody disarms it', { status: { reason: 'Armed' } }, 'left armed'],
    ['that is being disarmed in silence', { disarming: true }, 'left armed'],
    ['that says so, and is being disarmed', { disarming: true, status: { reason: 'Armed' } }, ''],
    ['in an attempt', { hold: {} }, ''],
  ])('an armed host %s', (_what, fields, words) => {
    expect(leftArmed(node(fields, { armed: true }))).toEqual(saying(words));
  });

  test.each([
    [{}, {}, {}, ''],
    [{ 'ignore-waves': true }, {}, {}, 'ignore-waves back'],
    [{ 'ignore-waves': true }, { ignoreWaves: true }, {}, ''],
    [{ 'ignore-waves': true }, {}, { status: { reason: 'AgentSilent' } }, ''],
    [{ 'version-lock': 'v1.9.0' }, {}, {}, 'version-lock back'],
    [{ 'version-lock': 'v1.9.0' }, { version: '1.9.0' }, {}, ''],
    [{ 'version-lock': 'v1.10.0' }, { deny: ['1.11.0'] }, {}, ''],
    [{ 'version-lock': 'v1.9.0' }, { deny: ['1.11.0'] }, {}, 'version-lock back'],
    [{}, {}, { ownersSettings: { ...owners, 'version-lock': 'v1.9.0' } }, 'version-lock back'],
  ])('a host with %j under %j, on a node with %j', (changed, updates, fields, words) => {
    const one = node(fields, { settings: { ...owners, ...changed } });
    expect(settingsNotReturned(one, false, under({ updates }))).toEqual(saying(words));
  });

  const queued = { status: { reason: 'Queued' } };
  const lost = { up: false, granted: true, cordoned: true, hold: { deadline: 0 } };
  const behindPdb = { status: { reason: 'Queued', budgetWaitSince: new Date(0).toISOString() } };
  test.each([
    ['a node is Queued for nothing', [queued], 1, 'is Queued while a slot is free'],
    ['there are no slots', [queued], 0, ''],
    ['another node downloads', [queued, { status: { phase: 'Staging' } }], 1, ''],
    ['another node is verified', [queued, { granted: true, hold: { deadline: 2 * MIN } }], 2, ''],
    ['a lost node has the only slot', [queued, lost], 1, ''],
    ['a lost node has one of two slots', [queued, lost], 2, 'is Queued while a slot is free'],
    ['a PDB has just shut', [behindPdb], 1, ''],
    ['a grant is not used', [{ granted: true }], 1, 'holds a slot'],
    ['a verdict is overdue', [{ granted: true, hold: { deadline: 0 } }], 1, 'holds a slot'],
  ])('%s', (_what, nodes, maxConcurrent, words) => {
    const fleet = nodes.map((fields) => node(fields));
    expect(stalls(fleet, MIN, under({ rollout: { maxConcurrent } }))).toEqual(saying(words));
  });
});
