/** What really runs behind a pod: Gantry's own containers as local processes, and the development server for Temporal. */
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { get as httpGet } from 'node:http';
import { get as httpsGet } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import pino from 'pino';
import { runAgent } from '../../agent/agent.js';
import type { Daemon } from '../support/processes.js';
import { Sandbox, type HostFiles } from './sandbox.js';
import { IMAGE, type Site } from './site.js';
import { toolPath } from '../support/tools.js';
import { insist } from '../support/wait.js';

export interface Program {
  start(): Promise<void>;
  isReady(): Promise<boolean>;
  stop(signal?: NodeJS.Signals): Promise<void>;
  /** Without this, a program that ends is started again, as by a kubelet. */
  onEnd?: (code: number) => void;
}

export interface SiteWithPrograms extends Site {
  programs: Set<GantryProcess>;
}

export const componentOf = (pod: V1Pod): string | undefined => pod.metadata?.labels?.['app.kubernetes.io/component'];

export class GantryProcess implements Program {
  readonly sandbox: Sandbox;
  daemon?: Daemon;
  onEnd?: (code: number) => void;
  /** Times it ended without being told to. */
  crashes = 0;
  private life?: AbortController;

  constructor(
    private readonly site: SiteWithPrograms,
    readonly pod: V1Pod,
    container: V1Container,
    private readonly host?: HostFiles,
  ) {
    this.sandbox = new Sandbox(site, pod, container);
  }

  /** Logs outlive pods, so they go by component and place. */
  get logName(): string {
    const { spec, metadata } = this.pod;
    return spec?.nodeName ? `${componentOf(this.pod)}-on-${spec.nodeName}` : String(metadata?.name);
  }

  async start(): Promise<void> {
    if (this.life) return;
    const { signal } = (this.life = new AbortController());
    const { site, sandbox } = this;
    await insist(AbortSignal.any([signal, site.signal]), () => sandbox.prepare(this.host, signal)).catch(
      () => undefined,
    );
    if (signal.aborted || site.signal.aborted) return;
    site.programs.add(this);
    if (site.options.agents === 'shared' && componentOf(this.pod) === 'agent') return this.runAgentHere(signal);
    const [, ...args] = sandbox.container.command ?? [];
    const daemon = (this.daemon = site.supervisor.daemon(this.logName, {
      command: toolPath('node'),
      args,
      env: sandbox.env,
      cwd: site.options.imageRoot,
    }));
    daemon.onCrash = (code) => {
      if (this.onEnd) return this.onEnd(code);
      this.crashes += 1;
      sleep(500, undefined, { signal }).then(
        () => this.revive(),
        () => undefined,
      );
    };
    daemon.start();
  }

  /** Starts the process again after a kill, unless its pod has gone meanwhile. */
  revive(): void {
    if (this.life && !this.site.signal.aborted) this.daemon?.start();
  }

  isReady(): Promise<boolean> {
    const { port, container } = this.sandbox;
    const probe = container.readinessProbe?.httpGet;
    if (!probe) return Promise.resolve(true);
    const get = probe.scheme === 'HTTPS' ? httpsGet : httpGet;
    return new Promise((resolve) => {
      // Like a kubelet, the probe does not verify the certificate.
      const options = { host: '127.0.0.1', port, path: probe.path, agent: false, rejectUnauthorized: false };
      get(options, (response) => resolve(response.resume().statusCode === 200)).on('error', () => resolve(false));
    });
  }

  async stop(signal?: NodeJS.Signals): Promise<void> {
    this.life?.abort();
    this.life = undefined;
    this.site.programs.delete(this);
    await this.daemon?.stop(signal);
  }

  /** The agent's own code, without a process of its own, for fleets too large for that. */
  private runAgentHere(life: AbortSignal): void {
    const {
      GANTRY_APISERVER_URL: url = '',
      GANTRY_CA_FILE: caFile = '',
      GANTRY_TOKEN_FILE: tokenFile = '',
    } = this.sandbox.env;
    const { socketPath: hostSocket = '', bootIdFile = '' } = this.host ?? {};
    const log = pino({}, { write: () => undefined });
    runAgent({ apiserver: { url, caFile, tokenFile }, hostSocket, bootIdFile, log, signal: life }).catch(() => {
      if (!life.aborted) this.crashes += 1;
    });
  }
}

/** There is one development server, so a pod gets it once every earlier pod has stopped. */
const vacated = new WeakMap<Site, Promise<unknown>>();

/** With a claim its database outlives the pod, and with an emptyDir only a reboot. */
function temporalStandIn(site: Site, pod: V1Pod): Program {
  const { temporal } = site;
  const hasVolume = pod.spec?.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim);
  const { promise: stopped, resolve: vacate } = Promise.withResolvers<undefined>();
  const turn = vacated.get(site);
  vacated.set(site, Promise.all([turn, stopped]));
  let state: 'waiting' | 'running' | 'stopped' = 'waiting';
  return {
    async start() {
      await turn;
      if (state !== 'waiting') return;
      state = 'running';
      await temporal.start('file');
    },
    isReady: () => Promise.resolve(true),
    async stop(signal) {
      const wasRunning = state === 'running';
      state = 'stopped';
      if (wasRunning) await (hasVolume || signal !== 'SIGTERM' ? temporal.kill() : temporal.loseDatabase());
      vacate(undefined);
    },
  };
}

export function programFor(site: SiteWithPrograms, pod: V1Pod, host: HostFiles): Program | undefined {
  const container = pod.spec?.containers.find(({ image }) => image === IMAGE);
  if (container) return new GantryProcess(site, pod, container, host);
  return pod.metadata?.namespace === site.namespace && componentOf(pod) === 'temporal'
    ? temporalStandIn(site, pod)
    : undefined;
}
