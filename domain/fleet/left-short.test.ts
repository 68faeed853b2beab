import { expect, test } from '@jest/globals';
import { anEndedAttempt, NOW } from '../../lab/memory/fixtures.js';
import { plan } from './plan.js';
import { DAY, HOUR } from '../lib/time.js';
import { overview } from '../report/overview.js';
import { HAD_THREE, noImage, cluster, draining, took } from '../../test/web-cluster.js';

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
