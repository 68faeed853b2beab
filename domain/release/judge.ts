/** Judges each release: it has passed, it has failed, or it is in doubt. These functions edit the state in `snapshot`, a draft. */
import { currentUpdate } from '../attempt/past.js';
import { poolNamed, type Policy } from '../config/policies.js';
import { memoized, once } from '../lib/memo.js';
import { shortList } from '../lib/text.js';
import { iso } from '../lib/time.js';
import {
  hasPassedCanary,
  poolOfCohort,
  releaseKey,
  splitReleaseKey,
  failureOf,
  type Release,
  type Failure,
} from '../model/fleet-state.js';
import { archOf } from '../model/shadow.js';
import type { Snapshot } from '../model/snapshot.js';
import type { Fleet, ReleaseLimit } from '../rules/situation.js';
import { advanceCanary, describeFindings, runsBadRelease, type CanaryStage } from './canary.js';
import { noteDeletions, noteFindings, VANISHED, describeFailure } from './evidence.js';
import { poolOfFailure, reachesLimit } from './failures.js';
import { outageOf, withoutBlameForRequests, type Finding, type Inquiry, type Updated } from './findings.js';
import { cohortOf, type AssessedMember } from '../rules/members.js';
import { fitnessFindings, noteNodesAtRisk, noteReboots } from './node-fitness.js';
import { workloadFindings } from './workload-health.js';

export interface Judgement extends Pick<Fleet, 'limitFor'> {
  /** The names of the nodes that autoscalers must leave alone: canaries, and those that may yet prove unfit. */
  canaries: Set<string>;
  /** The versions that are in doubt in some variant. */
  inDoubt: Set<string>;
}

/** By release key. A node that was taken back by a rollback is no test of where it went. */
function updatedNodes(snapshot: Snapshot, members: AssessedMember[]): Map<string, Updated[]> {
  const { state } = snapshot;
  const updated = members.flatMap(({ node, shadow }) => {
    const [update, variant = ''] = [currentUpdate(node, shadow), shadow?.status.host?.variant];
    if (!update || state.releases[releaseKey(variant, update.from)]?.rollback?.to === update.version) return [];
    // A node that was seen down before it began to leave is being replaced because it failed.
    const wasDown = (): unknown =>
      state.releases[releaseKey(variant, update.version)]?.doubts?.some(({ subject }) => subject === outageOf(node));
    if (node.leaving && (node.ready || !wasDown())) return [];
    // Once it is on its way to another version, its boots and its pods are that attempt's.
    if (node.attempt?.orderedAt && !node.attempt.returned && !node.attempt.goal.request) return [];
    return {
      key: releaseKey(variant, update.version),
      node,
      arch: archOf(node, shadow),
      cohort: cohortOf(snapshot, { node, shadow }),
      update,
      at: Date.parse(update.rebootedAt ?? update.at),
    };
  });
  return Map.groupBy(updated, ({ key }) => key);
}

/** By release key, the cohorts that have nodes on their way to it. */
function dueCohorts(snapshot: Snapshot, members: AssessedMember[]): Map<string, Set<string>> {
  const due = new Map<string, Set<string>>();
  for (const member of members) {
    const { grant, host, choice } = member;
    const goal =
      (grant && !grant.goal.request ? { variant: grant.variant, version: grant.goal.to } : undefined) ??
      (host && choice.target && !choice.rollback ? { variant: host.variant, version: choice.target } : undefined);
    const key = goal && !choice.rollback ? releaseKey(goal.variant, goal.version) : undefined;
    if (key) due.set(key, (due.get(key) ?? new Set<string>()).add(cohortOf(snapshot, member)));
  }
  return due;
}

const hasCanary = ({ fleetPolicy }: Snapshot, cohort: string): boolean =>
  poolNamed(fleetPolicy(), poolOfCohort(cohort)).rollout.canary.nodes > 0;

function haltEvidence(inquiry: Inquiry): string | undefined {
  const { snapshot, release, inCanary } = inquiry;
  if (release.vanishedInARow.length >= 2)
    return `${release.vanishedInARow.join(' and ')} were deleted while rebooting into it, one after the other.`;
  const canaries = Object.entries(release.canaries);
  if (canaries.some(([cohort, { gone = 0, passedAt }]) => gone >= 2 && !passedAt && hasCanary(snapshot, cohort)))
    return 'two of its canary nodes were deleted before they had passed.';
  const { failures } = release;
  const list = shortList(failures.map(describeFailure));
  const ofCanary = (failure: Failure): boolean => {
    const node = failure.deleted ? undefined : snapshot.nodes.get(failure.node);
    const { pool } = poolOfFailure(inquiry, failure);
    const cohorts = node
      ? [cohortOf(snapshot, { node, shadow: snapshot.shadows.get(node.name) })]
      : canaries.map(([cohort]) => cohort).filter((cohort) => poolOfCohort(cohort) === pool);
    return failure.reason !== VANISHED && cohorts.length > 0 && cohorts.every(inCanary);
  };
  if (failures.some(ofCanary)) return `the canary failed on ${list}.`;
  const pools = new Set(failures.map((failure) => poolOfFailure(inquiry, failure)));
  return [...pools].some((pool) => reachesLimit(inquiry, pool)) ? `it failed on ${list}.` : undefined;
}

