import { describe, expect, test } from '@jest/globals';
import { aGrant, anAttempt, anEndedAttempt, aPdb, aPod, aSnapshot, NO_NEEDS, NOW } from '../../lab/memory/fixtures.js';
import { plan } from '../fleet/plan.js';
import { DAY, HOUR, iso, MINUTE } from '../lib/time.js';
import { podsOn } from '../model/snapshot.js';
import { overview } from '../report/overview.js';
import { describeBlockers } from './blockers.js';
import { exitsIn } from './exits.js';
import { nextMove } from './next-move.js';
import { protection } from './pods.js';
import { fateOfDetached } from './surge.js';

const [APP, SET] = ['shop/Deployment/web', 'shop/ReplicaSet/web'];
const labels = { app: 'web', 'pod-template-hash': 'abc' };
const HAD_THREE = { [APP]: { serving: 3, since: iso(NOW) } };
const starting = { ready: false, readyChangedAt: NOW - MINUTE };
const noImage = { ready: false, phase: 'Pending', waiting: 'ImagePullBackOff' };
const needing = (needs) => ({ needs: { ...NO_NEEDS, ...needs } });
const pinned = needing({ nodes: [[{ matchLabels: { 'metadata.name': 'a' } }]] });
const detached = { labels: { app: 'web' }, detachedHash: 'abc' };

/** Nodes a, b and c, and the Deployment web. Each pod is a node's name, or that and its fields. */
function cluster({ on, replicas = on.length, strategy, nodes = {}, around, ...rest }) {
  const pods = on.map((pod, index) => {
    const [nodeName, fields] = [pod].flat();
    return aPod(`web-${index}`, { nodeName, labels, ...fields });
  });
  const controller = { replicas, maxUnavailable: 0, maxSurge: 1, minReadyMs: 0 };
  return aSnapshot({
    nodes: ['a', 'b', 'c'].map((name) => ({ name, labels: { host: name }, ...nodes[name] })),
    pods: [...pods, ...(rest.others ?? [])],
    around: {
      deployments: [{ ...controller, key: APP, ...strategy }],
      replicaSets: [{ ...controller, key: SET, deployment: APP }],
      ...around,
    },
    ...rest,
  });
}

/** What becomes of each serving pod of node a. */
function exits(fixture) {
  const snapshot = cluster(fixture);
  return exitsIn(snapshot)
    .of(snapshot.nodes.get('a'), podsOn(snapshot, 'a'))
    .map(({ blocker, goesDown, surges }) => blocker?.cause ?? goesDown ?? (surges ? 'surges' : 'leaves'));
}

const grantedAt = (name, ago) => [`uid-${name}`, aGrant(name, { grantedAt: iso(NOW - ago) })];
const draining = (ago, attempts = {}) => ({
  nodes: Object.fromEntries(Object.keys(ago).map((name) => [name, { attempt: anAttempt(attempts[name]) }])),
  state: { grants: Object.fromEntries(Object.entries(ago).map(([name, ms]) => grantedAt(name, ms))) },
});
const took = (serving, stranded = 0) => ({ apps: { [APP]: { serving, stranded } } });

