/**
 * Moves entries from the fleet state to the history, and adds the nodes that join, leave or change by themselves. It
 * runs beside the planner, which never waits for it. Every worker runs it, and a conditional write lets only one count.
 */
import { sameJson } from '../domain/lib/json.js';
import { iso } from '../domain/lib/time.js';
import { entryKey, forgetStored, type Entry } from '../domain/model/events.js';
import type { Snapshot } from '../domain/model/snapshot.js';
import { compareWithRoster, noteUpdates } from '../domain/report/roster.js';
import { unlessOvertaken } from '../kube/client.js';
import { snapshot, type Context } from '../runtime/context.js';
import type { Roster } from '../domain/model/history-pages.js';

const MAX_NODES_PER_ROUND = 100;

const changedNodes = (cluster: Snapshot, roster: Roster): string[] =>
  [...new Set([...roster.keys(), ...cluster.nodes.all().map(({ name }) => name)])].filter(
    (name) => compareWithRoster(cluster, roster, name, cluster.nodes.get(name)).line !== roster.get(name),
  );

/** Edits `roster`. Each difference is confirmed by a fresh read, since another worker's cache may be ahead of this one. */
async function rosterEntries({ kube }: Context, cluster: Snapshot, roster: Roster): Promise<Entry[]> {
  const names = changedNodes(cluster, roster).slice(0, MAX_NODES_PER_ROUND);
  const nodes = await Promise.all(names.map((name) => kube.records.readNode(name)));
  return names.flatMap((name, index) => {
    const { entries, line } = compareWithRoster(cluster, roster, name, nodes[index]);
    if (line) roster.set(name, line);
    else roster.delete(name);
    return entries;
  });
}

/** Returns the roster as it is stored now. */
async function writeHistory(context: Context): Promise<Roster> {
  const { history, records } = context.kube;
  // In this order: if another worker takes entries out of the state in between, the write of the head fails.
  const before = await history.readHead();
  const state = await records.readState();
  const head = before?.content ?? {
    format: 1,
    number: 0,
    startedAt: iso(context.now()),
    entries: [],
    taken: [],
    roster: [],
  };
  const roster = new Map(head.roster);
  if (state.unreadable) return roster;

  const [pending, stored] = [state.history?.entries ?? [], new Set(head.taken)];
  const told = pending.filter((entry) => !stored.has(entryKey(entry)));
  noteUpdates(roster, told);
  const added = [...told, ...(await rosterEntries(context, { ...snapshot(context), state }, roster))];
  const taken = pending.map(entryKey);
  if (added.length > 0 || !sameJson(head.roster, [...roster]))
    await history.writeHead(before, { ...head, entries: [...head.entries, ...added], taken, roster: [...roster] });

  // The record is logged whatever the log level.
  const log = context.log.child({ clusterName: context.fleetPolicy().clusterName }, { level: 'info' });
  for (const entry of added) log.info({ history: entry }, `history: ${entry.event}`);
  if (state.history) await records.updateState((draft) => forgetStored(draft, context.now(), taken));
  return roster;
}

export function createHistoryRecorder(context: Context): () => Promise<void> {
  let roster: Roster | undefined;
  return async () => {
    const cluster = snapshot(context);
    if (!context.kube.cache.live || cluster.state.unreadable) return;
    if (!roster || cluster.state.history || changedNodes(cluster, roster).length > 0)
      roster = await writeHistory(context).catch(unlessOvertaken);
  };
}
