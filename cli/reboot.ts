/** A reboot request is one write to the fleet state. The fleet then treats its nodes like those that are due for an update. */
import { wasOrdered } from '../domain/attempt/next.js';
import { lines, plural, shortList } from '../domain/lib/text.js';
import { asked, type RebootRequest } from '../domain/model/directives.js';
import { shortUid, type FleetState } from '../domain/model/fleet-state.js';
import { heldNodes } from '../domain/model/snapshot.js';
import { requestedBoot } from '../domain/rules/reboot-request.js';
import { plan } from '../domain/fleet/plan.js';
import { snapshot } from '../runtime/context.js';
import { chooseLabelled, isFiltered, type NodeFilter } from './choose-nodes.js';
import { awaitWorker } from './temporal-link.js';
import { obstacleRows, obstacleText, loadWorkloads } from './obstacles.js';
import { sections, UsageError, type Result } from './output.js';
import type { Session } from './session.js';
import { expectReason, namedNode, sign, type Signature } from './signature.js';

export interface RebootOptions extends NodeFilter {
  all?: boolean;
  reason?: string;
  cancel?: boolean;
  resume?: boolean;
  dryRun?: boolean;
}

async function resume({ instruct }: Signature): Promise<Result> {
  const lifted = (await instruct({ kind: 'resumeReboots' })).entries.map(() => 'the stop of the reboots');
  return { data: { lifted }, text: lifted[0] ? `Lifted ${lifted[0]}.` : 'No reboot request has stopped.' };
}

const nodesAskedFor = (state: FleetState): number =>
  new Set(asked(state, 'reboot').flatMap(({ nodes }) => Object.keys(nodes))).size;

async function cancel(session: Session, { instruct }: Signature): Promise<Result> {
  const { cache } = session.kube;
  const ordered = heldNodes(cache.cluster).flatMap(({ uid, attempt }) => (wasOrdered(attempt) ? shortUid(uid) : []));
  const { entries, before, after } = await instruct({ kind: 'cancelReboots', ordered });
  const cancelled = nodesAskedFor(before) - nodesAskedFor(after);
  if (entries.length === 0) return { data: { cancelled: 0 }, text: 'No reboot has been asked for.' };
  const held = (afterOrder: boolean): string[] =>
    heldNodes(cache.cluster).flatMap(({ name, attempt, claim }) =>
      attempt?.goal.request && claim && wasOrdered(attempt) === afterOrder ? name : [],
    );
  const note = await awaitWorker(session, 'the draining nodes were not given back', () => held(false).length === 0);
  const finishing = held(true);
  const text = lines(
    `Cancelled the reboots of ${plural(cancelled, 'node')}.`,
    asked(before, 'reboot').some(({ stopped }) => stopped) &&
      'That also ends their stop, so these nodes take updates again.',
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
    return options.cancel ? cancel(session, signature) : resume(signature);
  }
  const nodes = chooseLabelled(session, typed, options);
  // If node-1 has just been replaced, node-10 must not be rebooted in its place.
  const guessed = typed.length > 0 && nodes.find(({ name }) => !typed.some((one) => `${name}.`.startsWith(`${one}.`)));
  if (guessed)
    throw new UsageError(`a reboot takes a whole name, with or without its domain; did you mean ${guessed.name}?`);
  const { by, why, at, instruct } = signature;
  if (!options.dryRun) expectReason(signature, 'new kernel setting');
  const id = `reboot-${Date.parse(at).toString(36)}`;
  const request: RebootRequest = {
    kind: 'reboot',
    id,
    by,
    why,
    at,
    total: nodes.length,
    nodes: Object.fromEntries(nodes.map(requestedBoot)),
  };
  await loadWorkloads(session);
  const cluster = snapshot(session);
  const state = { ...cluster.state, directives: [...cluster.state.directives, request] };
  const rows = obstacleRows(plan({ ...cluster, state }), nodes);
  const count = `${plural(nodes.length, 'node')} (${shortList(
    nodes.map(({ name }) => name),
    5,
  )})`;
  if (options.dryRun) {
    const text = sections(`${count} would be rebooted. Nothing was changed.`, obstacleText(rows));
    return { data: { dryRun: true, nodes: rows }, text };
  }

  const named = typed.length > 0 ? nodes.map((node) => namedNode(session, node)) : undefined;
  await instruct({ ...request, named, pool: options.pool, selector: options.selector });
  const text = sections(
    lines(
      `Asked for a reboot of ${count}. Each is drained and rebooted once, within the usual slots and windows.`,
      'Follow it with: gantry status --watch',
    ),
    obstacleText(rows.filter(({ obstacles }) => obstacles.some(({ reason }) => reason !== 'Queued'))),
  );
  return { data: { request: { by, why, at }, nodes: rows }, text };
}
