/** What a node's workflow does between attempts: see what is next, and take a retry. */
import { iso, MINUTE } from '../../domain/lib/time.js';
import type { FleetState } from '../../domain/model/fleet-state.js';
import { awaitsRetry, hookNamesOf, nextCleanUp, retryCleanUp } from '../../domain/model/hook-progress.js';
import type { NextStep, NodeRef } from '../../domain/model/messages.js';
import { needsPerson, restingStatus, UP_TO_DATE } from '../../domain/model/reasons.js';
import { dueCommand, isStaged, withRetry, type Goal } from '../../domain/model/shadow.js';
import { assess } from '../../domain/node/eligibility.js';
import { firstObstacleAt, refusal } from '../../domain/node/permission.js';
import type { Situation } from '../../domain/node/situation.js';
import { stepSituation } from '../../domain/plan/fleet-view.js';
import { ignoresLock } from '../../domain/protocol/index.js';
import { snapshot, type Context } from '../../runtime/context.js';
import { post } from './agent-commands.js';
import { advanceHold, departureOf } from './hooks.js';
import { peekShadow, unlessReleased } from './hold-store.js';

const ownObstacle = firstObstacleAt('stage', 'node');

/** The attempt that is under way, or that the fleet has just allowed. */
function attemptOf({ node, shadow, state }: Situation): (Goal & { id: string }) | undefined {
  const grant = state.grants[node.uid];
  return node.hold ?? (grant?.id === shadow?.status.lastAttempt?.id ? undefined : grant);
}

const ifConcerned = (situation: Situation): Situation | undefined =>
  situation.node.managed || attemptOf(situation) ? situation : undefined;

/** Undefined if Gantry has nothing to do with the node. */
export async function readSituation(context: Context, nodeName: string): Promise<Situation | undefined> {
  const { records } = context.kube;
  const [node, state] = await Promise.all([records.readNode(nodeName), records.readState()]);
  const shadow = node && (await records.readShadow(node));
  return node && ifConcerned(stepSituation({ ...snapshot(context), state }, node, shadow));
}

function cachedSituation(context: Context, nodeName: string): Situation | undefined {
  const { cache } = context.kube;
  const node = cache.live ? cache.cluster.nodes.get(nodeName) : undefined;
  return node && ifConcerned(stepSituation(snapshot(context), node, peekShadow(context, node)));
}

/** The version to download now: the fleet has allowed it, and the rules still agree. */
export function versionToStage(situation: Situation): string | undefined {
  const { node, shadow, host, update } = situation;
  if (!update || update.request || attemptOf(situation) || isStaged(node, shadow, update.to)) return undefined;
  const allowed = update.to === shadow?.status.mayStage && update.to === host?.chosen && !refusal(situation, 'stage');
  return allowed ? update.to : undefined;
}

function workFor(situation: Situation): NextStep | undefined {
  const { node, shadow, policy } = situation;
  const { hold } = node;
  if (hold?.unreadable !== undefined) return { step: 'wait' };
  const found = attemptOf(situation);
  if (found) {
    const work = { version: found.version, attempt: { nodeName: node.name, id: found.id } };
    const rebootOnly = found.request ? true : undefined;
    if (!hold) return { step: 'update', ...work, rebootOnly, hooks: hookNamesOf(policy) };
    const hooks = hold.hooks && { beforeDrain: hold.hooks.beforeDrain, afterUncordon: hold.hooks.afterUncordon };
    if (awaitsRetry(hold.hooks) && (!hold.outcome || shadow?.status.lastAttempt?.id === hold.id))
      return { step: 'wait' };
    return hooks && hold.outcome && !hold.marks
      ? { step: 'cleanUp', ...work, hooks: hooks.afterUncordon }
      : { step: 'update', ...work, rebootOnly, hooks };
  }
  const version = versionToStage(situation);
  return version ? { step: 'stage', version } : undefined;
}

function workForDeparted(state: FleetState, nodeName: string): NextStep | undefined {
  const { id = '', version = '', hooks } = departureOf(state, nodeName) ?? {};
  if (!hooks || !nextCleanUp(hooks)) return undefined;
  return { step: 'cleanUp', version, attempt: { nodeName, id }, hooks: hooks.afterUncordon };
}

/** The cache is enough to start work, since every step checks for itself. Resting takes a fresh read. */
export async function nextStep(context: Context, { nodeName }: NodeRef): Promise<NextStep> {
  const cached = cachedSituation(context, nodeName);
  // The fleet wakes the workflow again if this cache has yet to see the departure.
  const hint = workForDeparted(context.kube.cache.state, nodeName) ?? (cached && workFor(cached));
  if (hint && hint.step !== 'wait') return hint;
  const now = await readSituation(context, nodeName);
  if (!now)
    return { step: 'done', shown: { phase: 'Waiting', message: 'The node was deleted or is no longer labelled.' } };
  const work = workFor(now);
  if (work) return work;
  const { node, shadow, update } = now;
  const obstacle = ownObstacle(now);
  if (update || assess(now, node, shadow).armed || needsPerson(obstacle?.reason)) return { step: 'wait' };
  const status = obstacle && obstacle.reason !== 'Checking' ? restingStatus(obstacle) : UP_TO_DATE;
  return { step: 'done', shown: { ...status, targetVersion: shadow?.status.lastUpdate?.version } };
}

/** A retry skips waiting. It lifts no pause, halt, window or PDB. */
export async function allowRetry(context: Context, { nodeName }: NodeRef, commandId: string): Promise<void> {
  const now = await readSituation(context, nodeName);
  if (!now?.shadow) return;
  const { node, shadow, choice, host } = now;
  if (node.hold && awaitsRetry(node.hold.hooks))
    await advanceHold(context, { nodeName, id: node.hold.id }, retryCleanUp).catch(unlessReleased);
  const pending = dueCommand(shadow, context.now());
  const due = pending?.bootId === node.bootId ? pending : undefined;
  // A check must not displace the download that may follow.
  const canDownload = choice.target !== undefined && host?.chosen === choice.target && !ignoresLock(host);
  if (!attemptOf(now) && (due ? due.action === 'disarm' : !canDownload)) {
    const { action = 'check', version = '' } = due ?? {};
    const expiresAt = due ? Date.parse(due.expiresAt) : context.now() + 10 * MINUTE;
    await post(
      context,
      node,
      { id: commandId, action, version, bootId: node.bootId, expiresAt },
      (current) => current?.id === shadow.spec.command?.id,
    );
  }
  await context.kube.records.updateShadow(node, 'status', ({ status: { tally, rebootTally } }) => ({
    tally: tally && withRetry(tally, context.policyFor(node), context.now()),
    rebootTally: rebootTally && withRetry(rebootTally, context.policyFor(node), context.now()),
    drainRefusal: undefined,
    refusedBy: undefined,
    retriedAt: iso(context.now()),
  }));
  context.log.info('retry received');
}
