/** Turns harmless trouble into faults. Nothing here may read a machine's version. */
import { MINUTE } from '../../domain/lib/time.js';
import { beginLeaving, mayBeScaledIn } from './churn.js';
import type { SimulatedCluster } from './cluster.js';
import type { Dice } from './dice.js';
import type { App, Fault, Machine, Pod } from './model.js';
import { describeVictims, pickVictims } from './victims.js';
import type { NodeSymptom, PodSymptom, Trouble, TroubleKind } from './vocabulary.js';

interface Setting {
  cluster: SimulatedCluster;
  dice: Dice;
  trouble: Trouble;
  victims: App[];
  until: number;
}

/** What a trouble does from its start to its end. */
type Effect = Pick<Fault, 'onPod' | 'onNode'> & { target?: string; onEnd?: () => void };

function onPods(
  setting: Setting,
  symptoms: [PodSymptom, ...PodSymptom[]],
  when: (pod: Pod) => boolean = () => true,
): Effect {
  const { cluster, dice, trouble, victims } = setting;
  const symptom = (trouble.symptom as PodSymptom | undefined) ?? dice.pick(symptoms);
  return {
    target: `${symptom}: ${describeVictims(victims, cluster.apps)}`,
    onPod: (pod) => (victims.includes(pod.app) && when(pod) ? symptom : undefined),
  };
}

/** Each container has its own length of life, around `meanMs`. */
const afterRunning =
  ({ cluster }: Setting, meanMs: number) =>
  ({ startAt, luck, restarts }: Pod): boolean =>
    cluster.now - startAt > meanMs * (0.4 + 1.2 * ((luck + restarts * 0.618) % 1));

function flapping({ cluster, dice }: Setting): () => boolean {
  const [periodMs, share] = [dice.whole(4, 20) * MINUTE, dice.between(0.2, 0.6)];
  return () => (cluster.now / periodMs) % 1 < share;
}

function unlucky({ dice }: Setting): (pod: Pod) => boolean {
  const share = dice.between(0.15, 0.5);
  // Scrambled, so that these are not the pods that a defect hits.
  return ({ luck }) => (luck * 97) % 1 < share;
}

function brokenDeploy(setting: Setting): Effect {
  const { cluster, victims } = setting;
  const broken = new Map(victims.map((app) => [app, ++app.revision]));
  const isBroken = ({ app, revision }: Pod): boolean => revision >= (broken.get(app) ?? Infinity);
  const onEnd = (): void => {
    for (const app of victims) app.revision++;
    // A StatefulSet never replaces a broken pod by itself.
    for (const pod of cluster.pods) if (pod.app.kind === 'StatefulSet' && isBroken(pod)) cluster.deletePod(pod);
  };
  return { ...onPods(setting, ['crashes', 'crashes', 'unready', 'imagePullFails'], isBroken), onEnd };
}

function hardwareFault(setting: Setting): Effect {
  const { cluster, dice, trouble } = setting;
  const faulty = dice.pick(cluster.machines);
  const symptom =
    (trouble.symptom as NodeSymptom | undefined) ??
    dice.pick(['notReady', 'dies', 'panics', 'DiskPressure', 'MemoryPressure', 'KernelDeadlock']);
  const isOn = symptom === 'notReady' && dice.odds(0.5) ? flapping(setting) : () => true;
  return {
    target: `${symptom}: ${faulty?.name}`,
    onNode: (machine) => (machine === faulty && isOn() ? symptom : undefined),
  };
}

function removeSome({ cluster, dice }: Setting, mayGo: (machine: Machine) => boolean, replaced: boolean): Effect {
  const names = [];
  for (let count = dice.whole(1, Math.ceil(cluster.machines.length / 5)); count > 0; count--) {
    const machine = dice.pick(cluster.machines.filter((one) => !one.leavesAt && mayGo(one)));
    if (!machine) break;
    beginLeaving(cluster, machine, replaced);
    names.push(machine.name);
  }
  return { target: names.join(', ') };
}

