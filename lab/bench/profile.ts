/** Where a rollout's time goes. */
import type { V1Pod } from '@kubernetes/client-node';
import type { Lab } from '../testbed/lab.js';
import { ownerKind, type Whole } from '../machines/world.js';
import { contendedSeconds, cpuSeconds, machineCpuSeconds } from './measure.js';

export interface Profile {
  /** From the first cordon to the last uncordon. */
  seconds: number;
  evictionsPerPod: number;
  /** The mean seconds that a slot spends on a node, by step. They add up to the rollout's time. */
  slot: Record<'cordon' | 'drain' | 'until the reboot' | 'until the uncordon' | 'until the next cordon', number>;
  /** CPU seconds by process, and the time spent waiting for a core. Staging is included. */
  cpu: Record<string, number>;
}

function cpuByProcess({ plane, temporal, gantry }: Lab): Map<string, number> {
  const sum = (daemons: ({ pid?: number } | undefined)[]): number =>
    daemons.reduce((total, daemon) => total + (daemon?.pid ? cpuSeconds(daemon.pid) : 0), 0);
  const own = (component: string): number => sum(gantry.of(component).map(({ daemon }) => daemon));
  return new Map([
    ['machine', machineCpuSeconds()],
    ['kube-apiserver', sum([plane.apiserver])],
    ['etcd', sum([plane.etcd])],
    ['controllers', sum(plane.controllers)],
    ['agents or kubectl', own('agent') + cpuSeconds(process.pid, { ended: true })],
    ['worker', own('worker')],
    ['apiserver', own('apiserver')],
    ['Temporal', sum([temporal])],
    ['lab', sum([process])],
    ['waiting for a core', contendedSeconds()],
  ]);
}

/** Starts to count CPU seconds by process. The result reads the count. */
export function countCpu(lab: Lab): () => Record<string, number> {
  const before = cpuByProcess(lab);
  return () =>
    Object.fromEntries([...cpuByProcess(lab)].map(([name, seconds]) => [name, seconds - Number(before.get(name))]));
}

export async function profile(lab: Lab, concurrency: number, rollout: () => Promise<void>): Promise<Profile> {
  const gone = new Map<string, { node: string; at: number }>();
  const onPod = (pod: Whole<V1Pod>, exists: boolean): void => {
    if (!exists && ownerKind(pod) === 'ReplicaSet')
      gone.set(pod.name, { node: String(pod.spec?.nodeName), at: Date.now() });
  };
  lab.world.pods.on('change', onPod);
  const cpuSoFar = countCpu(lab);
  await rollout();
  const cpu = cpuSoFar();
  lab.world.pods.off('change', onPod);

  const evictions = lab.observer
    .audit()
    .filter(({ objectRef }) => objectRef?.subresource === 'eviction')
    .map(({ objectRef, requestReceivedTimestamp }) => ({
      pod: gone.get(objectRef?.name ?? ''),
      at: Date.parse(requestReceivedTimestamp),
    }));
  const slots = lab.observer.cordons.map(({ node, from, until = NaN }) => {
    const own = evictions.filter(({ pod }) => pod?.node === node);
    const evicting = own[0]?.at ?? from;
    const drained = Math.max(evicting, ...own.map(({ pod }) => Number(pod?.at)));
    return { from, evicting, drained, ordered: Number(lab.machines.get(node)?.rebootAskedAt), until };
  });
  type Moment = keyof (typeof slots)[number];
  const mean = (start: Moment, end: Moment): number =>
    slots.reduce((sum, slot) => sum + slot[end] - slot[start], 0) / slots.length / 1000;
  const seconds = (Math.max(...slots.map(({ until }) => until)) - Math.min(...slots.map(({ from }) => from))) / 1000;
  return {
    seconds,
    evictionsPerPod: evictions.length / gone.size,
    slot: {
      cordon: mean('from', 'evicting'),
      drain: mean('evicting', 'drained'),
      'until the reboot': mean('drained', 'ordered'),
      'until the uncordon': mean('ordered', 'until'),
      'until the next cordon': (seconds * concurrency) / slots.length - mean('from', 'until'),
    },
    cpu,
  };
}
