import { expect, test } from '@jest/globals';
import { RecentCallers, REMEMBER_MS } from './callers.js';

test('a caller is forgotten a fixed time after its last review, however often it is recalled', () => {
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
