import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW, anAttempt } from '../../lab/memory/fixtures.js';
import { DAY, iso } from '../lib/time.js';
import { daemonsNotBack, shortfalls } from './workloads.js';

const key = 'shop/ReplicaSet/web';
const holding = (daemon) =>
  anAttempt({ orderedAt: iso(NOW + 500), before: { workloads: [{ key, ready: 1, daemon, broken: false }] } });
const cluster = (fields) => aSnapshot({ nodes: [], pods: [aPod('pod', { nodeName: 'a', ...fields })] });

test.each([
  ['whose status is from before the reboot is not back', { startedAt: NOW - DAY }, false],
  ['that has started since is back', { startedAt: NOW + 60_000 }, true],
  ['that started in the second of the order is back', { startedAt: NOW }, true],
  ['that has started since, and is not Ready, is not back', { startedAt: NOW + 60_000, ready: false }, false],
])('a pod %s', (_name, fields, back) => {
  expect(daemonsNotBack(cluster(fields), 'a', holding(true))).toEqual(back ? [] : [key]);
  expect(shortfalls(cluster(fields), 'a', holding(false))).toEqual(back ? [] : [key]);
});

test('a replica on another node counts however long ago it started', () => {
  expect(shortfalls(cluster({ nodeName: 'b', startedAt: NOW - DAY }), 'a', holding(false))).toEqual([]);
});
