/** The first question about a release: is the node as fit as it was? */
import { isHeld } from '../attempt/next.js';
import { iso, MINUTE } from '../lib/time.js';

import type { Loss } from '../model/fitness.js';
import { hasBeenReplaced, lossesOf, REJECTED_PODS } from './baseline.js';
import {
  doubtOf,
  isOnProbation,
  isSoonAfter,
  isSpot,
  outageOf,
  rebootsOnRequest,
  type Finding,
  type Inquiry,
  type Updated,
} from './findings.js';

/** One reboot may be a person's or the cloud's, and only restarts the soak. */
const REBOOTS_TO_BLAME = 2;

/** The bound keeps the fleet state small, and is far above what halts a release. */
const bounded = <T>(entries: (readonly [string, T])[]): Record<string, T> | undefined =>
  entries.length > 0 ? Object.fromEntries(entries.slice(0, 500)) : undefined;

/** Edits the release. A node that someone else has cordoned is in their hands, and so are its reboots. */
export function noteReboots({ snapshot, release, updated }: Inquiry): void {
  const entries = updated.flatMap((on) => {
    const { node, update } = on;
    if (
      rebootsOnRequest(on) ||
      !isOnProbation(snapshot, on) ||
      !update.bootId ||
      [update.bootId, ''].includes(node.bootId)
    )
      return [];
    const known = release.reboots?.[node.uid];
    if (known?.bootId === node.bootId) return [[node.uid, known] as const];
    const ours = node.cordonedBy !== 'other' && update.at > (release.excused?.at ?? '');
    return [
      [node.uid, { bootId: node.bootId, count: (known?.count ?? 0) + Number(ours), at: iso(snapshot.now) }] as const,
    ];
  });
  release.reboots = bounded(entries);
}

/** A node on a trusted release went down, or came back, at about the same time. */
function sharesOutage({ snapshot, trusted }: Inquiry, { node }: Updated): boolean {
  const nearMs = snapshot.policyFor(node).verify.timeout / 10;
  return trusted().some(
    ({ ready, readyChangedAt, cordonedBy, leaving, createdAt }) =>
      ready === node.ready &&
      !(cordonedBy ?? leaving) &&
      readyChangedAt - createdAt > 10 * nearMs &&
      Math.abs(readyChangedAt - node.readyChangedAt) < nearMs,
  );
}

/**
 * Edits the release. A lasting canary is at risk even while it reads as Ready, since it can die and be replaced between
 * two looks. Long after its update, a node that goes down and is deleted has been scaled in. A spot node can go at any time.
 */
export function noteNodesAtRisk(inquiry: Inquiry): void {
  const { snapshot, release, updated, inCanary } = inquiry;
  const entries = updated.flatMap((on) => {
    const { node, cohort, update } = on;
    if (rebootsOnRequest(on) || update.rebootedAt) return [];
    if (node.cordonedBy === 'other' || isSpot(node) || update.at <= (release.excused?.at ?? '')) return [];
    const soon = isSoonAfter(snapshot, on, node.ready ? snapshot.now : node.readyChangedAt);
    const exposed = node.ready ? inCanary(cohort) : !sharesOutage(inquiry, on);
    return soon && exposed ? [[node.name, cohort] as const] : [];
  });
  release.atRisk = bounded(entries);
}

/** The finding lasts for one soak after the node's return, so that its clock runs on while the node flaps. */
function outage(inquiry: Inquiry, on: Updated): Finding[] {
  const {
    snapshot: { now, policyFor },
    release,
  } = inquiry;
  const { node } = on;
  const { rollout, reboot, verify } = policyFor(node);
  const { soak } = rollout.canary;
  const steady = node.ready && (node.readyChangedAt < on.at + verify.timeout / 10 || now - node.readyChangedAt >= soak);
  if (steady || node.cordonedBy === 'other' || iso(node.readyChangedAt) <= (release.excused?.at ?? '')) return [];
  const finding = { on, subject: outageOf(node), text: 'it went down after its update' };
  if (sharesOutage(inquiry, on)) return [{ ...finding, weight: 'passing' }];
  const failsIfSince = (since: number): boolean =>
    node.ready
      ? node.readyChangedAt - since > reboot.nodeTimeout + soak
      : now - node.readyChangedAt > reboot.nodeTimeout;
  return [{ ...finding, weight: node.ready ? 'passing' : 'suspect', failsIfSince }];
}

