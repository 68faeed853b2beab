import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW, grantsFor, anAttempt, anEndedAttempt } from '../../lab/memory/fixtures.js';
import { fleetMetrics } from '../../runtime/metrics.js';
import { configInForce } from '../config/index.js';
import { policiesOf } from '../config/policies.js';
import { DAY, HOUR, iso, MINUTE, SECOND } from '../lib/time.js';
import { parseState } from '../model/fleet-state.js';
import { plan } from '../fleet/plan.js';
import { isTroubled, overview } from './overview.js';

const ago = (ms) => iso(NOW - ms);
const FRESH = { plannedAt: NOW - 5 * SECOND, temporalAt: NOW - 5 * SECOND };
const CURRENT = { version: '1.10.0', chosen: undefined, staged: undefined };
const current = (name, host, fields) => ({
  name,
  host: { ...CURRENT, ...host },
  status: { phase: 'UpToDate' },
  ...fields,
});
const withAttempt = (attempt, fields) => ({
  nodes: [{ name: 'a', attempt, ...fields }],
  state: { grants: grantsFor('a') },
});
const granted = (grantedAt) => withAttempt(anAttempt({ stage: 'Granted', grantedAt }));
const held = (attempt, fields) => withAttempt(anAttempt(attempt), fields);
const disarm = (issuedAt) => ({
  spec: { command: { id: 'd', action: 'disarm', issuedAt, expiresAt: iso(NOW + DAY) } },
});
const brupop = (namespace) => aPod('brupop', { namespace, labels: { 'brupop.bottlerocket.aws/component': 'agent' } });
const causes = (snapshot, lease = FRESH) => overview(snapshot, lease).stalls.map(({ cause }) => cause);

test.each([
  ['a planner that has just run', FRESH, []],
  ['one that has been silent for 50 s', { ...FRESH, plannedAt: NOW - 50 * SECOND }, ['PlannerStopped']],
  ['one that Temporal has not answered for 50 s', { ...FRESH, temporalAt: NOW - 50 * SECOND }, ['PlannerStopped']],
  ['one that has never run', {}, ['PlannerStopped']],
])('%s', (_name, lease, expected) => {
  const { stalls, verdict } = overview(aSnapshot({ nodes: [current('a')] }), lease);
  expect([stalls.map(({ cause }) => cause), verdict.includes('up to date')]).toEqual([expected, expected.length === 0]);
});

const downloading = (ms, spec) => ({
  nodes: [{ name: 'a', host: { staged: undefined }, spec, status: { mayStage: '1.10.0', mayStageSince: ago(ms) } }],
});
const LOST = { stage: 'Rebooting', orderedAt: ago(HOUR), deadline: ago(10 * MINUTE), lostAt: ago(10 * MINUTE) };

test.each([
  ['a new grant', granted(ago(MINUTE)), false],
  ['a grant that no cordon has followed', granted(ago(3 * MINUTE)), true],
  ['a spent grant', withAttempt(anEndedAttempt(undefined, { grantedAt: ago(HOUR) })), false],
  ['a drain just past its deadline', held({ deadline: ago(10 * SECOND) }), false],
  ['a drain 40 s past it', held({ deadline: ago(40 * SECOND) }), true],
  ['a verification past it', held({ stage: 'Verifying', deadline: ago(MINUTE) }), true],
  ['a wait for the host to disarm', held({ stage: 'Activating', deadline: ago(MINUTE) }, disarm(ago(MINUTE))), false],
  ['one that has lasted too long', held({ stage: 'Activating', deadline: ago(HOUR) }, disarm(ago(3 * MINUTE))), true],
  [
    'a disarm that has just been answered',
    held(
      { stage: 'Activating', deadline: ago(MINUTE) },
      { ...disarm(ago(MINUTE)), status: { result: { id: 'd', state: 'done' } } },
    ),
    false,
  ],
  ['a download', downloading(10 * MINUTE), false],
  ['one past updates.stageTimeout', downloading(16 * MINUTE), true],
  [
    'one that began late, after an outage',
    downloading(HOUR, { command: { action: 'stage', issuedAt: ago(MINUTE) } }),
    false,
  ],
  ['a lost node', held(LOST, { ready: false }), false],
  ['one that has just returned', held(LOST, { bootId: 'boot-2', readyChangedAt: NOW }), false],
  ['one whose return nobody has noticed', held(LOST, { bootId: 'boot-2', readyChangedAt: NOW - MINUTE }), true],
])('whether %s is overdue', (_name, fixture, overdue) => {
  const snapshot = aSnapshot(fixture);
  expect([
    causes(snapshot),
    overview(snapshot).nodes[0].reason === 'Stalled',
    plan(snapshot).nodes[0].status.reason === 'Stalled',
  ]).toEqual([overdue ? ['AttemptStuck'] : [], overdue, overdue]);
});

