import { expect, test } from '@jest/globals';
import { aPdb, aPod, aSnapshot, NOW, anAttempt } from '../../lab/memory/fixtures.js';
import { iso } from '../lib/time.js';
import { fleetEvents } from '../report/fleet-events.js';
import { withEventsTold } from '../report/notices.js';
import { overview } from '../report/overview.js';
import { plan } from '../fleet/plan.js';
import { planRollbacks } from './rollbacks.js';

const at = iso(NOW);
const HALTED = { firstSeenAt: at, halt: { at, evidence: 'It fell back.', workloads: [] } };
const ROLLED_BACK = { ...HALTED, rollback: { to: '1.9.0', by: 'ops', at } };
const stateWith = (releases) => ({
  releases: Object.fromEntries(
    Object.entries(releases).map(([version, release]) => [`aws-k8s-1.34/${version}`, release]),
  ),
});

/** A node on `version`, to which Gantry took it `from` another, in a repository whose newest release is `newest`. */
function on(version, newest, from, host) {
  const available = ['1.11.0', '1.10.0', '1.9.0'].slice(Number(newest !== '1.11.0'));
  const facts = { version, available, chosen: version === newest ? undefined : newest, staged: undefined, ...host };
  return { name: `on-${version}`, host: facts, status: { lastUpdate: from && { version, from, at, workloads: [] } } };
}

test.each([
  ['a node is due for it', [on('1.9.0', '1.10.0')], HALTED, ['1.10.0']],
  ['a node would stay on it', [on('1.10.0', '1.10.0')], HALTED, ['1.10.0']],
  ['every node has passed it', [on('1.11.0', '1.11.0')], HALTED, []],
  ['every node is due for a newer one', [on('1.9.0', '1.11.0')], HALTED, []],
  ['a node that is due for a newer one still runs it', [on('1.10.0', '1.11.0')], HALTED, ['1.10.0']],
  ['only another variant has that version', [on('1.9.0', '1.10.0', undefined, { variant: 'other' })], HALTED, []],
  ['its rollback is under way', [on('1.10.0', '1.10.0')], ROLLED_BACK, ['1.10.0']],
  ['its rollback is done', [on('1.9.0', '1.10.0')], ROLLED_BACK, []],
])('the halts in force when 1.10.0 was halted and %s', (_name, nodes, release, expected) => {
  const snapshot = aSnapshot({ nodes, state: stateWith({ '1.10.0': release }) });
  for (const { halts } of [plan(snapshot), overview(snapshot)])
    expect(halts.map(({ version }) => version)).toEqual(expected);
});

const old = { '1.10.0': HALTED };

test.each([
  ['undoes the halted release', [on('1.10.0', '1.10.0', '1.9.0'), on('1.9.0', '1.10.0')], old, {}, '1.10.0 to 1.9.0'],
  ['denies one that no node kept', [on('1.9.0', '1.10.0')], old, {}, '1.10.0 to 1.9.0'],
  ['passes over an old halt', [on('1.11.0', '1.11.0', '1.9.0')], old, {}, '1.11.0 to 1.9.0'],
  [
    'and does when there is a new one',
    [on('1.11.0', '1.11.0', '1.9.0')],
    { ...old, '1.11.0': HALTED },
    {},
    '1.11.0 to 1.9.0',
  ],
  [
    'does not go back to a halted release',
    [on('1.11.0', '1.11.0', '1.10.0'), on('1.9.0', '1.11.0')],
    old,
    {},
    '1.11.0 to 1.9.0',
  ],
  [
    'passes over a halt that only a straggler is due for',
    [on('1.11.0', '1.11.0', '1.9.0'), on('1.9.0', '1.10.0')],
    old,
    {},
    '1.11.0 to 1.9.0',
  ],
  ['asks if there is no other', [on('1.11.0', '1.11.0', '1.10.0')], old, {}, 'name it with --to'],
  ['goes where it is told', [on('1.11.0', '1.11.0', '1.9.0')], {}, { to: '1.10.0' }, '1.11.0 to 1.10.0'],
  [
    'but not to a denied release',
    [on('1.11.0', '1.11.0', '1.9.0')],
    { '1.10.0': ROLLED_BACK },
    { to: '1.10.0' },
    'which is denied',
  ],
  ['nor to an unlisted one', [on('1.11.0', '1.11.0', '1.9.0')], {}, { to: '1.0.0' }, 'no host on 1.11.0 lists 1.0.0'],
  ['nor forwards', [on('1.10.0', '1.11.0', '1.9.0')], old, { to: '1.11.0' }, 'to go forwards, set updates.version'],
  [
    'that is over is not followed by one of the release before',
    [on('1.10.0', '1.11.0', '1.9.0')],
    { '1.11.0': { ...HALTED, rollback: { to: '1.10.0', by: 'ops', at } } },
    {},
    'has already been rolled back; to undo 1.10.0 as well',
  ],
  [
    'asks if another variant has gone past the halt',
    [on('1.9.0', '1.10.0'), on('1.11.0', '1.11.0', '1.9.0', { variant: 'other' })],
    old,
    {},
    'name the release to undo with --from',
  ],
  ['needs something to undo', [on('1.9.0', '1.10.0')], {}, {}, 'name both --from and --to'],
  [
    'needs a node on the named release',
    [on('1.9.0', '1.10.0')],
    {},
    { from: '1.10.0' },
    'no labelled node runs 1.10.0',
  ],
])('a rollback %s', (_name, nodes, releases, named, expected) => {
  const result = () =>
    planRollbacks(aSnapshot({ nodes, state: stateWith(releases) }), named).map(({ from, to }) => `${from} to ${to}`);
  if (/^\d/.test(expected)) expect(result()).toEqual([expected]);
  else expect(result).toThrow(expected);
});

