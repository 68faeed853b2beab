/** Turns a defect into a fault of the machines that run the release. */
import { MINUTE } from '../../domain/lib/time.js';
import type { SimulatedCluster } from './cluster.js';
import type { Dice } from './dice.js';
import { isMovable, NEW, type App, type Fault, type Machine } from './model.js';
import { describeVictims, pickVictims } from './victims.js';
import { isPodSymptom, type Defect } from './vocabulary.js';

const LOADED_AFTER_MS = 2 * MINUTE;
const PROPERTY = { type: 'type', architecture: 'arch', zone: 'zone' } as const;

/** Takes its kind of node from one where a victim runs, so that the victim can meet it. */
function pickKind(
  dice: Dice,
  { machines }: SimulatedCluster,
  { nodes }: Defect,
  victims: App[],
): [string, (machine: Machine) => boolean] {
  if (nodes === 'all') return ['', () => true];
  const hosts = machines.filter(({ pods }) => [...pods].some(({ app }) => victims.includes(app)));
  const value = (dice.pick(hosts) ?? dice.pick(machines))?.[PROPERTY[nodes]];
  const isOfKind = (machine: Machine): boolean => machine[PROPERTY[nodes]] === value;
  return [`${machines.filter(isOfKind).length} nodes ${value}`, isOfKind];
}

/** Returns whom it hits, in words. */
export function addDefect(cluster: SimulatedCluster, dice: Dice, defect: Defect, onHarm: () => void): string {
  const { symptom, delay, delayFrom, often, share, periodMinutes } = defect;
  const victims = isPodSymptom(symptom) ? pickVictims(dice, cluster.apps, defect) : [];
  // Without a probe, nothing could show that a pod is not Ready.
  if (symptom === 'unready' && !victims.some(({ probed }) => probed)) for (const app of victims) app.probed = true;
  const [kind, isOfKind] = pickKind(dice, cluster, defect, victims);
  const loadedSince = new Map<Machine, number>();
  const luckOfBoot = new Map<string, number>();

  const noteLoad = (): void => {
    const loads = cluster.machines.map(({ pods }) => [...pods].filter(isMovable).length);
    const average = loads.reduce((sum, load) => sum + load, 0) / loads.length;
    for (const [index, machine] of cluster.machines.entries())
      if (Number(loads[index]) < 0.75 * average) loadedSince.delete(machine);
      else if (!loadedSince.has(machine)) loadedSince.set(machine, cluster.now);
  };
  const isHit = (machine: Machine, startedAt: number, luck: number): boolean => {
    const onsetAt =
      delay === 'underLoad' ? (loadedSince.get(machine) ?? Infinity) + LOADED_AFTER_MS : startedAt + delay * MINUTE;
    if (delay !== 0 && cluster.now < onsetAt) return false;
    if (often === 'shareOfStarts') return luck < share;
    // Each round begins with its good part.
    return often === 'always' || ((cluster.now - machine.bootedAt) / (periodMinutes * MINUTE)) % 1 >= 1 - share;
  };
  const hasDefect = (machine: Machine): boolean => machine.version === NEW && isOfKind(machine);

  const fault: Fault = { onHarm, onTick: delay === 'underLoad' ? noteLoad : undefined };
  if (isPodSymptom(symptom))
    fault.onPod = (pod, machine) => {
      if (!hasDefect(machine) || !victims.includes(pod.app)) return undefined;
      return isHit(machine, delayFrom === 'boot' ? machine.bootedAt : pod.startAt, pod.luck) ? symptom : undefined;
    };
  else
    fault.onNode = (machine) => {
      if (!hasDefect(machine)) return undefined;
      const boot = `${machine.name} ${machine.bootedAt}`;
      if (!luckOfBoot.has(boot)) luckOfBoot.set(boot, dice.random());
      return isHit(machine, machine.bootedAt, Number(luckOfBoot.get(boot))) ? symptom : undefined;
    };
  // Behind the troubles, so that it gets no credit for harm that a trouble does anyway.
  cluster.faults.push(fault);
  return [describeVictims(victims, cluster.apps), kind].filter(Boolean).join('; ');
}
