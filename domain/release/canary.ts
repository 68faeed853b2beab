/** The first nodes of each pool and architecture try a release before the rest. */
import { poolNamed } from '../config/policies.js';
import { shortList } from '../lib/text.js';
import { clock, iso } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { canaryOf, isTrusted, poolOfCohort, releaseKey } from '../model/fleet-state.js';
import { CANARY_LABEL } from '../model/names.js';
import type { Snapshot } from '../model/snapshot.js';
import type { ReleaseLimit } from '../rules/situation.js';
import { isSpot, type Finding, type Inquiry } from './findings.js';
import { cohortOf, yetToSee, type Member } from '../rules/members.js';
import { wellPods } from './workload-health.js';
import { expeditesInForce } from '../rules/expedite.js';
import { memoized } from '../lib/memo.js';
import { releaseOn } from '../model/shadow.js';

export const isChosenCanary = ({ labels }: NodeView): boolean => (labels[CANARY_LABEL] ?? 'false') !== 'false';

/** Such a node has the least to lose from the next release, and the most to gain. */
export const runsBadRelease = ({ state }: Snapshot, { shadow, version }: Pick<Member, 'shadow' | 'version'>): boolean =>
  !isTrusted(state, releaseOn(shadow, version));

/** Lower is likelier to last through a soak. */
export const transience = (node: NodeView): number =>
  isSpot(node) ? 2 : Number('karpenter.sh/nodepool' in node.labels);

export interface CanaryStage {
  /** For a node with the pool's soak, or with an expedite's shorter one. */
  limitFor: (soakMs?: number) => ReleaseLimit | undefined;
  /** The soak, or the wait for its evidence, is not over. */
  soaking: boolean;
}

const limit = (slots: number, message: string): ReleaseLimit => ({
  slots,
  obstacle: { reason: 'AwaitingCanary', message },
});

/** Edits the release. Returns nothing once the canary has passed. */
export function advanceCanary(inquiry: Inquiry, cohort: string, findings: Finding[]): CanaryStage | undefined {
  const { snapshot, members, variant, version, release, updated } = inquiry;
  const { fleetPolicy, now, state } = snapshot;
  const { nodes, soak } = poolNamed(fleetPolicy(), poolOfCohort(cohort)).rollout.canary;
  const canary = canaryOf(release, cohort);
  const arrived = updated.filter((one) => one.cohort === cohort && one.update.at > (release.excused?.at ?? ''));
  const isUnderWay = ({ uid }: NodeView): boolean =>
    state.grants[uid]?.goal.to === version && !state.grants[uid].goal.request;
  const finished = arrived.filter(({ node }) => !isUnderWay(node)).length;
  // A canary that is gone has proved nothing.
  if (finished < Math.min(canary.updated, nodes)) canary.soakFrom = canary.provenAt = canary.passedSoakMs = undefined;
  canary.updated = finished;
  const well = arrived.flatMap((one) => wellPods(snapshot, one));
  if (well.length > 0) canary.provenAt ??= iso(now);
  if (finished < nodes) {
    const goesFirst = (member: Member): boolean =>
      cohortOf(snapshot, member) === cohort && (isChosenCanary(member.node) || runsBadRelease(snapshot, member));
    const awaited = yetToSee(snapshot, members, releaseKey(variant, version)).some(goesFirst);
    const first = limit(
      awaited ? 0 : nodes - finished,
      `Waiting for the canary of the ${cohort} nodes, which tries ${version} before the others.`,
    );
    return { limitFor: () => first, soaking: false };
  }

  canary.soakFrom ??= iso(now);
  const soakFrom = Math.max(Date.parse(canary.soakFrom), Date.parse(canary.provenAt ?? canary.soakFrom));
  const open = findings.filter(({ on }) => on.cohort === cohort);
  const limitAfter = memoized((soakMs: number): ReleaseLimit | undefined => {
    if (now < soakFrom + soakMs)
      return limit(
        0,
        `Gantry watches the ${cohort} canary on ${version} until ${clock(soakFrom + soakMs)} (its soak), before other nodes follow.`,
      );
    if (open.length > 0)
      return limit(
        0,
        `The other nodes wait, because the canary on ${version} is not healthy yet: ${describeFindings(open)}.`,
      );
    if (well.some(({ createdAt }) => now - createdAt >= soakMs / 2)) return undefined;
    return limit(1, `No workload has run well on ${version} yet, so ${cohort} nodes go one at a time.`);
  });
  const full = limitAfter(soak);
  if (!full) {
    canary.passedAt = iso(now);
    return undefined;
  }
  // The pods that began the soak may have gone, or have crashed and been excused.
  if (full.slots > 0 && well.length === 0) canary.provenAt = undefined;
  // Passing a shorter soak lets only the expedited nodes through. The others wait for all of it.
  for (const { soakMs } of expeditesInForce(state, now))
    if (soakMs !== undefined && !limitAfter(soakMs)) canary.passedSoakMs = Math.max(soakMs, canary.passedSoakMs ?? 0);
  const passed = canary.passedSoakMs ?? -1;
  return {
    limitFor: (soakMs) => (soakMs === undefined ? full : soakMs <= passed ? undefined : limitAfter(soakMs)),
    soaking: full.slots === 0,
  };
}

export const describeFindings = (findings: Finding[]): string =>
  shortList([...new Set(findings.map(({ on, text }) => `${on.node.name} (${text})`))]);
