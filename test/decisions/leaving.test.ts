import { expect, test } from '@jest/globals';
import { expendablePod } from '../../lab/machines/workloads.js';
import { barrier, OLD } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const taint = ({ name }, key) =>
  scene.lab.plane.admin.patch(`/api/v1/nodes/${name}`, {
    spec: { taints: key ? [{ key, effect: 'NoSchedule' }] : null },
  });

test('a node that starts to leave in its drain stays cordoned without a slot, until its removal is called off', async () => {
  const { lab } = scene;
  const [leaver, other] = await scene.fleet([{ version: '1.8.0' }, {}], { updates: { deny: [OLD] } });
  await lab.deploy(expendablePod('slow', leaver.name));
  const stopping = barrier();
  leaver.faults.before = (step) => (step === 'stopPod' ? stopping.wait() : undefined);
  await scene.releaseToAll([leaver, other]);
  await scene.until('the drain', () => stopping.reached);
  await taint(leaver, 'karpenter.sh/disrupted');
  await scene.updated(other);
  expect([(await scene.attemptsWhen(leaver, 'NodeLeaving')).setbacks, scene.cordoned(leaver), leaver.reboots]).toEqual([
    0,
    true,
    0,
  ]);
  expect(Object.keys(lab.node(leaver.name).metadata.annotations)).toEqual(['gantry.bottlerocket.aws/left-cordoned']);

  stopping.open();
  await taint(leaver, undefined);
  await scene.updated(leaver);
});

test('nodes that start to leave in their reboot, and never return, count against nothing', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(3, { rollout: { canary: { nodes: 1, soak: '1s' } } });
  for (const machine of machines) machine.faults.staysDown = true;
  scene.release();
  for (const key of ['aws-node-termination-handler/spot-itn', 'karpenter.sh/disrupted']) {
    const machine = await scene.until('a reboot', () => [...lab.machines.values()].find(({ up }) => !up));
    if (key.startsWith('karp')) for (const one of machines) one.faults.staysDown = one === machine;
    await taint(machine, key);
    await scene.until('its slot to be free', () => !scene.isHeld(machine));
    expect(scene.cordoned(machine)).toBe(true);
    await lab.removeMachine(machine);
  }
  await scene.updated([...lab.machines.values()]);
  expect([scene.blamed(), scene.rebootsJudged()]).toEqual([{}, { tried: 1, vanishedInARow: [] }]);
});
