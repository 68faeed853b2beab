/** One boot of a simulated kubelet's pod worker: it starts, crashes and stops the pods that are bound to its node. */
import type { V1Pod } from '@kubernetes/client-node';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../domain/lib/backoff.js';
import { hasCode } from '../../kube/client.js';
import { paths } from '../../kube/paths.js';
import { crashed, lostAtBoot, statusFor, type Condition, type Restarts } from './pod-status.js';
import { componentOf, type Program } from './programs.js';
import type { MachineSite } from './site.js';
import { inBackground, insist } from '../support/wait.js';
import { isReady, keyOf, ownerKind, type Whole } from './world.js';

/** A pod says how to behave in this annotation, which can be changed while it runs. */
export const BEHAVIOUR = 'lab/behaviour';
export type Behaviour =
  | 'healthy'
  | 'crashloop'
  | 'flaky'
  | 'exitsOnce'
  | 'unready'
  | 'rejected'
  | 'complete'
  | 'fails'
  | 'neverStops'
  | 'cannotPull'
  | 'standby';

/** In these annotations, a pod says how long it takes to turn Ready, to end if it is to `complete`, and to stop. */
export const TIMINGS = { startMs: 'lab/start-ms', runMs: 'lab/run-ms', stopMs: 'lab/stop-ms' };

const timingOf = ({ metadata }: V1Pod, timing: keyof typeof TIMINGS): number =>
  Number(metadata?.annotations?.[TIMINGS[timing]] ?? 0);

/** `refreshPod` is the first report after a reboot on a pod that rode through it. */
export type KubeletStep = 'refreshPod' | 'startPod' | 'stopPod';

export interface KubeletHost {
  name: string;
  bootedAt: string;
  crashesWorkloads: boolean;
  /** What becomes of a healthy pod on this machine, if not that. */
  ailment?(pod: V1Pod): Behaviour | undefined;
  /** Asked when a pod starts, and again while it waits for its image. */
  cannotPull?(pod: V1Pod): boolean;
  /** Whether the agent's pod can start just now. */
  agentCanStart(): boolean;
  /** What really runs behind the pod, if anything does. */
  programFor(pod: V1Pod): Program | undefined;
  before(step: KubeletStep): void | Promise<void>;
}

interface Tracked {
  behaviour: string;
  life: AbortController;
  program?: Program;
  /** Its status still describes the boot before. */
  stale: boolean;
  restarts: Restarts;
}

interface Started {
  program: Program;
  /** The exit code of a program that is not started again. */
  ended?: Promise<number>;
}

/** A crashlooper races through these restart counts, so that no test waits for them. From there it backs off. */
const EARLY_RESTARTS = [1, 3, 104];
const CRASH_BACKOFF = { baseMs: 1000, maxMs: 300_000 };
const FLAKY_RUN_MS = 1000;
const PULL_RETRY_MS = 10_000;

export class Kubelet {
  private readonly pods = new Map<string, Tracked>();

  constructor(
    private readonly site: MachineSite,
    private readonly host: KubeletHost,
  ) {}

  sync(pod: Whole<V1Pod>, exists: boolean): void {
    const tracked = this.pods.get(pod.uid);
    const behaviour = exists ? this.behaviourOf(pod) : 'gone';
    if (tracked?.behaviour === behaviour) return;
    tracked?.life.abort();
    if (behaviour === 'gone') {
      this.pods.delete(pod.uid);
      return void tracked?.program?.stop();
    }
    const stale = tracked?.stale ?? pod.status?.phase === 'Running';
    const restarts = tracked?.restarts ?? (stale ? lostAtBoot(pod, this.host.bootedAt) : { count: 0 });
    const next: Tracked = { behaviour, life: new AbortController(), program: tracked?.program, stale, restarts };
    this.pods.set(pod.uid, next);
    inBackground(next.life.signal, behaviour === 'stopping' ? this.terminate(pod, next) : this.run(pod, next));
  }

  /** The machine has lost power. */
  async halt(): Promise<void> {
    const tracked = [...this.pods.values()];
    this.pods.clear();
    for (const { life } of tracked) life.abort();
    await Promise.all(tracked.map(async ({ program }) => program?.stop()));
  }

