/** Stands in for `node:timers/promises`. A named import of the real module would keep the real clock. */
export function setTimeout<T>(
  ms: number,
  value?: T,
  { signal }: { signal?: AbortSignal } = {},
): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      clearTimeout(timer);
      reject(Object.assign(new Error('The operation was aborted', { cause: signal?.reason }), { name: 'AbortError' }));
    };
    const timer = globalThis.setTimeout(
      () => {
        signal?.removeEventListener('abort', abort);
        resolve(value);
      },
      Math.max(1, ms),
    );
    if (signal?.aborted) abort();
    else signal?.addEventListener('abort', abort, { once: true });
  });
}

/** It takes a millisecond, so that a loop of requests lets the clock go on. */
export const setImmediate = (): Promise<unknown> => setTimeout(1);
