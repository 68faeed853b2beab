import { describe, expect, test } from '@jest/globals';
import { aSnapshot, NOW, aGrant, anEndedAttempt, anAttempt } from '../../lab/memory/fixtures.js';
import { DAY, HOUR, iso } from '../lib/time.js';
import { LOAD_BALANCER_LABEL } from '../model/names.js';
import { withEventsTold } from '../report/notices.js';
import { overview } from '../report/overview.js';
import { haltsInForce } from '../release/halts.js';
import { plan } from './plan.js';

const KEY = 'aws-k8s-1.34/1.10.0';
const pool = (name, fields) => ({ name, selector: `pool=${name}`, ...fields });
/** The first letter of a node's name is its pool. */
const node = (name, { zone, ...fields } = {}) => ({
  name,
  labels: { pool: name[0], ...(zone && { 'topology.kubernetes.io/zone': zone }) },
  ...fields,
});
const on = (version, host) => ({ host: { version, chosen: undefined, staged: undefined, ...host } });
const release = (fields) => ({ firstSeenAt: iso(NOW - DAY), ...fields });
const failed = (name, reason, fields) => ({ node: name, pool: name[0], reason, ...fields });
const halt = { at: iso(NOW - HOUR), evidence: 'it failed.', workloads: [] };
const grant = (name) => ({ [`uid-${name}`]: aGrant(name, { pool: name[0] }) });

/** What one pass has proved applies from the next. */
function settled(fixture, gates) {
  const snapshot = aSnapshot(fixture);
  const { proofs } = plan(snapshot, gates).state;
  return plan({ ...snapshot, state: { ...snapshot.state, proofs } }, gates);
}
const outcome = (fixture, gates) =>
  Object.fromEntries(
    settled(fixture, gates).nodes.map(({ node, status }) => [node.name, status.reason ?? status.phase]),
  );

