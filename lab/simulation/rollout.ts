/** One whole rollout from a seed, with Gantry's default timings. */
import { DAY, HOUR, MINUTE } from '../../domain/lib/time.js';
import { ARCH_LABEL } from '../../domain/model/names.js';
import { seededRandom } from '../support/random.js';
import { churn, OLD, populate } from './churn.js';
import { SimulatedCluster, type Machine, type Pod } from './cluster.js';
import { DEFECTS } from './defects.js';
import { SimulatedGantry } from './gantry.js';

export interface Result {
  /** `finished`: every node runs the release, and it was not halted in the half hour after. */
  end: 'finished' | 'halted' | 'stuck';
  tookMs: number;
  /** Which rule it broke, if it did. */
  problem?: string;
  defect?: string;
  /** Whether any canary would show the defect, or only some nodes and pods do. */
  reach?: 'canary' | 'partial';
  /** A third node went because the first two had no pod to compare. */
  blind?: boolean;
  /** More nodes than the bound had gone before the defect showed on enough of them. None may go after. */
  late?: boolean;
}

/** The default `rollout.maxFailures`, in a fleet this small. */
const MAX_FAILURES = 2;

const archOf = ({ node }: Machine): string => String(node.labels[ARCH_LABEL]);

interface World {
  cluster: SimulatedCluster;
  gantry: SimulatedGantry;
  slots: number;
  tick: () => Promise<void>;
}

/** Builds the seed's cluster, and runs Gantry on it while `play` lasts. */
async function inWorld(seed: number, needsGpus: boolean, play: (world: World) => Promise<Result>): Promise<Result> {
  const cluster = new SimulatedCluster(seededRandom(seed));
  const odds = (chance: number): boolean => cluster.random() < chance;
  const traits = { twoArchitectures: odds(0.4), gpus: odds(0.25) || needsGpus, spot: odds(0.4), autoscaled: odds(0.4) };
  const slots = odds(0.6) ? 1 : 2;
  populate(cluster, traits);
  // The apps get a past, in which the flaky ones have crashed.
  for (const until = cluster.now + HOUR; cluster.now < until;) cluster.tick();
  const gantry = new SimulatedGantry(cluster, { rollout: { maxConcurrent: slots } }, seed);
  gantry.repository.reset(OLD);
  const ordinaryLife = churn(cluster, gantry, traits);
  const tick = async (): Promise<void> => {
    await gantry.tick();
    ordinaryLife();
    cluster.tick();
  };
  try {
    const result = await play({ cluster, gantry, slots, tick });
    return { ...result, problem: result.problem ?? gantry.errors()[0] };
  } finally {
    await gantry.stop();
  }
}

async function roll({ cluster, gantry, tick }: World, version: string, each?: () => void): Promise<Result> {
  const from = cluster.now;
  gantry.repository.publish(version);
  for (let doneAt: number | undefined; cluster.now - from < DAY; await tick(), each?.()) {
    if (gantry.releaseOf(version)?.halt) return { end: 'halted', tookMs: cluster.now - from };
    if (cluster.machines.every((one) => one.version === version && !gantry.isUpdating(one))) doneAt ??= cluster.now;
    if (doneAt && cluster.now - doneAt > 30 * MINUTE) return { end: 'finished', tookMs: doneAt - from };
  }
  return { end: 'stuck', tookMs: DAY };
}

export const goodRollout = (seed: number): Promise<Result> =>
  inWorld(seed, false, async (world) => {
    const result = await roll(world, '1.10.0');
    const release = JSON.stringify(world.gantry.releaseOf('1.10.0'));
    return { ...result, problem: result.end === 'finished' ? undefined : `it is ${result.end}: ${release}` };
  });

export function badRollout(seed: number): Promise<Result> {
  const names = Object.keys(DEFECTS);
  const name = String(names[seed % names.length]);
  return inWorld(seed, name.includes('GPU'), (world) => rollWithDefect(world, name));
}

/**
 * The defect is on every node, on arm64 alone, or on rare hardware alone. In a fifth of the rollouts the release is the
 * second with this defect, and the first has been halted.
 */
