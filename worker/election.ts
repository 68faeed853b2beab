/** Competes for the planner's Lease. */
import { LEASE_DURATION_MS, nextLease, type Contender } from '../domain/model/planner-lease.js';
import { unlessOvertaken } from '../kube/client.js';
import { readPlannerLease, writePlannerLease, type StoredLease } from '../kube/planner-lease.js';
import type { Context } from '../runtime/context.js';

export class Election {
  /** The Lease as this worker last wrote it, while it is the holder. */
  private held?: { lease: StoredLease; since: number };

  constructor(
    private readonly context: Context,
    private readonly identity: string,
  ) {}

  get won(): boolean {
    return this.context.now() - (this.held?.lease.renewedAt ?? -Infinity) < LEASE_DURATION_MS;
  }

  /** Takes or renews the Lease, if that is due. */
  async compete(progress: Omit<Contender, 'identity' | 'heldSince'>): Promise<void> {
    const { kube, now, log } = this.context;
    const held = this.won ? this.held : undefined;
    const before = held?.lease ?? (await readPlannerLease(kube));
    const next = nextLease(before, { ...progress, identity: this.identity, heldSince: held?.since }, now());
    // After letting the Lease run out, this worker leaves the others time to take it.
    if (!next || (!held && now() - (this.held?.lease.renewedAt ?? -Infinity) < 1.2 * LEASE_DURATION_MS)) return;
    const lease = await writePlannerLease(kube, before, next).catch(unlessOvertaken);
    this.held = lease && { lease, since: held?.since ?? now() };
    if (Boolean(lease) !== Boolean(held)) log.info(`this worker ${lease ? 'now' : 'no longer'} plans the fleet`);
  }

  /** Lets another worker take over at once. */
  async resign(): Promise<void> {
    const lease = this.held?.lease;
    this.held = undefined;
    if (lease) await writePlannerLease(this.context.kube, lease, { ...lease, holder: '' }).catch(unlessOvertaken);
  }
}