test.each([
  [
    'replicas that share a volume for one node go together',
    {
      on: [
        ['a', { claims: ['data'] }],
        ['a', { claims: ['data'] }],
      ],
      around: { volumes: [{ name: 'pv', claim: 'shop/data', shared: false }] },
    },
    Array(2).fill(expect.stringContaining('share a volume')),
  ],
  [
    'placeholders are there to be lost',
    {
      on: [
        ['a', { placeholder: true }],
        ['a', { placeholder: true }],
      ],
    },
    [],
  ],
  ['two replicas leave one after the other', { on: ['a', 'a'] }, ['leaves', 'short']],
  ['the second waits for the first replacement', { on: ['a', ['b', starting]] }, ['short']],
  [
    'and for its minReadySeconds',
    { on: ['a', ['b', { readyChangedAt: NOW - 1000 }]], strategy: { minReadyMs: MINUTE } },
    ['short'],
  ],
  [
    'as many go as its rollout allows',
    { on: ['a', 'a', 'a', 'b'], strategy: { maxUnavailable: 2 } },
    ['leaves', 'leaves', 'short'],
  ],
  ['but never all', { on: ['a', 'a'], strategy: { maxUnavailable: 2 } }, ['leaves', 'short']],
  ['a PDB decides on all but the last', { on: ['a', 'a', 'a'], pdbs: [aPdb('web')] }, ['leaves', 'leaves', 'short']],
  [
    'without keepAvailable all go',
    { on: ['a', 'a'], values: { drain: { keepAvailable: false } } },
    ['leaves', 'leaves'],
  ],
  ['a pod that has long been down is no loss', { on: ['a', 'b', ['c', noImage]] }, ['leaves']],
  [
    'unless Gantry took its predecessor',
    { on: ['a', 'b', ['c', noImage]], state: { leftShort: HAD_THREE } },
    ['short'],
  ],
  ['or no replacement was ever made', { on: ['a', 'b'], replicas: 3, state: { leftShort: HAD_THREE } }, ['short']],
  ['a scale-down settles that debt', { on: ['a', 'b'], state: { leftShort: HAD_THREE } }, ['leaves']],
  ['of two drains the earlier goes first', { on: ['a', 'b', 'c'], ...draining({ a: 2, b: 1 }) }, ['leaves']],
  ['and the later leaves it the allowance', { on: ['a', 'b', 'c'], ...draining({ a: 1, b: 2 }) }, ['short']],
  [
    'but not to one that waits for hours',
    { on: ['a', 'b', 'c'], ...draining({ a: 1, b: 2 }, { b: { stage: 'AwaitingPods' } }) },
    ['leaves'],
  ],
  ['pods that are tied to the node go together', { on: [['a', pinned], ['a', pinned], 'b'] }, ['leaves', 'leaves']],
  [
    'also once the first has gone',
    { on: [['a', pinned], 'b'], replicas: 3, ...draining({ a: 1 }, { a: took(3, 2) }) },
    ['leaves'],
  ],
  [
    'but not while the app is short',
    {
      on: [
        ['a', pinned],
        ['a', pinned],
        ['b', starting],
      ],
    },
    ['short', 'short'],
  ],
  [
    'an even spread over nodes ties them too',
    { on: [['a', needing({ spreadsOver: ['host'] })], ['a', needing({ spreadsOver: ['host'] })], 'b'] },
    ['leaves', 'leaves'],
  ],
  [
    'an annotation waives it all',
    {
      on: [
        ['a', { mayGoDown: true }],
        ['a', { mayGoDown: true }],
      ],
    },
    [],
  ],
])('%s', (_name, fixture, expected) => {
  expect(exits(fixture)).toEqual(expected);
});

const service = (fields) => ({ name: 'web', namespace: 'shop', selector: { app: 'web' }, ...fields });
const claiming = (volume) => ({
  on: [['a', { claims: ['data'] }]],
  around: { volumes: [{ name: 'pv', claim: 'shop/data', ...volume }] },
});
const ofOne = (fields) => ({
  on: ['a'],
  pdbs: [aPdb('web', { allowed: 0, healthy: 1, required: 1, expected: 1, ...fields })],
});
const webhook = (vital) => ({
  services: [service()],
  validatingWebhooks: [{ name: 'hooks', webhooks: [{ name: 'judge', service: 'shop/web', vital }] }],
});
const apart = needing({ awayFrom: [{ selector: { matchLabels: { app: 'web' } }, topologyKey: 'zone' }] });
const oneZone = { labels: { zone: 'z' } };
const tainted = { allTaints: [{ key: 'gpu', effect: 'NoSchedule' }] };
const small = { allocatable: { pods: 110, memory: 1 } };

