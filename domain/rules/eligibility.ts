/** What one node needs, and the rules about the node itself. permission.ts puts them in order. */
import { wasLeftCordoned } from '../attempt/marks.js';
import { lastTally, hasRebootLeft, isAborted, recentInterruptions } from '../attempt/past.js';
import type { NodeView } from '../model/cluster.js';
import { SKIP_ANNOTATION } from '../model/names.js';
import { DEFAULT_CHECK_INTERVAL_MS, ignoresLock, type HostFacts } from '../protocol/index.js';
import { answer, currentFacts, isStaged, owedDisarm, hasOldAgent, type Shadow } from '../model/shadow.js';
import { isClear } from '../drain/forecast.js';
import { asked, type Abort } from '../model/directives.js';
import { haltOf, releaseKey, shortUid, splitReleaseKey, type FleetState, type Release } from '../model/fleet-state.js';
import { REASONS, meaningOf, type Obstacle } from '../model/reasons.js';
import { backoffMs } from '../lib/backoff.js';
import { lines, plural } from '../lib/text.js';
import { clock, DAY, SECOND } from '../lib/time.js';
import { tallyIn, type Situation } from './situation.js';
import type { Inputs } from './inputs.js';
import { whyStray } from './strays.js';
import { chooseVersion, compareVersions, isSpared, releaseObstacles, type Choice } from './versions.js';
import { afterHalt, awaitedApproval, awaitedPool } from './promotion.js';
import { borrowedFrom } from '../model/borrowed.js';
import { remedyForFailedCheck } from './failed-checks.js';

export interface Assessment {
  /** Absent unless the agent has checked for updates in this boot. */
  host?: HostFacts;
  choice: Choice;
  /** Shown instead of anything else, but no bar to finishing the update. */
  armed?: Obstacle;
}

const findAgent = (node: NodeView): string =>
  `Next: kubectl get pods -A -l app.kubernetes.io/component=agent --field-selector spec.nodeName=${node.name}`;

/** Why the node's facts are missing or out of date, if they are. */
export function agentObstacle({ policy, now }: Inputs, node: NodeView, shadow?: Shadow): Obstacle | undefined {
  const { reportedAt, host } = shadow?.status ?? {};
  if (!node.ready) {
    return { reason: 'NodeNotReady', message: `The node is not Ready.\nNext: kubectl describe node ${node.name}` };
  }
  if (!reportedAt)
    return { reason: 'AgentMissing', message: `No agent has reported from this node.\n${findAgent(node)}` };
  const kinds = currentFacts(node, shadow) ? [] : (['update', 'reboot'] as const);
  const lost = kinds.map((kind) => lastTally(node, shadow, kind).setback).find((one) => one?.reason === 'AgentLost');
  if (lost) return { reason: 'AgentLost', message: lines(lost.message, findAgent(node)) };
  // An agent does not report in the middle of a download.
  const busyMs = shadow?.status.result?.state === 'running' ? policy.updates.stageTimeout : 0;
  // Each process learns of a new interval at its own time, so the longer of the agent's and ours counts.
  const intervalMs = Math.max(policy.updates.checkInterval, host?.checkIntervalMs ?? DEFAULT_CHECK_INTERVAL_MS);
  if (now - Date.parse(reportedAt) > 3 * intervalMs + 30 * SECOND + busyMs) {
    return { reason: 'AgentSilent', message: `The agent last reported at ${clock(reportedAt)}.\n${findAgent(node)}` };
  }
  return undefined;
}

export function checkObstacle(node: NodeView, host: HostFacts | undefined): Obstacle | undefined {
  if (!host) return { reason: 'Checking', message: `Waiting for the agent to report this boot.\n${findAgent(node)}` };
  if (!host.check) return { reason: 'Checking', message: 'The host is checking for updates.' };
  if (host.check.ok) return undefined;
  const message = lines(
    `The host could not check for updates: ${host.check.error}`,
    `Next: ${remedyForFailedCheck(host.check.error)} Gantry keeps checking.`,
  );
  return { reason: 'UpdateCheckFailed', message };
}

