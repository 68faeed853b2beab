import type { Logger } from 'pino';
import type { Policies } from '../domain/config/policies.js';
import type { Snapshot } from '../domain/model/snapshot.js';
import { topics } from '../kube/changes.js';
import type { Kube } from '../kube/index.js';
import type { Metrics } from './metrics.js';

/** What a step works with. It needs no Temporal, so the watchdog and `gantry release` run the same steps. */
export interface Context extends Policies {
  kube: Kube;
  /** Milliseconds since the epoch. */
  now: () => number;
  log: Logger;
  signal: AbortSignal;
  metrics?: Metrics;
  /** Shown as the pending activity's details. */
  showProgress?: (text: string) => void;
  /** The watchdog's: a deadline has passed, so the Node is all that may be waited for. */
  lastResort?: boolean;
}

export function snapshot({ kube, now, policyFor, fleetPolicy }: Context): Snapshot {
  const { cache, namespace } = kube;
  return {
    ...cache.cluster,
    now: now(),
    namespace,
    policyFor,
    fleetPolicy,
    state: cache.state,
    crdMissing: cache.informers.shadows.missing || cache.informers.attempts.missing,
  };
}

/** Waits until `check` returns something. It is never asked while the cache may be stale. */
export function watchNode<T>(
  { kube: { cache }, signal, lastResort }: Context,
  nodeName: string,
  check: () => T | undefined | Promise<T | undefined>,
  moreTopics: string[] = [],
): Promise<T> {
  const isLive = (): boolean => (lastResort ? cache.informers.nodes : cache).live;
  return cache.changes.until([topics.node(nodeName), ...moreTopics], () => (isLive() ? check() : undefined), {
    signal,
    pollMs: 500,
  });
}
