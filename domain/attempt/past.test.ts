import { expect, test } from '@jest/globals';
import { anEndedAttempt, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { DAY, HOUR, iso, MINUTE } from '../lib/time.js';
import { hasRebootLeft, lastUpdateOf, mayBePruned, tallyOf } from './past.js';

const goalOf = (to) => ({ kind: 'update', from: '1.9.0', to });
const REBOOT = { kind: 'reboot', from: '1.9.0', to: '1.9.0', request: 'r1' };
const returned = { at: iso(NOW), bootId: 'boot-2' };
const updated = (to) => anEndedAttempt(undefined, { goal: goalOf(to), returned });
const fellBack = (to = '1.10.0') => anEndedAttempt('BootFallback', { goal: goalOf(to), returned });
const blocked = anEndedAttempt('DrainBlocked', { orderedAt: undefined });
const paused = anEndedAttempt('Paused', {
  orderedAt: undefined,
  outcome: { reason: 'Paused', message: '', retry: 'now' },
});
const stored = (fields) => ({ tally: { version: '1.10.0', reboots: 0, setbacks: 1, ...fields } });
const setback = (reason, at, retryAt) => ({ setback: { reason, message: '', at: iso(at), retryAt } });

function nodeWith(past, status) {
  const { nodes, shadows, policyFor } = aSnapshot({ nodes: [{ name: 'a', past, status }] });
  return { node: nodes.get('a'), shadow: shadows.get('a'), policy: policyFor(nodes.get('a')) };
}

test.each([
  ['nothing', [], {}, '0 reboots, 0 setbacks'],
  ['a blocked drain and a fallback', [blocked, fellBack()], {}, '1 reboots, 2 setbacks, BootFallback, backing off'],
  ['a pause after a setback', [blocked, paused], {}, '0 reboots, 1 setbacks, DrainBlocked, backing off'],
  ['a success after a setback', [fellBack(), updated('1.10.0')], {}, '2 reboots, 1 setbacks'],
  [
    'another version in between',
    [fellBack(), fellBack('1.11.0'), blocked],
    {},
    '0 reboots, 1 setbacks, DrainBlocked, backing off',
  ],
  [
    'a reboot on request in between',
    [fellBack(), anEndedAttempt(undefined, { goal: REBOOT })],
    {},
    '1 reboots, 1 setbacks, BootFallback, backing off',
  ],
  ['a retry', [blocked], { retriedAt: iso(NOW + 1) }, '0 reboots, 1 setbacks, DrainBlocked'],
  [
    'a retry before the setback',
    [blocked],
    { retriedAt: iso(NOW - 1) },
    '0 reboots, 1 setbacks, DrainBlocked, backing off',
  ],
  ['an abort before the end', [blocked], stored(setback('Aborted', NOW - 1)), '0 reboots, 2 setbacks, Aborted'],
  [
    'a failed download since',
    [blocked],
    stored(setback('StageFailed', NOW + 1, iso(NOW))),
    '0 reboots, 2 setbacks, StageFailed',
  ],
  ['too many reboots', Array(3).fill(fellBack()), {}, '3 reboots, 3 setbacks, BootFallback, backing off, given up'],
  [
    'some of them under an earlier release',
    [fellBack()],
    stored({ reboots: 2 }),
    '3 reboots, 2 setbacks, BootFallback, backing off, given up',
  ],
  ['a retry after them', Array(3).fill(fellBack()), { retriedAt: iso(NOW + 1) }, '3 reboots, 3 setbacks, BootFallback'],
])('the tally of 1.10.0 after %s', (_name, past, status, expected) => {
  const { node, shadow, policy } = nodeWith(past, status);
  const tally = tallyOf(node, shadow, { to: '1.10.0' });
  const words = [
    `${tally.reboots} reboots, ${tally.setbacks} setbacks`,
    tally.setback?.reason,
    tally.setback?.retryAt > iso(NOW) && 'backing off',
    !hasRebootLeft(tally, policy) && 'given up',
  ];
  expect(words.filter(Boolean).join(', ')).toBe(expected);
});

test.each([
  ['an interrupted attempt goes after an hour', [paused], 61 * MINUTE, []],
  ['and not before', [paused], 59 * MINUTE, [0]],
  ['the others stay for a week', [updated('1.10.0'), updated('1.11.0')], 7 * DAY - HOUR, [0, 1]],
  ['the last update stays', [updated('1.10.0'), updated('1.11.0')], 400 * DAY, [1]],
  ['and so do the tries at the next', [updated('1.9.1'), fellBack('1.9.2'), fellBack(), blocked], 400 * DAY, [0, 2, 3]],
  [
    'of many setbacks, the reboots and the last 20 stay',
    [fellBack(), ...Array(21).fill(blocked)],
    400 * DAY,
    [0, ...Array.from({ length: 20 }, (_, index) => index + 2)],
  ],
])('%s', (_name, past, age, kept) => {
  const { node, shadow } = nodeWith(past);
  const left = node.past.filter((attempt) => !mayBePruned(attempt, node, NOW + age));
  expect(left.map((attempt) => node.past.indexOf(attempt))).toEqual(kept);
  expect(lastUpdateOf({ ...node, past: left }, shadow)).toEqual(lastUpdateOf(node, shadow));
});

test('one that cannot be read is kept', () => {
  const unreadable = { ...updated('1.10.0'), node: { name: '', uid: '' } };
  expect(mayBePruned(unreadable, undefined, NOW + 80 * DAY)).toBe(false);
});

test("a deleted node's attempts go after a week, but not while a hook is owed", () => {
  const owing = { ...updated('1.10.0'), stage: { is: 'AfterUncordon' } };
  expect([updated('1.10.0'), owing].map((one) => mayBePruned(one, undefined, NOW + 8 * DAY))).toEqual([true, false]);
});