const EFFECTS: Record<TroubleKind, (setting: Setting) => Effect> = {
  registryOutage: (setting) => onPods(setting, ['imagePullFails']),
  missingSecret: (setting) => onPods(setting, ['containerConfigFails']),
  brokenDeploy,
  dependencyDown(setting) {
    // Some apps need their dependency only to start, so those that run already stay well.
    const since = setting.dice.odds(0.4) ? setting.cluster.now : -Infinity;
    return onPods(setting, ['crashes', 'unready'], ({ startAt }) => startAt > since);
  },
  dependencyFlaps: (setting) => onPods(setting, ['crashes', 'unready'], flapping(setting)),
  slowStarts(setting) {
    const hasWarmedUp = afterRunning(setting, setting.dice.whole(3, 12) * MINUTE);
    return onPods(setting, ['unready'], (pod) => !hasWarmedUp(pod));
  },
  flakyApp: (setting) => onPods(setting, ['crashes'], afterRunning(setting, setting.dice.whole(2, 40) * MINUTE)),
  flakyStarts(setting) {
    const [isUnlucky, crashes] = [unlucky(setting), setting.dice.whole(1, 5)];
    const since = setting.cluster.now;
    return onPods(setting, ['crashes'], (pod) => pod.createdAt >= since && pod.restarts < crashes && isUnlucky(pod));
  },
  leakyApp: (setting) => onPods(setting, ['oomKilled'], afterRunning(setting, setting.dice.whole(20, 150) * MINUTE)),
  evictedApp: (setting) => onPods(setting, ['evicted'], afterRunning(setting, setting.dice.whole(30, 150) * MINUTE)),
  stuckTerminations: (setting) => onPods(setting, ['terminationSticks']),
  failingJobs: (setting) =>
    onPods(setting, ['crashes', 'oomKilled'], setting.dice.odds(0.4) ? undefined : unlucky(setting)),
  zoneOutage({ cluster, dice }) {
    const zone = dice.pick(cluster.machines)?.zone;
    return { target: zone, onNode: (machine) => (machine.zone === zone ? 'notReady' : undefined) };
  },
  zoneNetworkFault(setting) {
    const zone = setting.dice.pick(setting.cluster.machines)?.zone;
    const victims = setting.cluster.apps.filter(({ kind }) => kind !== 'DaemonSet');
    const effect = onPods(
      { ...setting, victims },
      ['unready', 'crashes', 'sandboxFails'],
      (pod) => pod.machine?.zone === zone,
    );
    return { ...effect, target: `${effect.target?.split(':')[0]}: ${zone}` };
  },
  hardwareFault,
  spotReclaim: (setting) => removeSome(setting, ({ spot }) => spot, true),
  scaleIn: (setting) => removeSome(setting, (machine) => mayBeScaledIn(setting.cluster, machine), false),
  scaleOut({ cluster, dice }) {
    const models = cluster.machines.filter((_, index) => index === 0 || dice.odds(0.15));
    for (const app of cluster.apps) if (app.name === 'web') app.replicas += 4 * models.length;
    return { target: models.map((model) => cluster.addMachine(model).name).join(', ') };
  },
  gantryOutage({ cluster, until }) {
    cluster.gantryDownUntil = Math.max(cluster.gantryDownUntil, until);
    return {};
  },
};

/** `onStart` is told whom it hits, in words. */
export function addTrouble(
  cluster: SimulatedCluster,
  dice: Dice,
  trouble: Trouble,
  publishedAt: number,
  onStart: (target: string) => void,
): void {
  const from = publishedAt + trouble.at * MINUTE;
  const until = trouble.minutes === 'forGood' ? Infinity : from + trouble.minutes * MINUTE;
  const victims = pickVictims(dice, cluster.apps, trouble);
  let effect: Effect | undefined;
  const fault: Fault = {
    onPod: undefined,
    onNode: undefined,
    onTick() {
      if (!effect && cluster.now >= from) {
        effect = EFFECTS[trouble.what]({ cluster, dice, trouble, victims, until });
        Object.assign(fault, { onPod: effect.onPod, onNode: effect.onNode });
        onStart(effect.target ?? '');
        cluster.trace?.(`TROUBLE ${trouble.what} begins ${effect.target ?? ''}`);
      } else if (cluster.now >= until) {
        Object.assign(fault, { onPod: undefined, onNode: undefined, onTick: undefined });
        effect?.onEnd?.();
        cluster.trace?.(`TROUBLE ${trouble.what} ends`);
      }
    },
  };
  cluster.faults.push(fault);
}
