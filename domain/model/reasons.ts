/** What Gantry says about a node. A decision reads it only as the same plan has computed it, never from the shadow. */
import { plainLines } from '../lib/text.js';

export interface Meaning {
  /** `Waiting` passes by itself or is what the operator asked for. The other two need a person. */
  phase: 'Waiting' | 'Blocked' | 'Failed';
  /** How many nodes that rest for this reason have a workflow, where a person can look and send a retry. */
  workflows: number;
  /**
   * Where the node stands in the rollout. `inLine`: its wait ends with the rollout's own progress. `aside`: its wait
   * does not, so its pool may prove a release without it.
   */
  place?: 'inLine' | 'aside';
  /** The rollout is not over while a node has this reason. */
  keepsRolloutOpen?: true;
  /** An attempt that ends this way counts against the release. `harm` also starts an automatic rollback. */
  blame?: 'failure' | 'harm';
  /** A setback for this reason holds up the update, and not a reboot without it. */
  ofVersion?: true;
  /** How a node has failed, if that stops the reboots that a person asked for. */
  stopsReboots?: string;
  lacksAgent?: true;
  /** It says more than that the node or its agent is silent. */
  outranksSilence?: true;
}

const waiting: Meaning = { phase: 'Waiting', workflows: 0 };
const inLine: Meaning = { ...waiting, place: 'inLine', keepsRolloutOpen: true };
const held: Meaning = { ...waiting, keepsRolloutOpen: true };
const aside: Meaning = { ...waiting, place: 'aside' };
const blocked: Meaning = { phase: 'Blocked', workflows: 100, place: 'aside' };
const failed: Meaning = { ...blocked, phase: 'Failed' };
/** The whole fleet is stopped, so one node can stand for all. */
const fleetBlocked: Meaning = { phase: 'Blocked', workflows: 1 };

/** docs/troubleshooting.md has an entry for each. */
export const REASONS = {
  Queued: inLine,
  Checking: inLine,
  OutsideWindow: held,
  Paused: held,
  Skipped: aside,
  NodeTooYoung: aside,
  NodeNotReady: aside,
  NodeLeaving: aside,
  DoNotDisturb: aside,
  OtherZoneBusy: inLine,
  LastInLoadBalancer: aside,
  NoRoom: inLine,
  HostsGantry: inLine,
  FleetUnhealthy: inLine,
  AwaitingCanary: inLine,
  AwaitingEvidence: inLine,
  AwaitingOperator: inLine,
  Baking: inLine,
  AwaitingPool: held,
  AwaitingApproval: waiting,
  GateClosed: inLine,
  GateUnreachable: inLine,
  VersionLocked: aside,
  AwaitingWave: waiting,
  ReleaseDenied: aside,
  ReleaseTooYoung: waiting,
  Interrupted: held,
  PinNotVisible: { ...blocked, workflows: 1 },
  SettingNotApplied: blocked,
  NoPool: { ...blocked, place: undefined },
  Cordoned: blocked,
  DrainBlocked: blocked,
  Aborted: blocked,
  HoldUnreadable: blocked,
  Halted: { ...fleetBlocked, workflows: 0 },
  ReleaseInDoubt: { ...blocked, outranksSilence: true },
  BrupopRunning: fleetBlocked,
  ConfigRefused: fleetBlocked,
  Stalled: { ...fleetBlocked, workflows: 100 },
  AgentMissing: { ...blocked, lacksAgent: true },
  AgentSilent: { ...blocked, lacksAgent: true },
  AgentTooOld: blocked,
  RebootStopped: { ...blocked, workflows: 0 },
  UpdateCheckFailed: { ...blocked, workflows: 1 },
  StageFailed: { ...failed, ofVersion: true },
  ActivateFailed: { ...failed, ofVersion: true },
  Armed: { ...failed, outranksSilence: true },
  RebootIgnored: failed,
  BootFallback: { ...failed, blame: 'failure', ofVersion: true, stopsReboots: 'came back on another version' },
  NodeLost: {
    ...failed,
    blame: 'harm',
    keepsRolloutOpen: true,
    outranksSilence: true,
    stopsReboots: 'did not come back from its reboot',
  },
  NodeUnfit: {
    ...failed,
    outranksSilence: true,
    stopsReboots: 'came back without a resource, with a new taint, or rejecting pods',
  },
  AgentLost: { ...failed, blame: 'failure', lacksAgent: true, stopsReboots: 'came back without its agent' },
  GateFailed: { ...failed, blame: 'harm', stopsReboots: 'came back, but rollout.gate stayed closed' },
  HookFailed: failed,
} satisfies Record<string, Meaning>;

export type Reason = keyof typeof REASONS;

const ACTIVE_PHASES = ['Staging', 'Draining', 'Activating', 'Rebooting', 'Verifying'] as const;
export const PHASES = ['UpToDate', 'Waiting', ...ACTIVE_PHASES, 'Blocked', 'Failed'] as const;
export type Phase = (typeof PHASES)[number];

/** Why a node is not moving. The message says what, why and what to do next. */
export interface Obstacle {
  reason: Reason;
  message: string;
  /** It is a PodDisruptionBudget that has only just shut. */
  behindPdb?: true;
  /** When time alone may end it. */
  until?: number;
}

export interface NodeStatus {
  phase: Phase;
  reason?: Reason;
  message: string;
}

export const UP_TO_DATE: NodeStatus = { phase: 'UpToDate', message: '' };

export function restingStatus({ reason, message }: Obstacle): NodeStatus {
  return { phase: REASONS[reason].phase, reason, message };
}

/** A shadow may show a reason of another release, which then means nothing. */
export const meaningOf = (reason: string | null | undefined): Partial<Meaning> =>
  Object.hasOwn(REASONS, String(reason)) ? REASONS[reason as Reason] : {};

export const needsPerson = (reason: Reason | undefined): boolean =>
  (meaningOf(reason).phase ?? 'Waiting') !== 'Waiting';

/** Gantry itself has stopped many nodes, and tells of that once. No retry of a node lifts it. */
export const isSharedStop = (reason: Reason | undefined): boolean =>
  needsPerson(reason) && meaningOf(reason).workflows === 0;

export const isActive = (phase: Phase | undefined): boolean => ACTIVE_PHASES.some((active) => active === phase);

/** An attempt that goes well needs no signals: its workflow shows its own steps. */
export const runsByItself = ({ phase, reason }: { phase?: string; reason?: string }): boolean =>
  isActive(phase as Phase) && phase !== 'Staging' && reason === undefined;

/** Safe to print: a message may quote pods and hosts. */
export const plainObstacle = ({ reason, message }: Obstacle): Obstacle => ({ reason, message: plainLines(message) });
