/** The nodes that could be updated, in the order in which they should be. */
import { gantryComponent } from '../model/cluster.js';
import { isStaged } from '../model/shadow.js';
import { podsOn } from '../model/snapshot.js';
import { tallyIn, type Situation } from '../rules/situation.js';
import { compareVersions } from '../rules/versions.js';
import { goesAsCanary } from '../rules/fleet-rules.js';
import { isChosenCanary, runsBadRelease, transience } from '../release/canary.js';
import { isEvidence } from '../release/workload-health.js';

export interface Candidate extends Situation {
  update: NonNullable<Situation['update']>;
  /** It has nothing left to download. */
  staged: boolean;
  looksBlocked: boolean;
  /** Lower goes first. */
  rank: number[];
}

export function candidate(situation: Situation, update: Candidate['update']): Candidate {
  const { snapshot, node, shadow } = situation;
  const ownPods = podsOn(snapshot, node.name).some((pod) => !pod.nodeBound && gantryComponent(pod, snapshot.namespace));
  const looksBlocked = situation.fleet.forecast(node).obstruction !== undefined;
  const asCanary = goesAsCanary(situation);
  const rank = [
    looksBlocked,
    situation.hostsTemporal,
    !runsBadRelease(snapshot, { shadow, version: update.from }),
    !isChosenCanary(node),
    !situation.expedited,
    // A canary comes back empty, and gets its first pods from the next node's drain.
    asCanary && !podsOn(snapshot, node.name).some((pod) => !pod.nodeBound && isEvidence(snapshot, pod)),
    asCanary ? transience(node) : 0,
    ownPods,
    tallyIn(situation).setbacks,
  ].map(Number);
  const staged = update.request !== undefined || isStaged(node, shadow, update.to);
  return { ...situation, update, staged, looksBlocked, rank };
}

/** Zero between nodes whose order does not matter. */
export function comparePriority(a: Candidate, b: Candidate): number {
  const index = a.rank.findIndex((value, position) => value !== b.rank[position]);
  return index >= 0 ? Number(a.rank[index]) - Number(b.rank[index]) : compareVersions(a.update.from, b.update.from);
}
