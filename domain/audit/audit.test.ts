import { expect, test } from '@jest/globals';
import { on, START } from '../../test/audit-history.js';
import { DAY, iso } from '../lib/time.js';
import { auditOf } from './audit.js';

const D = DAY / 1000;
const joined = (node, day = 0, fields = {}) =>
  on(day, 'Joined', { node, pool: 'prod', variant: 'v', to: '1.9.0', ...fields });
const updated = (node, day, to = '1.10.0', from = '1.9.0') =>
  on(day, 'Updated', { node, pool: 'prod', variant: 'v', from, to });
const left = (node, day) => on(day, 'Left', { node, pool: 'prod', from: '1.9.0', reason: 'It was deleted.' });
const seen = (day, to = '1.10.0') => on(day, 'ReleaseSeen', { variant: 'v', to, deadlines: { prod: 10 * DAY } });
const release = { variant: 'v', to: '1.10.0' };

function audit(entries, { since = 0, until = 30, terms, ...history } = {}) {
  const sorted = entries.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const span = { since: START + since * DAY, until: START + until * DAY };
  return auditOf({ entries: sorted, startedAt: iso(START), dropped: 0, damage: [], ...history }, span, () => terms);
}

test('a release in a pool: its approval, its first and last node, the median and the longest time', () => {
  const approvals = [
    on(2, 'Approved', { to: '1.10.0', by: 'ann', reason: 'CHG-1', verified: true }),
    on(2, 'Approved', { to: '1.10.0', by: 'bob', pool: 'other' }),
  ];
  const days = { a: 3, b: 4, c: 6, d: 9 };
  const nodes = Object.entries(days).flatMap(([name, day]) => [joined(name), updated(name, day)]);
  expect(audit([seen(1), ...approvals, ...nodes]).releases).toEqual([
    {
      ...{ variant: 'v', version: '1.10.0', pool: 'prod', firstSeen: iso(START + DAY) },
      approvals: [{ time: iso(START + 2 * DAY), by: 'ann', verified: true, reason: 'CHG-1' }],
      ...{
        firstNodeAt: iso(START + 3 * DAY),
        lastNodeAt: iso(START + 9 * DAY),
        patched: 4,
        unpatched: 0,
        leftUnpatched: 0,
      },
      ...{ medianSeconds: 4 * D, longestSeconds: 8 * D, deadlineSeconds: 10 * D, deadline: 'met' },
    },
  ]);
});

test.each([
  ['is late', [updated('b', 12)], {}, { deadline: 'missed', longestSeconds: 11 * D }],
  ['never gets it', [], {}, { deadline: 'missed', unpatched: 1 }],
  ['has time left', [], { until: 5 }, { deadline: 'open', unpatched: 1 }],
  ['gets it only after the span', [updated('b', 6)], { until: 5 }, { deadline: 'open', patched: 1 }],
  ['leaves in time', [left('b', 5)], {}, { deadline: 'met', leftUnpatched: 1 }],
  ['leaves too late', [left('b', 20)], {}, { deadline: 'missed', leftUnpatched: 1 }],
  ['left before the release', [left('b', 0.5)], {}, { deadline: 'met', leftUnpatched: 0 }],
  ['goes straight to a newer one', [updated('b', 5, '1.11.0')], {}, { deadline: 'met', patched: 2 }],
  ['is updated by hand', [{ ...updated('b', 5), event: 'VersionChanged' }], {}, { deadline: 'met', patched: 2 }],
  [
    'goes back, and gets it again',
    [updated('b', 2), updated('b', 3, '1.9.0', '1.10.0'), updated('b', 15)],
    {},
    { deadline: 'missed' },
  ],
  [
    'is replaced by one of its name that has it',
    [left('b', 4), joined('b', 5, { to: '1.10.0' })],
    {},
    { patched: 1, leftUnpatched: 1 },
  ],
  [
    'is replaced late by one that lacks it',
    [left('b', 4), joined('c', 20), updated('c', 21)],
    {},
    { deadline: 'missed' },
  ],
  [
    'is kept from it by the halt of a newer one',
    [on(3, 'Halted', { ...release, to: '1.11.0' })],
    {},
    { deadline: 'halted' },
  ],
  ['is already late at its halt', [on(20, 'Halted', release)], {}, { deadline: 'missed' }],
  ['is late, whatever is denied today', [], { terms: { deadline: DAY, denies: () => true } }, { deadline: 'missed' }],
  [
    'leaves a renamed pool afterwards',
    [updated('b', 3), { ...left('b', 5), pool: 'new' }],
    {},
    { pool: 'prod', patched: 2 },
  ],
  [
    'gets an approval that was stored later',
    [on(1, 'Approved', { to: '1.10.0', storedAt: iso(START + 9 * DAY) })],
    {},
    { approvals: [{ storedAt: iso(START + 9 * DAY) }] },
  ],
  ['is kept from it by a halt', [on(3, 'Halted', release)], {}, { deadline: 'halted' }],
  [
    'lacks it after the halt is lifted',
    [on(3, 'Halted', release), on(4, 'Resumed', { ...release, lifts: 'halt' })],
    {},
    { deadline: 'missed' },
  ],
  [
    'is late by the deadline of that time',
    [updated('b', 12)],
    { terms: { deadline: 90 * DAY, denies: () => false } },
    { deadline: 'missed' },
  ],
])('a second node that %s', (_name, entries, options, expected) => {
  const { releases } = audit([joined('a'), joined('b'), seen(1), updated('a', 2), ...entries], options);
  expect(releases).toMatchObject([expected]);
});

