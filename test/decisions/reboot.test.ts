import { expect, test } from '@jest/globals';
import { expendablePod, deployment, workload } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, holdAt, NEW, OLD, OPT_IN } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

test('each way that a host can fail has its reason, leaves the node in service, and yields to a retry', async () => {
  const values = { rollout: ALL_AT_ONCE, reboot: { nodeTimeout: '8s', agentTimeout: '1s' }, verify: { timeout: '2s' } };
  const machines = await scene.fleet(6, values);
  const [silent, ignoring, refusing, undownloadable, unactivatable, mute] = machines;
  silent.faults.agent = 'dead';
  ignoring.host.faults.reboot = 'ignored';
  refusing.host.faults = { reboot: 'refused', failing: ['deactivate'] };
  undownloadable.host.faults.failing = ['prepare'];
  unactivatable.host.faults.failing = ['activate'];
  mute.host.faults.reboot = 'ignored';
  scene.release();
  // With its agent gone too, only the Lease can show that this one never rebooted.
  await scene.until('the order', () => mute.host.commands.includes('reboot'));
  await scene.lab.agentOf(mute).stop();

  expect((await scene.reports(silent, 'AgentLost', 'Failed')).message).toContain(
    'its agent has not reported since the reboot',
  );
  expect(await scene.attemptsWhen(ignoring, 'RebootIgnored', 'Failed')).toMatchObject({ reboots: 1, setbacks: 1 });
  expect((await scene.reports(undownloadable, 'StageFailed', 'Failed')).message).toContain('No space left on device');
  await scene.reports(unactivatable, 'ActivateFailed', 'Failed');
  expect((await scene.attemptsWhen(refusing, 'Armed', 'Failed')).setback.message).toContain('Operation inhibited');
  expect((await scene.attemptsWhen(mute, 'Armed', 'Failed')).setback.reason).toBe('RebootIgnored');
  expect(machines.filter((machine) => scene.cordoned(machine))).toEqual([]);
  expect([ignoring.host.armed, refusing.host.armed, scene.cordonsOf(undownloadable)]).toEqual([false, true, []]);

  for (const machine of machines) machine.host.faults = {};
  silent.faults.agent = undefined;
  await scene.lab.agentOf(mute).start();
  await scene.reports(refusing, 'RebootIgnored');
  await scene.reports(mute, 'RebootIgnored');
  expect([refusing.host.armed, mute.host.armed]).toEqual([false, false]);

  for (const machine of [ignoring, refusing, mute, undownloadable, unactivatable]) await scene.retry(machine);
  await scene.updated(machines);
  expect(machines.map(({ reboots }) => reboots)).toEqual([1, 1, 1, 1, 1, 1]);
});

test('a node that does not return keeps its slot, although it reads as Ready, and is finished when it does', async () => {
  const [lost, next] = await scene.fleet([{ version: '1.8.0' }, {}], {
    reboot: { nodeTimeout: '3s', agentTimeout: '1s' },
    updates: { deny: [OLD] },
  });
  lost.faults.staysDown = true;
  await scene.releaseToAll([lost, next]);
  await scene.reports(lost, 'NodeLost', 'Failed');
  await lost.reportStatus(false);
  expect(await scene.lab.cli('release', lost.name)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('it is down, so it still counts towards rollout.maxConcurrent'),
  });
  await scene.reports(next, 'Queued');
  expect([scene.cordoned(lost), scene.cordonsOf(next)]).toEqual([true, []]);
  await lost.powerOn();
  await scene.updated([lost, next]);
  expect(lost.reboots).toBe(1);
});

test('a boot that falls back is tried until maxAttempts, and once more for each retry', async () => {
  const [machine] = await scene.fleet(1, { rollout: { maxAttempts: 2, retryBackoff: '1s' } });
  scene.release({ version: NEW, defect: 'fallsBack' });
  const gaveUp = (reboots) => scene.says(machine, `Gave up after ${reboots} reboots`);
  await gaveUp(2);
  expect([scene.status(machine).reason, scene.status(machine).current_state, machine.reboots]).toEqual([
    'BootFallback',
    'ErrorReset',
    2,
  ]);
  expect((await scene.lab.cli('retry', machine.name)).code).toBe(0);
  await gaveUp(3);
  expect([machine.reboots, scene.cordoned(machine)]).toEqual([3, false]);
});

