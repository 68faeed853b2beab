/** The cache's counts stand in for passes over pods. Here the pass is the oracle. */
import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { aPdb, aPod, anAttempt, aSnapshot, grantsFor, NOW } from '../../lab/memory/fixtures.js';
import { frozen } from '../../runtime/timed-plan.js';
import { plan, planInSlices } from '../fleet/plan.js';
import { HOUR, iso, SECOND } from '../lib/time.js';
import { isLive, qualified } from '../model/cluster.js';
import { readyCount } from '../model/snapshot.js';
import { appsIn, isServing } from './availability.js';
import { leavesBalancers } from './balancers.js';
import { placementIn } from './placement.js';
import { shortfalls } from './workloads.js';

const NODES = ['a', 'b', 'c', 'd'];
const [WEB, API] = ['shop/ReplicaSet/web', 'shop/ReplicaSet/api'];
const LABELS = { [WEB]: { app: 'web' }, [API]: { app: 'api' } };
const STATES = {
  ready: {},
  starting: { ready: false, createdAt: NOW - SECOND, readyChangedAt: NOW - SECOND },
  stopping: { deletionAt: NOW + SECOND },
  failed: { ready: false, phase: 'Failed' },
  restartedLongAgo: { restarts: [{ count: 4, state: 'other', lastExitAt: NOW - HOUR }] },
  betweenCrashes: { readyChangedAt: NOW - SECOND, restarts: [{ count: 4, state: 'other', lastExitAt: NOW - SECOND }] },
  crashing: { ready: false, restarts: [{ count: 4, state: 'backoff', lastExitAt: NOW - SECOND }] },
};

const putPod = fc
  .tuple(
    fc.nat(99),
    fc.constantFrom(WEB, WEB, WEB, API),
    fc.constantFrom(...NODES),
    fc.constantFrom(...Object.keys(STATES)),
  )
  .map(([number, workload, nodeName, state]) => ({
    pod: aPod(`pod-${number}`, { workload, nodeName, labels: LABELS[workload], ...STATES[state] }),
  }));
const change = fc.oneof(
  { weight: 8, arbitrary: putPod },
  { weight: 2, arbitrary: putPod.map(({ pod }) => ({ gone: pod })) },
  fc
    .tuple(fc.constantFrom('web', 'api'), fc.nat(2))
    .map(([app, allowed]) => ({ pdb: aPdb('only', { selector: { matchLabels: { app } }, allowed }) })),
);
const changes = fc.array(change, { maxLength: 120, size: 'max' });

/** Node a has been told to reboot. */
const fleet = (fixture) =>
  aSnapshot({
    nodes: NODES.map((name) => ({
      name,
      attempt: name === 'a' ? anAttempt({ stage: 'Rebooting', orderedAt: iso(NOW - 5 * SECOND) }) : undefined,
    })),
    state: { grants: grantsFor('a') },
    values: { rollout: { maxConcurrent: 2 } },
    ...fixture,
  });

function apply(snapshot, { pod, gone, pdb }) {
  if (pod) snapshot.pods.put(pod);
  if (gone) snapshot.pods.remove(qualified(gone));
  if (pdb) snapshot.pdbs.put(pdb);
}

const decisions = ({ nodes, admitted, queue, state }) => ({
  ...{ admitted, queue, state },
  nodes: nodes.map(({ status, mayStage, downtime }) => ({ status, mayStage, downtime })),
});

test('after any changes, the counts are those of a pass over the pods', () => {
  const holds = (all) => {
    const snapshot = fleet({});
    for (const one of all) apply(snapshot, one);
    for (const key of [WEB, API]) {
      const [app, pods] = [appsIn(snapshot)(key), snapshot.pods.all().filter(({ workload }) => workload === key)];
      const serving = pods.filter((pod) => isServing(snapshot, pod));
      expect([readyCount(snapshot, key), app.serving, app.down.length, app.servingOn(new Set('b'))]).toEqual([
        pods.filter((pod) => pod.ready && isLive(pod)).length,
        serving.length,
        pods.length - serving.length,
        serving.filter(({ nodeName }) => nodeName === 'b').length,
      ]);
    }
  };
  fc.assert(fc.property(changes, holds), { seed: 1 });
});

