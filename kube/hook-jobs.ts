/** A hook that is a Job, made from the template of a CronJob that the operator owns. */
import type { V1Container, V1CronJob, V1Job, V1Pod } from '@kubernetes/client-node';
import { hash } from 'node:crypto';
import { oneLine } from '../domain/lib/text.js';
import { DAY, MINUTE, SECOND } from '../domain/lib/time.js';
import { HOOK_LABEL, NODE_ANNOTATION } from '../domain/model/names.js';
import { MAX_WORDS, type HookAnswer, type HookRequest } from '../domain/attempt/hook-call.js';
import { hasCode, isRefusal, unlessOvertaken, type KubeClient } from './client.js';
import { paths } from './paths.js';

/** Kubernetes deletes a finished Job after this. The floor leaves a worker that has just restarted time to read the result. */
const KEEP = { byDefaultMs: DAY, atLeastMs: 5 * MINUTE };
/** Gantry deletes a Job at its timeout. This much later Kubernetes stops it, in case no worker runs. */
const BACKSTOP_MS = 30 * SECOND;
const POLL_MS = SECOND;

export interface HookJob {
  /** `namespace/name` */
  cronJob: string;
  request: HookRequest;
  /** How often a person has asked for another run. */
  retries: number;
}

/** The same for every worker and every workflow, so that one run makes one Job. */
export function jobName({ request: { attempt, stage, hook }, retries }: HookJob): string {
  const readable = hook
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 30);
  return `gantry-${readable}-${hash('sha256', [attempt, stage, hook, retries].join()).slice(0, 10)}`;
}

export function jobFrom({ spec: cron }: V1CronJob, job: HookJob, timeLeftMs: number): V1Job {
  const { metadata, spec } = cron?.jobTemplate ?? {};
  const variables = Object.entries(job.request).flatMap(([key, value]) =>
    typeof value === 'string' ? { name: `GANTRY_${key.toUpperCase()}`, value } : [],
  );
  const told = (container: V1Container): V1Container => ({
    ...container,
    // First, so that the template's own variables can refer to them.
    env: [...variables, ...(container.env ?? []).filter(({ name }) => !variables.some((own) => own.name === name))],
    terminationMessagePolicy: 'FallbackToLogsOnError',
  });
  const pod = spec?.template.spec;
  const keepSeconds = spec?.ttlSecondsAfterFinished ?? KEEP.byDefaultMs / SECOND;
  const limitSeconds = Math.ceil((Math.max(0, timeLeftMs) + BACKSTOP_MS) / SECOND);
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      name: jobName(job),
      labels: { ...metadata?.labels, [HOOK_LABEL]: job.request.hook },
      annotations: { ...metadata?.annotations, [NODE_ANNOTATION]: job.request.node },
    },
    spec: {
      ...spec,
      ttlSecondsAfterFinished: Math.max(keepSeconds, KEEP.atLeastMs / SECOND),
      activeDeadlineSeconds: Math.min(spec?.activeDeadlineSeconds ?? Infinity, limitSeconds),
      template: {
        ...spec?.template,
        spec: { ...pod, containers: pod?.containers.map(told) ?? [], initContainers: pod?.initContainers?.map(told) },
      },
    },
  };
}

/** What the newest pod said as it failed, or else what keeps it from running. */
export function wordsOfPods(pods: V1Pod[]): string | undefined {
  const createdAt = ({ metadata }: V1Pod): number => new Date(metadata?.creationTimestamp ?? 0).getTime();
  for (const { status } of pods.toSorted((a, b) => createdAt(b) - createdAt(a))) {
    const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
    const ends = containers.flatMap(({ state, lastState }) => [state?.terminated, lastState?.terminated]);
    const failure = ends.find((end) => end?.exitCode);
    // The cause is at the end of a log.
    const said = oneLine(failure?.message ?? '', Infinity).slice(-MAX_WORDS);
    if (failure) return `exit code ${failure.exitCode}${said && `: ${oneLine(said)}`}`;
    const waits =
      containers.find(({ state }) => state?.waiting?.message)?.state?.waiting?.message ??
      status?.conditions?.find(({ type, message }) => type === 'PodScheduled' && message)?.message;
    if (waits) return oneLine(waits, MAX_WORDS);
  }
  return undefined;
}

const endOf = ({ status }: V1Job): { type: string; message?: string } | undefined =>
  status?.conditions?.find(({ type, status }) => ['Complete', 'Failed'].includes(type) && status === 'True');

const namespaceOf = ({ cronJob }: HookJob): string => cronJob.slice(0, cronJob.indexOf('/'));

/** Why no Job can be made from it, if none can. */
export function flawOf(name: string, found: V1CronJob | undefined): string | undefined {
  if (!found) return `the CronJob ${name} does not exist`;
  return found.spec?.suspend ? undefined : `the CronJob ${name} would also run by itself; set its spec.suspend to true`;
}

export class HookJobs {
  constructor(private readonly client: KubeClient) {}

  readCronJob(cronJob: string): Promise<V1CronJob | undefined> {
    const [namespace, name] = cronJob.split('/');
    return this.client.find<V1CronJob>(paths.cronJobs(namespace, name));
  }

  /** Makes the Job if there is none, and says how it stands. */
  async ask(job: HookJob, timeLeftMs: number): Promise<HookAnswer> {
    const namespace = namespaceOf(job);
    const running = { state: 'pending', words: `the Job ${namespace}/${jobName(job)} has not finished` } as const;
    try {
      const found = await this.client.find<V1Job>(paths.jobs(namespace, jobName(job)));
      if (!found) {
        const cronJob = await this.readCronJob(job.cronJob);
        const flaw = flawOf(job.cronJob, cronJob);
        if (flaw || !cronJob) return { state: 'failed', words: String(flaw) };
        await this.client.create(paths.jobs(namespace), jobFrom(cronJob, job, timeLeftMs));
      }
      const end = found && endOf(found);
      if (end?.type === 'Complete') return { state: 'done' };
      if (!end) return { ...running, askAgainMs: POLL_MS };
      const words = (await this.lastWords(job)) ?? oneLine(end.message ?? '', MAX_WORDS);
      return { state: 'failed', words: `${words} (from the Job ${namespace}/${jobName(job)})` };
    } catch (error) {
      if (hasCode(error, 409)) return running;
      if (!isRefusal(error) || hasCode(error, 500)) throw error;
      return { state: 'failed', words: oneLine((error as Error).message, MAX_WORDS) };
    }
  }

  async lastWords(job: HookJob): Promise<string | undefined> {
    const labelSelector = `job-name=${jobName(job)}`;
    return wordsOfPods(
      (await this.client.list(paths.pods(namespaceOf(job)), (pod: V1Pod) => pod, { labelSelector })).items,
    );
  }

  /** Deletes the Job and its pods, unless it has finished: its logs are then worth keeping. */
  async stop(job: HookJob): Promise<void> {
    const path = paths.jobs(namespaceOf(job), jobName(job));
    const found = await this.client.find<V1Job>(path);
    if (!found || endOf(found)) return;
    await this.client.request('DELETE', path, { body: { propagationPolicy: 'Background' } }).catch(unlessOvertaken);
  }
}
