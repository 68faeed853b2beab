/** A pool is a selector and a partial policy. docs/pools.md tells the rules in words. */
import { z } from 'zod';
import { isRecord, merged, valueAt } from '../lib/json.js';
import type { Selector } from '../lib/selector.js';
import type { ResolvedValues } from './brupop.js';
import { policyShape } from './policy.js';
import * as is from './value-types.js';

export const DEFAULT_POOL = 'default';
const MAX_POOLS = 32;

const { updates, schedule, rollout, drain, reboot, verify, hooks } = policyShape;
const sections = { updates, schedule, rollout, drain, reboot, verify, hooks };

/** The settings that apply to the nodes of one pool. */
export interface Policy extends Pick<ResolvedValues, keyof typeof sections> {
  pool: string;
  /** Absent for the default pool, which has the nodes that no other selects. */
  selector?: Selector;
  /** It is the default pool, and the values do not list it. */
  isImplied?: true;
  after: string[];
  /** The keys under `rollout` that the pool sets itself. */
  ownLimits: string[];
}

const poolSchema = z.strictObject({
  name: is.shortName,
  selector: is.selector.optional(),
  after: is.listOf(is.shortName).prefault([]),
  ...sections,
});

export const poolsSetting = is.setting(
  z.array(poolSchema).max(MAX_POOLS, `allowed: up to ${MAX_POOLS} pools`),
  [],
  `Up to ${MAX_POOLS} groups of nodes, each with its own ${Object.keys(sections).join(', ')}. Example: {name: gpu, selector: pool=gpu, after: [default], rollout: {approval: required}}`,
);

type Declared = Pick<z.output<typeof poolSchema>, 'name' | 'selector' | 'after'>;

/** Brupop's keys win over Gantry's, but not over those of a pool. */
const REPLACED_BY = {
  max_concurrent_updates: ['rollout', 'maxConcurrent'],
  exclude_from_lb_wait_time_in_sec: ['drain', 'loadBalancerWait'],
  scheduler_cron_expression: ['schedule', 'windows'],
  update_window_start: ['schedule', 'windows'],
  update_window_stop: ['schedule', 'windows'],
};

/** The values as if the pool's own had been written at the top level. A list replaces a list. */
export function valuesForPool(values: unknown, index: number): Record<string, unknown> {
  const own = valueAt(values, ['pools', index]);
  if (!isRecord(values) || !isRecord(own)) return {};
  const replaced = Object.entries(REPLACED_BY).flatMap(([key, path]) => (valueAt(own, path) === undefined ? [] : key));
  const inherited = Object.entries(values).filter(([key]) => key !== 'pools' && !replaced.includes(key));
  const set = Object.entries(own).filter(([key]) => key in sections);
  return merged(Object.fromEntries(inherited), Object.fromEntries(set));
}

export function asPolicy(
  { updates, schedule, rollout, drain, reboot, verify, hooks }: ResolvedValues,
  { name, selector, after }: Declared = { name: DEFAULT_POOL, after: [] },
  ownLimits: string[] = [],
): Policy {
  const identity = { pool: name, selector: selector ?? undefined, after, ownLimits };
  return { ...identity, updates, schedule, rollout, drain, reboot, verify, hooks };
}

function cycleAmong(pools: Declared[]): string[] | undefined {
  const cleared = new Set<string>();
  const walk = (name: string, path: string[]): string[] | undefined => {
    if (path.includes(name)) return [...path.slice(path.indexOf(name)), name];
    if (cleared.has(name)) return undefined;
    for (const earlier of pools.find((pool) => pool.name === name)?.after ?? []) {
      const cycle = walk(earlier, [...path, name]);
      if (cycle) return cycle;
    }
    cleared.add(name);
    return undefined;
  };
  return pools.map(({ name }) => walk(name, [])).find(Boolean);
}

export function contradictionAmong(pools: Declared[]): string | undefined {
  const names = pools.map(({ name }) => name);
  const known = [...new Set([...names, DEFAULT_POOL])];
  for (const [index, { name, selector, after }] of pools.entries()) {
    if (names.indexOf(name) < index) return `two pools are named ${name}; allowed: each name once`;
    if (name === DEFAULT_POOL && selector)
      return `pool ${name}: it has the nodes that no other pool selects, so it takes no selector; remove the selector, or choose another name`;
    if (name !== DEFAULT_POOL && !selector)
      return `pool ${name}: selector is missing; allowed: a label selector such as pool=${name}. For all the other nodes, name the pool ${DEFAULT_POOL}`;
    const unknown = after.find((earlier) => !known.includes(earlier));
    if (unknown) return `pool ${name}: after names ${unknown}, which is no pool; allowed: ${known.join(', ')}`;
  }
  const cycle = cycleAmong(pools);
  return cycle && `the pools wait for each other in a cycle: ${cycle.join(' after ')}; remove one from its after list`;
}
