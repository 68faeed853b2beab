/** What a node's workflow does between attempts: see what is next, and take a retry. */
import type { Policy } from '../../domain/config/policies.js';
import { whatComesNext } from '../../domain/attempt/next.js';
import { retryHook } from '../../domain/attempt/owed-hooks.js';
import { lastUpdateOf } from '../../domain/attempt/past.js';
import { poolNamed } from '../../domain/config/policies.js';
import { noteRetry } from '../../domain/fleet/retries.js';
import { errorMessage } from '../../domain/lib/text.js';
import { iso, MINUTE } from '../../domain/lib/time.js';
import type { Attempt } from '../../domain/model/attempt.js';
import type { NextStep, NodeRef, HookStage } from '../../domain/model/messages.js';
import { needsPerson, restingStatus, UP_TO_DATE } from '../../domain/model/reasons.js';
import { dueCommand, isStaged, type Tally } from '../../domain/model/shadow.js';
import { assess } from '../../domain/rules/eligibility.js';
import { departures } from '../../domain/attempt/failed-hooks.js';
import { firstObstacleAt, refusal } from '../../domain/rules/permission.js';
import type { Situation } from '../../domain/rules/situation.js';
import { stepSituation } from '../../domain/fleet/fleet-view.js';
import { ignoresLock } from '../../domain/protocol/index.js';
import { snapshot, type Context } from '../../runtime/context.js';
import { postCommand } from './agent-commands.js';
import { peekShadow } from './attempt-store.js';
import { advanceHooks } from './hooks.js';

const ownObstacle = firstObstacleAt('stage', 'node');

const isBusy = ({ node }: Situation): boolean => Boolean(node.attempt ?? node.claim);

const ifConcerned = (situation: Situation): Situation | undefined =>
  situation.node.managed || isBusy(situation) ? situation : undefined;

/** Undefined if Gantry has nothing to do with the node. */
export async function readSituation(context: Context, nodeName: string): Promise<Situation | undefined> {
  const { records } = context.kube;
  const state = await records.readState();
  const node = await records.readNodeWithAttempt(nodeName, state);
  const shadow = node && (await records.readShadow(node));
  return node && ifConcerned(stepSituation({ ...snapshot(context), state }, node, shadow));
}

export function cachedSituation(context: Context, nodeName: string): Situation | undefined {
  const { cache } = context.kube;
  const node = cache.live ? cache.cluster.nodes.get(nodeName) : undefined;
  return node && ifConcerned(stepSituation(snapshot(context), node, peekShadow(context, node)));
}

/** The version to download now: the fleet has allowed it, and the rules still agree. */
export function versionToStage(situation: Situation): string | undefined {
  const { node, shadow, host, update } = situation;
  if (!update || update.request || isBusy(situation) || isStaged(node, shadow, update.to)) return undefined;
  const allowed = update.to === shadow?.status.mayStage && update.to === host?.chosen && !refusal(situation, 'stage');
  return allowed ? update.to : undefined;
}

function workOn(attempt: Attempt, policy: Policy): NextStep {
  const { id, node, goal, stage, ended, afterUncordon: { names: owed = [] } = {} } = attempt;
  const work = { version: goal.to, attempt: { nodeName: node.name, id } };
  if (whatComesNext(attempt) === 'awaitRetry') return { step: 'wait' };
  if (ended) return { step: 'afterUncordon', ...work, hooks: owed };
  const configured = (hookStage: HookStage): string[] => policy.hooks[hookStage].map(({ name }) => name);
  const hooks =
    stage.is === 'Granted'
      ? { beforeDrain: configured('beforeDrain'), afterUncordon: configured('afterUncordon') }
      : { beforeDrain: stage.is === 'BeforeDrain' ? [stage.hook, ...stage.later] : [], afterUncordon: owed };
  return { step: 'update', ...work, rebootOnly: goal.request ? true : undefined, hooks };
}

