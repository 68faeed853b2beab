/** Decides in which ticks Gantry's polls and its planner run. Most of a long rollout is quiet. */
import type { V1Pod } from '@kubernetes/client-node';
import { MINUTE } from '../../domain/lib/time.js';
import type { Item } from '../memory/api.js';
import type { KubeApiserver } from '../memory/kube-apiserver.js';
import { TICK_MS } from './model.js';

const QUIET_POLL_MS = 2 * MINUTE;

/** Jobs that go well, and the reports of idle agents, can wait for the next poll. */
function isNews(plural: string, object: Item): boolean {
  if (plural !== 'pods') return ['nodes', 'nodeupdates', 'configmaps'].includes(plural);
  const { spec, status } = object as V1Pod;
  return spec?.restartPolicy !== 'Never' || status?.phase === 'Failed';
}

export class Pace {
  private newsAt = -Infinity;
  private polledAt = -Infinity;

  constructor(private readonly api: KubeApiserver) {
    api.on('change', ({ plural, object }) => {
      if (isNews(plural, object)) this.newsAt = Date.now();
    });
  }

  /** True while a node is being updated, in a tick with news and the one after it, and otherwise every two minutes. */
  beginPolls(now: number, isUpdating: boolean): boolean {
    if (!isUpdating && now - this.newsAt > TICK_MS && now - this.polledAt < QUIET_POLL_MS) return false;
    this.polledAt = now;
    // Without a change, the planner would spend this round on its wait for one.
    this.api.store('services', { metadata: { name: 'kubernetes', namespace: 'default', uid: 'kubernetes' }, spec: {} });
    return true;
  }
}
