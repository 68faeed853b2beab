/** What the two questions about a release share. docs/releases.md tells the rules in words. */
import { wasOrdered } from '../attempt/next.js';
import { DAY } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import type { Doubt, Rejection, Release } from '../model/fleet-state.js';
import type { Update } from '../model/shadow.js';
import type { Snapshot } from '../model/snapshot.js';
import type { Member } from '../rules/members.js';

/** A node that Gantry has taken to the release, and that is not leaving. */
export interface Updated {
  node: NodeView;
  arch: string;
  cohort: string;
  update: Update;
  /** When it came back. */
  at: number;
}

export interface Inquiry {
  snapshot: Snapshot;
  members: Member[];
  variant: string;
  version: string;
  release: Release;
  updated: Updated[];
  /** The nodes that run another release, and a trusted one. */
  trusted: () => NodeView[];
  inCanary: (cohort: string) => boolean;
}

/** Something is amiss on an updated node. */
export interface Finding {
  on: Updated;
  /** A workload, or something that the node has lost. `gantry resume` excuses by it. */
  subject: string;
  text: string;
  /**
   * `passing` is ordinary after a reboot or a pod's start, and only keeps a canary from passing. `suspect` is on its way
   * to a failure. `blocking` blames nobody, and starts no further node.
   */
  weight: 'passing' | 'suspect' | 'blocking';
  /** Whether it is a failure by now, if it has been seen without a break since then. Absent if it needs no clock. */
  failsIfSince?: (since: number) => boolean;
  rejection?: Rejection;
}

export const doubtOf = ({ doubts }: Release, { node }: Updated, subject: string): Doubt | undefined =>
  doubts?.find((doubt) => doubt.node === node.name && doubt.subject === subject);

/** Trouble that begins later than a day after a node's soak has other causes. */
export const isOnProbation = ({ now, policyFor }: Snapshot, on: Updated, since = on.at): boolean =>
  now - since < policyFor(on.node).rollout.canary.soak + DAY;

/** Until then, trouble on a node is put down to its update even with no other node to compare. */
export const isSoonAfter = ({ policyFor }: Snapshot, { node, at }: Updated, time: number): boolean =>
  time - at < policyFor(node).rollout.canary.soak + policyFor(node).verify.timeout;

export const rebootsOnRequest = ({ node: { attempt } }: Updated): boolean =>
  attempt?.goal.request !== undefined && wasOrdered(attempt);

/**
 * What a reboot on request was for may be the cause of what follows. So trouble after it can keep a release in doubt, and
 * never counts against it. During the reboot, the doubts from before it stand.
 */
export function withoutBlameForRequests({ release, updated }: Inquiry, findings: Finding[]): Finding[] {
  const never = (): boolean => false;
  const standing = updated
    .filter(rebootsOnRequest)
    .flatMap((on) =>
      (release.doubts ?? [])
        .filter(({ node }) => node === on.node.name)
        .map(({ subject, text }): Finding => ({ on, subject, text, weight: 'suspect', failsIfSince: never })),
    );
  const seen = findings
    .filter(({ on }) => !rebootsOnRequest(on))
    .map((one) => (one.on.update.rebootedAt && one.failsIfSince ? { ...one, failsIfSince: never } : one));
  return [...standing, ...seen];
}

/** It names the node, so that excusing it excuses no other. */
export const outageOf = ({ name }: NodeView): string => `outage of ${name}`;

export const isSpot = ({ labels }: NodeView): boolean =>
  [labels['karpenter.sh/capacity-type'], labels['eks.amazonaws.com/capacityType']].some((type) =>
    /^spot$/i.test(type ?? ''),
  );