test.each([
  ['by default', { on: ['a'] }, /surges/],
  ['under minAvailable: 1', ofOne({ minAvailable: 1 }), /surges/],
  ['under maxUnavailable: 0', ofOne({ maxUnavailable: 0 }), /PDB allows no eviction/],
  ['under maxUnavailable: 0%', ofOne({ maxUnavailable: '0%' }), /PDB allows no eviction/],
  ['under minAvailable: 100%', ofOne({ minAvailable: '100%' }), /PDB allows no eviction/],
  ['with Recreate', { on: ['a'], strategy: { maxSurge: 0 } }, /strategy/],
  ['with surge off', { on: ['a'], values: { drain: { surge: false } } }, /drain.surge/],
  ['with a volume for one node', claiming({ shared: false }), /its volume/],
  ['with a shared volume', claiming({ shared: true }), /surges/],
  ['with a local volume', claiming({ nodes: [{ matchLabels: { host: 'a' } }] }), /no other node/],
  [
    'whose Service selects on the hash',
    { on: ['a'], around: { services: [service({ selector: labels })] } },
    /selects on/,
  ],
  ['beside a standby', { on: ['a', ['b', { ready: false }]] }, /standby/],
  [
    'whose replacement has just become a second standby',
    {
      on: [
        ['a', detached],
        ['b', { ready: false }],
        ['c', starting],
      ],
      replicas: 2,
      ...draining({ a: 1 }, { a: took(1) }),
    },
    /unreplaced/,
  ],
  [
    'whose replacement stays one',
    {
      on: [
        ['a', detached],
        ['b', { ready: false }],
        ['c', { ready: false }],
      ],
      replicas: 2,
    },
    /surges/,
  ],
  [
    'that must run beside a pod here',
    {
      on: [['a', needing({ beside: [{ selector: { matchLabels: { app: 'db' } }, topologyKey: 'host' }] })]],
      others: [aPod('db', { nodeName: 'a', nodeBound: true, labels: { app: 'db' } })],
    },
    /no other node/,
  ],
  ['beside replicas that cannot start', { on: ['a', ['b', noImage]] }, /surges/],
  ['of a StatefulSet', { on: [['a', { workload: 'shop/StatefulSet/db' }]] }, /only a Deployment/],
  ['that keeps its zone to itself', { on: [['a', apart]], nodes: { a: oneZone, b: oneZone, c: oneZone } }, /beside it/],
  ['that tolerates no other node', { on: ['a'], nodes: { b: tainted, c: tainted } }, /no other node/],
  [
    'that tolerates them',
    { on: [['a', needing({ tolerations: [{ operator: 'Exists' }] })]], nodes: { b: tainted, c: tainted } },
    /surges/,
  ],
  [
    'that is too large for the others',
    { on: [['a', needing({ requests: { memory: 2 } })]], nodes: { b: small, c: small } },
    /no other node/,
  ],
  [
    'that is detached, until its replacement serves',
    {
      on: [
        ['a', detached],
        ['b', starting],
      ],
      replicas: 1,
    },
    /unreplaced/,
  ],
  ['that is detached and replaced', { on: [['a', detached], 'b'], replicas: 1 }, /surges/],
  ['of a vital webhook', { on: ['a'], around: webhook(true) }, /surges/],
  ['of a vital webhook that is tied to its node', { on: [['a', pinned]], around: webhook(true) }, /lastWebhook/],
  ['of another webhook that is', { on: [['a', pinned]], around: webhook(false) }, /no other node/],
])('the only serving pod %s', (_name, fixture, expected) => {
  expect(exits(fixture)).toEqual([expect.stringMatching(expected)]);
});

test.each([
  ['on one node go one after the other', 'a', {}, [/Deployment/, /short/]],
  ['wait for one that is starting', 'b', starting, [/short/]],
  ['go while another serves', 'b', {}, [/Deployment/]],
])('members of one Service with a StatefulSet each %s', (_name, nodeName, fields, expected) => {
  const keys = ['shop/StatefulSet/x', 'shop/StatefulSet/y'];
  const statefulSets = keys.map((key) => ({ key, replicas: 1, namespace: 'shop', podLabels: labels }));
  const on = [
    ['a', { workload: keys[0] }],
    [nodeName, { workload: keys[1], ...fields }],
  ];
  expect(exits({ on, around: { statefulSets, services: [service()] } })).toEqual(
    expected.map((one) => expect.stringMatching(one)),
  );
});

test('a workload that is short is named with its cause and its cure', () => {
  const snapshot = cluster({ on: ['a', 'b', ['c', noImage]], state: { leftShort: HAD_THREE } });
  const [{ blocker }] = exitsIn(snapshot).of(snapshot.nodes.get('a'), podsOn(snapshot, 'a'));
  expect(describeBlockers([blocker])).toBe(
    'shop/web-0: Deployment shop/web has no Ready pod to spare: it has 2 of 3, and shop/web-2 waits with ImagePullBackOff.\n' +
      'Next: get its pods running, or annotate the pods gantry.bottlerocket.aws/may-go-down=true; see kubectl -n shop get pods',
  );
});