test('the uncordon waits for DaemonSet pods, and the slot for displaced workloads, but not for Jobs or broken pods', async () => {
  const { lab } = scene;
  const [first, second, spare] = await scene.fleet([{ version: '1.8.0' }, {}, { labelled: false }], {
    updates: { deny: [OLD] },
  });
  const onSpare = {
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [
            { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'NotIn', values: [second.name] }] },
          ],
        },
      },
    },
  };
  await lab.cordonByHand(spare);
  const jobPod = expendablePod('report', first.name, { spec: { restartPolicy: 'Never', ...onSpare } });
  const job = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: jobPod.metadata,
    spec: { template: { metadata: { labels: { app: 'report' } }, spec: { ...jobPod.spec, nodeName: undefined } } },
  };
  await lab.deploy(
    workload('DaemonSet', 'cni', undefined),
    deployment('web', 1, { spec: onSpare, annotations: { 'gantry.bottlerocket.aws/may-go-down': 'true' } }),
    deployment('broken', 1, { behaviour: 'unready', spec: onSpare }),
    job,
  );
  await lab.cordonByHand(spare, false);
  const daemon = lab.podsOf('cni').find(({ spec }) => spec.nodeName === first.name);
  const behave = (behaviour) =>
    lab.plane.admin.patch(`/api/v1/namespaces/shop/pods/${daemon.name}`, {
      metadata: { annotations: { 'lab/behaviour': behaviour } },
    });
  const starting = holdAt(spare, 'startPod');
  first.faults.before = async (step) => void (step === 'boot' && (await behave('unready')));
  await scene.releaseToAll([first, second]);

  await scene.until(
    'the agent on the new boot',
    () => scene.status(first).host?.version === NEW && scene.status(first).host.check,
  );
  await scene.says(first, 'Waiting for the agent and DaemonSet pods');
  expect(scene.cordoned(first)).toBe(true);
  await behave('healthy');
  await scene.until('the wait for workloads', () =>
    /Gantry waits for shop\/ReplicaSet\/web-\w+, until/.test(scene.status(first).message),
  );
  expect([scene.cordoned(first), scene.cordonsOf(second)]).toEqual([false, []]);
  starting.open();
  await scene.updated([first, second], NEW, 40_000);
});

test('a DaemonSet pod that is Ready only in its status from before the reboot does not count as back', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { reboot: { agentTimeout: '6s' } });
  await lab.deploy(workload('DaemonSet', 'cni', undefined));
  // Pod times have whole seconds, and no real node is drained in the second in which its pods started.
  const startedAt = Date.parse(lab.podsOf('cni')[0].status.containerStatuses[0].state.running.startedAt);
  await scene.until('the next second', () => Date.now() > startedAt + 1000);
  const refresh = holdAt(machine, 'refreshPod');
  scene.release();
  await scene.says(machine, 'Waiting for the agent and DaemonSet pods');
  const { deadline } = scene.timesOf(machine);
  await scene.until('the uncordon', () => !scene.cordoned(machine));
  expect(Date.now()).toBeGreaterThanOrEqual(deadline);
  refresh.open();
  await scene.updated(machine);
});

test('nodes that are deleted, replaced, unlabelled, rebooted or updated by hand in mid-update leak nothing', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(5, { rollout: ALL_AT_ONCE });
  const [deleted, replaced, unlabelled, rebooted, byHand] = machines;
  await lab.deploy(...[deleted, unlabelled, rebooted, byHand].map(({ name }) => expendablePod(`on-${name}`, name)));
  const gates = machines.map((machine) => holdAt(machine, machine === replaced ? 'boot' : 'stopPod'));
  scene.release();
  await scene.until('the updates', () => gates.every(({ reached }) => reached));

  await lab.removeMachine(deleted);
  await lab.removeMachine(replaced);
  await scene.until('the deletion to be seen', () => !scene.slots().includes(replaced.name));
  const [successor] = await lab.addMachines([{ name: replaced.name }]);
  await lab.label(unlabelled, { [OPT_IN]: null });
  byHand.host.version = NEW;
  await Promise.all([rebooted.reboot(), byHand.reboot()]);
  await scene.givenBack(unlabelled);
  await scene.givenBack(byHand);
  for (const gate of gates) gate.open();

  await scene.updated([successor, rebooted]);
  await scene.until('every grant to go', () => scene.slots().length === 0);
  await scene.until('the shadow to go', () => !lab.world.shadows.get(`brs-${unlabelled.name}`));
  expect([successor, unlabelled, rebooted, byHand].map(({ reboots }) => reboots)).toEqual([1, 0, 1, 0]);
});

// Gantry fails this: failures are kept by node name, and only a plan in which the name is absent separates the two nodes.
test("a node that takes a deleted node's name while no worker runs does not inherit its failure", async () => {
  const { lab } = scene;
  const [replaced] = await scene.fleet(2, { rollout: ALL_AT_ONCE });
  holdAt(replaced, 'boot');
  scene.release();
  await scene.until('the reboot', () => !replaced.up && scene.isKnownToReboot(replaced));
  const [worker] = lab.gantry.of('worker');
  await worker.stop('SIGTERM');
  await lab.removeMachine(replaced);
  const [successor] = await lab.addMachines([{ name: replaced.name }]);
  await worker.start();
  await scene.recorded('Updated', { node: successor.name });
  await scene.until('its verdict', () => ['UpToDate', 'Failed'].includes(scene.status(successor).phase));
  expect(scene.status(successor).phase).toBe('UpToDate');
});
