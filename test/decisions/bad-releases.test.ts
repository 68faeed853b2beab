import { expect, test } from '@jest/globals';
import { paths } from '../../kube/paths.js';
import { deployment, only, workload } from '../../lab/machines/workloads.js';
import { isReady } from '../../lab/machines/world.js';
import { NEW, OLD } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const CANARY = { labels: { 'gantry.bottlerocket.aws/canary': 'true' } };
const guarded = (soak) => ({
  rollout: { maxConcurrent: 3, canary: { nodes: 1, soak, bake: '0s' } },
  verify: { timeout: '2s' },
});
const running = (machines, version = NEW) => machines.filter(({ host }) => host.version === version);
const patchNode = (name, body, part = '') => scene.lab.plane.admin.patch(`${paths.nodes(name)}${part}`, body);
const setGpus = ({ name }, count) => {
  const gpus = { 'nvidia.com/gpu': count };
  return patchNode(name, { status: { capacity: gpus, allocatable: gpus } }, '/status');
};
const onBoot = (machine, action) => {
  machine.faults.before = async (step) => void (step === 'boot' && (await action(machine)));
};
const onNew = (machine, behaviour) => (pod) =>
  machine.host.version === NEW && pod.metadata.namespace === 'shop' ? behaviour : undefined;

test.each([
  ['no GPUs', (machine) => setGpus(machine, '0'), 'it has 0 of its 4 nvidia.com/gpu'],
  [
    'a taint that never lifts',
    ({ name }) => {
      const taints = [...scene.lab.node(name).spec.taints, { key: 'cni.example/not-ready', effect: 'NoSchedule' }];
      return patchNode(name, { spec: { taints } });
    },
    'it has the new taint cni.example/not-ready',
  ],
])('a canary that comes back Ready with %s is NodeUnfit, and halts the release', async (_name, defect, loss) => {
  const machines = await scene.fleet([CANARY, {}, {}], guarded('1s'));
  await Promise.all(machines.map((machine) => setGpus(machine, '4')));
  for (const machine of machines) onBoot(machine, defect);
  await scene.releaseToAll(machines);
  await scene.halted(machines);
  expect((await scene.reports(machines[0], 'NodeUnfit', 'Failed')).message).toContain(loss);
  expect(running(machines)).toHaveLength(1);
});

test('a halted release does not excuse the next one with the same defect, and its nodes try that first', async () => {
  const machines = await scene.fleet(4, guarded('1h'));
  await scene.lab.deploy(...machines.map(({ name }) => deployment(`on-${name}`, 1, { spec: only(name) })));
  await scene.releaseToAll(machines, { version: NEW, defect: 'crashesWorkloads' });
  await scene.recorded('Halted', { to: NEW });
  const names = (version) => running(machines, version).map(({ name }) => name);
  const victims = names(NEW);
  await scene.releaseToAll(machines, { version: '1.11.0', defect: 'crashesWorkloads' });
  await scene.recorded('Halted', { to: '1.11.0' });
  expect([victims.length, names('1.11.0')]).toEqual([1, victims]);
});

test('a canary that keeps rebooting by itself halts the release', async () => {
  const machines = await scene.fleet([CANARY, {}], guarded('1h'));
  const [canary] = machines;
  await scene.releaseToAll(machines);
  await scene.updated(canary);
  await canary.reboot();
  await scene.reports(machines[1], 'AwaitingEvidence');
  expect((await scene.json('status')).halts).toEqual([]);
  await canary.reboot();
  expect((await scene.halted(machines)).message).toContain('it keeps rebooting by itself');
});

test('a lost node still counts once it is deleted, or released by force', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(4, { rollout: { maxFailures: 3 }, reboot: { nodeTimeout: '2s' } });
  const lost = [];
  const nextLost = async () => {
    await (
      await scene.until('a reboot', () => machines.find((one) => !one.up && !lost.includes(one)))
    ).reportStatus(false);
    const isLost = (one) => !lost.includes(one) && scene.blamed()?.[one.name] === 'NodeLost';
    lost.push(await scene.until('a lost node', () => machines.find(isLost)));
    return lost.at(-1);
  };
  scene.release({ version: NEW, defect: 'neverBoots' });
  await lab.removeMachine(await nextLost());
  const { name } = await nextLost();
  // The slot is given up on purpose, so the observer must not count the machine as out.
  lost[1].downByOrder = false;
  await scene.until('the release by force', async () => (await lab.cli('release', '--force', name)).code === 0);
  await nextLost();
  const { message } = await scene.halted(machines);
  expect(lost.filter((one) => message.includes(one.name))).toHaveLength(3);
  expect(machines.filter(({ reboots }) => reboots > 0)).toHaveLength(3);
});

test('an x86 canary does not vouch for arm64', async () => {
  const arm = { arch: 'arm64' };
  const machines = await scene.fleet([{}, arm, arm, arm], guarded('1s'));
  const [x86, ...arms] = machines;
  await scene.lab.deploy(...machines.map(({ name }) => deployment(`on-${name}`, 1, { spec: only(name) })));
  for (const machine of arms) machine.faults.ailment = onNew(machine, 'crashloop');
  await scene.releaseToAll([x86], { version: NEW, wave: [x86.name] });
  await scene.until('the x86 canary to pass', () => scene.canary().passed);
  // Pod statuses count in whole seconds, so a soak of one second can end before a crashloop shows.
  await scene.lab.gantry.configure(guarded('1h'));
  scene.release();
  await scene.halted(machines);
  expect([running(arms).length, running(arms, OLD).length]).toEqual([1, 2]);
});

test('a DaemonSet that is slow to start holds the slot', async () => {
  const { lab } = scene;
  const [first, second] = await scene.fleet(2, { reboot: { agentTimeout: '1s' } });
  await lab.deploy(workload('DaemonSet', 'logs'));
  for (const machine of [first, second]) machine.faults.ailment = onNew(machine, 'unready');
  await scene.releaseToAll([first, second]);
  const held = await scene.until('the wait', () =>
    [first, second].find((one) => scene.status(one).message.includes('Gantry waits for shop/DaemonSet/logs')),
  );
  const other = held === first ? second : first;
  expect([scene.cordoned(held), scene.cordonsOf(other)]).toEqual([false, []]);
  for (const machine of [first, second]) machine.faults.ailment = undefined;
  await lab.remove(paths.pods('shop', lab.podsOf('logs').find((pod) => !isReady(pod)).name));
  await scene.updated([first, second]);
});