const harmed = (reason) => ({ ...HALTED, failures: [{ node: 'on-1.10.0', pool: 'default', reason }] });
const victim = [on('1.10.0', '1.10.0', '1.9.0'), on('1.9.0', '1.10.0')];

test.each([
  ['undoes a release that harmed a workload', 'rollback', { '1.10.0': harmed('NodeUnfit') }, '1.9.0'],
  ['undoes one that failed the gate', 'rollback', { '1.10.0': harmed('GateFailed') }, '1.9.0'],
  ['leaves one that harmed nothing', 'rollback', { '1.10.0': harmed('BootFallback') }, undefined],
  ['waits by default', undefined, { '1.10.0': harmed('GateFailed') }, undefined],
  [
    'never undoes its own rollback',
    'rollback',
    { '1.10.0': harmed('GateFailed'), '1.11.0': { ...HALTED, rollback: { to: '1.10.0', by: 'rollout.onHalt', at } } },
    undefined,
  ],
])('rollout.onHalt %s', (_name, onHalt, releases, to) => {
  const snapshot = aSnapshot({ nodes: victim, state: stateWith(releases), values: { rollout: { onHalt } } });
  const planned = plan(snapshot);
  expect(planned.state.releases['aws-k8s-1.34/1.10.0'].rollback?.to).toBe(to);
  expect(withEventsTold(snapshot, planned).notices.some(({ event }) => event === 'RollbackStarted')).toBe(Boolean(to));
});

test.each([
  ['the older version is denied', harmed('GateFailed'), { deny: ['1.9.0'] }, 'which is denied'],
  ['nothing was harmed', harmed('BootFallback'), {}, 'has harmed no node'],
])('rollout.onHalt says once why it does not roll back when %s', (_name, release, updates, words) => {
  const values = { rollout: { onHalt: 'rollback' }, updates };
  const snapshot = aSnapshot({ nodes: victim, state: stateWith({ '1.10.0': release }), values });
  const { state, notices } = withEventsTold(snapshot, plan(snapshot));
  const later = { ...snapshot, state };
  const refusals = (all) => all.filter(({ event }) => event === 'RollbackRefused').map(({ text }) => text);
  expect(refusals(notices)).toEqual([expect.stringContaining(words)]);
  expect(refusals(withEventsTold(later, plan(later)).notices)).toEqual([]);
  expect(overview(later).halts[0].notRolledBack).toContain(words);
});

const staged = { ...victim[0], host: { ...victim[0].host, versionLock: 'v1.9.0', chosen: '1.9.0', staged: '1.9.0' } };
const sunday = { windows: [{ days: ['Sun'], start: '01:00', duration: '1h' }] };
const shutPdb = { pods: [aPod('web', { nodeName: staged.name })], pdbs: [aPdb('web', { allowed: 0 })] };

