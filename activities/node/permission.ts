/** Asks the rules before a disruptive step. A refusal ends the attempt. */
import type { Held } from '../../domain/attempt/transitions.js';
import type { Outcome } from '../../domain/model/attempt.js';
import type { FleetState } from '../../domain/model/fleet-state.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { refusal, stepOf } from '../../domain/rules/permission.js';
import { stepSituation } from '../../domain/fleet/fleet-view.js';
import { snapshot, type Context } from '../../runtime/context.js';
import { peekShadow, readHeld, Setback } from './attempt-store.js';

function refusalOf(
  context: Context,
  { node, attempt }: Held,
  state: FleetState,
  step = stepOf(attempt),
): Outcome | undefined {
  const situation = stepSituation({ ...snapshot(context), state }, { ...node, attempt }, peekShadow(context, node));
  return refusal(situation, step);
}

/** For a node that has waited for its protected pods. */
export const mayEvict = (context: Context, held: Held): boolean =>
  !refusalOf(context, held, context.kube.cache.state, 'drain');

/** For an attempt that the caller's conditional write will prove current. */
export async function expectPermitted(context: Context, held: Held): Promise<void> {
  const outcome = refusalOf(context, held, await context.kube.records.readState());
  if (outcome) throw new Setback(outcome);
}

/** For a loop. A refusal by the cache is confirmed by a fresh read before it ends the attempt. */
export async function expectStillPermitted(context: Context, held: Held): Promise<void> {
  if (refusalOf(context, held, context.kube.cache.state))
    await confirmPermitted(context, { nodeName: held.node.name, id: held.attempt.id });
}

/** For an eviction, which no write to the Node guards. The cache of a worker that was frozen looks live, and is not. */
export async function confirmPermitted(context: Context, ref: AttemptRef): Promise<void> {
  const [held, state] = await Promise.all([readHeld(context, ref), context.kube.records.readState()]);
  const outcome = refusalOf(context, held, state);
  if (outcome) throw new Setback(outcome);
}