test('what an attempt leaves short stays on record until it recovers', () => {
  const after = (on, state) => plan(cluster({ on, ...state })).state.leftShort;
  const finished = { nodes: { a: { attempt: anEndedAttempt(undefined, took(3)) } }, state: draining({ a: 1 }).state };
  const leftShort = after(['b', 'c', ['c', noImage]], finished);
  expect(leftShort).toEqual(HAD_THREE);
  expect(overview(cluster({ on: [], state: { leftShort } })).warnings).toEqual([
    expect.stringContaining('Deployment shop/web'),
  ]);
  expect(after(['b', 'c', ['c', noImage]], { state: { leftShort }, now: NOW + 30 * DAY })).toEqual(leftShort);
  expect(after(['a', 'b', 'c'], { state: { leftShort } })).toBeUndefined();
});

test('a workload whose controller cannot be asked counts as scaled down after a day, but not to its last pod', () => {
  const after = (on, now) =>
    plan(cluster({ on, now, around: { deployments: [] }, state: { leftShort: HAD_THREE } })).state.leftShort;
  expect([after(['a', 'b'], NOW + HOUR), after(['a', 'b'], NOW + 2 * DAY), after(['a'], NOW + 2 * DAY)]).toEqual([
    HAD_THREE,
    undefined,
    HAD_THREE,
  ]);
});

const reasons = (fixture) =>
  plan(cluster({ on: [], ...fixture }))
    .nodes.map(({ status }) => status.reason ?? status.phase)
    .join(' ');

describe('pods that stay through the reboot', () => {
  const members = (fields = {}) =>
    ['a', 'b', 'c'].map((name) =>
      aPod(name, { nodeName: name, nodeBound: true, labels: { app: 'store' }, ...fields[name] }),
    );
  const quorum = (spec) => [aPdb('store', { allowed: 0, required: 0, expected: 0, syncError: 'no scale', ...spec })];
  test.each([
    ['let a whole quorum lose one', { others: members(), pdbs: quorum({ minAvailable: 2 }) }, 'Draining Queued Queued'],
    [
      'hold back one that is one short',
      { others: members({ c: { ready: false } }), pdbs: quorum({ maxUnavailable: 1 }) },
      'DrainBlocked DrainBlocked Draining',
    ],
    [
      'count a member on a node with a slot as down',
      {
        others: members(),
        pdbs: quorum({ minAvailable: '60%' }),
        ...draining({ a: 1 }),
        values: { rollout: { maxConcurrent: 3 } },
      },
      'Draining Queued Queued',
    ],
  ])('%s', (_name, fixture, expected) => {
    expect(reasons(fixture)).toBe(expected);
  });
});

describe('room', () => {
  const big = needing({ requests: { memory: 3 } });
  const current = { host: { version: '1.10.0', chosen: undefined } };
  const sized = (a = {}, memory = 4) => ({
    a: { allocatable: { pods: 110, memory: 4 }, ...a },
    b: { allocatable: { pods: 110, memory }, ...current },
    c: { allocatable: { pods: 110, memory: 4 }, ...current },
  });
  const full = {
    on: [
      ['a', big],
      ['b', big],
      ['c', big],
    ],
    nodes: sized(),
  };
  const waited = (status) => ({ ...full, nodes: sized({ status }) });
  const port = needing({ requests: { 'host port 80/TCP': 1 } });
  test.each([
    ['a full cluster', full, 'NoRoom'],
    ['room on one node', { ...full, nodes: sized({}, 6) }, 'Draining'],
    [
      'room for only one of two',
      {
        on: [
          ['a', big],
          ['a', big],
          ['b', big],
          ['c', big],
        ],
        nodes: sized({}, 6),
      },
      'NoRoom',
    ],
    [
      'room behind a placeholder',
      {
        ...full,
        on: [
          ['a', big],
          ['b', { ...big, placeholder: true }],
          ['c', big],
        ],
      },
      'Draining',
    ],
    [
      'a host port that is taken',
      {
        ...full,
        on: [
          ['a', port],
          ['b', port],
          ['c', port],
        ],
      },
      'NoRoom',
    ],
    ['no wait', { ...full, values: { drain: { roomWait: '0s' } } }, 'Draining'],
    ['a wait under way', waited({ noRoomSince: iso(NOW - 59 * MINUTE) }), 'NoRoom'],
    ['a wait that is over', waited({ noRoomSince: iso(NOW - HOUR) }), 'Draining'],
    ['a retry', waited({ noRoomSince: iso(NOW - MINUTE), retriedAt: iso(NOW) }), 'Draining'],
  ])('with %s', (_name, fixture, expected) => {
    expect(reasons(fixture)).toBe(`${expected} UpToDate UpToDate`);
  });
});

