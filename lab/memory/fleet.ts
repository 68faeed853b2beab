/** A fleet on the in-memory API, with a clock that the test moves. Every node runs 1.9.0 and has 1.10.0 staged. */
import type { V1Node } from '@kubernetes/client-node';
import { setMaxListeners } from 'node:events';
import pino from 'pino';
import { configFrom, type Config } from '../../domain/config/index.js';
import { policiesOf } from '../../domain/config/policies.js';
import { iso } from '../../domain/lib/time.js';
import type { Attempt } from '../../domain/model/attempt.js';
import { OPT_IN_LABEL, OPT_IN_VALUE, CLAIM_ANNOTATION, SAFE_TO_EVICT_ANNOTATION } from '../../domain/model/names.js';
import { attemptView, type RawAttempt } from '../../kube/attempts.js';
import { ALL_KINDS } from '../../kube/cache.js';
import { kubeOver } from '../../kube/index.js';
import { paths } from '../../kube/paths.js';
import type { RawShadow } from '../../kube/views.js';
import type { Context } from '../../runtime/context.js';
import { aHost, NOW } from './fixtures.js';
import { merged } from '../../domain/lib/json.js';
import type { Values } from '../testbed/installation.js';
import { MemoryApi, MemoryClient } from './api.js';

const NAMESPACE = 'gantry';

/** Enough of a Session for the commands of the CLI, too. */
export interface Process extends Context {
  client: MemoryClient;
  config: { current: Config };
  options: { timeout: number };
}

export class MemoryFleet {
  now = NOW;
  readonly api = new MemoryApi(() => this.now);
  /** The actions that the agents have carried out, as `node action`. They do so at once. */
  readonly commands: string[] = [];
  agentsAnswer = true;
  private readonly config = { current: configFrom({}) };
  private readonly life = new AbortController();

  constructor(names: string[], values: Values = {}) {
    setMaxListeners(0, this.life.signal);
    this.configure(values);
    for (const [name, data] of Object.entries({
      'gantry-config': {},
      'gantry-state': { 'state.json': '{"format":2}' },
    }))
      this.api.handle('POST', paths.configMaps(NAMESPACE), { body: { metadata: { name }, data } });
    for (const name of names) this.addNode(name);
    this.api.on('change', ({ plural, object }) => {
      if (plural === 'bottlerocketshadows') queueMicrotask(() => this.answer(object.metadata.name.slice(4)));
    });
  }

  /** The canary is off unless these turn it on. */
  configure(values: Values): void {
    this.config.current = configFrom(merged({ rollout: { canary: { nodes: 0 } } }, values));
  }

  /** A worker or a command line, with a cache and a connection of its own. */
  async process(): Promise<Process> {
    const { signal } = this.life;
    const client = new MemoryClient(this.api);
    const kube = kubeOver(client, NAMESPACE);
    kube.cache.watch(ALL_KINDS, signal);
    await kube.cache.whenLive(signal);
    const { config } = this;
    const shared = { config, ...policiesOf(config), now: () => this.now, options: { timeout: 10_000 } };
    return { ...shared, kube, client, signal, log: pino({ enabled: false }, { write: () => undefined }) };
  }

  stop(): void {
    this.life.abort();
  }

  node(name: string): V1Node {
    return this.api.handle('GET', paths.nodes(name)) as V1Node;
  }

  shadow(name: string): RawShadow {
    return this.api.handle('GET', paths.shadows(NAMESPACE, `brs-${name}`)) as RawShadow;
  }

  claim(name: string): string | undefined {
    return this.node(name).metadata?.annotations?.[CLAIM_ANNOTATION];
  }

  /** The node's attempts, oldest first. */
  attempts(name: string): Attempt[] {
    const { items } = this.api.handle('GET', paths.attempts(NAMESPACE)) as { items: RawAttempt[] };
    return items.map(attemptView).filter(({ node }) => node.name === name);
  }

  /** Every node that has been cordoned at some time. */
  everCordoned(): string[] {
    const cordons = this.api.history.filter(({ object }) => (object as V1Node).spec?.unschedulable);
    return [...new Set(cordons.map(({ object }) => object.metadata.name))];
  }

  patchNode(name: string, body: object): void {
    this.api.handle('PATCH', paths.nodes(name), { body });
  }

  patchShadow(name: string, body: object): void {
    this.api.handle('PATCH', paths.shadows(NAMESPACE, `brs-${name}`), { body });
  }

  setReady(name: string, ready: boolean): void {
    this.patchNode(name, { status: { conditions: [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }] } });
  }

  addPod(name: string, nodeName: string, labels = {}): void {
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    const annotations = { [SAFE_TO_EVICT_ANNOTATION]: 'true' };
    this.api.handle('POST', paths.pods('shop'), {
      body: { metadata: { name, labels, annotations }, spec: { nodeName }, status },
    });
  }

  private addNode(name: string): void {
    const host = aHost();
    const nodeInfo = { bootID: host.bootId, osImage: `Bottlerocket OS ${host.version}` };
    const metadata = { name, labels: { [OPT_IN_LABEL]: OPT_IN_VALUE } };
    this.api.handle('POST', paths.nodes(), { body: { metadata, status: { nodeInfo } } });
    this.setReady(name, true);
    const tally = { version: host.staged, reboots: 0, setbacks: 0, stagedInBoot: host.bootId };
    const owned = { name: `brs-${name}`, ownerReferences: [{ kind: 'Node', uid: `uid-${name}` }] };
    const status = { host, reportedAt: iso(this.now), tally };
    this.api.handle('POST', paths.shadows(NAMESPACE), { body: { metadata: owned, spec: {}, status } });
  }

  private answer(name: string): void {
    const { spec, status } = this.shadow(name);
    if (!this.agentsAnswer || !spec?.command || spec.command.id === status?.result?.id) return;
    const { id, action } = spec.command;
    this.commands.push(`${name} ${action}`);
    this.patchShadow(name, { status: { result: { id, state: 'done' }, host: { armed: action !== 'disarm' } } });
  }
}
