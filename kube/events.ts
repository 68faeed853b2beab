import { createHash } from 'node:crypto';
import type { Logger } from 'pino';
import type { Stored } from '../domain/lib/store.js';
import { errorMessage, oneLine } from '../domain/lib/text.js';
import { hasCode, type KubeClient } from './client.js';
import { paths } from './paths.js';

export interface EventFacts {
  reason: string;
  message: string;
  warning?: boolean;
  /** Events with the same object, reason and occasion are one event, whichever process records it. */
  occasion: string;
}

export class Events {
  constructor(
    private readonly client: KubeClient,
    private readonly log?: Logger,
  ) {}

  /** For a Node, or a pod if `object` has a namespace. Never fails: no update depends on an Event. */
  async record(
    object: Stored & { namespace?: string },
    { reason, message, warning, occasion }: EventFacts,
  ): Promise<void> {
    const { name, uid, namespace } = object;
    const digest = createHash('sha256').update(`${uid} ${reason} ${occasion}`).digest('hex').slice(0, 16);
    const now = new Date().toISOString();
    try {
      await this.client.create(
        paths.events(namespace ?? 'default'),
        {
          metadata: { name: `gantry.${digest}` },
          involvedObject: { apiVersion: 'v1', kind: namespace ? 'Pod' : 'Node', name, uid, namespace },
          type: warning ? 'Warning' : 'Normal',
          reason,
          message: oneLine(message, 1000),
          source: { component: 'gantry' },
          firstTimestamp: now,
          lastTimestamp: now,
          count: 1,
        },
        { lane: 'display' },
      );
    } catch (error) {
      if (!hasCode(error, 409)) this.log?.warn(`cannot record the ${reason} event on ${name}: ${errorMessage(error)}`);
    }
  }
}
