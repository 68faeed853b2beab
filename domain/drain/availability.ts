/** How many pods each workload has to lose. docs/availability.md tells the rules in words. */
import { memoized, once } from '../lib/memo.js';
import { iso, DAY } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import { gantryComponent, isLive, qualified, type PodView } from '../model/cluster.js';
import type { FleetState } from '../model/fleet-state.js';
import { isStuckTerminating } from '../model/incidents.js';
import {
  controllerOf,
  heldNodes,
  openAttemptsOnApp,
  podCount,
  podsOf,
  podsOn,
  unsteadyPodsOf,
  type Cluster,
  type Snapshot,
} from '../model/snapshot.js';
import type { ControllerView } from '../model/workloads.js';
import { afterNextCrash, isCrashLooping, predatesReboot, RESTARTS_OF_A_LOOP } from './pods.js';

/** Keeps the fleet state small. */
const MAX_LEFT_SHORT = 1000;
const NO_NODE = { labels: {} };

/** A Deployment with all of its ReplicaSets, or else whatever controls the pods. */
export interface App {
  key: string;
  controller?: ControllerView;
  /** An app can have thousands, so these two lists are made only for those who ask. */
  pods: () => PodView[];
  servingPods: () => PodView[];
  /** How many are Ready, and can be expected to stay so: in all, and on the nodes of these names. */
  serving: number;
  servingOn: (nodeNames: Set<string>) => number;
  down: PodView[];
  /** Those that are down, and began to start or to stop less than `verify.timeout` ago. */
  changing: () => PodView[];
  /** How many serving pods it is measured against. */
  target: number;
  /** What it had before Gantry took pods from it, if it has yet to get them back or an attempt may take more. */
  before?: number;
  /** An attempt that has taken pods from it is not over. */
  inFlight: boolean;
  isRollingOut: boolean;
  /** Why its controller cannot create pods. */
  failure?: string;
  /** Why it has fewer serving pods than it should. */
  whyShort: () => string;
}

export const appKeyOf = (cluster: Cluster, { workload = '' }: Pick<PodView, 'workload'>): string =>
  cluster.replicaSets.get(workload)?.deployment ?? workload;

