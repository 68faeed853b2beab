import { expect, test } from '@jest/globals';
import { productionLike } from '../../lab/bench/rehearsal.js';
import { aPdb, aPod, anAttempt, aSnapshot, grantsFor, NO_NEEDS, NOW } from '../../lab/memory/fixtures.js';
import { DAY, HOUR, iso, MINUTE } from '../lib/time.js';
import { outlookOf } from './outlook.js';
import { rehearse } from './rehearse.js';

function outlook(snapshot, premises, doubts) {
  const run = rehearse(snapshot, premises);
  let step = run.next();
  while (!step.done) step = run.next();
  return {
    ...outlookOf(step.value, snapshot, { unread: new Map(), guardOf: () => undefined, ...doubts }),
    attempts: step.value.attempts,
  };
}
const nodes = (count, fields) => Array.from({ length: count }, (_, index) => ({ name: `n${index}`, ...fields }));
const minutes = (time) => Math.round((Date.parse(time) - NOW) / MINUTE);
const web = (count, fields) => nodes(count).map(({ name }) => aPod(`web-${name}`, { nodeName: name, ...fields }));

test.each([
  ['one at a time', {}, 8],
  ['two at a time', { rollout: { maxConcurrent: 2 } }, 4],
  ['a freeze', { schedule: { freezes: [{ from: '2027-01-01', until: '2027-01-06' }] } }, 12 * 60 + 8],
  ['a cron trigger', { scheduler_cron_expression: '0 0 15 * * * *' }, 3 * 60 + 8],
  ['a window that holds two nodes', { schedule: { windows: [{ start: '13:00', duration: '3m' }] } }, 25 * 60 + 4],
  ['a release that has to age', { updates: { minReleaseAge: '3d' } }, 3 * 24 * 60 + 8],
  ['a canary and a bake', { rollout: { canary: { nodes: 1 } } }, 2 * 60 + 8],
  ['hooks', { hooks: { afterUncordon: [{ name: 'a', url: 'https://a.example' }] } }, 10],
])('four nodes, with %s, are done after so many minutes', (_name, values, expected) => {
  const { finish, left } = outlook(aSnapshot({ nodes: nodes(4), pods: web(4), values }));
  expect([minutes(finish), left]).toEqual([expected, []]);
});

test.each([
  ['has no slot', { values: { rollout: { maxConcurrent: 0 } } }, 'Queued'],
  ['is denied', { values: { updates: { deny: ['1.10.0'] } } }, 'ReleaseDenied'],
  ['has no agent', { nodes: nodes(1, { host: null }) }, 'AgentMissing'],
  [
    'has a window that is too short for a drain',
    { values: { scheduler_cron_expression: '0-9 0 15 * * * *' } },
    'OutsideWindow',
  ],
])('a rehearsal ends although a node %s', (_name, fixture, reason) => {
  expect(outlook(aSnapshot({ nodes: nodes(1), ...fixture }))).toMatchObject({ finish: null, left: [{ reason }] });
});

const operated = { operated: true, workload: 'shop/Cluster/pg' };
const shut = [aPdb('web', { allowed: 0, healthy: 1, required: 1, expected: 1 })];
const large = { needs: { ...NO_NEEDS, requests: { cpu: 3 } } };
const job = { workload: 'shop/Job/run', longRunning: false, ofJob: { indexFailures: 0 } };

test.each([
  ['two replicas', { pods: web(2) }, {}, 'StaysUp'],
  ["an operator's primary", { pods: web(1, operated), pdbs: shut }, {}, 'Unknown'],
  ["an operator's only pod, with no PDB", { pods: web(1, operated) }, {}, 'GoesDown'],
  [
    'replicas that nothing keeps up',
    { pods: web(6), nodes: nodes(6), values: { drain: { keepAvailable: false } } },
    {},
    'Unknown',
  ],
  [
    'two replicas in a full cluster',
    { pods: web(2, large), nodes: nodes(2, { allocatable: { cpu: 4 } }) },
    {},
    'NoRoom',
  ],
  ['a Job on its last try', { pods: web(1, job) }, {}, 'Blocks'],
  [
    'the same, if it may be evicted',
    { pods: web(1, job), values: { drain: { podsWithoutController: 'evict' } } },
    {},
    'LosesData',
  ],
  ['two replicas whose PDBs may not be read', { pods: web(2) }, { unread: new Map([['pdbs', 'pdbs']]) }, 'Unknown'],
  [
    'two replicas, if only volumes may not be read',
    { pods: web(2) },
    { unread: new Map([['volumes', 'v']]) },
    'StaysUp',
  ],
])('the verdict on %s', (_name, fixture, doubts, verdict) => {
  expect(outlook(aSnapshot({ nodes: nodes(2), ...fixture }), {}, doubts).workloads).toMatchObject([{ verdict }]);
});

test('a workload is not safe only because something else holds its node', () => {
  const pods = [...web(1, { workload: 'shop/StatefulSet/db' }), aPod('bare', { nodeName: 'n0', workload: undefined })];
  expect(outlook(aSnapshot({ nodes: nodes(2), pods })).workloads).toMatchObject([
    { name: 'db', verdict: 'GoesDown' },
    { name: 'bare', verdict: 'Blocks' },
  ]);
});

test('without Gantry, it goes by the Nodes alone', () => {
  const snapshot = aSnapshot({ nodes: nodes(2, { host: null, managed: false, osVariant: 'v' }), pods: web(2) });
  const before = JSON.stringify([snapshot.nodes.all(), snapshot.pods.all(), snapshot.state]);
  expect(outlook(snapshot, { to: '2.0.0', isUninstalled: true }).schedule).toMatchObject([
    { pool: 'default', nodes: 2 },
  ]);
  expect(JSON.stringify([snapshot.nodes.all(), snapshot.pods.all(), snapshot.state])).toBe(before);
});

test('an attempt that is under way is carried on', () => {
  const attempt = anAttempt({
    stage: 'Rebooting',
    since: iso(NOW - DAY),
    orderedAt: iso(NOW - MINUTE),
    deadline: iso(NOW + HOUR),
  });
  const snapshot = aSnapshot({
    nodes: [{ name: 'a', attempt, cordonedBy: 'gantry' }, ...nodes(1)],
    state: { grants: grantsFor('a') },
  });
  expect(outlook(snapshot).attempts.map(({ node, ended }) => [node.name, Date.parse(ended.at) - NOW])).toEqual([
    ['a', 30_000],
    ['n0', 150_000],
  ]);
});

test('a large fleet, whose nodes are admitted in parts and mostly skimmed, keeps its limit and its bake', () => {
  const { attempts, finish, left, workloads } = outlook(
    productionLike(120, { rollout: { maxConcurrent: 3, canary: { nodes: 1 } } }),
  );
  const outAt = (time) => attempts.filter(({ since, ended }) => since <= time && time < ended.at).length;
  expect([left, Math.max(...attempts.map(({ since }) => outAt(since)))]).toEqual([[], 3]);
  expect(new Set(workloads.map(({ verdict }) => verdict))).toEqual(new Set(['StaysUp']));
  const reboots = attempts.flatMap(({ orderedAt }) => (orderedAt ? minutes(orderedAt) : [])).sort((a, b) => a - b);
  expect(reboots[30] - reboots[29]).toBeGreaterThan(120);
  // Forty rounds of two minutes, the bake, and the soaks of the first canaries.
  expect(minutes(finish)).toBeGreaterThan(200);
  expect(minutes(finish)).toBeLessThan(240);
});
