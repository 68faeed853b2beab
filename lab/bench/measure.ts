import { readFileSync } from 'node:fs';
import type { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { eventually } from '../support/wait.js';

/** One line of the benchmark's table. */
export interface Figure {
  name: string;
  measured: string;
  target?: string;
  met?: boolean;
}

export function atMost(name: string, value: number, limit: number, unit = '', digits = 2): Figure {
  return {
    name,
    measured: `${value.toFixed(digits)}${unit}`,
    target: `at most ${+limit.toFixed(2)}${unit}`,
    met: value <= limit,
  };
}

export const median = (values: number[]): number =>
  Number(values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]);

/** With `ended`, that of the children which the process has seen end, in place of its own. */
export function cpuSeconds(pid: number | undefined, { ended = false } = {}): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
  const [user, system] = fields.slice(ended ? 13 : 11);
  return (Number(user) + Number(system)) / 100;
}

/** User, nice and system time of all cores. */
export function machineCpuSeconds(): number {
  const ticks = readFileSync('/proc/stat', 'utf8').split(/\s+/).slice(1, 4);
  return ticks.reduce((sum, field) => sum + Number(field), 0) / 100;
}

/** The time in which some task was waiting for a core. NaN where the kernel does not count it. */
export function contendedSeconds(): number {
  try {
    return Number(/total=(\d+)/.exec(readFileSync('/proc/pressure/cpu', 'utf8'))?.[1]) / 1e6;
  } catch {
    return NaN;
  }
}

/** `VmRSS` is now, and `VmHWM` the peak. */
export function residentMiB(pid: number | undefined, field: 'VmRSS' | 'VmHWM'): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** The memory requests that docs/performance.md gives for a fleet of this size. */
export function sizedRequestMiB(component: 'worker' | 'apiserver', nodes: number): number {
  const [upTo500, upTo5000] = component === 'worker' ? [384, 1536] : [256, 512];
  return nodes <= 500 ? upTo500 : upTo5000;
}

const EVICTION = /eviction/;
export const besidesEvictions = (requests: Record<string, number>): number =>
  Object.entries(requests).reduce((sum, [kind, count]) => sum + (EVICTION.test(kind) ? 0 : count), 0);

export function describeRequests(requests: Record<string, number>): string {
  const largest = Object.entries(requests).filter(([, count]) => count >= 0.5);
  const parts = largest.sort(([, a], [, b]) => b - a).map(([kind, count]) => `${kind} ${count.toFixed(1)}`);
  return `${besidesEvictions(requests).toFixed(1)} and the evictions (${parts.join(', ')})`;
}

export const PATIENCE_MS = 3 * 3_600_000;

/** Lets a paused fleet go, and waits until it is updated with every promise kept. */
export async function rollOut(lab: Lab, machines: Machine[]): Promise<void> {
  await lab.setPaused(false);
  const done = (machine: Machine): boolean =>
    machine.host.version === '1.10.0' && lab.status(machine).phase === 'UpToDate';
  await eventually('the rollout', () => machines.every(done), PATIENCE_MS, 500);
  const problems = [
    ...(await lab.observer.verdict()),
    ...machines.filter(({ reboots }) => reboots !== 1).map(({ name }) => `${name} did not reboot once`),
  ];
  if (problems.length > 0) throw new Error(problems.join('; '));
}
