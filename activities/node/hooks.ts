/** Runs an attempt's hooks, and records how far they have got, so that any workflow can carry on from there. */
import { whatComesNext } from '../../domain/attempt/next.js';
import { hookFailed, interrupted, outcomeName } from '../../domain/attempt/outcomes.js';
import {
  beginHook,
  failHook,
  passHook,
  replaceHooks,
  restartHook,
  type HookChange,
} from '../../domain/attempt/owed-hooks.js';
import * as transitions from '../../domain/attempt/transitions.js';
import { earlyVerdict } from '../../domain/attempt/verdict.js';
import { findPool, poolNamed, poolSelecting, type Policy } from '../../domain/config/policies.js';
import type { Hook } from '../../domain/config/policy.js';
import { sameJson } from '../../domain/lib/json.js';
import type { Attempt, Outcome } from '../../domain/model/attempt.js';
import type { AttemptRef, HookRef } from '../../domain/model/messages.js';
import { nodeOf } from '../../domain/model/snapshot.js';
import type { HookRequest } from '../../domain/attempt/hook-call.js';
import { topics } from '../../kube/changes.js';
import { watchNode, type Context } from '../../runtime/context.js';
import { announce, changeAttempt, changeStatus, peekShadow, readHeld, Setback, watchHeld } from './attempt-store.js';
import { awaitHook, stopJob, type HookRun } from './hook-runner.js';
import { expectPermitted, expectStillPermitted } from './permission.js';

const requestFor = ({ id, node, pool, goal }: Attempt, stage: HookRequest['stage'], hook: string): HookRequest => ({
  ...{ hook, stage, node: node.name, pool, from: goal.from, to: goal.to, attempt: id },
});

/** Its pool's name may have gone to other nodes since the cordon. */
function ownPool({ fleetPolicy }: Context, { pool, scope }: Attempt): Policy | undefined {
  const named = findPool(fleetPolicy(), pool);
  return !scope || sameJson(scope.poolSelector, named?.selector ?? {}) ? named : undefined;
}

function policyOf(context: Context, attempt: Attempt): Policy {
  const [node, fleet] = [nodeOf(context.kube.cache.cluster, attempt), context.fleetPolicy()];
  return ownPool(context, attempt) ?? (node ? poolSelecting(fleet, node.labels) : poolNamed(fleet, attempt.pool));
}

const hookNamed = (context: Context, attempt: Attempt, { stage, name }: HookRef): Hook | undefined =>
  policyOf(context, attempt).hooks[stage].find((hook) => hook.name === name);

const CHANGED = Symbol('the hook has been changed or removed');

/** `watch` succeeds only for a change. Then, or if it ends the attempt, the hook's Job is stopped too. */
async function awaitHookUnless(
  context: Context,
  run: HookRun,
  watch: (context: Context) => Promise<typeof CHANGED>,
): Promise<string | undefined | typeof CHANGED> {
  const over = new AbortController();
  const scoped = { ...context, signal: AbortSignal.any([context.signal, over.signal]) };
  const asking = awaitHook(scoped, run);
  let isUnwanted = false;
  try {
    const result = await Promise.race([asking, watch(scoped)]);
    isUnwanted = result === CHANGED;
    return result;
  } catch (error) {
    isUnwanted = error instanceof Setback;
    throw error;
  } finally {
    over.abort();
    // The Job may be just about to be made.
    await asking.catch(() => undefined);
    if (isUnwanted) await stopJob(context, run);
  }
}

function beforeDrainRun(context: Context, attempt: Attempt): HookRun | undefined {
  const { stage, deadline } = attempt;
  const hook = policyOf(context, attempt).hooks.beforeDrain.find(
    ({ name }) => stage.is === 'BeforeDrain' && name === stage.hook,
  );
  return (
    hook && { hook, request: requestFor(attempt, 'beforeDrain', hook.name), retries: 0, deadline: Date.parse(deadline) }
  );
}

/** For an attempt that ended while no worker was following its hook. */
export async function stopBeforeDrain(context: Context, { attempt }: transitions.Held): Promise<void> {
  const run = beforeDrainRun(context, attempt);
  if (run) await stopJob(context, run);
}

