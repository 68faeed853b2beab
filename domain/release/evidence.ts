/** Records what is seen of a release, so that it outlives the node. These functions edit a draft of the state. */
import { iso } from '../lib/time.js';
import { oneLine } from '../lib/text.js';
import {
  canaryOf,
  hasPassedCanary,
  poolOfCohort,
  failureOf,
  type Doubt,
  type Release,
  type Failure,
} from '../model/fleet-state.js';
import type { Snapshot } from '../model/snapshot.js';
import type { Finding, Inquiry } from './findings.js';

/** One node that is deleted with no sign that it was leaving is bad luck, even as the canary. */
export const VANISHED = 'Vanished';

export function describeFailure({ node, reason, text, deleted }: Failure): string {
  const cause = reason === VANISHED ? 'it was deleted without warning after its update began' : (text ?? reason);
  return `${node}${deleted ? ' [deleted]' : ''} (${cause})`;
}

/** These keep the fleet state small. */
const MAX_DOUBTS = 200;
const MAX_FAILURES_KEPT = 200;

export function clearFailure(release: Release, nodeName: string): void {
  const cleared = failureOf(release, nodeName);
  release.failures = release.failures.filter((failure) => failure !== cleared);
}

/** A node counts once, with its latest failure. */
export function noteFailure(release: Release, failure: Failure): void {
  clearFailure(release, failure.node);
  if (release.failures.length < MAX_FAILURES_KEPT) release.failures.push(failure);
}

export function noteVanished(release: Release, node: string, cohort: string, isCounted = false): void {
  if (!isCounted && !failureOf(release, node))
    noteFailure(release, { node, pool: poolOfCohort(cohort), reason: VANISHED, deleted: true });
  if (hasPassedCanary(release, cohort)) return;
  const canary = canaryOf(release, cohort);
  canary.gone = (canary.gone ?? 0) + 1;
}

export function noteDeletions(release: Release, { nodes }: Snapshot): void {
  for (const [name, cohort] of Object.entries(release.atRisk ?? {}))
    if (!nodes.get(name)) noteVanished(release, name, cohort);
  release.atRisk = undefined;
  for (const failure of release.failures) {
    const node = nodes.get(failure.node);
    if (!node || node.uid !== (failure.uid ?? node.uid)) failure.deleted = true;
  }
}

/** Keeps a clock for each finding that needs one, and turns those that have lasted into failures. Returns their subjects. */
export function noteFindings({ snapshot: { now }, release }: Inquiry, findings: Finding[]): string[] {
  const keyOf = (node: string, subject: string): string => `${node} ${subject}`;
  const known = new Map(release.doubts?.map((doubt) => [keyOf(doubt.node, doubt.subject), doubt]));
  const doubts = new Map<string, Doubt>();
  const blamed = new Set<string>();
  for (const { on, subject, text, failsIfSince, rejection } of findings) {
    if (!failsIfSince) continue;
    const node = on.node.name;
    const key = keyOf(node, subject);
    // Its first words stay, or every crash would cost a write.
    const doubt = known.get(key) ?? { node, subject, text: oneLine(text, 400), since: iso(now), rejection };
    doubts.set(key, { ...doubt, needsPerson: undefined });
    if (!failsIfSince(Date.parse(doubt.since))) continue;
    blamed.add(subject);
    if (!failureOf(release, node))
      noteFailure(release, {
        node,
        uid: on.node.uid,
        pool: poolOfCohort(on.cohort),
        reason: 'NodeUnfit',
        text: oneLine(text, 400),
      });
  }
  const oldestFirst = [...doubts.values()].sort(
    (a, b) => a.since.localeCompare(b.since) || keyOf(a.node, a.subject).localeCompare(keyOf(b.node, b.subject)),
  );
  release.doubts = doubts.size > 0 ? oldestFirst.slice(0, MAX_DOUBTS) : undefined;
  return [...blamed];
}
