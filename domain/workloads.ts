/** What a drain displaces, and whether it is back. */
import { isFinished, isLive, type NodeView, type PodView } from './cluster.js';
import type { Hold } from './hold.js';
import { podsOf, podsOn, type Cluster, type Snapshot } from './snapshot.js';

export const isServing = (pod: PodView): boolean => pod.ready && isLive(pod);

export const readyCount = (cluster: Cluster, workload: string): number =>
  podsOf(cluster, workload).filter(isServing).length;

/** Taken just before the cordon. Jobs and bare pods are left out: nothing promises that they return. */
export function baseline(cluster: Snapshot, node: NodeView): Hold['workloads'] {
  // A pod that is merely starting, as after the last drain, must not excuse its workload for the whole release.
  const isStarting = (pod: PodView): boolean =>
    !pod.nodeBound && !pod.restarts && cluster.now - pod.readyChangedAt < cluster.config.verify.timeout;
  const pods = podsOn(cluster, node.name).filter((pod) => pod.workload && pod.longRunning && isLive(pod));
  return [...Map.groupBy(pods, (pod) => String(pod.workload))].map(([key, here]) => ({
    key,
    ready: readyCount(cluster, key),
    daemon: here.some((pod) => pod.nodeBound),
    broken: here.some((pod) => !pod.ready && !isStarting(pod)),
  }));
}

/** DaemonSets whose pod on this node was Ready before and is not yet. */
export function daemonsNotBack(cluster: Cluster, nodeName: string, hold: Hold): string[] {
  const serving = new Set(
    podsOn(cluster, nodeName)
      .filter(isServing)
      .map((pod) => pod.workload),
  );
  return hold.workloads
    .filter(({ key, daemon, broken }) => daemon && !broken && !serving.has(key))
    .map(({ key }) => key);
}

export interface Shortfall {
  key: string;
  ready: number;
  before: number;
  /** Every pod that exists is Ready, so the workload may have been scaled down or replaced. */
  fewerPods: boolean;
}

export function shortfalls(cluster: Cluster, hold: Hold): Shortfall[] {
  return hold.workloads.flatMap(({ key, ready: before, daemon }) => {
    const ready = daemon ? before : readyCount(cluster, key);
    if (ready >= before) return [];
    return { key, ready, before, fewerPods: podsOf(cluster, key).every((pod) => pod.ready || isFinished(pod)) };
  });
}
