import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { app } from '../../lab/cluster/manifests.js';
import { budget } from '../../lab/machines/workloads.js';
import { isReady } from '../../lab/machines/world.js';
import { NEW } from '../support.js';
import { BRISK, useCluster } from './support.js';

const MACHINE_WIDE = [
  'vm/overcommit_memory',
  'vm/panic_on_oom',
  'kernel/panic',
  'kernel/panic_on_oops',
  'kernel/keys/root_maxkeys',
  'net/netfilter/nf_conntrack_max',
];
const machineSettings = () => MACHINE_WIDE.map((name) => readFileSync(`/proc/sys/${name}`, 'utf8'));
const settingsBefore = machineSettings();

const scene = useCluster(1);

test('the only node is updated at the first attempt, with no cluster DNS from the drain to the uncordon', async () => {
  const { lab, nodes } = scene;
  await scene.install();
  await lab.deploy(app('web', 2));
  scene.release();
  await scene.until('the reboot', () => nodes[0].reboots > 0);
  expect(lab.podsOf('coredns').map(({ spec }) => spec.nodeName)).toEqual([undefined]);
  await scene.updated(nodes);

  expect(scene.disruptions()).toEqual([{ reboots: 1, cordons: 1 }]);
  // An agent that needed DNS would be lost until the uncordon.
  expect(scene.status(nodes[0]).timeline.map(({ reason }) => reason)).not.toContain('AgentLost');
  expect([nodes[0].host.version, lab.podsOf('web').filter(isReady).length]).toEqual([NEW, 2]);
});

test('neither a pod that has always crashed nor an outage of Temporal is blamed on a release', async () => {
  const { lab, nodes } = scene;
  const crashes = () => lab.podsOf('flaky')[0]?.status.containerStatuses?.[0].restartCount ?? 0;
  const scale = (replicas) =>
    lab.kubectl('-n', 'gantry', 'scale', 'statefulset/gantry-temporal', `--replicas=${replicas}`);
  await lab.deploy(app('flaky', 1, { behaviour: 'flaky' }));
  await lab.apply(budget('flaky'));
  await lab.upgrade({ ...BRISK, verify: { timeout: '40s' } });
  await scene.until('its third crash', () => crashes() >= 3);
  scene.release('1.11.0');
  await scene.updated(nodes, '1.11.0');

  await scale(0);
  const unreadyFor = (pod) => {
    const { status, lastTransitionTime } = pod.status.conditions.find(({ type }) => type === 'Ready');
    return status === 'True' ? 0 : Date.now() - new Date(lastTransitionTime).getTime();
  };
  await scene.until('the workers to be unready for longer than verify.timeout', () =>
    lab.ownPods('worker').every((pod) => unreadyFor(pod) > 45_000),
  );
  await scale(1);
  await scene.until('the canary to pass or fail', () => {
    const { canaries, halt } = scene.releaseState('1.11.0');
    return halt ?? (crashes() >= 4 && Object.values(canaries)[0].passedAt && lab.ownPods('worker').every(isReady));
  });
  expect(scene.releaseState('1.11.0')).toEqual(expect.not.objectContaining({ halt: expect.anything() }));
  expect(scene.blamed('1.11.0')).toEqual({});
});

test('the cluster has no route out, and its kubelet and kube-proxy have changed no setting of the machine', async () => {
  const routes = JSON.parse(await scene.lab.shell('ip -json route'));
  expect(routes.map(({ dst, dev }) => `${dst} ${dev}`)).toEqual(['10.200.0.0/24 hub', '10.244.1.0/24 hub']);
  expect(machineSettings()).toEqual(settingsBefore);
});
