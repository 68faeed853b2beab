import type { NodeView } from '../domain/model/cluster.js';
import { MINUTE, SECOND } from '../domain/lib/time.js';

/** A review is not repeated for this long. The API server keeps its own answer about a token as long. */
export const REVIEW_STANDS_MS = 10 * SECOND;
export const REMEMBER_MS = 10 * MINUTE;
/** Longer, so that a token is still known when its next review falls due. */
export const KNOWN_MS = 2 * REMEMBER_MS;

/** Whose tokens passed a review lately, by digest. After `REVIEW_STANDS_MS`, that is enough to be let wait, and for nothing else. */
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

  recall(digest: string, now = performance.now(), withinMs = REMEMBER_MS): NodeView | undefined {
    const review = this.reviews.get(digest);
    return review && now - review.at < withinMs ? review.node : undefined;
  }

  knows(digest: string, now = performance.now()): boolean {
    for (const [key, { at }] of this.reviews) {
      if (now - at < KNOWN_MS) break;
      this.reviews.delete(key);
    }
    return this.reviews.has(digest);
  }
}
