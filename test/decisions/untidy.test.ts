/** A few of the random clusters of `make untidy`. */
import { expect, test } from '@jest/globals';
import { untidyRollout } from '../../lab/untidy/rollout.js';

test.each([[3, 'finished']])(
  'the rollout on the untidy cluster of seed %i takes nothing down needlessly, and is %s',
  async (seed, end) => {
    expect(await untidyRollout(seed)).toMatchObject({ problems: [], end });
  },
);
