import { expect, test } from '@jest/globals';
import { eventually } from '../lab/support/wait.js';
import { memoryFleet } from '../test/memory.js';
import { paths } from './paths.js';
import { MAX_REPLY_BYTES } from './client.js';

test('after a watch ends in 410, the cache is not live until it has what it missed, and then follows again', async () => {
  const { fleet, worker } = await memoryFleet(['a', 'b', 'c']);
  const { cache } = worker.kube;
  const known = () =>
    cache.cluster.nodes
      .all()
      .map(({ name, ready }) => `${name} ${ready}`)
      .sort();
  worker.client.withholdEvents(true);
  fleet.setReady('a', false);
  fleet.api.handle('DELETE', paths.nodes('b'));
  fleet.api.compact();

  const listing = Promise.withResolvers();
  worker.client.before = () => listing.promise;
  worker.client.withholdEvents(false);
  await eventually('the 410', () => !cache.live, 5000, 5);
  expect(known()).toEqual(['a true', 'b true', 'c true']);

  listing.resolve();
  await cache.whenLive();
  expect(known()).toEqual(['a false', 'c true']);
  fleet.setReady('c', false);
  await eventually('the next change', () => known().includes('c false'), 5000, 5);
});

test('a watch that is cut goes on without a listing, and the cache is live only once it has what it missed', async () => {
  const { fleet, worker } = await memoryFleet(['a', 'b']);
  const { cache } = worker.kube;
  const limits = new Set();
  worker.client.before = (_method, _path, query) => query?.limit && limits.add(query.limit);
  worker.client.cutWatches();
  await eventually('the cut', () => !cache.informers.nodes.live, 5000, 1);
  fleet.setReady('a', false);
  fleet.api.handle('DELETE', paths.nodes('b'));
  const liveAtChange = [];
  const { nodes } = cache.cluster;
  const put = nodes.put.bind(nodes);
  nodes.put = (node) => (liveAtChange.push(cache.informers.nodes.live), put(node));

  await cache.whenLive();
  expect([nodes.all().map(({ name, ready }) => `${name} ${ready}`), liveAtChange, [...limits]]).toEqual([
    ['a false'],
    [false],
    ['1'],
  ]);
});

test('a listing of very large objects is read in smaller pages, and a single reply past the limit is refused', async () => {
  const { fleet, worker } = await memoryFleet([]);
  const create = (name, bytes) =>
    fleet.api.handle('POST', paths.secrets('shop'), { body: { metadata: { name }, data: 'x'.repeat(bytes) } });
  for (let index = 0; index < 70; index++) create(`large-${index}`, MAX_REPLY_BYTES / 64);
  const limits = [];
  worker.client.before = (_method, path, query) => path.endsWith('secrets') && limits.push(query.limit);
  const list = () => worker.client.list(paths.secrets('shop'), ({ metadata }) => metadata.name);
  expect([new Set((await list()).items).size, limits]).toEqual([70, ['500', '50', '50']]);
  create('huge', MAX_REPLY_BYTES);
  await expect(list()).rejects.toThrow('is over the limit of 16 MiB');
});
