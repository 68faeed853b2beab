import { expect, test } from '@jest/globals';
import { drain } from '../activities/node/drain.js';
import { paths } from '../kube/paths.js';
import { eventually } from '../lab/support/wait.js';
import { catchUp, cordonStep, grant, memoryFleet, run } from './memory.js';

test.each([
  ['does not attach', ['db'], []],
  ['stays attached', ['db', 'logs'], ['logs']],
])("a drain waits for an evicted pod's volume, beside a DaemonSet whose claim %s", async (_name, before, after) => {
  const { fleet, worker } = await memoryFleet(['a']);
  const attach = (names) => fleet.patchNode('a', { status: { volumesAttached: names.map((name) => ({ name })) } });
  const daemonSet = { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'logs', controller: true };
  for (const [name, ownerReferences] of Object.entries({ db: [], logs: [daemonSet] })) {
    fleet.addPod(name, 'a');
    const body = { metadata: { ownerReferences }, spec: { volumes: [{ persistentVolumeClaim: { claimName: name } }] } };
    fleet.api.handle('PATCH', paths.pods('shop', name), { body });
  }
  attach(before);
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  const deadline = () => fleet.attempts('a')[0].deadline;
  const first = deadline();
  fleet.now = Date.parse(first) - 1000;
  let drained = false;
  const draining = drain(worker, attempt).then(() => (drained = true));
  await eventually('the wait for volumes to begin', () => deadline() > first);
  await catchUp(worker);
  await new Promise(setImmediate);
  expect(drained).toBe(false);
  attach(after);
  await draining;
});

test('a rerun of the drain neither restarts the wait for volumes nor moves its deadline', async () => {
  const { fleet, worker } = await memoryFleet(['a'], { drain: { timeout: '1m', volumeDetachTimeout: '2m' } });
  fleet.addPod('db', 'a');
  const body = { spec: { volumes: [{ persistentVolumeClaim: { claimName: 'db' } }] } };
  fleet.api.handle('PATCH', paths.pods('shop', 'db'), { body });
  fleet.patchNode('a', { status: { volumesAttached: [{ name: 'db' }] } });
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  const first = drain(worker, attempt);
  await eventually('the wait for volumes', () => fleet.attempts('a')[0].stage.is === 'DetachingVolumes');
  const [{ stage, deadline }] = fleet.attempts('a');
  fleet.now += 121_000;
  await Promise.all([drain(worker, attempt), first]);
  expect(fleet.attempts('a')).toMatchObject([{ stage, deadline }]);
});
