/** The observer's own reading of the Helm values, so that a mistake in the product's shows up as a broken promise. */
import { Cron } from 'croner';
import { DateTime } from 'luxon';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { readDate } from '../../domain/lib/date.js';
import { merged } from '../../domain/lib/json.js';
import { memoized } from '../../domain/lib/memo.js';
import { matches, parseSelector, type Labels } from '../../domain/lib/selector.js';
import { HOUR, parseDuration, SECOND } from '../../domain/lib/time.js';
import { ROOT } from '../support/tools.js';

type Values = Record<string, unknown>;

/** With `drain.loadBalancerWait: auto`, from the cordon until a node may reboot. */
export const BALANCER_WAIT_MS = 60 * SECOND;

/** What one set of values allows. Durations are in milliseconds. */
export interface Allowances {
  pool: string;
  hasPools: boolean;
  /** What the same values allow in one pool. */
  forPool: (name: string) => Allowances;
  forNode: (labels: Labels) => Allowances;
  after: string[];
  needsApproval: boolean;
  oneZone: boolean;
  /** The pool sets `rollout.maxConcurrent` itself. */
  ownsLimit: boolean;
  nodesOut: (fleetSize: number) => number;
  mayCordonAt: (time: number) => boolean;
  override: boolean;
  protects: Record<'availability' | 'bySurge' | 'work' | 'traffic', boolean>;
  /** A pod whose grace period is longer than this stops the drain's clock. */
  slowStopAbove: number;
  denied: string[];
  canary: { nodes: number; soak: number; bake: number };
  waits: Record<
    'drain' | 'trial' | 'pods' | 'volumes' | 'answer' | 'node' | 'agent' | 'verify' | 'before' | 'after',
    number
  >;
  /** `holdsBack`: the newest release may be refused, so a host may be locked to an older one. */
  borrows: { pin: boolean; holdsBack: boolean; ignoreWaves: boolean };
}

interface Schedule {
  zone: string;
  windows: { days?: string[]; start: string; duration: string }[];
  freezes: { from: string; until: string }[];
  cron: string;
  /** Brupop's first and last hour, as `H:M:S`. */
  hours: string[];
}

function isFrozen({ freezes, zone }: Schedule, time: number): boolean {
  const read = (text: string): DateTime => DateTime.fromISO(text, { zone });
  return freezes.some(({ from, until }) => {
    const end = until.includes('T') ? read(until) : read(until).endOf('day');
    return read(from).toMillis() <= time && time <= end.toMillis();
  });
}

function isInWindow({ windows, zone }: Schedule, time: number): boolean {
  const today = DateTime.fromMillis(time, { zone, locale: 'en-US' });
  // A window lasts a week at most.
  const lastDays = Array.from({ length: 9 }, (_, days) => today.minus({ days }));
  return windows.some(({ days, start, duration }) => {
    const [hour, minute] = start.split(':').map(Number);
    return lastDays.some((day) => {
      const from = day.set({ hour, minute, second: 0, millisecond: 0 }).toMillis();
      const listed = days?.some((name) => name.toLowerCase().startsWith(day.toFormat('ccc').toLowerCase())) ?? true;
      return listed && from <= time && time < from + (parseDuration(duration) ?? 0);
    });
  });
}

/** A trigger's run has no end that the values could tell, so only a cron window is ever closed. */
function matchesCron(cron: string, time: number): boolean {
  if (!cron.startsWith('* ')) return true;
  try {
    const pattern = new Cron(cron, { utcOffset: 0, domAndDow: true, alternativeWeekdays: true });
    return pattern.match(new Date(time - (time % SECOND)));
  } catch {
    return true;
  }
}

function isOpen(schedule: Schedule, time: number): boolean {
  const { cron, windows, hours } = schedule;
  if (isFrozen(schedule, time)) return false;
  if (/[^*?\s]/.test(cron)) return matchesCron(cron, time);
  if (windows.length > 0) return isInWindow(schedule, time);
  if (!/[1-9]/.test(hours.join(''))) return true;
  const [first = 0, last = 0] = hours.map((text) => parseInt(text) || 0);
  const hour = Math.floor(time / HOUR) % 24;
  return first <= last ? first <= hour && hour <= last : first <= hour || hour <= last;
}

function nodesOut(limit: string, fleetSize: number): number {
  const amount = parseFloat(limit);
  if (Number.isNaN(amount)) return Infinity;
  return limit.endsWith('%') && amount > 0 ? Math.max(1, Math.floor((amount * fleetSize) / 100)) : amount;
}

let chartDefaults: Values | undefined;

type PoolValues = Values & { name: string; selector?: string; after?: string | string[] };

/** The top level. Its `nodesOut` is for the whole cluster. */
export function allowancesOf(values: Values): Allowances {
  const pools = (values.pools ?? []) as PoolValues[];
  const forPool = memoized((name: string): Allowances => {
    const own = pools.find((pool) => pool.name === name);
    return { ...read(merged(values, own ?? {}), own), ...shared, pool: name };
  });
  const selects = (labels: Labels) => (pool: PoolValues) =>
    pool.selector && matches(parseSelector(pool.selector) ?? {}, labels);
  // Every node's pool is asked for at every cordon.
  const byLabels = new WeakMap<Labels, Allowances>();
  const forNode = (labels: Labels): Allowances => {
    const found = byLabels.get(labels) ?? forPool(pools.find(selects(labels))?.name ?? 'default');
    byLabels.set(labels, found);
    return found;
  };
  const shared = { hasPools: pools.length > 0, forPool, forNode };
  return { ...read(values), ...shared, pool: 'default' };
}

