/** Hands out the free slots, and tells every other candidate why it waits. */
import { wasOrdered } from '../attempt/next.js';
import { filterInSlices, mapInSlices, type Sliced } from '../lib/slices.js';
import { MINUTE } from '../lib/time.js';
import type { NodeView, PdbView } from '../model/cluster.js';
import { releaseKey } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import { awaitedLimits } from '../rules/checkpoints.js';
import { queued, slotsFor } from '../rules/fleet-rules.js';
import { stagingLimit } from '../rules/limits.js';
import { firstObstacleAt } from '../rules/permission.js';
import type { Fleet } from '../rules/situation.js';
import { comparePriority, type Candidate } from './queue.js';

/** How many equals are compared for each slot. */
const LOOK_AHEAD = 24;

const againstStaging = firstObstacleAt('stage', 'fleet');
export const fleetObstacle = firstObstacleAt('grant', 'fleet');
const roomObstacle = firstObstacleAt('grant', 'room');

export interface Admission {
  admitted: Candidate[];
  /** Those that may download now. */
  staging: Set<Candidate>;
  waiting: Map<Candidate, Obstacle>;
}

/** The host downloads the version that it has chosen, so its lock must lead to the target before a download starts. */
function awaitedLock({ staged, host, update }: Candidate): Obstacle | undefined {
  if (staged || host?.chosen === update.to) return undefined;
  return {
    reason: 'Checking',
    message: `Waiting for the agent to set the host's version-lock, so that it chooses ${update.to}.`,
  };
}

/** A download that has run this long no longer keeps a slot free for its node. */
function isSlowToStage({ shadow }: Candidate, now: number): boolean {
  const command = shadow?.spec.command;
  return (
    command?.action === 'stage' &&
    shadow?.status.mayStage === command.version &&
    now - Date.parse(command.issuedAt) > MINUTE
  );
}

/** The front of the queue, as far as `pickNext` looks. Room only shrinks, so a candidate without it leaves `eligible` for good. */
function* frontWithRoom(eligible: Set<Candidate>): Sliced<Candidate[]> {
  const front: Candidate[] = [];
  let staged = 0;
  for (const candidate of eligible) {
    if (staged >= LOOK_AHEAD) break;
    yield;
    if (roomObstacle(candidate)) {
      eligible.delete(candidate);
      continue;
    }
    front.push(candidate);
    staged += Number(candidate.staged);
  }
  return front;
}

/** Among equals, prefers a node whose drain would not wait for a PDB that others are spending. */
function pickNext(eligible: Candidate[], spent: Map<PdbView, number>, now: number): Candidate | undefined {
  const first = eligible.find((candidate) => candidate.staged || !isSlowToStage(candidate, now));
  const equals = eligible.filter((candidate) => candidate.staged && first && comparePriority(first, candidate) === 0);
  const waitsFor = (pdb: PdbView, count: number): number => {
    const ahead = (spent.get(pdb) ?? 0) + Number(pdb.allowed === 0);
    return Math.min(ahead, Math.max(0, ahead + count - pdb.allowed));
  };
  const contention = ({ fleet, node }: Candidate): number =>
    [...fleet.forecast(node).spends].reduce((sum, [pdb, count]) => sum + waitsFor(pdb, count), 0);
  return equals.map((candidate) => ({ candidate, cost: contention(candidate) })).sort((a, b) => a.cost - b.cost)[0]
    ?.candidate;
}

/** `queue` is in order, and has no node with an obstacle of its own. Those admitted are added to `fleet.out`. */
export function* admit(queue: Candidate[], fleet: Fleet, now: number): Sliced<Admission> {
  const out = fleet.out();
  const open = yield* filterInSlices(queue, (candidate) => !fleetObstacle(candidate));
  const startable = yield* filterInSlices(open, (candidate) => !roomObstacle(candidate));

  // Those that could start go first in the download queue, so that a slot never waits behind another zone's nodes.
  const ahead = yield* filterInSlices(
    [...new Set([...startable, ...open, ...queue])],
    (candidate) => !candidate.update.request && !againstStaging(candidate) && !awaitedLock(candidate),
  );
  // A node's place is refilled once its reboot is ordered, so that the next download does not compete with its drain.
  const leaving = out.filter(({ node }) => !wasOrdered(node.attempt)).length;
  const slots = queue.reduce((most, candidate) => Math.max(most, slotsFor(candidate)), 0);
  const places = Math.max(0, stagingLimit(slots) - leaving);
  // A download cannot be called off, so one that was allowed stays so when the order changes.
  const isAllowed = ({ shadow, update }: Candidate, place: number): boolean =>
    place < places || shadow?.status.mayStage === update.to;
  const staging = new Set(ahead.filter((candidate, place) => !candidate.staged && isAllowed(candidate, place)));

  const spent = new Map<PdbView, number>();
  const spend = (node: NodeView): void =>
    fleet.forecast(node).spends.forEach((count, pdb) => spent.set(pdb, (spent.get(pdb) ?? 0) + count));
  const eligible = new Set(startable.filter((candidate) => candidate.staged || staging.has(candidate)));
  if (eligible.size > 0) out.forEach(({ node }) => spend(node));
  const admitted: Candidate[] = [];
  for (;;) {
    const next = pickNext(yield* frontWithRoom(eligible), spent, now);
    if (!next) break;
    admitted.push({ ...next, loads: awaitedLimits(next).length > 0 });
    out.push({
      node: next.node,
      checkpoints: next.checkpoints(),
      pools: [next.policy],
      release: next.update.request ? undefined : releaseKey(next.update.variant, next.update.to),
      hostsTemporal: next.hostsTemporal,
    });
    spend(next.node);
    eligible.delete(next);
  }

  const granted = new Set(admitted.map(({ node }) => node));
  const whyNot = (candidate: Candidate): Obstacle =>
    fleetObstacle(candidate) ?? roomObstacle(candidate) ?? awaitedLock(candidate) ?? queued(candidate);
  const left = queue.filter((candidate) => !granted.has(candidate.node));
  const waiting = yield* mapInSlices(left, (candidate) => [candidate, whyNot(candidate)] as const);
  return { admitted, staging, waiting: new Map(waiting) };
}
