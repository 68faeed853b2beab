import { expect, test } from '@jest/globals';
import { aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { fleetMetrics } from '../../runtime/metrics.js';
import { DAY, iso } from '../lib/time.js';
import { fleetEvents } from '../report/fleet-events.js';
import { withEventsTold } from '../report/notices.js';
import { isTroubled, overview } from '../report/overview.js';
import { plan } from './plan.js';

const key = (version) => `aws-k8s-1.34/${version}`;
const seen = (days, fields) => ({ firstSeenAt: iso(NOW - days * DAY), ...fields });
const BOTH = { available: ['1.11.0', '1.10.0', '1.9.0'], chosen: '1.11.0', staged: undefined };
const on = (version) => ({ ...BOTH, version, chosen: version === '1.11.0' ? undefined : '1.11.0' });
const SKIP = { annotations: { 'gantry.bottlerocket.aws/skip': 'true' } };
const at = iso(NOW);

/** 1.10.0 was first seen 40 days ago, and 1.11.0 five. */
const fleet = ({ a, b, older, newer, state, ...rest } = {}) =>
  aSnapshot({
    nodes: [
      { name: 'a', host: BOTH, ...a },
      { name: 'b', host: on('1.11.0'), ...b },
    ],
    state: { releases: { [key('1.10.0')]: seen(40, older), [key('1.11.0')]: seen(5, newer) }, ...state },
    ...rest,
  });
const listing = (...available) => ({ host: { version: '1.9.0', available, chosen: undefined } });
const pin = (version) => ({ values: { updates: { version } } });

test.each([
  ['a newer release does not reset the clock', {}, '40 overdue'],
  ['a node that has the older one', { a: { host: on('1.10.0') } }, '5'],
  ['a node that is current', { a: { host: on('1.11.0') } }, 'not behind'],
  ['a longer deadline', { values: { updates: { deadline: '41d' } } }, '40'],
  [
    "a pool's deadline",
    { a: { labels: { p: '1' } }, values: { pools: [{ name: 'p', selector: 'p', updates: { deadline: '90d' } }] } },
    '40',
  ],
  ['a skipped node', { a: SKIP }, '40 overdue'],
  ['a node that is down', { a: { ready: false } }, '40 overdue'],
  ['a node whose wave has not come', { a: listing('1.9.0') }, '40 overdue'],
  ['a host that cannot check', { a: { host: { available: [], check: { ok: false, error: 'x' } } } }, '40 overdue'],
  ['a host with a lock of its own', { a: { host: { ...BOTH, versionLock: 'v1.9.0' } } }, '40 overdue'],
  ['a node that never had an agent', { a: { host: null, osVariant: 'aws-k8s-1.34' } }, '40 overdue'],
  ['a paused fleet', { state: { pause: { by: 'x', why: 'y', at } } }, '40 overdue'],
  ['a halted release', { older: { halt: { at, evidence: 'x', workloads: [] } } }, '5'],
  ['a release below a halted one', { newer: { halt: { at, evidence: 'x', workloads: [] } } }, 'not behind'],
  ['a release below a rolled-back one', { newer: { rollback: { to: '1.9.0', by: 'x', at } } }, 'not behind'],
  [
    'a pin below a rolled-back one',
    { ...pin('1.10.0'), newer: { rollback: { to: '1.9.0', by: 'x', at } } },
    '40 overdue',
  ],
  ['a missing approval', { values: { rollout: { approval: 'required' } } }, '40 overdue'],
  ['a denied release', { values: { updates: { deny: ['1.10.0'] } } }, '5'],
  ['a rolled-back release', { older: { rollback: { to: '1.9.0', by: 'x', at } } }, '5'],
  [
    'another variant',
    { a: { host: { variant: 'aws-k8s-1.33', available: ['1.9.0'], chosen: undefined } } },
    'not behind',
  ],
  ['a pin at its version', pin('1.9.0'), 'not behind'],
  ['a pin below its version', { ...pin('1.10.0'), a: { host: on('1.11.0') } }, 'not behind'],
  ['a pin that skips a release', pin('1.11.0'), '5'],
  ['a pin that was moved on', { ...pin('1.11.0'), older: { triedIn: [{ pool: 'default', tried: 1 }] } }, '40 overdue'],
  ['a release that another has replaced', { a: listing('1.11.0', '1.9.0'), b: listing('1.9.0') }, '40 overdue'],
  ['releases that were withdrawn', { a: listing('1.9.0'), b: listing('1.9.0') }, 'not behind'],
])('days behind: %s', (_name, fixture, expected) => {
  const snapshot = fleet(fixture);
  const { behindSince, overdue } = overview(snapshot).nodes.find(({ name }) => name === 'a');
  const days = behindSince ? `${(NOW - Date.parse(behindSince)) / DAY}` : 'not behind';
  expect(overdue ? `${days} overdue` : days).toBe(expected);
  expect(plan(snapshot).nodes[0].behind?.since ?? null).toBe(behindSince);
});

test('a release that a node has missed is not forgotten, even once no host lists it', () => {
  const snapshot = fleet({ a: listing('1.11.0', '1.9.0'), b: listing('1.9.0'), now: NOW + 100 * DAY });
  expect(plan(snapshot).nodes[0].behind.since).toBe(iso(NOW - 40 * DAY));
});

test('the first sight of a covered release is kept for a node that joins months later', () => {
  const later = { now: NOW + 100 * DAY };
  const { state } = plan(
    fleet({ ...later, a: { host: on('1.11.0') }, older: { coverage: 'full' }, newer: { coverage: 'full' } }),
  );
  const snapshot = fleet({ ...later, state });
  const planned = plan(snapshot);
  expect([planned.nodes[0].behind.since, fleetEvents(snapshot, planned.state)]).toEqual([iso(NOW - 40 * DAY), []]);
});

test('an overdue node that only waits shows in the verdict, the gauges and one notice', async () => {
  const status = { phase: 'Waiting', reason: 'Skipped' };
  const snapshot = fleet({ a: { ...SKIP, status }, b: { status: { phase: 'UpToDate' } } });
  const planned = plan(snapshot);
  expect([overview(snapshot).verdict, isTroubled(overview(snapshot))]).toEqual(['1 node is overdue.', true]);
  const page = await fleetMetrics(planned, [], snapshot).metrics();
  expect(page).toContain(`gantry_outdated_seconds{pool="default"} ${40 * 86400}\n`);
  expect(page).toContain('gantry_nodes_overdue{pool="default"} 1\n');
  const { notices, state } = withEventsTold(snapshot, planned);
  expect(notices).toEqual([
    { event: 'NodesOverdue', pool: 'default', nodes: ['a'], text: expect.stringContaining('\nSkipped: a\n') },
  ]);
  expect(withEventsTold({ ...snapshot, state }, planned).notices).toEqual([]);
  expect(withEventsTold({ ...snapshot, state }, plan(fleet({ a: { host: on('1.11.0') } }))).notices).toEqual([]);
});

test('a rollout that leaves nodes behind names them, and why', () => {
  const rollout = { startedAt: iso(NOW - DAY), updated: 1, slotMs: 1 };
  const snapshot = fleet({ a: SKIP, state: { rollout }, values: { updates: { deadline: '90d' } } });
  expect(withEventsTold(snapshot, plan(snapshot)).notices).toEqual([
    {
      event: 'RolloutFinished',
      text: 'Rollout finished after 1d: 1 of 2 nodes up to date.\nThese are left behind.\nSkipped: a\nNext: gantry status',
      left: [{ node: 'a', reason: 'Skipped' }],
    },
  ]);
});

test.each([
  ['a node lacks it', undefined, '1.9.0', ['ReleaseSeen']],
  ['a node still lacks it', 'partial', '1.9.0', []],
  ['the last node has it', 'partial', '1.10.0', [`ReleaseCovered ${40 * 86400}`]],
  ['the last node has skipped it', 'partial', '1.11.0', [`ReleaseCovered ${40 * 86400}`]],
  ['an old image joins afterwards', 'full', '1.9.0', []],
  ['it was covered before there was a history', undefined, '1.10.0', []],
])('coverage: %s', (_name, coverage, version, expected) => {
  const snapshot = fleet({ a: { host: on(version) }, older: { coverage } });
  const entries = fleetEvents(snapshot, plan(snapshot).state).filter(({ to }) => to === '1.10.0');
  expect(entries.map(({ event, seconds = '' }) => `${event} ${seconds}`.trim())).toEqual(expected);
});
