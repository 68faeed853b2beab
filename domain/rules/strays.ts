/** A stray is a node that no pool selects, although it is probably meant for one. It must not escape that pool's guards. */
import { distance } from 'fastest-levenshtein';
import type { FleetPolicy, Policy } from '../config/policies.js';
import { matches, type Labels } from '../lib/selector.js';

const hooksOf = ({ hooks }: Policy): string[] =>
  Object.entries(hooks).flatMap(([stage, list]) =>
    list.map((hook) => JSON.stringify([stage, hook.url, hook.cronJob, hook.name])),
  );

/** What a pool has of each kind. */
const GUARDS = {
  approval: ({ rollout }: Policy) => (rollout.approval === 'required' ? ['required'] : []),
  hooks: hooksOf,
  'place in the order of pools': ({ pool, after }: Policy, { pools }: FleetPolicy) =>
    after.length > 0 || pools.some((other) => other.after.includes(pool)) ? ['some'] : [],
};
type Guard = keyof typeof GUARDS;

/** What `pool` has, and the default pool lacks. Whoever lists the default pool has said what the other nodes get. */
export function guardsEscaped(fleet: FleetPolicy, pool: Policy): Guard[] {
  const fallback = fleet.pools.find(({ isImplied }) => isImplied);
  return (Object.keys(GUARDS) as Guard[]).filter(
    (guard) => fallback && GUARDS[guard](pool, fleet).some((one) => !GUARDS[guard](fallback, fleet).includes(one)),
  );
}

/** One character is wrong, missing or too many, or two have changed places. Case makes no difference. */
function isSlip(typed: string, meant: string): boolean {
  const [a, b] = [typed.toLowerCase(), meant.toLowerCase()];
  const letters = (text: string): string => [...text].sort().join('');
  return Math.abs(a.length - b.length) < 2 && distance(a, b) <= (letters(a) === letters(b) ? 2 : 1);
}

/** The pool that would select these labels, but for a slip in one of them. */
export function poolNearlySelecting(fleet: FleetPolicy, labels: Labels): Policy | undefined {
  return fleet.pools.find((pool) => {
    const { selector } = pool;
    if (!selector || guardsEscaped(fleet, pool).length === 0) return false;
    const wanted = [
      ...Object.entries(selector.matchLabels ?? {}),
      ...(selector.matchExpressions ?? []).flatMap(({ key, values }) => values?.map((one) => [key, one]) ?? [[key]]),
    ];
    return wanted.some(([key = '', value]) =>
      Object.entries(labels).some(
        ([has, its]) =>
          isSlip(`${has}=${its}`, `${key}=${value ?? its}`) && matches(selector, { ...labels, [key]: value ?? its }),
      ),
    );
  });
}

/** Why a node of the default pool is taken for a stray, if it is. */
export function whyStray(fleet: FleetPolicy, labels: Labels): string | undefined {
  const near = poolNearlySelecting(fleet, labels);
  if (near)
    return `Its labels nearly match the pool ${near.pool}, whose ${guardsEscaped(fleet, near).join(' and ')} it would escape.`;
  // With a single pool, the other nodes are as a rule meant to be left out of it.
  const named = fleet.pools.filter(({ selector }) => selector);
  const common = (['approval', 'hooks'] as const).filter(
    (guard) => named.length > 1 && named.every((pool) => guardsEscaped(fleet, pool).includes(guard)),
  );
  return common.length > 0 ? `It would escape the ${common.join(' and ')} that every pool has.` : undefined;
}
