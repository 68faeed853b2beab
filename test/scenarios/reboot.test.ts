import { expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { expendablePod } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, holdAt, NEW, OLD, useLab } from '../support.js';

const scene = useLab();

test('an agent that needs the uncordon gets it from a timer, and the fleet goes on', async () => {
  const [lost, next] = await scene.fleet([{ version: '1.8.0' }, {}], {
    reboot: { agentTimeout: '2s' },
    updates: { deny: [OLD] },
  });
  lost.faults.agent = 'dead';
  await scene.releaseToAll([lost, next]);
  await scene.reports(lost, 'AgentLost', 'Verifying');
  expect([scene.cordoned(lost), scene.cordonsOf(next)]).toEqual([false, []]);
  expect((await scene.history(lost)).map(({ eventType }) => eventType)).toContain('EVENT_TYPE_TIMER_FIRED');

  lost.faults.agent = 'needsUncordon';
  await scene.updated([lost, next]);
  expect([lost.reboots, scene.attempts(lost).at(-1).status.outcome.result]).toEqual([1, 'Updated']);
});

test('a retry is taken whatever its payload, even one that cannot be decoded', async () => {
  const machines = await scene.fleet(6, { rollout: ALL_AT_ONCE });
  const [bare, nested, nothing, binary, plain, undecodable] = machines;
  for (const { host } of machines) host.faults.failing = ['prepare'];
  scene.release();
  for (const machine of machines) await scene.reports(machine, 'StageFailed');
  for (const { host } of machines) host.faults = {};

  // No input, JSON of any shape, and the two encodings that tctl sends.
  await scene.retry(bare);
  await scene.retry(nested, '--input', '{"reason":{"deep":[1]}}', '--input', '42');
  await scene.retry(nothing, '--input', 'null');
  const connection = await Connection.connect({ address: scene.lab.temporal.address });
  for (const [{ name }, encoding, data] of [
    [binary, 'binary/null', ''],
    [plain, 'json/plain', '"again"'],
  ]) {
    const input = { payloads: [{ metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from(data) }] };
    await new Client({ connection }).workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: `node-update-${name}` },
      signalName: 'retry',
      input,
    });
  }
  await connection.close();
  await scene.retry(undecodable, '--input', 'not json', '--input-meta', 'encoding=text/unknown');
  await scene.updated(machines);
  expect(machines.map(({ reboots }) => reboots)).toEqual([1, 1, 1, 1, 1, 1]);
});

test("someone else's cordon is respected, before and during an update", async () => {
  const { lab } = scene;
  const [before, uncordoned, recordoned, kept] = await scene.fleet(4, { rollout: ALL_AT_ONCE });
  await lab.cordonByHand(before);
  await lab.deploy(expendablePod('a', uncordoned.name));
  const gates = [holdAt(uncordoned, 'stopPod'), holdAt(recordoned, 'boot'), holdAt(kept, 'boot')];
  scene.release();
  await scene.until('the updates', () => gates.every(({ reached }) => reached));
  await lab.cordonByHand(uncordoned, false);
  await lab.cordonByHand(recordoned, false);
  await lab.cordonByHand(recordoned);
  await lab.kubectl('annotate', 'node', kept.name, 'gantry.bottlerocket.aws/keep-cordoned=true');
  lab.observer.foreignCordons.add(kept.name);
  for (const gate of gates) gate.open();

  expect((await scene.reports(uncordoned, 'Aborted')).message).toContain('Someone uncordoned the node');
  await scene.updated([recordoned, kept]);
  await scene.reports(before, 'Cordoned', 'Blocked');
  expect([before, uncordoned, recordoned, kept].map((machine) => [scene.cordoned(machine), machine.reboots])).toEqual([
    [true, 0],
    [false, 0],
    [true, 1],
    [true, 1],
  ]);
  await lab.cordonByHand(before, false);
  await scene.updated(before);
});

test('cancelling or terminating a workflow leaves no cordon, no armed host and no slot', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(4, { rollout: ALL_AT_ONCE });
  const [draining, activating, rebooting, terminated] = machines;
  await lab.deploy(expendablePod('a', draining.name), expendablePod('b', terminated.name));
  const gates = [
    holdAt(draining, 'stopPod'),
    holdAt(activating, 'activate'),
    holdAt(rebooting, 'boot'),
    holdAt(terminated, 'stopPod'),
  ];
  scene.release();
  await scene.until('the updates', () => gates.every(({ reached }) => reached));
  for (const machine of [draining, activating, rebooting]) await scene.workflow('cancel', machine);
  await scene.workflow('terminate', terminated);
  await scene.until('the cancel to be seen', () => scene.hold(activating).outcome);
  await scene.until('the terminated one to be given back', () => scene.cordonsOf(terminated)[0].until);
  await scene.givenBack(draining);
  for (const gate of gates) gate.open();

  await scene.reports(draining, 'Aborted');
  await scene.reports(activating, 'Aborted');
  await scene.updated([rebooting, terminated]);
  await scene.until('every grant to go', () => scene.slots().length === 0);
  expect([activating.host.activated, activating.host.armed]).toEqual([[NEW], false]);
  expect(machines.map(({ reboots }) => reboots)).toEqual([0, 0, 1, 1]);
});