test.each([
  ['StateUnreadable', 'Stalled', { state: parseState('{"format":99}') }],
  ['CrdMissing', 'Stalled', { crdMissing: true }],
  ['ConfigRefused', 'ConfigRefused', policiesOf({ current: configInForce('updates: {version: newest}') })],
])('under %s nothing starts, and neither the state nor a borrowed setting changes', (cause, reason, fault) => {
  const settings = { versionLock: { value: 'v1.10.0', original: 'latest' } };
  const snapshot = {
    ...aSnapshot({ nodes: [{ name: 'a', host: { versionLock: 'v1.10.0' }, spec: { settings } }] }),
    ...fault,
  };
  expect(causes(snapshot)).toEqual([cause]);
  expect(plan(snapshot)).toMatchObject({ admitted: [], nodes: [{ status: { reason }, settings }] });
  expect(plan(snapshot).state).toBe(snapshot.state);
});

test.each([
  ['is offered a release', { version: '1.9.0', chosen: '1.10.0' }, 'Checking'],
  ['cannot check', { check: { ok: false, error: 'x' } }, 'UpdateCheckFailed'],
  ['has been activated by hand', { armed: true }, 'Armed'],
])('a node that %s is not shown as up to date, whatever was last published', (_name, host, reason) => {
  expect(overview(aSnapshot({ nodes: [current('a', host)] })).nodes[0].reason).toBe(reason);
});

test('a host that was armed outside its API is not sent to apiclient, which cannot undo that', () => {
  expect(overview(aSnapshot({ nodes: [current('a', { armed: true })] })).nodes[0].message).toBe(
    "The node is in service with an update activated: any reboot installs it.\nNext: finish the update with gantry retry a, or run signpost cancel-upgrade on the host. The host's API does not notice signpost, so this report then stays until the next download or reboot.",
  );
});

test('a lost node names the command that frees its slot', () => {
  expect(overview(aSnapshot(held(LOST, { ready: false }))).nodes[0].message).toContain('gantry release a --force');
});

test.each([
  ['while its node is drained', 'gantry/StatefulSet/gantry-temporal', 2, []],
  ['without a volume', 'gantry/ReplicaSet/gantry-temporal-5d8f', 2, []],
  ['for longer than a move takes', 'gantry/StatefulSet/gantry-temporal', 11, ['PlannerStopped']],
  ['while another node is drained', 'shop/ReplicaSet/web', 2, ['PlannerStopped']],
])('Temporal is away %s', (_name, key, minutes, causes) => {
  const fixture = held({ since: ago(minutes * MINUTE), before: { workloads: [{ key, ready: 1 }] } });
  const { stalls } = overview(aSnapshot(fixture), { ...FRESH, temporalAt: NOW - MINUTE });
  expect(stalls.map(({ cause }) => cause)).toEqual(causes);
});

