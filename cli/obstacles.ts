/** Every obstacle of several nodes at once. */
import type { Policy } from '../domain/config/policies.js';
import { lines, shortList } from '../domain/lib/text.js';
import type { NodeView } from '../domain/model/cluster.js';
import { plainObstacle, type Obstacle } from '../domain/model/reasons.js';
import type { ExplainedNode, Plan } from '../domain/fleet/plan.js';
import { AROUND_PODS } from '../kube/cache.js';
import { indent, paint, sections } from './output.js';
import { loadAllowed, type Session } from './session.js';

const MAX_EXPLAINED = 30;

export interface ObstacleRow {
  name: string;
  obstacles: Obstacle[];
}

export const loadWorkloads = (session: Session): Promise<void> =>
  loadAllowed(session, ['pods', 'pdbs', ...AROUND_PODS]);

export const obstaclesOf = (planned: ExplainedNode | undefined): Obstacle[] =>
  planned?.obstacles().map(plainObstacle) ?? [];

export function obstacleRows({ nodes }: Plan<ExplainedNode>, chosen: NodeView[]): ObstacleRow[] {
  const plans = new Map(nodes.map((planned) => [planned.node.name, planned]));
  return chosen.map(({ name }) => ({ name, obstacles: obstaclesOf(plans.get(name)) }));
}

export const reasonsOf = (obstacles: Obstacle[]): string =>
  [...new Set(obstacles.map(({ reason }) => reason))].join(', ');

/** Each message once, under the nodes that it is about. */
export function obstacleText(rows: ObstacleRow[]): string {
  const each = rows.flatMap(({ name, obstacles }) => obstacles.map((obstacle) => ({ name, ...obstacle })));
  const groups = [...Map.groupBy(each, ({ message }) => message).values()];
  const explained = groups.slice(0, MAX_EXPLAINED).map((alike) => {
    const [{ reason, message }] = alike as [(typeof each)[number]];
    const names = shortList(
      alike.map(({ name }) => name),
      20,
    );
    return lines(paint('bold', `${names}: ${reason}`), indent(message));
  });
  const rest = groups.length - explained.length;
  return sections(...explained, rest > 0 && `... and ${rest} more. gantry explain NODE and -o json show them all.`);
}

export const gateNote = (pools: Policy[]): string | false =>
  pools.some(({ rollout }) => rollout.gate.url) &&
  'rollout.gate is asked only by the worker, just before a node starts.';
