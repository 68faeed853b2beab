/** When a cron trigger's run ends, and when the rollout does. These functions edit a draft of the state. */
import { tallyOf } from '../attempt/past.js';
import { DAY, iso } from '../lib/time.js';
import { shortUid, type FleetState } from '../model/fleet-state.js';
import { isActive, meaningOf } from '../model/reasons.js';
import type { Tally } from '../model/shadow.js';
import type { Fleet } from '../rules/situation.js';
import { goalOf, targetOf, type AssessedMember, type Standing } from '../rules/members.js';

/** How long a run waits while every node has some other obstacle. Any longer, and its next reboot would surprise. */
const PATIENCE_MS = DAY;

const lastSetback = (member: AssessedMember): Tally['setback'] =>
  tallyOf(member.node, member.shadow, goalOf(member) ?? { to: '' }).setback;

const isUnderWay = ({ status }: Standing): boolean =>
  isActive(status.phase) || meaningOf(status.reason).place === 'inLine';

/** It has yet to have its try, or only pods that will let go by themselves have spoilt that. */
function isOwedTry({ member, status: { reason } }: Standing, fleet: Fleet, runFrom: string): boolean {
  const setback = lastSetback(member);
  const { obstruction } = fleet.forecast(member.node);
  const mayPass = obstruction?.mayPass(Date.parse(runFrom)) ?? true;
  if (setback && setback.at >= runFrom) return Boolean(setback.untilClear && mayPass);
  if (setback && !setback.retryAt) return false;
  if (reason === 'DrainBlocked' && obstruction) return obstruction.getsTry || mayPass;
  return reason !== 'Skipped' && reason !== 'NodeLeaving';
}

export function closeRun({ trigger }: FleetState, nodes: Standing[], fleet: Fleet, now: number): void {
  if (!trigger) return;
  const due = new Set(trigger.due);
  // A node whose facts are missing is not known to be done.
  const left = nodes.filter(({ member }) => due.has(shortUid(member.node.uid)) && (goalOf(member) ?? !member.host));
  const isFirstTry = ({ member }: Standing): boolean => (lastSetback(member)?.at ?? '') < trigger.handledUntil;
  const moving = left.length === 0 || left.some((one) => isUnderWay(one) && isFirstTry(one));
  trigger.idleSince = moving ? undefined : (trigger.idleSince ?? iso(now));
  const patient = now - Date.parse(trigger.idleSince ?? iso(now)) < PATIENCE_MS;
  // A node that keeps no run open may still rejoin while others do.
  const lasts = left.some((one) => isUnderWay(one) || (patient && isOwedTry(one, fleet, trigger.handledUntil)));
  trigger.due = lasts ? left.map(({ member }) => shortUid(member.node.uid)) : [];
}

export function closeRollout(state: FleetState, nodes: Standing[]): void {
  const goesOn = ({ status }: Standing): unknown => isActive(status.phase) || meaningOf(status.reason).keepsRolloutOpen;
  const onlyReboots = ({ member }: Standing): boolean =>
    Boolean(goalOf(member)?.request) && !targetOf(member) && !member.choice.awaited;
  if (!nodes.some((one) => goesOn(one) && !onlyReboots(one))) state.rollout = undefined;
}
