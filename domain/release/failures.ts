/** Counts a release's failures against `rollout.maxFailures`. */
import { countedWith, poolNamed, type Policy } from '../config/policies.js';
import type { NodeView } from '../model/cluster.js';
import type { Failure } from '../model/fleet-state.js';
import { failureLimit } from '../rules/limits.js';
import type { Inquiry } from './findings.js';

/** The pool that a failed node is in, or was in when it was deleted. */
export function poolOfFailure({ snapshot }: Inquiry, { node: name, pool, deleted }: Failure): Policy {
  const node = deleted ? undefined : snapshot.nodes.get(name);
  return node ? snapshot.policyFor(node) : poolNamed(snapshot.fleetPolicy(), pool);
}

/** Whether the failures that are counted with `pool` reach its limit, if the nodes in `more` fail too. */
export function reachesLimit(inquiry: Inquiry, pool: Policy, more: NodeView[] = []): boolean {
  const { snapshot, release } = inquiry;
  const counts = (other: Policy): boolean => countedWith('maxFailures', other) === countedWith('maxFailures', pool);
  const failed = [
    ...release.failures.map((one) => poolOfFailure(inquiry, one)),
    ...more.map(snapshot.policyFor),
  ].filter(counts);
  const triedElsewhere = (release.triedIn ?? [])
    .filter((one) => !counts(poolNamed(snapshot.fleetPolicy(), one.pool)))
    .reduce((sum, { tried }) => sum + tried, 0);
  return failed.length >= failureLimit(pool.rollout.maxFailures, release.tried - triedElsewhere);
}
