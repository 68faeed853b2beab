import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW, grantsFor, anEndedAttempt, anAttempt } from '../../lab/memory/fixtures.js';
import { withoutCordon } from '../attempt/marks.js';
import { endWithoutNode } from '../attempt/transitions.js';
import { DAY, HOUR, iso, MINUTE, SECOND } from '../lib/time.js';
import { takeRecord } from './baseline.js';
import { liftHalts, withHaltLifted } from './halts.js';
import { plan } from '../fleet/plan.js';

const KEY = 'aws-k8s-1.34/1.10.0';
const WEB = 'shop/ReplicaSet/web';
const longAgo = iso(NOW - HOUR);
const ARM = { labels: { 'kubernetes.io/arch': 'arm64' } };
const SPOT = { labels: { 'karpenter.sh/capacity-type': 'spot' } };

const updated = (name, update = {}, fields = {}) => ({
  name,
  host: { version: '1.10.0', chosen: undefined, staged: undefined },
  status: { lastUpdate: { version: '1.10.0', from: '1.9.0', at: longAgo, bootId: 'boot-1', workloads: [], ...update } },
  ...fields,
});
const on = (nodeName, fields) => aPod(`web-on-${nodeName}`, { nodeName, revision: 'r1', ...fields });
const crashed = (count, lastExitAt, ready = false) => ({
  ready,
  readyChangedAt: lastExitAt,
  restarts: [{ count, state: ready ? 'other' : 'backoff', lastExitAt, lastRunMs: SECOND }],
});
/** It has crashed ever since its node came back. */
const crashing = (now) => crashed(21, now - SECOND);
const soaked = { updated: 1, soakFrom: longAgo };
const x86 = (canary) => ({ canaries: { amd64: canary } });
const proven = x86({ ...soaked, provenAt: longAgo });
const passed = { ...x86({ ...soaked, passedAt: longAgo }), tried: 10 };
const unstarted = x86({ updated: 0 });
const failed = (node, reason) => ({ node, pool: 'default', reason });
const down = (since) => updated('new', {}, { ready: false, readyChangedAt: since });
const OLD_NODES = [{ name: 'old-1' }, { name: 'old-2' }, { name: 'old-3' }];

function judge({ nodes = [updated('new')], old = OLD_NODES, pods = [], deleted, release, canary, state, now = NOW }) {
  const releases = { ...state?.releases, [KEY]: { firstSeenAt: longAgo, ...x86(soaked), ...release } };
  const snapshot = aSnapshot({
    nodes: [...nodes, ...old],
    deleted,
    pods: typeof pods === 'function' ? pods(now) : pods,
    state: { ...state, releases },
    values: { rollout: { maxConcurrent: 3, canary: canary ?? { nodes: 1, soak: '10m' } } },
    now,
  });
  const planned = plan(snapshot);
  return {
    ...planned,
    snapshot,
    names: planned.admitted,
    admitted: planned.admitted.length,
    release: planned.state.releases[KEY],
  };
}

/** Looks now, and again after verify.timeout, with the same trouble still there. */
const judgeTwice = (fixture) => {
  const first = judge(fixture);
  return first.release.halt
    ? first
    : judge({ ...fixture, state: { ...fixture.state, grants: {} }, release: first.release, now: NOW + 11 * MINUTE });
};

