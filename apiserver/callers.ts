import type { NodeView } from '../domain/cluster.js';
import { MINUTE } from '../domain/time.js';

export const REMEMBER_MS = 10 * MINUTE;

/** Whose tokens passed a review lately, by digest. That is enough to be let wait, and for nothing else. */
export class RecentCallers {
  /** Oldest first. */
  private readonly reviews = new Map<string, { node: NodeView; at: number }>();

  remember(digest: string, node: NodeView, now = performance.now()): void {
    this.reviews.delete(digest);
    this.reviews.set(digest, { node, at: now });
  }

  forget(digest: string): void {
    this.reviews.delete(digest);
  }

  recall(digest: string, now = performance.now()): NodeView | undefined {
    for (const [key, { at }] of this.reviews) {
      if (now - at < REMEMBER_MS) break;
      this.reviews.delete(key);
    }
    return this.reviews.get(digest)?.node;
  }
}
