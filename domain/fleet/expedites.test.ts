import { expect, test } from '@jest/globals';
import { aPdb, aPod, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { HOUR, iso, MINUTE } from '../lib/time.js';
import { fleetEvents } from '../report/fleet-events.js';
import { plan } from './plan.js';
import { forecastExpedite } from '../report/expedite-forecast.js';

const KEY = 'aws-k8s-1.34/1.10.0';
const at = iso(NOW - HOUR);
const anExpedite = (fields) => ({ kind: 'expedite', by: 'ops', why: 'CVE', at, until: iso(NOW + HOUR), ...fields });
const closed = { windows: [{ days: ['Sat'], start: '2:00', duration: '1h' }] };
const inPool = (name, fields) => ({ name, labels: { pool: name[0] }, host: { ignoreWaves: true }, ...fields });
const pool = (name, fields) => ({ name, selector: `pool=${name}`, ...fields });
const halt = { at, evidence: 'it failed.', workloads: [] };
const follows = { pools: [pool('a', { after: ['b'] }), pool('b', { rollout: { maxConcurrent: 0 } })] };

const planWith = (expedites, { nodes = [inPool('a1'), inPool('b1', { host: null })], state, ...rest }) =>
  plan(aSnapshot({ nodes, state: { ...state, expedites: expedites.map(anExpedite) }, ...rest }));
const first = ({ nodes: [{ status }] }) => status.reason ?? 'goes';

test.each([
  ['a window', { values: { schedule: closed } }, 'OutsideWindow goes'],
  [
    'a freeze',
    { values: { schedule: { freezes: [{ from: '2027-01-01', until: '2027-01-31' }] } } },
    'OutsideWindow goes',
  ],
  ['a cron trigger', { values: { scheduler_cron_expression: '0 0 8 * * Sun' } }, 'OutsideWindow goes'],
  ["a release's age", { values: { updates: { minReleaseAge: '7d' } } }, 'ReleaseTooYoung goes'],
  ['an earlier pool', { values: follows }, 'AwaitingPool goes'],
  [
    'a halt in an earlier pool',
    { values: follows, state: { releases: { 'other/1.10.0': { firstSeenAt: at, halt } } } },
    'Halted Halted',
  ],
  ['a halt', { state: { releases: { [KEY]: { firstSeenAt: at, halt } } } }, 'Halted Halted'],
  ['a pause', { state: { pause: { by: 'x', why: 'y', at } } }, 'Paused Paused'],
  ['an approval', { values: { rollout: { approval: 'required' } } }, 'AwaitingApproval AwaitingApproval'],
  ['updates.deny', { values: { updates: { deny: ['1.10.0'] } } }, 'ReleaseDenied ReleaseDenied'],
  ['a pin', { values: { updates: { version: '1.9.5' } } }, 'PinNotVisible PinNotVisible'],
  [
    'a PDB',
    { pods: [aPod('web-1', { nodeName: 'a1' })], pdbs: [aPdb('web', { allowed: 0, healthy: 5, required: 5 })] },
    'DrainBlocked DrainBlocked',
  ],
])('%s, without and with an expedite', (_name, fixture, expected) => {
  expect([[], [{}]].map((expedites) => first(planWith(expedites, fixture))).join(' ')).toBe(expected);
});

const four = ['a1', 'a2', 'b1', 'b2'].map((name) => inPool(name));
const ten = { maxConcurrent: { count: 10 } };
const ownLimit = { pools: [pool('a', { rollout: { maxConcurrent: 1 } }), pool('b')] };

test.each([
  ['names', [{ nodes: ['b1'], ...ten }], {}, 'b1'],
  ['a selector', [{ selector: 'pool in (b)', ...ten }], {}, 'b1 b2'],
  ['a pool', [{ pool: 'a', ...ten }], { pools: [pool('a')] }, 'a1 a2'],
  ['no higher limit', [{}], {}, 'a1'],
  ['a percentage', [{ maxConcurrent: { percent: 75 } }], {}, 'a1 a2 b1'],
  ['a lower limit', [{ maxConcurrent: { count: 1 } }], { rollout: { maxConcurrent: 2 } }, 'a1 a2'],
  ["a pool's own limit", [ten], ownLimit, 'a1 b1 b2'],
  ['that of a pool that is named', [{ pool: 'a', ...ten }], ownLimit, 'a1 a2'],
  ['two expedites', [{ nodes: ['a2'] }, { nodes: ['b2'], ...ten }], {}, 'a2 b2'],
  ['one that has expired', [{ ...ten, until: iso(NOW) }], {}, ''],
  [
    'an open window, in which the others keep their limit',
    [{ nodes: ['b1', 'b2'], ...ten }],
    { schedule: {} },
    'b1 b2',
  ],
])('who goes: %s', (_name, expedites, values, expected) => {
  expect(planWith(expedites, { nodes: four, values: { schedule: closed, ...values } }).admitted.join(' ')).toBe(
    expected,
  );
});

test('only the chosen hosts ignore their waves, and get their own setting back when it has expired', () => {
  const settings = ({ nodes }) => nodes.map((one) => one.settings?.ignoreWaves);
  expect(
    settings(
      planWith([{ nodes: ['a1'] }], {
        nodes: ['a1', 'a2'].map((name) => inPool(name, { host: { staged: undefined } })),
      }),
    ),
  ).toEqual([{ value: true, original: false }, undefined]);
  const borrowed = {
    host: { ignoreWaves: true, staged: undefined },
    spec: { settings: { ignoreWaves: { value: true, original: false } } },
  };
  const snapshot = aSnapshot({
    nodes: [inPool('a1', borrowed)],
    state: { expedites: [anExpedite({ until: iso(NOW) })] },
  });
  const planned = plan(snapshot);
  expect([settings(planned), planned.state.directives]).toEqual([[{ value: false, original: false }], []]);
  expect(fleetEvents(snapshot, planned.state)).toContainEqual(
    expect.objectContaining({ event: 'ExpediteExpired', reason: 'CVE' }),
  );
});

test.each([
  ['no shorter soak', { ...ten }, ''],
  ['one that is not over', { ...ten, soakMs: 2 * HOUR }, ''],
  ['one that is', { ...ten, soakMs: 10 * MINUTE }, 'a1 a2'],
  ['one for one node', { ...ten, soakMs: 0, nodes: ['a2'] }, 'a2'],
])('an hour into a soak of a day: %s', (_name, expedite, expected) => {
  const lastUpdate = { version: '1.10.0', from: '1.9.0', at, bootId: 'boot-1', workloads: [] };
  const canary = {
    name: 'canary',
    host: { version: '1.10.0', chosen: undefined, staged: undefined },
    status: { lastUpdate },
  };
  const { admitted, state } = planWith([expedite], {
    nodes: [...four.slice(0, 2), canary],
    pods: [aPod('web-1', { nodeName: 'canary' })],
    values: { rollout: { maxConcurrent: 5, canary: { nodes: 1, soak: '1d' } } },
    state: {
      releases: { [KEY]: { firstSeenAt: at, canaries: { amd64: { updated: 1, soakFrom: at, provenAt: at } } } },
    },
  });
  expect([admitted.join(' '), state.releases[KEY].canaries.amd64.passedAt]).toEqual([expected, undefined]);
});

test('an expedite skips no canary', () => {
  const values = { rollout: { canary: { nodes: 1 } } };
  expect(planWith([{ ...ten, soakMs: 0 }], { nodes: four, values }).admitted).toEqual(['a1']);
});

test('a node that has no version to go to yet lists all that it would meet later', () => {
  const { nodes } = planWith([], {
    nodes: [inPool('a1', { host: { available: ['1.9.0'], chosen: undefined }, cordonedBy: 'other' }), inPool('b1')],
    pods: [aPod('web-1', { nodeName: 'a1' })],
    pdbs: [aPdb('web', { allowed: 0, healthy: 5, required: 5 })],
    values: { ...follows, schedule: closed, updates: { minReleaseAge: '7d' }, rollout: { approval: 'required' } },
    state: { pause: { by: 'x', why: 'y', at } },
  });
  expect(
    nodes[0]
      .obstacles()
      .map(({ reason }) => reason)
      .join(' '),
  ).toBe('AwaitingWave ReleaseTooYoung AwaitingPool AwaitingApproval Cordoned DrainBlocked Paused OutsideWindow');
});

const fix = { available: ['1.11.0', '1.10.0', '1.9.0'], chosen: '1.11.0', staged: undefined };

test.each([
  ['has yet to ignore its wave', { ignoreWaves: false }, {}, undefined, 'Checking'],
  ['may not have rendered that', {}, { at: iso(NOW) }, undefined, 'Checking'],
  ['has yet to see what another host lists', {}, { at: iso(NOW - MINUTE) }, fix, 'Checking'],
  ['has had the time to see it', {}, {}, undefined, 'goes'],
  ['hides its settings', { ignoreWaves: undefined }, {}, undefined, 'goes'],
])('an older release is staged on an expedited host that %s', (_name, host, expedite, other, expected) => {
  const nodes = [inPool('a1', { host: { ignoreWaves: true, ...host } }), inPool('b1', { host: other ?? null })];
  expect(first(planWith([expedite], { nodes }))).toBe(expected);
});

const current = { available: ['1.9.0'], chosen: undefined, staged: undefined };
const approval = { rollout: { approval: 'required' } };

test.each([
  [
    'a fix that no host lists yet',
    current,
    { values: { ...approval, schedule: closed }, state: { pause: { by: 'x', why: 'y', at } } },
    [null, 'OutsideWindow', 'AwaitingApproval,Paused'],
  ],
  ['a pin on the old version', {}, { values: { updates: { version: '1.9.0' } } }, [null, '', 'VersionLocked']],
  [
    'a pinned fix before its wave',
    current,
    { values: { updates: { version: '1.10.0' } } },
    ['1.10.0', 'PinNotVisible', ''],
  ],
  [
    'an approval of only the release before',
    fix,
    { values: approval, state: { approvals: [{ version: '1.10.0', by: 'x', at }] } },
    ['1.10.0', '', 'AwaitingApproval'],
  ],
  [
    'a reboot request beside an update',
    {},
    {
      values: approval,
      state: { rebootRequests: [{ id: 'r', by: 'x', why: 'y', at, total: 1, nodes: { 'uid-a': 'boot-1' } }] },
    },
    ['1.10.0', '', 'AwaitingApproval'],
  ],
])('the dry run shows %s', (_name, host, fixture, expected) => {
  const { nodes } = forecastExpedite(aSnapshot({ nodes: [{ name: 'a', host }], ...fixture }), anExpedite(), ['a']);
  const [{ targetVersion, lifted, obstacles }] = nodes;
  expect([targetVersion, ...[lifted, obstacles].map((list) => `${list.map(({ reason }) => reason)}`)]).toEqual(
    expected,
  );
});

test.each([
  ['gets its waves back, and keeps its lock', undefined, 'v1.10.0'],
  ['gets everything back in an uninstall', { by: 'ops', why: 'x', at: iso(NOW), leaving: true }, 'latest'],
])('a host whose update check fails %s', (_name, pause, lock) => {
  const host = { check: { ok: false, error: 'no route' }, ignoreWaves: true, versionLock: 'v1.10.0' };
  const settings = {
    ignoreWaves: { value: true, original: false },
    versionLock: { value: 'v1.10.0', original: 'latest' },
  };
  const { nodes } = plan(aSnapshot({ nodes: [{ name: 'a', host, spec: { settings } }], state: { pause } }));
  expect(nodes[0].settings).toMatchObject({ ignoreWaves: { value: false }, versionLock: { value: lock } });
});
