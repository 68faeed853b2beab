/** A case's cluster, with its past, its troubles and its defect. */
import { HOUR, MINUTE } from '../../domain/lib/time.js';
import { NOW } from '../memory/fixtures.js';
import { churn } from './churn.js';
import { SimulatedCluster } from './cluster.js';
import { runControllers } from './controllers.js';
import { addDefect } from './defects.js';
import { Dice } from './dice.js';
import { runKubelet } from './kubelet.js';
import { TICK_MS } from './model.js';
import { runNode } from './nodes.js';
import { populate } from './populate.js';
import { schedulePods } from './scheduler.js';
import { addTrouble } from './troubles.js';
import type { Case, Defect, Trouble } from './vocabulary.js';
import { describeCase } from './words.js';

export const PUBLISHED_AT = NOW;
/** Long enough for every app to start before the earliest trouble. */
const SETTLE_MS = 20 * MINUTE;

/** What the control plane does within a moment of a change. */
export function reconcile(cluster: SimulatedCluster): void {
  runControllers(cluster);
  schedulePods(cluster);
}

export class World {
  readonly cluster: SimulatedCluster;
  /** When the defect first had an effect. */
  firstHarmAt?: number;
  private readonly targets = new Map<Defect | Trouble, string>();

  /** It is ready when the release is about to be published. */
  constructor(
    private readonly drawn: Case,
    seed: number,
  ) {
    const cluster = (this.cluster = new SimulatedCluster(new Dice(seed, 2), PUBLISHED_AT - HOUR - SETTLE_MS));
    populate(cluster, drawn.fleet);
    while (cluster.now < PUBLISHED_AT - HOUR) this.tick();
    for (const [index, trouble] of drawn.troubles.entries()) {
      const dice = new Dice(seed, 4 + index);
      addTrouble(cluster, dice, trouble, PUBLISHED_AT, (target) => this.targets.set(trouble, target));
    }
    while (cluster.now < PUBLISHED_AT) this.tick();
    const { defect } = drawn;
    if (defect)
      this.targets.set(
        defect,
        addDefect(cluster, new Dice(seed, 3), defect, () => this.noteHarm()),
      );
  }

  tick(): void {
    const { cluster } = this;
    cluster.now += TICK_MS - (cluster.now % TICK_MS);
    for (const fault of cluster.faults) fault.onTick?.();
    if (cluster.now > PUBLISHED_AT - HOUR) churn(cluster, this.drawn.fleet);
    for (const machine of cluster.machines) runNode(cluster, machine);
    for (const machine of cluster.machines) runKubelet(cluster, machine);
    reconcile(cluster);
  }

  describe(): string {
    return describeCase(this.drawn, this.targets);
  }

  private noteHarm(): void {
    if (this.firstHarmAt === undefined) this.cluster.trace?.('DEFECT does its first harm');
    this.firstHarmAt ??= this.cluster.now;
  }
}
