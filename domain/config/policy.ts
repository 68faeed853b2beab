/** The settings that the running processes read. Durations come out as milliseconds. */
import { z } from 'zod';
import { DAY, SECOND } from '../lib/time.js';
import * as is from './value-types.js';
import { section, setting } from './value-types.js';

const wait = is.duration(0);
const timeout = is.duration(SECOND, 7 * DAY);

const window = z.strictObject({
  days: is.listOf(is.weekday).prefault(['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun']),
  start: is.timeOfDay,
  duration: timeout,
});

const MAX_HOOKS = 10;

const hook = z.strictObject({
  name: is.shortName,
  timeout: timeout.prefault('10m'),
  url: is.url.prefault(''),
  secretName: is.objectName.prefault(''),
  cronJob: is.namespacedName.prefault(''),
});
const hookList = z.array(hook).max(MAX_HOOKS, `allowed: up to ${MAX_HOOKS} hooks`);

export type Hook = z.output<typeof hook>;

export const policyShape = {
  clusterName: setting(is.label, '', 'A name for this cluster, which every notification and the history carry.'),
  updates: section({
    version: setting(is.versionOrLatest, 'latest', "Follow each host's own choice, or pin a version."),
    checkInterval: setting(timeout, '10m', 'How often each host looks for a release.'),
    deny: setting(is.listOf(is.version), [], 'Versions that are never installed.'),
    minReleaseAge: setting(wait, '0s', 'How long after the fleet first sees a release it may be installed.'),
    ignoreWaves: setting(is.flag, false, "Offer a release to every host at once, instead of in Bottlerocket's waves."),
    deadline: setting(
      is.duration(SECOND, 3650 * DAY),
      '30d',
      'A node that has been behind for longer is overdue. That is reported, and forces nothing.',
    ),
    stageTimeout: setting(timeout, '15m', 'How long a download may take.'),
  }),
  schedule: section({
    timeZone: setting(is.timeZone, 'UTC', 'The zone of windows and freezes.'),
    windows: setting(
      z.array(window),
      [],
      'When nodes may be cordoned; none means always. Example: {days: [Sat, Sun], start: "22:00", duration: 6h}',
    ),
    freezes: setting(
      z.array(z.strictObject({ from: is.date, until: is.date })),
      [],
      'When they may not, both days included. Example: {from: 2027-12-20, until: 2028-01-03}',
    ),
  }),
  rollout: section({
    maxConcurrent: setting(
      is.amount,
      1,
      'Nodes out of service at once, 500 at most. A percentage rounds down, to at least 1.',
    ),
    maxUnhealthy: setting(
      is.amount,
      '25%',
      'Start nothing while more nodes are down for other causes. A percentage rounds up.',
    ),
    oneZoneAtATime: setting(is.flag, false, 'Never have nodes of two zones out at once.'),
    minNodeAge: setting(wait, '0s', 'Leave younger nodes alone.'),
    canary: section({
      nodes: setting(is.count(0), 1, 'Nodes that try a release before the rest. 0 turns every canary rule off.'),
      soak: setting(wait, '10m', 'How long they must run workloads before the rest follow.'),
      bake: setting(
        is.durationOrAuto,
        'auto',
        'How long a quarter of a pool runs a release before the rest follow. auto: 12 soaks.',
      ),
    }),
    maxFailures: setting(
      is.amount,
      '5%',
      'Failed nodes that halt a version. A percentage is of the nodes tried, and at least 2. Whatever the value, 100 failed nodes halt it.',
    ),
    onHalt: setting(
      is.oneOf('wait', 'rollback'),
      'wait',
      'With rollback, Gantry at once takes nodes back from a halted release that has harmed nodes or workloads.',
    ),
    approval: setting(
      is.oneOf('none', 'required'),
      'none',
      'With required, a version starts only after `gantry approve`.',
    ),
    maxAttempts: setting(is.count(1), 3, 'Reboots per node and version. A retry grants another.'),
    retryBackoff: setting(
      is.duration(SECOND, DAY),
      '5m',
      'The wait after a setback. It doubles each time, up to a day.',
    ),
    gate: section({
      url: setting(is.url, '', 'The base URL of a Prometheus server.'),
      query: setting(is.text, '', 'A query that must be empty before a node starts and after it returns.'),
      secretName: setting(
        is.objectName,
        '',
        'A Secret with a bearer token as token, or username and password, and optionally ca.crt.',
      ),
    }),
  }),
  drain: section({
    timeout: setting(timeout, '30m', 'After this, an unfinished drain gives the node back.'),
    trialTimeout: setting(
      wait,
      '5m',
      'How long a node that looks blocked is cordoned to see if its blockers leave; drain.timeout caps it. 0s: such a node is never cordoned.',
    ),
    doNotDisturbWait: setting(
      is.duration(0, 7 * DAY),
      '0s',
      'Cordon a node with protected pods, and let them end for up to this long. 0s: wait uncordoned.',
    ),
    keepAvailable: setting(is.flag, true, 'Treat a workload without a PodDisruptionBudget as if it had one.'),
    surge: setting(
      is.flag,
      true,
      'Start the replacement first for a Deployment that would have no Ready pod. false also takes the right to patch pods out of the chart.',
    ),
    roomWait: setting(
      wait,
      '1h',
      'How long a node waits, uncordoned, while its pods would find no room. 0s: not at all.',
    ),
    loadBalancerWait: setting(
      is.durationOrAuto,
      'auto',
      'Take the node out of external load balancers this long before draining. auto: only with a Service of type LoadBalancer, and 60s before the reboot.',
    ),
    volumeDetachTimeout: setting(wait, '2m', "Wait up to this long for the evicted pods' volumes to detach."),
    podsWithoutController: setting(
      is.oneOf('evict', 'block'),
      'block',
      'What to do about pods that nothing will re-create: bare pods, and those of a Job that would not retry them.',
    ),
    podsWithEmptyDir: setting(
      is.oneOf('evict', 'block'),
      'evict',
      'What to do about pods whose emptyDir data would be lost.',
    ),
    doNotDisturbSelector: setting(
      is.selector,
      '',
      'Pods that hold back their node, like those annotated karpenter.sh/do-not-disrupt.',
    ),
    crashLoopOverride: section({
      enabled: setting(is.flag, false, 'Delete crashlooping pods that their PodDisruptionBudget will not release.'),
      minRestarts: setting(is.count(1), 5, 'Restarts before a pod counts as crashlooping.'),
      namespaces: setting(z.array(is.objectName), [], 'Where the override applies; none means everywhere.'),
    }),
  }),
  reboot: section({
    nodeTimeout: setting(timeout, '15m', 'From the reboot order until the node is Ready on a new boot.'),
    agentTimeout: setting(
      timeout,
      '2m',
      'From then until the agent reports that boot. Also how long an agent has to answer a command.',
    ),
  }),
  verify: section({
    timeout: setting(
      timeout,
      '10m',
      'From the uncordon until the node is as fit as before and its workloads are back. Also how long trouble must last to count against a release.',
    ),
  }),
  hooks: section({
    beforeDrain: setting(
      hookList,
      [],
      `Up to ${MAX_HOOKS} URLs or Jobs that must succeed, in order, between the cordon and the drain. Example: {name: kafka, url: https://ops.example/before, secretName: ops, timeout: 10m}`,
    ),
    afterUncordon: setting(
      hookList,
      [],
      'The same after the uncordon, however the attempt has ended. Example: {name: kafka, cronJob: kafka/await-sync, timeout: 1h}',
    ),
  }),
  tls: section({
    secretName: setting(
      is.objectName,
      '',
      'A Secret with tls.crt, tls.key and ca.crt for the apiserver; without one it issues its own.',
    ),
    lifetime: setting(is.duration(SECOND, 3650 * DAY), '365d', 'How long a self-issued certificate is valid.'),
    extraNames: setting(z.array(is.text), [], 'More DNS names for a self-issued certificate.'),
  }),
  logging: section({
    level: setting(is.oneOf('debug', 'info', 'warn', 'error'), 'info', 'The least severe level that is logged.'),
    formatter: is
      .oneOf('full', 'compact', 'pretty', 'json')
      .optional()
      .describe('Brupop. No effect: logs are JSON lines.'),
    ansi_enabled: is.flag.optional().describe('Brupop. No effect.'),
    controller: tracingFilter('worker'),
    agent: tracingFilter('agent'),
    apiserver: tracingFilter('apiserver'),
  }),
  max_concurrent_updates: is.amount.optional().describe('Brupop. Replaces rollout.maxConcurrent.'),
  exclude_from_lb_wait_time_in_sec: is.count(0).optional().describe('Brupop. Replaces drain.loadBalancerWait.'),
  scheduler_cron_expression: is.cron
    .optional()
    .describe('Brupop. A window or a trigger, in UTC, instead of schedule.windows.'),
  update_window_start: is.legacyHour.optional().describe('Brupop. The first hour of a daily window, in UTC.'),
  update_window_stop: is.legacyHour.optional().describe('Brupop. The last hour of that window, which is included.'),
};

function tracingFilter(process: string): z.ZodType<{ tracing_filter?: string }> {
  return section({
    tracing_filter: is.text.optional().describe(`Brupop. Its bare level is the ${process}'s log level.`),
  });
}

export type PolicyValues = z.output<z.ZodObject<typeof policyShape>>;

export const bakeMs = ({ rollout: { canary } }: Pick<PolicyValues, 'rollout'>): number =>
  canary.nodes === 0 ? 0 : canary.bake === 'auto' ? 12 * canary.soak : canary.bake;

/** The part of `drain.loadBalancerWait` that comes before the first eviction. */
export const waitBeforeDrainMs = ({ drain: { loadBalancerWait } }: Pick<PolicyValues, 'drain'>): number =>
  loadBalancerWait === 'auto' ? 0 : loadBalancerWait;
