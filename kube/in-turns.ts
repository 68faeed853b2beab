import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Sliced } from '../domain/lib/slices.js';

const TURN_MS = 20;

/** Does the work, and lets the rest of the process run every `TURN_MS`. `cpuMs` is what the work itself took. */
export async function inTurns<Result>(work: Sliced<Result>): Promise<{ result: Result; cpuMs: number }> {
  for (let cpuMs = 0; ; await nextTurn()) {
    const [before, until] = [process.threadCpuUsage(), performance.now() + TURN_MS];
    let step = work.next();
    while (!step.done && performance.now() < until) step = work.next();
    const { user, system } = process.threadCpuUsage(before);
    cpuMs += (user + system) / 1000;
    if (step.done) return { result: step.value, cpuMs };
  }
}