function armedObstacle({ now }: Inputs, node: NodeView, shadow?: Shadow): Obstacle | undefined {
  const disarming = owedDisarm(shadow, node.bootId, now);
  const host = currentFacts(node, shadow);
  if (!node.ready || (!host?.armed && !disarming)) return undefined;
  const version = (host?.staged ?? disarming?.version) || 'an update';
  // The host's API cancels only an update that it knows of.
  const undo =
    host?.armed && !host.staged
      ? "signpost cancel-upgrade on the host. The host's API does not notice signpost, so this report then stays until the next download or reboot"
      : 'apiclient update cancel on the host';
  const message = lines(
    `The node is ${node.cordonedBy ? 'cordoned' : 'in service'} with ${version} ${host?.armed ? '' : 'possibly '}activated: any reboot installs it.`,
    disarming &&
      `It could not be deactivated (${answer(shadow)?.error ?? 'the agent did not answer'}); the agent keeps trying.`,
    `Next: finish the update with ${node.cordonedBy ? 'kubectl uncordon' : 'gantry retry'} ${node.name}, or run ${undo}.`,
  );
  return { reason: 'Armed', message };
}

/** A download would take the place of the owed disarm. An update that is staged may go on to a new activation. */
export function awaitedDisarm(situation: Situation): Obstacle | undefined {
  const { node, shadow, update, now } = situation;
  if (!update || !owedDisarm(shadow, node.bootId, now) || isStaged(node, shadow, update.to)) return undefined;
  return armedObstacle(situation, node, shadow);
}

export function assess(
  inputs: Inputs,
  node: NodeView,
  shadow?: Shadow,
  newestListed?: ReadonlySet<string>,
): Assessment {
  const host = currentFacts(node, shadow);
  const armed = armedObstacle(inputs, node, shadow);
  // After a failed check the host's lists are stale, and would name a target or "up to date" without grounds.
  if (!shadow || !host?.check?.ok) return { choice: {}, armed };
  return { host, choice: chooseVersion(inputs, host, borrowedFrom(node, shadow), newestListed), armed };
}

/** A reboot with no update does without the repository. */
export function unknownFacts(situation: Situation): Obstacle | undefined {
  const { node, shadow, update } = situation;
  const facts = currentFacts(node, shadow);
  return agentObstacle(situation, node, shadow) ?? (facts && update?.request ? undefined : checkObstacle(node, facts));
}

/** Every agent can update its node, so one that its DaemonSet is slow to replace holds up no update. */
export function oldAgent({ node, shadow, update }: Situation): Obstacle | undefined {
  if (!update?.request || !hasOldAgent(shadow)) return undefined;
  const message = lines(
    "The node's agent is from an earlier release of Gantry, so the reboot that was asked for waits until the agent is replaced.",
    `Next: have the DaemonSet gantry-agent replace its pod. If it has, ask the new agent to report with gantry retry ${node.name}`,
  );
  return { reason: 'AgentTooOld', message };
}

/** A node that is current needs no reason, unless it goes down. */
export function leaving(situation: Situation): Obstacle | undefined {
  const { node, update } = situation;
  if (!(node.leaving ?? (node.ready && wasLeftCordoned(node))) || !(update ?? unknownFacts(situation)))
    return undefined;
  const message = node.leaving
    ? `The node is leaving the cluster, so Gantry leaves it alone: ${node.leaving}.`
    : 'The node was leaving the cluster, and now stays. Gantry uncordons it once no reboot can be under way.';
  return { reason: 'NodeLeaving', message };
}

export const withoutVersion = ({ update, choice }: Situation): Obstacle | undefined =>
  update ? undefined : choice.obstacle;

/** A host in lockdown hides its settings and refuses changes to them, so it only takes what it chooses itself. */
export function lockdown({ host, update }: Situation): Obstacle | undefined {
  if (!host || !update || host.versionLock !== undefined || host.chosen === update.to) return undefined;
  const message = `The host chooses ${host.chosen ?? 'no update'} instead of ${update.to}, and its settings cannot be read or changed.\nNext: replace the node.`;
  return { reason: 'VersionLocked', message };
}

export const isSkipped = ({ annotations }: NodeView): boolean =>
  (annotations[SKIP_ANNOTATION] ?? 'false').toLowerCase() !== 'false';

