/** The BottlerocketShadow: a node's command, its host's facts and its status. Each field has one writer, though a retry clears a few. */
import type { Stored } from '../lib/store.js';
import type { Baseline, Target } from './attempt.js';
import type { NodeView } from './cluster.js';
import { AGENT_VERSION, type Command, type CommandResult, type HostFacts } from '../protocol/index.js';
import { ARCH_LABEL } from './names.js';
import type { Obstacle, Phase, Reason } from './reasons.js';
import { releaseKey } from './fleet-state.js';

/** A host setting that Gantry wants, with the value to put back afterwards. */
export interface Borrowed<T> {
  value: T;
  original: T;
}

export interface BorrowedSettings {
  versionLock?: Borrowed<string>;
  ignoreWaves?: Borrowed<boolean>;
}

export interface ShadowSpec {
  state?: string;
  version?: string;
  state_transition_timestamp?: string;
  command?: Command;
  settings?: BorrowedSettings;
}

/** What has been tried on this node for one version, or for one reboot request. domain/attempt/past.ts adds its attempts. */
export interface Tally {
  /** Or the id of the request. */
  version: string;
  reboots: number;
  /** Someone has asked for a retry since the last reboot. It is never stored. */
  retried?: boolean;
  setbacks: number;
  /** The boot in which the agent saw this very version written. The host's own status can name another. */
  stagedInBoot?: string;
  /** Without `retryAt`, only `retry` clears it. With `untilClear`, so does a forecast that finds no blocker. */
  setback?: Obstacle & { at: string; retryAt?: string; untilClear?: boolean };
}

export interface TimelineEntry {
  at: string;
  phase: Phase;
  reason?: Reason;
}

export interface Condition {
  type: string;
  status: 'True' | 'False';
  reason: string;
  lastTransitionTime: string;
}

/** A node's arrival on a version, with its record from before the drain. */
export interface Update extends Baseline {
  version: string;
  from: string;
  at: string;
  bootId?: string;
  /** It has been rebooted on request since, so its trouble no longer counts against the release. */
  rebootedAt?: string;
}

export type Refuser = 'webhook' | 'policy' | 'rbac';

export interface ShadowStatus {
  // Written by the apiserver.
  current_version?: string;
  host?: HostFacts;
  result?: CommandResult;
  reportedAt?: string;

  // Written for the node's workflow.
  tally?: Tally;
  rebootTally?: Tally;
  retriedAt?: string;

  // Written by releases before 0.3.0, which kept no attempts.
  lastAttempt?: { id: string; rebooted: boolean; reason?: Reason };
  lastUpdate?: Update;

  // Written by the planner.
  /** The version that the node may download now. */
  mayStage?: string;
  mayStageSince?: string;
  /** Since when only a PDB has held the node back, by being shut whenever the fleet looked. */
  budgetWaitSince?: string;
  /** Why the API server would refuse this node's evictions, when no PDB says so. */
  drainRefusal?: string;
  /** By pod UID, what would refuse it. */
  refusedBy?: Record<string, Refuser>;
  /** Since when the node has reported a blocked drain that Gantry will try all the same. */
  blockedSince?: string;
  /** Since when its pods would find no room. */
  noRoomSince?: string;
  pool?: string;
  current_state?: string;
  target_version?: string;
  crash_count?: number;
  state_transition_failure_timestamp?: string;
  phase?: Phase;
  reason?: Reason;
  message?: string;
  since?: string;
  timeline?: TimelineEntry[];
  conditions?: Condition[];
}

export interface Shadow extends Stored {
  nodeName: string;
  nodeUid: string;
  spec: ShadowSpec;
  status: ShadowStatus;
}

/** A shadow outlives its node for a moment, and must not speak for a successor of the same name. */
export const shadowOf = (node: NodeView, shadow: Shadow | undefined): Shadow | undefined =>
  shadow?.nodeUid === node.uid ? shadow : undefined;

/** The agent's facts, unless they describe an earlier boot. */
export function currentFacts(node: NodeView, shadow: Shadow | undefined): HostFacts | undefined {
  return shadow?.status.host?.bootId === node.bootId ? shadow.status.host : undefined;
}

export const hasOldAgent = (shadow: Shadow | undefined): boolean =>
  shadow?.status.host !== undefined && (shadow.status.host.agentVersion ?? 0) < AGENT_VERSION;

export function runningVersion(node: NodeView, shadow: Shadow | undefined): string | undefined {
  return currentFacts(node, shadow)?.version ?? node.osVersion ?? shadow?.status.host?.version;
}

const KUBERNETES_ARCH: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64' };

export function archOf(node: NodeView, shadow: Shadow | undefined): string {
  const arch = node.labels[ARCH_LABEL] ?? shadow?.status.host?.arch ?? 'amd64';
  return Object.hasOwn(KUBERNETES_ARCH, arch) ? String(KUBERNETES_ARCH[arch]) : arch;
}

/** A reboot request has a tally of its own, so that it erases no abort or setback of an update. */
export const tallyField = ({ request }: Target): 'tally' | 'rebootTally' => (request ? 'rebootTally' : 'tally');

export function storedTally(shadow: Shadow | undefined, target: Target): Tally {
  const [tally, version] = [shadow?.status[tallyField(target)], target.request ?? target.to];
  return tally?.version === version ? tally : { version, reboots: 0, setbacks: 0 };
}

export function isStaged(node: NodeView, shadow: Shadow | undefined, version: string): boolean {
  return (
    storedTally(shadow, { to: version }).stagedInBoot === node.bootId && currentFacts(node, shadow)?.staged === version
  );
}

/** The agent's answer to the shadow's current command. */
export function answer(shadow: Shadow | undefined): CommandResult | undefined {
  const result = shadow?.status.result;
  return result?.id === shadow?.spec.command?.id ? result : undefined;
}

/** The command that the agent should carry out now. A failed disarm stays due, since the host is not safe yet. */
export function dueCommand(shadow: Shadow | undefined, now: number): Command | undefined {
  const command = shadow?.spec.command;
  if (!command || Date.parse(command.expiresAt) <= now) return undefined;
  const state = answer(shadow)?.state ?? 'running';
  return state === 'running' || (command.action === 'disarm' && state !== 'done') ? command : undefined;
}

/** The disarm that the host has yet to confirm in this boot. Only a new activation may end it sooner. */
export function owedDisarm(shadow: Shadow | undefined, bootId: string | undefined, now: number): Command | undefined {
  const command = dueCommand(shadow, now);
  return command?.action === 'disarm' && command.bootId === bootId ? command : undefined;
}

/** The key of a version of the variant that the host runs. */
export const releaseOn = (shadow: Shadow | undefined, version = ''): string =>
  releaseKey(shadow?.status.host?.variant ?? '', version);
