import { expect, test } from '@jest/globals';
import { DEFECTS } from './defects.js';
import { badRollout, goodRollout } from './rollout.js';

const seeds = (count) => Array.from({ length: count }, (_, index) => index + 1);

test.each(seeds(10))('a good release finishes, with seed %i', async (seed) => {
  expect(await goodRollout(seed)).toMatchObject({ end: 'finished', problem: undefined });
});

// A seed picks the defect by its remainder, so these cover every one.
test.each(seeds(Object.keys(DEFECTS).length))(
  'a bad release is halted within its bound, with seed %i',
  async (seed) => {
    expect(await badRollout(seed)).toMatchObject({ end: 'halted', problem: undefined });
  },
);

test('a seed repeats its rollout', async () => {
  expect(await badRollout(3)).toEqual(await badRollout(3));
});
