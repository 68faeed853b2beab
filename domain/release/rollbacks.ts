/** Which releases a rollback undoes, and where their nodes go. */
import { lastUpdateOf } from '../attempt/past.js';
import type { Policy } from '../config/policies.js';
import { shortList } from '../lib/text.js';
import { iso } from '../lib/time.js';
import { isTrusted, newRelease, releaseKey, splitReleaseKey, type FleetState } from '../model/fleet-state.js';
import { meaningOf } from '../model/reasons.js';
import type { Snapshot } from '../model/snapshot.js';
import { inputsFor } from '../rules/inputs.js';
import { compareVersions, denial } from '../rules/versions.js';
import { haltsInForce, type Halt } from './halts.js';
import { membersOf, type Member } from '../rules/members.js';
import { releaseOn } from '../model/shadow.js';

export interface Rollback {
  variant: string;
  from: string;
  to: string;
  nodes: string[];
  /** The pools that it leaves where they are. */
  spares?: string[];
}

/** Its message says what the operator has to name. */
export class RollbackRefused extends Error {}

const releaseOf = ({ shadow, version }: Member): string => releaseOn(shadow, version);

function releasesOfVersion(members: Member[], named: string): string[] {
  const keys = [...new Set(members.filter(({ version }) => version === named).map(releaseOf))];
  if (keys.length === 0) throw new RollbackRefused(`no labelled node runs ${named}`);
  return keys;
}

/** Those whose halt is in force, unless Gantry has installed a newer release since, or else whatever it installed last. */
function badReleases(snapshot: Snapshot, members: Member[]): string[] {
  const upgrades = members.flatMap(({ node, shadow, version }) => {
    const [update, host] = [lastUpdateOf(node, shadow), shadow?.status.host];
    const upgraded = update && update.version === version && compareVersions(update.version, update.from) > 0;
    return upgraded ? { ...update, variant: host?.variant } : [];
  });
  const upgradesPast = ({ version, at }: Halt): typeof upgrades =>
    upgrades.filter((later) => later.at >= at && compareVersions(later.version, version) > 0);
  const halted = haltsInForce(snapshot).filter(
    (halt) => !upgradesPast(halt).some(({ variant }) => variant === halt.variant),
  );
  const [doubtful] = halted.flatMap((halt) => upgradesPast(halt).map((later) => ({ halt, later })));
  if (doubtful)
    throw new RollbackRefused(
      `${doubtful.halt.version} is halted, but nodes of another variant have since taken ${doubtful.later.version}; name the release to undo with --from`,
    );
  if (halted.length > 0) return halted.map(({ variant, version }) => releaseKey(variant, version));

  const last = upgrades.sort((a, b) => (a.at < b.at ? 1 : -1))[0];
  if (!last)
    throw new RollbackRefused(
      'no release is halted, and no node runs one that Gantry upgraded it to; name both --from and --to',
    );
  // Whoever repeats a finished rollback does not mean the release before it.
  const undone = Object.entries(snapshot.state.releases)
    .flatMap(([key, { rollback }]) => (rollback ? splitReleaseKey(key).version : []))
    .find((version) => compareVersions(version, last.version) > 0);
  if (undone)
    throw new RollbackRefused(
      `${undone} has already been rolled back; to undo ${last.version} as well, pass --from ${last.version}`,
    );
  return releasesOfVersion(members, last.version);
}

/** The newest version that nodes came from, or else that the others still run. A halted one is no way out. */
function previousVersion({ state }: Snapshot, peers: Member[], key: string): string | undefined {
  const { variant, version: bad } = splitReleaseKey(key);
  const newestOlder = (versions: (string | undefined)[]): string | undefined =>
    versions
      .filter((one) => one !== undefined)
      .filter((one) => one !== '' && compareVersions(one, bad) < 0 && isTrusted(state, releaseKey(variant, one)))
      .sort(compareVersions)
      .at(-1);
  const origins = peers.map(
    ({ node, shadow }) =>
      [node.attempt && { ...node.attempt.goal, version: node.attempt.goal.to }, lastUpdateOf(node, shadow)].find(
        (update) => update?.version === bad,
      )?.from,
  );
  return newestOlder(origins) ?? newestOlder(peers.map(({ version }) => version));
}

