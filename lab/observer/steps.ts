/**
 * May this cordon, or this reboot, happen? Each function returns the broken promises. Where several sets of values may
 * have been in force, one that allows the step is enough.
 */
import type { V1Pod } from '@kubernetes/client-node';
import { SECOND } from '../../domain/lib/time.js';
import { releaseOf, type SeenState } from './records.js';
import type { Allowances } from './values.js';
import { ownerKind } from '../machines/world.js';

/** How long may pass between the product's last read and its decision. A change that lands in between is no breach. */
export const MARGIN_MS = 5 * SECOND;

export const brokenIf = (condition: unknown, promise: number, what: string): string[] =>
  condition ? [`promise ${promise}: ${what}`] : [];

export const noneAllows = (values: Allowances[], allows: (one: Allowances) => boolean): boolean =>
  values.length > 0 && !values.some(allows);

export function tooManyOut(out: string[], fleetSize: number, values: Allowances[]): string[] {
  const limit = Math.max(0, ...values.map(({ nodesOut }) => nodesOut(fleetSize)));
  return brokenIf(out.length > limit, 4, `${out.join(', ')} were out at once, and ${limit} may be`);
}

/** The cordon was decided at some moment from `from` to `until`. */
export function outsideWindow(name: string, from: number, until: number, values: Allowances[]): string[] {
  const moments = [until];
  for (let time = from; time < until; time += SECOND) moments.push(time);
  const closed = noneAllows(values, ({ mayCordonAt }) => moments.some(mayCordonAt));
  return brokenIf(closed, 8, `${name} was cordoned outside every window`);
}

export interface Move {
  name: string;
  to: string | undefined;
  /** It leaves a release that was rolled back, or only reboots. Neither a halt nor a canary holds that up. */
  skipsTrial: boolean;
}

/** `standing` has only the stops that were there both before and after the cordon. */
export function cordonedWhileStopped({ name, to, skipsTrial }: Move, standing: SeenState): string[] {
  return [
    ...brokenIf(standing.pause, 8, `${name} was cordoned during a pause`),
    ...brokenIf(releaseOf(standing, to).halt && !skipsTrial, 9, `${name} was cordoned for ${to}, which is halted`),
  ];
}

export interface Trial {
  /** The other nodes that are out for the release, or that it has been installed on. */
  others: string[];
  /** When nodes were told to reboot into it, oldest first. No soak can begin before its canaries' reboots. */
  reboots: number[];
}

export function tooManyCanaries(move: Move, { others, reboots }: Trial, now: number, values: Allowances[]): string[] {
  const early = noneAllows(
    values,
    ({ canary: { nodes, soak } }) =>
      nodes === 0 || others.length < nodes || (reboots[nodes - 1] ?? Infinity) + soak <= now,
  );
  const what = `too many canaries: ${move.name} followed ${others.join(', ')} to ${move.to} before the soak was over`;
  return brokenIf(early && !move.skipsTrial, 9, what);
}

/** Whatever else goes early, most of the `size` nodes stay old until the bake is over. */
export function unbaked(
  move: Move,
  { others, reboots }: Trial,
  size: number,
  now: number,
  values: Allowances[],
): string[] {
  const early = noneAllows(
    values,
    ({ canary: { nodes, bake } }) =>
      nodes === 0 || others.length < Math.max(nodes, size / 2) || (reboots[0] ?? Infinity) + bake <= now,
  );
  const what = `${move.name} followed ${others.join(', ')} to ${move.to} before the bake was over`;
  return brokenIf(early && !move.skipsTrial, 9, what);
}

export function rebootIntoDenied(name: string, to: string, standing: SeenState, values: Allowances[]): string[] {
  const denied = releaseOf(standing, to).rollback ?? noneAllows(values, (one) => !one.denied.includes(to));
  return brokenIf(denied, 8, `${name} was told to reboot into ${to}, which is denied`);
}

/** `done` has the requests that the node has rebooted for, and `armedWith` is what its host would boot into. */
export function rebootOnRequest(
  name: string,
  request: string | undefined,
  done: string[],
  armedWith?: string,
): string[] {
  if (!request) return [];
  return [
    ...brokenIf(armedWith, 8, `${name} was only to reboot, and was told to with ${armedWith} activated`),
    ...brokenIf(done.includes(request), 1, `${name} rebooted twice for one request`),
  ];
}

/** An abort stands for one version, until a retry. */
export interface AbortScope {
  version?: string;
  retriedAt?: string;
}

export function rebootAfterAbort(name: string, abort: AbortScope | undefined, now: AbortScope): string[] {
  const stands = abort && (['version', 'retriedAt'] as const).every((key) => abort[key] === now[key]);
  return brokenIf(stands, 8, `${name} was told to reboot after gantry abort, with no retry`);
}

export function mayRideThrough(pod: V1Pod, cordonedAt: number): boolean {
  const { metadata, spec, status } = pod;
  if (ownerKind(pod) === 'DaemonSet' || metadata?.annotations?.['kubernetes.io/config.mirror']) return true;
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return true;
  const tolerates = spec?.tolerations?.some(
    ({ key, operator }) => key === 'node.kubernetes.io/unschedulable' || (!key && operator === 'Exists'),
  );
  const pinned = metadata?.annotations?.['lab/pinned'];
  // Creation times are in whole seconds, and the observer hears of a cordon a moment after it.
  return Boolean(tolerates ?? false) || pinned
    ? new Date(metadata?.creationTimestamp ?? 0).getTime() > cordonedAt - 2000
    : false;
}
