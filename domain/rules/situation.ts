/** What the rules in permission.ts read. */
import { tallyOf } from '../attempt/past.js';
import type { Policy } from '../config/policies.js';
import type { Forecast } from '../drain/forecast.js';
import type { NodeView } from '../model/cluster.js';
import type { Obstacle } from '../model/reasons.js';
import type { Shadow, Tally } from '../model/shadow.js';
import type { Gates, Snapshot } from '../model/snapshot.js';
import type { HostFacts } from '../protocol/index.js';
import type { Schedule } from './schedule.js';
import type { Inputs } from './inputs.js';
import type { Choice } from './versions.js';

/** How many nodes of one cohort may be out at once for a release that has not passed, and why no more. */
export interface ReleaseLimit {
  slots: number;
  obstacle: Obstacle;
}

/** A node that is out, or about to be. */
export interface Occupant {
  node: NodeView;
  release?: string;
  cohort: string;
  /** The pool that it went out in, and the one that its labels have put it in since. */
  pools: Policy[];
  hostsTemporal: boolean;
}

/** The rest of the fleet. What takes a pass over it is a function, which computes its answer once. */
export interface Fleet {
  gate: Gates;
  /** `soakMs` is an expedite's shorter soak. */
  limitFor: (release: string, cohort: string, soakMs?: number) => ReleaseLimit | undefined;
  size: () => number;

  sizeOf: (pool: Policy) => number;
  /** It grows as nodes are admitted. Temporal's node is the first, if it is among them. */
  out: () => Occupant[];
  /** The nodes that count for the pool's `rollout.maxUnhealthy`, and those of them that are down, hold no slot, and are not leaving. */
  health: (pool: Policy) => { size: number; down: number };
  owedHooks: (pool: Policy) => Obstacle | undefined;
  /** Every node of the cluster, and those that have only just been put back into the load balancers. */
  nodes: () => NodeView[];
  returning: () => NodeView[];
  brupop: () => Obstacle | undefined;
  closedWindow: (schedule: Schedule, node: NodeView) => Obstacle | undefined;
  forecast: (node: NodeView) => Forecast;
  /** Whether a node that comes before Temporal's could start. */
  othersAreDue: (temporalsNode: NodeView) => boolean;
  /** Whether a node with a clear drain only waits for its download, or a moment for a PDB. */
  othersAreNearlyReady: () => boolean;
  othersAreYetToSee: (release: string) => boolean;
}

export interface Situation extends Inputs {
  snapshot: Snapshot;
  fleet: Fleet;
  hostsTemporal: boolean;
  /** Its pool and architecture, which share a canary. */
  cohort: string;
  node: NodeView;
  shadow?: Shadow;
  /** Absent unless the agent has checked for updates in this boot. */
  host?: HostFacts;
  choice: Choice;
  /** Where the node is going: by its attempt if it has one, or else by its choice. With `request`, it only reboots. */
  update?: { variant: string; from: string; to: string; rollback: boolean; request?: string };
}

export const tallyIn = ({ node, shadow, update }: Situation): Tally => tallyOf(node, shadow, update ?? { to: '' });
