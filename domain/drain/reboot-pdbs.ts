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
  const covered = memoized((pdb: PdbView) =>
    podsIn(snapshot, pdb.namespace).filter((pod) => isLive(pod) && matches(pdb.selector ?? {}, pod.labels)),
  );

  /** Kubernetes cannot count a DaemonSet's or a mirror pod's replicas, and its count trails a reboot, so the pods are counted here. */
  function brokenByReboot(pdb: PdbView, here: PodView[], node: NodeView): Blocker[] {
    const required = requiredBy(pdb, covered(pdb).length);
    const others = covered(pdb).filter(({ nodeName }) => nodeName !== node.name);
    const left = others.filter((pod) => isServing(snapshot, pod) && !isAhead(snapshot, pod, node));
    if (left.length >= required) return [];
    const isHeldByGantry = ({ nodeName = '' }: PodView): boolean => snapshot.nodes.get(nodeName)?.attempt !== undefined;
    const returning = others.filter((pod) => left.includes(pod) || isHeldByGantry(pod));
    const mayReturn = others.filter((pod) => returning.includes(pod) || isChanging(snapshot, pod));
    const passes = returning.length >= required ? 'withOthers' : mayReturn.length >= required ? 'soon' : undefined;
    return here.map((pod) => ({ pod, cause: 'rebootPdb', pdb, left: left.length, required, passes }));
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
