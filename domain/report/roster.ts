/** The nodes and versions that the history knows of. What differs from the cluster happened without an update by Gantry. */
import { oneLine } from '../lib/text.js';
import { iso } from '../lib/time.js';
import type { AttemptEvent } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { shortUid, type Grant } from '../model/fleet-state.js';
import { MAX_REASON_LENGTH, type Entry, type NewEntry } from '../model/events.js';
import { SKIP_ANNOTATION } from '../model/names.js';
import { runningVersion } from '../model/shadow.js';
import { shadowIn, type Snapshot } from '../model/snapshot.js';
import type { Roster } from '../model/history-pages.js';
import { isSkipped } from '../rules/eligibility.js';
import { holdsSlot, variantOf } from '../rules/members.js';

/** Edits `roster`. */
export function noteUpdates(roster: Roster, entries: Entry[]): void {
  for (const { event, node = '', to } of entries) {
    const known = event === 'Updated' && roster.get(node);
    if (known) roster.set(node, { ...known, version: to });
  }
}

/** A value other than `true` is taken for the reason. */
function describeSkip(node: NodeView): Pick<NewEntry, 'event' | 'reason' | 'verified' | 'detail'> {
  const value = oneLine(node.annotations[SKIP_ANNOTATION] ?? '', MAX_REASON_LENGTH);
  const unknown = { verified: false, detail: "Only the API server's audit log says who changed the annotation." };
  if (!isSkipped(node)) return { event: 'Unskipped', ...unknown };
  return { event: 'Skipped', reason: /^(true)?$/i.test(value) ? undefined : value, ...unknown };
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
  const cut = hasLeft && attempts.all().find((one) => one.ended?.nodeDeleted && shortUid(one.node.uid) === known.uid);
  const ending = cut && {
    attempt: cut.id,
    detail: `That ended its attempt at ${cut.goal.to}, as ${cut.outcome?.reason ?? 'a success'}.`,
  };
  const left: NewEntry[] = hasLeft
    ? [{ time, event: 'Left', node: name, pool: known.pool, from: known.version, reason, ...ending }]
    : [];
  if (!isMember) return { entries: left };

  const [{ pool }, shadow, skipped] = [policyFor(node), shadowIn(snapshot, node), isSkipped(node) || undefined];
  const running = runningVersion(node, shadow);
  const facts = { time, node: name, pool, variant: variantOf({ node, shadow }) || undefined };
  const skips: NewEntry[] =
    skipped === (isSame ? known.skipped : undefined) ? [] : [{ ...facts, ...describeSkip(node) }];
  if (!isSame) {
    const version = grant && !hasEntryFor('Returned', grant) ? grant.goal.from || running : running;
    const joined = { ...facts, event: 'Joined', to: version } as const;
    return { entries: [...left, joined, ...skips], line: { uid: shortUid(node.uid), version, pool, skipped } };
  }
  if (holdsSlot({ node, grant }) || !running || running === known.version)
    return { entries: skips, line: pool === known.pool && skips.length === 0 ? known : { ...known, pool, skipped } };
  const changed = { ...facts, event: 'VersionChanged', from: known.version, to: running } as const;
  return { entries: [changed, ...skips], line: { ...known, version: running, pool, skipped } };
}
