import { expect, test } from '@jest/globals';
import { NOW } from '../../lab/memory/fixtures.js';
import { nextLease } from './planner-lease.js';

const ago = (seconds) => NOW - seconds * 1000;
const heldBy = (holder, seconds, more) => {
  const at = ago(seconds);
  return { holder, renewedAt: at, plannedAt: at, temporalAt: at, ...more };
};
const working = { heldSince: ago(600), plannedAt: NOW };

test.each([
  ['takes a Lease that nobody holds', {}, {}, true],
  ['leaves one that another renews', heldBy('b', 14), {}, false],
  ['takes one that has run out', heldBy('b', 16), {}, true],
  ['takes one whose holder is cut off from Temporal', heldBy('b', 1, { temporalAt: ago(31) }), {}, true],
  ['leaves it if Temporal is down for both', heldBy('b', 1, { temporalAt: ago(31) }), { temporalAt: ago(31) }, false],
  ['takes its own again after a restart', heldBy('a', 1), {}, true],
  ['does not renew its own too often', heldBy('a', 4), working, false],
  ['renews its own', heldBy('a', 5), working, true],
  ['renews its own while Temporal has never answered', heldBy('a', 5), { ...working, temporalAt: undefined }, true],
  ['tells of its first pass at once', heldBy('a', 1, { plannedAt: undefined }), working, true],
  ['lets its own run out if it finishes no pass', heldBy('a', 5), { ...working, plannedAt: ago(16) }, false],
])('worker a %s', (_name, lease, worker, writes) => {
  expect(nextLease(lease, { identity: 'a', temporalAt: NOW, ...worker }, NOW)?.holder).toBe(writes ? 'a' : undefined);
});

test('taking the Lease is no sign of a finished pass', () => {
  expect(nextLease(heldBy('b', 60), { identity: 'a' }, NOW)).toEqual(heldBy('a', 60, { renewedAt: NOW }));
});