function workFor(situation: Situation): NextStep | undefined {
  const { node, policy } = situation;
  if (isBusy(situation)) return node.attempt && !node.format1Hold ? workOn(node.attempt, policy) : { step: 'wait' };
  const version = versionToStage(situation);
  return version ? { step: 'stage', version } : undefined;
}

/** The cache is enough, since every step checks for itself. But a signal that announces work may have outrun it. */
export async function nextStep(
  context: Context,
  { nodeName, expectsWork }: NodeRef & { expectsWork?: boolean },
): Promise<NextStep> {
  const { cache, attempts } = context.kube;
  // A deleted node's hooks come first. The planner wakes the workflow again if this cache has yet to see them.
  for (const { id } of departures(cache.cluster).filter(({ node }) => node.name === nodeName)) {
    const attempt = await attempts.read(id);
    if (attempt && whatComesNext(attempt) === 'afterUncordon')
      return workOn(attempt, poolNamed(context.fleetPolicy(), attempt.pool));
  }
  const cached = cachedSituation(context, nodeName);
  const mayLag = !cached || (expectsWork && (workFor(cached)?.step ?? 'wait') === 'wait');
  const now = mayLag ? await readSituation(context, nodeName) : cached;
  if (!now)
    return { step: 'done', shown: { phase: 'Waiting', message: 'The node was deleted or is no longer labelled.' } };
  const work = workFor(now);
  if (work) return work;
  const { node, shadow, update } = now;
  const obstacle = ownObstacle(now);
  if (update || assess(now, node, shadow).armed || needsPerson(obstacle?.reason)) return { step: 'wait' };
  const status = obstacle && obstacle.reason !== 'Checking' ? restingStatus(obstacle) : UP_TO_DATE;
  return { step: 'done', shown: { ...status, targetVersion: lastUpdateOf(node, shadow)?.version } };
}

/** A retry skips waiting. It lifts no pause, halt, window or PDB. */
export async function allowRetry(context: Context, { nodeName }: NodeRef, commandId: string): Promise<void> {
  const now = await readSituation(context, nodeName);
  if (!now?.shadow) return;
  const { node, shadow, choice, host } = now;
  if (node.attempt) await advanceHooks(context, { nodeName, id: node.attempt.id }, retryHook);
  const pending = dueCommand(shadow, context.now());
  const due = pending?.bootId === node.bootId ? pending : undefined;
  // A check must not displace the download that may follow.
  const canDownload = choice.target !== undefined && host?.chosen === choice.target && !ignoresLock(host);
  if (!isBusy(now) && (due ? due.action === 'disarm' : !canDownload)) {
    const { action = 'check', version = '' } = due ?? {};
    const expiresAt = due ? Date.parse(due.expiresAt) : context.now() + 10 * MINUTE;
    await postCommand(
      context,
      node,
      { id: commandId, action, version, bootId: node.bootId, expiresAt },
      (current) => current?.id === shadow.spec.command?.id,
    );
  }
  // The clock of the worker that ended the last attempt may be ahead of this one's.
  const retriedAt = iso(Math.max(context.now(), Date.parse(node.past?.at(-1)?.ended?.at ?? '') + 1 || 0));
  const withoutBackoff = (tally: Tally | undefined): Tally | undefined =>
    tally?.setback ? { ...tally, setback: { ...tally.setback, retryAt: iso(context.now()) } } : tally;
  await context.kube.records.updateShadow(node, 'status', ({ status: { tally, rebootTally } }) => ({
    tally: withoutBackoff(tally),
    rebootTally: withoutBackoff(rebootTally),
    drainRefusal: undefined,
    refusedBy: undefined,
    retriedAt,
  }));
  // Without the fleet state the retry has still done its work.
  await context.kube.records
    .updateState((state) => noteRetry(state, node, now.policy.pool, context.now()))
    .catch((error: unknown) => context.log.warn(`cannot put the retry on record: ${errorMessage(error)}`));
  context.log.info('retry received');
}