/** The findings that keep further nodes from starting: those that block, and suspects that would halt the release if they failed. */
function doubtsAmong(inquiry: Inquiry, findings: Finding[]): Finding[] {
  const { release } = inquiry;
  // Once a node has failed, even ordinary trouble on the next is waited out.
  const isSuspect = ({ weight }: Finding): boolean =>
    weight === 'suspect' || (weight === 'passing' && release.failures.length > 0);
  const suspects = findings.filter((one) => isSuspect(one) && !failureOf(release, one.on.node.name));
  const couldFail = [...new Set(suspects.map(({ on }) => on.node))];
  const couldHalt = memoized((pool: Policy) => reachesLimit(inquiry, pool, couldFail));
  const decisive = suspects.filter(
    ({ on }) => couldHalt(inquiry.snapshot.policyFor(on.node)) || inquiry.inCanary(on.cohort),
  );
  return [...findings.filter(({ weight }) => weight === 'blocking'), ...decisive];
}

function holdBack({ snapshot, release, version }: Inquiry, doubts: Finding[]): ReleaseLimit {
  for (const doubt of release.doubts ?? []) {
    const finding = doubts.find(({ on, subject }) => on.node.name === doubt.node && subject === doubt.subject);
    if (finding && snapshot.now - Date.parse(doubt.since) > snapshot.policyFor(finding.on.node).verify.timeout)
      doubt.needsPerson = true;
  }
  const message = `${version} is in doubt, so no further node starts on it until this has passed: ${describeFindings(doubts)}.`;
  return { slots: 0, obstacle: { reason: 'AwaitingEvidence', message } };
}

function halt(release: Release, evidence: string, blamed: string[], now: number): void {
  const subjects = [
    ...blamed,
    ...(release.doubts ?? []).flatMap(({ node, subject }) => (failureOf(release, node) ? subject : [])),
  ];
  release.halt = { at: iso(now), evidence, workloads: [...new Set(subjects)].slice(0, 200) };
  release.doubts = release.reboots = release.atRisk = undefined;
}

export function judgeReleases(snapshot: Snapshot, members: AssessedMember[]): Judgement {
  const [updatedTo, due] = [updatedNodes(snapshot, members), dueCohorts(snapshot, members)];
  // A proof waits on the verdict too, whatever the variant.
  const awaited = new Set(snapshot.state.proofs?.flatMap(({ version, provedAt }) => (provedAt ? [] : version)));
  const inDoubt = new Set<string>();
  const limits = new Map<string, ReleaseLimit>();
  const stages = new Map<string, CanaryStage>();
  const canaries = new Set<string>();
  for (const [key, release] of Object.entries(snapshot.state.releases)) {
    noteDeletions(release, snapshot);
    if (release.halt || release.rollback) continue;
    const updated = updatedTo.get(key) ?? [];
    const inCanary = (cohort: string): boolean => hasCanary(snapshot, cohort) && !hasPassedCanary(release, cohort);
    const { variant, version } = splitReleaseKey(key);
    const trusted = once(() =>
      members.flatMap((one) => (one.version === version || runsBadRelease(snapshot, one) ? [] : one.node)),
    );
    const inquiry: Inquiry = { snapshot, members, variant, version, release, updated, trusted, inCanary };

    noteReboots(inquiry);
    noteNodesAtRisk(inquiry);
    const unfit = new Set(fitnessFindings(inquiry));
    const findings = withoutBlameForRequests(inquiry, [...unfit, ...workloadFindings(inquiry)]).filter(
      ({ subject }) => !release.excused?.workloads.includes(subject),
    );
    const blamed = noteFindings(inquiry, findings);
    const evidence = haltEvidence(inquiry);
    if (evidence) {
      halt(release, evidence, blamed, snapshot.now);
      continue;
    }

    for (const { on } of findings.filter((one) => unfit.has(one)))
      if (!failureOf(release, on.node.name)) canaries.add(on.node.name);
    const doubts = due.has(key) || awaited.has(version) ? doubtsAmong(inquiry, findings) : [];
    if (doubts.length > 0) {
      limits.set(key, holdBack(inquiry, doubts));
      inDoubt.add(version);
    }
    for (const cohort of new Set([...updated.map((one) => one.cohort), ...(due.get(key) ?? [])])) {
      const stage = inCanary(cohort) ? advanceCanary(inquiry, cohort, findings) : undefined;
      if (stage) stages.set(`${key} ${cohort}`, stage);
      if (stage?.soaking || (stage && due.get(key)?.has(cohort)))
        for (const one of updated) if (one.cohort === cohort) canaries.add(one.node.name);
    }
  }
  const limitFor: Fleet['limitFor'] = (key, cohort, soakMs) =>
    limits.get(key) ?? stages.get(`${key} ${cohort}`)?.limitFor(soakMs);
  return { canaries, inDoubt, limitFor };
}