function rollbackOf(snapshot: Snapshot, members: Member[], key: string, namedTarget?: string): Rollback {
  const { variant, version: from } = splitReleaseKey(key);
  const peers = members.filter(({ shadow }) => shadow?.status.host?.variant === variant);
  const affected = members.filter((member) => releaseOf(member) === key);
  const listed = affected.flatMap(({ shadow }) => shadow?.status.host?.available ?? []);
  const to = namedTarget || (snapshot.state.releases[key]?.rollback?.to ?? previousVersion(snapshot, peers, key));
  if (!to) throw new RollbackRefused(`nothing says which good version came before ${from}; name it with --to`);
  if (to === from || peers.some(({ node }) => denial(inputsFor(snapshot, node), variant, to)))
    throw new RollbackRefused(`cannot roll ${from} back to ${to}, which is denied; name another with --to`);
  if (compareVersions(to, from) > 0)
    throw new RollbackRefused(`${to} is newer than ${from}; to go forwards, set updates.version`);
  if (affected.length > 0 && !listed.includes(to))
    throw new RollbackRefused(`no host on ${from} lists ${to}; they list ${shortList([...new Set(listed)], 6)}`);
  return { variant, from, to, nodes: affected.map(({ node }) => node.name) };
}

export function planRollbacks(snapshot: Snapshot, named: { from?: string; to?: string }): Rollback[] {
  const members = membersOf(snapshot);
  const keys = named.from ? releasesOfVersion(members, named.from) : badReleases(snapshot, members);
  return keys.map((key) => rollbackOf(snapshot, members, key, named.to));
}

/** Edits `draft`. From then on the release is denied, and its nodes are due for `to`. An urgent rollback stays so. */
export function recordRollbacks(
  draft: FleetState,
  rollbacks: Omit<Rollback, 'nodes'>[],
  by: string,
  now: number,
  urgent = false,
): void {
  for (const { variant, from, to, spares } of rollbacks) {
    const release = (draft.releases[releaseKey(variant, from)] ??= newRelease(iso(now)));
    // The person who adds the spared pools to a rollback says whether that is urgent.
    const staysUrgent = release.rollback?.urgent && !release.rollback.spares;
    release.rollback = { to, by, at: iso(now), urgent: urgent || staysUrgent || undefined, spares };
    release.doubts = release.experiments = undefined;
  }
}

export const AUTOMATIC = 'rollout.onHalt';

export const sparedPools = (pools: Policy[]): string[] =>
  pools.filter(({ rollout }) => rollout.onHalt !== 'rollback').map(({ pool }) => pool);

/** The rollback that `rollout.onHalt` makes of a halted release. It throws where that has to be left to a person. */
function automaticRollback(snapshot: Snapshot, members: Member[], key: string, spares: string[]): Rollback {
  const { releases } = snapshot.state;
  const isTarget = Object.entries(releases).some(
    ([other, { rollback }]) => rollback && releaseKey(splitReleaseKey(other).variant, rollback.to) === key,
  );
  if (isTarget) throw new RollbackRefused('an earlier rollback has led to this release');
  const planned = rollbackOf(snapshot, members, key);
  const willing = members.filter(({ node }) => !spares.includes(snapshot.policyFor(node).pool));
  const nodes = planned.nodes.filter((name) => willing.some(({ node }) => node.name === name));
  if (nodes.length === 0) throw new RollbackRefused('no node that it applies to is known to run the release');
  if (releases[key]?.failures.every(({ reason }) => meaningOf(reason).blame === 'failure'))
    throw new RollbackRefused('the release has harmed no node and no workload');
  return { ...planned, nodes, ...(spares.length > 0 && { spares }) };
}

/** Edits the state. Returns the rollbacks that `rollout.onHalt` asks for, and notes in each other halt why it has none. */
export function automaticRollbacks(snapshot: Snapshot, members: Member[]): Rollback[] {
  const { pools } = snapshot.fleetPolicy();
  const spares = sparedPools(pools);
  return Object.entries(snapshot.state.releases).flatMap(([key, { halt, rollback }]) => {
    if (halt) halt.notRolledBack = undefined;
    if (!halt || rollback || spares.length === pools.length) return [];
    try {
      return automaticRollback(snapshot, members, key, spares);
    } catch (error) {
      if (!(error instanceof RollbackRefused)) throw error;
      halt.notRolledBack = `${AUTOMATIC} does not roll it back: ${error.message}.`;
      return [];
    }
  });
}
