import { expect, test } from '@jest/globals';
import { iso } from '../domain/lib/time.js';
import { ensureState } from '../runtime/ensure-state.js';
import { paths } from '../kube/paths.js';
import { catchUp, memoryFleet, planned } from '../test/memory.js';
import { resume } from './fleet-commands.js';
import { prepareUninstall } from './uninstall.js';

test('a pause from before outlasts an uninstall that is called off', async () => {
  const { fleet, cli } = await memoryFleet(['a']);
  const pause = { kind: 'pause', by: 'ops', why: 'incident', at: iso(fleet.now) };
  await cli.kube.records.updateState((state) => state.directives.push(pause));
  await prepareUninstall(cli);
  await catchUp(cli);
  await resume(cli, {});
  expect((await cli.kube.records.readState()).directives).toEqual([pause]);
});

test('a worker starts nothing, and makes no new state, when an uninstall deletes the state before the worker', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a']);
  await prepareUninstall(cli);
  await planned(worker);
  for (const name of ['gantry-config', 'gantry-state']) fleet.api.handle('DELETE', paths.configMaps('gantry', name));
  await ensureState(worker);
  expect([(await planned(worker)).admitted, fleet.api.all('configmaps')]).toEqual([[], []]);
});
