/**
 * Moves entries from the fleet state to the history, and adds the changes of the config and of nodes that no command made. It
 * runs beside the planner, which never waits for it. Every worker runs it, and a conditional write lets only one count.
 */
import type { V1ConfigMap } from '@kubernetes/client-node';
import { valuesIn } from '../domain/config/index.js';
import type { FleetPolicy } from '../domain/config/policies.js';
import { sameJson } from '../domain/lib/json.js';
import { iso, MINUTE } from '../domain/lib/time.js';
import { entryKey, forgetStored, type Entry } from '../domain/model/events.js';
import type { Snapshot } from '../domain/model/snapshot.js';
import { compareWithRoster, noteUpdates } from '../domain/report/roster.js';
import { CONFIG_KEY, CONFIG_MAP } from '../domain/model/names.js';
import { policyChanges, settingsOf, type Settings } from '../domain/report/settings.js';
import { withAuthorsChecked } from '../kube/authors-policy.js';
import { unlessOvertaken } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import { snapshot, type Context } from '../runtime/context.js';
import type { Head, Roster } from '../domain/model/history-pages.js';

const MAX_NODES_PER_ROUND = 100;
/** Each comparison goes over every node, so this keeps their cost the same at any size. */
const REST_PER_NODE_MS = 5;
const LATE_MS = 5 * MINUTE;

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

/** A command's time is that of its author's clock, which nobody vouches for. */
const withLateness =
  (now: number) =>
  (entry: Entry): Entry =>
    entry.verified && Math.abs(now - Date.parse(entry.time)) > LATE_MS ? { ...entry, storedAt: iso(now) } : entry;

/** From the API server, since each worker's own copy changes at another moment. */
async function readSettings({ kube: { client, namespace } }: Context): Promise<Settings | undefined> {
  const text = (await client.find<V1ConfigMap>(paths.configMaps(namespace, CONFIG_MAP)))?.data?.[CONFIG_KEY];
  const values = text === undefined ? undefined : valuesIn(text);
  return values === undefined ? undefined : settingsOf(values);
}

/** Returns the roster as it is stored now. */
async function writeHistory(context: Context, hasNewConfig: boolean): Promise<Roster> {
  const { history, records } = context.kube;
  // In this order: if another worker takes entries out of the state in between, the write of the head fails.
  const before = await history.readHead();
  const state = await records.readState();
  const head: Head = before?.content ?? {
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
  const fresh = pending.filter((entry) => !stored.has(entryKey(entry))).map(withLateness(context.now()));
  const told = await withAuthorsChecked(context.kube.client, fresh);
  noteUpdates(roster, told);
  const settings = (hasNewConfig || !head.settings ? await readSettings(context) : undefined) ?? head.settings;
  const changes = head.settings && settings ? policyChanges(head.settings, settings, context.now()) : [];
  const added = [...told, ...changes, ...(await rosterEntries(context, { ...snapshot(context), state }, roster))];
  const taken = pending.map(entryKey);
  const directives = state.directives.filter(({ kind }) => kind !== 'retry');
  if (added.length > 0 || !sameJson([head.roster, head.settings, head.directives], [[...roster], settings, directives]))
    await history.writeHead(before, {
      ...head,
      entries: [...head.entries, ...added],
      taken,
      settings,
      directives,
      roster: [...roster],
    });

  // The record is logged whatever the log level.
  const log = context.log.child({ clusterName: context.fleetPolicy().clusterName }, { level: 'info' });
  for (const entry of added) log.info({ history: entry }, `history: ${entry.event}`);
  if (state.history) await records.updateState((draft) => forgetStored(draft, context.now(), taken));
  return roster;
}

export function createHistoryRecorder(context: Context): () => Promise<void> {
  let roster: Roster | undefined;
  let recorded: FleetPolicy | undefined;
  let compareAt = 0;
  return async () => {
    const cluster = snapshot(context);
    if (!context.kube.cache.live || cluster.state.unreadable) return;
    const config = context.fleetPolicy();
    if (roster && config === recorded && !cluster.state.history) {
      if (cluster.now < compareAt) return;
      if (changedNodes(cluster, roster).length === 0)
        return void (compareAt = cluster.now + roster.size * REST_PER_NODE_MS);
    }
    roster = await writeHistory(context, config !== recorded).catch(unlessOvertaken);
    if (roster) recorded = config;
  };
}
