import { expect, test } from '@jest/globals';
import { paths } from '../../kube/paths.js';
import { BEHAVIOUR } from '../../lab/machines/kubelet.js';
import { deployment, only, workload } from '../../lab/machines/workloads.js';
import { isReady } from '../../lab/machines/world.js';
import { NEW } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const CANARY = { labels: { 'gantry.bottlerocket.aws/canary': 'true' } };
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';
const guarded = (soak) => ({ rollout: { canary: { nodes: 1, soak, bake: '0s' } }, verify: { timeout: '4s' } });
const oneOnEach = (machines) => machines.map(({ name }) => deployment(`on-${name}`, 1, { spec: only(name) }));
const podOn = (app, { name }) => scene.lab.podsOf(app).find(({ spec }) => spec.nodeName === name);
const restartsOf = (pod) => pod?.status.containerStatuses?.[0].restartCount ?? 0;
const behave = ({ name }, behaviour) =>
  scene.lab.plane.admin.patch(paths.pods('shop', name), { metadata: { annotations: { [BEHAVIOUR]: behaviour } } });

async function finishes(machines) {
  await scene.until(
    'the end of the rollout',
    () =>
      machines.some((one) => scene.status(one).reason === 'Halted') ||
      machines.every(({ host }) => host.version === NEW),
  );
  expect([(await scene.json('status')).halts, scene.blamed()]).toEqual([[], {}]);
  await scene.updated(machines);
}

test('a node that will last is the canary, and autoscalers must leave it alone until it has passed', async () => {
  const { lab } = scene;
  const karpenter = (type) => ({ labels: { 'karpenter.sh/nodepool': 'a', 'karpenter.sh/capacity-type': type } });
  const machines = await scene.fleet([karpenter('spot'), karpenter('on-demand')], guarded('1h'));
  const [, canary] = machines;
  await lab.deploy(...oneOnEach(machines));
  await scene.releaseToAll(machines);
  await scene.updated(canary);
  expect([scene.cordoned(canary), lab.node(canary.name).metadata.annotations[DO_NOT_DISRUPT]]).toEqual([false, 'true']);
  await lab.gantry.configure(guarded('1s'));
  await finishes(machines);
  await scene.until('the marks to go', () => machines.every(({ name }) => !lab.node(name).metadata.annotations));
});

test('a pod that has always crashed now and then is not blamed', async () => {
  const { lab } = scene;
  const machines = await scene.fleet([CANARY, {}], guarded('8s'));
  const flaky = deployment('flaky', 1, { behaviour: 'flaky', spec: only(machines[0].name) });
  await lab.deploy(flaky, ...oneOnEach(machines));
  await scene.until('its third crash', () => restartsOf(lab.podsOf('flaky')[0]) >= 3);
  await scene.releaseToAll(machines);
  await scene.updated(machines[0]);
  await scene.until('five crashes on the release', () => restartsOf(lab.podsOf('flaky')[0]) >= 5);
  await finishes(machines);
});

test("one short exit of a DaemonSet's pod with earlier restarts, and a broken revision, are not blamed", async () => {
  const { lab } = scene;
  const machines = await scene.fleet([CANARY, {}], guarded('1h'));
  const [canary] = machines;
  const db = (behaviour) => workload('StatefulSet', 'db', 2, { behaviour, near: canary.name });
  await lab.deploy(workload('DaemonSet', 'logs'), db('healthy'), ...oneOnEach(machines));
  for (const count of [1, 2]) {
    await canary.reboot();
    await scene.until(
      'its restart',
      () => restartsOf(podOn('logs', canary)) === count && isReady(podOn('logs', canary)),
    );
  }
  await scene.releaseToAll(machines);
  await scene.updated(canary);

  await behave(podOn('logs', canary), 'exitsOnce');
  await lab.apply(db('unready'));
  const broken = await scene.until('the broken revision', () =>
    lab
      .podsOf('db')
      .find(({ metadata, status }) => metadata.annotations[BEHAVIOUR] === 'unready' && status.phase === 'Running'),
  );
  expect(broken.spec.nodeName).toBe(canary.name);
  await scene.until('the exit to be over', () => restartsOf(podOn('logs', canary)) === 4);
  // The soak outlasts the time after which a pod that is not Ready would count.
  const soakedMs = Date.now() - scene.canary().soakFrom;
  await lab.gantry.configure(guarded(`${Math.ceil(soakedMs / 1000) + 8}s`));
  await finishes(machines);
});

test("Gantry's own pods are no evidence, since they are unready whenever Temporal is down", async () => {
  const { lab } = scene;
  const machines = await scene.fleet([CANARY, {}], guarded('8s'));
  const labels = { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': 'ui' };
  await lab.deploy(...oneOnEach(machines), workload('DaemonSet', 'own', undefined, { namespace: 'gantry', labels }));
  await scene.releaseToAll(machines);
  await scene.updated(machines[0]);
  const unready = { metadata: { annotations: { [BEHAVIOUR]: 'unready' } } };
  await lab.plane.admin.patch(paths.pods('gantry', podOn('own', machines[0]).name), unready);
  await finishes(machines);
});

test('weeks after a rollout, crashing pods and a node from an older image halt nothing', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(2, guarded('1s'));
  await lab.deploy(workload('DaemonSet', 'logs'), ...oneOnEach(machines));
  await scene.releaseToAll(machines);
  await finishes(machines);
  await scene.backdateUpdates(machines, new Date(Date.now() - 21 * 86_400_000).toISOString());
  await Promise.all(lab.podsOf('logs').map((pod) => behave(pod, 'crashloop')));

  await lab.setPaused(true);
  const [late] = await lab.addMachines(1);
  await scene.until('the pods to have crashed for a while', () =>
    machines.every((one) => restartsOf(podOn('logs', one)) >= 107),
  );
  await lab.setPaused(false);
  await finishes([late]);
});
