/** The BottlerocketShadow: a node's command, its host's facts, its record of attempts and its status. Each field has one writer, though a retry clears a few. */
import { backoffMs } from '../lib/backoff.js';
import type { NodeView, Stored } from './cluster.js';
import type { Policy } from '../config/policies.js';
import { reasonOf, wasOrdered, type Hold, type Outcome } from './hold.js';
import type { Command, CommandResult, HostFacts } from '../protocol/index.js';
import { ARCH_LABEL } from './names.js';
import type { Obstacle, Phase, Reason } from './reasons.js';
import { DAY, iso } from '../lib/time.js';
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

/** What has been tried on this node for one version, or for one reboot request. */
export interface Tally {
  /** Or the id of the request. */
  version: string;
  reboots: number;
  /** Reboots that `retry` granted beyond `rollout.maxAttempts`. */
  extraReboots: number;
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
export interface Update extends Pick<Hold, 'version' | 'from' | 'workloads' | 'fitness'> {
  at: string;
  bootId?: string;
  /** It has been rebooted on request since, so its trouble no longer counts against the release. */
  rebootedAt?: string;
}

export const updateIn = ({
  version,
  from,
  returnedAt: at,
  returnedBootId: bootId,
  workloads,
  fitness,
}: Hold): Update | undefined => (at === undefined ? undefined : { version, from, at, bootId, workloads, fitness });

/** The shadow's `lastUpdate` once the attempt under `hold` has ended for `reason`. */
export function lastUpdateAfter({ status: { lastUpdate } }: Shadow, hold: Hold, reason?: Reason): Update | undefined {
  if (!hold.request) return (reason !== 'BootFallback' && reason !== 'Interrupted' && updateIn(hold)) || lastUpdate;
  const rebootedAt = reason === 'RebootIgnored' ? undefined : (hold.returnedAt ?? hold.orderedAt);
  return lastUpdate && rebootedAt ? { ...lastUpdate, rebootedAt, bootId: hold.returnedBootId } : lastUpdate;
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
  /** Tells the fleet that this grant is spent. */
  lastAttempt?: { id: string; rebooted: boolean; reason?: Reason };
  lastUpdate?: Update;
  retriedAt?: string;

  // Written for the fleet workflow.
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

export function runningVersion(node: NodeView, shadow: Shadow | undefined): string | undefined {
  return currentFacts(node, shadow)?.version ?? node.osVersion ?? shadow?.status.host?.version;
}

/** The update that took the node to the version that it runs, if Gantry made it. */
export function currentUpdate(node: NodeView, shadow: Shadow | undefined): Update | undefined {
  const update = (node.hold && !node.hold.request ? updateIn(node.hold) : undefined) ?? shadow?.status.lastUpdate;
  return update?.version === runningVersion(node, shadow) ? update : undefined;
}

const KUBERNETES_ARCH: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64' };

export function archOf(node: NodeView, shadow: Shadow | undefined): string {
  const arch = node.labels[ARCH_LABEL] ?? shadow?.status.host?.arch ?? 'amd64';
  return Object.hasOwn(KUBERNETES_ARCH, arch) ? String(KUBERNETES_ARCH[arch]) : arch;
}

/** What an attempt is for. A reboot request has a tally of its own, so that it erases no abort or setback of an update. */
export interface Goal {
  version: string;
  request?: string;
}

export const tallyField = ({ request }: Goal): 'tally' | 'rebootTally' => (request ? 'rebootTally' : 'tally');

export function tallyOf(shadow: Shadow | undefined, goal: Goal): Tally {
  const [tally, version] = [shadow?.status[tallyField(goal)], goal.request ?? goal.version];
  return tally?.version === version ? tally : { version, reboots: 0, extraReboots: 0, setbacks: 0 };
}

export const tallyFor = (shadow: Shadow | undefined, version: string): Tally => tallyOf(shadow, { version });

export function isStaged(node: NodeView, shadow: Shadow | undefined, version: string): boolean {
  return tallyFor(shadow, version).stagedInBoot === node.bootId && currentFacts(node, shadow)?.staged === version;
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

export const rebootsLeft = (tally: Tally, policy: Policy): number =>
  policy.rollout.maxAttempts + tally.extraReboots - tally.reboots;

/** Only a retry lets the node go on. */
export const isAborted = ({ setback }: Tally): boolean => setback !== undefined && setback.retryAt === undefined;

/** Records the end of an attempt. */
export function withOutcome(
  tally: Tally,
  outcome: Outcome,
  hold: Hold | undefined,
  policy: Policy,
  now: number,
): Tally {
  const rebooted = wasOrdered(hold);
  // An abort outlasts whatever else ends its attempt, and stepping aside erases no earlier setback.
  if (!rebooted && (isAborted(tally) || outcome.retry === 'now')) return tally;
  const counted = { ...tally, reboots: tally.reboots + Number(rebooted), setback: undefined };
  const reason = reasonOf(outcome);
  if (!reason || outcome.retry === 'now') return counted;
  const setbacks = tally.setbacks + 1;
  const delay = backoffMs(setbacks, policy.rollout.retryBackoff, DAY);
  const retryAt = outcome.retry === 'backoff' ? iso(now + delay) : undefined;
  const { message } = outcome;
  // A drain that looked clear and failed would look clear again at once, so it has to wait out its backoff.
  const untilClear = (hold?.lookedBlocked && (reason === 'DrainBlocked' || reason === 'DoNotDisturb')) || undefined;
  return { ...counted, setbacks, setback: { reason, message, at: iso(now), retryAt, untilClear } };
}

/** Ends the backoff, and grants one more reboot if none is left. */
export function withRetry(tally: Tally, policy: Policy, now: number): Tally {
  const extraReboots = tally.extraReboots + Math.max(0, 1 - rebootsLeft(tally, policy));
  return { ...tally, extraReboots, setback: tally.setback && { ...tally.setback, retryAt: iso(now) } };
}

/** The key of a version of the variant that the host runs. */
export const releaseOn = (shadow: Shadow | undefined, version = ''): string =>
  releaseKey(shadow?.status.host?.variant ?? '', version);
