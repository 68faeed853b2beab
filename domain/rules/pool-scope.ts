/** Which nodes something that names a pool is about. Pools get renamed and their names reused, and either must fail closed. */
import { findPool, type FleetPolicy, type Policy } from '../config/policies.js';
import { sameJson } from '../lib/json.js';
import { matches, type Labels } from '../lib/selector.js';
import { poolPauses, type Pause, type PoolScope } from '../model/directives.js';
import type { FleetState } from '../model/fleet-state.js';

export const scopeOf = (policy: Policy | undefined): PoolScope => ({
  pool: policy?.pool,
  poolSelector: policy?.selector,
});

/** A permission holds only while the name stands for the same nodes. */
export const permitsPool = ({ pool, poolSelector }: PoolScope, policy: Policy): boolean =>
  pool === undefined || (pool === policy.pool && sameJson(poolSelector ?? policy.selector, policy.selector));

/** A stop keeps the nodes that it was for. Once its pool is gone, nothing says which those are, so it holds them all. */
export function stopsPool(
  fleet: FleetPolicy,
  { pool, poolSelector }: PoolScope,
  policy: Policy,
  labels?: Labels,
): boolean {
  const named = findPool(fleet, pool);
  if (!named || pool === policy.pool) return true;
  return Boolean(poolSelector && labels && !sameJson(poolSelector, named.selector) && matches(poolSelector, labels));
}

export const poolPauseOver = (
  state: FleetState,
  fleet: FleetPolicy,
  policy: Policy,
  labels?: Labels,
): Pause | undefined => poolPauses(state).find((pause) => stopsPool(fleet, pause, policy, labels));

export const describeGonePool = (fleet: FleetPolicy, pool: string | undefined): string | false =>
  !findPool(fleet, pool) && `The pool ${pool} is no longer configured, so this holds back every pool.`;
