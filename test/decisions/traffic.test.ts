/** A pod that is Ready somewhere is not yet a service that stays up. */
import { expect, test } from '@jest/globals';
import { MINUTE } from '../../domain/lib/time.js';
import { deployment, service } from '../../lab/machines/workloads.js';
import { isReady } from '../../lab/machines/world.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();
const UNBALANCED = 'node.kubernetes.io/exclude-from-external-load-balancers';
const LONG = 10 * MINUTE;
const isOn = (app, { name }) =>
  scene.lab.podsOf(app).some(({ spec, metadata }) => spec.nodeName === name && !metadata.deletionTimestamp);

test.each([
  ['Local', 1, true],
  ['Local', 3, true],
  ['Cluster', 1, false],
])(
  'behind a load balancer with the traffic policy %s, the last of %i pods stays until the balancer has had a minute: %s',
  async (externalTrafficPolicy, replicas, stays) => {
    const [machine] = await scene.fleet([{}, { labelled: false }], { drain: { timeout: '30m' } });
    const near = { near: machine.name };
    await scene.lab.deploy(deployment('web', replicas, near), deployment('other', 1, near));
    await scene.lab.apply(service('web', { type: 'LoadBalancer', externalTrafficPolicy }));
    scene.release();
    await scene.until('the cordon', () => scene.cordoned(machine));
    const cordonedAt = Date.now();
    const leavesAfter = async (app) => {
      await scene.until(`${app} to leave`, () => !isOn(app, machine), LONG);
      return Date.now() - cordonedAt;
    };
    expect(await leavesAfter('other')).toBeLessThan(MINUTE / 2);
    expect((await leavesAfter('web')) > MINUTE - 1000).toBe(stays);
    await scene.updated(machine, undefined, LONG);
  },
);

test.each([
  [1, 1],
  [2, 1],
  [2, 2],
])(
  'a balancer with the traffic policy Local always has a node with one of %i pods, with %i nodes at a time',
  async (replicas, maxConcurrent) => {
    const values = { drain: { timeout: '30m' }, rollout: { maxConcurrent } };
    const [spare, ...machines] = await scene.fleet([{ labelled: false }, {}, {}], values);
    const { lab } = scene;
    await lab.cordonByHand(spare);
    await lab.deploy(deployment('web', replicas, { startMs: 5000 }));
    await lab.cordonByHand(spare, false);
    await lab.apply(service('web', { type: 'LoadBalancer', externalTrafficPolicy: 'Local' }));
    expect(machines.filter((machine) => isOn('web', machine))).toHaveLength(replicas);
    const isTarget = (pod) => isReady(pod) && !(UNBALANCED in lab.node(pod.spec.nodeName).metadata.labels);
    let gaps = 0;
    const probe = setInterval(() => (gaps += Number(!lab.podsOf('web').some(isTarget))), 500);
    scene.release();
    await scene.updated(machines, undefined, LONG).finally(() => clearInterval(probe));
    expect(gaps).toBe(0);
  },
);

test.each([
  ['the cordon', { key: 'node.kubernetes.io/unschedulable', operator: 'Exists' }],
  ['every NoSchedule taint', { effect: 'NoSchedule', operator: 'Exists' }],
])('the replacement of a single pod that tolerates %s starts on another node', async (_name, toleration) => {
  const [machine, other] = await scene.fleet([{}, { labelled: false }]);
  await scene.lab.deploy(deployment('web', 1, { near: machine.name, spec: { tolerations: [toleration] } }));
  scene.release();
  await scene.until('the reboot', () => machine.reboots > 0);
  expect([isOn('web', machine), isOn('web', other)]).toEqual([false, true]);
  await scene.updated(machine);
  await scene.until('the taint to go', () => !scene.lab.node(machine.name).spec.taints?.length);
});
