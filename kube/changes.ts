import { setImmediate as nextTurn } from 'node:timers/promises';

/** Wakes those who wait on a topic. Topics keep one node's events from waking every other node's activities. */
export class Changes {
  private readonly listeners = new Map<string, Set<() => void>>();

  private lastTurn: Promise<unknown> = Promise.resolve();

  /** For hundreds that one change wakes together. Each goes on in a turn of the event loop of its own. */
  ownTurn(): Promise<unknown> {
    return (this.lastTurn = this.lastTurn.then(() => nextTurn()));
  }

  announce(...topics: string[]): void {
    for (const topic of topics) this.listeners.get(topic)?.forEach((listener) => listener());
  }

  /** Listens from now on, so that a change between a check and the next `wait` is not missed. */
  subscribe(topics: string[], signal?: AbortSignal): Subscription {
    let changed = false;
    let wake: (() => void) | undefined;
    const poke = (): void => {
      changed = true;
      wake?.();
    };
    for (const topic of topics) this.listeners.set(topic, (this.listeners.get(topic) ?? new Set()).add(poke));
    signal?.addEventListener('abort', poke);
    return {
      poke,
      wait: async (maxMs) => {
        if (!changed && !signal?.aborted) {
          let timer: NodeJS.Timeout | undefined;
          await new Promise<void>((resolve) => {
            wake = resolve;
            timer = setTimeout(resolve, Math.max(0, maxMs));
          });
          clearTimeout(timer);
        }
        signal?.throwIfAborted();
        changed = false;
      },
      close: () => {
        signal?.removeEventListener('abort', poke);
        for (const topic of topics) {
          const listeners = this.listeners.get(topic);
          if (listeners?.delete(poke) && listeners.size === 0) this.listeners.delete(topic);
        }
      },
    };
  }

  /** Runs `check` after each change, and at least every `pollMs` for the clock's sake, until it returns something. */
  async until<T>(
    topics: string[],
    check: () => T | undefined | Promise<T | undefined>,
    { signal, pollMs = 1000 }: { signal?: AbortSignal; pollMs?: number } = {},
  ): Promise<T> {
    const subscription = this.subscribe(topics, signal);
    try {
      for (;;) {
        const result = await check();
        if (result !== undefined) return result;
        await subscription.wait(pollMs);
      }
    } finally {
      subscription.close();
    }
  }
}

export interface Subscription {
  /** Returns at the next change or after `maxMs`, and throws once the signal is aborted. */
  wait(maxMs: number): Promise<void>;
  poke: () => void;
  close(): void;
}

export const topics = {
  any: 'any',
  /** An attempt or a download has moved on. */
  progress: 'progress',
  /** A watch has broken. */
  stale: 'stale',
  state: 'state',
  config: 'config',
  /** A Node that someone else has cordoned, and that has yet to be labelled for it. */
  cordons: 'cordons',
  /** The Node, its shadow, or a pod on it. */
  node: (name: string): string => `node:${name}`,
  workload: (key: string): string => `workload:${key}`,
  pdb: (key: string): string => `pdb:${key}`,
};
