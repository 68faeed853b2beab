/** When a node leaves the external load balancers, and when it is taken to be back in them. Gantry cannot see either. */
import type { Policy } from '../config/policies.js';
import { waitBeforeDrainMs } from '../config/policy.js';
import { matches, type Labels } from '../lib/selector.js';
import { MINUTE } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { LOAD_BALANCER_LABEL } from '../model/names.js';
import type { Cluster } from '../model/snapshot.js';

const AUTO_BALANCER_WAIT_MS = MINUTE;

export const balancerWaitMs = ({ drain: { loadBalancerWait } }: Policy): number =>
  loadBalancerWait === 'auto' ? AUTO_BALANCER_WAIT_MS : loadBalancerWait;

/** Unless Gantry has only taken it out for now. */
export const isBalancerTarget = ({ labels, claim, leaving }: NodeView, targets: Labels = {}): boolean =>
  !leaving &&
  matches({ matchLabels: targets }, labels) &&
  (!(LOAD_BALANCER_LABEL in labels) || Boolean(claim?.marks?.labels.includes(LOAD_BALANCER_LABEL)));

/** For each load balancer that sends traffic to the node, the labels of its targets. A wait that is set stands for one over all nodes. */
export function balancersOf({ services }: Cluster, node: NodeView, policy: Policy): Labels[] {
  if (balancerWaitMs(policy) === 0) return [];
  const seen = services.find('balancer').map(({ balances = {} }) => balances);
  return [...(waitBeforeDrainMs(policy) > 0 ? [{}] : []), ...seen].filter((targets) => isBalancerTarget(node, targets));
}

/** Unless a wait is set, the only target stays in, since its leaving would only make the outage longer. */
export const leavesBalancers = (cluster: Cluster, node: NodeView, policy: Policy): boolean =>
  waitBeforeDrainMs(policy) > 0 ||
  balancersOf(cluster, node, policy).some((targets) =>
    cluster.nodes.values().some((other) => other.uid !== node.uid && isBalancerTarget(other, targets)),
  );

/** How long ago Gantry put the node back into the load balancers. */
export function sinceReturnMs({ attempt, past = [] }: NodeView, now: number): number {
  const last = attempt?.uncordonedAt ? attempt : past.findLast(({ leftBalancers }) => leftBalancers);
  return last?.leftBalancers ? now - Date.parse(last.uncordonedAt ?? last.ended?.at ?? '') : Infinity;
}
