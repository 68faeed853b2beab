/** Which halts are in force, and how they are lifted. The planner, the metrics and the command line all ask here. */
import { newRelease, releaseKey, splitReleaseKey, type FleetState, type Release } from '../model/fleet-state.js';
import type { Snapshot } from '../model/snapshot.js';
import { assessMembers, membersOf, targetOf, type AssessedMember } from '../rules/members.js';
import { releaseOn } from '../model/shadow.js';

export interface Halt {
  variant: string;
  version: string;
  at: string;
  evidence: string;
  /** Where its nodes are being taken back to. */
  rollbackTo?: string;
  /** Why `rollout.onHalt: rollback` has not done that. */
  notRolledBack?: string;
}

function releasesInUse(
  snapshot: Snapshot,
  assessed?: AssessedMember[],
): Record<'running' | 'destinations', Set<string>> {
  const members = assessed ?? assessMembers(snapshot, membersOf(snapshot));
  const keys = (version: (member: AssessedMember) => string | undefined): Set<string> =>
    new Set(members.map((member) => releaseOn(member.shadow, version(member))));
  // A later pool waits for the halt in an earlier one, whatever their variants.
  const awaited = new Set(members.map(({ choice }) => choice.obstacle?.reason === 'Halted' && choice.awaited));
  const inTheWay = Object.keys(snapshot.state.releases).filter((key) => awaited.has(splitReleaseKey(key).version));
  return {
    running: keys(({ version }) => version),
    destinations: new Set([...keys((member) => targetOf(member) ?? member.version), ...inTheWay]),
  };
}

/**
 * A halted release is never installed again by itself. Its halt, or its rollback, is in force and worth a person's time
 * while some node runs that release or is due for it.
 */
export function haltsInForce(snapshot: Snapshot, assessed?: AssessedMember[]): Halt[] {
  const halts = Object.entries(snapshot.state.releases).flatMap(([key, { halt, rollback }]) => {
    const { at, evidence } = halt ?? { at: rollback?.at, evidence: `${rollback?.by} has rolled it back.` };
    const way = rollback ? { rollbackTo: rollback.to } : { notRolledBack: halt?.notRolledBack };
    return at ? { ...splitReleaseKey(key), at, evidence, ...way } : [];
  });
  if (halts.length === 0) return [];
  const { running, destinations } = releasesInUse(snapshot, assessed);
  return halts.filter(({ variant, version }) =>
    [running, destinations].some((keys) => keys.has(releaseKey(variant, version))),
  );
}

const withExcuses = ({ excused }: Release, subjects: string[] = []): string[] => [
  ...new Set([...(excused?.workloads ?? []), ...subjects]),
];

/** The release starts over with a new canary. */
export function withHaltLifted(release: Release, at: string): Release {
  return {
    ...newRelease(release.firstSeenAt),
    coverage: release.coverage,
    excused: { at, workloads: withExcuses(release, release.halt?.workloads) },
  };
}

export interface Lifted {
  what: 'halt' | 'rollback' | 'doubt';
  variant: string;
  version: string;
}

/** Edits `draft`. It lifts whatever stops the version: a halt, a rollback, or a doubt that needs a person. */
export function liftHalts(draft: FleetState, allowed: string, at: string): Lifted[] {
  return Object.entries(draft.releases).flatMap(([key, release]): Lifted[] => {
    const { variant, version } = splitReleaseKey(key);
    if (version !== allowed) return [];
    if (release.rollback ?? release.halt) {
      draft.releases[key] = withHaltLifted(release, at);
      return [{ what: release.rollback ? 'rollback' : 'halt', variant, version }];
    }
    const subjects = release.doubts?.flatMap(({ needsPerson, subject }) => (needsPerson ? subject : [])) ?? [];
    if (subjects.length === 0) return [];
    // The canary's progress stands, so the time of the excuse is not moved.
    release.excused = { at: release.excused?.at ?? release.firstSeenAt, workloads: withExcuses(release, subjects) };
    release.doubts = release.doubts?.filter(({ needsPerson }) => !needsPerson);
    return [{ what: 'doubt', variant, version }];
  });
}
