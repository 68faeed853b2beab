/** Which version a node should run. */
import semver from 'semver';
import type { Policy } from '../config/policies.js';
import { bareVersion, type HostFacts } from '../protocol/index.js';
import type { Borrowed, BorrowedSettings } from '../model/shadow.js';
import { releaseKey, splitReleaseKey, type FleetState, type Release } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import { clock } from '../lib/time.js';
import type { Inputs } from './inputs.js';
import { awaitedApproval, awaitedPool } from './promotion.js';

export interface Choice {
  target?: string;
  /** The host has to be locked to this version. */
  lock?: string;
  rollback?: boolean;
  /** Why there is no target although a newer or pinned version exists. */
  obstacle?: Obstacle;
  /** The version that `obstacle` is about, if it is about one. */
  awaited?: string;
}

const parsed = new Map<string, semver.SemVer>();

/** A pass over a large fleet compares the same few versions many thousand times. */
export function compareVersions(a: string, b: string): number {
  const parse = (text: string): semver.SemVer => {
    if (parsed.size > 10_000) parsed.clear();
    if (!parsed.has(text)) parsed.set(text, semver.parse(text) ?? new semver.SemVer('0.0.0'));
    return parsed.get(text) as semver.SemVer;
  };
  return a === b ? 0 : parse(a).compare(parse(b));
}

export function newerReleases({ available, version }: HostFacts): string[] {
  return available.filter((listed) => compareVersions(listed, version) > 0).sort((a, b) => compareVersions(b, a));
}

export function denial({ policy, state }: Inputs, variant: string, version: string): Obstacle | undefined {
  const rollback = state.releases[releaseKey(variant, version)]?.rollback;
  const message = rollback
    ? `${version} was rolled back by ${rollback.by}.\nNext: wait for a newer release, pin another with updates.version, or gantry resume --allow ${version}`
    : policy.updates.deny.includes(version) && `updates.deny lists ${version}.\nNext: wait for a newer release.`;
  return message ? { reason: 'ReleaseDenied', message } : undefined;
}

function tooYoung({ state, policy, now, expedited }: Inputs, variant: string, version: string): Obstacle | undefined {
  const firstSeenAt = state.releases[releaseKey(variant, version)]?.firstSeenAt;
  const allowedAt = (firstSeenAt ? Date.parse(firstSeenAt) : now) + policy.updates.minReleaseAge;
  if (allowedAt <= now || policy.updates.minReleaseAge === 0 || expedited) return undefined;
  return {
    reason: 'ReleaseTooYoung',
    message: `${version} reaches updates.minReleaseAge at ${clock(allowedAt)}.`,
    until: allowedAt,
  };
}

/** A person is asked for approval last, when nothing else holds the version back. */
export const releaseObstacles = (inputs: Inputs, variant: string, version: string): Obstacle[] =>
  [
    denial(inputs, variant, version),
    tooYoung(inputs, variant, version),
    awaitedPool(inputs, variant, version),
    awaitedApproval(inputs, version),
  ].filter((obstacle) => obstacle !== undefined);

const releaseObstacle = (inputs: Inputs, variant: string, version: string): Obstacle | undefined =>
  releaseObstacles(inputs, variant, version)[0];

/** An automatic rollback leaves a pool to a person if that says so, whatever its name was at the time. */
export const isSpared = (rollback: Release['rollback'], { pool, rollout }: Policy): boolean =>
  rollback?.spares !== undefined && (rollback.spares.includes(pool) || rollout.onHalt !== 'rollback');

/** The version that the operator has named for a node, by a rollback or by a pin. */
export function namedVersion({ policy, state }: Inputs, variant: string, running: string): Choice | undefined {
  const { rollback } = state.releases[releaseKey(variant, running)] ?? {};
  if (rollback && !isSpared(rollback, policy)) return { target: rollback.to, lock: rollback.to, rollback: true };
  const pin = policy.updates.version;
  return pin === 'latest' ? undefined : { target: pin, lock: pin };
}

export const isUrgentRollback = ({ releases }: FleetState, variant: string, from: string): boolean =>
  releases[releaseKey(variant, from)]?.rollback?.urgent === true;

/** Nothing on a host shows whether it has applied ignore-waves. */
const RECHECK = 'run gantry retry on this node, which checks now and commits ignore-waves again';

function followNamed(inputs: Inputs, host: HostFacts, named: Choice): Choice {
  const { target = '', lock } = named;
  if (target === host.version) return { lock };
  const obstacle = named.rollback
    ? denial(inputs, host.variant, target)
    : releaseObstacle(inputs, host.variant, target);
  if (obstacle?.reason === 'ReleaseDenied') return { obstacle };
  if (host.available.includes(target)) return obstacle ? { lock, obstacle, awaited: target } : named;
  const [cause, remedy] = host.ignoreWaves
    ? ['the host has not applied ignore-waves', RECHECK]
    : ['its wave has not arrived', 'set updates.ignoreWaves: true'];
  const message = `The host does not list ${target}: there is no such release for ${host.variant}, or ${cause}.\nNext: check the version, or ${remedy}`;
  return { lock, obstacle: { reason: 'PinNotVisible', message }, awaited: target };
}

