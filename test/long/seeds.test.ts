import { expect, test } from '@jest/globals';
import { CHAOS_OPTIONS, runSeed } from '../../lab/chaos/runs.js';
import { useLab } from '../support.js';

const scene = useLab(CHAOS_OPTIONS);

test.each([1, 2, 3])(
  'a random rollout under faults, seed %i, keeps every promise and converges',
  async (seed) => {
    expect(await runSeed(scene.lab, seed)).toEqual([]);
  },
  300_000,
);
