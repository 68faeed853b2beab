import { expect, test } from '@jest/globals';
import { aPdb, aPod, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { DAY, HOUR, iso } from '../lib/time.js';
import { plan } from './plan.js';

/** Wednesdays at 11:00, an hour before NOW. */
const expression = '0 0 11 * * Wed';
const FIRED = NOW - HOUR;

function dueAfter({ a, others = [], values, state, idleSince, ...fixture }, due = ['uid-a'], handledUntil = FIRED) {
  const snapshot = aSnapshot({
    ...fixture,
    nodes: [{ name: 'a', ...a }, { name: 'spare', managed: false }, ...others],
    values: { scheduler_cron_expression: expression, ...values },
    state: { ...state, trigger: { expression, handledUntil: iso(handledUntil), due, idleSince } },
  });
  return plan(snapshot).state.trigger.due;
}

const under = (pdb, pod) => ({
  pods: [aPod('web-1', { nodeName: 'a', ...pod })],
  pdbs: [aPdb('web', { allowed: 0, ...pdb })],
});
const setBack = (reason, fields) => {
  const setback = { reason, message: 'No.', at: iso(NOW), retryAt: iso(NOW + 9 * DAY), ...fields };
  return { status: { tally: { version: '1.10.0', reboots: 0, extraReboots: 0, setbacks: 1, setback } } };
};
const tried = setBack('DrainBlocked', { untilClear: true });
const paused = { state: { pause: { by: 'ops', why: 'incident', at: iso(NOW) } } };
const never = { required: 5, shutSince: NOW - DAY };

test.each([
  ['is paused', paused, true],
  [
    'is frozen for a while',
    { values: { schedule: { freezes: [{ from: '2027-01-06T11:30', until: '2027-01-06T13:00' }] } } },
    true,
  ],
  ['is not Ready', { a: { ready: false } }, true],
  ['has failed a check', { a: { host: { check: { ok: false } } } }, true],
  ['is cordoned by someone', { a: { cordonedBy: 'other' } }, true],
  ['runs a protected Job', { pods: [aPod('job', { nodeName: 'a', protectedUntil: Infinity })] }, true],
  ['awaits its trial', under(never), true],
  ['backs off from before the run', { a: setBack('StageFailed', { at: iso(FIRED - HOUR) }) }, true],
  ['had its trial while a pod recovers', { a: tried, ...under({ healthy: 4 }) }, true],
  [
    'had its trial under a PDB that shut in this run',
    { a: tried, ...under({ required: 5, shutSince: NOW - 1000 }) },
    true,
  ],
  ['had its trial under a PDB that never opens', { a: tried, ...under(never) }, false],
  ['gets no trial under such a PDB', { ...under(never), values: { drain: { trialTimeout: '0s' } } }, false],
  ['has a crashlooper', under({ healthy: 0 }, { ready: false, restarts: [{ count: 9, state: 'backoff' }] }), false],
  ['has failed in this run', { a: setBack('BootFallback') }, false],
  ['was aborted', { a: setBack('Aborted', { at: iso(FIRED - HOUR), retryAt: undefined }) }, false],
  ['is skipped', { a: { annotations: { 'gantry.bottlerocket.aws/skip': 'true' } } }, false],
  ['is done', { a: { host: { version: '1.10.0', chosen: undefined } } }, false],
  ['has been paused for a day', { ...paused, idleSince: iso(NOW - DAY) }, false],
  ['is paused on the third day of the run', { ...paused, now: NOW + 2 * DAY }, true],
])('whether a run stays open for a node that %s', (_name, fixture, stays) => {
  expect(dueAfter(fixture)).toEqual(stays ? ['uid-a'] : []);
});

test('a trigger in a freeze starts no run', () => {
  const schedule = { freezes: [{ from: '2027-01-06T10:00', until: '2027-01-06T13:00' }] };
  expect(
    [{}, { values: { schedule } }]
      .map((fixture) => dueAfter({ ...fixture, now: FIRED + 1000 }, [], FIRED - HOUR))
      .map(({ length }) => length),
  ).toEqual([1, 0]);
});