function rebooted({ snapshot: { now, policyFor }, release }: Inquiry, on: Updated): Finding[] {
  const { count = 0, at = '' } = release.reboots?.[on.node.uid] ?? {};
  const finding = {
    on,
    subject: `reboots of ${on.node.name}`,
    text: 'it has rebooted by itself',
    weight: 'suspect',
  } as const;
  if (count >= REBOOTS_TO_BLAME)
    return [{ ...finding, text: 'it keeps rebooting by itself', failsIfSince: () => true }];
  return count > 0 && now - Date.parse(at) < policyFor(on.node).rollout.canary.soak ? [finding] : [];
}

function lost({ snapshot, release, trusted }: Inquiry, on: Updated): Finding[] {
  const { node, update } = on;
  const { now } = snapshot;
  const { timeout } = snapshot.policyFor(node).verify;
  const hasOtherCause = ({ taint, subject }: Loss): boolean => {
    if (taint === undefined) return false;
    const cameWithBoot = isHeld(node) || doubtOf(release, on, subject);
    const others = trusted();
    const alike = others.filter(({ taints }) => taints.includes(taint));
    return (node.taintedByHand && !cameWithBoot) || alike.length * 2 > others.length;
  };
  // A rejected pod can outlast its replacement, which a deploy or a scale-down removes.
  const isOver = ({ rejection, subject }: Loss): boolean =>
    rejection !== undefined &&
    now - Date.parse(rejection.at) > Math.max(timeout / 2, MINUTE) &&
    !doubtOf(release, on, subject);
  // Until its attempt ends, the node's own slot is held for it, and a hook may yet mend it.
  const weight = isHeld(node) ? 'passing' : 'suspect';
  const findings = lossesOf(snapshot, node, update)
    .filter((loss) => !hasOtherCause(loss) && !isOver(loss))
    .map(({ subject, text, rejection }): Finding => ({
      on,
      subject,
      text,
      rejection,
      weight,
      failsIfSince: (since) => !isHeld(node) && now - since >= timeout,
    }));

  // Other controllers than a ReplicaSet delete their rejected pod, so the clock runs on between one rejection and the next.
  const { rejection, since = '', text = '' } = doubtOf(release, on, REJECTED_PODS) ?? {};
  const between =
    rejection?.workload &&
    !rejection.workload.includes('/ReplicaSet/') &&
    !findings.some(({ subject }) => subject === REJECTED_PODS) &&
    !hasBeenReplaced(snapshot, rejection) &&
    now - Date.parse(since) < 2 * timeout;
  return between ? [...findings, { on, subject: REJECTED_PODS, text, weight, failsIfSince: () => false }] : findings;
}

export function fitnessFindings(inquiry: Inquiry): Finding[] {
  const { snapshot, release, updated, trusted } = inquiry;
  const began = ({ on, subject }: Finding): number => {
    const doubt = doubtOf(release, on, subject);
    return doubt ? Date.parse(doubt.since) : on.node.ready ? snapshot.now : on.node.readyChangedAt;
  };
  return updated
    .filter((on) => isOnProbation(snapshot, on))
    .flatMap((on) => [...rebooted(inquiry, on), ...outage(inquiry, on), ...(on.node.ready ? lost(inquiry, on) : [])])
    .filter((finding) => trusted().length > 0 || isSoonAfter(snapshot, finding.on, began(finding)));
}
