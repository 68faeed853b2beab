/** A case as plain data: a fleet, the harmless trouble that meets it, and the release's defect if it has one. */

export interface Fleet {
  nodes: number;
  /** `rollout.maxConcurrent`. */
  slots: number;
  zones: number;
  /** How many amd64 instance types without a GPU. */
  types: number;
  arm: boolean;
  gpus: boolean;
  spot: boolean;
  autoscaled: boolean;
}

export const POD_SYMPTOMS = [
  'crashes',
  'oomKilled',
  'unready',
  'imagePullFails',
  'containerConfigFails',
  /** It stays in ContainerCreating, as without a network or a volume. */
  'sandboxFails',
  'rejected',
  'evicted',
  'terminationSticks',
  /** It stays Ready, and its clients sicken wherever they run. */
  'failsItsClients',
] as const;

export const NODE_SYMPTOMS = [
  'notReady',
  'panics',
  'dies',
  'neverBoots',
  'fallsBack',
  'DiskPressure',
  'MemoryPressure',
  'PIDPressure',
  'NetworkUnavailable',
  /** A condition of the node problem detector. It brings no taint. */
  'KernelDeadlock',
  'startupTaintStays',
  'losesGpus',
  'losesMemory',
  'losesPodSlots',
] as const;

export type PodSymptom = (typeof POD_SYMPTOMS)[number];
export type NodeSymptom = (typeof NODE_SYMPTOMS)[number];
export type Symptom = PodSymptom | NodeSymptom;

export const isPodSymptom = (symptom: Symptom): symptom is PodSymptom => POD_SYMPTOMS.some((one) => one === symptom);

/** `some` is about a third of the apps. `server` is one that others depend on, and `dns` the one that most do. */
export type Apps = 'all' | 'some' | 'one' | 'stateful' | 'daemon' | 'jobs' | 'server' | 'dns';

export interface Defect {
  symptom: Symptom;
  /** Minutes. A node is under load once it has held three quarters of an average node's pods for two minutes. */
  delay: number | 'underLoad';
  /** A leak in a container counts from its start, and one in the host from the boot. */
  delayFrom: 'boot' | 'containerStart';
  /** Of no account for a node's symptom. */
  apps: Apps;
  /** The victim's, if `apps` is `one`, `stateful` or `server`. The app that comes closest is taken. */
  replicas: 1 | 2 | 3 | 'many';
  nodes: 'all' | 'type' | 'architecture' | 'zone';
  /** A start is a new pod's, or for a node's symptom a boot. */
  often: 'always' | 'onAndOff' | 'shareOfStarts';
  /** The share of the time, or of the starts. */
  share: number;
  /** The length of one round of on and off. */
  periodMinutes: number;
}

export const TROUBLE_KINDS = [
  'registryOutage',
  'missingSecret',
  'brokenDeploy',
  'dependencyDown',
  'dependencyFlaps',
  'slowStarts',
  'flakyApp',
  'flakyStarts',
  'leakyApp',
  'evictedApp',
  'stuckTerminations',
  'failingJobs',
  'zoneOutage',
  'zoneNetworkFault',
  'hardwareFault',
  'spotReclaim',
  'scaleIn',
  'scaleOut',
  'gantryOutage',
] as const;

export type TroubleKind = (typeof TROUBLE_KINDS)[number];

/** It never depends on a node's version. */
export interface Trouble {
  what: TroubleKind;
  /** Minutes after the release is published. Down to -60, it has begun before. */
  at: number;
  minutes: number | 'forGood';
  /** Of no account for trouble with nodes, or with Gantry. */
  apps: Apps;
  replicas: Defect['replicas'];
  /** How it shows, where there is more than one way. Default: drawn. */
  symptom?: Symptom;
}

export interface Case {
  fleet: Fleet;
  troubles: Trouble[];
  defect?: Defect;
}

/** A case from a public report. The seed draws whatever it leaves open. With a defect it is a bad release. */
export interface NamedCase {
  name: string;
  source: string;
  fleet?: Partial<Fleet>;
  defect?: Partial<Defect> & Pick<Defect, 'symptom'>;
  /** They take the place of the first drawn ones. */
  troubles?: (Partial<Trouble> & Pick<Trouble, 'what'>)[];
}
