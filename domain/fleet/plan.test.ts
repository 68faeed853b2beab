import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { aPdb, aPod, aSnapshot, NOW, anAttempt, grantsFor } from '../../lab/memory/fixtures.js';
import { isExcused } from '../attempt/transitions.js';
import { HOUR, iso } from '../lib/time.js';
import { plan } from './plan.js';

const outcome = (fixture, gate) =>
  Object.fromEntries(
    plan(aSnapshot(fixture), gate && (() => gate)).nodes.map(({ node, status }) => [
      node.name,
      status.reason ?? status.phase,
    ]),
  );
const nodes = (...fields) => fields.map((field, index) => ({ name: 'abcdef'[index], ...field }));
const zone = (name) => ({ labels: { 'topology.kubernetes.io/zone': name } });
const tally = (fields) => ({
  status: { tally: { version: '1.10.0', reboots: 0, setbacks: 1, stagedInBoot: 'boot-1', ...fields } },
});
const setback = (retryAt) => ({
  setback: { reason: 'BootFallback', message: 'It fell back.', at: iso(NOW - HOUR), retryAt: iso(retryAt) },
});
const failedTry = (untilClear) => ({
  status: {
    ...reported.status,
    ...tally({ setback: { ...setback(NOW + HOUR).setback, reason: 'DrainBlocked', untilClear } }).status,
  },
});
const leaving = { leaving: 'it is being deleted' };
const own = (component, nodeName) =>
  aPod(component, {
    nodeName,
    namespace: 'gantry',
    labels: { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': component },
  });
const unstaged = { host: { staged: undefined } };
const unaware = { host: { available: ['1.9.0'], chosen: undefined, staged: undefined } };
const pause = { by: 'ops', why: 'incident', at: iso(NOW) };
const closed = { windows: [{ days: ['Sat'], start: '2:00', duration: '1h' }] };
const shutPdb = { pods: [aPod('web-1', { nodeName: 'a' })], pdbs: [aPdb('web', { allowed: 0 })] };
const reported = { status: { blockedSince: iso(NOW - 5000) } };
const slowToStage = {
  ...unstaged,
  spec: { command: { action: 'stage', version: '1.10.0', issuedAt: iso(NOW - HOUR) } },
  status: { mayStage: '1.10.0' },
};
const justShut = { ...shutPdb, pdbs: [aPdb('web', { allowed: 0, shutSince: NOW })] };

test.each([
  ['one at a time', { nodes: nodes({}, {}) }, { a: 'Draining', b: 'Queued' }],
  [
    'a percentage rounds down',
    { nodes: nodes({}, {}, {}), values: { rollout: { maxConcurrent: '60%' } } },
    { a: 'Draining', b: 'Queued', c: 'Queued' },
  ],
  ['but never to none', { nodes: nodes({}), values: { rollout: { maxConcurrent: '1%' } } }, { a: 'Draining' }],
  ['zero starts nothing', { nodes: nodes({}), values: { max_concurrent_updates: '0' } }, { a: 'Queued' }],
  [
    'unlabelled nodes are no members',
    { nodes: nodes({ managed: false }, { host: { version: '1.10.0', chosen: undefined } }) },
    { b: 'UpToDate' },
  ],
  [
    'a lost node keeps its slot for ever',
    {
      nodes: nodes({ ready: false, attempt: anAttempt({ stage: 'Rebooting', lostAt: iso(NOW) }) }, {}),
      state: { grants: grantsFor('a') },
    },
    { a: 'NodeLost', b: 'Queued' },
  ],
  [
    'an attempt without its grant still takes a slot',
    { nodes: nodes({ attempt: anAttempt() }, {}) },
    { a: 'Draining', b: 'Queued' },
  ],
  ["a deleted node's slot is free", { nodes: nodes({}), state: { grants: grantsFor('gone') } }, { a: 'Draining' }],
  [
    'staging runs a bounded way ahead',
    { nodes: nodes(unstaged, unstaged, unstaged, unstaged) },
    { a: 'Staging', b: 'Staging', c: 'Staging', d: 'Queued' },
  ],
  [
    'and outside a window',
    { nodes: nodes(unstaged, {}), values: { schedule: closed } },
    { a: 'Staging', b: 'OutsideWindow' },
  ],
  ['but not while paused', { nodes: nodes(unstaged), values: { schedule: closed }, state: { pause } }, { a: 'Paused' }],
  [
    "a node's own trouble comes before the fleet's",
    { nodes: nodes({}, {}), ...shutPdb, state: { pause } },
    { a: 'DrainBlocked', b: 'Paused' },
  ],
  [
    'a PDB that has just shut lets another node go',
    { nodes: nodes({}, {}), ...justShut },
    { a: 'Queued', b: 'Draining' },
  ],
  [
    'one that is shut again whenever the fleet looks is reported',
    { nodes: nodes({ status: { budgetWaitSince: iso(NOW - 30_000) } }), ...justShut },
    { a: 'DrainBlocked' },
  ],
  [
    'a PDB that has just shut changes no other wait',
    { nodes: nodes({}), ...justShut, state: { pause } },
    { a: 'Paused' },
  ],
  ['nor holds up a download', { nodes: nodes(unstaged), ...justShut }, { a: 'Staging' }],
  [
    'the next download waits while a node drains',
    { nodes: nodes({ attempt: anAttempt() }, {}, {}, unstaged), state: { grants: grantsFor('a') } },
    { a: 'Draining', b: 'Queued', c: 'Queued', d: 'Queued' },
  ],
  [
    'and starts with its reboot',
    {
      nodes: nodes({ attempt: anAttempt({ stage: 'Rebooting', orderedAt: iso(NOW) }) }, {}, {}, unstaged),
      state: { grants: grantsFor('a') },
    },
    { a: 'Rebooting', b: 'Queued', c: 'Queued', d: 'Staging' },
  ],
  ['a blocked node is reported before it is tried', { nodes: nodes({}), ...shutPdb }, { a: 'DrainBlocked' }],
  ['also while it downloads', { nodes: nodes(unstaged), ...shutPdb }, { a: 'DrainBlocked' }],
  ['it lets the others go first', { nodes: nodes(reported, {}), ...shutPdb }, { a: 'DrainBlocked', b: 'Draining' }],
  [
    'even those that still download',
    { nodes: nodes(reported, unstaged), ...shutPdb },
    { a: 'DrainBlocked', b: 'Staging' },
  ],
  ['or have yet to check', { nodes: nodes(reported, unaware), ...shutPdb }, { a: 'DrainBlocked', b: 'AwaitingWave' }],
  ['or download slowly', { nodes: nodes(reported, slowToStage), ...shutPdb }, { a: 'DrainBlocked', b: 'Staging' }],
  [
    'or wait a moment for a PDB',
    {
      nodes: nodes(reported, {}),
      pods: [...shutPdb.pods, aPod('api-1', { nodeName: 'b', labels: { app: 'api' }, workload: 'api' })],
      pdbs: [...shutPdb.pdbs, aPdb('api', { allowed: 0, shutSince: NOW })],
    },
    { a: 'DrainBlocked', b: 'Queued' },
  ],
  ['and is then tried', { nodes: nodes(reported), ...shutPdb }, { a: 'Draining' }],
  [
    "and before Temporal's node, if that is blocked too",
    {
      nodes: nodes(reported, reported),
      ...shutPdb,
      pods: [...shutPdb.pods, aPod('web-2', { nodeName: 'b' }), own('temporal', 'a')],
    },
    { a: 'DrainBlocked', b: 'Draining' },
  ],
  ['a failed try backs off', { nodes: nodes(failedTry(true)), ...shutPdb }, { a: 'DrainBlocked' }],
  ['until the PDB opens', { nodes: nodes(failedTry(true)) }, { a: 'Draining' }],
  ['unless the drain had looked clear', { nodes: nodes(failedTry(undefined)) }, { a: 'DrainBlocked' }],
  [
    'a node that is leaving is left alone, and does not count as unhealthy',
    {
      nodes: nodes(
        leaving,
        { ...leaving, ready: false },
        { ...leaving, ready: false },
        { ...leaving, host: { version: '1.10.0', chosen: undefined } },
        {},
      ),
      values: { rollout: { maxUnhealthy: 0 } },
    },
    { a: 'NodeLeaving', b: 'NodeLeaving', c: 'NodeLeaving', d: 'UpToDate', e: 'Draining' },
  ],
  [
    'the oldest version goes first',
    { nodes: nodes({}, { host: { version: '1.8.0' } }) },
    { a: 'Queued', b: 'Draining' },
  ],
  [
    'even while it is still staging',
    { nodes: nodes({}, { host: { version: '1.8.0', staged: undefined } }) },
    { a: 'Queued', b: 'Staging' },
  ],
  [
    'a node that failed goes later',
    { nodes: nodes({ host: { version: '1.8.0' }, ...tally(setback(NOW)) }, {}) },
    { a: 'Queued', b: 'Draining' },
  ],
  ['and not during its backoff', { nodes: nodes(tally(setback(NOW + 1))) }, { a: 'BootFallback' }],
  ['nor after its last reboot', { nodes: nodes(tally({ reboots: 3, ...setback(NOW) })) }, { a: 'BootFallback' }],
  ["Gantry's nodes go last", { nodes: nodes({}, {}), pods: [own('worker', 'a')] }, { a: 'Queued', b: 'Draining' }],
  [
    "and Temporal's alone",
    { nodes: nodes({}, {}), pods: [own('temporal', 'a')], values: { rollout: { maxConcurrent: 5 } } },
    { a: 'HostsGantry', b: 'Draining' },
  ],
  [
    'even if it is the first to see the release',
    { nodes: nodes({}, unaware), pods: [own('temporal', 'a')] },
    { a: 'HostsGantry', b: 'AwaitingWave' },
  ],
  [
    "but not behind the others' waves",
    {
      nodes: nodes({}, unaware),
      pods: [own('temporal', 'a')],
      state: { releases: { 'aws-k8s-1.34/1.10.0': { firstSeenAt: iso(NOW - HOUR) } } },
    },
    { a: 'Draining', b: 'AwaitingWave' },
  ],
  [
    'nor for its own emptyDir',
    {
      nodes: nodes({}),
      pods: [{ ...own('temporal', 'a'), emptyDir: true }],
      values: { drain: { podsWithEmptyDir: 'block' } },
    },
    { a: 'Draining' },
  ],
  [
    'without waiting for blocked nodes',
    { nodes: nodes({}, {}), ...shutPdb, pods: [...shutPdb.pods, own('temporal', 'b')] },
    { a: 'DrainBlocked', b: 'Draining' },
  ],
  [
    'hosts in lockdown, which cannot be pinned, say so and hold up nobody',
    {
      nodes: nodes(
        ...Array(3).fill({ host: { versionLock: undefined, chosen: '1.11.0', staged: undefined } }),
        unstaged,
      ),
      values: { updates: { version: '1.10.0' } },
    },
    { a: 'VersionLocked', b: 'VersionLocked', c: 'VersionLocked', d: 'Staging' },
  ],
  [
    'nor do hosts that have yet to take the pin',
    {
      nodes: nodes(
        ...Array(3).fill({ host: { available: ['1.11.0', '1.10.0', '1.9.0'], chosen: '1.11.0', staged: undefined } }),
        unstaged,
      ),
      values: { updates: { version: '1.10.0' } },
    },
    { a: 'Checking', b: 'Checking', c: 'Checking', d: 'Staging' },
  ],
  [
    'one zone at a time',
    { nodes: nodes(zone('x'), zone('y'), zone('x')), values: { rollout: { maxConcurrent: 3, oneZoneAtATime: true } } },
    { a: 'Draining', b: 'OtherZoneBusy', c: 'Draining' },
  ],
  [
    'one node stays behind the load balancers',
    { nodes: nodes({}, {}), values: { rollout: { maxConcurrent: 2 }, drain: { loadBalancerWait: '1m' } } },
    { a: 'Draining', b: 'LastInLoadBalancer' },
  ],
  ['unless it is the only one', { nodes: nodes({}), values: { drain: { loadBalancerWait: '1m' } } }, { a: 'Draining' }],
  ['maxUnhealthy rounds up', { nodes: nodes({}, { ready: false }) }, { a: 'Draining', b: 'NodeNotReady' }],
  [
    'and stops the rest beyond that',
    { nodes: nodes({}, { ready: false }, { ready: false }) },
    { a: 'FleetUnhealthy', b: 'NodeNotReady', c: 'NodeNotReady' },
  ],
  [
    'each node says what is wrong with it',
    {
      nodes: nodes(
        { cordonedBy: 'other' },
        { annotations: { 'gantry.bottlerocket.aws/skip': 'true' } },
        { createdAt: NOW },
        { host: null },
        { status: { reportedAt: iso(NOW - HOUR) } },
        { host: { check: { ok: false } } },
      ),
      values: { rollout: { minNodeAge: '1h' } },
    },
    { a: 'Cordoned', b: 'Skipped', c: 'NodeTooYoung', d: 'AgentMissing', e: 'AgentSilent', f: 'UpdateCheckFailed' },
  ],
  ['facts from an earlier boot are not acted on', { nodes: nodes({ bootId: 'boot-2' }) }, { a: 'Checking' }],
  [
    'nodes that share no tight PDB go together',
    {
      nodes: nodes({}, {}, {}),
      values: { rollout: { maxConcurrent: 2 } },
      pdbs: [aPdb('web')],
      pods: [aPod('web-1', { nodeName: 'a' }), aPod('web-2', { nodeName: 'b' })],
    },
    { a: 'Draining', b: 'Queued', c: 'Draining' },
  ],
  [
    'a PDB that awaits the replacement of an evicted pod is tight too',
    {
      nodes: nodes(
        { attempt: anAttempt({ before: { workloads: [{ key: 'shop/ReplicaSet/web', ready: 2 }] } }) },
        {},
        {},
      ),
      state: { grants: grantsFor('a') },
      values: { rollout: { maxConcurrent: 2 } },
      pdbs: [aPdb('web', { allowed: 0, healthy: 4 })],
      pods: [aPod('web-2', { nodeName: 'b' })],
    },
    { a: 'Draining', b: 'Queued', c: 'Draining' },
  ],
  [
    'but no slot stays empty for that',
    {
      nodes: nodes({}, {}, { managed: false }),
      values: { rollout: { maxConcurrent: 2 } },
      pdbs: [aPdb('web')],
      pods: [aPod('web-1', { nodeName: 'a' }), aPod('web-2', { nodeName: 'b' })],
    },
    { a: 'Draining', b: 'Draining' },
  ],
])('%s', (_name, fixture, expected) => {
  expect(outcome(fixture)).toEqual(expected);
});

test.each([
  ['closed', 'GateClosed'],
  ['unreachable', 'GateUnreachable'],
])('a gate that is %s starts nothing', (state, reason) => {
  expect(outcome({ nodes: nodes({}) }, { state, detail: 'x' })).toEqual({ a: reason });
});

test("a trigger's run holds the nodes that were due, and no others", () => {
  const expression = '0 0 12 * * *';
  const fixture = { nodes: nodes({}, {}, {}), ...shutPdb, values: { scheduler_cron_expression: expression } };
  const { state } = plan(
    aSnapshot({ ...fixture, state: { trigger: { expression, handledUntil: iso(NOW - HOUR), due: [] } } }),
  );
  expect(state.trigger.due).toEqual(['uid-a', 'uid-b', 'uid-c']);
  const later = {
    nodes: nodes({}, { host: { version: '1.10.0', chosen: undefined } }, {}, {}),
    values: fixture.values,
    now: NOW + 5 * HOUR,
  };
  expect(outcome({ ...later, state: { trigger: state.trigger } })).toEqual({
    a: 'Draining',
    b: 'UpToDate',
    c: 'Queued',
    d: 'OutsideWindow',
  });
});

test('whatever the fleet, no rule is broken, no slot is wasted, and every waiting node has a reason', () => {
  const node = fc.record({
    ready: fc.constantFrom(true, true, true, false),
    managed: fc.constantFrom(true, true, true, false),
    cordonedBy: fc.constantFrom(undefined, undefined, undefined, 'other'),
    labels: fc.constantFrom('x', 'y').map((name) => zone(name).labels),
    host: fc.constantFrom({}, {}, {}, { version: '1.8.0' }, { version: '1.10.0', chosen: undefined }, null, {
      check: { ok: false },
    }),
  });
  const rollout = fc.record({
    maxConcurrent: fc.integer({ min: 0, max: 6 }),
    oneZoneAtATime: fc.boolean(),
    maxUnhealthy: fc.constant('100%'),
  });
  const property = fc.property(
    fc.array(node, { maxLength: 25 }),
    rollout,
    fc.boolean(),
    fc.boolean(),
    (fleet, rules, paused, open) => {
      const fixture = {
        nodes: fleet.map((fields, index) => ({ name: `n${index}`, ...fields })),
        values: { rollout: rules, schedule: open ? {} : closed },
      };
      const snapshot = aSnapshot({ ...fixture, state: { pause: paused ? pause : undefined } });
      const before = JSON.stringify(snapshot.state);
      const planned = plan(snapshot);
      const admitted = planned.admitted.map((name) => snapshot.nodes.get(name));

      expect(JSON.stringify(snapshot.state)).toBe(before);
      expect(admitted.length).toBeLessThanOrEqual(paused || !open ? 0 : rules.maxConcurrent);
      expect(admitted.filter(({ ready, managed, cordonedBy }) => !ready || !managed || cordonedBy)).toEqual([]);
      expect(new Set(admitted.map(({ labels }) => labels['topology.kubernetes.io/zone'])).size).toBeLessThanOrEqual(
        rules.oneZoneAtATime ? 1 : 2,
      );
      if (planned.nodes.some(({ status }) => status.reason === 'Queued'))
        expect(admitted).toHaveLength(rules.maxConcurrent);
      for (const { status } of planned.nodes)
        expect(['UpToDate', 'Draining'].includes(status.phase) || Boolean(status.reason && status.message)).toBe(true);
      // As after a restart: the same cluster and the recorded state give no further grant.
      expect(plan(aSnapshot({ ...fixture, state: planned.state })).admitted).toEqual([]);
    },
  );
  fc.assert(property, { seed: 4, numRuns: 300 });
});

const earlier = iso(NOW - 40_000);

test.each([
  ['starts when only the PDB holds the node back', justShut, undefined, iso(NOW)],
  ['does not start while something else does', { ...justShut, state: { pause } }, undefined, undefined],
  ['runs on once the node is reported', justShut, earlier, earlier],
  ['stops when the PDB is seen open', { ...justShut, pdbs: [aPdb('web')] }, earlier, undefined],
])("the clock of a node's wait for a PDB %s", (_name, fixture, budgetWaitSince, expected) => {
  const [planned] = plan(aSnapshot({ nodes: nodes({ status: { budgetWaitSince } }), ...fixture })).nodes;
  expect(planned.budgetWaitSince).toBe(expected);
});

test('a node that waits for a PDB names it', () => {
  const [planned] = plan(aSnapshot({ nodes: nodes({}), ...justShut })).nodes;
  expect(planned.status).toMatchObject({ reason: 'Queued', message: expect.stringContaining('shop/web') });
});

const reportedAgo = (ms, checkIntervalMs) => ({ host: { checkIntervalMs }, status: { reportedAt: iso(NOW - ms) } });

test.each([
  ['is not silent just because the interval was lowered', '10s', reportedAgo(HOUR, HOUR), false],
  ['is silent after three of its own intervals', '10s', reportedAgo(4 * HOUR, HOUR), true],
  ['is held to a lowered interval once it has taken it', '10s', reportedAgo(61_000, 10_000), true],
  ['is not silent when it hears of a raised interval first', '10s', reportedAgo(90_000, HOUR), false],
  ['is not silent when it hears of a raised interval last', '1h', reportedAgo(90_000, 10_000), false],
  ['whose interval is unknown is given the default one', '10s', reportedAgo(HOUR / 2), false],
  ['whose interval is unknown is given no more', '10s', reportedAgo(HOUR), true],
])('an agent %s', (_name, checkInterval, node, silent) => {
  expect(outcome({ nodes: nodes(node), values: { updates: { checkInterval } } }).a).toBe(
    silent ? 'AgentSilent' : 'Draining',
  );
});

const listing = (fields) => ({ host: { available: ['1.10.0', '1.9.0', '1.8.0'], staged: undefined, ...fields } });

test.each([
  ['has yet to commit a pin', '1.8.0', {}, 'Checking'],
  ['has committed a pin, and chooses as before', '1.8.0', { versionLock: 'v1.8.0' }, 'SettingNotApplied'],
  ['has applied a pin', '1.8.0', { versionLock: 'v1.8.0', chosen: '1.8.0' }, 'Staging'],
  ['keeps to a lifted pin', 'latest', { chosen: undefined }, 'SettingNotApplied'],
  ['would go down to a lifted pin', 'latest', { version: '1.10.0', chosen: '1.8.0' }, 'SettingNotApplied'],
  ['goes down from a withdrawn release', 'latest', { version: '1.11.0' }, 'Staging'],
  ['does not list its pin', '1.99.0', { versionLock: 'v1.99.0', chosen: undefined }, 'PinNotVisible'],
])('a host that %s', (_name, version, facts, expected) => {
  expect(outcome({ nodes: nodes(listing(facts)), values: { updates: { version } } })).toEqual({ a: expected });
});

test.each([
  ['latest', 'AwaitingWave'],
  ['1.10.0', 'PinNotVisible'],
])('with the version %s, a host that ignores waves is not told to ignore them', (version, reason) => {
  const fleet = nodes({ host: { ...unaware.host, ignoreWaves: true } }, {});
  const { status } = plan(aSnapshot({ nodes: fleet, values: { updates: { version, ignoreWaves: true } } })).nodes[0];
  expect(status).toMatchObject({ reason, message: expect.stringContaining('gantry retry') });
});

const inBackoff = { ready: false, restarts: [{ count: 9, state: 'backoff', lastExitAt: NOW - 1000 }] };
const justRestarted = { readyChangedAt: NOW, restarts: [{ count: 9, state: 'other', lastExitAt: NOW - 60_000 }] };

test.each([
  ['are Ready between crashes', justRestarted, {}, 'DrainBlocked'],
  ['have crashed again before their PDB has noticed', inBackoff, {}, 'DrainBlocked'],
  ['may be overridden', justRestarted, { drain: { crashLoopOverride: { enabled: true } } }, 'Draining'],
  [
    'run for 25 s each time',
    { ...justRestarted, restarts: [{ ...justRestarted.restarts[0], lastRunMs: 25_000 }] },
    {},
    'Draining',
  ],
  ['have stayed up since', { ...justRestarted, readyChangedAt: NOW - 120_000 }, {}, 'Draining'],
])('a node with crashloopers that %s', (_name, fields, values, expected) => {
  const pods = [1, 2, 3, 4, 5].map((number) => aPod(`web-${number}`, { nodeName: 'a', ...fields }));
  const pdbs = [aPdb('web')];
  expect(outcome({ nodes: nodes({}, { managed: false }), pods, pdbs, values })).toEqual({ a: expected });
});

test.each([
  ['in its reboot', {}, undefined],
  ['after a third of its time down', { orderedAt: iso(NOW - HOUR) }, true],
  ['once it was lost', { lostAt: iso(NOW) }, true],
])('whether a node that starts to leave %s would count against the release if it vanished', (_name, fields, counts) => {
  const attempt = anAttempt({ stage: 'Rebooting', orderedAt: iso(NOW), ...fields });
  expect(isExcused({ node: { ...leaving, ready: false }, attempt }, NOW)).toBe(!counts);
});

test.each([
  ['the repository is unreachable', { host: { check: { ok: false, error: 'timed out' } } }, 'UpdateCheckFailed', 1],
  ['every agent is silent', { status: { reportedAt: iso(NOW - HOUR) } }, 'AgentSilent', 100],
  ['every node is cordoned', { cordonedBy: 'other' }, 'Cordoned', 100],
])('when %s, the number of workflows does not follow the fleet', (_cause, fields, reason, workflows) => {
  const { nodes } = plan(aSnapshot({ nodes: Array.from({ length: 300 }, (_, n) => ({ name: `n${n}`, ...fields })) }));
  expect(new Set(nodes.map(({ status }) => status.reason))).toEqual(new Set([reason]));
  expect(nodes.filter(({ needsWorkflow }) => needsWorkflow)).toHaveLength(workflows);
});