test('a node of another variant does not count, and nor does a release that was done before the span', () => {
  const entries = [joined('a'), joined('x', 0, { variant: 'w' }), seen(1), updated('a', 2), seen(11, '1.11.0')];
  expect(audit(entries, { since: 10 }).releases).toMatchObject([{ version: '1.11.0', unpatched: 1 }]);
});

test('the exceptions include those that began earlier and still stood', () => {
  const { exceptions } = audit(
    [
      ...[joined('a'), seen(1), on(1, 'Skipped', { node: 'a', verified: false }), on(2, 'Paused', { by: 'old' })],
      ...[
        on(3, 'Resumed', { by: 'old' }),
        on(4, 'Paused', { by: 'ann', pool: 'prod', reason: 'audit', verified: true }),
      ],
      ...[on(11, 'Expedited', { by: 'bob' }), left('a', 12), on(40, 'Paused', { by: 'late' })],
    ],
    { since: 10 },
  );
  expect(exceptions.map(({ event, by, verified, version }) => [event, by, verified, version])).toEqual([
    ['Skipped', null, false, null],
    ['Paused', 'ann', true, null],
    ['Expedited', 'bob', false, null],
    ['LeftUnpatched', null, null, '1.10.0'],
  ]);
});

test.each([
  ['nothing is missing', [], {}, []],
  ['the history begins later', [], { startedAt: iso(START + DAY) }, [/begins at 2027-01-02/]],
  ['old entries made room', [joined('a', 5)], { dropped: 2000 }, [/begins at 2027-01-06.*2000 older entries/]],
  ['a piece is damaged', [], { damage: ['the ConfigMap gantry-history-3 is missing'] }, [/gantry-history-3/]],
  ['entries were dropped', [on(3, 'EntriesDropped', { detail: '7 entries' })], {}, [/7 entries/]],
  [
    'the state was lost, and Gantry away',
    [on(3, 'StateLost'), on(9, 'Reinstalled')],
    {},
    [/state was lost/, /not installed/],
  ],
])('the gaps when %s', (_name, entries, history, messages) => {
  expect(audit(entries, history).gaps.map(({ message }) => message)).toEqual(
    messages.map((one) => expect.stringMatching(one)),
  );
});

test('the nodes by version follow joins, updates and departures', () => {
  const { nodesByVersion: points, versions } = audit([joined('a'), joined('b'), updated('a', 10), left('b', 20)]);
  expect([versions, points[0].nodes, points[120].nodes, points.at(-1).nodes]).toEqual([
    ['1.9.0', '1.10.0'],
    { '1.9.0': 2 },
    { '1.9.0': 1, '1.10.0': 1 },
    { '1.10.0': 1 },
  ]);
});