async function runBeforeDrain(context: Context, ref: HookRef): Promise<void> {
  const isDue = ({ attempt: { stage, outcome } }: transitions.Held): boolean =>
    stage.is === 'BeforeDrain' && stage.hook === ref.name && !outcome;
  const held = await readHeld(context, ref);
  if (!isDue(held)) return;
  await expectPermitted(context, held);
  const run = beforeDrainRun(context, held.attempt);
  if (!run) throw new Setback(interrupted(`The hook ${ref.name} is no longer configured.`));
  const failure = await awaitHookUnless(context, run, (scoped) => {
    const look = async (latest: transitions.Held): Promise<typeof CHANGED | undefined> => {
      await expectStillPermitted(scoped, latest);
      return sameJson(hookNamed(context, held.attempt, ref), run.hook) ? undefined : CHANGED;
    };
    return watchHeld(scoped, ref, look, [topics.state, topics.config]);
  });
  if (failure === CHANGED) {
    const { timeout } = hookNamed(context, held.attempt, ref) ?? run.hook;
    await changeAttempt(context, ref, transitions.restartBeforeDrain(ref.name, context.now() + timeout));
    return runBeforeDrain(context, ref);
  }
  // Another worker may have seen it succeed meanwhile.
  if (failure && isDue(await readHeld(context, ref)))
    throw new Setback(hookFailed(`${failure}\nThe node is back in service, and no pod was evicted.`));
  await changeAttempt(context, ref, transitions.passBeforeDrain(ref.name, context.now(), context.policyFor(held.node)));
  announce(
    context,
    held.node,
    `${ref.id} before ${ref.name}`,
    'HookSucceeded',
    `the beforeDrain hook ${ref.name} succeeded`,
  );
}

function outcomeSoFar(context: Context, attempt: Attempt): Outcome | undefined {
  const node = nodeOf(context.kube.cache.cluster, attempt);
  return attempt.outcome ?? (node && earlyVerdict({ node, attempt }, peekShadow(context, node)));
}

/** Returns the attempt as it is stored afterwards. */
export const advanceHooks = (context: Context, { id }: AttemptRef, change: HookChange): Promise<Attempt | undefined> =>
  changeStatus(context, id, (attempt) => {
    const verifyBy = context.now() + policyOf(context, attempt).verify.timeout;
    return transitions.changeHooks(attempt, change, context.now(), verifyBy, outcomeSoFar(context, attempt));
  });

async function runAfterUncordon(context: Context, ref: HookRef): Promise<boolean> {
  const { name, nodeName, id } = ref;
  const { attempts, cache } = context.kube;
  const isDue = (attempt: Attempt | undefined): attempt is Attempt =>
    attempt?.node.name === nodeName &&
    whatComesNext(attempt) === 'afterUncordon' &&
    attempt.afterUncordon?.names[0] === name;
  const found = await attempts.read(id);
  if (!isDue(found)) return true;
  const hook = hookNamed(context, found, ref);
  // A pool that is gone cannot say what it wants instead.
  if (!hook && ownPool(context, found)) {
    const names = policyOf(context, found).hooks.afterUncordon.map((one) => one.name);
    return advanceHooks(context, ref, replaceHooks(name, names)).then(() => false);
  }
  let failure: string | undefined =
    `The afterUncordon hook ${name} has yet to run for this node, but its pool ${found.pool} is no longer configured as it was.`;
  if (hook) {
    const attempt = await advanceHooks(context, ref, beginHook(name, context.now() + hook.timeout));
    if (!isDue(attempt)) return true;
    const { until = '', retries = 0 } = attempt.afterUncordon ?? {};
    const soFar = attempt.ended?.nodeDeleted ? undefined : outcomeSoFar(context, attempt);
    const outcome = soFar ? outcomeName(soFar, attempt.goal) : 'NodeDeleted';
    const run = {
      hook,
      request: { ...requestFor(attempt, 'afterUncordon', name), outcome },
      retries,
      deadline: Date.parse(until),
    };
    const look = (): typeof CHANGED | undefined => {
      if (!cache.cluster.attempts.get(id)?.afterUncordon?.names.length)
        throw new Setback(interrupted('The node was released.'));
      return sameJson(hookNamed(context, found, ref), hook) ? undefined : CHANGED;
    };
    const result = await awaitHookUnless(context, run, (scoped) => watchNode(scoped, nodeName, look, [topics.config]));
    if (result === CHANGED)
      return advanceHooks(context, ref, restartHook(name)).then(() => runAfterUncordon(context, ref));
    failure = result;
  }
  await advanceHooks(context, ref, failure ? failHook(name, failure) : passHook(name));
  context.log[failure ? 'warn' : 'info'](failure ?? `the afterUncordon hook ${name} succeeded`);
  return !failure;
}

/** False if an afterUncordon hook has failed, or others have taken its place. The failure of a beforeDrain hook is a setback. */
export const runHook = (context: Context, ref: HookRef): Promise<boolean> =>
  ref.stage === 'beforeDrain' ? runBeforeDrain(context, ref).then(() => true) : runAfterUncordon(context, ref);
