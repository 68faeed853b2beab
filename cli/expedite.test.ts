import { expect, test } from '@jest/globals';
import { HOUR } from '../domain/lib/time.js';
import { catchUp, memoryFleet } from '../test/memory.js';
import { expedite } from './expedite.js';

test.each([true, false])('an expedite names a closed gate and stopped workers (dry run: %s)', async (dryRun) => {
  const { fleet, cli } = await memoryFleet(['a'], { rollout: { gate: { url: 'http://prometheus', query: 'up' } } });
  fleet.patchShadow('a', { status: { phase: 'Waiting', reason: 'GateClosed', message: 'The gate is closed.' } });
  await catchUp(cli);
  const options = { all: true, for: HOUR, reason: 'CVE', dryRun };
  const { data, text } = await expedite(cli, [], options);
  expect(data.nodes[0].obstacles.map(({ reason }) => reason)).toEqual(['GateClosed']);
  expect(text).toMatch(/No worker/);
});
