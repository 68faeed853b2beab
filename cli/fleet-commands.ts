/** pause, resume and rollback. Each is one write to the fleet state, so they work while Temporal is down. */
import semver from 'semver';
import { isDraining } from '../domain/attempt/next.js';
import { owesHooks } from '../domain/attempt/owed-hooks.js';
import { lines, oneLine, plural, shortList } from '../domain/lib/text.js';

import { isUninstalling, withdraw, pausesOf, fleetPause, poolPauses, asked } from '../domain/model/directives.js';
import type { FleetState } from '../domain/model/fleet-state.js';
import { expectPool } from './choose-nodes.js';

import { heldNodes, type Snapshot } from '../domain/model/snapshot.js';
import { isUrgentRollback } from '../domain/rules/versions.js';
import { haltsInForce, liftHalts } from '../domain/release/halts.js';
import { planRollbacks, recordRollbacks, RollbackRefused, type Rollback } from '../domain/release/rollbacks.js';
import { bareVersion } from '../domain/protocol/index.js';
import { snapshot } from '../runtime/context.js';
import { sections, table, UsageError, type Result } from './output.js';
import type { Session } from './session.js';
import { awaitWorker } from './temporal-link.js';
import { callOffUninstall } from './uninstall.js';
import { standstills } from '../domain/rules/standstill.js';
import { sign, withRecord, type Deed, type Signature } from './signature.js';
import { liftStops, THE_STOP } from './reboot.js';

export function readVersion(flag: string, text: string): string {
  if (!semver.valid(text)) throw new UsageError(`${flag} is "${oneLine(text, 80)}"; allowed: a version such as 1.31.0`);
  return bareVersion(text);
}

export async function pause(session: Session, options: { reason?: string; pool?: string }): Promise<Result> {
  const { records, cache } = session.kube;
  const { pool } = options;
  if (pool !== undefined) expectPool(session, pool);
  const { by, why = 'no reason given', at, record } = await sign(session, options);
  const paused = { kind: 'pause', by, why, at, pool } as const;
  if (isUninstalling(cache.state) && !pool) await callOffUninstall(session);
  await records.updateState((state) => {
    withdraw(state, pausesOf(state, pool));
    state.directives.push(paused);
    record(state, { event: 'Paused', pool });
  });
  const held = (draining: boolean): string[] =>
    heldNodes(cache.cluster)
      .filter((node) => !pool || session.policyFor(node).pool === pool)
      // One that is back in service with hooks left has nothing to finish.
      .filter(({ attempt, claim }) => attempt && (claim ?? !owesHooks(attempt.afterUncordon)))
      .filter(
        ({ attempt, ready }) =>
          Boolean(attempt && (attempt.stage.is === 'Granted' || isDraining(attempt)) && ready) === draining,
      )
      .map(({ name }) => name);
  const note = await awaitWorker(session, 'the draining nodes were not given back', () => held(true).length === 0);
  const finishing = held(false);
  const text = lines(
    pool
      ? `Paused. No node of the pool ${pool} is cordoned until gantry resume --pool ${pool}`
      : 'Paused. No node is cordoned until gantry resume.',
    finishing.length > 0 && `Already activated, and finishing: ${shortList(finishing)}.`,
    note &&
      `Temporal is not available; to give back ${shortList(held(true))} now, run gantry release ${pool ? `--pool ${pool}` : '--all'}`,
  );
  return { data: { pause: paused, finishing }, text };
}

/** Whether a node still says so, although neither the fleet nor its pool is paused. */
function showsOldPause({ kube: { cache }, policyFor }: Session): boolean {
  const { state, cluster } = cache;
  return cluster.nodes
    .all()
    .filter((node) => node.managed && !fleetPause(state) && !pausesOf(state, policyFor(node).pool)[0])
    .some(({ name }) => cluster.shadows.get(name)?.status.reason === 'Paused');
}

const pausedPools = ({ kube }: Session): string[] =>
  poolPauses(kube.cache.state).map(
    ({ pool }) => `The pool ${pool} is paused. To end that: gantry resume --pool ${pool}`,
  );

/** A pool that is no longer configured can still be resumed. */
async function resumePool(session: Session, pool: string, { record }: Signature): Promise<Result> {
  const { records, cache } = session.kube;
  const wasPaused = await records.updateState((state) => {
    const had = withdraw(state, pausesOf(state, pool)).length > 0;
    if (had) record(state, { event: 'Resumed', pool, lifts: 'pause', detail: 'It lifts the pause.' });
    return had;
  });
  if (!wasPaused) expectPool(session, pool);
  const lifted = wasPaused ? [`the pause of the pool ${pool}`] : [];
  const note = wasPaused && (await awaitWorker(session, 'no worker has acted on it', () => !showsOldPause(session)));
  const text = lines(
    wasPaused ? `Lifted ${lifted[0]}.` : `The pool ${pool} has no pause of its own.`,
    fleetPause(cache.state) && 'The whole fleet is paused. To end that: gantry resume',
    note,
  );
  return { data: { lifted }, text };
}

/** Edits `draft`. One kind at a time: whoever ends a pause may not know of a halt that came during it. */
function lift(draft: FleetState, cluster: Snapshot, allowed?: string): (Deed & { what: string })[] {
  if (!allowed && withdraw(draft, pausesOf(draft)).length > 0)
    return [{ event: 'Resumed', lifts: 'pause', what: 'the pause' }];
  const halts = liftHalts(draft, cluster, allowed).map(
    ({ what, variant, version }) =>
      ({ event: 'Resumed', lifts: what, variant, to: version, what: `the ${what} of ${version}` }) as const,
  );
  return halts.length === 0 && !allowed && liftStops(draft) ? [{ event: 'Resumed', what: THE_STOP }] : halts;
}

