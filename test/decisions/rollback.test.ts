import { expect, test } from '@jest/globals';
import { deployment, only } from '../../lab/machines/workloads.js';
import { NEW, OLD, windowIn } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const BAD = { version: '1.11.0', defect: 'crashesWorkloads' };
const guarded = (rollout) => ({
  rollout: { canary: { nodes: 1, soak: '1h' }, ...rollout },
  verify: { timeout: '2s' },
});

/** 1.10.0 lies between what the nodes run and the bad release, and no node must go there. */
async function haltedFleet(values) {
  const machines = await scene.fleet(3, values);
  await scene.lab.deploy(...machines.map(({ name }) => deployment(`on-${name}`, 1, { spec: only(name) })));
  await scene.releaseToAll(machines, BAD);
  scene.release(NEW);
  await scene.recorded('Halted', { to: BAD.version });
  return { machines, canary: machines.find(({ reboots }) => reboots > 0) };
}

const journeys = (machines) => machines.flatMap(({ host }) => host.activated);

test('rollout.onHalt takes the canary back with nobody there, and starts nothing forwards', async () => {
  const { machines, canary } = await haltedFleet(guarded({ onHalt: 'rollback' }));
  await scene.updated(canary, OLD);
  for (const machine of machines) await scene.reports(machine, 'ReleaseDenied');
  expect(journeys(machines)).toEqual([BAD.version, OLD]);
  expect(await scene.recorded('RolledBack')).toMatchObject({
    from: BAD.version,
    to: OLD,
    reason: 'rollout.onHalt is rollback.',
  });
});

test('a rollback waits for its window and stays loud, and with --now waits only for a pause', async () => {
  const { lab } = scene;
  const { machines, canary } = await haltedFleet(guarded());
  const gate = { url: 'http://prometheus.invalid', query: 'up' };
  await lab.gantry.configure({ ...guarded({ gate }), schedule: windowIn(6) });
  expect((await lab.cli('rollback', '--dry-run')).stdout).toMatch(new RegExp(`${canary.name} +1.11.0 +${OLD}`));
  expect((await scene.json('status')).verdict).toBe('Halted: 1.11.0 is not rolling out.');

  await lab.cli('rollback');
  await scene.reports(canary, 'OutsideWindow');
  expect(await lab.cli('status', '--exit-code')).toMatchObject({
    code: expect.not.closeTo(0),
    stdout: expect.stringContaining('Rolling back: nodes still run 1.11.0.'),
  });
  await lab.setPaused(true);
  await lab.cli('rollback', '--now');
  await scene.reports(canary, 'Paused');
  await lab.setPaused(false);
  await scene.updated(canary, OLD);
  expect(journeys(machines)).toEqual([BAD.version, OLD]);
  expect((await scene.json('status')).halts).toEqual([]);
});

test('denying the pinned version stops it', async () => {
  const { lab } = scene;
  lab.repository.reset(OLD, NEW);
  const [machine] = await scene.fleet(1, { updates: { version: NEW }, schedule: windowIn(6) });
  await scene.reports(machine, 'OutsideWindow');
  await lab.gantry.configure({ updates: { version: NEW, deny: [NEW] } });
  await scene.reports(machine, 'ReleaseDenied');
  expect(machine.host.activated).toEqual([]);
});
