/** Promise 10: the watch and its rules together, on a world that the test writes. */
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { EventEmitter } from 'node:events';
import { merged } from '../../domain/lib/json.js';
import { budget, only, service, volume } from '../machines/workloads.js';
import { rebootInBalancer } from './availability.js';
import { deadlineTooFar } from './deadlines.js';
import { leftTainted } from './end-state.js';
import { allowancesOf } from './values.js';
import { WorkloadWatch } from './workload-watch.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

const [S, MIN] = [1000, 60_000];
const PROTECTIVE = { drain: { podsWithoutController: 'block', loadBalancerWait: 'auto' } };
const under = (drain = {}) => [allowancesOf(merged(PROTECTIVE, { drain }))];
const saying = (words) => (words ? [expect.stringContaining(words)] : []);

const ownedBy = (kind, name = 'web') => ({
  metadata: { ownerReferences: [{ kind, name, uid: name, controller: true }] },
});
const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });
const BARE = { metadata: { ownerReferences: [] } };
const UNREADY = { status: { conditions: [] } };
const MAY_GO_DOWN = annotated('gantry.bottlerocket.aws/may-go-down', 'true');
const safeToEvict = (value) => annotated('cluster-autoscaler.kubernetes.io/safe-to-evict', value);
const RELEASED = merged(annotated('gantry.bottlerocket.aws/pod-template-hash', 'abc'), {
  metadata: { ownerReferences: [], labels: { 'pod-template-hash': undefined } },
});

function watched() {
  const items = new Map();
  const events = new EventEmitter();
  const put = (item) => (items.set(`shop/${item.metadata.name}`, item), events.emit('change', item, true));
  return Object.assign(events, { put, get: (key) => items.get(key), all: () => [...items.values()] });
}

/** Nodes a and b, of which Gantry has cordoned a, and the Deployment web with no pod yet. */
function cluster({ drain, deployment = {}, objects = {} } = {}) {
  const kinds = ['nodes', 'pods', 'jobs', 'deployments', 'services', 'budgets', 'volumes'];
  const world = Object.fromEntries(kinds.map((kind) => [kind, watched()]));
  world.podsOn = (node) => world.pods.all().filter(({ spec }) => spec.nodeName === node);
  for (const name of ['a', 'b']) world.nodes.put({ name, metadata: { name, labels: only(name).nodeSelector } });
  const spec = { replicas: 2, strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%' } } };
  world.deployments.put(merged({ metadata: { name: 'web' }, spec }, deployment));
  for (const [kind, object] of Object.entries(objects)) world[kind].put(object);
  const [broken, out] = [[], new Set(['a'])];
  const report = (lines) => broken.push(...lines);
  const watch = new WorkloadWatch({
    world,
    namespace: 'gantry',
    isOut: (node) => out.has(node),
    valuesOn: () => under(drain),
    report,
  });
  const change = (name, ...changes) =>
    world.pods.put(changes.reduce((all, one) => merged(all, one), world.pods.get(`shop/${name}`)));
  const start = (name, nodeName, ...changes) => {
    const labels = { app: 'web', 'pod-template-hash': 'abc' };
    const metadata = {
      ...ownedBy('ReplicaSet', 'web-abc').metadata,
      name,
      namespace: 'shop',
      generateName: 'web-abc-',
      labels,
    };
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    world.pods.put(changes.reduce((all, one) => merged(all, one), { uid: name, metadata, spec: { nodeName }, status }));
  };
  const evict = (name) =>
    change(name, {
      metadata: { deletionTimestamp: 'soon' },
      status: { conditions: [{ reason: 'EvictionByEvictionAPI' }] },
    });
  return { world, watch, broken, out, start, change, evict };
}

describe('the eviction of the only pod', () => {
  const claim = { spec: { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] } };
  const byHash = { selector: { 'pod-template-hash': 'abc' } };
  const crashed = { status: { containerStatuses: [{ lastState: { terminated: { finishedAt: new Date() } } }] } };
  test.each([
    ['of a Deployment', {}, {}, 'starting its replacement first'],
    ['that was released too early', {}, RELEASED, 'waiting for its replacement'],
    [
      'with a shared volume',
      { objects: { volumes: volume('data', undefined, 'ReadWriteMany') } },
      claim,
      'lost its last',
    ],
    ['with a ReadWriteOnce volume', { objects: { volumes: volume('data') } }, claim, ''],
    ['with drain.surge off', { drain: { surge: false } }, {}, ''],
    ['with Recreate', { deployment: { spec: { strategy: { type: 'Recreate' } } } }, {}, ''],
    ['with maxSurge 0', { deployment: { spec: { strategy: { rollingUpdate: { maxSurge: 0 } } } } }, {}, ''],
    ['in a rollout', { deployment: { status: { replicas: 2, updatedReplicas: 1 } } }, {}, ''],
    ['that a Service selects by its hash', { objects: { services: service('web', byHash) } }, {}, ''],
    ['that is tied to its node', {}, { spec: only('a') }, ''],
    ['of a StatefulSet', {}, ownedBy('StatefulSet'), ''],
    ['that may go down', {}, MAY_GO_DOWN, ''],
    ['that is not Ready', {}, UNREADY, ''],
    ['between two crashes', {}, crashed, ''],
    ['with no controller', {}, BARE, 'nothing brings it back'],
    ['with no controller, where the values allow it', { drain: { podsWithoutController: 'evict' } }, BARE, ''],
    ['with no controller, that is safe to evict', {}, merged(BARE, safeToEvict('true')), ''],
    [
      'that is not safe to evict, and ends',
      {},
      [ownedBy('Runner'), safeToEvict('false'), { spec: { restartPolicy: 'Never' } }].reduce(merged),
      'before its end',
    ],
    ['that is not safe to evict, and never ends', {}, merged(ownedBy('StatefulSet'), safeToEvict('false')), ''],
  ])('%s', (_what, setting, pod, words) => {
    const { start, evict, broken } = cluster(setting);
    start('one', 'a', pod);
    evict('one');
    expect(broken).toEqual(saying(words));
  });
});

