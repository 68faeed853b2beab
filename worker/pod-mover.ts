/** Carries out the moves of single pods that the planner has put on record. */
import { moverIn } from '../domain/fleet/fleet-view.js';
import { SECOND } from '../domain/lib/time.js';
import { qualified } from '../domain/model/cluster.js';
import type { PodMove } from '../domain/release/moves.js';
import { unlessOvertaken } from '../kube/client.js';
import { snapshot, type Context } from '../runtime/context.js';

const ASK_AGAIN_MS = 10 * SECOND;

export class PodMover {
  private readonly askedAt = new Map<string, number>();

  constructor(private readonly context: Context) {}

  async carryOut(moves: PodMove[]): Promise<void> {
    const now = this.context.now();
    for (const [key, at] of this.askedAt) if (now - at > ASK_AGAIN_MS) this.askedAt.delete(key);
    const due = moves.filter(({ pod, how }) => !this.askedAt.has(`${how} ${pod.uid}`));
    for (const { pod, how } of due) this.askedAt.set(`${how} ${pod.uid}`, now);
    await Promise.all(due.map((move) => this.move(move).catch(unlessOvertaken)));
  }

  /** The plan of a worker that was frozen looks current, and is not. So the move is planned again, on a fresh pod and state. */
  private async move({ pod: planned, how, why }: PodMove): Promise<void> {
    const { kube, log, metrics } = this.context;
    const [pod, state] = await Promise.all([kube.pods.reread(planned), kube.records.readState()]);
    const due = moverIn({ ...snapshot(this.context), state: structuredClone(state) }).settle();
    const isDue = due.some((move) => move.pod.resourceVersion === pod?.resourceVersion && move.how === how);
    if (!pod || !isDue) return void this.askedAt.delete(`${how} ${planned.uid}`);
    if (how === 'detach') await kube.pods.setDetached(pod, true);
    else {
      const { result, detail } = await kube.pods.evict(pod);
      metrics?.evictions.inc({ result });
      if (result !== 'evicted') return log.debug(`eviction of ${qualified(pod)}: ${result} ${detail}`);
    }
    const message = `${how === 'detach' ? 'starting a replacement for' : 'evicted'} ${qualified(pod)}, ${why}`;
    log.info({ node: pod.nodeName }, message);
    await kube.events.record(pod, { reason: 'PodMoved', message, occasion: `${how} ${pod.uid}` });
  }
}