test.each([
  ['a closed window', { values: { schedule: sunday } }, true],
  ['a freeze', { values: { schedule: { freezes: [{ from: '2027-01-01', until: '2027-02-01' }] } } }, true],
  ['a closed gate', { gate: { state: 'closed', detail: 'errors' } }, true],
  ['maxUnhealthy', { others: [{ name: 'down', ready: false }], values: { rollout: { maxUnhealthy: 0 } } }, true],
  ['a pause', { pause: { by: 'ops', why: '', at } }, false],
  ['a PDB', { ...shutPdb, values: { drain: { trialTimeout: '0s' } } }, false],
  [
    'a full slot',
    { others: [{ name: 'busy', attempt: anAttempt({ goal: { kind: 'rollback', from: '1.10.0', to: '1.9.0' } }) }] },
    false,
  ],
])('%s stops an ordinary rollback; whether an urgent one passes: %#', (_name, fixture, passes) => {
  const { gate = { state: 'open' }, others = [], pause, ...rest } = fixture;
  const admitted = (urgent) => {
    const state = {
      ...stateWith({ '1.10.0': { ...ROLLED_BACK, rollback: { ...ROLLED_BACK.rollback, urgent } } }),
      pause,
    };
    return plan(aSnapshot({ nodes: [staged, ...others], state, ...rest }), () => gate).admitted.length > 0;
  };
  expect([admitted(false), admitted(true)]).toEqual([false, passes]);
});

test.each(['1.11.0', '1.10.0'])(
  'a rollback sends no other node to a version in between, with %s listed last',
  (newest) => {
    const state = stateWith({ '1.11.0': ROLLED_BACK });
    expect(plan(aSnapshot({ nodes: [on('1.9.0', newest)], state })).nodes).toMatchObject([
      { target: undefined, status: { reason: 'ReleaseDenied' } },
    ]);
  },
);

test('a pin that is denied is a warning, and is not installed', () => {
  const snapshot = aSnapshot({ nodes: [{ name: 'a' }], values: { updates: { version: '1.10.0', deny: ['1.10.0'] } } });
  expect(plan(snapshot)).toMatchObject({ admitted: [], nodes: [{ status: { reason: 'ReleaseDenied' } }] });
  expect(snapshot.fleetPolicy().warnings).toEqual([expect.stringContaining('which updates.deny lists')]);
});

test('a halt opens no workflow for the nodes that only wait for it', () => {
  const halt = { at: iso(NOW), evidence: 'It fell back.', workloads: [] };
  const releases = { 'aws-k8s-1.34/1.10.0': { firstSeenAt: iso(NOW), halt } };
  const { nodes } = plan(
    aSnapshot({ nodes: [{ name: 'a' }, { name: 'b', cordonedBy: 'other' }], state: { releases } }),
  );
  expect(nodes.map(({ status, needsWorkflow }) => [status.reason, needsWorkflow])).toEqual([
    ['Halted', false],
    ['Cordoned', true],
  ]);
});

test('a halt and its automatic rollback each enter the history once', () => {
  const before = aSnapshot({ nodes: victim, state: stateWith({ '1.10.0': { firstSeenAt: at, coverage: 'partial' } }) });
  const values = { rollout: { onHalt: 'rollback' } };
  const { state } = plan(aSnapshot({ nodes: victim, state: stateWith({ '1.10.0': harmed('GateFailed') }), values }));
  expect(fleetEvents(before, state)).toMatchObject([
    { event: 'Halted', to: '1.10.0', reason: 'It fell back.' },
    { event: 'RolledBack', from: '1.10.0', to: '1.9.0', reason: 'rollout.onHalt is rollback.' },
  ]);
  expect(fleetEvents({ ...before, state }, state)).toEqual([]);
});

test.each([
  ['an older halt', NOW + 1000, ['RolloutFinished']],
  ['the halt that has ended it', NOW - 1000, []],
])('whether the end of a rollout is told beside %s', (_name, startedAt, events) => {
  const nodes = [{ ...on('1.10.0', '1.11.0', '1.9.0'), cordonedBy: 'other' }, on('1.11.0', '1.11.0', '1.9.0')];
  const rollout = { startedAt: iso(startedAt), updated: 1, slotMs: 1 };
  const snapshot = aSnapshot({ nodes, state: { ...stateWith(old), rollout } });
  const planned = plan(snapshot);
  const told = withEventsTold(snapshot, planned).notices.map(({ event }) => event);
  expect([planned.halts.length, told.filter((event) => event.startsWith('Rollout'))]).toEqual([1, events]);
});
