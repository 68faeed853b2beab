import type { Amount } from '../config/index.js';
import type { Policy } from '../config/policies.js';
import { balancerWaitMs } from '../drain/balancers.js';
import { SECOND } from '../lib/time.js';

/** Keeps the grants far below the size limit of their ConfigMap. */
export const MAX_SLOTS = 500;
const MAX_FAILURES = 100;

const resolve = (amount: Amount, total: number, round: (value: number) => number, atLeast: number): number =>
  'count' in amount ? amount.count : Math.max(atLeast, round((amount.percent * total) / 100));

export function slotLimit(maxConcurrent: Amount, nodes: number): number {
  const none = 'percent' in maxConcurrent && maxConcurrent.percent === 0;
  return none ? 0 : Math.min(MAX_SLOTS, resolve(maxConcurrent, nodes, Math.floor, 1));
}

export const unhealthyLimit = (maxUnhealthy: Amount, nodes: number): number =>
  resolve(maxUnhealthy, nodes, Math.ceil, 0);

export const failureLimit = (maxFailures: Amount, tried: number): number =>
  Math.max(1, Math.min(MAX_FAILURES, resolve(maxFailures, tried, Math.ceil, 2)));

/** How many nodes may hold a download while they wait for a slot or drain. */
export const stagingLimit = (slots: number): number => Math.max(3, 2 * slots);

/** An agent that has lost its apiserver may back off for 5 s before it asks again. */
export const answerTimeoutMs = (policy: Policy): number => Math.max(policy.reboot.agentTimeout, 8 * SECOND);

/** The longest that the timeouts let one attempt keep a node cordoned. */
export function cordonLimitMs(policy: Policy, waitsForPods: boolean): number {
  const { drain, reboot, hooks } = policy;
  const inHooks = hooks.beforeDrain.reduce((sum, { timeout }) => sum + timeout, 0);
  const inDrain =
    balancerWaitMs(policy) + (waitsForPods ? drain.doNotDisturbWait : 0) + drain.timeout + drain.volumeDetachTimeout;
  // One answer after the volumes, two for the activation, and one for a disarm.
  return inHooks + inDrain + 4 * answerTimeoutMs(policy) + reboot.nodeTimeout + reboot.agentTimeout;
}
