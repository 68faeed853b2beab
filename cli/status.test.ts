import { expect, test } from '@jest/globals';
import { iso } from '../domain/lib/time.js';
import { KubeError } from '../kube/client.js';
import { catchUp, grant, memoryFleet, planned } from '../test/memory.js';
import { explain } from './status.js';

test.each([
  ['', undefined],
  [', also to someone who may not list pods', () => Promise.reject(new KubeError(403, 'forbidden'))],
])('explain names every obstacle%s', async (_name, before) => {
  const { fleet, cli } = await memoryFleet(['a'], {
    schedule: { freezes: [{ from: '2020-01-01', until: '2099-01-01' }] },
  });
  fleet.patchNode('a', { metadata: { annotations: { 'gantry.bottlerocket.aws/skip': 'true' } } });
  fleet.patchShadow('a', { status: { phase: 'Waiting', reason: 'Skipped', message: 'It is skipped.' } });
  await cli.kube.records.updateState((state) =>
    state.directives.push({ kind: 'pause', by: 'ops', why: 'incident', at: iso(fleet.now) }),
  );
  await catchUp(cli);
  cli.client.before = before;
  const { data, text } = await explain(cli, ['a'], {});
  expect(data.obstacles.map(({ reason }) => reason)).toEqual(['Skipped', 'Paused', 'OutsideWindow']);
  expect(text.match(/Also in the way: \w+/g)).toEqual(['Also in the way: Paused', 'Also in the way: OutsideWindow']);
});

test('with no pools, explain names the full slots once', async () => {
  const { worker, cli } = await memoryFleet(['a', 'b']);
  await grant(worker);
  await catchUp(cli);
  const { obstacles } = (await explain(cli, ['b'], {})).data;
  expect(obstacles.filter(({ reason }) => reason === 'Queued')).toHaveLength(1);
});

test("explain names a pool's pause behind the fleet's", async () => {
  const { fleet, cli } = await memoryFleet(['a']);
  const pause = { kind: 'pause', by: 'ops', why: 'incident', at: iso(fleet.now) };
  await cli.kube.records.updateState((state) => state.directives.push(pause, { ...pause, pool: 'default' }));
  fleet.patchShadow('a', { status: (await planned(cli)).nodes[0].status });
  await catchUp(cli);
  expect((await explain(cli, ['a'], {})).text).toMatch(
    /gantry resume\n[^]*Also in the way: Paused[^]*gantry resume --pool default/,
  );
});
