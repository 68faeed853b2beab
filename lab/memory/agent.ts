/** The real agent behind its pod, and the simulated host's API behind its socket's path. */
import { writeFileSync } from 'node:fs';
import { setMaxListeners } from 'node:events';
import pino from 'pino';
import { runAgent } from '../../agent/agent.js';
import { APP_LABEL, COMPONENT_LABEL, DEFAULT_NAMESPACE, OPT_IN_LABEL, OPT_IN_VALUE } from '../../domain/model/names.js';
import type { Machine } from '../machines/machine.js';
import type { Program } from '../machines/programs.js';
import { workload } from '../machines/workloads.js';
import { APISERVER_HOST, tokenFor } from './apiserver.js';
import { connectionRefused, listeners } from './network.js';

export type AgentMachine = Pick<Machine, 'name' | 'uid' | 'up' | 'host' | 'files'>;

/** As the chart places it. */
export const AGENT_DAEMON_SET = workload('DaemonSet', 'gantry-agent', undefined, {
  namespace: DEFAULT_NAMESPACE,
  labels: { [APP_LABEL]: 'gantry', [COMPONENT_LABEL]: 'agent' },
  spec: {
    nodeSelector: { [OPT_IN_LABEL]: OPT_IN_VALUE },
    tolerations: [{ operator: 'Exists' }],
    priority: 2_000_001_000,
  },
});

export function serveHost(machine: AgentMachine): void {
  const { socketPath } = machine.files;
  listeners.set(socketPath, async ({ method, path, body }) => {
    if (!machine.up) throw connectionRefused(socketPath);
    const [status, reply] = await machine.host.answer(method, path, body);
    return { status, body: typeof reply === 'string' ? reply : JSON.stringify(reply) };
  });
}

export class MemoryAgent implements Program {
  private life?: AbortController;

  constructor(
    private readonly machine: AgentMachine,
    private readonly onCrash: (error: unknown) => void,
  ) {}

  start(): Promise<void> {
    if (this.life) return Promise.resolve();
    const { signal } = (this.life = new AbortController());
    setMaxListeners(0, signal);
    const { socketPath: hostSocket, bootIdFile } = this.machine.files;
    const tokenFile = `${bootIdFile}.token`;
    writeFileSync(tokenFile, tokenFor(this.machine));
    // The agent reads its CA file, and nothing here looks at the content.
    const apiserver = { url: `https://${APISERVER_HOST}`, caFile: tokenFile, tokenFile };
    const log = pino({}, { write: () => undefined });
    runAgent({ apiserver, hostSocket, bootIdFile, log, signal }).catch((error: unknown) => {
      if (!signal.aborted) this.onCrash(error);
    });
    return Promise.resolve();
  }

  isReady(): Promise<boolean> {
    return Promise.resolve(true);
  }

  stop(): Promise<void> {
    this.life?.abort();
    this.life = undefined;
    return Promise.resolve();
  }
}
