/** May a node of this pool be cordoned, given the other pools? Each function returns the broken promises. */
import type { Labels } from '../../domain/lib/selector.js';
import type { SeenState } from './records.js';
import { brokenIf, noneAllows, type Move } from './steps.js';
import type { Allowances } from './values.js';

const ZONE = 'topology.kubernetes.io/zone';

export interface Peer {
  name: string;
  /** Those that it had when it was last cordoned, if it is still out. */
  labels: Labels;
  labelled: boolean;
  exists: boolean;
  out: boolean;
  /** When it was first seen on each version. */
  arrivals: Map<string, number>;
  /** Nothing has been seen that could let it step aside. */
  undisturbed: boolean;
}

const inPool = (peers: Peer[], values: Allowances, pool: string): Peer[] =>
  peers.filter(({ labels }) => values.forNode(labels).pool === pool);

/** `values` are those of the node's pool. */
export function tooManyOutInPool(node: Pick<Peer, 'name' | 'labels'>, peers: Peer[], values: Allowances[]): string[] {
  const own = (one: Allowances): Peer[] => inPool(peers, one, one.pool).filter(({ exists }) => exists);
  const out = (one: Allowances): Peer[] => own(one).filter((peer) => peer.out);
  const crowded = noneAllows(values, (one) => !one.hasPools || out(one).length <= one.nodesOut(own(one).length));
  const spread = noneAllows(
    values,
    (one) => !one.oneZone || out(one).every(({ labels }) => labels[ZONE] === node.labels[ZONE]),
  );
  return [
    ...brokenIf(crowded, 4, `${node.name} went out while its pool had no free slot`),
    ...brokenIf(spread, 4, `${node.name} went out while another zone of its pool was`),
  ];
}

function hasProved(values: Allowances, pool: string, version: string, peers: Peer[], now: number): boolean {
  const members = inPool(peers, values, pool);
  const { after, canary } = values.forPool(pool);
  const soaked = ({ arrivals }: Peer): boolean => (arrivals.get(version) ?? Infinity) + canary.soak <= now;
  const present = members.filter(({ exists, labelled }) => exists && labelled);
  if (present.length === 0 && after.every((earlier) => hasProved(values, earlier, version, peers, now))) return true;
  return members.some(soaked) && present.every((peer) => soaked(peer) || !peer.undisturbed);
}

export function outOfOrder(
  { name, to = '', skipsTrial }: Move,
  peers: Peer[],
  now: number,
  values: Allowances[],
): string[] {
  const early = noneAllows(values, (one) => one.after.every((pool) => hasProved(one, pool, to, peers, now)));
  return brokenIf(early && !skipsTrial, 9, `${name} was cordoned for ${to} before the earlier pools had proved it`);
}

/** `standing` has only the pauses that were there both before and after the cordon. */
export function withoutLeave({ name, to, skipsTrial }: Move, standing: SeenState, values: Allowances[]): string[] {
  const { approvals = [], poolPauses = [] } = standing;
  const unapproved = noneAllows(
    values,
    ({ pool, needsApproval }) =>
      !needsApproval || approvals.some((one) => one.version === to && (one.pool ?? pool) === pool),
  );
  const paused = noneAllows(values, ({ pool }) => !poolPauses.some((pause) => pause.pool === pool));
  return [
    ...brokenIf(unapproved && !skipsTrial, 8, `${name} was cordoned for ${to} without approval`),
    ...brokenIf(paused, 8, `${name} was cordoned during a pause of its pool`),
  ];
}