test.each([
  ['the first node goes alone', { nodes: [], release: unstarted }, 1],
  ['two canaries go together', { nodes: [], release: unstarted, canary: { nodes: 2 } }, 2],
  ['each architecture sends its own', { nodes: [{ name: 'arm', ...ARM }], release: unstarted }, 2],
  [
    'one architecture does not vouch for another',
    { old: ['a', 'b'].map((name) => ({ name, ...ARM })), release: passed },
    1,
  ],
  ['nothing goes during the soak', { release: x86({ updated: 1, soakFrom: iso(NOW - MINUTE) }) }, 0],
  ['a canary that ran no workload lets one more go', {}, 1],
  ['DaemonSet pods prove nothing', { pods: [on('new', { nodeBound: true })] }, 1],
  ['the soak counts from the first workload', { pods: [on('new')] }, 0],
  ['after that the rest go', { pods: [on('new')], release: proven }, 3],
  [
    'but not while a pod there is still starting',
    { pods: [on('new', { ready: false, createdAt: NOW }), on('old-1')], release: proven },
    0,
  ],
  [
    'or is Ready between crashes',
    {
      pods: [on('new', { ...crashed(1, NOW - 10 * SECOND, true), createdAt: NOW - MINUTE }), on('old-1')],
      release: proven,
    },
    0,
  ],
  [
    'or has just come out of a long backoff',
    {
      pods: [on('new', { ...crashed(21, NOW - 6 * MINUTE, true), readyChangedAt: NOW }), on('old-1')],
      release: proven,
    },
    0,
  ],
  [
    'a restart by the reboot is no crash',
    { pods: [on('new', crashed(1, NOW - 2 * HOUR, true)), on('old-1')], release: proven },
    3,
  ],
  ['nor while the canary is down', { nodes: [down(NOW - MINUTE)], release: proven }, 0],
  [
    'a reboot that nobody ordered starts the soak again',
    { nodes: [updated('new', { bootId: 'boot-0' })], pods: [on('new')], release: proven },
    0,
  ],
  ['a canary that is deleted during its soak is replaced', { nodes: [], release: proven }, 1],
  ['no canary, no waiting', { nodes: [], release: unstarted, canary: { nodes: 0 } }, 3],
])('%s', (_name, fixture, admitted) => {
  expect(judge(fixture)).toMatchObject({ admitted, release: expect.not.objectContaining({ halt: expect.anything() }) });
});

const HALTED = { firstSeenAt: longAgo, halt: { at: longAgo, evidence: 'x', workloads: [WEB] } };
const afterHalt = { releases: { 'aws-k8s-1.34/1.9.5': HALTED } };
const onHalted = (name) => ({ name, host: { version: '1.9.5' } });
const chosen = { name: 'zebra', labels: { 'gantry.bottlerocket.aws/canary': 'true' } };

test.each([
  ['a label chooses the canary', { nodes: [chosen] }, ['zebra']],
  ['a node on a halted release goes before that', { nodes: [chosen, onHalted('yak')], state: afterHalt }, ['yak']],
  ['a node that will last goes before a spot node', { nodes: [{ name: 'a', ...SPOT }] }, ['old-1']],
  [
    'the others wait for the chosen node to see the release',
    {
      nodes: [{ ...chosen, host: { available: ['1.9.0'], chosen: undefined } }],
      release: { ...unstarted, firstSeenAt: iso(NOW) },
    },
    [],
  ],
  ['but not for long', { nodes: [{ ...chosen, host: { available: ['1.9.0'], chosen: undefined } }] }, ['old-1']],
])('%s', (_name, fixture, names) => {
  expect(judge({ release: unstarted, ...fixture }).names).toEqual(names);
});

const MARKED = { annotations: { 'gantry.bottlerocket.aws/canary-marks': 'karpenter.sh/do-not-disrupt' } };

test.each([
  ['while it soaks', x86({ updated: 1, soakFrom: iso(NOW) }), true],
  ['while it waits for a workload', x86(soaked), true],
  ['once it has passed', passed, false],
  ['once the release is halted', HALTED, false],
])('whether a canary is protected from autoscalers %s', (_name, release, kept) => {
  expect(judge({ nodes: [updated('new', {}, MARKED)], release }).unprotect).toHaveLength(kept ? 0 : 1);
});