/** As kubectl would take it: `Deployment shop/web`. */
export const appName = (key: string): string => key.replace(/^([^/]*)\/([^/]*)\//, '$2 $1/');

/** The pods that Gantry keeps up. Its own have PDBs, and a DaemonSet's belong to their node. */
export const isKeptUp = ({ namespace }: Snapshot, pod: PodView): boolean =>
  pod.workload !== undefined &&
  pod.longRunning &&
  !pod.nodeBound &&
  !pod.mayGoDown &&
  !pod.placeholder &&
  !gantryComponent(pod, namespace);

const isUp = (pod: PodView, now: number, minReadyMs: number): boolean =>
  isLive(pod) && afterNextCrash(pod, now).ready && !(minReadyMs && now - pod.readyChangedAt < minReadyMs);

export const isServing = ({ nodes, now }: Snapshot, pod: PodView): boolean =>
  isUp(pod, now, 0) && !predatesReboot(pod, nodes.get(pod.nodeName ?? '')?.attempt);

export function isChanging({ now, nodes, policyFor }: Snapshot, pod: PodView): boolean {
  if (!isLive(pod)) return pod.deletionAt !== undefined && !isStuckTerminating(pod, now);
  const { timeout } = policyFor(nodes.get(pod.nodeName ?? '') ?? NO_NODE).verify;
  return pod.ready
    ? afterNextCrash(pod, now).ready
    : now - pod.readyChangedAt < timeout && !isCrashLooping(pod, RESTARTS_OF_A_LOOP, now);
}

const finishedWithGrant = ({ state, attempts }: Snapshot): Attempt[] =>
  Object.values(state.grants)
    .flatMap(({ id }) => attempts.get(id) ?? [])
    .filter(({ stage }) => stage.is === 'Finished');

/** About as many as a node has. */
const PODS_PER_NODE = 30;

/** Returns the app of a key, which it works out once, from the cache's counts and the few pods that may be down. */
export function appsIn(snapshot: Snapshot): (key: string) => App {
  const { now, nodes, state } = snapshot;
  const finished = once(() => finishedWithGrant(snapshot));
  const rebooted = once(
    () => new Set(heldNodes(snapshot).flatMap(({ name, attempt }) => (attempt?.orderedAt ? name : []))),
  );

  return memoized((key: string): App => {
    const [controller, sets] = [controllerOf(snapshot, key), snapshot.replicaSets.find(key)];
    const workloads = [key, ...sets.map((set) => set.key)];
    const size = workloads.reduce((sum, workload) => sum + podCount(snapshot, workload), 0);
    const pods = once(() => workloads.flatMap((workload) => podsOf(snapshot, workload)));
    const podsAmong = (names: Set<string>): PodView[] =>
      size < PODS_PER_NODE * names.size
        ? pods().filter(({ nodeName = '' }) => names.has(nodeName))
        : [...names].flatMap((name) =>
            podsOn(snapshot, name).filter(({ workload = '' }) => workloads.includes(workload)),
          );

    const minReadyMs = controller?.minReadyMs ?? 0;
    const unsteady = minReadyMs > 0 ? pods() : workloads.flatMap((workload) => unsteadyPodsOf(snapshot, workload));
    const notServing = new Set([
      ...unsteady.filter((pod) => !isUp(pod, now, minReadyMs)),
      ...podsAmong(rebooted()).filter((pod) => predatesReboot(pod, nodes.get(String(pod.nodeName))?.attempt)),
    ]);
    const serves = (pod: PodView): boolean => !notServing.has(pod);
    const [down, serving] = [[...notServing], size - notServing.size];
    const changing = once(() => down.filter((pod) => isChanging(snapshot, pod)));
    const takers = [
      ...openAttemptsOnApp(snapshot, key).filter(({ id, node }) => state.grants[node.uid]?.id === id),
      ...finished().filter(({ apps }) => apps?.[key]),
    ];
    const counts = [state.leftShort?.[key]?.serving, ...takers.map(({ apps }) => apps?.[key]?.serving)].filter(
      (count) => count !== undefined,
    );
    const before = counts.length > 0 ? Math.max(...counts) : undefined;
    // A pod that has long been down was not Gantry's to lose. Without a controller to say how many are wanted, one that stops may have been replaced.
    const expected = before ?? serving + changing().filter((pod) => controller ?? isLive(pod)).length;
    const failure = [controller, ...sets].find((one) => one?.failure)?.failure;
    return {
      key,
      controller,
      pods,
      servingPods: once(() => pods().filter(serves)),
      serving,
      servingOn: (names) => podsAmong(names).filter(serves).length,
      down,
      changing,
      before,
      target: Math.min(controller?.replicas ?? Infinity, Math.max(expected, serving)),
      inFlight: takers.some(({ ended }) => !ended),
      isRollingOut: sets.filter(({ replicas }) => replicas > 0).length > 1,
      failure,
      whyShort: once(() => causeOfShortfall(down, failure, now)),
    };
  });
}

function causeOfShortfall(down: PodView[], failure: string | undefined, now: number): string {
  const [pod] = down.filter(isLive).sort((a, b) => b.createdAt - a.createdAt || (a.name < b.name ? -1 : 1));
  if (failure) return `its controller cannot create a pod (${failure})`;
  if (!pod) return 'its controller has started no other pod';
  if (pod.unscheduled !== undefined) return `no node has room for ${qualified(pod)} (${pod.unscheduled})`;
  const state = isCrashLooping(pod, 1, now)
    ? 'is crashlooping'
    : pod.waiting
      ? `waits with ${pod.waiting}`
      : 'is not available yet';
  return `${qualified(pod)} ${state}`;
}

/**
 * Edits `draft`, before the grants of finished attempts are dropped. What an attempt leaves short stays on record until
 * it recovers, or time would turn the damage into the new normal.
 */
export function noteLeftShort(draft: FleetState, snapshot: Snapshot): void {
  const finished = finishedWithGrant(snapshot);
  const keys = new Set(
    [draft.leftShort, ...finished.map(({ apps }) => apps)].flatMap((apps) => Object.keys(apps ?? {})),
  );
  const sinceOf = (key: string): string => draft.leftShort?.[key]?.since ?? iso(snapshot.now);
  // Only its controller could say that it has been scaled down. Its last pod is never given up this way.
  const looksScaledDown = ({ key, down, serving }: App): boolean =>
    down.length === 0 && (serving === 0 || (serving > 1 && snapshot.now - Date.parse(sinceOf(key)) > DAY));
  const isMoved = ({ key }: App): boolean => draft.moves?.some(({ app }) => app === key) ?? false;
  const short = [...keys]
    .map(appsIn(snapshot))
    .filter((app) => isMoved(app) || (app.serving < app.target && (app.controller ?? !looksScaledDown(app))));
  const entries = short
    .slice(0, MAX_LEFT_SHORT)
    .map(({ key, target }) => [key, { serving: target, since: sinceOf(key) }] as const);
  draft.leftShort = entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
