/** A retired variant's repository simply stops moving, so its nodes look up to date for ever. */
import semver from 'semver';
import { plural } from '../lib/text.js';
import { DAY, iso } from '../lib/time.js';
import type { FleetState } from '../model/fleet-state.js';
import { compareVersions } from '../rules/versions.js';
import type { Member } from '../rules/members.js';

/** Bottlerocket releases about monthly. */
const QUIET_FOR_MS = 90 * DAY;

function newestByVariant(members: Member[]): Map<string, string> {
  const newest = new Map<string, string>();
  for (const { shadow } of members) {
    const host = shadow?.status.host;
    for (const version of host?.check?.ok ? [host.version, host.available[0] ?? host.version] : []) {
      const variant = host?.variant ?? '';
      if (compareVersions(version, newest.get(variant) ?? '0.0.0') > 0) newest.set(variant, version);
    }
  }
  return newest;
}

/** Edits the draft. A variant is remembered while its hosts reboot or fail their checks. */
export function noteVariants(draft: FleetState, members: Member[], now: number): void {
  const present = new Set(members.map(({ shadow }) => shadow?.status.host?.variant));
  const known = new Map(Object.entries(draft.variants ?? {}).filter(([variant]) => present.has(variant)));
  for (const [variant, newest] of newestByVariant(members))
    if (compareVersions(newest, known.get(variant)?.newest ?? '0.0.0') > 0)
      known.set(variant, { newest, since: iso(now) });
  draft.variants = known.size > 0 ? Object.fromEntries(known) : undefined;
}

const minorOf = (version: string): string => `${semver.major(version)}.${semver.minor(version)}.0`;

/** A patch release may be for some variants only, so a variant trails only by a whole minor version. */
export function variantWarnings({ variants = {} }: FleetState, members: Member[], now: number): string[] {
  const newest = [...newestByVariant(members)].sort(([, a], [, b]) => compareVersions(b, a));
  const [leader = '', leading = '0.0.0'] = newest[0] ?? [];
  const next = "Check Bottlerocket's list of variants; nodes on a retired one get no patches, and need replacing.";
  return newest.flatMap(([variant, version]) => {
    const quietMs = now - Date.parse(variants[variant]?.since ?? iso(now));
    if (compareVersions(minorOf(version), minorOf(leading)) < 0)
      return `${variant} is offered nothing after ${version}, while ${leader} has ${leading}. It may be retired, or the release has yet to reach it. ${next}`;
    if (quietMs < QUIET_FOR_MS) return [];
    return `${variant} has had no release after ${version} for ${plural(Math.floor(quietMs / DAY), 'day')}. It may be retired. ${next}`;
  });
}
