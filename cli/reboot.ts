/** A reboot request is one write to the fleet state. The fleet then treats its nodes like those that are due for an update. */
import { wasOrdered } from '../domain/attempt/next.js';
import { lines, plural, shortList } from '../domain/lib/text.js';
import type { NodeView } from '../domain/model/cluster.js';
import { shortUid, type RebootRequest, type FleetState } from '../domain/model/fleet-state.js';
import { heldNodes } from '../domain/model/snapshot.js';
import { describeChoice } from '../domain/rules/expedite.js';
import { requestedBoot, requestFor, isRequestOpen } from '../domain/rules/reboot-request.js';
import { plan } from '../domain/fleet/plan.js';
import { snapshot } from '../runtime/context.js';
import { chooseLabelled, isFiltered, type NodeFilter } from './choose-nodes.js';
import { awaitWorker } from './temporal-link.js';
import { obstacleRows, obstacleText, loadWorkloads } from './obstacles.js';
import { sections, UsageError, type Result } from './output.js';
import type { Session } from './session.js';
import { deedsFor, expectReason, sign, type Signature } from './signature.js';

/** These keep the fleet state small. */
const MAX = { requests: 20, nodes: 6000 };

export interface RebootOptions extends NodeFilter {
  all?: boolean;
  reason?: string;
  cancel?: boolean;
  resume?: boolean;
  dryRun?: boolean;
}

/** Edits `draft`. Returns how many nodes it has taken out of the requests. */
function dropNodes(draft: FleetState, drops: (shortUid: string) => boolean): number {
  const dropped = new Set(draft.rebootRequests?.flatMap(({ nodes }) => Object.keys(nodes).filter(drops)));
  for (const { nodes } of draft.rebootRequests ?? []) for (const uid of dropped) Reflect.deleteProperty(nodes, uid);
  const open = draft.rebootRequests?.filter(isRequestOpen);
  draft.rebootRequests = open?.length ? open : undefined;
  return dropped.size;
}

/** Says whether the node was in any. One whose reboot has been ordered stays, since it may yet fail. */
export async function dropFromRequests({ kube }: Session, node: NodeView): Promise<boolean> {
  if (!requestFor(kube.cache.state, node) || wasOrdered(node.attempt)) return false;
  await kube.records.updateState((state) => dropNodes(state, (uid) => uid === shortUid(node.uid)));
  return true;
}

/** Edits `draft`, and says whether a request had stopped. */
export function liftStops(draft: FleetState): boolean {
  const stopped = draft.rebootRequests?.filter((request) => request.stopped) ?? [];
  for (const request of stopped) request.stopped = undefined;
  return stopped.length > 0;
}

export const THE_STOP = 'the stop of the reboots';

async function resume({ kube }: Session, { record }: Signature): Promise<Result> {
  const lifted = await kube.records.updateState((state) => {
    if (!liftStops(state)) return [];
    record(state, { event: 'Resumed', detail: `It lifts ${THE_STOP}.` });
    return [THE_STOP];
  });
  return { data: { lifted }, text: lifted.length > 0 ? `Lifted ${THE_STOP}.` : 'No reboot request has stopped.' };
}

async function cancel(session: Session, { record }: Signature): Promise<Result> {
  const { records, cache } = session.kube;
  const ordered = heldNodes(cache.cluster).flatMap(({ uid, attempt }) => (wasOrdered(attempt) ? shortUid(uid) : []));
  const cancelled = await records.updateState((state) => {
    if (!state.rebootRequests) return undefined;
    liftStops(state);
    const nodes = dropNodes(state, (uid) => !ordered.includes(uid));
    record(state, { event: 'RebootCancelled', detail: `${plural(nodes, 'node was', 'nodes were')} left.` });
    return nodes;
  });
  if (cancelled === undefined) return { data: { cancelled: 0 }, text: 'No reboot has been asked for.' };
  const held = (afterOrder: boolean): string[] =>
    heldNodes(cache.cluster).flatMap(({ name, attempt, claim }) =>
      attempt?.goal.request && claim && wasOrdered(attempt) === afterOrder ? name : [],
    );
  const note = await awaitWorker(session, 'the draining nodes were not given back', () => held(false).length === 0);
  const finishing = held(true);
  const text = lines(
    `Cancelled the reboots of ${plural(cancelled, 'node')}.`,
    finishing.length > 0 && `Already ordered to reboot, and finishing: ${shortList(finishing)}.`,
    note,
  );
  return { data: { cancelled, finishing }, text };
}

export async function requestReboot(session: Session, typed: string[], options: RebootOptions): Promise<Result> {
  const signature = await sign(session, options);
  if (options.cancel ?? options.resume) {
    if (typed.length > 0 || isFiltered(options) || options.dryRun || (options.cancel && options.resume))
      throw new UsageError(
        '--cancel and --resume are for every request, and take only --reason; to take one node out, run gantry abort NODE',
      );
    return (options.cancel ? cancel : resume)(session, signature);
  }
  const nodes = chooseLabelled(session, typed, options);
  // If node-1 has just been replaced, node-10 must not be rebooted in its place.
  const guessed = typed.length > 0 && nodes.find(({ name }) => !typed.some((one) => `${name}.`.startsWith(`${one}.`)));
  if (guessed)
    throw new UsageError(`a reboot takes a whole name, with or without its domain; did you mean ${guessed.name}?`);
  const { by, at, record } = signature;
  const why = options.dryRun ? '' : expectReason(signature, 'new kernel setting');
  const id = `reboot-${Date.parse(at).toString(36)}`;
  const request: RebootRequest = {
    id,
    by,
    why,
    at,
    total: nodes.length,
    nodes: Object.fromEntries(nodes.map(requestedBoot)),
  };
  await loadWorkloads(session);
  const cluster = snapshot(session);
  const state = { ...cluster.state, rebootRequests: [...(cluster.state.rebootRequests ?? []), request] };
  const rows = obstacleRows(plan({ ...cluster, state }), nodes);
  const count = `${plural(nodes.length, 'node')} (${shortList(
    nodes.map(({ name }) => name),
    5,
  )})`;
  if (options.dryRun) {
    const text = sections(`${count} would be rebooted. Nothing was changed.`, obstacleText(rows));
    return { data: { dryRun: true, nodes: rows }, text };
  }

  const choice = { ...options, nodes: typed.length > 0 ? nodes.map(({ name }) => name) : undefined };
  await session.kube.records.updateState((draft) => {
    const requests = (draft.rebootRequests = [...(draft.rebootRequests ?? []), request]);
    if (requests.length > MAX.requests || requests.flatMap((one) => Object.keys(one.nodes)).length > MAX.nodes)
      throw new Error(
        `up to ${MAX.requests} requests, for ${MAX.nodes} nodes in all, can be open; wait for one to finish, or run gantry reboot --cancel`,
      );
    record(
      draft,
      ...deedsFor(session, choice, {
        event: 'RebootRequested',
        detail: `For ${describeChoice(choice)}: ${plural(nodes.length, 'node')}.`,
      }),
    );
  });
  const text = sections(
    lines(
      `Asked for a reboot of ${count}. Each is drained and rebooted once, within the usual slots and windows.`,
      'Follow it with: gantry status --watch',
    ),
    obstacleText(rows.filter(({ obstacles }) => obstacles.some(({ reason }) => reason !== 'Queued'))),
  );
  return { data: { request: { by, why, at }, nodes: rows }, text };
}
