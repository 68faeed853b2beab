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
  const first = labels && pools.find(({ selector }) => selector && matches(selector, labels));
  return first ?? (pools.find(({ selector }) => !selector) as Policy);
}

/** A pass over the fleet asks many times for each node. */
const selected = new WeakMap<FleetPolicy, WeakMap<Labels, Policy>>();

function remembered(fleet: FleetPolicy, labels: Labels): Policy {
  const known = selected.get(fleet) ?? new WeakMap<Labels, Policy>();
  const found = known.get(labels);
  if (found) return found;
  const policy = poolSelecting(fleet, labels);
  selected.set(fleet, known.set(labels, policy));
  return policy;
}

/** They follow `config.current` as it changes. */
export function policiesOf(config: { current: FleetPolicy }): Policies {
  return {
    policyFor: ({ labels, attempt }) =>
      (attempt && attempt.stage.is !== 'Granted' ? findPool(config.current, attempt.pool) : undefined) ??
      remembered(config.current, labels),
    fleetPolicy: () => config.current,
  };
}

/** A pool that sets this limit is counted by itself. The pools that inherit it are counted together. */
export const countedWith = (limit: 'maxUnhealthy' | 'maxFailures', { pool, ownLimits }: Policy): string =>
  ownLimits.includes(limit) ? pool : '';