export async function resume(
  session: Session,
  options: { allow?: string; pool?: string; reason?: string },
): Promise<Result> {
  const { allow, pool } = options;
  const signature = await sign(session, options);
  if (pool !== undefined && allow) throw new UsageError('a halt is for the whole cluster, so --allow takes no --pool');
  if (pool !== undefined) return resumePool(session, pool, signature);
  const { records, cache } = session.kube;
  const allowed = allow && readVersion('--allow', allow);
  if (isUninstalling(cache.state) && (await callOffUninstall(session))) {
    const text = 'The uninstall is called off. What stopped the fleet before it still does: see gantry status.';
    const deed = { event: 'Resumed', detail: 'It calls off the uninstall.' } as const;
    return withRecord(session, signature, [deed], { data: { lifted: ['the uninstall'] }, text });
  }
  const lifted = await records.updateState((state) => {
    const found = lift(state, snapshot(session), allowed);
    signature.record(state, ...found.map(({ what, ...deed }) => ({ ...deed, detail: `It lifts ${what}.` })));
    return found.map(({ what }) => what);
  });
  if (lifted.length === 0)
    return {
      data: { lifted },
      text: allowed
        ? `${allowed} is neither halted nor rolled back.`
        : lines(...pausedPools(session)) || 'Nothing is paused or halted.',
    };
  const isStale = (): boolean =>
    lifted[0] === 'the pause'
      ? showsOldPause(session)
      : cache.cluster.shadows
          .all()
          .some(({ status }) => status.reason === (lifted[0] === THE_STOP ? 'RebootStopped' : 'Halted'));
  const note = await awaitWorker(session, 'no worker has acted on it', () => Boolean(allowed) || !isStale());
  const stillHalted = haltsInForce(snapshot(session)).some(({ rollbackTo }) => !rollbackTo);
  return {
    data: { lifted },
    text: lines(
      `Lifted ${lifted.join(' and ')}.`,
      asked(cache.state, 'reboot').some(({ stopped }) => stopped) &&
        'Reboots have stopped: see gantry status. To go on with them: gantry reboot --resume',
      stillHalted && 'A release is halted: see gantry status. Another gantry resume lifts that.',
      ...pausedPools(session),
      note,
    ),
  };
}

function rollbacksFor(cluster: Snapshot, { from, to }: { to?: string; from?: string }): Rollback[] {
  try {
    return planRollbacks(cluster, { from: from && readVersion('--from', from), to: to && readVersion('--to', to) });
  } catch (error) {
    throw error instanceof RollbackRefused ? new UsageError(error.message) : error;
  }
}

interface RollbackOptions {
  to?: string;
  from?: string;
  now?: boolean;
  dryRun?: boolean;
  reason?: string;
}

const rollbackData = (rollbacks: Rollback[]): object[] => rollbacks.map(({ from, to, nodes }) => ({ from, to, nodes }));

function previewRollbacks(rollbacks: Rollback[]): Result {
  const rows = rollbacks.flatMap(({ from, to, nodes }) => nodes.map((name) => [name, from, to]));
  const text = sections(
    lines(
      ...rollbacks.map(
        ({ from, to, nodes }) => `${from} would be denied, and ${plural(nodes.length, 'node')} would go back to ${to}.`,
      ),
      'No other node would be updated. Nothing was changed.',
    ),
    rows.length > 0 && table(['NODE', 'FROM', 'TO'], rows),
  );
  return { data: { dryRun: true, rollbacks: rollbackData(rollbacks) }, text };
}

export async function rollback(session: Session, options: RollbackOptions): Promise<Result> {
  const { records, cache } = session.kube;
  const rollbacks = rollbacksFor(snapshot(session), options);
  if (options.dryRun) return previewRollbacks(rollbacks);
  const { by, record } = await sign(session, options);
  const detail = options.now ? 'It waits for no window or gate.' : undefined;
  await records.updateState((state) => {
    recordRollbacks(state, rollbacks, by, session.now(), options.now);
    record(
      state,
      ...rollbacks.map(({ from, to, variant }): Deed => ({ event: 'RolledBack', from, to, variant, detail })),
    );
  });
  const [stall] = standstills(snapshot(session));
  if (stall) throw new Error(`the rollback is recorded, but cannot start yet. ${stall.message}`);
  const underWay = (): boolean =>
    rollbacks.every(
      ({ to, nodes }) =>
        nodes.length === 0 ||
        nodes.some((name) => {
          const { target_version: target, phase } = cache.cluster.shadows.get(name)?.status ?? {};
          return target === to || phase !== 'UpToDate';
        }),
    );
  const note = await awaitWorker(session, 'no worker has acted on it', underWay);
  const text = lines(
    ...rollbacks.map(
      ({ from, to, nodes }) => `${from} is now denied. Rolling ${plural(nodes.length, 'node')} back to ${to}.`,
    ),
    fleetPause(cache.state) && 'The fleet is paused, so the rollback waits for gantry resume.',
    ...pausedPools(session),
    note,
    rollbacks.every(({ variant, from }) => isUrgentRollback(cache.state, variant, from))
      ? 'It waits for no window or gate. PDBs and rollout.maxConcurrent still apply.'
      : 'Windows and PDBs still apply. To pass a closed window or gate: gantry rollback --now',
    'Follow it with: gantry status --watch',
  );
  return { data: { rollbacks: rollbackData(rollbacks) }, text };
}
