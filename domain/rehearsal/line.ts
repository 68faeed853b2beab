/**
 * The nodes that the planner has admitted, until each starts. A pass over a large fleet is costly, so there the planner gets
 * wider limits and admits many nodes at once. Each then waits here until the rules, with the true limits, let it go.
 * Most nodes whose drain looks clear are then skimmed: their forecast stands for their drain, and their pods stay in place.
 */
import { newAttempt } from '../attempt/transitions.js';
import type { Amount, Config } from '../config/index.js';
import { policiesOf, type Policies } from '../config/policies.js';
import { isClear, type Forecast } from '../drain/forecast.js';
import { cordonChange } from '../fleet/cordon.js';
import { stepSituation } from '../fleet/fleet-view.js';
import type { ExplainedNode, Plan } from '../fleet/plan.js';
import { iso } from '../lib/time.js';
import type { Grant } from '../model/fleet-state.js';
import { podsOn, shadowIn, type Snapshot } from '../model/snapshot.js';
import { slotLimit } from '../rules/limits.js';
import { firstObstacleAt } from '../rules/permission.js';
import type { ModelCluster } from './model-cluster.js';

/** A fleet or a pool of more nodes than this is admitted in about `PASSES` parts. */
const PLANNED_NODE_BY_NODE = 40;
const PASSES = 4;
/** Of the nodes that could be skimmed, the first few and then one in so many are drained all the same, to time the others. */
const SAMPLED = { first: 3, oneIn: 20 };

const NOTHING_TO_MOVE: Forecast = { blockers: [], spends: new Map(), exits: [], withoutRoom: () => [] };

const isLarge = ({ nodes }: Snapshot): boolean =>
  nodes.all().filter(({ managed }) => managed).length > PLANNED_NODE_BY_NODE;

export interface Start {
  name: string;
  /** Stands for its drain, if it is skimmed. */
  skimmed?: Forecast;
}

export function widerLimits(snapshot: Snapshot): Policies {
  const { nodes, fleetPolicy, policyFor } = snapshot;
  if (!isLarge(snapshot)) return { fleetPolicy, policyFor };
  const [config, managed] = [fleetPolicy() as Config, nodes.all().filter((node) => node.managed)];
  const widened = <Own extends { rollout: { maxConcurrent: Amount } }>(own: Own, size: number): Own => {
    const slots = slotLimit(own.rollout.maxConcurrent, size);
    const count = slots && Math.max(slots, Math.ceil(size / PASSES));
    return { ...own, rollout: { ...own.rollout, maxConcurrent: { count } } };
  };
  const pools = config.pools.map((pool) => widened(pool, managed.filter((node) => policyFor(node) === pool).length));
  return policiesOf({ current: { ...widened(config, managed.length), pools } });
}

// The first to be asked is the first to fail, and the cheapest.
const CHECKS = (['room', 'fleet', 'node'] as const).map((scope) => firstObstacleAt('grant', scope));

export class Line {
  /** When a node may go that only time holds back. */
  wakeAt = Infinity;
  private waiting: (Start & { grant: Grant })[] = [];
  private started = 0;
  private clear = 0;

  constructor(private readonly model: ModelCluster) {}

  get isEmpty(): boolean {
    return this.waiting.length === 0;
  }

  /** Takes the new grants out of the plan's state, in place of those that were waiting. */
  fill({ admitted, nodes, state: { grants } }: Plan<ExplainedNode>): void {
    const [plans, maySkim] = [new Map(nodes.map((one) => [one.node.name, one])), isLarge(this.model.snapshot)];
    this.waiting = admitted.map((name) => {
      const { node, forecast, noRoomSince } = plans.get(name) as ExplainedNode;
      const grant = grants[node.uid] as Grant;
      Reflect.deleteProperty(grants, node.uid);
      const isPlain = maySkim && !noRoomSince && !grant.waitsUntil && this.isPlain(name, forecast());
      const turn = isPlain ? this.clear++ : 0;
      return { name, grant, skimmed: turn >= SAMPLED.first && turn % SAMPLED.oneIn > 0 ? forecast() : undefined };
    });
  }

  /** A forecast does not say whether a replacement starts, or for how long a pod that cannot move holds up other nodes. */
  private isPlain(nodeName: string, forecast: Forecast): boolean {
    return (
      isClear(forecast) &&
      !forecast.exits.some(({ stranded }) => stranded) &&
      podsOn(this.model.snapshot, nodeName).every((pod) => pod.nodeBound || !this.model.isIrreplaceable(pod))
    );
  }

  /** Cordons the nodes that may go now. Each pool's go in order. */
  start(): Start[] {
    const { snapshot } = this.model;
    const [full, starts] = [new Set<string>(), [] as Start[]];
    this.wakeAt = Infinity;
    this.waiting = this.waiting.filter((one) => {
      const { name, grant, skimmed } = one;
      const node = full.has(grant.pool) ? undefined : snapshot.nodes.get(name);
      if (!node) return true;
      const situation = stepSituation(snapshot, node, shadowIn(snapshot, node));
      if (skimmed) situation.fleet.forecast = (): Forecast => NOTHING_TO_MOVE;
      const obstacle = CHECKS.values()
        .map((check) => check(situation))
        .find(Boolean);
      if (obstacle) {
        full.add(grant.pool);
        if (obstacle.reason === 'Queued') this.wakeAt = Math.min(this.wakeAt, obstacle.until ?? Infinity);
        return true;
      }
      const given = { ...grant, id: `rehearsed-${++this.started}`, grantedAt: iso(snapshot.now) };
      const held = { node, attempt: newAttempt((snapshot.state.grants[node.uid] = given)) };
      this.model.write(held, cordonChange(situation, held));
      starts.push(one);
      return false;
    });
    return starts;
  }
}
