/** An attempt is a record of its own, so what happened to a node is known even if nobody was watching. */
import { expect, test } from '@jest/globals';
import { holdAt, NEW } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const historyOf = async ({ name }) =>
  (await scene.json('history', '--node', name)).entries.map(({ event, reason }) => reason ?? event).sort();

test('two nodes that finish while Temporal is down, and are then removed, halt nothing and are on record', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(4, { rollout: { maxConcurrent: 2 }, reboot: { nodeTimeout: '20s' } });
  for (const { name } of machines) await scene.recorded('Joined', { node: name });
  const boots = machines.map((machine) => holdAt(machine, 'boot'));
  scene.release();
  await scene.until('two reboots', () => boots.filter(({ reached }) => reached).length === 2);
  const [first, rest] = [true, false].map((down) => machines.filter((_, index) => boots[index].reached === down));
  lab.temporal.up = false;
  for (const boot of boots) boot.open();
  for (const machine of first) await scene.givenBack(machine);
  for (const machine of first) await lab.removeMachine(machine);
  lab.temporal.start();

  await scene.updated(rest);
  await scene.recorded('Left', { node: first[1].name, from: NEW });
  expect(await Promise.all(first.map(historyOf))).toEqual(Array(2).fill(['Joined', 'Left', 'Updated']));
  expect([(await scene.json('status')).halts, scene.blamed()]).toEqual([[], {}]);
});

test.each([
  ['after it was given up as lost', (machine) => scene.reports(machine, 'NodeLost')],
  ['before anybody noticed', (machine) => scene.until('the reboot', () => !machine.up)],
])('a node that an update has bricked, deleted %s, counts once and is on record', async (_when, moment) => {
  const [bricked] = await scene.fleet(1, { rollout: { maxFailures: 5 }, reboot: { nodeTimeout: '20s' } });
  scene.release({ version: NEW, defect: 'neverBoots' });
  await moment(bricked);
  await scene.lab.removeMachine(bricked);

  await scene.until('its slot to be free', () => scene.slots().length === 0);
  await scene.recorded('AttemptFailed', { node: bricked.name, reason: 'NodeLost', to: NEW });
  expect(scene.releaseState().failures).toMatchObject([{ node: bricked.name, deleted: true }]);
  expect(scene.attempts(bricked).map(({ status }) => status.outcome.result)).toEqual(['NodeLost']);
});

test('spot nodes that are reclaimed in their reboots, one after the other, halt nothing', async () => {
  const { lab } = scene;
  const labels = { 'karpenter.sh/capacity-type': 'spot' };
  const machines = await scene.fleet(Array(4).fill({ labels }), { rollout: { canary: { nodes: 1, soak: '1s' } } });
  for (const machine of machines) machine.faults.staysDown = true;
  scene.release();
  while (lab.machines.size > 1) {
    const reclaimed = await scene.until('a reboot', () => [...lab.machines.values()].find(({ up }) => !up));
    if (lab.machines.size === 2) for (const one of machines) one.faults.staysDown = one === reclaimed;
    await lab.removeMachine(reclaimed);
  }
  await scene.updated([...lab.machines.values()]);
  expect([(await scene.json('status')).halts, scene.blamed()]).toEqual([[], {}]);
});