const recorded = (fields) => [
  updated('new', { workloads: [{ key: WEB, revision: 'r1', ready: 1, daemon: false, broken: false, ...fields }] }),
];
const fit = (fields, update) => [
  updated(
    'new',
    { fitness: { resources: { 'nvidia.com/gpu': 4 }, taints: ['gpu'] }, ...update },
    { resources: { 'nvidia.com/gpu': 4 }, ...fields },
  ),
];
const holding = { grants: grantsFor('x') };
const finished = (reason, fields, rebooted = true) => ({
  nodes: [{ name: 'x', attempt: anEndedAttempt(reason, rebooted ? {} : { orderedAt: undefined }), ...fields }],
  state: holding,
});
const vanished = (fields) => {
  const attempt = anAttempt({ stage: 'Rebooting', orderedAt: longAgo, ...fields });
  return { deleted: { x: { ...attempt, ...endWithoutNode(attempt, NOW, NOW).status } }, state: holding };
};
const lost = { stage: 'Rebooting', orderedAt: longAgo, lostAt: iso(NOW), events: [{ type: 'Lost', at: iso(NOW) }] };
const beside = (fields, control) => (now) => [on('new', { ...crashing(now), ...fields }), on('old-1', control?.(now))];
const alone = (now) => [on('new', crashing(now))];
const two = (update) => ({
  release: passed,
  nodes: [updated('new', update), updated('new-2', update)],
  pods: (now) => [...beside()(now), on('new-2', crashing(now))],
});
const outage = (since) => ({ node: 'new', subject: 'outage of new', text: '', since: iso(since) });
const rejected = { phase: 'Failed', ready: false, rejected: 'UnexpectedAdmissionError', createdAt: NOW - MINUTE };
const ownPod = {
  namespace: 'gantry',
  labels: { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': 'worker' },
};

test.each([
  ['a workload crashes there and is healthy on old nodes', { pods: beside() }],
  ['it never becomes Ready there', { pods: [on('new', { ready: false }), on('old-1')] }],
  ['it runs only there, and was healthy before', { nodes: recorded(), pods: alone }],
  [
    'it also crashes on a halted release',
    {
      nodes: [...recorded(), onHalted('yak')],
      state: afterHalt,
      pods: (now) => [...alone(now), on('yak', crashing(now))],
    },
  ],
  ['the canary has lost GPUs', { nodes: fit({ resources: { 'nvidia.com/gpu': 3 } }) }],
  ['it has a new taint', { nodes: fit({ taints: ['gpu', 'cni-not-ready'] }) }],
  ['its kubelet rejects pods', { pods: [on('new', rejected)] }],
  [
    'it does so beside a rejection that is over',
    {
      pods: [
        aPod('a', { ...rejected, nodeName: 'new', workload: 'shop/ReplicaSet/a', createdAt: NOW - 30 * MINUTE }),
        on('new', rejected),
      ],
    },
  ],
  [
    'it reboots a second time',
    {
      nodes: fit({}, { bootId: 'boot-0' }),
      release: { reboots: { 'uid-new': { bootId: 'boot-9', count: 1, at: longAgo } } },
    },
  ],
  [
    'it keeps going down',
    { nodes: [updated('new', {}, { readyChangedAt: NOW - MINUTE })], release: { doubts: [outage(NOW - 40 * MINUTE)] } },
  ],
  [
    'it dies, and an autoscaler then starts to replace it',
    { nodes: [{ ...down(NOW - 20 * MINUTE), leaving: 'karpenter' }], release: { doubts: [outage(NOW - 20 * MINUTE)] } },
  ],
  [
    'its new taint is shared only with nodes on a halted release',
    {
      nodes: [...fit({ taints: ['cni'] }), ...['a', 'b'].map((name) => ({ ...onHalted(name), taints: ['cni'] }))],
      old: [{ name: 'old-1' }],
      state: afterHalt,
    },
  ],
  [
    'a workload crashes there every six minutes',
    {
      pods: (now) => [
        on('new', {
          readyChangedAt: now - 5.5 * MINUTE,
          restarts: [{ count: 8, state: 'other', lastExitAt: now - 5.5 * MINUTE, lastRunMs: 6 * MINUTE }],
        }),
        on('old-1'),
      ],
    },
  ],
  ['it dies during its soak', { nodes: [down(NOW - 20 * MINUTE)], release: proven }],
  ['a second canary vanishes', { nodes: [], release: { ...x86({ ...soaked, gone: 1 }), atRisk: { new: 'amd64' } } }],
  ['two nodes fail after the canary', two()],
  ['the canary falls back', finished('BootFallback')],
  ["the canary's agent stays silent", finished('AgentLost', { bootId: 'boot-2' })],
  ['a dead canary is released by force', finished('Aborted', { ready: false })],
  [
    'the canary is lost',
    {
      nodes: [{ name: 'x', ready: false, attempt: anAttempt(lost) }],
      state: holding,
    },
  ],
  [
    'a lost node was deleted, and another fails',
    { ...finished('BootFallback'), release: { ...passed, failures: [failed('gone', 'NodeLost')] } },
  ],
  ['a second node vanishes while rebooting', { ...vanished(), release: { vanishedInARow: ['w'] } }],
])('a release halts when %s', (_name, fixture) => {
  expect(judgeTwice(fixture)).toMatchObject({ admitted: 0, release: { halt: { evidence: expect.any(String) } } });
});

test.each([
  [
    'a second spot node in a row is deleted while it reboots',
    { ...vanished({ spot: true }), release: { vanishedInARow: ['w'], ...x86({ updated: 0, gone: 1 }) } },
  ],
  ['the workload was broken before', { nodes: recorded({ broken: true }), pods: beside() }],
  ['it breaks everywhere', { nodes: recorded(), pods: beside({}, crashing) }],
  [
    'it is flaky on old nodes, and Ready just now',
    { nodes: recorded(), pods: beside({}, (now) => crashed(90, now - 20 * SECOND, true)) },
  ],
  ['it is new, and nothing says that it ever worked', { pods: alone }],
  ['only its new revision fails', { nodes: recorded(), pods: beside({ revision: 'r2' }) }],
  ['it is a Job', { pods: beside({ longRunning: false }) }],
  ["it is Gantry's own", { pods: beside(ownPod) }],
  [
    'a DaemonSet pod with many earlier restarts exits once',
    {
      nodes: recorded({ daemon: true, restarts: 7 }),
      pods: [on('new', { ...crashed(9, NOW - SECOND, true), nodeBound: true }), on('old-1')],
    },
  ],
  ['pods break weeks after the update', two({ at: iso(NOW - 21 * DAY) })],
  ['one node fails after the canary', { release: passed, pods: beside() }],
  [
    'two do, of a hundred',
    { release: { ...passed, tried: 100, failures: [failed('a', 'BootFallback'), failed('b', 'AgentLost')] } },
  ],
  ['the canary keeps its old taint', { nodes: fit({ taints: ['gpu'] }) }],
  [
    'old nodes go down with it',
    { nodes: [down(NOW - 20 * MINUTE), { name: 'yak', ready: false, readyChangedAt: NOW - 20 * MINUTE }] },
  ],
  [
    'every node is tainted, hours after the rollout',
    { nodes: fit({ taints: ['new'] }, { at: iso(NOW - 10 * HOUR) }), old: [] },
  ],
  [
    'a tolerated failure is deleted while another architecture has its canary',
    {
      nodes: [],
      release: {
        tried: 10,
        canaries: { ...passed.canaries, arm64: { updated: 0 } },
        failures: [failed('gone', 'NodeLost')],
      },
    },
  ],
  ['a person taints it', { nodes: fit({ taints: ['debug'], taintedByHand: true }) }],
  ['it reboots once', { nodes: fit({}, { bootId: 'boot-0' }) }],
  [
    'the replacement of a pod that was rejected long ago is gone',
    { pods: [on('new', { ...rejected, createdAt: NOW - 30 * MINUTE })] },
  ],
  ['one rejected pod has been replaced', { pods: [on('new', rejected), on('old-1', { createdAt: NOW })] }],
  [
    'an autoscaler takes the canary away',
    { nodes: [{ ...down(NOW - 20 * MINUTE), leaving: 'Karpenter' }], release: proven },
  ],
  ["the canary's drain is blocked", finished('DrainBlocked', {}, false)],
  ['one node vanishes while rebooting', vanished()],
  ['a second is deleted before its reboot', { state: holding, release: { vanishedInARow: ['w'] } }],
])('a release does not halt when %s', (_name, fixture) => {
  expect(judgeTwice(fixture).release.halt).toBeUndefined();
});

test('trouble that has not lasted yet halts nothing, and starts nothing', () => {
  expect(judge({ pods: beside(), release: proven })).toMatchObject({
    admitted: 0,
    release: expect.not.objectContaining({ halt: expect.anything() }),
  });
});

test('evicted pods with no place are a doubt, which blames nobody, comes to need a person, and lifts', () => {
  const pending = aPod('web-1', { ready: false, phase: 'Pending', unscheduled: 'no room', createdAt: NOW - 2 * HOUR });
  const fixture = { nodes: recorded(), pods: [pending], release: passed };
  const reasons = ({ nodes }) => [...new Set(nodes.map(({ status }) => status.reason))];
  expect(reasons(judge(fixture))).toEqual([undefined, 'AwaitingEvidence']);
  const lasting = judgeTwice(fixture);
  expect([reasons(lasting), lasting.release.failures]).toEqual([['ReleaseInDoubt', 'AwaitingEvidence'], []]);
  expect(judge({ ...fixture, pods: [on('old-1')], release: lasting.release }).admitted).toBe(3);
  expect(liftHalts(lasting.state, lasting.snapshot)).toEqual([
    { what: 'doubt', variant: 'aws-k8s-1.34', version: '1.10.0' },
  ]);
  expect(judge({ ...fixture, release: lasting.release }).admitted).toBe(3);
});

test.each([
  ['is rejected again', { ...rejected, createdAt: NOW + 11 * MINUTE }, true],
  ['runs', { createdAt: NOW + 11 * MINUTE }, false],
])("a StatefulSet's rejected pod is made anew at once, and %s", (_name, last, halts) => {
  const workload = 'shop/StatefulSet/db';
  const looks = [
    [on('new', rejected)],
    [],
    [on('new', { ready: false, phase: 'Pending', createdAt: NOW })],
    [on('new', last)],
  ];
  const release = looks.reduce(
    (before, pods, index) =>
      judge({ pods: pods.map((pod) => ({ ...pod, workload })), release: before, now: NOW + index * 4 * MINUTE })
        .release,
    {},
  );
  expect([release.halt !== undefined, release.doubts]).toEqual([halts, undefined]);
});

test.each([
  ['is gone from it', {}, [on('old-1')], 0],
  ['is back', {}, [on('old-1'), on('new')], 3],
  ['is gone everywhere', {}, [], 3],
  ['was broken before', { broken: true }, [on('old-1')], 3],
  ['goes hours later', {}, [on('old-1')], 3, { at: iso(NOW - 5 * HOUR) }],
  ['went long before a requested reboot', {}, [on('old-1')], 3, { at: iso(NOW - 9 * DAY), rebootedAt: iso(NOW) }],
])('nodes that start when a DaemonSet that ran on an updated node %s', (_name, fields, pods, admitted, times = {}) => {
  const workloads = [{ key: WEB, ready: 2, daemon: true, broken: false, ...fields }];
  const nodes = [updated('new', { workloads, at: iso(NOW - MINUTE), ...times })];
  const first = judge({ nodes, pods, release: passed });
  const later = judge({ nodes, pods, release: first.release, now: NOW + HOUR });
  expect([first.admitted, later.admitted, later.release.failures]).toEqual([admitted, admitted, []]);
});

test.each([
  ['is fit', {}, false],
  ['lacks its GPUs', { resources: {} }, true],
  ['has a new taint', { taints: ['cni'] }, true],
])(
  'after the canary, whether a node that %s is protected from autoscalers until it is judged',
  (_name, fields, kept) => {
    const { snapshot, unprotect } = judge({ nodes: fit({ ...MARKED, ...fields }), release: passed });
    const { fitness } = snapshot.shadows.get('new').status.lastUpdate;
    const marks = { labels: [], annotations: ['karpenter.sh/do-not-disrupt'] };
    const { annotations } = withoutCordon(
      { ...snapshot.nodes.get('new'), claim: { marks } },
      anAttempt({ before: { fitness }, returned: { at: longAgo } }),
    );
    expect([annotations['karpenter.sh/do-not-disrupt'] !== null, unprotect.length === 0]).toEqual([kept, kept]);
    expect(judgeTwice({ nodes: fit({ ...MARKED, ...fields }), release: passed }).unprotect).toHaveLength(1);
  },
);

test('the doubt about a rejected pod ends with its Deployment', () => {
  const { release } = judge({ pods: [on('new', rejected)] });
  expect([release.doubts.length, judge({ release }).release.doubts]).toEqual([1, undefined]);
});

test('a doubt that cannot become a failure protects no node from autoscalers', () => {
  const pending = aPod('web-1', { ready: false, phase: 'Pending', unscheduled: 'no room', createdAt: NOW - 2 * HOUR });
  const { release, unprotect } = judge({ nodes: [{ ...recorded()[0], ...MARKED }], pods: [pending], release: passed });
  expect([release.doubts.length, unprotect.length]).toEqual([1, 1]);
});

test('the node that failed says so, and the others that the release is halted', () => {
  const [canary, other] = judgeTwice({ nodes: fit({ resources: {} }) }).nodes;
  expect([canary.status, other.status.reason]).toMatchObject([
    { phase: 'Failed', reason: 'NodeUnfit', message: expect.stringContaining('it has 0 of its 4 nvidia.com/gpu') },
    'Halted',
  ]);
});

test.each([
  ['is still starting', { ready: false, readyChangedAt: NOW }, false],
  ['is crashlooping', crashing(NOW), true],
  ['is Ready between crashes', crashed(90, NOW - 20 * SECOND, true), true],
  ['has long been unready', { ready: false }, true],
  ['is an unready DaemonSet pod', { ready: false, readyChangedAt: NOW, nodeBound: true }, true],
])('whether a workload is on record as broken, when a pod %s', (_name, fields, broken) => {
  const snapshot = aSnapshot({ nodes: [{ name: 'a' }], pods: [on('a', fields)] });
  expect(takeRecord(snapshot, snapshot.nodes.get('a')).workloads).toMatchObject([{ broken }]);
});

test('after a resume, the same evidence does not halt the release again', () => {
  const release = withHaltLifted(judgeTwice({ pods: beside() }).release, iso(NOW));
  expect(judge({ pods: beside(), release }).admitted).toBe(1);
  expect(judgeTwice({ pods: beside(), release }).release.halt).toBeUndefined();
});

test('a release that nodes run is not forgotten, or a node from an older image would be its canary', () => {
  const release = { ...passed, firstSeenAt: iso(NOW - 100 * DAY) };
  expect(judge({ old: [], release }).release).toMatchObject(passed);
});

test('a resume excuses the outage of one node, and not that of the next', () => {
  const release = withHaltLifted(judge({ nodes: [down(NOW - 20 * MINUTE)] }).release, iso(NOW - 19 * MINUTE));
  expect(judge({ nodes: [{ ...down(NOW - 16 * MINUTE), name: 'next' }], release }).release.halt).toBeDefined();
});
