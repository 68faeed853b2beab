import { expect, test } from '@jest/globals';
import { KNOWN_MS, RecentCallers, REMEMBER_MS, REVIEW_STANDS_MS } from './callers.js';

test('a caller is due a review a fixed time after its last, however often it is recalled', () => {
  const callers = new RecentCallers();
  callers.remember('busy', { name: 'a' }, 0);
  callers.remember('idle', { name: 'b' }, 1);
  callers.remember('busy', { name: 'a' }, 2);
  const knownAt = (now) => ['busy', 'idle', 'stranger'].map((digest) => callers.recall(digest, now)?.name);
  expect([0, 1, 2].map((ms) => knownAt(REMEMBER_MS + ms))).toEqual([
    ['a', 'b', undefined],
    ['a', undefined, undefined],
    [undefined, undefined, undefined],
  ]);
});

test('a caller that is due another review is still known, so that a flood from its address cannot deny it one', () => {
  const callers = new RecentCallers();
  callers.remember('agent', { name: 'a' }, 0);
  expect([REMEMBER_MS, KNOWN_MS].map((now) => [callers.recall('agent', now), callers.knows('agent', now)])).toEqual([
    [undefined, true],
    [undefined, false],
  ]);
});

test('a review stands for ten seconds, however often it is used', () => {
  const callers = new RecentCallers();
  callers.remember('agent', { name: 'a' }, 0);
  const standsAt = (now) => callers.recall('agent', now, REVIEW_STANDS_MS)?.name;
  expect([5000, 9999, 10_000].map(standsAt)).toEqual(['a', 'a', undefined]);
});
