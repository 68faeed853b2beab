/** What an expedite would take out of each node's way, and what would stay in it. */

import type { Expedite } from '../model/directives.js';
import { plainObstacle, type Obstacle } from '../model/reasons.js';
import type { Snapshot } from '../model/snapshot.js';
import { distinct } from '../rules/permission.js';
import { compareVersions } from '../rules/versions.js';
import { plan, type ExplainedNode } from '../fleet/plan.js';
import { newestListed } from '../rules/members.js';

/** Stands for a release that no host has been offered yet. */
export const UNKNOWN_VERSION = 'VERSION';

export interface ExpediteForecast {
  name: string;
  /** What it would install first. */
  targetVersion: string | null;
  lifted: Obstacle[];
  obstacles: Obstacle[];
}

/** An expedite is for the newest release, so what keeps a node from that counts even while it is due for an older one. */
function allObstacles({ policyFor }: Snapshot, planned: ExplainedNode, fix: string | undefined): Obstacle[] {
  const pin = policyFor(planned.node).updates.version;
  const message = `updates.version pins ${pin}, so the node does not take ${fix}.\nNext: change the pin, and run helm upgrade`;
  const pinned: Obstacle[] = fix && ![fix, 'latest'].includes(pin) ? [{ reason: 'VersionLocked', message }] : [];
  // Only the worker asks the gate, so its last answer stands in.
  const { reason: shown, message: answer = '' } = planned.shadow?.status ?? {};
  const gate = shown === 'GateClosed' || shown === 'GateUnreachable' ? [{ reason: shown, message: answer }] : [];
  return distinct([...planned.obstacles(), ...gate, ...pinned, ...(fix ? planned.obstaclesTo(fix) : [])])
    .filter(({ reason }) => reason !== 'Checking')
    .map(plainObstacle);
}

/** `isOffered`: some host lists a release that one of the nodes lacks. */
export function forecastExpedite(
  cluster: Snapshot,
  wanted: Expedite,
  names: string[],
): { nodes: ExpediteForecast[]; isOffered: boolean } {
  const byName = (state: Snapshot['state']): Map<string, ExplainedNode> =>
    new Map(plan({ ...cluster, state }).nodes.map((planned) => [planned.node.name, planned]));
  const today = byName(cluster.state);
  const then = byName({ ...cluster.state, directives: [...cluster.state.directives, wanted] });
  const newest = newestListed([...today.values()]);
  const fixFor = ({ shadow, version = '' }: ExplainedNode): string | undefined => {
    const listed = newest.get(shadow?.status.host?.variant ?? '');
    return listed && compareVersions(listed, version) > 0 ? listed : undefined;
  };
  const chosen = names.flatMap((name) => then.get(name) ?? []);
  const isOffered = chosen.some((planned) => fixFor(planned) ?? planned.awaited ?? planned.goal);

  const nodes = chosen.map((planned): ExpediteForecast => {
    const { node, shadow, target, awaited } = planned;
    const fix = isOffered ? fixFor(planned) : UNKNOWN_VERSION;
    // The host has yet to be told to ignore its wave.
    const isWave = ({ reason }: Obstacle): boolean =>
      (reason === 'AwaitingWave' || reason === 'PinNotVisible') && shadow?.status.host?.ignoreWaves === false;
    const obstacles = allObstacles(cluster, planned, fix).filter((obstacle) => !isWave(obstacle));
    const before = allObstacles(cluster, today.get(node.name) ?? planned, fix);
    const lifted = before.filter((old) => !obstacles.some(({ reason }) => reason === old.reason));
    return { name: node.name, targetVersion: target ?? awaited ?? null, lifted, obstacles };
  });
  return { nodes, isOffered };
}
