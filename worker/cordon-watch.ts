/** Answers a cordon as soon as it is seen, since `kubectl drain` evicts within milliseconds of it. */
import { settleUnclaimedCordons } from '../activities/node/unclaimed-cordons.js';
import { topics } from '../kube/changes.js';
import type { Context } from '../runtime/context.js';

export function createCordonWatch(context: Context): () => Promise<void> {
  const { cache } = context.kube;
  const changes = cache.changes.subscribe([topics.cordons], context.signal);
  return async () => {
    await changes.wait(1000);
    if (cache.live) await settleUnclaimedCordons(context);
  };
}
