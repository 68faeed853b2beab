/** Which versions each pool has proved, so that later pools may take them. These functions edit a draft of the state. */
import { tallyOf } from '../attempt/past.js';
import type { Policy } from '../config/policies.js';
import { iso } from '../lib/time.js';
import { isTrusted, type Proof } from '../model/fleet-state.js';

import { isActive, needsPerson, meaningOf } from '../model/reasons.js';
import { releaseOn } from '../model/shadow.js';
import type { Snapshot } from '../model/snapshot.js';
import { hasFailedIn, stoppedIn } from '../rules/promotion.js';
import { compareVersions } from '../rules/versions.js';
import { holdsSlot, targetOf, usesSlot, type Member, type Standing } from '../rules/members.js';

/** For each pool, besides the versions that its nodes run. */
const PROOFS_KEPT = 5;

export function noteEmptyPools({ state, fleetPolicy, policyFor }: Snapshot, members: Member[]): void {
  const { pools, hasPools } = fleetPolicy();
  const inUse = new Set(members.map(({ node }) => policyFor(node).pool));
  const empty = pools.map(({ pool }) => pool).filter((pool) => !inUse.has(pool));
  state.emptyPools = hasPools && empty.length > 0 ? empty : undefined;
}

function hasSteppedAside({ member, status: { phase, reason } }: Standing, version: string): boolean {
  const isAside = meaningOf(reason).place === 'aside';
  if (usesSlot(member) || (needsPerson(reason) && !isAside)) return false;
  // Between two tries it waits in line like any other node.
  if (tallyOf(member.node, member.shadow, { to: version }).setbacks > 0) return true;
  // Without an attempt or a setback, the hook that has failed is a deleted node's.
  if (reason === 'HookFailed') return holdsSlot(member);
  // One that is up to date on an older version is pinned, or of a variant that has no such release.
  return !isActive(phase) && (!reason || isAside);
}

function isStillDue(standing: Standing, version: string): boolean {
  const { member } = standing;
  const due = targetOf(member) === version || compareVersions(member.version ?? '', version) < 0;
  return due && !hasSteppedAside(standing, version);
}

/** The version that the node vouches for: it runs it, its update is over, and it has not failed on it. */
function vouchedBy({ state }: Snapshot, { member }: Standing): string | undefined {
  const { node, shadow, version } = member;
  if (!version || !node.ready || node.attempt?.goal.request || (holdsSlot(member) && targetOf(member) === version))
    return undefined;
  return isTrusted(state, releaseOn(shadow, version), node.name) ? version : undefined;
}

/** A node that has joined since, or that has had its try, must not be able to put the end of a soak off for ever. */
const restartsSoak = ({ member: { node, shadow } }: Standing, { version, since = '' }: Proof): boolean =>
  iso(node.createdAt) < since && tallyOf(node, shadow, { to: version }).setbacks === 0;

function proofsOf(snapshot: Snapshot, { pool, rollout }: Policy, nodes: Standing[], inDoubt: Set<string>): Proof[] {
  const { state, now } = snapshot;
  const vouched = new Set(nodes.flatMap((one) => vouchedBy(snapshot, one) ?? []));
  const known = state.proofs?.filter((proof) => proof.pool === pool) ?? [];
  const fresh = [...vouched].filter((version) => !known.some((proof) => proof.version === version));
  const proofs = [...known, ...fresh.map((version): Proof => ({ pool, version }))].flatMap((proof) => {
    const { version } = proof;
    if (proof.provedAt) return proof;
    if (stoppedIn(state, pool, version).length > 0) return [];
    const runs = (wanted: (order: number) => boolean): boolean =>
      nodes.some(({ member }) => wanted(compareVersions(member.version ?? '', version)));
    // A soak that has begun outlasts a short outage, and the pool's move to a newer version.
    const lasts = proof.since && !hasFailedIn(state, pool, version) && runs((order) => order >= 0);
    if (!vouched.has(version) && !lasts) return [];
    const due = nodes.filter((one) => isStillDue(one, version));
    if (due.length > 0) return due.some((one) => restartsSoak(one, proof)) ? { pool, version } : proof;
    const since = proof.since ?? iso(now);
    const isWell = (vouched.has(version) || runs((order) => order > 0)) && !inDoubt.has(version);
    return {
      ...proof,
      since,
      provedAt: isWell && now >= Date.parse(since) + rollout.canary.soak ? iso(now) : undefined,
    };
  });
  return proofs.filter(({ version }, index) => vouched.has(version) || index >= proofs.length - PROOFS_KEPT);
}

/** `inDoubt` has the versions on which no further node may start for now. */
export function noteProofs(snapshot: Snapshot, nodes: Standing[], inDoubt: Set<string>): void {
  const { pools, hasPools } = snapshot.fleetPolicy();
  const byPool = Map.groupBy(hasPools ? nodes : [], ({ member }) => snapshot.policyFor(member.node));
  const proofs = hasPools ? pools.flatMap((pool) => proofsOf(snapshot, pool, byPool.get(pool) ?? [], inDoubt)) : [];
  snapshot.state.proofs = proofs.length > 0 ? proofs : undefined;
}
