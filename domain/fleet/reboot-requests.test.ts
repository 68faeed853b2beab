import { expect, test } from '@jest/globals';
import { aSnapshot, NOW, aGrant, anAttempt, anEndedAttempt } from '../../lab/memory/fixtures.js';
import { endWithoutNode } from '../attempt/transitions.js';
import { verdict } from '../attempt/verdict.js';
import { HOUR, iso } from '../lib/time.js';
import { refusal } from '../rules/permission.js';
import { fleetEvents } from '../report/fleet-events.js';
import { withEventsTold } from '../report/notices.js';
import { stepSituation } from './fleet-view.js';
import { plan } from './plan.js';
import { isTroubled, overview } from '../report/overview.js';

const [OLD, NEW] = ['aws-k8s-1.34/1.9.0', 'aws-k8s-1.34/1.10.0'];
const at = iso(NOW - HOUR);
const CURRENT = { available: ['1.9.0'], chosen: undefined, staged: undefined };
const halt = { at, evidence: 'it failed.', workloads: [] };
const aRequest = (fields) => ({
  id: 'r1',
  by: 'ops',
  why: 'sysctl',
  at,
  total: 2,
  nodes: { 'uid-a': 'boot-1', 'uid-b': 'boot-1' },
  ...fields,
});
const tally = (version, fields) => ({ version, reboots: 0, setbacks: 1, ...fields });
const aborted = { setback: { reason: 'Aborted', message: 'x', at } };
const backsOff = (reason) => ({ setback: { reason, message: 'x', at, retryAt: iso(NOW + HOUR) } });
const GOAL = { kind: 'reboot', from: '1.9.0', to: '1.9.0', request: 'r1' };
const GRANT = aGrant('a', { goal: GOAL });

const fleet = ({ a, request, state, nodes = [{ name: 'a', host: CURRENT, ...a }], ...rest }) =>
  aSnapshot({ nodes, state: { rebootRequests: [aRequest(request)], ...state }, ...rest });

test.each([
  ['a current node', {}, 'reboots'],
  ['a node that has rebooted since', { a: { host: { ...CURRENT, bootId: 'boot-2' } } }, 'UpToDate'],
  ['a successor of the same name', { request: { nodes: { 'uid-earlier': 'boot-1' } } }, 'UpToDate'],
  ['a node that is due for an update', { a: { host: {} } }, 'updates'],
  ['one that has yet to download it', { a: { host: { staged: undefined } } }, 'Staging'],
  ['one whose update is denied', { a: { host: {} }, values: { updates: { deny: ['1.10.0'] } } }, 'reboots'],
  ['one whose update is not approved', { a: { host: {} }, values: { rollout: { approval: 'required' } } }, 'reboots'],
  [
    'one whose update is halted',
    { a: { host: {} }, state: { releases: { [NEW]: { firstSeenAt: at, halt } } } },
    'reboots',
  ],
  ['one whose update was aborted', { a: { host: {}, status: { tally: tally('1.10.0', aborted) } } }, 'reboots'],
  [
    'one whose download failed',
    { a: { host: {}, status: { tally: tally('1.10.0', backsOff('StageFailed')) } } },
    'reboots',
  ],
  [
    'one that a person has just released',
    { a: { host: {}, status: { tally: tally('1.10.0', backsOff('Aborted')) } } },
    'Aborted',
  ],
  [
    'an update under a request that has stopped',
    { a: { host: {} }, request: { stopped: { at, cause: 'x' } } },
    'RebootStopped',
  ],
  ['one that runs a halted release', { state: { releases: { [OLD]: { firstSeenAt: at, halt } } } }, 'reboots'],
  [
    'one that used up its reboots on the way here',
    { a: { status: { tally: tally('1.9.0', { reboots: 3, ...aborted }) } } },
    'reboots',
  ],
  ['a host that cannot check for updates', { a: { host: { check: { ok: false, error: 'x' } } } }, 'reboots'],
  ['a host that has yet to check', { a: { host: { check: undefined } } }, 'Checking'],
  ['an old agent', { a: { host: { ...CURRENT, agentVersion: undefined } } }, 'AgentTooOld'],
  ['an old agent with an update', { a: { host: { agentVersion: 2 } } }, 'updates'],
  ['a setback of its own', { a: { status: { rebootTally: tally('r1', aborted) } } }, 'Aborted'],
  [
    'a closed window',
    { values: { schedule: { windows: [{ days: ['Sat'], start: '2:00', duration: '1h' }] } } },
    'OutsideWindow',
  ],
  ['a pause', { state: { pause: { by: 'x', why: 'y', at } } }, 'Paused'],
  ['no slot', { values: { rollout: { maxConcurrent: 0 } } }, 'Queued'],
  ["a stranger's cordon", { a: { cordonedBy: 'other' } }, 'Cordoned'],
  ['a request that has stopped', { request: { stopped: { at, cause: 'x' } } }, 'RebootStopped'],
])('%s', (_name, fixture, expected) => {
  const {
    state,
    nodes: [{ status }],
  } = plan(fleet(fixture));
  const grant = state.grants['uid-a'];
  expect(grant ? (grant.goal.request ? 'reboots' : 'updates') : (status.reason ?? status.phase)).toBe(expected);
  if (grant?.goal.request) expect([grant.goal.to, state.rollout]).toEqual(['1.9.0', undefined]);
});

