import { expect, test } from '@jest/globals';
import { iso } from '../domain/lib/time.js';
import { standstills } from '../domain/rules/standstill.js';
import { snapshot } from '../runtime/context.js';
import { paths } from '../kube/paths.js';
import { catchUp, memoryFleet, planned } from '../test/memory.js';
import { resume } from './fleet-commands.js';
import { prepareUninstall } from './uninstall.js';

test('a pause from before outlasts an uninstall that is called off', async () => {
  const { fleet, cli } = await memoryFleet(['a']);
  const pause = { by: 'ops', why: 'incident', at: iso(fleet.now) };
  await cli.kube.records.updateState((state) => (state.pause = pause));
  await prepareUninstall(cli);
  await catchUp(cli);
  await resume(cli, {});
  expect((await cli.kube.records.readState()).pause).toEqual(pause);
});

test('a worker starts nothing when an uninstall deletes the state before the worker', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a']);
  await prepareUninstall(cli);
  await planned(worker);
  fleet.api.handle('DELETE', paths.configMaps('gantry', 'gantry-state'));
  expect((await planned(worker)).admitted).toEqual([]);
  expect(standstills(snapshot(worker))).toEqual([
    { cause: 'StateUnreadable', message: expect.stringContaining('rollout restart deployment gantry-worker') },
  ]);
});