export function skipped({ node, update }: Situation): Obstacle | undefined {
  if (!update || !isSkipped(node)) return undefined;
  return {
    reason: 'Skipped',
    message: `The node has an annotation that tells Gantry to skip it.\nNext: kubectl annotate node ${node.name} ${SKIP_ANNOTATION}-`,
  };
}

export function stray({ node, update, policy, fleetPolicy }: Situation): Obstacle | undefined {
  const why = update && policy.isImplied && whyStray(fleetPolicy, node.labels);
  if (!why) return undefined;
  const message = `No pool selects the node. ${why}\nNext: correct its labels. If such nodes belong in the default pool, add {name: default} to pools.`;
  return { reason: 'NoPool', message };
}

export const abortOf = (state: FleetState, { uid }: NodeView, version: string | undefined): Abort | undefined =>
  asked(state, 'abort').find(({ nodes }) => version !== undefined && nodes[shortUid(uid)]?.to === version);

export const describeAbort = ({ by, why }: Pick<Abort, 'by' | 'why'>, what: string): string =>
  `${by} aborted the ${what}${why ? `: ${why}` : '.'}`;

export function aborted({ state, node, update }: Situation): Obstacle | undefined {
  const abort = abortOf(state, node, update?.to);
  return (
    abort && {
      reason: 'Aborted',
      message: `${describeAbort(abort, 'update')}\nTo try again: gantry retry ${node.name}`,
    }
  );
}

export function foreignCordon({ node, update }: Situation): Obstacle | undefined {
  if (!update || !node.cordonedBy || node.claim?.marks) return undefined;
  return {
    reason: 'Cordoned',
    message: `Someone else cordoned the node, so Gantry leaves it alone.\nNext: kubectl uncordon ${node.name}`,
  };
}

export function lastSetback(situation: Situation): Obstacle | undefined {
  const { fleet, node, update, policy, now } = situation;
  const tally = update && tallyIn(situation);
  if (!tally?.setback) return undefined;
  const { reason, message, retryAt, untilClear } = tally.setback;
  const retry = `gantry retry ${node.name}`;
  const say = (next: string): Obstacle => ({ reason, message: lines(message, next) });
  if (REASONS[reason].phase === 'Failed' && !update?.request && !update?.rollback && halted(situation))
    return say(`${tally.version} is halted, so nothing is tried before gantry resume --allow ${tally.version}`);
  if (!hasRebootLeft(tally, policy))
    return say(`Gave up after ${plural(tally.reboots, 'reboot')}. To try once more: ${retry}`);
  if (!retryAt) return say(`To try again: ${retry}`);
  if (Date.parse(retryAt) <= now || (untilClear && isClear(fleet.forecast(node)))) return undefined;
  const sooner = untilClear ? ', or sooner if nothing blocks the drain any more' : '';
  return { ...say(`The next try is at ${clock(retryAt)}${sooner}. To try now: ${retry}`), until: Date.parse(retryAt) };
}

/** Whether only the update is backing off. After a failed drain, say, a reboot on request has to back off too. */
export function hasSetbackOfVersion(situation: Situation): boolean {
  const [tally, { reason = '' } = {}] = [tallyIn(situation), lastSetback(situation)];
  const isGivenUp = isAborted(tally) || !hasRebootLeft(tally, situation.policy);
  return reason !== '' && (isGivenUp || meaningOf(reason).ofVersion === true);
}

export function halted({ state, update }: Situation): Obstacle | undefined {
  const halt = update && haltOf(state, releaseKey(update.variant, update.to));
  if (!halt) return undefined;
  const message = `${update.to} was halted at ${clock(halt.at)}: ${halt.evidence}\n${afterHalt(update.to)}`;
  return { reason: 'Halted', message };
}

/** The choice of a version has asked this already, but a halt or a new config may have come since. */
export function unpromoted(situation: Situation): Obstacle | undefined {
  const { update } = situation;
  if (!update) return undefined;
  return awaitedPool(situation, update.variant, update.to) ?? awaitedApproval(situation, update.to);
}