describe('load balancers', () => {
  const back = (ago, fields) => ({
    host: { version: '1.10.0', chosen: undefined },
    past: [anEndedAttempt(undefined, { leftBalancers: true, uncordonedAt: iso(NOW - ago) })],
    ...fields,
  });
  const balancer = (balances = {}) => ({ services: [service({ balances })] });
  const edge = { labels: { role: 'edge' } };
  test.each([
    ['wait for the last node to come back', { a: back(59_000) }, {}, 'UpToDate Queued Queued'],
    ['and then go on', { a: back(MINUTE) }, {}, 'UpToDate Draining Queued'],
    [
      "give a balancer's only other target longer",
      { a: back(MINUTE, edge), b: edge },
      edge.labels,
      'UpToDate Queued Draining',
    ],
    ['but not for ever', { a: back(3 * MINUTE, edge), b: edge }, edge.labels, 'UpToDate Draining Queued'],
    [
      'keep the last target that is up',
      { a: { ...edge, ready: false }, b: edge, c: back(HOUR) },
      edge.labels,
      'NodeNotReady LastInLoadBalancer UpToDate',
    ],
    ['let the only target go', { a: edge }, edge.labels, 'Draining Queued Queued'],
  ])('%s', (_name, nodes, targets, expected) => {
    expect(reasons({ nodes, around: balancer(targets) })).toBe(expected);
  });
});

test('a node with a pod that has to go down says so, goes last, and repels other such pods', () => {
  const database = (name) => aPod(name, { nodeName: name, workload: `shop/StatefulSet/${name}` });
  const { admitted, nodes, retaint } = plan(cluster({ on: [], others: [database('a'), database('b')] }));
  expect([admitted, retaint.map(({ name }) => name)]).toEqual([['c'], ['a', 'b']]);
  expect(nodes[0].status.message).toContain('StatefulSet shop/a will have no Ready pod for a while: only a Deployment');
});

test('such a node does not go beside the first, since its pod would land on an old node', () => {
  const others = ['a', 'b'].map((name) => aPod(name, { nodeName: name, workload: `shop/StatefulSet/${name}` }));
  expect(reasons({ others, values: { rollout: { maxConcurrent: 2 } } })).toBe('Queued Queued Draining');
});

describe('the next move', () => {
  function move(fixture, fields) {
    const snapshot = cluster({ on: [], ...fixture, ...draining({ a: 1 }, { a: fields }) });
    const node = snapshot.nodes.get('a');
    const pods = podsOn(snapshot, 'a').filter(({ nodeBound }) => !nodeBound);
    const next = nextMove({ snapshot, node, attempt: node.attempt, pods, refused: [], answerMs: MINUTE });
    if (next.to !== 'change')
      return next.to === 'evict'
        ? { evict: next.pods.map(({ name }) => name), detach: next.detach?.length ?? 0 }
        : next.to;
    const { stage, deadline } = next.transition({ node, attempt: node.attempt }).status;
    return `${stage.is} for ${(Date.parse(deadline) - NOW) / MINUTE}m`;
  }
  const other = (name, fields) =>
    aPod(name, { nodeName: 'a', workload: `shop/StatefulSet/${name}`, labels: {}, ...fields });
  const stopping = (graceMs) => ({ others: [other('worker', { graceMs, deletionAt: NOW + graceMs })] });
  const soon = { deadline: iso(NOW + 1000) };
  test.each([
    ['detaches a single replica', { on: ['a'] }, {}, { evict: [], detach: 1 }],
    ['keeps what goes down for last', { on: ['a', 'b'], others: [other('db')] }, {}, { evict: ['web-0'], detach: 0 }],
    [
      'moves a webhook after the rest',
      { on: ['a', 'b'], around: webhook(false), others: [other('job', { longRunning: false })] },
      {},
      { evict: ['job'], detach: 0 },
    ],
    ['allows for a long grace period', stopping(90 * MINUTE), {}, 'Stopping for 91m'],
    ['and for a short one at the very end', stopping(MINUTE), soon, 'Stopping for 2m'],
    [
      'but not while other pods are left',
      { ...stopping(MINUTE), on: ['a', 'b'] },
      soon,
      { evict: ['web-0', 'worker'], detach: 0 },
    ],
    ['takes the rest of it back once the pod has stopped', {}, { stage: 'Stopping' }, 'Evicting for 30m'],
    ['waits for the load balancers', {}, { ...soon, rebootFrom: iso(NOW + MINUTE) }, 'LeavingBalancers for 2m'],
    ['and then finishes', {}, { stage: 'LeavingBalancers', rebootFrom: iso(NOW) }, 'finish'],
  ])('%s', (_name, fixture, attempt, expected) => {
    expect(move(fixture, attempt)).toEqual(expected);
  });
});

