/**
 * The API of a cluster that looks like production, with everything behind it. Its hosts answer commands without an
 * agent. It follows the process's clock, be that fake or real.
 */
import { DAY, iso, MINUTE, SECOND } from '../../domain/lib/time.js';
import { CONFIG_MAP, DEFAULT_NAMESPACE as namespace, shadowName, STATE_MAP } from '../../domain/model/names.js';
import type { ShadowStatus } from '../../domain/model/shadow.js';
import type { Command, HostFacts } from '../../domain/protocol/index.js';
import type { RequestOptions } from '../../kube/client.js';
import type { RawShadow } from '../../kube/views.js';
import { MemoryApi, targetOf, type Item } from '../memory/api.js';
import { aHost } from '../memory/fixtures.js';
import { nodeObject, nodeStatus, POOLS } from './objects.js';
import { ProductionPods } from './pods.js';

const SHADOWS = 'bottlerocketshadows';
const [STAGE_MS, REBOOT_MS] = [20 * SECOND, 30 * SECOND];
/** In this time each agent reports once, and each node has one of its pods replaced. */
const ROUND_MS = 10 * MINUTE;

export const PRODUCTION_VALUES = {
  pools: POOLS.map((name) => ({ name, selector: `pool=${name}` })),
  updates: { checkInterval: '10m' },
  rollout: { maxConcurrent: '5%', canary: { soak: '1m', bake: '1m' } },
  temporal: { enabled: false, address: 'temporal.invalid:7233' },
};

/** The CPU time of this thread. A fake clock may replace the function, and not this copy. */
const threadCpuUsage = process.threadCpuUsage.bind(process);
export function threadCpuMs(): number {
  const { user, system } = threadCpuUsage();
  return (user + system) / 1000;
}

export class ProductionCluster extends MemoryApi {
  /** How many there have been, by method and resource. */
  readonly requests = new Map<string, number>();
  readonly updated = new Set<string>();
  /** What the cluster itself has cost. */
  cpuMs = 0;
  private readonly pods;
  private readonly wrongReboots: string[] = [];
  private readonly rebooted = new Set<string>();
  private readonly commandsTaken = new Set<string>();

  constructor(size: number) {
    super(() => Date.now());
    this.keptChanges = 20_000;
    const since = Date.now() - DAY;
    const names = Array.from({ length: size }, (_, number) => `ip-10-0-${number >> 8}-${number & 255}.ec2.internal`);
    names.forEach((name, number) => this.addNode(nodeObject(name, number, since), since));
    this.pods = new ProductionPods(this, names, (ms, act) => this.later(ms, act), since);
    for (const [name, data] of Object.entries({ [CONFIG_MAP]: {}, [STATE_MAP]: { 'state.json': '{"format":2}' } }))
      this.store('configmaps', { metadata: { name, namespace, uid: name }, data });
    const visit = (turn: number): void => {
      this.report(String(names[turn % size]), {});
      this.pods.churn(String(names[Math.floor(Math.random() * size)]));
      this.later(ROUND_MS / size, () => visit(turn + 1));
    };
    visit(0);
  }

  problems(): string[] {
    return [...this.wrongReboots, ...[...this.pods.outages].map((name) => `${name} went down`)];
  }

  override handle(method: string, path: string, request: RequestOptions = {}): unknown {
    const { plural, name = '', subresource } = targetOf(path);
    const kind = `${method} ${plural}${subresource ? `/${subresource}` : ''}`;
    this.requests.set(kind, (this.requests.get(kind) ?? 0) + 1);
    return this.timed(() => {
      const [, node] = /^spec\.nodeName=(.*)/.exec(request.query?.fieldSelector ?? '') ?? [];
      if (node) return { items: this.pods.on(node), metadata: {} };
      if (plural.endsWith('accessreviews')) return { status: { allowed: true } };
      if (plural === 'events') return {};
      if (subresource === 'eviction') return (this.pods.evict(name), {});
      const reply = super.handle(method, path, request);
      if (method === 'PATCH' && plural === 'pods') this.pods.notePatched(reply as Item);
      if (method === 'PATCH' && plural === SHADOWS) this.followShadow(reply as RawShadow);
      return reply;
    });
  }

  private timed<T>(act: () => T): T {
    const before = threadCpuMs();
    try {
      return act();
    } finally {
      this.cpuMs += threadCpuMs() - before;
    }
  }

  private later(ms: number, act: () => void): void {
    setTimeout(() => this.timed(act), ms).unref();
  }

  private addNode(node: Item, since: number): void {
    const { name, uid } = node.metadata;
    const host = aHost({ staged: undefined, checkIntervalMs: ROUND_MS });
    this.store('nodes', { ...node, status: nodeStatus(host.version, host.bootId, since) });
    const ownerReferences = [{ kind: 'Node', name, uid }];
    const metadata = { name: shadowName(name), namespace, uid: `shadow-${uid}`, ownerReferences };
    this.store(SHADOWS, { metadata, spec: { state: 'Idle' }, status: { host, reportedAt: iso(Date.now()) } });
  }

  private report(node: string, facts: Partial<HostFacts>, result?: ShadowStatus['result']): void {
    const shadow = this.find<Item & RawShadow>({ plural: SHADOWS, namespace, name: shadowName(node) }) as Item &
      RawShadow;
    const news = { host: { ...shadow.status?.host, ...facts }, reportedAt: iso(Date.now()), ...(result && { result }) };
    this.store(SHADOWS, { ...shadow, status: { ...shadow.status, ...news } });
  }

  private followShadow({ metadata, spec: { command } = {}, status }: RawShadow): void {
    const node = String(metadata.ownerReferences?.[0]?.name);
    if (status?.phase === 'UpToDate') this.updated.add(node);
    if (!command || this.commandsTaken.has(command.id)) return;
    this.commandsTaken.add(command.id);
    this.later(20, () => this.carryOut(node, command));
  }

  private carryOut(node: string, { id, action, version }: Command): void {
    const done = (facts: Partial<HostFacts>): void => this.report(node, facts, { id, state: 'done' });
    if (action === 'stage') {
      this.report(node, {}, { id, state: 'running' });
      return this.later(STAGE_MS, () => done({ staged: version }));
    }
    done({ armed: action !== 'disarm' });
    if (action !== 'reboot') return;
    if (this.pods.leftOn(node) > 0) this.wrongReboots.push(`${node} rebooted with pods on it`);
    if (this.rebooted.has(node)) this.wrongReboots.push(`${node} rebooted twice`);
    this.rebooted.add(node);
    this.later(REBOOT_MS, () => {
      const stored = this.find({ plural: 'nodes', name: node }) as Item;
      this.store('nodes', { ...stored, status: nodeStatus(version, id, Date.now()) });
      this.pods.restartOn(node);
      this.report(node, { bootId: id, version, armed: false, staged: undefined, chosen: undefined });
    });
  }
}