  private behaviourOf(pod: V1Pod): string {
    const asked = pod.metadata?.annotations?.[BEHAVIOUR] ?? 'healthy';
    if (pod.metadata?.deletionTimestamp && asked !== 'neverStops') return 'stopping';
    const isWorkload = ownerKind(pod) !== 'DaemonSet' && pod.metadata?.namespace !== this.site.namespace;
    if (asked !== 'healthy') return asked;
    return isWorkload && this.host.crashesWorkloads ? 'crashloop' : (this.host.ailment?.(pod) ?? asked);
  }

  private async run(pod: Whole<V1Pod>, tracked: Tracked): Promise<void> {
    const { signal } = tracked.life;
    if (pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed') return;
    if (tracked.behaviour === 'rejected') {
      await sleep(this.site.options.podStartMs, undefined, { signal });
      return this.report(pod, tracked, 'rejected');
    }
    // A real kubelet starts containers without waiting for its reports, so the agent can speak while pods are stale.
    const [started] = await Promise.all([this.start(pod, tracked), this.reportStopped(pod, tracked)]);
    if (started) return this.watchProgram(pod, tracked, started);
    await sleep(this.site.options.podStartMs, undefined, { signal });
    await this.pullImage(pod, tracked);
    if (tracked.behaviour === 'unready') return this.report(pod, tracked, 'notReady');
    if (tracked.behaviour === 'standby') return this.standBy(pod, tracked);
    await this.stay(pod, tracked, 'notReady', timingOf(pod, 'startMs'));
    await this.stay(pod, tracked, 'ready', timingOf(pod, 'runMs'));
    if (tracked.behaviour === 'complete') return this.report(pod, tracked, 'Succeeded');
    if (tracked.behaviour === 'fails') return this.report(pod, tracked, 'Failed');
    if (tracked.behaviour === 'exitsOnce') await this.crashOnce(pod, tracked, 2000);
    if (tracked.behaviour === 'flaky') return this.crashNowAndThen(pod, tracked);
    return tracked.behaviour === 'crashloop' ? this.crashLoop(pod, tracked) : this.report(pod, tracked, 'ready');
  }

  private async stay(pod: Whole<V1Pod>, tracked: Tracked, condition: Condition, ms: number): Promise<void> {
    if (ms === 0) return;
    await this.report(pod, tracked, condition);
    await sleep(ms, undefined, { signal: tracked.life.signal });
  }

  private async pullImage(pod: Whole<V1Pod>, tracked: Tracked): Promise<void> {
    const fails = (): boolean => tracked.behaviour === 'cannotPull' || this.host.cannotPull?.(pod) === true;
    if (fails()) await this.report(pod, tracked, 'pulling');
    while (fails()) await sleep(PULL_RETRY_MS, undefined, { signal: tracked.life.signal });
  }

  /** Of the standbys with one `app` label, only the leader is Ready. The oldest takes over once that is told to stop. */
  private async standBy(pod: Whole<V1Pod>, tracked: Tracked): Promise<never> {
    const { signal } = tracked.life;
    const { pods } = this.site.world;
    const isCandidate = ({ metadata, status }: V1Pod): boolean =>
      metadata?.labels?.app === pod.metadata?.labels?.app &&
      !metadata?.deletionTimestamp &&
      status?.phase === 'Running';
    const leads = (): boolean => {
      const candidates = pods.all().filter(isCandidate);
      return (candidates.find(isReady) ?? candidates[0])?.uid === pod.uid;
    };
    for (let leading = false; ; leading = leads()) {
      await this.report(pod, tracked, leading ? 'ready' : 'notReady');
      while (leads() === leading) await once(pods, 'change', { signal });
      await sleep(this.site.options.podStartMs, undefined, { signal });
    }
  }

  private async reportStopped(pod: Whole<V1Pod>, tracked: Tracked): Promise<void> {
    if (tracked.stale) {
      await sleep(this.site.options.stalePodsMs, undefined, { signal: tracked.life.signal });
      await this.host.before('refreshPod');
    }
    if (pod.status?.phase === 'Running') await this.report(pod, tracked, 'notReady');
    tracked.stale = false;
  }

  private async start(pod: Whole<V1Pod>, tracked: Tracked): Promise<Started | undefined> {
    const { signal } = tracked.life;
    while (componentOf(pod) === 'agent' && !this.host.agentCanStart()) await sleep(100, undefined, { signal });
    await this.host.before('startPod');
    signal.throwIfAborted();

    const program = (tracked.program ??= this.host.programFor(pod));
    if (!program) return undefined;
    const ended =
      pod.spec?.restartPolicy === 'Never' ? new Promise<number>((resolve) => (program.onEnd = resolve)) : undefined;
    await Promise.all([program.start(), sleep(this.site.options.podStartMs, undefined, { signal })]);
    return { program, ended };
  }

  private async crashOnce(pod: Whole<V1Pod>, tracked: Tracked, downMs: number): Promise<void> {
    tracked.restarts = crashed(tracked.restarts.count);
    await this.report(pod, tracked, 'crashing');
    await sleep(downMs, undefined, { signal: tracked.life.signal });
    tracked.restarts = { ...tracked.restarts, count: tracked.restarts.count + 1 };
  }

  /** It is Ready nearly all of the time. */
  private async crashNowAndThen(pod: Whole<V1Pod>, tracked: Tracked): Promise<never> {
    for (;;) {
      await this.report(pod, tracked, 'ready');
      await sleep(FLAKY_RUN_MS, undefined, { signal: tracked.life.signal });
      await this.crashOnce(pod, tracked, this.site.options.podStartMs);
    }
  }

  /** Without a readiness probe, a container counts as ready for as long as it runs. */
  private async crashLoop(pod: Whole<V1Pod>, tracked: Tracked): Promise<never> {
    const { signal } = tracked.life;
    const { podStartMs } = this.site.options;
    const probed = pod.spec?.containers.some(({ readinessProbe }) => readinessProbe);
    for (let crashes = 1; ; crashes++) {
      await this.report(pod, tracked, probed ? 'notReady' : 'ready');
      await sleep(podStartMs, undefined, { signal });
      const count = Math.max(tracked.restarts.count, EARLY_RESTARTS[crashes - 1] ?? 0);
      tracked.restarts = crashed(count);
      await this.report(pod, tracked, 'crashing');
      const lateCrashes = crashes - EARLY_RESTARTS.length + 1;
      const waitMs = lateCrashes > 0 ? backoffMs(lateCrashes, CRASH_BACKOFF.baseMs, CRASH_BACKOFF.maxMs) : podStartMs;
      await sleep(waitMs, undefined, { signal });
      tracked.restarts = { ...tracked.restarts, count: count + 1 };
    }
  }

  private async watchProgram(pod: Whole<V1Pod>, tracked: Tracked, { program, ended }: Started): Promise<void> {
    const { signal } = tracked.life;
    if (ended) return this.report(pod, tracked, (await ended) === 0 ? 'Succeeded' : 'Failed');
    const probed = pod.spec?.containers.some(({ readinessProbe }) => readinessProbe?.httpGet);
    for (
      let wasReady: boolean | undefined;
      wasReady === undefined || probed;
      await sleep(probed ? 300 : 0, undefined, { signal })
    ) {
      const ready = await program.isReady();
      if (ready !== wasReady) await this.report(pod, tracked, ready ? 'ready' : 'notReady');
      wasReady = ready;
    }
  }

  private async terminate(pod: Whole<V1Pod>, { life: { signal }, program }: Tracked): Promise<void> {
    await this.host.before('stopPod');
    const untilKilled = new Date(pod.metadata?.deletionTimestamp ?? 0).getTime() - Date.now();
    const stopMs = Math.max(this.site.options.podStopMs, Math.min(timingOf(pod, 'stopMs'), untilKilled));
    await Promise.all([program?.stop('SIGTERM'), sleep(stopMs, undefined, { signal })]);
    const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
    await this.ask(pod, signal, (path) => this.site.plane.admin.request('DELETE', path, { body }));
  }

  private report(pod: Whole<V1Pod>, { life: { signal }, restarts }: Tracked, condition: Condition): Promise<void> {
    const body = { metadata: { uid: pod.uid }, status: statusFor(pod, condition, restarts) };
    return this.ask(pod, signal, (path) => this.site.plane.admin.patch(`${path}/status`, body));
  }

  private async ask(
    pod: Whole<V1Pod>,
    signal: AbortSignal,
    request: (path: string) => Promise<unknown>,
  ): Promise<void> {
    await insist(signal, () =>
      request(paths.pods(pod.metadata?.namespace, pod.name)).catch((error: unknown) => {
        if (!hasCode(error, 404) && this.site.world.pods.get(keyOf(pod))?.uid === pod.uid) throw error;
      }),
    );
  }
}
