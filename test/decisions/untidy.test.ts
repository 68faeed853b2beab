/** A few of the random clusters of `make untidy`. A change to lab/untidy/apps.ts gives each seed another cluster. */
import { expect, test } from '@jest/globals';
import { untidyRollout } from '../../lab/untidy/rollout.js';

test.each([
  [3, 'a database, a standby and a Deployment that cannot surge', 'finished'],
  [21, 'a webhook and a Job that retries', 'finished'],
  [27, 'full nodes behind a load balancer', 'finished'],
  [141, 'a quorum that is one short', 'held'],
  [42, 'an image that is gone', 'held'],
  [735, 'a pod that was sick before its sibling was evicted', 'held'],
])('seed %i, with %s, takes nothing down needlessly and is %s', async (seed, _what, end) => {
  expect(await untidyRollout(seed)).toMatchObject({ problems: [], end });
});
