/** A node's record from before its drain, and what the node has lost since. */
import { arrivalIn, currentUpdate } from '../attempt/past.js';
import { readyCount } from '../drain/workloads.js';
import { DAY, iso, MINUTE, SECOND } from '../lib/time.js';
import type { Baseline, Attempt } from '../model/attempt.js';
import { isLive, type NodeView, type PodView } from '../model/cluster.js';
import { fitnessLosses, type Loss } from '../model/fitness.js';
import { isTrusted, type Rejection } from '../model/fleet-state.js';
import { releaseOn, runningVersion, type Shadow, type Update } from '../model/shadow.js';
import { podsOf, podsOn, type Cluster, type Snapshot } from '../model/snapshot.js';

/** A kubelet restarts a crashlooper at least every five minutes, so one that is quiet for this long has stopped. */
export const CRASH_MEMORY_MS = 10 * MINUTE;

/** Pods often crash once or twice while the network or a dependency comes up. */
export const CRASHES_OF_A_LOOP = 3;

export const restartsOf = ({ restarts = [] }: PodView): number => Math.max(0, ...restarts.map(({ count }) => count));

/** When the pod last crashed, or 0. A reboot also ends containers, so what came before `bootedAt` is no crash. */
export function lastCrash({ restarts = [] }: PodView, bootedAt: number): number {
  const exitAt = Math.max(0, ...restarts.map(({ lastExitAt = 0 }) => lastExitAt));
  return exitAt > bootedAt ? exitAt : 0;
}

/** Jobs and bare pods are left out: nothing promises that they return, or that they keep running. */
export const isService = (pod: PodView): boolean => pod.workload !== undefined && pod.longRunning && isLive(pod);

type Workload = Baseline['workloads'][number];

function workloadsOn(snapshot: Snapshot, node: NodeView, bootedAt: number): Workload[] {
  const { now } = snapshot;
  // A pod that is merely starting, as after the last drain, must not excuse its workload for the whole release.
  const isStarting = (pod: PodView): boolean =>
    !pod.nodeBound && !pod.restarts && now - pod.readyChangedAt < snapshot.policyFor(node).verify.timeout;
  const crashedWithin = (ms: number, pod: PodView): boolean => now - lastCrash(pod, bootedAt) < ms;
  // Without a readiness probe a crashlooper is Ready most of the time.
  const isBroken = (pod: PodView): boolean =>
    pod.ready ? restartsOf(pod) > 1 && crashedWithin(CRASH_MEMORY_MS, pod) : !isStarting(pod);
  const isChronic = (pod: PodView): boolean =>
    (restartsOf(pod) >= CRASHES_OF_A_LOOP && crashedWithin(CRASH_MEMORY_MS, pod)) ||
    (!pod.ready && now - pod.readyChangedAt > snapshot.policyFor(node).verify.timeout / 2);
  const groups = Map.groupBy(podsOn(snapshot, node.name).filter(isService), (pod) => `${pod.workload} ${pod.revision}`);
  return [...groups.values()].map((here) => {
    const { workload: key = '', revision, nodeBound } = here[0] as PodView;
    const ready = readyCount(snapshot, key);
    const broken = here.some(isBroken);
    const isSound = here.some((pod) => pod.ready) && !here.some((pod) => crashedWithin(DAY, pod));
    // What fails everywhere may be in an outage. If it is flaky instead, its pods on other nodes will go on showing it.
    const failsEverywhere = (): boolean => {
      const others = podsOf(snapshot, key).filter(
        (pod) => isService(pod) && pod.revision === revision && pod.nodeName !== node.name,
      );
      return others.filter(isBroken).length * 2 > others.length;
    };
    return {
      key,
      revision,
      ready,
      daemon: nodeBound,
      broken,
      unproven: (broken ? !here.some(isChronic) || failsEverywhere() : !isSound) || undefined,
      restarts: (nodeBound && Math.max(...here.map(restartsOf))) || undefined,
    };
  });
}

/**
 * Taken just before the cordon. What a bad release has broken excuses nothing in the next one, so a node that leaves
 * such a release keeps its record from before that.
 */
export function takeRecord(snapshot: Snapshot, node: NodeView, shadow: Shadow | undefined): Baseline {
  const earlier = currentUpdate(node, shadow);
  const workloads = workloadsOn(snapshot, node, Date.parse(earlier?.rebootedAt ?? earlier?.at ?? '') || 0);
  const fitness = { resources: node.resources, taints: node.taints };
  const running = releaseOn(shadow, runningVersion(node, shadow));
  if (isTrusted(snapshot.state, running, node.name)) return { workloads, fitness };

  const isSame = (a: Workload, b: Workload): boolean => a.key === b.key && a.revision === b.revision;
  const present = workloads.map((one) => {
    const { broken, unproven } = earlier?.workloads.find((old) => isSame(old, one)) ?? {
      broken: false,
      unproven: one.broken || one.unproven,
    };
    return { ...one, broken, unproven };
  });
  const departed = (earlier?.workloads ?? [])
    .filter((old) => !old.daemon && !workloads.some((one) => isSame(old, one)) && podsOf(snapshot, old.key).length > 0)
    .map((old) => ({ ...old, ready: 0 }));
  return { workloads: [...present, ...departed], fitness: earlier?.fitness ?? fitness };
}

export const REJECTED_PODS = 'rejected pods';

const isAdmitted = ({ rejected, phase }: PodView): boolean => !rejected && phase !== 'Pending';

export const hasBeenReplaced = (cluster: Cluster, { workload = '', at }: Rejection): boolean =>
  podsOf(cluster, workload).some((pod) => isAdmitted(pod) && pod.createdAt >= Date.parse(at));

/** The newest that counts. One rejection can be a race with the scheduler, so it counts only while nothing has taken the pod's place. */
function rejections(cluster: Cluster, node: NodeView, since: number): Loss[] {
  const arrivals = podsOn(cluster, node.name).filter(({ createdAt }) => createdAt + SECOND > since);
  const byWorkload = Map.groupBy(
    arrivals.filter(({ rejected }) => rejected).sort((a, b) => b.createdAt - a.createdAt),
    ({ workload }) => workload,
  );
  for (const [workload, rejected] of byWorkload) {
    const [last] = rejected as [PodView];
    const rejection = { workload, at: iso(last.createdAt) };
    const recovered =
      rejected.length > 1
        ? arrivals.some((pod) => pod.workload === workload && isAdmitted(pod) && pod.createdAt >= last.createdAt)
        : hasBeenReplaced(cluster, rejection);
    if (!recovered && (rejected.length > 1 || (last.longRunning && workload)))
      return [{ subject: REJECTED_PODS, text: `its kubelet rejects pods with ${last.rejected}`, rejection }];
  }
  return [];
}

export const lossesOf = (cluster: Cluster, node: NodeView, { fitness, at }: Update): Loss[] => [
  ...fitnessLosses(node, fitness),
  ...rejections(cluster, node, Date.parse(at)),
];

/** For a step, which waits for these. */
export function lossesUnder(cluster: Cluster, node: NodeView, attempt: Attempt): Loss[] {
  const [update, { request, from }] = [arrivalIn(attempt), attempt.goal];
  return update && (request ?? node.osVersion !== from) ? lossesOf(cluster, node, update) : [];
}
