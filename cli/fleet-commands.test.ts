import { expect, test } from '@jest/globals';
import { iso } from '../domain/lib/time.js';
import { catchUp, memoryFleet } from '../test/memory.js';
import { resume, rollback } from './fleet-commands.js';
import { history } from './history.js';

/** 1.10.0 was halted long ago, and the fleet went from 1.9.0 to 1.11.0. */
async function pastAnOldHalt() {
  const { fleet, cli } = await memoryFleet(['a', 'b']);
  const at = iso(fleet.now);
  const host = { version: '1.11.0', available: ['1.11.0', '1.10.0', '1.9.0'], chosen: null, staged: null };
  const lastUpdate = { version: '1.11.0', from: '1.9.0', at, workloads: [] };
  for (const name of ['a', 'b']) fleet.patchShadow(name, { status: { host, lastUpdate } });
  await cli.kube.records.updateState((state) => {
    state.releases['aws-k8s-1.34/1.10.0'] = { firstSeenAt: at, halt: { at, evidence: 'It fell back.', workloads: [] } };
  });
  await catchUp(cli);
  return cli;
}

test('rollback undoes the release that the nodes run, not one that was halted months ago', async () => {
  expect((await rollback(await pastAnOldHalt(), {})).data).toEqual({
    rollbacks: [{ from: '1.11.0', to: '1.9.0', nodes: ['a', 'b'] }],
  });
});

test('a rollback enters the history once, with who asked for it and why', async () => {
  const cli = await pastAnOldHalt();
  await rollback(cli, { reason: 'it leaks' });
  expect((await history({ ...cli, options: { output: 'json' } }, {})).data.entries).toMatchObject([
    { event: 'RolledBack', from: '1.11.0', to: '1.9.0', by: expect.any(String), reason: 'it leaks' },
  ]);
});

test('a rollback that Gantry cannot act on is kept, and fails with the cause', async () => {
  const cli = await pastAnOldHalt();
  const fleetPolicy = () => ({ ...cli.fleetPolicy(), refusal: 'there is no 30 February' });
  await expect(rollback({ ...cli, fleetPolicy }, {})).rejects.toThrow(/is recorded, but cannot start yet.*30 February/);
  expect((await cli.kube.records.readState()).releases['aws-k8s-1.34/1.11.0'].rollback.to).toBe('1.9.0');
});

test('resume lifts such a halt only when it is named', async () => {
  const cli = await pastAnOldHalt();
  expect((await resume(cli, {})).text).toBe('The fleet is not paused.');
  expect((await resume(cli, { allow: '1.10.0' })).text).toBe('Lifted the halt of 1.10.0.');
});