async function rollWithDefect(world: World, name: string): Promise<Result> {
  const defect = DEFECTS[name] ?? {};
  const { cluster, gantry, slots } = world;
  const scopes = [(one: Machine) => archOf(one) === 'arm64', (one: Machine) => one.rareHardware];
  const narrow = cluster.random() < 0.4 ? cluster.pick(scopes) : undefined;
  // With fewer such nodes, the defect may reach them all and stay within the bound.
  const inScope = narrow && cluster.machines.filter(narrow).length > MAX_FAILURES + slots ? narrow : () => true;
  const isHit = (machine: Machine): boolean => machine.version !== OLD && inScope(machine);

  const victim = cluster.apps.find((app) => app.name === defect.victim);
  // Gantry cannot see a defect that shows only in an app that is failing everywhere.
  if (victim) victim.sheltered = true;
  const reach = inScope === scopes[1] || victim?.kind === 'Deployment' ? 'partial' : 'canary';

  let version = '1.10.0';
  const installed = new Set<Machine>();
  const harmed = new Set<Machine>();
  /** Nodes that had to go beyond the second because no pod on the updated ones had a peer on an old node. */
  const blind = new Set<Machine>();
  gantry.mirror.onCordon = (machine) => {
    const earlier = [...installed].filter((one) => archOf(one) === archOf(machine));
    const onOld = cluster.machines.filter((one) => one.version === OLD).flatMap((one) => cluster.podsOn(one));
    const hasPeer = ({ app, revision, view }: Pod): boolean =>
      !view.nodeBound && onOld.some((peer) => peer.app === app && peer.revision === revision);
    const empty = !earlier.some((one) => cluster.podsOn(one).some(hasPeer));
    if (defect.ailment && !victim && earlier.length >= 2 && empty) blind.add(machine);
  };
  gantry.onOrder = (machine) => {
    if (!inScope(machine)) return;
    installed.add(machine);
    if (!defect.ailment) harmed.add(machine);
    defect.onOrder?.(cluster, machine);
  };
  cluster.ailment = (pod, machine) => {
    const ailment = isHit(machine) ? defect.ailment?.(pod) : undefined;
    if (ailment !== undefined && installed.has(machine)) harmed.add(machine);
    return ailment;
  };
  /** No rule can stop the nodes that go before a slow defect has shown on `rollout.maxFailures` of them. */
  let unwarned: number | undefined;
  const shownOn = new Set<Machine>();
  const each = (): void => {
    for (const machine of cluster.machines) {
      if (!isHit(machine) || machine.down || cluster.now - machine.bootedAt < (defect.afterMs ?? Infinity)) continue;
      if (defect.afterMs && installed.has(machine) && shownOn.add(machine).size >= MAX_FAILURES)
        unwarned ??= installed.size;
      defect.onTick?.(cluster, machine);
    }
  };

  if (cluster.random() < 0.2 && (await roll(world, version, each)).end === 'halted') {
    while (cluster.machines.some((one) => gantry.isUpdating(one))) {
      await world.tick();
      each();
    }
    version = '1.11.0';
    unwarned = undefined;
    [installed, harmed, blind, shownOn].forEach((set) => set.clear());
  }
  const result = await roll(world, version, each);
  const perArchitecture = [
    ...Map.groupBy(
      [...installed].filter((one) => !blind.has(one)),
      archOf,
    ).values(),
  ].map(({ length }) => length);
  const late = reach === 'partial' && (unwarned ?? 0) > MAX_FAILURES + slots;
  const [reached, bound] =
    reach === 'canary'
      ? [Math.max(...perArchitecture), 2]
      : [harmed.size, late ? Number(unwarned) : MAX_FAILURES + slots];
  const release = JSON.stringify(gantry.releaseOf(version));
  const problem =
    reached > bound || result.end !== 'halted'
      ? `it is ${result.end} on ${reached} nodes, of ${bound} allowed: ${release}`
      : undefined;
  return { ...result, defect: name, reach, blind: blind.size > 0, late, problem };
}
