/** Draws a case from a seed. Each dimension is drawn by itself, and then what could never show is put right. */
import { Dice } from './dice.js';
import {
  isPodSymptom,
  NODE_SYMPTOMS,
  POD_SYMPTOMS,
  TROUBLE_KINDS,
  type Case,
  type Defect,
  type Fleet,
  type NamedCase,
  type Symptom,
  type Trouble,
  type TroubleKind,
} from './vocabulary.js';

export type Kind = 'good' | 'bad';

/** They show when a pod is made or removed, so no container has run for the delay to count from. */
const OUTSIDE_A_RUN: Symptom[] = [
  'imagePullFails',
  'containerConfigFails',
  'sandboxFails',
  'rejected',
  'terminationSticks',
];
const REPLICAS = [1, 2, 3, 'many'] as const;
const AT_BOOT: Symptom[] = ['neverBoots', 'fallsBack', 'startupTaintStays'];
const BY_NATURE: TroubleKind[] = ['slowStarts', 'flakyApp', 'flakyStarts', 'leakyApp', 'evictedApp', 'failingJobs'];

/** Pods that crash or fail their probes are what most reports tell of. */
const drawSymptom = (dice: Dice): Symptom =>
  dice.odds(0.65) ? dice.pick([...POD_SYMPTOMS, 'crashes', 'crashes', 'unready']) : dice.pick(NODE_SYMPTOMS);

function drawDefect(dice: Dice, fixed: NamedCase['defect']): Defect {
  const delays = { none: 0, minutes: dice.whole(2, 30), hours: dice.whole(31, 120), underLoad: 'underLoad' } as const;
  const defect: Defect = {
    symptom: fixed?.symptom ?? drawSymptom(dice),
    delay: delays[dice.weighted({ none: 4, minutes: 2.5, hours: 2, underLoad: 1.5 })],
    delayFrom: dice.pick(['boot', 'containerStart']),
    apps: dice.weighted({ all: 3, some: 1.5, one: 3, stateful: 1, daemon: 1, jobs: 1, server: 0.5, dns: 0.5 }),
    replicas: dice.pick(REPLICAS),
    nodes: dice.weighted({ all: 6, type: 2, architecture: 1, zone: 1 }),
    often: dice.weighted({ always: 6, onAndOff: 2, shareOfStarts: 2 }),
    share: dice.whole(2, 6) / 10,
    periodMinutes: dice.whole(6, 40),
  };
  const { symptom, often } = defect;
  if (!isPodSymptom(symptom) || OUTSIDE_A_RUN.includes(symptom)) defect.delayFrom = 'boot';
  if (AT_BOOT.includes(symptom)) defect.delay = 0;
  if ([...AT_BOOT, 'dies'].includes(symptom) && often === 'onAndOff') defect.often = 'always';
  if (symptom === 'losesGpus') defect.nodes = 'all';
  if (symptom === 'failsItsClients') defect.apps = dice.pick(['server', 'dns']);
  // A Job has no probe, and its pods end by themselves within minutes.
  if (defect.apps === 'jobs') defect.delayFrom = 'boot';
  if (defect.apps === 'jobs' && ['unready', 'terminationSticks'].includes(symptom)) defect.apps = 'all';
  // Nothing starts or removes a DaemonSet's pod long after the boot.
  if (defect.apps === 'daemon' && OUTSIDE_A_RUN.includes(symptom)) defect.apps = 'some';
  return { ...defect, ...fixed };
}

function drawTrouble(dice: Dice, fixed: Partial<Trouble> = {}): Trouble {
  const what = fixed.what ?? dice.pick(TROUBLE_KINDS);
  const trouble: Trouble = {
    what,
    // Half begin in the first hour, when the fewest nodes run the release.
    at: dice.odds(0.5) ? dice.whole(-10, 60) : dice.whole(60, 270),
    minutes: dice.odds(0.6) ? dice.whole(3, 30) : dice.whole(30, 150),
    apps: dice.weighted({ all: 0, some: 1, one: 5, stateful: 1, daemon: 1, jobs: 0, server: 1, dns: 0 }),
    replicas: dice.pick(REPLICAS),
  };
  if (what === 'registryOutage') trouble.apps = dice.pick(['all', 'all', 'some']);
  if (what === 'failingJobs') trouble.apps = 'jobs';
  if (what.startsWith('dependency') && dice.odds(0.3)) trouble.apps = dice.pick(['some', 'dns']);
  if (BY_NATURE.includes(what) && dice.odds(0.7)) Object.assign(trouble, { at: -60, minutes: 'forGood' });
  if (['brokenDeploy', 'missingSecret'].includes(what) && dice.odds(0.15)) trouble.minutes = 'forGood';
  return { ...trouble, ...fixed };
}

function drawFleet(dice: Dice, troubles: Trouble[], defect: Defect | undefined): Fleet {
  const has = (...kinds: TroubleKind[]): boolean => troubles.some(({ what }) => kinds.includes(what));
  const nodes = dice.whole(4, 16);
  const needsZones = defect?.nodes === 'zone' || has('zoneOutage', 'zoneNetworkFault');
  return {
    nodes,
    slots: Math.min(dice.pick([1, 1, 1, 2, 2, 3]), nodes >> 1),
    zones: Math.min(Math.max(dice.pick([1, 2, 3, 3]), needsZones ? 2 : 1), nodes >> 1),
    types: Math.max(dice.whole(1, 3), defect?.nodes === 'type' ? 2 : 1),
    arm: dice.odds(0.25) || defect?.nodes === 'architecture',
    gpus: dice.odds(0.15) || defect?.symptom === 'losesGpus',
    spot: dice.odds(0.3) || has('spotReclaim'),
    autoscaled: dice.odds(0.4) || has('scaleIn', 'scaleOut'),
  };
}

export function drawCase(kind: Kind, seed: number, named?: NamedCase): Case {
  const dice = new Dice(seed, kind === 'good' ? 0 : 1);
  const defect = kind === 'bad' ? drawDefect(dice, named?.defect) : undefined;
  const length = Math.max(dice.whole(1, 3), named?.troubles?.length ?? 0);
  const troubles = Array.from({ length }, (_, index) => drawTrouble(dice, named?.troubles?.[index]));
  return { fleet: { ...drawFleet(dice, troubles, defect), ...named?.fleet }, troubles, defect };
}