export function sparedByRollback({ state, policy, host, update }: Situation): Obstacle | undefined {
  const release = host && !update ? state.releases[releaseKey(host.variant, host.version)] : undefined;
  if (!isSpared(release?.rollback, policy)) return undefined;
  const message = `${host?.version} is halted, and other pools are rolled back automatically. The pool ${policy.pool} is not, because it has rollout.onHalt: wait.\nNext: gantry rollback to take this pool back too, or gantry resume --allow ${host?.version} to carry on.`;
  return { reason: 'Halted', message };
}

/** The agent reports such a choice only after it has waited for the setting to take effect. */
export function settingNotApplied({ node, shadow, host, update }: Situation): Obstacle | undefined {
  if (!host || !update || !ignoresLock(host) || isStaged(node, shadow, update.to)) return undefined;
  const message = lines(
    `The host has saved the version-lock ${host.versionLock} but has not applied it: its updater still chooses ${host.chosen ?? 'no update'}. Gantry commits the setting again at every check.`,
    `Next: look for errors from thar-be-settings in the host's journal, and then run gantry retry ${node.name}. Draining and rebooting the node also applies the setting.`,
  );
  return { reason: 'SettingNotApplied', message };
}

/** A host renders a setting some seconds after it has reported it, and its agent checks three times meanwhile. */
const RENDER_MS = 20 * SECOND;

/** An expedite is for the newest release. A host that has yet to see it would first be rebooted into an older one. */
export function unseenFix(situation: Situation): Obstacle | undefined {
  const {
    expedited,
    host,
    update,
    policy: { updates },
    state,
    now,
  } = situation;
  if (!expedited || !host || !update || updates.version !== 'latest') return undefined;
  const rendering = !updates.ignoreWaves && now < expedited.since + Math.min(RENDER_MS, 3 * updates.checkInterval);
  const isUnseen = ([key, { firstSeenAt }]: [string, Release]): boolean => {
    const { variant, version } = splitReleaseKey(key);
    if (variant !== update.variant || compareVersions(version, update.to) <= 0 || host.available.includes(version))
      return false;
    const seenBy = Math.max(expedited.since, Date.parse(firstSeenAt)) + 1.5 * updates.checkInterval;
    return now < seenBy && releaseObstacles(situation, variant, version).length === 0;
  };
  if (host.ignoreWaves !== false && !rendering && !Object.entries(state.releases).some(isUnseen)) return undefined;
  return {
    reason: 'Checking',
    message: 'The node is expedited. Waiting for its host to look for newer releases, in any wave.',
  };
}

export function tooYoung({ node, update, policy: { rollout }, now }: Situation): Obstacle | undefined {
  const oldEnoughAt = node.createdAt + rollout.minNodeAge;
  if (!update || rollout.minNodeAge === 0 || oldEnoughAt <= now) return undefined;
  return {
    reason: 'NodeTooYoung',
    message: `The node reaches rollout.minNodeAge at ${clock(oldEnoughAt)}.`,
    until: oldEnoughAt,
  };
}

const FREE_INTERRUPTIONS = 2;

/** A drain may itself cause what interrupts it, and would then evict pods in a loop. */
export function keepsBeingInterrupted({ node, shadow, update, policy, now }: Situation): Obstacle | undefined {
  const tries = update ? recentInterruptions(node, shadow, update, now) : [];
  const { ended, outcome } = tries.at(-1) ?? {};
  if (!ended || tries.length <= FREE_INTERRUPTIONS) return undefined;
  const until = Date.parse(ended.at) + backoffMs(tries.length - FREE_INTERRUPTIONS, policy.rollout.retryBackoff, DAY);
  const message = `Its drain was interrupted ${tries.length} times within an hour, last by ${outcome?.reason}. The next try is at ${clock(until)} at the latest. To try now: gantry retry ${node.name}`;
  return now < until ? { reason: 'Interrupted', message, until } : undefined;
}

const blockedDrain =
  (getsTry: boolean) =>
  ({ fleet, node, update }: Situation): Obstacle | undefined => {
    const obstruction = update && fleet.forecast(node).obstruction;
    return obstruction?.getsTry === getsTry ? obstruction.obstacle : undefined;
  };

export const hopelessDrain = blockedDrain(false);
export const doubtfulDrain = blockedDrain(true);
