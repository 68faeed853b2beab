/** Binds each pod to the best node that it fits. It preempts nothing, and knows no topology spread. */
import type { V1Node, V1PersistentVolume, V1Pod } from '@kubernetes/client-node';
import { crowding, mismatch, satisfies, tolerates } from '../machines/placement.js';
import type { KubeApiserver } from './kube-apiserver.js';
import { conditionAfter, isActive, reportStatus } from './objects.js';

/** As in the real one, a PreferNoSchedule taint outweighs a preferred affinity. The emptiest node wins a tie. */
function score({ spec }: V1Pod, node: V1Node, pods: V1Pod[]): number {
  const avoided = node.spec?.taints?.filter((taint) => taint.effect === 'PreferNoSchedule' && !tolerates(spec, taint));
  const preferred = spec?.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const liking = preferred.reduce((sum, { weight, preference }) => sum + (satisfies(node, preference) ? weight : 0), 0);
  const load = pods.filter((pod) => pod.spec?.nodeName === node.metadata?.name).length;
  return -(avoided?.length ?? 0) * 1e6 + liking * 1000 - load;
}

function reportUnschedulable(api: KubeApiserver, pod: V1Pod, obstacles: (string | undefined)[]): void {
  const causes = [...Map.groupBy(obstacles, String)].map(([cause, { length }]) => `${length} ${cause}`).sort();
  const message = `0/${obstacles.length} nodes are available: ${causes.join(', ')}.`;
  const condition = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message };
  reportStatus(api, 'pods', pod, { conditions: [conditionAfter(pod.status?.conditions, condition)] });
}

export function schedule(api: KubeApiserver): void {
  const nodes = api.all<V1Node>('nodes');
  const volumes = api.all<V1PersistentVolume>('persistentvolumes');
  for (const pod of api.all<V1Pod>('pods').filter((one) => !one.spec?.nodeName && isActive(one))) {
    const pods = api.all<V1Pod>('pods');
    const obstacles = nodes.map((node) => mismatch(pod, node, volumes) ?? crowding(pod, node, pods, nodes));
    const [best] = nodes.filter((_, at) => !obstacles[at]).sort((a, b) => score(pod, b, pods) - score(pod, a, pods));
    if (best) api.bind(pod, String(best.metadata?.name));
    else reportUnschedulable(api, pod, obstacles);
  }
}