describe('limits', () => {
  const four = ['a1', 'a2', 'b1', 'b2'].map((name) => node(name));
  const closed = { windows: [{ days: ['Sat'], start: '2:00', duration: '1h' }] };
  const down = { ready: false };
  const failedHook = { names: ['sync'], failed: 'It failed.' };
  const owing = (afterUncordon) => anEndedAttempt(undefined, { pool: 'a', stage: 'AfterUncordon', afterUncordon });
  const ended = (hooks) => ({ attempt: owing(hooks) });

  test.each([
    ["a pool's own limit", { a: { rollout: { maxConcurrent: 1 } } }, {}, 'a1 b1 b2'],
    ['a percentage of the pool', { a: { rollout: { maxConcurrent: '50%' } } }, {}, 'a1 b1 b2'],
    ['a pool that is switched off', { a: { rollout: { maxConcurrent: 0 } } }, {}, 'b1 b2'],
    [
      "the cluster's limit over a pool's",
      { a: { rollout: { maxConcurrent: 9 } }, top: { rollout: { maxConcurrent: 1 } } },
      {},
      'a1',
    ],
    ["a pool's window", { a: { schedule: closed } }, {}, 'b1 b2'],
    ['a pool that is open at any hour', { a: { schedule: { windows: [] } }, top: { schedule: closed } }, {}, 'a1 a2'],
    ['a canary for each pool', { top: { rollout: { maxConcurrent: 4, canary: { nodes: 1 } } } }, {}, 'a1 b1'],
    ["a pool's pause", {}, { state: { poolPauses: [{ pool: 'b', by: 'x', why: 'y', at: iso(NOW) }] } }, 'a1 a2'],
    [
      'one zone at a time in one pool',
      { a: { rollout: { oneZoneAtATime: true } } },
      { nodes: [node('a1', { zone: 'x' }), node('a2', { zone: 'y' }), node('b1', { zone: 'y' })] },
      'a1 b1',
    ],
    [
      'one zone at a time in the cluster',
      { top: { rollout: { maxConcurrent: 4, oneZoneAtATime: true } } },
      { nodes: [node('a1', { zone: 'x' }), node('b1', { zone: 'y' }), node('b2', { zone: 'x' })] },
      'a1 b2',
    ],
    [
      'an inherited maxUnhealthy, counted over the pools',
      {},
      { nodes: [node('a1', down), node('a2', down), node('a3'), node('b1')] },
      '',
    ],
    [
      "a pool's own maxUnhealthy",
      { a: { rollout: { maxUnhealthy: 1 } } },
      { nodes: [node('a1', down), node('a2', down), node('a3'), node('b1')] },
      'b1',
    ],
    [
      'a node that changed pool while it is out, which counts in both',
      { a: { rollout: { maxConcurrent: 1 } }, b: { rollout: { maxConcurrent: 1 } } },
      { nodes: [node('a1', { attempt: anAttempt({ pool: 'b' }) }), node('a2'), node('b1'), node('c1')] },
      'c1',
    ],
    [
      'an afterUncordon hook that runs, which keeps the slot',
      { top: { rollout: { maxConcurrent: 1 } } },
      { nodes: [node('a1', ended({ ...failedHook, failed: undefined })), node('a2'), node('b1')] },
      '',
    ],
    [
      'one that has failed, which holds back only its pool',
      { top: { rollout: { maxConcurrent: 1 } } },
      { nodes: [node('a1', ended(failedHook)), node('a2'), node('b1')] },
      'b1',
    ],
    [
      'one that is being retried',
      {},
      { nodes: [node('a1', ended({ ...failedHook, retrying: true })), node('a2'), node('b1')] },
      'b1',
    ],
    ['the hook of a deleted node', {}, { deleted: { a9: owing({ names: ['sync'] }) } }, 'b1 b2'],
  ])('%s', (_name, { top, a, b }, fixture, admitted) => {
    const values = { rollout: { maxConcurrent: 4 }, ...top, pools: [pool('a', a), pool('b', b)] };
    expect(
      plan(aSnapshot({ nodes: four, values, ...fixture }))
        .admitted.sort()
        .join(' '),
    ).toBe(admitted);
  });

  test('each pool asks its own gate', () => {
    const values = { rollout: { maxConcurrent: 4 }, pools: [pool('a'), pool('b')] };
    const gates = (policy) => (policy.pool === 'a' ? { state: 'closed', detail: 'lag' } : { state: 'open' });
    expect(outcome({ nodes: [node('a1'), node('b1')], values }, gates)).toEqual({ a1: 'GateClosed', b1: 'Draining' });
  });

  test.each([
    ['pools that inherit maxFailures add up', {}, true],
    ['a pool with its own is counted alone', { rollout: { maxFailures: 5 } }, false],
    ['and halts at its own', { rollout: { maxFailures: 1 } }, true],
  ])('%s', (_name, a, halts) => {
    const failures = [failed('a1', 'BootFallback', { deleted: true }), failed('b1', 'BootFallback')];
    const releases = { [KEY]: release({ failures }) };
    const values = { rollout: { maxFailures: 2 }, pools: [pool('a', a), pool('b')] };
    expect(plan(aSnapshot({ nodes: [node('b1')], values, state: { releases } })).halts.length > 0).toBe(halts);
  });

  test('an automatic rollback leaves alone a pool that waits for a person', () => {
    const updated = {
      ...on('1.10.0'),
      status: { lastUpdate: { version: '1.10.0', from: '1.9.0', at: iso(NOW - DAY), workloads: [] } },
    };
    const releases = { [KEY]: release({ halt, failures: [failed('a1', 'NodeUnfit')] }) };
    const values = { pools: [pool('a', { rollout: { onHalt: 'rollback' } }), pool('b')] };
    const { nodes } = plan(
      aSnapshot({ nodes: [node('a1', updated), node('b1', updated)], values, state: { releases } }),
    );
    expect(nodes.map(({ target, status }) => target ?? status.reason)).toEqual(['1.9.0', 'Halted']);
  });
});