test.each([
  ["Metadata error: Failed to fetch x: Transport 'other' error fetching", /egress/],
  ['Metadata error: timestamp metadata is expired', /has expired/],
  ['refresh answered 404: not found', /no updater/],
  ['the host has no update status after refresh', /no updater/],
  [
    'refresh answered 500: Unable to start the update dispatcher: No such file or directory (os error 2)',
    /cannot be updated in place.*replacing it/,
  ],
  ['refresh answered 500: Unable to start the update dispatcher: Out of memory (os error 12)', /read its journal/],
  ['reading the update status answered 500: Update dispatcher failed', /status file/],
  ["the host's API is still busy with another client's request", /blocks the host's API/],
  ['connect ECONNREFUSED /run/api.sock', /API socket/],
  ["the host's update lock is still held", /Another client/],
  ['something new', /read its journal/],
])('the remedy for "%s"', (error, remedy) => {
  const { message } = overview(aSnapshot({ nodes: [current('a', { check: { ok: false, error } })] })).nodes[0];
  expect([message.split('Next:')[1], message.includes('egress')]).toEqual([
    expect.stringMatching(remedy),
    remedy.test('egress'),
  ]);
});

const other = (version) => current('b', { variant: 'aws-k8s-1.28', version, available: [version] });
const quiet = (days) => ({ variants: { 'aws-k8s-1.34': { newest: '1.10.0', since: ago(days * DAY) } } });
const cordoned = (at) => ({
  nodes: [{ name: 'a', cordonedBy: 'other', cordonedAt: at }],
  state: { aloneSince: ago(HOUR) },
});
const COPY = { 'gantry.bottlerocket.aws/borrowed-settings': '{"versionLock":{"value":"v1.9.0","original":"latest"}}' };

test.each([
  [
    'a variant that trails',
    { nodes: [current('a'), other('1.8.3')] },
    [/^aws-k8s-1.28 is offered nothing after 1.8.3/],
  ],
  ['one that only lacks a patch', { nodes: [current('a'), other('1.10.1')] }, []],
  [
    'one that has not moved for months',
    { nodes: [current('a')], state: quiet(100) },
    [/no release after 1.10.0 for 100 days/],
  ],
  ['one that has', { nodes: [current('a')], state: quiet(40) }, []],
  ['a cordon from before Gantry', cordoned(NOW - DAY), [/perhaps by Brupop: a.*kubectl uncordon a$/]],
  ['a later cordon', cordoned(NOW - MINUTE), []],
  ['one of unknown age', cordoned(undefined), []],
  [
    'an unlabelled host that is still locked',
    { nodes: [{ name: 'a', managed: false, annotations: COPY }] },
    [/cannot put them back/],
  ],
  [
    "Brupop's activated update",
    { nodes: [{ name: 'a', status: { host: undefined, current_state: 'StagedAndPerformedUpdate' } }] },
    [/activated an update on a.*apiclient update cancel/],
  ],
])('the warnings for %s', (_name, fixture, warnings) => {
  expect(overview(aSnapshot(fixture)).warnings).toEqual(warnings.map((text) => expect.stringMatching(text)));
});

test("a variant's clock starts again only with a newer release", () => {
  const since = (host) =>
    plan(aSnapshot({ nodes: [current('a', host)], state: quiet(100) })).state.variants['aws-k8s-1.34'].since;
  expect([since({}), since({ check: undefined }), since({ available: ['1.11.0'] })]).toEqual([
    ago(100 * DAY),
    ago(100 * DAY),
    iso(NOW),
  ]);
});

test('beside Brupop, a node says so instead of missing its agent', () => {
  const snapshot = aSnapshot({ nodes: [{ name: 'a', host: null }], pods: [brupop('gantry')] });
  expect([causes(snapshot), overview(snapshot).nodes[0].reason]).toEqual([['BrupopRunning'], 'BrupopRunning']);
});

test("a host gets its own settings back from the Node's copy, after its shadow was deleted", () => {
  const node = {
    name: 'a',
    host: { versionLock: 'v1.9.0' },
    annotations: COPY,
  };
  expect(plan(aSnapshot({ nodes: [node], values: { rollout: { maxConcurrent: 0 } } })).nodes[0]).toMatchObject({
    target: '1.10.0',
    settings: { versionLock: { value: 'latest' } },
  });
});

test('the failed hook of a deleted node is not green, even when no node waits for it', async () => {
  const afterUncordon = { names: ['sync'], failed: 'It failed.' };
  const deleted = { gone: anEndedAttempt('Interrupted', { stage: 'AfterUncordon', afterUncordon }) };
  const snapshot = aSnapshot({ nodes: [current('a')], deleted });
  expect([overview(snapshot).verdict, isTroubled(overview(snapshot))]).toEqual([
    'A hook has failed for gone, which was deleted.',
    true,
  ]);
  expect(await fleetMetrics(plan(snapshot), [], snapshot).metrics()).toContain(
    'gantry_node_needs_attention{node="gone",reason="HookFailed"} 1',
  );
});
