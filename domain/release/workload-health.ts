/** The second question about a release: does the same code do worse on it? */
import { isHeld } from '../attempt/next.js';
import { lastUpdateOf, currentUpdate } from '../attempt/past.js';
import { readyCount } from '../drain/workloads.js';
import { chanceOfAtLeast } from '../lib/chance.js';
import { once } from '../lib/memo.js';
import type { Baseline } from '../model/attempt.js';
import { gantryComponent, qualified, type PodView } from '../model/cluster.js';

import { isTrusted, releaseKey } from '../model/fleet-state.js';
import { releaseOn, archOf, runningVersion } from '../model/shadow.js';
import { shadowIn, podsOf, podsOn, unscheduledPods, controllerOf, type Snapshot } from '../model/snapshot.js';
import { isService, lastCrash } from './baseline.js';
import { doubtOf, isOnProbation, isSoonAfter, type Finding, type Inquiry, type Updated } from './findings.js';
import { ailing, controlState, OUTAGE_TIMEOUTS, type Ailing, type Control } from './pod-symptoms.js';

/** Where some pods fail on trusted nodes too, those on the release must do worse than chance explains this often. */
const BY_CHANCE = 0.001;

/** The readiness of Gantry's worker is that of Temporal, and an agent's silence is a failure of its own. */
export const isEvidence = (snapshot: Snapshot, pod: PodView): boolean =>
  isService(pod) && !gantryComponent(pod, snapshot.namespace);

/** The ordinary pods that are Ready on an updated node, and have never crashed there. */
export const wellPods = (snapshot: Snapshot, { node, at }: Updated): PodView[] =>
  podsOn(snapshot, node.name).filter(
    (pod) => node.ready && pod.ready && !pod.nodeBound && isEvidence(snapshot, pod) && !lastCrash(pod, at),
  );

/** How the same code does on the Ready nodes that run a trusted release. Another architecture can excuse, and cannot vouch. */
function liveControls({ snapshot, version }: Inquiry, group: Ailing[]): Control[] {
  const { now, state } = snapshot;
  const [{ pod: sample, finding }] = group as [Ailing];
  const runMs = group.reduce((longest, one) => Math.max(longest, one.runMs), 0);
  return podsOf(snapshot, finding.subject).flatMap((pod): Control | [] => {
    const node = snapshot.nodes.get(pod.nodeName ?? '');
    if (!node?.ready || node.leaving || node.attempt?.orderedAt || !isService(pod) || pod.revision !== sample.revision)
      return [];
    const shadow = shadowIn(snapshot, node);
    const running = runningVersion(node, shadow) ?? '';
    if (running === version || !isTrusted(state, releaseOn(shadow, running), node.name)) return [];
    const bootedAt = Date.parse(currentUpdate(node, shadow)?.at ?? '') || 0;
    const control = controlState(pod, bootedAt, runMs, snapshot.policyFor(node).verify.timeout, now);
    return archOf(node, shadow) === finding.on.arch || control === 'stricken' || control === 'failing' ? control : [];
  });
}

type Recorded = Baseline['workloads'][number] & { arch: string; at: number };

/** The ReplicaSets of one Deployment are revisions of one app. */
const appOf = (workload = ''): string => workload.replace(/(\/ReplicaSet\/.+)-[^-]+$/, '$1');

/** By app, what nodes had on record before they went to this release, or to one that has turned out bad. */
function recordsOf({ snapshot, members, variant, version }: Inquiry): Map<string, Recorded[]> {
  const entries = members.flatMap(({ node, shadow }) =>
    [
      node.attempt && { ...node.attempt.before, version: node.attempt.goal.to, at: node.attempt.since },
      lastUpdateOf(node, shadow),
    ].flatMap((record) =>
      record && (record.version === version || !isTrusted(snapshot.state, releaseKey(variant, record.version)))
        ? record.workloads.map((entry) => ({ ...entry, arch: archOf(node, shadow), at: Date.parse(record.at) }))
        : [],
    ),
  );
  return Map.groupBy(entries, ({ key }) => appOf(key));
}

/** The pods of one workload and revision that ail on one architecture, and what they are held against. */
interface Case {
  group: Ailing[];
  recorded: Recorded[];
  /** Some pod of that app ran well on the release before it failed. */
  failedLate: boolean;
  /** How many pods of the group's kind run on the release. */
  peers: () => number;
}

/** Returns what the release has to answer for. */
function compare(inquiry: Inquiry, { group, recorded, failedLate, peers }: Case): Finding[] {
  const [{ pod: sample, finding }] = group as [Ailing];
  // A standby is never Ready, on any release.
  const readyBefore = Math.max(0, ...recorded.map(({ key, ready }) => (key === finding.subject ? ready : 0)));
  const hasStandbys = readyBefore > 0 && readyBefore < (controllerOf(inquiry.snapshot, finding.subject)?.replicas ?? 0);
  if (
    hasStandbys &&
    readyCount(inquiry.snapshot, finding.subject) >= readyBefore &&
    group.every(({ pod }) => !pod.restarts)
  )
    return [];
  const live = liveControls(inquiry, group);
  // A record cannot show an outage that came after it. Pods that ran well on the release and then failed can.
  if (live.length === 0 && failedLate) return [];
  const { now, policyFor } = inquiry.snapshot;
  const outageFrom = now - OUTAGE_TIMEOUTS * policyFor(finding.on.node).verify.timeout;
  const records = recorded.flatMap(({ key, revision, broken, unproven, arch, at }): Control | [] => {
    // A record without a revision shows that any revision was broken before, and that none was healthy.
    const same = key === finding.subject && (revision ?? sample.revision) === sample.revision;
    // Once the last pods have left the trusted nodes, only records still tell of an outage, which spares no revision.
    if (unproven || !same) return broken && live.length === 0 && at > outageFrom ? 'stricken' : [];
    return broken ? 'failing' : arch === finding.on.arch && revision === sample.revision ? 'healthy' : [];
  });
  const controls = [...live, ...records];
  const count = (state: Control, among = controls): number => among.filter((one) => one === state).length;
  const undecided = group.map(({ finding: one }): Finding => ({ ...one, weight: 'passing', failsIfSince: undefined }));

  const sick = count('failing') + count('stricken');
  if (sick > 0 && chanceOfAtLeast(group.length, peers(), group.length + sick, peers() + controls.length) >= BY_CHANCE)
    // An outage may hide a defect, so a canary waits for its end.
    return count('failing') === 0 ? undecided : [];
  if (live.length > 0 && count('unsettled', live) >= count('healthy', live)) return undecided;
  return count('healthy') > 0 ? group.map(({ finding: one }) => one) : [];
}

