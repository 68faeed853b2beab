/** The two ways to read the config in force. A decision gets these and never the config, so it has to say whom it is about. */
import { matches, type Labels } from '../lib/selector.js';
import type { Config } from './index.js';
import type { Policy } from './pools.js';

export { DEFAULT_POOL, type Policy } from './pools.js';

/** The settings about the fleet as a whole. Its schedule is the one that triggers runs. */
export interface FleetPolicy extends Pick<Config, 'schedule' | 'clusterName' | 'refusal' | 'pools' | 'hasPools'> {
  rollout: Pick<Config['rollout'], 'maxConcurrent' | 'oneZoneAtATime'>;
}

export interface Policies {
  /** A node keeps the pool that it was cordoned in until its attempt is over. */
  policyFor: (node: { labels: Labels; attempt?: { pool: string; stage: { is: string } } }) => Policy;
  fleetPolicy: () => FleetPolicy;
}

export const findPool = ({ pools }: Pick<Config, 'pools'>, name: string | undefined): Policy | undefined =>
  pools.find(({ pool }) => pool === name);

/** The default pool stands in for one that is no longer configured. */
export const poolNamed = (fleet: Pick<Config, 'pools'>, name: string | undefined): Policy =>
  findPool(fleet, name) ?? poolSelecting(fleet, undefined);

/** The first match wins. */
export function poolSelecting({ pools }: Pick<Config, 'pools'>, labels: Labels | undefined): Policy {
  const selected = labels && pools.find(({ selector }) => selector && matches(selector, labels));
  return selected ?? (pools.find(({ selector }) => !selector) as Policy);
}

/** They follow `config.current` as it changes. */
export function policiesOf(config: { current: Config }): Policies {
  // A pass over the fleet asks many times for each node.
  let known = { under: config.current, byLabels: new WeakMap<Labels, Policy>() };
  const selecting = (labels: Labels): Policy => {
    if (known.under !== config.current) known = { under: config.current, byLabels: new WeakMap() };
    if (!known.byLabels.has(labels)) known.byLabels.set(labels, poolSelecting(known.under, labels));
    return known.byLabels.get(labels) as Policy;
  };
  return {
    policyFor: ({ labels, attempt }) =>
      (attempt && attempt.stage.is !== 'Granted' ? findPool(config.current, attempt.pool) : undefined) ??
      selecting(labels),
    fleetPolicy: () => config.current,
  };
}

/** A pool that sets this limit is counted by itself. The pools that inherit it are counted together. */
export const countedWith = (limit: 'maxUnhealthy' | 'maxFailures', { pool, ownLimits }: Policy): string =>
  ownLimits.includes(limit) ? pool : '';