test.each([
  ['at once', {}, {}, false, 'waiting for the pods that were taken before'],
  ['once the first is replaced', {}, {}, true, ''],
  ['at once, where both are tied to the node', {}, { spec: only('a') }, false, ''],
  ['at once, with drain.keepAvailable off', { drain: { keepAvailable: false } }, {}, false, ''],
])('two replicas on one node leave %s', (_what, setting, pod, replaced, words) => {
  const { start, evict, broken } = cluster(setting);
  for (const name of ['one', 'two']) start(name, 'a', pod);
  evict('one');
  start('three', 'b', replaced ? {} : UNREADY);
  evict('two');
  expect(broken).toEqual(saying(words));
});

test('a leader beside its standby goes down, and that is on record as unavoidable', () => {
  const { start, evict, broken, watch } = cluster();
  start('leader', 'a');
  start('standby', 'b', UNREADY);
  evict('leader');
  expect([broken, watch.outages]).toEqual([
    [],
    [expect.objectContaining({ name: 'web', node: 'a', remedy: undefined })],
  ]);
});

test.each([
  ['had a standby', true, ''],
  ['had none', false, 'waiting for its replacement'],
])('a released pod goes before its replacement is Ready, where the app %s', (_what, hadStandby, words) => {
  const { start, change, evict, broken } = cluster();
  start('old', 'a');
  if (hadStandby) start('standby', 'b', UNREADY);
  change('old', RELEASED);
  start('new', 'b', UNREADY);
  evict('old');
  expect(broken).toEqual(saying(words));
});

test.each([
  [{ minAvailable: 1 }, ''],
  [{ maxUnavailable: 0 }, 'which allows no eviction'],
])('a surge under a PDB with %j', (spec, words) => {
  const { start, evict, broken } = cluster({ objects: { budgets: budget('web', spec) } });
  start('old', 'a', RELEASED);
  start('new', 'b');
  evict('old');
  expect(broken).toEqual(saying(words));
});

