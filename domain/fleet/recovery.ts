/** Makes a fleet state where there is none, from the history and the attempts. */
import { owesHooks } from '../attempt/owed-hooks.js';
import { iso } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import { record } from '../model/events.js';
import { newRelease, parseState, releaseKey, type FleetState, type Release } from '../model/fleet-state.js';
import type { History } from '../model/history-pages.js';
import { withHaltLifted } from '../release/halts.js';
import { AUTOMATIC } from '../release/rollbacks.js';

export interface Traces extends Pick<History, 'asStored' | 'directives' | 'damage'> {
  /** This installation has run before. */
  hasRun: boolean;
  attempts: Attempt[];
  /** The pools that an automatic rollback leaves to a person. */
  spares: string[];
}

function replayStops({ releases }: FleetState, { asStored, damage, attempts, spares }: Traces): void {
  const releaseOf = (variant: string, version: string, at: string): Release =>
    (releases[releaseKey(variant, version)] ??= newRelease(at));
  for (const { time: at, event, from = '', to = '', variant = '', by, reason = '', lifts } of asStored)
    if (event === 'Halted') releaseOf(variant, to, at).halt = { at, evidence: reason, workloads: [] };
    else if (event === 'RolledBack')
      releaseOf(variant, from, at).rollback = {
        ...{ to, by: by ?? AUTOMATIC, at },
        spares: by || spares.length === 0 ? undefined : spares,
      };
    else if (event === 'Resumed' && to && lifts !== 'doubt')
      releases[releaseKey(variant, to)] = withHaltLifted(releaseOf(variant, to, at), at);
  // A node's way back shows a rollback that the damaged part may have told of.
  for (const { variant, goal, grantedAt: at } of damage.length > 0 ? attempts : [])
    if (goal.kind === 'rollback') releaseOf(variant, goal.from, at).rollback ??= { to: goal.to, by: 'someone', at };
}

/** A new installation keeps only the halts and rollbacks of an earlier one. */
export function recoveredState(traces: Traces, now: number): FleetState {
  const [state, time, { asStored, directives = [], damage, hasRun, attempts }] = [parseState(), iso(now), traces];
  replayStops(state, traces);
  if (hasRun || damage.length > 0) {
    Object.assign(state, { directives, lostAt: time, lostWith: damage[0] });
    for (const { id, node, pool, variant, goal, grantedAt, stage, events, afterUncordon } of attempts)
      if (stage.is !== 'Finished' && node.uid)
        state.grants[node.uid] = {
          ...{ id, node, pool, variant, goal, grantedAt },
          ...{ seen: events.length, owesHooks: owesHooks(afterUncordon) || undefined },
        };
    record(state, now, { time, event: 'StateLost', detail: 'Entries that were still waiting in it are lost.' });
  } else if (asStored.length > 0)
    record(state, now, { time, event: 'Reinstalled', detail: 'Halts and rollbacks are carried over.' });
  return state;
}
