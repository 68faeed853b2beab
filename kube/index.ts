import type { Logger } from 'pino';
import { Attempts } from './attempts.js';
import { ClusterCache } from './cache.js';
import { KubeClient, type ApiAccess } from './client.js';
import { Events } from './events.js';
import { HookJobs } from './hook-jobs.js';
import { Pods } from './pods.js';
import { Records } from './records.js';
import { HistoryStore } from './history-store.js';

export interface Kube {
  /** Gantry's own. */
  namespace: string;
  client: KubeClient;
  cache: ClusterCache;
  records: Records;
  attempts: Attempts;
  pods: Pods;
  events: Events;
  hookJobs: HookJobs;
  history: HistoryStore;
}

export const connectKube = (access: ApiAccess, namespace: string, log?: Logger): Kube =>
  kubeOver(new KubeClient(access), namespace, log);

export function kubeOver(client: KubeClient, namespace: string, log?: Logger): Kube {
  const cache = new ClusterCache(client, namespace, log);
  const attempts = new Attempts(client, namespace, cache);
  const records = new Records(client, namespace, cache, attempts);
  return {
    namespace,
    client,
    cache,
    records,
    attempts,
    pods: new Pods(client),
    events: new Events(client, log),
    hookJobs: new HookJobs(client),
    history: new HistoryStore(client, namespace),
  };
}
