/** What is missing or renamed fails closed. */
import { expect, test } from '@jest/globals';
import { MINUTE } from '../../domain/lib/time.js';
import { paths } from '../../kube/paths.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { inPool, NEW, OLD, pool } from '../support.js';
import { failHook, useMemoryLab } from './support.js';

const scene = useMemoryLab();
const STATE = paths.configMaps('gantry', 'gantry-state');

async function nothingMoves(machines) {
  const cordons = () => machines.map((one) => scene.cordonsOf(one).length);
  const before = cordons();
  await sleep(2 * MINUTE);
  expect(cordons()).toEqual(before);
}
const historyIsWritten = () =>
  scene.until(
    'the history',
    () => !scene.state().history && Object.keys(scene.lab.world.configMaps.get('gantry-state').data).length === 1,
  );

test.each([
  ['is deleted', () => scene.lab.remove(STATE)],
  ['loses its key', () => scene.lab.plane.admin.patch(STATE, { data: { 'state.json': null } })],
])('when the state %s nothing starts, and what people decided is back after one command', async (_name, lose) => {
  const machines = await scene.fleet([{}, {}, ...inPool('gpu', 'g')], { pools: [pool('gpu')] });
  const [aborted, free, paused] = machines;
  await scene.run('pause');
  scene.release();
  await scene.reports(aborted, 'Paused');
  await scene.run('abort', aborted.name);
  await scene.run('pause', '--pool', 'gpu', '--reason', 'training');
  await historyIsWritten();

  await lose();
  await nothingMoves(machines);
  const { code, stdout } = await scene.lab.cli('status', '--exit-code');
  expect([code, stdout]).toEqual([3, expect.stringMatching(/^Stalled: the fleet state was lost[^]*gantry recover/)]);
  expect(await scene.run('resume')).toMatch(/^Lifted the pause.\n[^]*To go on: gantry recover/);
  await nothingMoves(machines);

  expect(await scene.run('recover')).toContain('The pool gpu is paused');
  await scene.updated(free);
  expect((await scene.reports(paused, 'Paused')).message).toContain('training');
  await scene.reports(aborted, 'Aborted');
  await scene.recorded('StateLost');
  await scene.recorded('Recovered', { by: 'lab-admin' });
});

test('a halt outlasts the loss of the state, even together with a restart of the workers', async () => {
  const machines = await scene.fleet(3, { rollout: { canary: { nodes: 1, soak: '3s' } } });
  scene.release({ version: NEW, defect: 'fallsBack' });
  await scene.halted(machines);
  await scene.recorded('Halted');
  await historyIsWritten();
  const [worker] = scene.lab.gantry.of('worker');
  await worker.stop();
  await scene.lab.remove(STATE);
  await worker.start();
  await scene.recorded('StateLost');
  expect(await scene.run('recover')).toContain(`gantry resume --allow ${NEW}`);
  await nothingMoves(machines);
});

test('a reinstall starts by itself, but not on a release that was rolled back, and the history can be read in between', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1);
  scene.release();
  await scene.updated(machine);
  await scene.run('rollback');
  await scene.updated(machine, OLD);
  await scene.run('prepare-uninstall');
  await historyIsWritten();
  await Promise.all(lab.gantry.processes.map((process) => process.stop()));
  const gone = [
    STATE,
    paths.configMaps('gantry', 'gantry-config'),
    paths.leases('gantry', 'gantry-planner'),
    paths.shadows('gantry', `brs-${machine.name}`),
  ];
  for (const path of [...gone, ...scene.attempts(machine).map(({ name }) => paths.attempts('gantry', name))])
    await lab.remove(path);

  expect(await scene.run('history')).toMatch(/RolledBack[^]*Uninstalling/);
  expect((await scene.json('report', '--since', '1d')).releases).toMatchObject([
    { version: NEW, deadline: 'rolledBack' },
  ]);
  await lab.gantry.configure({});
  await Promise.all(lab.gantry.processes.map((process) => process.start()));
  await scene.reports(machine, 'ReleaseDenied');
  scene.release('1.11.0');
  await scene.updated(machine, '1.11.0');
});

test('an abort outlasts the shadow', async () => {
  const [machine] = await scene.fleet(1, { rollout: { maxConcurrent: 0 } });
  scene.release();
  await scene.reports(machine, 'Queued');
  await scene.run('abort', machine.name);
  await scene.lab.remove(paths.shadows('gantry', `brs-${machine.name}`));
  await scene.lab.gantry.configure({});
  await nothingMoves([machine]);
  await scene.reports(machine, 'Aborted');
});

test.each([
  ['is renamed', [{ name: 'brokers', selector: 'pool=kafka' }], 'no longer configured'],
  ['is removed', [], 'no longer configured'],
  [
    'gives its name to another',
    [
      { name: 'brokers', selector: 'pool=kafka' },
      { name: 'kafka', selector: 'pool=new' },
    ],
    'rebalancing',
  ],
])('the nodes of a paused pool that %s stay paused', async (_name, pools, words) => {
  const machines = await scene.fleet(inPool('kafka', 'k'), { pools: [pool('kafka')] });
  await scene.run('pause', '--pool', 'kafka', '--reason', 'rebalancing');
  await scene.lab.gantry.configure({ pools });
  scene.release();
  await nothingMoves(machines);
  expect(scene.status(machines[0]).message).toContain(words);
  await scene.run('resume', '--pool', 'kafka');
  await scene.updated(machines);
});

test("an approval does not pass to other nodes that get its pool's name", async () => {
  const needing = (selector) => ({ rollout: { approval: 'required' }, pools: [{ name: 'first', selector }] });
  const machines = await scene.fleet(inPool('prod', 'p'), needing('pool=test'));
  await scene.run('approve', NEW, '--pool', 'first');
  await scene.lab.gantry.configure(needing('pool=prod'));
  scene.release();
  await scene.reports(machines[0], 'AwaitingApproval');
  expect(await scene.run('approve', NEW, '--pool', 'first')).toMatch(/^Approved/);
  await scene.updated(machines);
});

test.each([false, true])('a failed hook holds a renamed pool back (its node is deleted: %s)', async (isDeleted) => {
  const { hooks, failed, other } = await failHook(scene);
  if (isDeleted) await scene.lab.removeMachine(failed);
  await scene.lab.gantry.configure({ pools: [{ name: 'brokers', selector: 'pool=kafka', hooks }] });
  await nothingMoves([other]);
  await scene.run('release', failed.name);
  await scene.updated(other);
  await scene.recorded('Released', { detail: 'It goes on without the afterUncordon hooks.' });
});

test('a failed hook whose NodeUpdate is deleted pauses its pool', async () => {
  const { failed, other } = await failHook(scene);
  await scene.lab.remove(paths.attempts('gantry', scene.attempts(failed).at(-1).name));
  await nothingMoves([other]);
  expect(scene.status(other).message).toMatch(/^Paused by Gantry.* was deleted before the afterUncordon hooks/);
  await scene.run('resume', '--pool', 'kafka');
  await scene.updated(other);
});
