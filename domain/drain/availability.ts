/** How many pods each workload has to lose. docs/availability.md tells the rules in words. */
import { memoized, once } from '../lib/memo.js';
import { iso, DAY } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import { gantryComponent, isLive, qualified, type PodView } from '../model/cluster.js';
import type { FleetState } from '../model/fleet-state.js';
import { isStuckTerminating } from '../model/incidents.js';
import { controllerOf, heldNodes, podsOf, podsOn, type Cluster, type Snapshot } from '../model/snapshot.js';
import type { ControllerView } from '../model/workloads.js';
import { afterNextCrash, isCrashLooping, predatesReboot, RESTARTS_OF_A_LOOP } from './pods.js';

/** Keeps the fleet state small. */
const MAX_LEFT_SHORT = 1000;

/** A Deployment with all of its ReplicaSets, or else whatever controls the pods. */
export interface App {
  key: string;
  controller?: ControllerView;
  pods: PodView[];
  /** Those that are Ready, and can be expected to stay so. */
  serving: PodView[];
  down: PodView[];
  /** Those that are down, and began to start or to stop less than `verify.timeout` ago. */
  changing: PodView[];
  /** How many serving pods it is measured against. */
  target: number;
  /** What it had before Gantry took pods from it, if it has yet to get them back or an attempt may take more. */
  before?: number;
  /** An attempt that has taken pods from it is not over. */
  inFlight: boolean;
  isRollingOut: boolean;
  /** Why its controller cannot create pods. */
  failure?: string;
}

export const appKeyOf = (cluster: Cluster, { workload = '' }: PodView): string =>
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
  const { timeout } = policyFor(nodes.get(pod.nodeName ?? '') ?? { labels: {} }).verify;
  return pod.ready
    ? afterNextCrash(pod, now).ready
    : now - pod.readyChangedAt < timeout && !isCrashLooping(pod, RESTARTS_OF_A_LOOP, now);
}

const grantedAttempts = ({ state, attempts }: Snapshot): Attempt[] =>
  Object.values(state.grants).flatMap(({ id }) => attempts.get(id) ?? []);

/** Returns the app of a key, which it works out once. */
export function appsIn(snapshot: Snapshot): (key: string) => App {
  const attempts = grantedAttempts(snapshot);
  const stopped = once(() => {
    const rebooted = heldNodes(snapshot).filter(({ attempt }) => attempt?.orderedAt);
    return new Set(
      rebooted.flatMap(({ name, attempt }) => podsOn(snapshot, name).filter((pod) => predatesReboot(pod, attempt))),
    );
  });
  return memoized((key: string): App => {
    const [controller, sets] = [controllerOf(snapshot, key), snapshot.replicaSets.find(key)];
    const pods = podsOf(snapshot, key).concat(...sets.map((set) => podsOf(snapshot, set.key)));
    const [serving, down]: [PodView[], PodView[]] = [[], []];
    // A plain loop, since an app can have thousands of pods.
    for (const pod of pods)
      (isUp(pod, snapshot.now, controller?.minReadyMs ?? 0) && !stopped().has(pod) ? serving : down).push(pod);
    const changing = down.filter((pod) => isChanging(snapshot, pod));
    const takers = attempts.filter(({ apps }) => apps?.[key]);
    const counts = [snapshot.state.leftShort?.[key]?.serving, ...takers.map(({ apps }) => apps?.[key]?.serving)].filter(
      (count) => count !== undefined,
    );
    const before = counts.length > 0 ? Math.max(...counts) : undefined;
    // A pod that has long been down was not Gantry's to lose. Without a controller to say how many are wanted, one that stops may have been replaced.
    const expected = before ?? serving.length + changing.filter((pod) => controller ?? isLive(pod)).length;
    return {
      ...{ key, controller, pods, serving, down, changing, before },
      target: Math.min(controller?.replicas ?? Infinity, Math.max(expected, serving.length)),
      inFlight: takers.some(({ ended }) => !ended),
      isRollingOut: sets.filter(({ replicas }) => replicas > 0).length > 1,
      failure: [controller, ...sets].find((one) => one?.failure)?.failure,
    };
  });
}

/** Why it has fewer serving pods than it should. */
export function causeOfShortfall({ down, failure }: App, now: number): string {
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
  const finished = grantedAttempts(snapshot).filter(({ stage }) => stage.is === 'Finished');
  const keys = new Set(
    [draft.leftShort, ...finished.map(({ apps }) => apps)].flatMap((apps) => Object.keys(apps ?? {})),
  );
  const sinceOf = (key: string): string => draft.leftShort?.[key]?.since ?? iso(snapshot.now);
  // Only its controller could say that it has been scaled down. Its last pod is never given up this way.
  const looksScaledDown = ({ key, pods, serving }: App): boolean =>
    pods.length === 0 ||
    (serving.length === pods.length && serving.length > 1 && snapshot.now - Date.parse(sinceOf(key)) > DAY);
  const isMoved = ({ key }: App): boolean => draft.moves?.some(({ app }) => app === key) ?? false;
  const short = [...keys]
    .map(appsIn(snapshot))
    .filter((app) => isMoved(app) || (app.serving.length < app.target && (app.controller ?? !looksScaledDown(app))));
  const entries = short
    .slice(0, MAX_LEFT_SHORT)
    .map(({ key, target }) => [key, { serving: target, since: sinceOf(key) }] as const);
  draft.leftShort = entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
