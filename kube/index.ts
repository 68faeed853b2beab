import type { Logger } from 'pino';
import type { ApiAccess } from './access.js';
import { ClusterCache } from './cache.js';
import { KubeClient } from './client.js';
import { Events } from './events.js';
import { Pods } from './pods.js';
import { Records } from './records.js';

export interface Kube {
  /** Gantry's own. */
  namespace: string;
  client: KubeClient;
  cache: ClusterCache;
  records: Records;
  pods: Pods;
  events: Events;
}

export function connectKube(access: ApiAccess, namespace: string, log?: Logger): Kube {
  const client = new KubeClient(access);
  const cache = new ClusterCache(client, namespace, log);
  const records = new Records(client, namespace, cache);
  return { namespace, client, cache, records, pods: new Pods(client), events: new Events(client, log) };
}