test('a pod may lack its label only while its node is out', () => {
  const { start, watch, out } = cluster();
  start('old', 'a', RELEASED);
  expect(watch.leftovers()).toEqual([]);
  out.clear();
  expect(watch.leftovers()).toEqual(['promise 10: shop/old is left without its label pod-template-hash']);
});

test.each([
  ['through the eviction', false, 'Job shop/train failed for good'],
  ['through a later pod', true, ''],
])('a Job fails %s', (_what, failsLater, words) => {
  const { start, evict, world, broken } = cluster();
  start('first', 'a', ownedBy('Job', 'train'));
  evict('first');
  if (failsLater) start('second', 'b', ownedBy('Job', 'train'), { status: { phase: 'Failed' } });
  const status = { conditions: [{ reason: 'BackoffLimitExceeded' }] };
  world.jobs.put({ uid: 'train', metadata: { name: 'train', namespace: 'shop' }, status });
  expect(broken).toEqual(saying(words));
});

test.each([
  ['the others are Ready', () => undefined, ''],
  ['another has only just failed', ({ change }) => change('b', UNREADY), ''],
  ['another is down', ({ change }) => (change('b', UNREADY), jest.advanceTimersByTime(6 * S)), 'with 1 of 2 healthy'],
  ['another still reads as Ready in its own reboot', ({ watch }) => watch.onReboot('b'), 'with 1 of 2 healthy'],
])('one of three mirror pods under a PDB rides through a reboot while %s', (_what, before, words) => {
  const scene = cluster({ objects: { budgets: budget('web', { minAvailable: 2 }) } });
  for (const node of ['a', 'b', 'c']) scene.start(node, node, ownedBy('Node', node));
  before(scene);
  scene.watch.onReboot('a');
  expect(scene.broken).toEqual(saying(words));
});

const UNBALANCED = { 'node.kubernetes.io/exclude-from-external-load-balancers': '' };
test.each([
  [UNBALANCED, MIN, 'auto', ''],
  [UNBALANCED, 10 * S, 'auto', 'out of the load balancers'],
  [{}, MIN, 'auto', 'out of the load balancers'],
  [{}, 0, '0s', ''],
])('a reboot with the labels %j, %i ms after the cordon, with a wait of %s', (labels, ms, loadBalancerWait, words) => {
  expect(rebootInBalancer({ metadata: { labels } }, ms, under({ loadBalancerWait }))).toEqual(saying(words));
});

const at = (ms) => new Date(ms).toISOString();
test.each([
  ['Stopping', { graceMs: 60 * MIN }, 90 * MIN],
  ['Stopping', { graceMs: 15 * MIN }, 30 * MIN],
  ['Evicting', { graceMs: 60 * MIN, slowStopUntil: at(20 * MIN) }, 59 * MIN],
  ['Evicting', { graceMs: 60 * MIN }, 30 * MIN],
  ['LeavingBalancers', { rebootFrom: at(MIN) }, 31 * MIN],
])(
  'the deadline of %s with %j, written 29 minutes after the cordon, is at most %i ms after it',
  (is, fields, latest) => {
    const hold = { step: 'Draining', stage: { is }, hadVolumes: false, ...fields };
    const judge = (deadline) => deadlineTooFar('a', { ...hold, deadline }, 0, 29 * MIN, under());
    expect([judge(latest), judge(latest + 2 * S)]).toEqual([[], saying('later deadline')]);
  },
);

test.each([
  ['Waiting', true, ''],
  ['Waiting', false, 'left with the taint'],
  ['UpToDate', true, 'left with the taint'],
])('the taint on a node that is %s, where Gantry is installed: %s', (phase, installed, words) => {
  expect(leftTainted({ name: 'a', shunned: true, labelled: true, status: { phase } }, installed)).toEqual(
    saying(words),
  );
});
