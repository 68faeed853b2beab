/** What Gantry says about a node. A decision reads it only as the same plan has computed it, never from the shadow. */
import { plainLines } from '../lib/text.js';

interface Meaning {
  /** `Waiting` passes by itself or is what the operator asked for. The other two need a person. */
  phase: 'Waiting' | 'Blocked' | 'Failed';
  /** How many nodes that rest for this reason have a workflow, where a person can look and send a retry. */
  workflows: number;
  /** An attempt that ends this way says something about the release. A blocked drain or an ignored reboot does not. */
  blamesRelease?: true;
}

const waiting: Meaning = { phase: 'Waiting', workflows: 0 };
const blocked: Meaning = { phase: 'Blocked', workflows: 100 };
const failed: Meaning = { phase: 'Failed', workflows: 100 };
/** The cause is outside the node, so one node can stand for all that it stops. */
const blockedTogether: Meaning = { phase: 'Blocked', workflows: 1 };
/** Gantry itself has stopped many nodes, and tells of that once. No retry of a node lifts it. */
const stopped: Meaning = { phase: 'Blocked', workflows: 0 };
const failedByRelease: Meaning = { ...failed, blamesRelease: true };

/** docs/troubleshooting.md has an entry for each. */
export const REASONS = {
  Queued: waiting,
  Checking: waiting,
  OutsideWindow: waiting,
  Paused: waiting,
  Skipped: waiting,
  NodeTooYoung: waiting,
  NodeNotReady: waiting,
  NodeLeaving: waiting,
  DoNotDisturb: waiting,
  OtherZoneBusy: waiting,
  LastInLoadBalancer: waiting,
  HostsGantry: waiting,
  FleetUnhealthy: waiting,
  AwaitingCanary: waiting,
  AwaitingEvidence: waiting,
  AwaitingPool: waiting,
  AwaitingApproval: waiting,
  GateClosed: waiting,
  GateUnreachable: waiting,
  VersionLocked: waiting,
  AwaitingWave: waiting,
  ReleaseDenied: waiting,
  ReleaseTooYoung: waiting,
  Interrupted: waiting,
  PinNotVisible: blockedTogether,
  SettingNotApplied: blocked,
  Cordoned: blocked,
  DrainBlocked: blocked,
  Aborted: blocked,
  HoldUnreadable: blocked,
  Halted: stopped,
  ReleaseInDoubt: blocked,
  BrupopRunning: blockedTogether,
  ConfigRefused: blockedTogether,
  Stalled: blocked,
  AgentMissing: blocked,
  AgentSilent: blocked,
  AgentTooOld: blocked,
  RebootStopped: stopped,
  UpdateCheckFailed: blockedTogether,
  StageFailed: failed,
  ActivateFailed: failed,
  Armed: failed,
  RebootIgnored: failed,
  BootFallback: failedByRelease,
  NodeLost: failedByRelease,
  NodeUnfit: failed,
  AgentLost: failedByRelease,
  GateFailed: failedByRelease,
  HookFailed: failed,
};

export type Reason = keyof typeof REASONS;

const ACTIVE_PHASES = ['Staging', 'Draining', 'Activating', 'Rebooting', 'Verifying'] as const;
export const PHASES = ['UpToDate', 'Waiting', ...ACTIVE_PHASES, 'Blocked', 'Failed'] as const;
export type Phase = (typeof PHASES)[number];

/** Why a node is not moving. The message says what, why and what to do next. */
export interface Obstacle {
  reason: Reason;
  message: string;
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

export const needsPerson = (reason: Reason | undefined): boolean =>
  reason !== undefined && REASONS[reason].phase !== 'Waiting';

export const isSharedStop = (reason: Reason | undefined): boolean => reason !== undefined && REASONS[reason] === stopped;

export const blamesRelease = (reason: string | undefined): boolean =>
  Object.hasOwn(REASONS, String(reason)) && REASONS[reason as Reason].blamesRelease === true;

export const isActive = (phase: Phase | undefined): boolean => ACTIVE_PHASES.some((active) => active === phase);

/** An attempt that goes well needs no signals: its workflow shows its own steps. */
export const runsByItself = ({ phase, reason }: { phase?: string; reason?: string }): boolean =>
  isActive(phase as Phase) && phase !== 'Staging' && reason === undefined;

/** Safe to print: a message may quote pods and hosts. */
export const plainObstacle = ({ reason, message }: Obstacle): Obstacle => ({ reason, message: plainLines(message) });
