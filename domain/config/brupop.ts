/** The one place where Brupop's policy keys become Gantry's. */
import type { CronSchedule } from './cron.js';
import { HOUR, SECOND } from '../lib/time.js';
import type { PolicyValues } from './policy.js';
import { sameJson, valueAt } from '../lib/json.js';

export interface ResolvedValues extends Pick<
  PolicyValues,
  'clusterName' | 'updates' | 'rollout' | 'drain' | 'reboot' | 'verify' | 'hooks' | 'tls'
> {
  schedule: Omit<PolicyValues['schedule'], 'windows'> & {
    windows: (PolicyValues['schedule']['windows'][number] & { zone?: string })[];
    cron?: CronSchedule;
  };
  logLevels: Record<'worker' | 'apiserver' | 'agent', string>;
  warnings: string[];
}

function resolveSchedule(policy: PolicyValues, warnings: string[]): ResolvedValues['schedule'] {
  const { schedule, scheduler_cron_expression: written } = policy;
  // Brupop's default expression matches every second, and says no more than leaving it out.
  const cron = written && written.kind !== 'always' ? written : undefined;
  if (cron && schedule.windows.length > 0) {
    throw new Error('scheduler_cron_expression and schedule.windows are both set; allowed: one of them');
  }
  const { update_window_start: start = -1, update_window_stop: stop = -1 } = policy;
  if (start < 0 && stop < 0) return { ...schedule, cron };
  if (cron || schedule.windows.length > 0) {
    const winner = cron ? 'scheduler_cron_expression' : 'schedule.windows';
    warnings.push(`update_window_start and update_window_stop are ignored, because ${winner} is set`);
    return { ...schedule, cron };
  }
  const [first, last] = [Math.max(start, 0), Math.max(stop, 0)];
  warnings.push(
    `update_window_start and update_window_stop confine updates to ${first}:00 until ${last}:59 UTC. Brupop's chart never applied these two keys, and Gantry does; remove them to update at any hour`,
  );
  const duration = (((last - first + 24) % 24) + 1) * HOUR;
  return { ...schedule, windows: [{ days: [1, 2, 3, 4, 5, 6, 7], start: first * 60, duration, zone: 'UTC' }] };
}

/** A Rust tracing directive such as `info,hyper=warn` keeps only its bare level. */
function logLevel(directive: string | undefined, fallback: string): string {
  const level = /(?:^|,) *(trace|debug|info|warn|error|off) *(?:,|$)/.exec(directive?.toLowerCase() ?? '')?.[1];
  return level === 'off' ? 'silent' : (level ?? fallback);
}

/** Helm always fills Gantry's key with its default, so without `typed` only another value shows that someone has set both. */
function overrides(policy: PolicyValues, typed: unknown): string[] {
  const { max_concurrent_updates: concurrent, exclude_from_lb_wait_time_in_sec: waitSeconds } = policy;
  const pairs = [
    ['max_concurrent_updates', concurrent, 'rollout.maxConcurrent', policy.rollout.maxConcurrent, { count: 1 }],
    [
      'exclude_from_lb_wait_time_in_sec',
      waitSeconds && waitSeconds * SECOND,
      'drain.loadBalancerWait',
      policy.drain.loadBalancerWait,
      'auto',
    ],
  ] as const;
  const isTyped = (path: string): boolean => valueAt(typed, path.split('.')) !== undefined;
  const levels = (['controller', 'agent', 'apiserver'] as const).map((part) => {
    const { level, [part]: own } = policy.logging;
    return [
      `logging.${part}.tracing_filter`,
      logLevel(own.tracing_filter, level),
      'logging.level',
      level,
      'info',
    ] as const;
  });
  return [...pairs, ...levels].flatMap(([theirs, winner, ours, loser, byDefault]) =>
    winner && (isTyped(ours) || !sameJson(loser, byDefault)) && !sameJson(loser, winner)
      ? `Brupop's key ${theirs} overrides ${ours}; remove one of them`
      : [],
  );
}

/** Where both are set, Brupop's key wins. */
export function resolvePolicy(policy: PolicyValues, typed?: unknown): ResolvedValues {
  const { clusterName, updates, rollout, drain, reboot, verify, hooks, tls, logging } = policy;
  const warnings = overrides(policy, typed);
  const waitSeconds = policy.exclude_from_lb_wait_time_in_sec;
  return {
    clusterName,
    updates,
    schedule: resolveSchedule(policy, warnings),
    rollout: { ...rollout, maxConcurrent: policy.max_concurrent_updates ?? rollout.maxConcurrent },
    drain: { ...drain, loadBalancerWait: waitSeconds ? waitSeconds * SECOND : drain.loadBalancerWait },
    reboot,
    verify,
    hooks,
    tls,
    logLevels: {
      worker: logLevel(logging.controller.tracing_filter, logging.level),
      apiserver: logLevel(logging.apiserver.tracing_filter, logging.level),
      agent: logLevel(logging.agent.tracing_filter, logging.level),
    },
    warnings,
  };
}
