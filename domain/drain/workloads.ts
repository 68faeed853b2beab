/** What a drain displaces, and whether it is back. */
import type { Attempt } from '../model/attempt.js';
import { isFinished, isLive, type PodView } from '../model/cluster.js';
import { podsOf, podsOn, type Cluster } from '../model/snapshot.js';
import { SECOND } from '../lib/time.js';

const isServing = (pod: PodView): boolean => pod.ready && isLive(pod);

export const readyCount = (cluster: Cluster, workload: string): number =>
  podsOf(cluster, workload).filter(isServing).length;

/** A kubelet reports its new boot before its pods, which until then read as Ready with containers that are gone. */
function isBack(pod: PodView, nodeName: string, { orderedAt }: Attempt): boolean {
  // Kubernetes cuts a container's start down to whole seconds.
  const stale = pod.nodeName === nodeName && (pod.startedAt ?? pod.createdAt) + SECOND <= Date.parse(orderedAt ?? '');
  return isServing(pod) && !stale;
}

/** DaemonSets whose pod on this node was Ready before and is not yet. One that has no pod anywhere has been deleted. */
export function daemonsNotBack(cluster: Cluster, nodeName: string, attempt: Attempt): string[] {
  const serving = new Set(
    podsOn(cluster, nodeName)
      .filter((pod) => isBack(pod, nodeName, attempt))
      .map((pod) => pod.workload),
  );
  return attempt.before.workloads
    .filter(({ key, daemon, broken }) => daemon && !broken && !serving.has(key) && podsOf(cluster, key).length > 0)
    .map(({ key }) => key);
}

export interface Shortfall {
  key: string;
  ready: number;
  before: number;
  /** Every pod that exists is Ready, so the workload may have been scaled down or replaced. */
  fewerPods: boolean;
}

export function shortfalls(cluster: Cluster, nodeName: string, attempt: Attempt): Shortfall[] {
  return attempt.before.workloads.flatMap(({ key, ready: before, daemon }) => {
    if (daemon) return [];
    const pods = podsOf(cluster, key);
    const ready = pods.filter((pod) => isBack(pod, nodeName, attempt)).length;
    if (ready >= before) return [];
    return {
      key,
      ready,
      before,
      fewerPods: pods.every((pod) => (isLive(pod) ? isBack(pod, nodeName, attempt) : pod.ready || isFinished(pod))),
    };
  });
}