function awaitedWave(inputs: Inputs, host: HostFacts, listedElsewhere: ReadonlySet<string>): Choice {
  for (const key of listedElsewhere) {
    const { variant, version } = splitReleaseKey(key);
    if (variant !== host.variant || compareVersions(version, host.version) <= 0) continue;
    if (denial(inputs, variant, version)) continue;
    const message = host.ignoreWaves
      ? `Other nodes are offered ${version}. This host has not checked since, or has not applied ignore-waves.\nNext: wait, or ${RECHECK}`
      : `Other nodes are offered ${version}, but its wave has not reached this host.\nNext: wait, or set updates.ignoreWaves: true`;
    return { obstacle: { reason: 'AwaitingWave', message }, awaited: version };
  }
  return {};
}

/** A rollback starts nothing forwards, so no node goes up to a release below one that was rolled back. */
function belowRollback(inputs: Inputs, host: HostFacts, version: string): Obstacle | undefined {
  if (compareVersions(version, host.version) < 0) return undefined;
  for (const [key, { rollback }] of Object.entries(inputs.state.releases)) {
    const bad = rollback && splitReleaseKey(key);
    if (bad?.variant === host.variant && compareVersions(version, bad.version) < 0)
      return denial(inputs, bad.variant, bad.version);
  }
  return undefined;
}

/** `newestListed` holds the release key of the newest version that any host of each variant lists. */
export function chooseVersion(
  inputs: Inputs,
  host: HostFacts,
  borrowed: BorrowedSettings | undefined,
  newestListed: ReadonlySet<string> = new Set(),
): Choice {
  const named = namedVersion(inputs, host.variant, host.version);
  if (named) return followNamed(inputs, host, named);

  const newer = newerReleases(host);
  const ownersLock = bareVersion(borrowed?.versionLock?.original ?? host.versionLock ?? 'latest');
  if (ownersLock !== 'latest') {
    if (ownersLock !== host.version && host.available.includes(ownersLock)) {
      const obstacle = releaseObstacle(inputs, host.variant, ownersLock);
      return obstacle ? { obstacle, awaited: ownersLock } : { target: ownersLock };
    }
    if (newer.length === 0 && ownersLock === host.version) return {};
    const offered = newer[0] ? `, so it does not take ${newer[0]}` : ', which it does not list';
    const message = `The host's own version-lock is ${ownersLock}${offered}.\nNext: on the host, apiclient set updates.version-lock=latest`;
    return { obstacle: { reason: 'VersionLocked', message }, awaited: newer[0] };
  }

  // A host whose release was withdrawn chooses an older one by itself.
  const hostsChoice = newer[0] ?? (borrowed?.versionLock ? undefined : host.chosen);
  if (!hostsChoice || hostsChoice === host.version) return awaitedWave(inputs, host, newestListed);
  const refusal = (version: string): Obstacle | undefined => {
    const own = releaseObstacle(inputs, host.variant, version);
    // Nobody is asked to approve a version that could not start.
    return own && own.reason !== 'AwaitingApproval' ? own : (belowRollback(inputs, host, version) ?? own);
  };
  const obstacle = refusal(hostsChoice);
  if (!obstacle) return { target: hostsChoice };
  const fallback = newer.find((version) => !refusal(version));
  if (fallback) return { target: fallback, lock: fallback };
  const awaited = newer.find((version) => refusal(version)?.reason === 'AwaitingApproval') ?? hostsChoice;
  return { obstacle: refusal(awaited), awaited };
}

/** Keeps the owner's value on record until the host shows it again. */
function borrow<T>(
  wanted: T | undefined,
  actual: T | undefined,
  held: Borrowed<T> | undefined,
): Borrowed<T> | undefined {
  if (actual === undefined) return held;
  if (wanted !== undefined)
    return held || wanted !== actual ? { value: wanted, original: held?.original ?? actual } : undefined;
  // First ask for the original, and only then let go: the agent may be applying the borrowed value right now.
  if (!held || (held.value === held.original && actual === held.original)) return undefined;
  return { value: held.original, original: held.original };
}

export function borrowSettings(
  { lock, ignoreWaves, keepsLock }: { lock?: string; ignoreWaves?: boolean; keepsLock?: boolean },
  host: HostFacts,
  held: BorrowedSettings = {},
): BorrowedSettings | undefined {
  const versionLock = keepsLock ? held.versionLock : borrow(lock && `v${lock}`, host.versionLock, held.versionLock);
  const waves = borrow(ignoreWaves || undefined, host.ignoreWaves, held.ignoreWaves);
  return versionLock || waves
    ? { ...(versionLock && { versionLock }), ...(waves && { ignoreWaves: waves }) }
    : undefined;
}