describe('promotion', () => {
  const values = (soak = '0s') => ({
    rollout: { maxConcurrent: 9 },
    pools: [pool('t', { rollout: { canary: { soak } } }), pool('g', { after: ['t'] }), pool('k', { after: ['g'] })],
  });
  const done = node('t1', on('1.10.0'));
  const since = (ms) => ({ proofs: [{ pool: 't', version: '1.10.0', since: iso(NOW - ms) }] });
  const proved = [{ pool: 't', version: '1.10.0', since: iso(NOW - DAY), provedAt: iso(NOW - HOUR) }];
  const skip = { annotations: { 'gantry.bottlerocket.aws/skip': 'true' } };
  const setback = { reason: 'DrainBlocked', message: 'No.', at: iso(NOW - DAY), retryAt: iso(NOW - HOUR) };
  const tried = {
    status: { tally: { version: '1.10.0', reboots: 0, setbacks: 1, setback } },
    host: { staged: undefined },
  };
  const vanished = {
    releases: { [KEY]: release({ failures: [failed('t1', 'Vanished', { deleted: true })] }) },
  };
  const hooks = { names: ['sync'], failed: 'It failed.' };
  const hookFailed = node('t1', {
    ...on('1.10.0'),
    attempt: anAttempt({ pool: 't', stage: 'Verifying', afterUncordon: hooks }),
  });
  const departed = { t9: anEndedAttempt('Interrupted', { pool: 't', stage: 'AfterUncordon', afterUncordon: hooks }) };
  const nvidia = { host: { variant: 'aws-k8s-1.34-nvidia' } };
  const haltedIn = (name) => ({ [KEY]: release({ halt, triedIn: [{ pool: name, tried: 1 }] }) });

  test.each([
    ['no node of the earlier pool has started', { nodes: [node('t1')] }, /No node of the pool t has taken 1.10.0/],
    ['one has it, and one is due', { nodes: [done, node('t2')] }, /takes 1.10.0 first/],
    [
      'one is still verified on it',
      { nodes: [node('t1', { ...on('1.10.0'), attempt: anAttempt({ pool: 't', stage: 'Verifying' }) })] },
      /No node/,
    ],
    ['all have it', { nodes: [done] }],
    [
      'the soak has just begun',
      { nodes: [done], values: values('1h') },
      /soaks in the pool t until 2027-01-06T13:00:00Z/,
    ],
    ['the soak is over', { nodes: [done], values: values('1h'), state: since(HOUR) }],
    [
      'the soak is over, and a node is due again',
      { nodes: [done, node('t2')], values: values('1h'), state: since(HOUR) },
      /takes 1.10.0 first/,
    ],
    [
      'the soak is over, and a new node is due',
      { nodes: [done, node('t2', { createdAt: NOW })], values: values('1h'), state: since(HOUR) },
      /still due/,
    ],
    ['a node joins after the proof', { nodes: [done, node('t2')], state: { proofs: proved } }],
    ['one has it, and one is skipped', { nodes: [done, node('t2', skip)] }],
    ['one has it, and one is cordoned by someone', { nodes: [done, node('t2', { cordonedBy: 'other' })] }],
    ['one has it, and one is down', { nodes: [done, node('t2', { ready: false })] }],
    ['one has it, and one is between two tries', { nodes: [done, node('t2', tried)] }],
    [
      'every node has stepped aside',
      { nodes: [node('t1', skip), node('t2', { cordonedBy: 'other' })] },
      /No node of the pool t/,
    ],
    [
      'the only node that has it has failed on it',
      { nodes: [done], state: { releases: { [KEY]: release({ failures: [failed('t1', 'NodeUnfit')] }) } } },
      /has failed on a node of the pool t/,
    ],
    ['the earlier pool is empty', { nodes: [] }],
    [
      'the earlier pool is empty, since its node vanished on the version',
      { nodes: [], state: vanished },
      /has failed on a node of the pool t/,
    ],
    [
      'the node that began the soak has vanished',
      { nodes: [node('t2', skip)], values: values('1h'), state: { ...vanished, ...since(HOUR) } },
      /has failed/,
    ],
    [
      'the node that began the soak has left',
      { nodes: [node('t2', skip)], values: values('1h'), state: since(HOUR) },
      /No node/,
    ],
    [
      'the node that began the soak is down',
      { nodes: [node('t1', { ...on('1.10.0'), ready: false })], values: values('1h'), state: since(HOUR) },
      /in trouble/,
    ],
    ['the only node that has it has a failed hook', { nodes: [hookFailed] }, /No node/],
    ['one has it, and the last has a failed hook', { nodes: [hookFailed, node('t2', on('1.10.0'))] }],
    [
      "one has it, and a deleted node's hook holds up the rest",
      { nodes: [done, node('t2')], deleted: departed },
      /takes 1.10.0 first/,
    ],
    [
      'one has it, and another cannot check for updates',
      { nodes: [done, node('t2', { host: { check: { ok: false, error: 'x' } } })] },
      /cannot be checked/,
    ],
    [
      'one has it, and the agent of another is silent',
      { nodes: [done, node('t2', { status: { reportedAt: iso(NOW - 9 * HOUR) } })] },
      /cannot be checked/,
    ],
    [
      'one has it, and another has only just gone down',
      { nodes: [done, node('t2', { ready: false, readyChangedAt: NOW })] },
      /cannot be checked/,
    ],
    ['the earlier pool has only an unlabelled node', { nodes: [node('t1', { managed: false })] }],
  ])('a later pool, when %s', (_name, { nodes, ...fixture }, wait = undefined) => {
    const { status } = settled({ values: values(), ...fixture, nodes: [node('g1'), ...nodes] }).nodes[0];
    expect(status).toMatchObject(
      wait ? { reason: 'AwaitingPool', message: expect.stringMatching(wait) } : { phase: 'Draining' },
    );
  });

  test('the last node behind the load balancers has stepped aside', () => {
    const outside = (one) => ({ ...one, labels: { ...one.labels, [LOAD_BALANCER_LABEL]: 'true' } });
    const nodes = [outside(node('g1')), outside(done), node('t2')];
    expect(outcome({ nodes, values: { ...values(), drain: { loadBalancerWait: '1s' } } })).toMatchObject({
      t2: 'LastInLoadBalancer',
      g1: 'Draining',
    });
  });

  test('a pool that follows two names both', () => {
    const pools = [pool('a'), pool('b'), pool('c', { after: ['a', 'b'] })];
    const { nodes } = settled({ nodes: ['c1', 'a1', 'b1'].map((name) => node(name)), values: { pools } });
    expect(nodes.find((one) => one.pool === 'c').status.message).toMatch(/pool a [^]*pool b /);
  });

  test('an empty pool passes on the wait for the pool before it', () => {
    expect(outcome({ values: values(), nodes: [node('t1'), node('k1')] }).k1).toBe('AwaitingPool');
    expect(outcome({ values: values(), nodes: [done, node('k1')] }).k1).toBe('Draining');
  });

  test.each([
    ['in the earlier pool, after its proof', [done], { releases: haltedIn('t'), proofs: proved }, 'Halted'],
    ['in an earlier pool whose nodes are gone', [], { releases: haltedIn('t') }, 'Halted'],
    [
      'and is rolled back',
      [],
      { releases: { [KEY]: release({ rollback: { to: '1.9.0', by: 'x', at: iso(NOW) } }) } },
      'AwaitingPool',
    ],
    ['in a pool that it does not follow', [], { releases: haltedIn('default') }, 'Draining'],
  ])('a pool of another variant, when the version has halted %s', (_name, nodes, state, expected) => {
    const fixture = { values: values(), nodes: [...nodes, node('k1', nvidia)], state };
    expect(outcome(fixture).k1).toBe(expected);
    expect(haltsInForce(aSnapshot(fixture)).length > 0).toBe(expected === 'Halted');
  });

  test('a version that is in doubt is not proved, even if no node waits for it', () => {
    const lastUpdate = { version: '1.10.0', from: '1.9.0', at: iso(NOW - HOUR), workloads: [] };
    const down = node('t2', { ...on('1.10.0'), ready: false, readyChangedAt: NOW - 1000, status: { lastUpdate } });
    const fixture = {
      values: { ...values('1h'), rollout: { maxFailures: 1 } },
      state: { ...since(HOUR), releases: { [KEY]: release() } },
    };
    const provedAt = (...nodes) => plan(aSnapshot({ ...fixture, nodes })).state.proofs?.[0].provedAt;
    expect([provedAt(done), provedAt(done, down)]).toEqual([iso(NOW), undefined]);
  });

  test('a version that is rolled back no longer shows as proved', () => {
    const shown = (releases) =>
      overview(aSnapshot({ values: values(), nodes: [], state: { proofs: proved, releases } })).pools[0].proved;
    expect([shown({}), shown({ [KEY]: release({ rollback: { to: '1.9.0', by: 'x', at: iso(NOW) } }) })]).toEqual([
      '1.10.0',
      null,
    ]);
  });

  test.each([
    ['a taint that it has left', { taints: ['maintenance'] }, undefined, false],
    ['a boot into the old version before it', {}, { reason: 'BootFallback', message: '', retry: 'backoff' }, true],
  ])('with a failed hook, whether the release halts for %s', (_name, fields, outcome, halts) => {
    const returnedAt = iso(NOW - HOUR);
    const before = { workloads: [], fitness: { resources: {}, taints: [] } };
    const failed = { ...hookFailed.attempt, returned: { at: returnedAt, bootId: 'boot-1' }, before };
    const { afterUncordon } = failed;
    const attempt = outcome
      ? anEndedAttempt(outcome.reason, { pool: 't', stage: 'AfterUncordon', afterUncordon })
      : failed;
    const doubts = [{ node: 't1', subject: 'taint maintenance', text: '', since: returnedAt }];
    const state = { grants: grant('t1'), releases: { [KEY]: release({ doubts }) } };
    const fixture = {
      values: { ...values(), rollout: { maxFailures: 1 } },
      state,
      nodes: [{ ...hookFailed, ...fields, attempt }, node('t2')],
    };
    expect(plan(aSnapshot(fixture)).halts.length > 0).toBe(halts);
  });

  test('a halt ends a soak, so that it starts over', () => {
    const state = { ...since(HOUR), releases: haltedIn('t') };
    expect(plan(aSnapshot({ values: values('2h'), nodes: [done], state })).state.proofs).toBeUndefined();
  });

  test.each([
    ['was proved', { proofs: proved }],
    ['was still soaking', since(2 * HOUR)],
  ])('a later pool takes a version that %s when a newer one came, by a lock', (_name, state) => {
    const available = ['1.11.0', '1.10.0', '1.9.0'];
    const nodes = [
      node('g1', { host: { available, chosen: '1.11.0', staged: undefined } }),
      node('t1', on('1.11.0', { available })),
    ];
    const [later] = settled({ values: values('1h'), nodes, state }).nodes;
    expect([later.target, later.settings.versionLock.value]).toEqual(['1.10.0', 'v1.10.0']);
  });

  test('a rollback waits for no earlier pool and no approval', () => {
    const releases = { [KEY]: release({ rollback: { to: '1.9.0', by: 'x', at: iso(NOW) } }) };
    const fixture = { values: { ...values(), rollout: { approval: 'required' } }, state: { releases } };
    const staged = on('1.10.0', { chosen: '1.9.0', staged: '1.9.0' });
    expect(outcome({ ...fixture, nodes: [node('g1', staged), node('t1', on('1.10.0'))] }).g1).toBe('Draining');
  });
});

