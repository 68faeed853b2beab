import type { Outcome, Target } from '../model/attempt.js';
import type { Obstacle } from '../model/reasons.js';

/** A change of circumstances, which costs the node neither a reboot nor a backoff. */
export const interrupted = (message: string): Outcome => ({ reason: 'Interrupted', message, retry: 'now' });

export const hookFailed = (message: string): Outcome => ({ reason: 'HookFailed', message, retry: 'backoff' });

/** The outcome of an attempt that meets an obstacle. */
export const stepAside = ({ reason, message }: Obstacle, retry: Outcome['retry'] = 'now'): Outcome => ({
  reason,
  message,
  retry,
});

export const goalName = ({ request }: Target): string => (request ? 'reboot' : 'update');

/** What hooks, metrics and kubectl call the end of an attempt. */
export const outcomeName = ({ reason }: Outcome, { request }: Target): string =>
  reason ?? (request ? 'Rebooted' : 'Updated');
