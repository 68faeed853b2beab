/** Moves single pods outside a drain, within promises 2 and 10. A taint on other nodes steers their replacements. */
import { repelsPods } from '../attempt/marks.js';
import { isDraining } from '../attempt/next.js';
import { appKeyOf } from '../drain/availability.js';
import { exitsIn } from '../drain/exits.js';
import { evictsFreely } from '../drain/forecast.js';
import { placementIn } from '../drain/placement.js';
import { protection } from '../drain/pods.js';
import { whyNoSurge } from '../drain/surge.js';
import { once, memoized } from '../lib/memo.js';
import { iso } from '../lib/time.js';
import { qualified, isLive, type PodView, type NodeView } from '../model/cluster.js';
import { isInService, podsOn, detachedPods, heldNodes, pdbsFor, type Snapshot } from '../model/snapshot.js';
import { isSkipped } from '../rules/eligibility.js';

/** The scheduler prefers empty nodes, so in a large cluster only those need the taint. */
export const MAX_STEERED = 200;
const MAX_UNDER_WAY = 10;

/** Whether pauses and windows let Gantry take a pod from the node of this name: one that serves, or one that is down already. */
export type MayTouch = (nodeName: string, serves: boolean) => boolean;

export interface PodMove {
  pod: PodView;
  how: 'evict' | 'detach';
  why: string;
}

export class Mover {
  /** The nodes that should repel pods. */
  readonly avoided = new Set<string>();
  private readonly exits;
  private readonly placement;

  /** It edits the state in `snapshot`, a draft. */
  constructor(
    private readonly snapshot: Snapshot,
    readonly mayTouch: MayTouch,
  ) {
    this.exits = once(() => exitsIn(snapshot));
    this.placement = once(() => placementIn(snapshot));
  }

  /** Those among `nodes` that have a place for the pod's replacement. One that is being drained can be given back. */
  homesFor(pod: PodView | undefined, nodes: Iterable<NodeView>): NodeView[] {
    const isOpen = (node: NodeView): boolean =>
      isInService(node) || (node.attempt !== undefined && isDraining(node.attempt));
    return [...nodes].filter((node) => isOpen(node) && (!pod || this.placement().hasPlace(pod, node)));
  }

  /** Its workload would have no serving pod for a while. */
  takesDown(pod: PodView): boolean {
    const node = this.snapshot.nodes.get(pod.nodeName ?? '');
    const [exit] = node ? this.exits().of(node, [pod]) : [];
    return exit?.goesDown !== undefined && !exit.surges;
  }

  /** Keeps new pods off all other nodes, and says whether they do so yet. One that refuses its taint is not waited for. */
  steer(isWanted: (node: NodeView) => boolean, since: number, timeout: number): boolean {
    const { snapshot } = this;
    const load = memoized((node: NodeView) => (repelsPods(node) ? -1 : podsOn(snapshot, node.name).length));
    const others = snapshot.nodes
      .all()
      .filter((node) => node.managed && !isWanted(node))
      .sort((a, b) => load(a) - load(b))
      .slice(0, MAX_STEERED);
    for (const { name } of others) this.avoided.add(name);
    return others.every(repelsPods) || snapshot.now - since > timeout / 5;
  }

  private isUnderWay(workload: string | undefined): boolean {
    return this.snapshot.state.moves?.some(({ pod }) => this.snapshot.pods.get(pod)?.workload === workload) ?? false;
  }

  /** Puts the move on record, and says whether it could. A workload gives up one serving pod at a time. */
  order(pod: PodView, why: string, timeout: number): boolean {
    const { state, now } = this.snapshot;
    const { moves = [] } = state;
    const isListed = ({ uid }: PodView): boolean => moves.some((move) => move.uid === uid);
    // A drain gives its own detached pod back first, and its ReplicaSet then deletes one.
    const isBusy = detachedPods(this.snapshot).some((other) => other.workload === pod.workload && !isListed(other));
    if (moves.length >= MAX_UNDER_WAY || isListed(pod) || isBusy || (pod.ready && this.isUnderWay(pod.workload)))
      return false;
    if (!this.howToMove(pod)) return false;
    const until = iso(now + (pod.ready ? 3 : 1) * timeout);
    state.moves = [...moves, { pod: qualified(pod), uid: pod.uid, until, why }];
    return true;
  }

  /** Drops the moves that are done, too old or no longer allowed, which gives a detached pod back. Returns what is due now. */
  settle(): PodMove[] {
    const { state, pods, now } = this.snapshot;
    const open = (state.moves ?? []).flatMap((move) => {
      const pod = pods.get(move.pod);
      const isOpen = pod?.uid === move.uid && isLive(pod) && now < Date.parse(move.until);
      return isOpen && this.mayTouch(pod.nodeName ?? '', pod.ready) ? { move, pod } : [];
    });
    state.moves = open.length > 0 ? open.map(({ move }) => move) : undefined;
    return open.flatMap(({ move: { why }, pod }) => {
      const how = this.howToMove(pod);
      return how ? { pod, how, why } : [];
    });
  }

  /** What has to happen to the pod next, unless it has to stay for now. */
  private howToMove(pod: PodView): PodMove['how'] | undefined {
    const { snapshot } = this;
    const node = snapshot.nodes.get(pod.nodeName ?? '');
    if (!node?.managed || !isInService(node) || isSkipped(node) || !this.mayTouch(node.name, pod.ready))
      return undefined;
    const { drain, hooks } = snapshot.policyFor(node);
    // A hook is asked before a serving pod goes, and only a drain can ask it.
    if (pod.ready && hooks.beforeDrain.length > 0) return undefined;
    if (!pod.longRunning && pod.phase !== 'Pending') return undefined;
    if (protection(snapshot, pod, drain)) return undefined;

    const [exit] = this.exits().of(node, [pod]);
    // No server counts evictions against a budget that is only implied, so no drain may spend it meanwhile.
    const isDrained = ({ attempt }: NodeView): boolean => attempt !== undefined && isDraining(attempt);
    if (exit && (exit.blocker ?? heldNodes(snapshot).some(isDrained))) return undefined;
    if (exit?.surges && !pod.detachedHash) return 'detach';
    const pdbs = pdbsFor(snapshot, pod);
    if (pdbs.length < 2 && pdbs.every((pdb) => pdb.allowed > 0 || evictsFreely(pod, pdb))) return 'evict';
    // Sick pods shut their own PDB. A replacement that starts beside them costs it nothing.
    const app = this.exits().appOf(appKeyOf(snapshot, pod));
    return pod.ready || pod.detachedHash || whyNoSurge(snapshot, this.placement(), app, pod, node)
      ? undefined
      : 'detach';
  }
}
