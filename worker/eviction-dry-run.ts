/** Finds what no object in the cache shows: that admission or RBAC would refuse a node's evictions. */
import PQueue from 'p-queue';
import type { NodeView } from '../domain/model/cluster.js';
import { describeBlockers, type Blocker } from '../domain/drain/blockers.js';
import { isUnanswered, refuserOf } from '../domain/drain/eviction.js';
import { mustLeave } from '../domain/drain/pods.js';
import type { NodePlan } from '../domain/fleet/plan.js';
import type { Refuser, ShadowStatus } from '../domain/model/shadow.js';
import { podsOn } from '../domain/model/snapshot.js';
import { sameJson } from '../domain/lib/json.js';
import { SECOND } from '../domain/lib/time.js';
import { LANES } from '../kube/client.js';
import type { Context } from '../runtime/context.js';

const REPROBE_EVERY_MS = 5 * SECOND;
const REPROBES_AT_ONCE = 5;

type Refusal = Pick<ShadowStatus, 'drainRefusal' | 'refusedBy'>;

const NO_REFUSAL: Refusal = { drainRefusal: undefined, refusedBy: undefined };

export class EvictionDryRun {
  private readonly probedAt = new WeakMap<NodeView, number>();
  /** Here, so that the wait for a connection does not count towards a request's deadline. */
  private readonly queue = new PQueue({ concurrency: LANES.dryRun });

  constructor(private readonly context: Context) {}

  /** Dry-runs the evictions of these nodes, records the answer on their shadows, and says whether the plan knew it. */
  async confirms(nodes: NodePlan[]): Promise<boolean> {
    if (nodes.length === 0) return true;
    const { pods, records } = this.context.kube;
    const mayBeRefused = await pods.evictionsMayBeRefused();
    const known = await Promise.all(
      nodes.map(async ({ node, shadow }) => {
        const { drainRefusal, refusedBy } = shadow?.status ?? {};
        const refusal = mayBeRefused ? await this.refusal(node, { drainRefusal, refusedBy }) : NO_REFUSAL;
        this.probedAt.set(node, this.context.now());
        // A webhook's words may differ with every answer, so only the pods are compared.
        const same = sameJson(refusal.refusedBy ?? {}, refusedBy ?? {}) && !refusal.drainRefusal === !drainRefusal;
        if (!same || refusal.drainRefusal !== drainRefusal) await records.updateShadow(node, 'status', () => refusal);
        return same;
      }),
    );
    return known.every(Boolean);
  }

  /** No watch says when a webhook changes its mind, so refused nodes are asked about again, a few at a time. */
  async reprobe(nodes: NodePlan[]): Promise<void> {
    const probedAt = ({ node }: NodePlan): number => this.probedAt.get(node) ?? 0;
    const due = nodes.filter(
      (one) => one.shadow?.status.drainRefusal && this.context.now() - probedAt(one) > REPROBE_EVERY_MS,
    );
    await this.confirms(due.sort((a, b) => probedAt(a) - probedAt(b)).slice(0, REPROBES_AT_ONCE));
  }

  private async refusal(node: NodeView, earlier: Refusal): Promise<Refusal> {
    const { cache, pods } = this.context.kube;
    const leaving = podsOn(cache.cluster, node.name).filter((pod) => mustLeave(pod) && pod.deletionAt === undefined);
    const replies = await this.queue.addAll(
      leaving.map((pod) => async () => ({ pod, ...(await pods.evict(pod, { dryRun: true })) })),
    );
    // A failed request does not show that a policy has changed its mind.
    if (replies.some(({ pod, result }) => isUnanswered(result) && earlier.refusedBy?.[pod.uid])) return earlier;
    const refused = replies.flatMap(({ pod, result, detail }): { by: Refuser; blocker: Blocker }[] => {
      const by = refuserOf(result, detail);
      if (!by) return [];
      return [{ by, blocker: by === 'rbac' ? { pod, cause: 'forbidden' } : { pod, cause: 'refused', detail } }];
    });
    if (refused.length === 0) return NO_REFUSAL;
    return {
      drainRefusal: describeBlockers(refused.map(({ blocker }) => blocker)),
      refusedBy: Object.fromEntries(refused.map(({ by, blocker }) => [blocker.pod.uid, by])),
    };
  }
}
