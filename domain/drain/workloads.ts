/** What a drain displaces, and whether it is back. */
import type { Attempt } from '../model/attempt.js';
import { isLive, type PodView } from '../model/cluster.js';
import { podsOf, podsOn, controllerOf, type Cluster } from '../model/snapshot.js';
import { predatesReboot } from './pods.js';

const isReady = (pod: PodView): boolean => pod.ready && isLive(pod);

export const readyCount = (cluster: Cluster, workload: string): number => cluster.pods.count(workload, isReady);

const isBack = (pod: PodView, nodeName: string, attempt: Attempt): boolean =>
  isReady(pod) && !(pod.nodeName === nodeName && predatesReboot(pod, attempt));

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

/** The displaced workloads that have fewer pods back than they had. One that was scaled down or deleted meanwhile owes less. */
export function shortfalls(cluster: Cluster, nodeName: string, attempt: Attempt): string[] {
  return attempt.before.workloads.flatMap(({ key, ready, daemon }) => {
    const pods = daemon ? [] : podsOf(cluster, key);
    const wanted = controllerOf(cluster, key)?.replicas ?? (pods.length > 0 ? Infinity : 0);
    return !daemon && pods.filter((pod) => isBack(pod, nodeName, attempt)).length < Math.min(ready, wanted) ? key : [];
  });
}