function comparisons(inquiry: Inquiry): Finding[] {
  const { snapshot, updated, inCanary } = inquiry;
  // An empty canary may get its first pods long after its update.
  const isJudged = (on: Updated, pod: PodView): boolean =>
    isOnProbation(snapshot, on) ||
    (inCanary(on.cohort) && !pod.nodeBound && isOnProbation(snapshot, on, pod.createdAt));
  // The statuses of a silent node's pods are frozen, and prove nothing.
  const judged = updated.filter((on) => on.node.ready && (isOnProbation(snapshot, on) || inCanary(on.cohort)));
  const found = judged.flatMap((on) =>
    podsOn(snapshot, on.node.name).flatMap(
      (pod) => (isEvidence(snapshot, pod) && isJudged(on, pod) && ailing(inquiry, on, pod)) || [],
    ),
  );
  const records = once(() => recordsOf(inquiry));
  const archByName = once(() => new Map(judged.map(({ node, arch }) => [node.name, arch])));
  const codeOf = (pod: PodView): string => `${pod.workload} ${pod.revision}`;
  const late = new Set(found.flatMap((one) => (one.late ? appOf(one.pod.workload) : [])));
  const groups = Map.groupBy(found, ({ pod, finding }) => `${codeOf(pod)} ${finding.on.arch}`);
  return [...groups.values()].flatMap((group) => {
    const [{ pod: sample, finding }] = group as [Ailing];
    const isPeer = (pod: PodView): boolean =>
      isService(pod) && pod.revision === sample.revision && archByName().get(pod.nodeName ?? '') === finding.on.arch;
    const peers = once(() => podsOf(snapshot, finding.subject).filter(isPeer).length);
    const recorded = records().get(appOf(finding.subject)) ?? [];
    return compare(inquiry, { group, recorded, failedLate: late.has(appOf(finding.subject)), peers });
  });
}

/** Evicted pods that have found no place, though their node is back. The release may be the cause, or the cluster may be full. */
function unplaced({ snapshot, members, updated }: Inquiry): Finding[] {
  const oldestLast = unscheduledPods(snapshot)
    .filter(isService)
    .sort((a, b) => b.createdAt - a.createdAt);
  const waiting = new Map(oldestLast.map((pod) => [pod.workload, pod]));
  if (waiting.size === 0) return [];
  // Those of an attempt under way wait for its node.
  for (const { node } of members) for (const { key } of node.attempt?.before.workloads ?? []) waiting.delete(key);
  const judged = updated.filter((on) => isOnProbation(snapshot, on)).sort((a, b) => b.at - a.at);
  return judged.flatMap((on) =>
    on.update.workloads.flatMap(({ key, ready, daemon }): Finding[] => {
      const pod = waiting.get(key);
      // A pod that came after the node's return was not evicted from it.
      if (!pod || daemon || pod.createdAt > on.at || readyCount(snapshot, key) >= ready) return [];
      waiting.delete(key);
      const text = `${qualified(pod)} has had no node to run on since the drain (${pod.unscheduled})`;
      return [{ on, subject: key, text, weight: 'blocking', failsIfSince: () => false }];
    }),
  );
}

/** DaemonSets that have left an updated node. The release may have changed a label that they select, or their owner may have. */
function absentDaemons({ snapshot, release, updated, trusted }: Inquiry): Finding[] {
  const trustedNames = once(() => new Set(trusted().map(({ name }) => name)));
  const judged = updated.filter((on) => on.node.ready && !isHeld(on.node) && isOnProbation(snapshot, on));
  return judged.flatMap((on) => {
    const here = new Set(podsOn(snapshot, on.node.name).map(({ workload }) => workload));
    return on.update.workloads
      .filter(({ key, daemon, broken }) => daemon && !broken && !here.has(key))
      .filter(
        ({ key }) => (!on.update.rebootedAt && isSoonAfter(snapshot, on, snapshot.now)) || doubtOf(release, on, key),
      )
      .filter(({ key }) =>
        podsOf(snapshot, key).some((pod) => isEvidence(snapshot, pod) && trustedNames().has(pod.nodeName ?? '')),
      )
      .map(({ key }): Finding => {
        const text = `${key} had a pod there before the update, and has none now`;
        return { on, subject: key, text, weight: 'blocking', failsIfSince: () => false };
      });
  });
}

export const workloadFindings = (inquiry: Inquiry): Finding[] =>
  [comparisons, unplaced, absentDaemons].flatMap((find) => find(inquiry));
