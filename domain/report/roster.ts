/** The nodes and versions that the history knows of. What differs from the cluster happened without an update by Gantry. */

import { iso } from '../lib/time.js';
import type { AttemptEvent } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { shortUid, type Grant } from '../model/fleet-state.js';
import type { Entry, NewEntry } from '../model/events.js';
import { runningVersion } from '../model/shadow.js';
import { shadowIn, type Snapshot } from '../model/snapshot.js';
import type { Roster } from '../model/history-pages.js';
import { holdsSlot } from '../rules/members.js';

/** Edits `roster`. */
export function noteUpdates(roster: Roster, entries: Entry[]): void {
  for (const { event, node = '', to } of entries) {
    const known = event === 'Updated' && roster.get(node);
    if (known) roster.set(node, { ...known, version: to });
  }
}

/** What has happened to the node of this name, which is now `node`, and its new line in the roster. */
export function compareWithRoster(
  snapshot: Snapshot,
  roster: Roster,
  name: string,
  node: NodeView | undefined,
): { entries: NewEntry[]; line?: ReturnType<Roster['get']> } {
  const { state, attempts, policyFor, now } = snapshot;
  const [known, time] = [roster.get(name), iso(now)];
  const hasEntryFor = (type: AttemptEvent['type'], { id, seen }: Grant): boolean =>
    attempts
      .get(id)
      ?.events.slice(0, seen)
      .some((event) => event.type === type) ?? false;
  const grant = node && state.grants[node.uid];
  const isMember = node && (node.managed || holdsSlot({ node, grant }));
  const isSame = known && node && known.uid === shortUid(node.uid);
  const hasLeft = known && !(isSame && isMember);
  // What its attempt has to tell comes first.
  const isUntold = (one: Grant): boolean => shortUid(one.node.uid) === known?.uid && !hasEntryFor('Ended', one);
  if (hasLeft && Object.values(state.grants).some(isUntold)) return { entries: [], line: known };
  const reason = isSame ? 'It lost the opt-in label.' : 'It was deleted.';
  const left: NewEntry[] = hasLeft
    ? [{ time, event: 'Left', node: name, pool: known.pool, from: known.version, reason }]
    : [];
  if (!isMember) return { entries: left };

  const { pool } = policyFor(node);
  const running = runningVersion(node, shadowIn(snapshot, node));
  if (!isSame) {
    const version = grant && !hasEntryFor('Returned', grant) ? grant.goal.from || running : running;
    const joined = { time, event: 'Joined', node: name, pool, to: version } as const;
    return { entries: [...left, joined], line: { uid: shortUid(node.uid), version, pool } };
  }
  if (holdsSlot({ node, grant }) || !running || running === known.version)
    return { entries: [], line: pool === known.pool ? known : { ...known, pool } };
  const changed = { time, event: 'VersionChanged', node: name, pool, from: known.version, to: running } as const;
  return { entries: [changed], line: { ...known, version: running, pool } };
}
