/** How far an attempt's afterUncordon hooks have got. */
import { iso } from '../lib/time.js';
import type { OwedHooks } from '../model/attempt.js';

export const owesHooks = (hooks: OwedHooks | undefined): boolean => Boolean(hooks?.names.length);

export const awaitsRetry = (hooks: OwedHooks | undefined): boolean => hooks?.failed !== undefined && !hooks.retrying;

/** Each returns nothing if it does not apply. */
export type HookChange = (hooks: OwedHooks) => OwedHooks | undefined;

const whenNext =
  (name: string, change: HookChange): HookChange =>
  (hooks) =>
    !awaitsRetry(hooks) && hooks.names[0] === name ? change(hooks) : undefined;

/** Its time runs from here and not from the uncordon, so that an outage of Temporal fails no hook. */
export const beginHook = (name: string, until: number): HookChange =>
  whenNext(name, (hooks) => (hooks.until ? undefined : { ...hooks, until: iso(until) }));

/** For a hook that has been corrected while it ran. */
export const restartHook = (name: string): HookChange => whenNext(name, (hooks) => ({ ...hooks, until: undefined }));

/** For a hook that is no longer configured. It may have been renamed, so all that are configured now are owed. */
export const replaceHooks = (name: string, names: string[]): HookChange =>
  whenNext(name, ({ retries }) => ({ names, retries }));

export const passHook = (name: string): HookChange =>
  whenNext(name, ({ names, retries }) => ({ names: names.slice(1), retries }));

export const failHook = (name: string, failed: string): HookChange =>
  whenNext(name, ({ names, retries }) => ({ names, retries, failed }));

export const retryHook: HookChange = (hooks) =>
  awaitsRetry(hooks) ? { ...hooks, retrying: true, retries: (hooks.retries ?? 0) + 1 } : undefined;

export const waiveHooks: HookChange = () => ({ names: [] });
