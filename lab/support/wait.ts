import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../domain/lib/text.js';

type Falsy = false | undefined | null | 0 | '';

/** Waits until `check` returns something truthy. If it throws, it is asked again. */
export async function eventually<T>(
  what: string,
  check: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 90_000,
  everyMs = 50,
): Promise<T> {
  const giveUpAt = Date.now() + timeoutMs;
  for (; ; await sleep(everyMs)) {
    let failure = '';
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      failure = ` (${errorMessage(error)})`;
    }
    if (Date.now() > giveUpAt) throw new Error(`timed out waiting for ${what}${failure}`);
  }
}

/** Repeats a simulated machine's request through outages of the control plane, until the signal is aborted. */
export async function insist<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
  for (;;) {
    signal.throwIfAborted();
    try {
      return await request();
    } catch {
      await sleep(200, undefined, { signal });
    }
  }
}

/** For a background task that ends by being aborted. Any other failure is a bug in the lab, and stays loud. */
export function inBackground(signal: AbortSignal, task: Promise<unknown>): void {
  task.catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
}
