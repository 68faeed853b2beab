/** How an abort ends: by a retry, or with the node or its version. These functions edit a draft of the state. */
import { once } from '../lib/memo.js';
import { iso } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { asked, hasExpired } from '../model/directives.js';
import { record } from '../model/events.js';
import { shortUid, type FleetState } from '../model/fleet-state.js';
import type { Cluster } from '../model/snapshot.js';
import { dropFromAborts } from './instructions.js';

export function settleAborts(draft: FleetState, { nodes }: Cluster): void {
  const running = once(() => new Map(nodes.all().map(({ uid, osVersion }) => [shortUid(uid), osVersion])));
  dropFromAborts(draft, (uid, { from }) => !running().has(uid) || (running().get(uid) ?? from) !== from);
}

/** A signal cannot say who sent it, so it is on record as nobody's unless `gantry retry` has announced it. */
export function noteRetry(draft: FleetState, node: NodeView, pool: string, now: number): void {
  const uid = shortUid(node.uid);
  dropFromAborts(draft, (one) => one === uid);
  const announced = asked(draft, 'retry').find((one) => one.nodes.includes(uid) && !hasExpired(one, now));
  if (announced) return void (announced.nodes = announced.nodes.filter((one) => one !== uid));
  const detail = 'It came as a Temporal signal, whose sender Kubernetes cannot vouch for.';
  record(draft, now, { time: iso(now), event: 'Retried', node: node.name, pool, verified: false, detail });
}
