/** The PDBs of pods that stay on a node, which no eviction asks. */
import { isServing, isChanging } from './availability.js';
import type { Blocker } from './blockers.js';
import { isAhead } from './pods.js';
import { memoized } from '../lib/memo.js';
import { matches } from '../lib/selector.js';
import { isLive, type PdbView, type PodView, type NodeView } from '../model/cluster.js';
import { podsIn, pdbsFor, type Snapshot } from '../model/snapshot.js';
import { shareOf } from '../model/workloads.js';

function requiredBy({ minAvailable, maxUnavailable = 0, expected }: PdbView, pods: number): number {
  const total = Math.max(expected, pods);
  return minAvailable === undefined
    ? total - shareOf(maxUnavailable, total, Math.ceil)
    : shareOf(minAvailable, total, Math.ceil);
}

/** Returns the check for the serving pods that would stay on one node. */
export function rebootPdbsIn(snapshot: Snapshot): (staying: PodView[], node: NodeView) => Blocker[] {
  const isHeldByGantry = ({ nodeName = '' }: PodView): boolean => {
    const node = snapshot.nodes.get(nodeName);
    return Boolean(node && (node.attempt ?? snapshot.state.grants[node.uid]));
  };
  /** Kubernetes cannot count a DaemonSet's or a mirror pod's replicas, and its count trails a reboot, so the pods are counted here. */
  const count = memoized((pdb: PdbView) => {
    const pods = podsIn(snapshot, pdb.namespace).filter(
      (pod) => isLive(pod) && matches(pdb.selector ?? {}, pod.labels),
    );
    const unsure = pods.filter((pod) => isHeldByGantry(pod) || !isServing(snapshot, pod));
    return { total: pods.length, unsure, byNode: Map.groupBy(pods, ({ nodeName }) => nodeName) };
  });

  function brokenByReboot(pdb: PdbView, here: PodView[], node: NodeView): Blocker[] {
    const { total, unsure, byNode } = count(pdb);
    const required = requiredBy(pdb, total);
    const down = unsure.filter(
      (pod) => pod.nodeName !== node.name && (!isServing(snapshot, pod) || isAhead(snapshot, pod, node)),
    );
    const left = total - (byNode.get(node.name)?.length ?? 0) - down.length;
    if (left >= required) return [];
    const suffices = (returns: (pod: PodView) => boolean): boolean => left + down.filter(returns).length >= required;
    const mayReturn = suffices((pod) => isHeldByGantry(pod) || isChanging(snapshot, pod));
    const passes = suffices(isHeldByGantry) ? 'withOthers' : mayReturn ? 'soon' : undefined;
    return here.map((pod) => ({ pod, cause: 'rebootPdb', pdb, left, required, passes }));
  }

  return (staying, node) =>
    [...new Set(staying.flatMap((pod) => pdbsFor(snapshot, pod)))].flatMap((pdb) =>
      brokenByReboot(
        pdb,
        staying.filter((pod) => pdbsFor(snapshot, pod).includes(pdb)),
        node,
      ),
    );
}
