/** One boot of a simulated kubelet's pod worker: it starts, crashes and stops the pods that are bound to its node. */
import type { V1Pod } from '@kubernetes/client-node';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import { componentOf, programFor, type Program } from './programs.js';
import type { HostFiles } from './sandbox.js';
import type { Site } from './site.js';
import { inBackground, insist } from './wait.js';
import { keyOf, ownerKind, type Whole } from './world.js';

/** A pod says how to behave in this annotation, which can be changed while it runs. */
export const BEHAVIOUR = 'lab/behaviour';
export type Behaviour = 'healthy' | 'crashloop' | 'unready' | 'complete' | 'neverStops';

export interface KubeletHost extends HostFiles {
  name: string;
  crashesWorkloads: boolean;
  /** Whether the agent's pod can start just now. */
  agentCanStart(): boolean;
  before(step: 'startPod' | 'stopPod'): void | Promise<void>;
}

interface Tracked {
  behaviour: string;
  life: AbortController;
  program?: Program;
}

type Condition = 'ready' | 'notReady' | 'crashing' | 'Succeeded' | 'Failed';

function statusFor(pod: V1Pod, condition: Condition, restartCount = 0): object {
  const now = new Date().toISOString();
  const ready = condition === 'ready';
  const finished = condition === 'Succeeded' || condition === 'Failed';
  const exit = { terminated: { exitCode: condition === 'Succeeded' ? 0 : 1, finishedAt: now } };
  const state = finished
    ? exit
    : condition === 'crashing'
      ? { waiting: { reason: 'CrashLoopBackOff' } }
      : { running: { startedAt: now } };
  return {
    phase: finished ? condition : 'Running',
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: now }],
    containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: '',
      ready,
      restartCount,
      state,
      lastState: restartCount ? exit : {},
    })),
  };
}

export class Kubelet {
  private readonly pods = new Map<string, Tracked>();

  constructor(
    private readonly site: Site,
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
    const next: Tracked = { behaviour, life: new AbortController(), program: tracked?.program };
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
    return asked === 'healthy' && isWorkload && this.host.crashesWorkloads ? 'crashloop' : asked;
  }

  private async run(pod: Whole<V1Pod>, tracked: Tracked): Promise<void> {
    const { signal } = tracked.life;
    const step = (ms = this.site.options.podStartMs): Promise<void> => sleep(ms, undefined, { signal });
    if (pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed') return;
    if (pod.status?.phase === 'Running') await this.report(pod, signal, 'notReady');
    while (componentOf(pod) === 'agent' && !this.host.agentCanStart()) await step(100);

    await this.host.before('startPod');
    signal.throwIfAborted();

    const program = (tracked.program ??= programFor(this.site, pod, this.host));
    if (program) return this.runProgram(pod, program, signal);
    await step();
    if (tracked.behaviour === 'unready') return this.report(pod, signal, 'notReady');
    if (tracked.behaviour === 'complete') return this.report(pod, signal, 'Succeeded');
    if (tracked.behaviour !== 'crashloop') return this.report(pod, signal, 'ready');
    for (const restarts of [1, 3, 104]) {
      await this.report(pod, signal, 'crashing', restarts);
      await step();
    }
  }

  private async runProgram(pod: Whole<V1Pod>, program: Program, signal: AbortSignal): Promise<void> {
    const ended = pod.spec?.restartPolicy === 'Never' && new Promise<number>((resolve) => (program.onEnd = resolve));
    await Promise.all([program.start(), sleep(this.site.options.podStartMs, undefined, { signal })]);
    if (ended) return this.report(pod, signal, (await ended) === 0 ? 'Succeeded' : 'Failed');
    const probed = pod.spec?.containers.some(({ readinessProbe }) => readinessProbe?.httpGet);
    for (
      let wasReady: boolean | undefined;
      wasReady === undefined || probed;
      await sleep(probed ? 300 : 0, undefined, { signal })
    ) {
      const ready = await program.isReady();
      if (ready !== wasReady) await this.report(pod, signal, ready ? 'ready' : 'notReady');
      wasReady = ready;
    }
  }

  private async terminate(pod: Whole<V1Pod>, { life: { signal }, program }: Tracked): Promise<void> {
    await this.host.before('stopPod');
    await Promise.all([program?.stop('SIGTERM'), sleep(this.site.options.podStopMs, undefined, { signal })]);
    const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
    await this.ask(pod, signal, (path) => this.site.plane.admin.request('DELETE', path, { body }));
  }

  private report(pod: Whole<V1Pod>, signal: AbortSignal, condition: Condition, restarts?: number): Promise<void> {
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
