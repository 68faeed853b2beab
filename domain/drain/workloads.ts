/** What a drain displaces, and whether it is back. */
import type { Attempt } from '../model/attempt.js';
import { isLive, isReady, type PodView } from '../model/cluster.js';
import {
  controllerOf,
  openAttemptsOnApp,
  podCount,
  podsOn,
  readyCount,
  unsteadyPodsOf,
  type Cluster,
} from '../model/snapshot.js';
import { LARGE_WORKLOAD, type ControllerView } from '../model/workloads.js';
import { predatesReboot } from './pods.js';

/** DaemonSets whose pod on this node was Ready before and is not yet. One that has no pod anywhere has been deleted. */
export function daemonsNotBack(cluster: Cluster, nodeName: string, attempt: Attempt): string[] {
  const serving = new Set(
    podsOn(cluster, nodeName)
      .filter((pod) => isReady(pod) && !predatesReboot(pod, attempt))
      .map((pod) => pod.workload),
  );
  return attempt.before.workloads
    .filter(({ key, daemon, broken }) => daemon && !broken && !serving.has(key) && podCount(cluster, key) > 0)
    .map(({ key }) => key);
}

/** The displaced workloads that have fewer pods back than they had. One that was scaled down or deleted meanwhile owes less. */
export function shortfalls(cluster: Cluster, nodeName: string, attempt: Attempt): string[] {
  const stopped = podsOn(cluster, nodeName).filter((pod) => isReady(pod) && predatesReboot(pod, attempt));
  // A large Deployment always has pods starting, and so has one that a later drain takes from. Those that were made
  // after this drain was over replace some other node's.
  const isBusy = (set: ControllerView | undefined): unknown =>
    set &&
    (set.replicas >= LARGE_WORKLOAD ||
      openAttemptsOnApp(cluster, set.deployment ?? set.key).some(
        ({ since, ended }) => since > attempt.since && !ended,
      ));
  const startsForOthers = (pod: PodView): boolean =>
    isLive(pod) &&
    !(pod.ready || pod.restarts || (pod.waiting ?? 'ContainerCreating') !== 'ContainerCreating') &&
    (pod.nodeName ?? nodeName) !== nodeName &&
    pod.createdAt > Date.parse(attempt.orderedAt ?? '');
  return attempt.before.workloads.flatMap(({ key, ready, daemon }) => {
    if (daemon) return [];
    const wanted = controllerOf(cluster, key)?.replicas ?? (podCount(cluster, key) > 0 ? Infinity : 0);
    const back = readyCount(cluster, key) - stopped.filter(({ workload }) => workload === key).length;
    const missing = Math.min(ready, wanted) - back;
    const others = missing > 0 && back > 0 && isBusy(cluster.replicaSets.get(key)) ? unsteadyPodsOf(cluster, key) : [];
    return missing > others.filter(startsForOthers).length ? key : [];
  });
}
