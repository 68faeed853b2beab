/** Since when each node has been behind, and when a release has reached every node. docs/monitoring.md tells it in words. */
import type { Policy } from '../config/policies.js';
import { memoized, once } from '../lib/memo.js';
import { releaseKey, splitReleaseKey, type FleetState, type Release } from '../model/fleet-state.js';
import type { Snapshot } from '../model/snapshot.js';
import { isStoppedEarlier } from '../rules/promotion.js';
import { compareVersions } from '../rules/versions.js';
import { newestListed, variantOf, type Member } from '../rules/members.js';

export interface Behind {
  since: string;
  overdue: boolean;
}

/** A pool with a pin may take that version. It could also take those that it tried before the pin was moved. */
function mayTake({ pool, updates }: Policy, version: string, { triedIn }: Release): boolean {
  if (updates.deny.includes(version)) return false;
  if (updates.version === 'latest' || updates.version === version) return true;
  return compareVersions(version, updates.version) < 0 && (triedIn?.some((tried) => tried.pool === pool) ?? false);
}

/** Gantry itself keeps the pool from the release. A node goes to no release below one that is stopped, unless it is pinned there. */
function isForbidden({ state, fleetPolicy }: Snapshot, policy: Policy, key: string): boolean {
  const { variant, version } = splitReleaseKey(key);
  const stops = ([other, { halt, rollback }]: [string, Release]): boolean => {
    const stopped = splitReleaseKey(other);
    const isBelow = policy.updates.version !== version && compareVersions(version, stopped.version) < 0;
    return Boolean(halt ?? rollback) && stopped.variant === variant && (other === key || isBelow);
  };
  return (
    Object.entries(state.releases).some(stops) ||
    isStoppedEarlier({ state, policy, fleetPolicy: fleetPolicy() }, version)
  );
}

export function isListed(members: Member[], key: string): boolean {
  const { variant, version } = splitReleaseKey(key);
  return members.some((one) => variantOf(one) === variant && one.shadow?.status.host?.available.includes(version));
}

/** It needs nothing from the node's agent, whose silence is one of the reasons to be behind. */
export function behindness(snapshot: Snapshot, members: Member[]): (member: Member) => Behind | undefined {
  const { state, policyFor, now } = snapshot;
  const listed = memoized((key: string) => isListed(members, key));
  const under = memoized((policy: Policy) =>
    memoized((runningKey: string): Behind | undefined => {
      const running = splitReleaseKey(runningKey);
      const missed = Object.entries(state.releases).filter(([key, release]) => {
        const { variant, version } = splitReleaseKey(key);
        const isNewer = variant === running.variant && compareVersions(version, running.version) > 0;
        return isNewer && mayTake(policy, version, release) && !isForbidden(snapshot, policy, key);
      });
      // A release that was withdrawn counts only if another has taken its place.
      const [since] = missed.some(([key]) => listed(key)) ? missed.map(([, one]) => one.firstSeenAt).sort() : [];
      return since === undefined ? undefined : { since, overdue: now - Date.parse(since) > policy.updates.deadline };
    }),
  );
  return (member) =>
    member.version ? under(policyFor(member.node))(releaseKey(variantOf(member), member.version)) : undefined;
}

/** By variant, the oldest version that a node runs. One that is on its way to another still counts as on the old one. */
export function oldestVersions(members: Member[]): Map<string, string> {
  const oldest = new Map<string, string>();
  for (const member of members) {
    const [variant, version] = [variantOf(member), member.grant?.goal.from || member.version];
    if (version && compareVersions(version, oldest.get(variant) ?? version) <= 0) oldest.set(variant, version);
  }
  return oldest;
}

/** Edits `draft`. A release is covered once, even if a node with an old image joins later. */
export function noteCoverage(draft: FleetState, members: Member[]): void {
  const oldest = oldestVersions(members);
  for (const [key, release] of Object.entries(draft.releases)) {
    const { variant, version } = splitReleaseKey(key);
    const lowest = oldest.get(variant);
    if (!lowest || release.coverage === 'full') continue;
    if (compareVersions(lowest, version) < 0) release.coverage = 'partial';
    else release.coverage &&= 'full';
  }
}

/** Edits the state in `snapshot`. Notes the pools that a release is not for, so that a later change of the config rewrites no report. */
export function noteExclusions({ state, policyFor }: Snapshot, members: Member[]): void {
  const pools = once(() => [...new Set(members.map(({ node }) => policyFor(node)))]);
  const newest = once(() => newestListed(members));
  for (const [key, release] of Object.entries(state.releases)) {
    if (release.coverage !== 'partial') continue;
    const { variant, version } = splitReleaseKey(key);
    const listed = newest().get(variant);
    if (!listed) continue;
    const isWithdrawn = compareVersions(listed, version) < 0 && !isListed(members, key);
    // A host that has just booted may be the only one that its wave has reached.
    if (isWithdrawn && members.some(({ shadow }) => shadow?.status.host && !shadow.status.host.check)) continue;
    const excluded = pools().flatMap((policy) =>
      isWithdrawn || !mayTake(policy, version, release)
        ? [[policy.pool, isWithdrawn ? 'withdrawn' : 'denied'] as const]
        : [],
    );
    release.excluded = excluded.length > 0 ? Object.fromEntries(excluded) : undefined;
  }
}
