/** Records what is seen of a release, so that it outlives the node. These functions edit a draft of the state. */
import { iso } from '../lib/time.js';
import { oneLine } from '../lib/text.js';
import { DEFAULT_POOL } from '../config/policies.js';
import { canaryOf, hasPassedCanary, poolOfCohort, type Doubt, type Release } from '../model/fleet-state.js';
import type { Snapshot } from '../model/snapshot.js';
import type { Finding, Inquiry } from './findings.js';

/** The cause for a node that was deleted with no sign that it was leaving. One such node is bad luck, even as the canary. */
export const VANISHED = 'it vanished';

export const describeCause = (cause: string): string =>
  cause === VANISHED ? 'it was deleted without warning after its update began' : cause;

/** These keep the fleet state small. */
const MAX_DOUBTS = 200;
const MAX_FAILURES_KEPT = 200;

export function noteFailure(release: Release, nodeName: string, cause: string, pool = DEFAULT_POOL): void {
  if (!Object.hasOwn(release.failures, nodeName) && Object.keys(release.failures).length >= MAX_FAILURES_KEPT) return;
  release.failures[nodeName] = cause;
  if (pool !== DEFAULT_POOL) (release.failedIn ??= {})[nodeName] = pool;
}

export function noteVanished(release: Release, nodeName: string, cohort: string, isCounted = false): void {
  if (!isCounted && !Object.hasOwn(release.failures, nodeName)) noteFailure(release, nodeName, VANISHED, poolOfCohort(cohort));
  if (hasPassedCanary(release, cohort)) return;
  const canary = canaryOf(release, cohort);
  canary.gone = (canary.gone ?? 0) + 1;
}

/** A successor may get the same name, and must not inherit a failure or clear it. */
export function noteDeletions(release: Release, { nodes }: Snapshot): void {
  for (const [name, cohort] of Object.entries(release.atRisk ?? {}))
    if (!nodes.get(name)) noteVanished(release, name, cohort);
  release.atRisk = undefined;
  const names = Object.keys(release.failures);
  for (const name of names.filter((one) => !one.includes(' ') && !nodes.get(one))) {
    const earlier = names.filter((one) => one.startsWith(`${name} `)).length;
    release.failures[`${name} [deleted${earlier > 0 ? ` ${earlier + 1}` : ''}]`] = String(release.failures[name]);
    Reflect.deleteProperty(release.failures, name);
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
    if (!Object.hasOwn(release.failures, node)) noteFailure(release, node, oneLine(text, 400), poolOfCohort(on.cohort));
  }
  const oldestFirst = [...doubts.values()].sort(
    (a, b) => a.since.localeCompare(b.since) || keyOf(a.node, a.subject).localeCompare(keyOf(b.node, b.subject)),
  );
  release.doubts = doubts.size > 0 ? oldestFirst.slice(0, MAX_DOUBTS) : undefined;
  return [...blamed];
}
