import { expect, test } from '@jest/globals';
import { activate } from '../activities/node/activate.js';
import { HOUR } from '../domain/lib/time.js';
import { KubeError } from '../kube/client.js';
import { eventually } from '../lab/support/wait.js';
import { cordonStep, grant, memoryFleet } from '../test/memory.js';
import { createWatchdog } from './watchdog.js';

test.each([
  ['pods', 403],
  ['poddisruptionbudgets', 500],
  ['configmaps', 403],
  ['nodeupdates', 403],
  ['nodeupdates', 404],
  ['bottlerocketshadows', 403],
  ['bottlerocketshadows', 404],
])('an activated node is given back at its deadline while %s answer %i', async (plural, code) => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  await cordonStep(worker, attempt);
  await activate(worker, attempt);
  worker.client.before = (_method, path) => path.includes(`/${plural}`) && Promise.reject(new KubeError(code, 'no'));
  worker.client.withholdEvents(true);
  fleet.patchNode('a', { metadata: { labels: { changed: 'yes' } } });
  fleet.api.compact();
  worker.client.withholdEvents(false);
  const { informers } = worker.kube.cache;
  await eventually('the watches to break', () => !informers.nodes.live, 5000, 5);

  fleet.now += HOUR;
  const watchdog = createWatchdog(worker);
  await eventually('the uncordon', () => (watchdog(), !fleet.node('a').spec.unschedulable), 10_000, 20);
  expect(fleet.commands.includes('a disarm')).toBe(plural !== 'bottlerocketshadows');
});
