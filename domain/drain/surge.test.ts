import { expect, test } from '@jest/globals';
import { fateOfDetached } from './surge.js';
import { APP, SET, detached, cluster, draining } from '../../test/web-cluster.js';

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
