/**
 * Fake time in steps of one tick. The clock of the lab in memory takes a turn of the event loop for each timer, and
 * this one a turn for all that are due together.
 */
import { seededRandom } from '../support/random.js';
import { TICK_MS } from './model.js';

/** Such a wait stands for a request or a reaction, and is exact. A longer one ends in the next round of polls. */
const SHORT_WAIT_MS = 100;
/** The polls come this long after each tick, when the watches have brought its changes. */
const POLL_OFFSET_MS = 10;
/** Each round comes a little later, or a poll would just precede a deadline that an earlier round set, and be a tick late. */
const POLL_DRIFT_MS = 5;
/** The planner's rest after a plan that took this long is no short wait, so it plans once a tick at most. */
const PLAN_CPU_MS = 30;

const realSetImmediate = globalThis.setImmediate;
const RealDate = Date;

class Timer {
  queue?: Set<Timer>;

  constructor(
    readonly callback: () => void,
    readonly everyMs?: number,
  ) {}

  unref(): this {
    return this;
  }
}

function replace(target: object, replacements: object): () => void {
  const originals = Object.fromEntries(Object.keys(replacements).map((key) => [key, Reflect.get(target, key)]));
  Object.assign(target, replacements);
  return () => void Object.assign(target, originals);
}

function dateClass(now: () => number): object {
  function FakeDate(...args: [] | [number]): Date {
    return args.length === 0 ? new RealDate(now()) : new RealDate(...args);
  }
  return Object.assign(Object.setPrototypeOf(FakeDate, RealDate) as object, { now, prototype: RealDate.prototype });
}

/** It takes over the process's time until `stop`. Whatever waits for a timer then waits for ever. */
export class SteppedClock {
  private readonly queues = new Map<number, Set<Timer>>();
  private readonly restores;
  private readonly firstPollAt;

  constructor(
    private now: number,
    seed: number,
  ) {
    const clear = (timer?: Timer): void => void timer?.queue?.delete(timer);
    const startedAt = now;
    this.firstPollAt = now + POLL_OFFSET_MS;
    this.restores = [
      replace(globalThis, {
        Date: dateClass(() => this.now),
        setTimeout: (callback: (value: unknown) => void, ms = 0, value?: unknown) =>
          this.add(new Timer(() => callback(value)), ms),
        setInterval: (callback: () => void, ms = 0) => this.add(new Timer(callback, ms), ms),
        clearTimeout: clear,
        clearInterval: clear,
      }),
      replace(performance, { now: () => this.now - startedAt }),
      // Nothing in memory is slow enough to time out.
      replace(AbortSignal, { timeout: () => new AbortController().signal }),
      replace(Math, { random: seededRandom(seed) }),
      replace(process, { threadCpuUsage: () => ({ user: PLAN_CPU_MS * 1000, system: 0 }) }),
    ];
  }

  /** Runs the timers that are due before `time`, and whatever they set off. */
  runUntil(time: number): Promise<void> {
    return new Promise((resolve) => {
      const step = (): void => {
        const queue = this.takeQueueBefore(time);
        if (!queue) {
          this.now = time;
          return resolve();
        }
        for (const timer of queue) {
          if (timer.everyMs !== undefined) this.add(timer, timer.everyMs);
          timer.callback();
        }
        realSetImmediate(step);
      };
      realSetImmediate(step);
    });
  }

  /** Moves this tick's polls to the next tick. */
  postponePolls(): void {
    const at = this.roundAfter(this.now);
    for (const timer of this.queues.get(at) ?? []) this.add(timer, at - this.now + TICK_MS);
    this.queues.delete(at);
  }

  stop(): void {
    for (const restore of this.restores) restore();
  }

  private roundAfter(time: number): number {
    const periodMs = TICK_MS + POLL_DRIFT_MS;
    return this.firstPollAt + Math.ceil((time - this.firstPollAt) / periodMs) * periodMs;
  }

  private takeQueueBefore(time: number): Set<Timer> | undefined {
    const first = Math.min(...this.queues.keys());
    if (first >= time) return undefined;
    const queue = this.queues.get(first);
    this.queues.delete(first);
    this.now = first;
    return queue;
  }

  private add(timer: Timer, ms: number): Timer {
    const due = this.now + Math.max(1, Math.ceil(ms) || 0);
    const at = ms <= SHORT_WAIT_MS ? due : this.roundAfter(due);
    timer.queue = this.queues.get(at) ?? new Set();
    this.queues.set(at, timer.queue.add(timer));
    return timer;
  }
}
