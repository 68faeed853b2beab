import { hasFailedHook, isHeld } from '../attempt/next.js';
import type { Target } from '../model/attempt.js';
import type { NodeStatus } from '../model/reasons.js';
import { assess, type Assessment } from './eligibility.js';
import type { NodeView } from '../model/cluster.js';
import { archOf, runningVersion, type Shadow } from '../model/shadow.js';
import { shadowIn, type Snapshot } from '../model/snapshot.js';
import { cohortKey, releaseKey, splitReleaseKey, type Grant, type RebootRequest } from '../model/fleet-state.js';
import { SECOND } from '../lib/time.js';
import { inputsFor } from './inputs.js';
import { compareVersions } from './versions.js';
import { requestFor } from './reboot-request.js';

/** A node that Gantry answers for: labelled, or still in its hands. */
export interface Member {
  node: NodeView;
  shadow?: Shadow;
  version?: string;
  grant?: Grant;
  /** It has yet to reboot for this. */
  request?: RebootRequest;
}

export type AssessedMember = Member & Assessment;

/** Enough to count slots and nodes that are down. Every cordon does that, so it has to be cheap in a large fleet. */
export type CountedMember = Pick<Member, 'node' | 'grant'>;

export function countedMembers({ nodes, state }: Snapshot): CountedMember[] {
  const grants = new Map(Object.entries(state.grants));
  return nodes
    .all()
    .map((node) => ({ node, grant: grants.get(node.uid) }))
    .filter(({ node, grant }) => node.managed || holdsSlot({ node, grant }));
}

export function membersOf(snapshot: Snapshot): Member[] {
  return countedMembers(snapshot)
    .sort((a, b) => (a.node.name < b.node.name ? -1 : 1))
    .map(({ node, grant }) => {
      const shadow = shadowIn(snapshot, node);
      const request = requestFor(snapshot.state, node);
      return { node, shadow, version: runningVersion(node, shadow), grant, request };
    });
}

export const variantOf = ({ node, shadow }: Member): string => shadow?.status.host?.variant ?? node.osVariant ?? '';

export const cohortOf = ({ policyFor }: Snapshot, { node, shadow }: Pick<Member, 'node' | 'shadow'>): string =>
  cohortKey(policyFor(node).pool, archOf(node, shadow));

/** Hosts check at different moments, so those that should go earlier get one more check to see a new release. */
export function yetToSee({ policyFor, now, state }: Snapshot, members: Member[], key: string): Member[] {
  const { variant, version } = splitReleaseKey(key);
  const firstSeenAt = Date.parse(state.releases[key]?.firstSeenAt ?? '');
  return members.filter(({ node, shadow }) => {
    const seenBy = firstSeenAt + 1.5 * policyFor(node).updates.checkInterval + 5 * SECOND;
    const host = shadow?.status.host;
    return now <= seenBy && !node.leaving && (!host || (host.variant === variant && !host.available.includes(version)));
  });
}

/** By variant, the newest version that any host lists. */
export function newestListed(members: Pick<Member, 'shadow'>[]): Map<string, string> {
  const newest = new Map<string, string>();
  for (const { shadow } of members) {
    const { variant = '', available: [listed] = [], check } = shadow?.status.host ?? {};
    if (listed && check?.ok && compareVersions(listed, newest.get(variant) ?? '0.0.0') > 0) newest.set(variant, listed);
  }
  return newest;
}

export function assessMembers(snapshot: Snapshot, members: Member[]): AssessedMember[] {
  const listed = new Set([...newestListed(members)].map(([variant, version]) => releaseKey(variant, version)));
  return members.map((member) => ({
    ...member,
    ...assess(inputsFor(snapshot, member.node), member.node, member.shadow, listed),
  }));
}

/** An attempt or a claim counts even without its grant, which the loss of the fleet state can cause. */
export const holdsSlot = ({ node, grant }: CountedMember): boolean => Boolean(grant ?? node.attempt) || isHeld(node);

/** Of those, a node that waits for a person after a failed hook counts against no limit. */
export const usesSlot = (member: CountedMember): boolean => holdsSlot(member) && !hasFailedHook(member.node.attempt);

/** The version that the node is being updated to, or is due for. */
export function targetOf({ node, grant, choice }: AssessedMember): string | undefined {
  const goal = (node.attempt ?? grant)?.goal;
  return goal && !goal.request ? goal.to : choice.target;
}

/** What its attempt is for, or else its next one: an update comes before a reboot without one. */
export function goalOf({ node, grant, request, choice, version = '' }: AssessedMember): Target | undefined {
  const next = choice.target ? { to: choice.target } : request && { to: version, request: request.id };
  return (node.attempt ?? grant)?.goal ?? next;
}

export interface Standing {
  member: AssessedMember;
  status: NodeStatus;
}