describe('approval', () => {
  const values = { rollout: { maxConcurrent: 9, approval: 'required' }, pools: [pool('a'), pool('b')] };
  const nodes = [node('a1'), node('b1')];
  const approval = (fields) => ({ approvals: [{ version: '1.10.0', by: 'ops', at: iso(NOW), ...fields }] });

  test.each([
    ['none', {}, ''],
    ['one for every pool', approval(), 'a1 b1'],
    ['one for one pool', approval({ pool: 'b' }), 'b1'],
    ['one for another version', approval({ version: '1.9.5' }), ''],
  ])('with %s', (_name, state, admitted) => {
    expect(plan(aSnapshot({ nodes, values, state })).admitted.join(' ')).toBe(admitted);
  });

  test('a pinned version needs it too', () => {
    expect(outcome({ nodes, values: { ...values, updates: { version: '1.10.0' } } }).a1).toBe('AwaitingApproval');
  });

  test('it is asked for the version that is proved, and not for a newer one that is not', () => {
    const available = ['1.11.0', '1.10.0', '1.9.0'];
    const pools = [pool('t'), pool('g', { after: 't', rollout: { approval: 'required' } })];
    const state = { proofs: [{ pool: 't', version: '1.10.0', since: iso(NOW), provedAt: iso(NOW) }] };
    const fleet = [node('g1', { host: { available, chosen: '1.11.0' } }), node('t1', on('1.10.0', { available }))];
    expect(settled({ values: { pools }, nodes: fleet, state }).nodes[0].status.message).toContain(
      'gantry approve 1.10.0 --pool g',
    );
  });

  test('people are told once for each pool, even if its nodes wait for something else in between', () => {
    let state = {};
    const told = (fleet) => {
      const snapshot = aSnapshot({ nodes: fleet, values, state });
      const planned = plan(snapshot);
      const { notices, state: stored } = withEventsTold(snapshot, planned);
      state = stored;
      return notices.map(({ event, pool, version }) => `${event} ${pool} ${version}`);
    };
    expect(told([...nodes, node('a2')])).toEqual(['ApprovalNeeded a 1.10.0', 'ApprovalNeeded b 1.10.0']);
    expect([...told([node('a1', { ready: false })]), ...told(nodes)]).toEqual([]);
  });
});