test('reboots share the slots, and wait for no canary', () => {
  const nodes = ['a', 'b'].map((name) => ({ name, host: CURRENT }));
  const admitted = (maxConcurrent) =>
    plan(
      fleet({
        nodes,
        state: { releases: { [OLD]: { firstSeenAt: at } } },
        values: { rollout: { maxConcurrent, canary: { nodes: 1 } } },
      }),
    ).admitted;
  expect([admitted(1), admitted(2)]).toEqual([['a'], ['a', 'b']]);
});

test('a cron trigger takes the reboots into its run', () => {
  const expression = '0 30 11 * * *';
  const state = { trigger: { expression, handledUntil: at, due: [] } };
  expect(plan(fleet({ state, values: { scheduler_cron_expression: expression } })).admitted).toEqual(['a']);
});

const held = (fields) => anAttempt({ goal: GOAL, ...fields });
const REBOOTING = { stage: 'Rebooting', orderedAt: at };
const down = { ready: false, attempt: held({ ...REBOOTING, lostAt: at, events: [{ type: 'Lost', at }] }) };
const back = (reason) => ({ host: { ...CURRENT, bootId: 'boot-2' }, attempt: anEndedAttempt(reason, { goal: GOAL }) });
const gone = (fields) => ({ a: { ...held(fields), ...endWithoutNode(held(fields), NOW, NOW).status } });

test.each([
  ['is lost', down, {}, true],
  ['is deleted while it reboots', null, gone(REBOOTING), true],
  ['is a spot node, and is deleted', null, gone({ ...REBOOTING, spot: true }), false],
  ['is deleted while it drains', null, gone({}), false],
  ['comes back without its agent', back('AgentLost'), {}, true],
  ['comes back without its GPUs', back('NodeUnfit'), {}, true],
  ['comes back', back(undefined), {}, false],
  ['ignores the order', { ...back('RebootIgnored'), host: CURRENT }, {}, false],
])('a node that %s', (_name, a, deleted, stops) => {
  const snapshot = fleet({
    nodes: [...(a ? [{ name: 'a', host: CURRENT, ...a }] : []), { name: 'b', host: CURRENT }],
    deleted,
    state: { grants: { 'uid-a': GRANT }, releases: { [OLD]: { firstSeenAt: at } } },
    values: { rollout: { maxConcurrent: 2, maxUnhealthy: 5 } },
  });
  const { state, admitted } = plan(snapshot);
  expect(admitted.includes('b')).toBe(!stops);
  expect(fleetEvents(snapshot, state).some(({ event }) => event === 'RebootStopped')).toBe(stops);
  expect(state.releases[OLD]).toEqual(snapshot.state.releases[OLD]);
});

test('a node that stays lost does not stop the request again after a resume', () => {
  const nodes = [
    { name: 'a', host: CURRENT, ...down },
    { name: 'b', host: CURRENT },
  ];
  const fixture = {
    nodes,
    request: { failed: ['a'] },
    state: { grants: { 'uid-a': GRANT } },
    values: { rollout: { maxConcurrent: 2 } },
  };
  expect(plan(fleet(fixture)).admitted).toEqual(['b']);
});

