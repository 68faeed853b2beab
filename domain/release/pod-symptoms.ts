/** How one pod is doing: on an updated node, and on a trusted one. Every span is a share of `verify.timeout`. */
import { lastRunMs } from '../drain/pods.js';
import { backoffMs } from '../lib/backoff.js';
import { MINUTE, SECOND } from '../lib/time.js';
import { qualified, type PodView } from '../model/cluster.js';
import { CRASH_MEMORY_MS, CRASHES_OF_A_LOOP, lastCrash, restartsOf } from './baseline.js';
import type { Finding, Inquiry, Updated } from './findings.js';

/** The earliest that the first of this many crashes in a row can have been. A kubelet waits 10 s after one, doubling up to 5 min. */
function loopBegan(pod: PodView, crashes: number, crashedAt: number): number {
  // Crashes are counted by restarts, and the last one may have had none yet.
  const awaitsRestart = pod.restarts?.some(({ state }) => state !== 'other');
  const waits = Array.from({ length: Math.min(crashes - Number(!awaitsRestart), 1000) }, (_, index) =>
    backoffMs(index + 1, 10 * SECOND, 5 * MINUTE),
  );
  return waits.reduce((began, waitMs) => began - waitMs - lastRunMs(pod), crashedAt);
}

/** A pod on an updated node that is not Ready, or has crashed a moment ago. */
export interface Ailing {
  pod: PodView;
  finding: Finding;
  /** It ran well on the release at first. */
  late: boolean;
  /** How long it runs between crashes, if it has crashed more than once. */
  runMs: number;
}

export function ailing({ snapshot, release }: Inquiry, on: Updated, pod: PodView): Ailing | undefined {
  if (pod.ready && !pod.restarts) return undefined;
  const { now } = snapshot;
  const { timeout } = snapshot.policyFor(on.node).verify;
  const reboots = release.reboots?.[on.node.uid];
  const bootedAt = reboots ? Date.parse(reboots.at) : on.at;
  const start = Math.max(bootedAt, pod.createdAt);
  const crashedAt = lastCrash(pod, bootedAt);
  const before = on.update.workloads.find(({ key }) => key === pod.workload)?.restarts ?? 0;
  // Each boot adds a restart to a pod that rides through it. Any other that is older than the update waited for the uncordon.
  const rodeThrough = pod.createdAt < on.at && (pod.nodeBound || pod.ignoresCordon);
  const notCrashes = (rodeThrough ? before + 1 : 0) + (pod.createdAt < bootedAt ? (reboots?.count ?? 0) : 0);
  const crashes = crashedAt ? Math.max(1, restartsOf(pod) - notCrashes) : 0;
  // Its backoff is no sign of health, so only the time since its restart counts.
  const upMs = now - Math.max(crashedAt, pod.readyChangedAt);
  const runMs = crashes > 1 ? lastRunMs(pod) : 0;
  if (pod.ready && (!crashedAt || upMs > Math.max(timeout / (crashes > 1 ? 2 : 5), 1.5 * runMs))) return undefined;

  const unreadyMs = pod.ready ? 0 : now - Math.max(start, pod.readyChangedAt, crashedAt);
  const looping = crashes >= CRASHES_OF_A_LOOP;
  const suspect = unreadyMs > timeout / 2 || (looping && (!pod.ready || upMs < timeout / 5));
  // A pod may sit out its last backoff after the cause has gone, so only a fresh crash confirms a loop.
  const keepsCrashing = (since: number): boolean => looping && crashedAt > since + (pod.ready ? timeout / 4 : 0);
  const fails = (since: number): boolean => now - since >= timeout / 2 && (unreadyMs > timeout || keepsCrashing(since));
  const finding: Finding = {
    on,
    subject: String(pod.workload),
    text: `${qualified(pod)} ${looping ? 'is crashlooping' : crashes > 0 ? 'has crashed' : 'is not Ready'}`,
    weight: suspect ? 'suspect' : 'passing',
    failsIfSince: suspect || looping ? fails : undefined,
  };
  // The pods on old nodes pulled their image long ago, so they cannot show that it is still to be had.
  if (suspect && /Image/.test(pod.waiting ?? ''))
    Object.assign(finding, {
      text: `${qualified(pod)} waits with ${pod.waiting}`,
      weight: 'blocking',
      failsIfSince: () => false,
    });
  const onset = crashes > 0 ? loopBegan(pod, crashes, crashedAt) : pod.readyChangedAt;
  return { pod, finding, late: onset > start + timeout / 2, runMs };
}

/** What has failed everywhere for longer than this many times `verify.timeout` is not in an outage any more, but broken. */
export const OUTAGE_TIMEOUTS = 3;

/** `unsettled` could still turn out either way. `stricken` has begun to fail so lately that it may be in an outage. */
export type Control = 'healthy' | 'unsettled' | 'stricken' | 'failing';

/** `runMs` is how long the accused pods run between crashes. A flaky pod here is given several such runs to show itself. */
export function controlState(pod: PodView, bootedAt: number, runMs: number, timeout: number, now: number): Control {
  const crashedAt = lastCrash(pod, bootedAt);
  const quietMs =
    (pod.ready && lastRunMs(pod) > 0 ? MINUTE : CRASH_MEMORY_MS) +
    3 * Math.max(runMs, restartsOf(pod) > 1 ? lastRunMs(pod) : 0);
  const crashes = now - crashedAt < quietMs ? restartsOf(pod) : 0;
  if (crashes >= CRASHES_OF_A_LOOP || (!pod.ready && now - pod.readyChangedAt > timeout / 2)) {
    const began = crashes >= CRASHES_OF_A_LOOP ? loopBegan(pod, crashes, crashedAt) : pod.readyChangedAt;
    return now - began < OUTAGE_TIMEOUTS * timeout ? 'stricken' : 'failing';
  }
  const recovered = pod.readyChangedAt > (pod.startedAt ?? pod.createdAt) + timeout / 2;
  return !pod.ready || crashes > 0 || (recovered && now - pod.readyChangedAt < timeout / 5) ? 'unsettled' : 'healthy';
}
