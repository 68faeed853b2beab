/** Filters and scores nodes with the weights of kube-scheduler's default profile. */
import type { SimulatedCluster } from './cluster.js';
import { hasEnded, isActive, type Machine, type Pod, type Resources } from './model.js';

const RESOURCES = ['milliCpu', 'memoryMi', 'pods', 'gpus'] as const;
const WEIGHTS = { untainted: 3, spread: 2, empty: 1 };
/** Stands for the plugins that are left out, such as image locality. */
const NOISE = 0.15;

function shareUsedWith(pod: Pod, { pods, reported }: Machine, resource: keyof Resources): number {
  let used = pod.app.requests[resource];
  if (used === 0) return 0;
  for (const other of pods) if (!hasEnded(other)) used += other.app.requests[resource];
  return used / reported.allocatable[resource];
}

const placeOf = (machine: Machine, tiedTo: 'zone' | 'node'): string =>
  tiedTo === 'zone' ? machine.zone : machine.name;

function fits(pod: Pod, machine: Machine): boolean {
  const { volumes } = pod.app;
  const place = volumes?.places.get(pod.name);
  return (
    !machine.cordoned &&
    machine.reported.taints.length === 0 &&
    machine.gantryTaints.every(({ effect }) => effect === 'PreferNoSchedule') &&
    (!volumes || !place || place === placeOf(machine, volumes.tiedTo)) &&
    RESOURCES.every((resource) => shareUsedWith(pod, machine, resource) <= 1)
  );
}

function bestOf(cluster: SimulatedCluster, pod: Pod, machines: Machine[]): Machine | undefined {
  const peers = [...pod.owner.pods].filter((peer) => isActive(peer) && !peer.detached);
  // The default constraints have a `maxSkew` of 3 over nodes and 5 over zones.
  const crowding = machines.map(
    (machine) =>
      peers.filter((peer) => peer.machine === machine).length * Math.log(machines.length + 2) +
      peers.filter((peer) => peer.machine?.zone === machine.zone).length * Math.log(5) +
      6,
  );
  const [least, most] = [Math.min(...crowding), Math.max(...crowding)];
  const mostTaints = Math.max(1, ...machines.map(({ gantryTaints }) => gantryTaints.length));
  const scores = machines.map(
    (machine, index) =>
      WEIGHTS.untainted * (1 - machine.gantryTaints.length / mostTaints) +
      WEIGHTS.spread * ((most + least - Number(crowding[index])) / most) +
      WEIGHTS.empty * (1 - (shareUsedWith(pod, machine, 'milliCpu') + shareUsedWith(pod, machine, 'memoryMi')) / 2) +
      NOISE * cluster.dice.random(),
  );
  return machines[scores.indexOf(Math.max(...scores))];
}

export function schedulePods(cluster: SimulatedCluster): void {
  for (const pod of cluster.pods) {
    if (pod.machine) continue;
    const fitting = cluster.machines.filter((machine) => fits(pod, machine));
    const best = bestOf(cluster, pod, fitting);
    const { volumes } = pod.app;
    if (best) {
      cluster.bind(pod, best);
      volumes?.places.set(pod.name, placeOf(best, volumes.tiedTo));
    } else if (!pod.unschedulable) {
      cluster.change(pod, { unschedulable: true });
      cluster.trace?.(`${pod.name} fits no node`);
    }
  }
}
