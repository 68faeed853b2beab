import { expect, test } from '@jest/globals';
import { expendablePod, budget, deployment } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, OLD, useLab, windowIn } from '../support.js';

const scene = useLab({ agents: 'shared' });

const patchNode = ({ name }, patch) => scene.lab.plane.admin.patch(`/api/v1/nodes/${name}`, patch);
const taint = (machine, key) => patchNode(machine, { spec: { taints: key ? [{ key, effect: 'NoSchedule' }] : null } });
const marked = (value) => ({ annotations: { 'karpenter.sh/do-not-disrupt': value } });

test("a blocked Deployment's node is named, goes last, and is given back with no other pod moved", async () => {
  const { lab } = scene;
  const [blocked, free] = await scene.fleet([{ version: '1.8.0' }, {}, { labelled: false }], {
    drain: { trialTimeout: '4s' },
    updates: { deny: [OLD] },
  });
  await lab.deploy(
    deployment('ledger', 1, { near: blocked.name }),
    budget('ledger', { maxUnavailable: 0 }),
    deployment('bystander', 2, { near: blocked.name }),
  );
  scene.release();
  expect((await scene.reports(blocked, 'DrainBlocked', 'Blocked')).message).toMatch(
    /evicts only the pods that block it, for up to 4s\.\nshop\/ledger-\S+: PodDisruptionBudget shop\/ledger allows no eviction/,
  );
  expect(scene.cordonsOf(blocked)).toEqual([]);
  const metrics = async () =>
    (await fetch(`http://127.0.0.1:${lab.gantry.of('worker')[0].sandbox.port}/metrics`)).text();
  expect(await metrics()).toContain(`gantry_node_awaits_try{node="${blocked.name}"} 1`);
  await scene.givenBack(blocked);
  await scene.until('the setback', () =>
    /No other pod was evicted\.\nshop\/ledger/.test(scene.status(blocked).message),
  );
  expect(await metrics()).not.toContain('gantry_node_awaits_try{');
  expect(lab.observer.cordons.map(({ node }) => node)).toEqual([free.name, blocked.name]);
  expect(new Set(scene.evictions().map(({ pod, code }) => `${pod.split('-')[0]} ${code}`))).toEqual(
    new Set(['ledger 429']),
  );

  await scene.retry(blocked);
  await scene.until('a second trial', () => scene.tally(blocked).setbacks === 2);
  // The backoff is two hours by now.
  await lab.apply(budget('ledger', { maxUnavailable: 1 }));
  await scene.updated(blocked);
});

test('a busy node waits cordoned for its protected pods, through a closed window, or is given back', async () => {
  const { lab } = scene;
  const values = (wait, hours) => ({
    rollout: ALL_AT_ONCE,
    drain: { doNotDisturbWait: wait },
    schedule: windowIn(hours),
  });
  const [busy] = await scene.fleet([{}, { labelled: false }], values('0s', -1));
  await lab.deploy(
    expendablePod('job', busy.name, { ...marked('4h'), spec: { restartPolicy: 'Never' } }),
    expendablePod('expired', busy.name, marked('1s')),
  );
  scene.release();
  await scene.until('the advice', () =>
    /\nshop\/job: .* until [^]*drain\.doNotDisturbWait/.test(scene.status(busy).message),
  );

  await lab.gantry.configure(values('2s', -1));
  await scene.givenBack(busy);
  await scene.until('the setback', () => scene.status(busy).message.includes('reached drain.doNotDisturbWait'));
  await lab.gantry.configure(values('10m', -1));
  await scene.retry(busy);
  expect((await scene.reports(busy, 'DoNotDisturb', 'Draining')).message).toContain('shop/job');

  await lab.gantry.configure(values('10m', 6));
  await lab.plane.admin.patch('/api/v1/namespaces/shop/pods/job', {
    metadata: { annotations: { 'lab/behaviour': 'complete' } },
  });
  await scene.until('the wait for a window', () => scene.hold(busy).blockedBy?.includes('when the next window opens'));
  expect(scene.evictions()).toEqual([]);
  await lab.gantry.configure(values('10m', -1));
  await scene.updated(busy);
  expect(scene.cordonsOf(busy)).toHaveLength(2);
});

test('a node that is leaving is left alone', async () => {
  const [deleted, tainted, staying] = await scene.fleet(3);
  await patchNode(deleted, { metadata: { finalizers: ['karpenter.sh/termination'] } });
  await scene.lab.remove(`/api/v1/nodes/${deleted.name}`);
  await taint(tainted, 'ToBeDeletedByClusterAutoscaler');
  scene.release();
  await scene.updated(staying);
  expect((await scene.reports(deleted, 'NodeLeaving', 'Waiting')).message).toContain('it is being deleted');
  expect((await scene.reports(tainted, 'NodeLeaving', 'Waiting')).message).toContain('ToBeDeletedByClusterAutoscaler');
  expect(scene.lab.observer.cordons.map(({ node }) => node)).toEqual([staying.name]);
  await patchNode(deleted, { metadata: { finalizers: null } });
});