const set = (key, replicas) => ({ key, replicas, deployment: APP });

test.each([
  ['while its node drains', draining({ a: 1 }), 'keep'],
  ['once the attempt has an outcome', draining({ a: 1 }, { a: { outcome: { reason: 'Aborted' } } }), 'reattach'],
  ['without an attempt', {}, 'reattach'],
  [
    'in a rollout',
    { ...draining({ a: 1 }), around: { replicaSets: [set(SET, 1), set(`${SET}-next`, 1)] } },
    'reattach',
  ],
  ['after a scale-down', { ...draining({ a: 1 }), around: { replicaSets: [set(SET, 0)] } }, 'reattach'],
  ['without its ReplicaSet', { ...draining({ a: 1 }), around: { replicaSets: [] } }, 'evict'],
])('a detached pod %s', (_name, fixture, expected) => {
  const snapshot = cluster({ on: [['a', detached]], ...fixture });
  expect(fateOfDetached(snapshot, snapshot.pods.all()[0], snapshot.nodes.get('a'))).toBe(expected);
});

const ofJob = { workload: 'shop/Job/train', longRunning: false, ofJob: { indexFailures: 0 } };
const job = (retries, retriesPerIndex = Infinity) => ({ jobs: [{ key: 'shop/Job/train', retries, retriesPerIndex }] });

test("two drains do not share a Job's last retry", () => {
  const snapshot = cluster({
    on: [
      ['a', ofJob],
      ['b', ofJob],
    ],
    around: job(1),
    ...draining({ a: 2, b: 1 }),
  });
  const { drain } = snapshot.policyFor({ labels: {} });
  expect(snapshot.pods.all().map((pod) => protection(snapshot, pod, drain))).toEqual([undefined, 'noRetry']);
});

test.each([
  ['a bare pod', [{ workload: undefined }], {}, 'noController'],
  ['a bare pod that is safe to evict', [{ workload: undefined, safeToEvict: true }], {}, undefined],
  ["a Job's last try", [ofJob], job(0), 'noRetry'],
  ['a Job with a retry', [ofJob], job(1), undefined],
  ['a Job with one retry for two pods', [ofJob, ofJob], job(1), 'noRetry'],
  ["an index's last try", [{ ...ofJob, ofJob: { indexFailures: 1 } }], job(9, 1), 'noRetry'],
  ['a Job that is not known', [ofJob], {}, 'noRetry'],
  ["a Job's pod that has long failed to start", [{ ...ofJob, phase: 'Pending' }], job(0), undefined],
  ['a runner that is not safe to evict', [{ longRunning: false, safeToEvict: false }], {}, 'notSafeToEvict'],
  ['a server that says the same', [{ safeToEvict: false }], {}, undefined],
])('the protection of %s', (_name, pods, around, expected) => {
  const snapshot = cluster({ on: pods.map((fields) => ['a', fields]), around });
  const { drain } = snapshot.policyFor({ labels: {} });
  const [pod] = snapshot.pods.all();
  expect(protection(snapshot, pod, drain)).toBe(expected);
  expect(protection(snapshot, { ...pod, mayGoDown: true }, drain)).toBeUndefined();
});