test('a plan in slices, on a cache that has followed every change, decides as a whole plan on a fresh listing does', () => {
  const holds = (before, after) => {
    const followed = fleet({});
    for (const one of before) apply(followed, one);
    // This fills whatever the stores remember.
    plan(followed);
    for (const one of after) apply(followed, one);
    const listed = fleet({ pods: followed.pods.all().map((pod) => structuredClone(pod)), pdbs: followed.pdbs.all() });

    const work = planInSlices(frozen(followed));
    let step = work.next();
    for (; !step.done; step = work.next())
      for (const name of NODES) [followed.nodes, followed.shadows].forEach((store) => store.remove(name));
    expect(decisions(step.value[0])).toEqual(decisions(plan(listed)));
  };
  fc.assert(fc.property(changes, changes, holds), { seed: 1 });
});

test.each([
  ['was made after the reboot order, on another node', {}, []],
  ['was made during the drain', { createdAt: NOW - HOUR }, [WEB]],
  ['has no node', { nodeName: undefined }, [WEB]],
  ['is on the updated node', { nodeName: 'a' }, [WEB]],
  ['cannot pull its image', { waiting: 'ImagePullBackOff' }, [WEB]],
  ['has crashed', STATES.crashing, [WEB]],
  ['belongs to a small workload that no other drain has touched', { replicas: 2 }, [WEB]],
])('a verification beside a starting pod that %s waits for %j', (_what, { replicas = 100, ...fields }, awaited) => {
  const pods = [aPod('up', { nodeName: 'b' }), aPod('new', { nodeName: 'c', ...STATES.starting, ...fields })];
  const snapshot = fleet({ pods, around: { replicaSets: [{ key: WEB, replicas }] } });
  const attempt = { ...snapshot.nodes.get('a').attempt, before: { workloads: [{ key: WEB, ready: 2 }] } };
  expect(shortfalls(snapshot, 'a', attempt)).toEqual(awaited);
});

test('a pod that a local volume ties to its node costs no search of the other nodes', () => {
  const names = Array.from({ length: 50 }, (_, number) => `node-${number}`);
  let asked = 0;
  const values = new Proxy(['node-7'], { get: (list, key) => ((asked += Number(key === 'includes')), list[key]) });
  const volumes = [
    { name: 'local', claim: 'shop/data', nodes: [{ matchExpressions: [{ key: 'host', operator: 'In', values }] }] },
  ];
  const snapshot = aSnapshot({ nodes: names.map((name) => ({ name, labels: { host: name } })), around: { volumes } });
  expect([placementIn(snapshot).hasOtherNode(aPod('db', { nodeName: 'node-7', claims: ['data'] })), asked]).toEqual([
    false,
    1,
  ]);
});

test("a look at a drain behind a Local balancer reads the namespace's pods once, and not once for each pod", () => {
  let reads = 0;
  const labels = new Proxy({ app: 'api' }, { get: (all, key) => ((reads += Number(key === 'app')), all[key]) });
  const here = Array.from({ length: 30 }, (_, number) => aPod(`web-${number}`, { nodeName: 'a', labels: LABELS[WEB] }));
  const pods = [aPod('api', { nodeName: 'b', labels }), ...here, aPod('peer', { nodeName: 'b', labels: LABELS[WEB] })];
  const services = [{ name: 'web', namespace: 'shop', selector: LABELS[WEB], balances: {}, local: true }];
  const snapshot = aSnapshot({ nodes: [{ name: 'a' }, { name: 'b' }], pods, around: { services } });
  const node = snapshot.nodes.get('a');
  reads = 0;
  expect([leavesBalancers(snapshot, node, snapshot.policyFor(node)), reads]).toEqual([true, 1]);
});