function read(values: Values, pool?: PoolValues): Omit<Allowances, 'pool' | 'hasPools' | 'forPool' | 'forNode'> {
  const defaults = (chartDefaults ??= parse(readFileSync(join(ROOT, 'helm/values.yaml'), 'utf8')) as Values);
  const find = (root: Values, path: string): unknown =>
    path.split('.').reduce<unknown>((parent, key) => (parent as Values | undefined)?.[key], root);
  const at = <T>(path: string, absent: T): T => (find(values, path) ?? find(defaults, path) ?? absent) as T;
  const text = (path: string): string => String(at(path, '')).trim();
  const flag = (path: string): boolean => text(path).toLowerCase() === 'true';
  const ms = (path: string): number => parseDuration(text(path)) ?? 0;
  /** A pool's own key wins over Brupop's at the top level. */
  const brupops = (key: string, own: string): string => (pool && find(pool, own) !== undefined ? '' : text(key));
  const timeouts = (path: string): number[] =>
    at<{ timeout?: string }[]>(path, []).map(({ timeout = '10m' }) => parseDuration(timeout) ?? 0);
  const after = [pool?.after ?? []].flat();
  const needsApproval = text('rollout.approval').toLowerCase() === 'required';
  const schedule: Schedule = {
    zone: text('schedule.timeZone'),
    windows: at('schedule.windows', []),
    freezes: at<Schedule['freezes']>('schedule.freezes', []).map(({ from, until }) => ({
      from: readDate(String(from)) ?? '',
      until: readDate(String(until)) ?? '',
    })),
    cron: brupops('scheduler_cron_expression', 'schedule.windows'),
    hours: ['start', 'stop'].map((end) => brupops(`update_window_${end}`, 'schedule.windows')),
  };
  const denied = at<string[]>('updates.deny', []).map((version) => version.replace(/^v/, ''));
  const loadBalancerWait =
    Number(brupops('exclude_from_lb_wait_time_in_sec', 'drain.loadBalancerWait')) * SECOND ||
    ms('drain.loadBalancerWait');
  return {
    after,
    needsApproval,
    ownsLimit: find(pool ?? {}, 'rollout.maxConcurrent') !== undefined,
    oneZone: flag('rollout.oneZoneAtATime'),
    nodesOut: (fleetSize) =>
      nodesOut(brupops('max_concurrent_updates', 'rollout.maxConcurrent') || text('rollout.maxConcurrent'), fleetSize),
    mayCordonAt: (time) => isOpen(schedule, time),
    override: flag('drain.crashLoopOverride.enabled'),
    protects: {
      availability: text('drain.keepAvailable').toLowerCase() !== 'false',
      bySurge: text('drain.surge').toLowerCase() !== 'false',
      work: text('drain.podsWithoutController').toLowerCase() === 'block',
      traffic: text('drain.loadBalancerWait').toLowerCase() === 'auto' && loadBalancerWait === 0,
    },
    slowStopAbove: ms('drain.timeout') / 2,
    denied,
    canary: {
      nodes: Number(text('rollout.canary.nodes')),
      soak: ms('rollout.canary.soak'),
      bake: /^auto$/i.test(text('rollout.canary.bake')) ? 12 * ms('rollout.canary.soak') : ms('rollout.canary.bake'),
    },
    waits: {
      drain: loadBalancerWait + ms('drain.timeout'),
      trial: loadBalancerWait + Math.min(ms('drain.trialTimeout'), ms('drain.timeout')),
      pods: ms('drain.doNotDisturbWait'),
      volumes: ms('drain.volumeDetachTimeout'),
      answer: Math.max(ms('reboot.agentTimeout'), 8 * SECOND),
      node: ms('reboot.nodeTimeout'),
      agent: ms('reboot.agentTimeout'),
      verify: ms('verify.timeout'),
      before: timeouts('hooks.beforeDrain').reduce((sum, one) => sum + one, 0),
      after: Math.max(0, ...timeouts('hooks.afterUncordon')),
    },
    borrows: {
      pin: text('updates.version').toLowerCase() !== 'latest',
      holdsBack: denied.length > 0 || ms('updates.minReleaseAge') > 0 || after.length > 0 || needsApproval,
      ignoreWaves: flag('updates.ignoreWaves'),
    },
  };
}

/** Which values may have been in force when. While a change is on its way to the workers, the old and the new both count. */
export class AllowanceHistory {
  private entries: { allowances: Allowances; until: number }[] = [];

  push(allowances: Allowances): void {
    this.entries.push({ allowances, until: Infinity });
  }

  /** For values that Helm refused. */
  withdraw(refused: Allowances): void {
    this.entries = this.entries.filter(({ allowances }) => allowances !== refused);
  }

  /** Every worker has the latest values, or will have them in `lagMs`. */
  retireEarlier(lagMs = 0): void {
    for (const entry of this.entries.slice(0, -1)) entry.until = Math.min(entry.until, Date.now() + lagMs);
  }

  /** All that were in force at some moment after `time`. */
  since(time: number): Allowances[] {
    return this.entries.filter(({ until }) => until > time).map(({ allowances }) => allowances);
  }
}
