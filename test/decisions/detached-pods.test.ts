import { expect, test } from '@jest/globals';
import { deployment } from '../../lab/machines/workloads.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const pods = () => scene.lab.podsOf('web').filter(({ metadata }) => !metadata.deletionTimestamp);
const isDetached = () => pods().some(({ metadata }) => !metadata.labels['pod-template-hash']);
const workers = () => scene.lab.gantry.of('worker');
const killWorkers = () => Promise.all(workers().map((worker) => worker.stop('SIGKILL')));
const startWorkers = () => Promise.all(workers().map((worker) => worker.isRunning || worker.start()));

test.each([
  ['a timeout', () => undefined],
  ['a pause', () => scene.run('pause')],
  ['a killed worker', () => killWorkers().then(startWorkers)],
  ['a lost Temporal', () => (scene.lab.temporal.up = false)],
  ['a release with no worker', ({ name }) => killWorkers().then(() => scene.run('release', name))],
  ['an uninstall with no worker', () => killWorkers().then(() => scene.run('prepare-uninstall'))],
])('a pod whose replacement cannot start gets its label back after %s', async (_name, wayOut) => {
  const [machine, other] = await scene.fleet([{}, { labelled: false }]);
  await scene.lab.deploy(deployment('web', 1, { near: machine.name }));
  const [{ uid }] = pods();
  other.faults.cannotPull = () => true;
  scene.release();
  await scene.until('the surge', isDetached);
  await wayOut(machine);
  await scene.until('the way back', () => !isDetached() && pods().length === 1 && !scene.cordoned(machine));
  expect([pods()[0].uid, machine.reboots]).toEqual([uid, 0]);
  scene.lab.temporal.up = true;
  await startWorkers();
  await scene.until('the slot', () => scene.slots().length === 0);
});
