/** Fake time for the whole lab. It jumps to the next timer whenever no code can run without one. */
import FakeTimers from '@sinonjs/fake-timers';
import { seededRandom } from '../support/random.js';

/** Such a wait stands for a request or a reaction, and is not a poll. */
const SHORT_WAIT_MS = 100;

const realSetImmediate = globalThis.setImmediate;

/** Resolves once every promise and stream that needs no timer has come to rest. */
const atRest = (): Promise<void> => new Promise((resolve) => realSetImmediate(resolve));

function replace<T extends object>(target: T, replacements: Partial<T>): () => void {
  const originals = Object.fromEntries(Object.keys(replacements).map((key) => [key, Reflect.get(target, key)]));
  Object.assign(target, replacements);
  return () => void Object.assign(target, originals);
}

/** A stand-in for a timer that Node keeps out of the reach of fake timers. */
function timeout(ms: number): AbortSignal {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new DOMException('The operation was aborted due to timeout', 'TimeoutError')), ms);
  return controller.signal;
}

/** Makes every wait but the shortest end at a multiple of `stepMs`, so that polling costs one round for each step. */
function coarsened(fine: typeof setTimeout, stepMs: number): typeof setTimeout {
  const coarse = (callback: () => void, ms = 0, ...args: []): NodeJS.Timeout => {
    const now = Date.now();
    return fine(callback, ms <= SHORT_WAIT_MS ? ms : Math.ceil((now + ms) / stepMs) * stepMs - now, ...args);
  };
  return coarse as typeof setTimeout;
}

function coarsenedInterval(fine: typeof setInterval, stepMs: number): typeof setInterval {
  return ((callback: () => void, ms = 0) => fine(callback, Math.max(ms, stepMs))) as typeof setInterval;
}

/** Returns the function that stops it. Whatever waits for a timer then waits for ever, so nothing else needs stopping. */
export function startClock(now: number, seed: number, stepMs?: number): () => Promise<void> {
  const clock = FakeTimers.install({
    now,
    toFake: ['Date', 'performance', 'hrtime', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'],
  });
  const restores = [
    ...(stepMs
      ? [
          replace(globalThis, {
            setTimeout: coarsened(setTimeout, stepMs),
            setInterval: coarsenedInterval(setInterval, stepMs),
          }),
        ]
      : []),
    () => clock.uninstall(),
    replace(AbortSignal, { timeout }),
    replace(Math, { random: seededRandom(seed) }),
    // The planner rests in proportion to the CPU time that it took, which would differ from run to run.
    replace(process, { threadCpuUsage: () => ({ user: 0, system: 0 }) }),
  ];
  let running = true;
  const ticking = (async () => {
    for (await atRest(); running; await atRest()) clock.next();
  })();
  return async () => {
    running = false;
    await ticking.finally(() => restores.forEach((restore) => restore()));
  };
}
