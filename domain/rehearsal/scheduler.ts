/** Stands in for the scheduler. It asks what Gantry asks of a place, and prefers empty nodes without the pod's siblings. */
import { repelsPods } from '../attempt/marks.js';
import { placementIn } from '../drain/placement.js';
import { once } from '../lib/memo.js';
import type { NodeView, PodView } from '../model/cluster.js';
import { podsOn, type Cluster } from '../model/snapshot.js';

/** How many of the emptiest nodes are compared for one pod. */
const COMPARED = 4;

export type Scheduler = (pod: PodView) => NodeView | undefined;

/** For a round in which no node changes. The caller binds each pod before it asks about the next. */
export function schedulerFor(cluster: Cluster, candidates = (): NodeView[] => cluster.nodes.all()): Scheduler {
  const loadOf = ({ name }: NodeView): number => cluster.pods.count(`node:${name}`);
  const emptiestFirst = once(() =>
    candidates()
      .filter(({ ready, leaving }) => ready && !leaving)
      .map((node) => ({ node, load: loadOf(node) + (repelsPods(node) ? 1e6 : 0) }))
      .sort((a, b) => a.load - b.load)
      .map(({ node }) => node),
  );
  return (pod) => {
    // A placement remembers what each node has, which the last pod has changed.
    const { hasPlace } = placementIn(cluster);
    const cost = (node: NodeView): number =>
      1e6 * Number(repelsPods(node)) +
      1e3 * podsOn(cluster, node.name).filter(({ workload }) => workload === pod.workload).length +
      loadOf(node);
    const fitting = emptiestFirst()
      .values()
      .filter((node) => (!node.cordonedBy || pod.ignoresCordon) && hasPlace(pod, node))
      .take(COMPARED)
      .map((node) => ({ node, cost: cost(node) }));
    return [...fitting].sort((a, b) => a.cost - b.cost)[0]?.node;
  };
}