test.each([
  ['stands', {}, undefined],
  ['was cancelled', { state: { rebootRequests: [] } }, 'Interrupted'],
  ['has stopped', { request: { stopped: { at, cause: 'x' } } }, 'RebootStopped'],
  ['meets a new pin', { values: { updates: { version: '1.10.0', deny: ['1.9.0'] } } }, undefined],
])('just before the order, a request that %s', (_name, { state, ...fixture }, expected) => {
  const a = { attempt: held({ stage: 'Activating' }), cordonedBy: 'gantry' };
  const snapshot = fleet({ ...fixture, a, state: { grants: { 'uid-a': GRANT }, ...state } });
  const situation = stepSituation(snapshot, snapshot.nodes.get('a'), snapshot.shadows.get('a'));
  expect(refusal(situation, 'reboot')?.reason).toBe(expected);
});

test('the failure of the only node is not forgotten with the end of its attempt', () => {
  const snapshot = fleet({
    a: back('NodeUnfit'),
    request: { nodes: { 'uid-a': 'boot-1' } },
    state: { grants: { 'uid-a': GRANT } },
  });
  const { state } = plan(snapshot);
  const shown = overview({ ...snapshot, state });
  expect([shown.verdict, isTroubled(shown)]).toEqual(['Requested reboots have stopped.', true]);
  expect([...state.history.entries, ...fleetEvents(snapshot, state)].map(({ event }) => event)).toEqual([
    'AttemptFailed',
    'RebootStopped',
  ]);
  const { notices, state: stored } = withEventsTold(snapshot, plan(snapshot));
  expect(notices).toContainEqual({ event: 'RebootStopped', text: expect.stringContaining('a came back without') });
  const later = { ...snapshot, state: stored };
  expect(withEventsTold(later, plan(later)).notices).toEqual([]);
});

const lastUpdate = {
  version: '1.10.0',
  from: '1.9.0',
  at,
  bootId: 'boot-0',
  workloads: [],
  fitness: { resources: { gpu: 4 }, taints: [] },
};
const ON_REQUEST = { ...GOAL, from: '1.10.0', to: '1.10.0' };
const ordered = held({ goal: ON_REQUEST, ...REBOOTING });
const returned = { at: iso(Date.parse(at) + 1), bootId: 'boot-1' };
const rebooted = { status: { lastUpdate }, past: [anEndedAttempt(undefined, { goal: ON_REQUEST, returned })] };

test.each([
  ['without a reboot', { status: { lastUpdate } }, 'Halted'],
  ['during one', { status: { lastUpdate }, attempt: ordered, ready: false }, 'goes'],
  ['after one that has not helped', rebooted, 'goes'],
  ['after one that has', { ...rebooted, resources: { gpu: 4 } }, 'goes'],
])(
  'a canary that has lost its GPUs halts the release, unless a reboot on request makes it no evidence: %s',
  (_name, a, expected) => {
    const doubts = [{ node: 'a', subject: 'gpu', text: 'it has 0 of its 4 gpu', since: at }];
    const { state, nodes } = plan(
      fleet({
        nodes: [{ name: 'a', host: { ...CURRENT, version: '1.10.0' }, ...a }, { name: 'b' }],
        state: {
          rebootRequests: [],
          releases: { [NEW]: { firstSeenAt: at, doubts, canaries: { amd64: { updated: 1, soakFrom: at } } } },
        },
        values: { rollout: { maxConcurrent: 2, canary: { nodes: 1 } } },
      }),
    );
    expect([nodes[1].status.reason ?? 'goes', state.releases[NEW].failures.length]).toEqual([
      expected,
      Number(expected === 'Halted'),
    ]);
  },
);

test('a node that has lost something in such a reboot has failed', () => {
  const { nodes, shadows } = fleet({});
  const losses = [{ subject: 'gpu', text: 'it has 0 of its 4 gpu' }];
  expect(
    verdict({ node: nodes.get('a'), attempt: held() }, shadows.get('a'), { state: 'open' }, ['gpu'], losses),
  ).toMatchObject({
    reason: 'NodeUnfit',
  });
});
