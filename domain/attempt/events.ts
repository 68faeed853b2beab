import type { Attempt, AttemptEvent } from '../model/attempt.js';
import { asked } from '../model/directives.js';
import type { FleetState } from '../model/fleet-state.js';
import type { NewEntry } from '../model/events.js';
import { isSharedStop, needsPerson, type Reason } from '../model/reasons.js';

/** The history's entry for one event of an attempt, if it is worth one. */
export function entryFor(attempt: Attempt, { type, at: time, message }: AttemptEvent, state: FleetState): NewEntry[] {
  const { id, node, pool, variant, goal, returned, outcome, ended, events } = attempt;
  const facts = { time, node: node.name, pool, from: goal.from || undefined, to: goal.to, variant, attempt: id };
  const failed = (reason: Reason | undefined, text = '', event: NewEntry['event'] = 'AttemptFailed'): NewEntry[] => [
    { ...facts, event, reason, detail: text.split('\n')[0] },
  ];
  switch (type) {
    case 'Returned': {
      if ((returned?.version ?? goal.to) !== goal.to) return [];
      const request = asked(state, 'reboot').find(({ id }) => id === goal.request);
      return [
        goal.request
          ? { ...facts, event: 'Rebooted', by: request?.by, reason: request?.why, verified: request?.verified }
          : { ...facts, event: 'Updated' },
      ];
    }
    case 'Lost':
      return failed('NodeLost', 'The node went down, and did not come back in time.');
    case 'HookFailed':
      return failed('HookFailed', message);
    case 'Ended': {
      const { reason } = outcome ?? {};
      if (!reason || (reason === 'NodeLost' && events.some((one) => one.type === 'Lost'))) return [];
      if (needsPerson(reason) && !isSharedStop(reason)) return failed(reason, outcome?.message);
      // The node's `Left` tells of an attempt that its deletion has ended.
      return ended?.nodeDeleted ? [] : failed(reason, outcome?.message, 'AttemptStopped');
    }
  }
}
