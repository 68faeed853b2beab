/** Fresh reads and conditional writes of what Gantry keeps in Kubernetes. */
import type { V1ConfigMap, V1Node } from '@kubernetes/client-node';
import { withoutCanaryMarks, withTaintToggled, type NodeChange } from '../domain/attempt/marks.js';
import type { Plan } from '../domain/fleet/plan.js';
import type { NodeView } from '../domain/model/cluster.js';
import { changedKeys, parseJson, sameJson, valueAt } from '../domain/lib/json.js';
import { BORROWED_ANNOTATION, CLAIM_ANNOTATION, shadowName, STATE_MAP } from '../domain/model/names.js';
import { shadowOf, type BorrowedSettings, type Shadow } from '../domain/model/shadow.js';
import { missingState, parseState, type FleetState } from '../domain/model/fleet-state.js';
import { carryOut } from '../domain/fleet/instructions.js';
import type { NewEntry } from '../domain/model/events.js';
import { storedInstruction, type Instruction } from '../domain/model/instructions.js';
import { Attempts } from './attempts.js';
import type { ClusterCache } from './cache.js';
import { STATE_KEY, stateView, type StateMap } from './state-map.js';
import {
  hasCode,
  isOvertaken,
  retryOnConflict,
  unlessOvertaken,
  type KubeClient,
  type RequestOptions,
} from './client.js';
import { paths, SHADOW_API } from './paths.js';
import { nodeView, shadowView, type RawShadow } from './views.js';
import { hasCopyOf } from '../domain/model/borrowed.js';
import { shadowIn, sharesShadowsWithBrupop, withAttempts, heldNodes } from '../domain/model/snapshot.js';

type Part = 'spec' | 'status';

/** Longer than a webhook may take, so that a dead one shows as a refusal and not as a write that may yet land. */
const NODE_WRITE_TIMEOUT_MS = 40_000;
const MAX_TAINTS_AT_ONCE = 50;
const MAX_WAITING_INSTRUCTION_BYTES = 300_000;
const SET_ASIDE_KEY = 'unreadable-state.json';

/** What an instruction has done. */
export interface Carried {
  entries: NewEntry[];
  before: FleetState;
  after: FleetState;
}

export class CrdMissing extends Error {
  constructor() {
    super("the CRD of the shadows is missing; apply Gantry's chart again");
  }
}

function expectReadable({ unreadable }: FleetState): void {
  if (unreadable) throw new Error(`${unreadable}; gantry status says what to do`);
}

export class Records {
  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
    private readonly cache: ClusterCache,
    private readonly attempts: Attempts,
  ) {}

  async readNode(name: string): Promise<NodeView | undefined> {
    const cached = this.cache.cluster.nodes.get(name);
    const raw = await this.client.find<V1Node>(paths.nodes(name));
    if (cached && !raw) this.cache.informers.nodes.acceptDeletion(cached);
    return raw && this.sawNode(raw);
  }

  /** With its open attempt read afresh too, where `readNode` takes that from the cache. */
  async readNodeWithAttempt(name: string, state?: FleetState): Promise<NodeView | undefined> {
    const node = await this.readNode(name);
    if (!node) return undefined;
    const id = node.claim?.attempt || ((state ?? (await this.readState())).grants[node.uid]?.id ?? node.attempt?.id);
    const attempt = id && !node.format1Hold ? await this.attempts.read(id) : undefined;
    const isOpen = attempt?.node.uid === node.uid && attempt.stage.is !== 'Finished';
    return { ...withAttempts(this.cache.cluster, node), attempt: isOpen ? attempt : undefined };
  }

  /** Fails with 409 if the node has changed since it was read. */
  async writeNode(
    node: NodeView,
    { claim, unschedulable, taints, labels, annotations }: NodeChange,
  ): Promise<NodeView> {
    const metadata = {
      resourceVersion: node.resourceVersion,
      labels,
      annotations: { ...annotations, [CLAIM_ANNOTATION]: claim && JSON.stringify(claim) },
    };
    return this.sawNode(
      await this.client.patch(
        paths.nodes(node.name),
        { metadata, spec: { unschedulable, taints } },
        { timeoutMs: NODE_WRITE_TIMEOUT_MS },
      ),
    );
  }

  /** Keeps the Node's copy of the borrowed settings equal to `settings`. */
  async copyBorrowed(node: NodeView, settings: BorrowedSettings | undefined): Promise<void> {
    if (hasCopyOf(node, settings)) return;
    const annotations = { [BORROWED_ANNOTATION]: settings ? JSON.stringify(settings) : null };
    this.sawNode(await this.client.patch(paths.nodes(node.name), { metadata: { uid: node.uid, annotations } }));
  }

  /** Lets autoscalers have canaries again, and toggles taints. After a conflict, the next plan names the node anew. */
  async writeMarks({ unprotect, retaint }: Pick<Plan, 'unprotect' | 'retaint'>): Promise<void> {
    const write = (node: NodeView, change: NodeChange): Promise<unknown> =>
      this.writeNode(node, change).catch(unlessOvertaken);
    await Promise.all([
      ...unprotect.map((node) => write(node, withoutCanaryMarks(node))),
      ...retaint.slice(0, MAX_TAINTS_AT_ONCE).map((node) => write(node, withTaintToggled(node))),
    ]);
  }

  async readShadow(node: NodeView): Promise<Shadow | undefined> {
    const raw = await this.client.find<RawShadow>(this.shadowPath(node.name));
    return shadowOf(node, raw && this.sawShadow(raw));
  }

  /** Creates the shadow if need be. Fails with 409 while a predecessor's has yet to be collected. */
  async ensureShadow(node: NodeView): Promise<Shadow> {
    const existing = await this.readShadow(node);
    if (existing) return existing;
    this.expectNoBrupop(node.name);
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name: node.name, uid: node.uid }];
    const metadata = { name: shadowName(node.name), ownerReferences };
    const body = { apiVersion: SHADOW_API, kind: 'BottlerocketShadow', metadata, spec: { state: 'Idle' } };
    const created = await this.client.create<RawShadow>(paths.shadows(this.namespace), body).catch((error: unknown) => {
      throw hasCode(error, 404) ? new CrdMissing() : error;
    });
    return this.sawShadow(created);
  }

  /**
   * Replaces the given fields whole, and removes those set to undefined. It fails with 409 if the shadow has changed
   * since it was read, unless `unconditional`, which is for fields that the caller alone writes.
   */
  async writeShadow<P extends Part>(
    shadow: Shadow,
    part: P,
    fields: Shadow[P],
    { unconditional = false, lane }: { unconditional?: boolean; lane?: RequestOptions['lane'] } = {},
  ): Promise<Shadow> {
    const changed = unconditional
      ? (Object.keys(fields) as (keyof Shadow[P] & string)[])
      : changedKeys(shadow[part], fields);
    if (changed.length === 0) return shadow;
    this.expectNoBrupop(shadow.nodeName);
    const precondition = unconditional
      ? { op: 'test', path: '/metadata/uid', value: shadow.uid }
      : { op: 'replace', path: '/metadata/resourceVersion', value: shadow.resourceVersion };
    // The API server prunes a null, and unlike `remove`, adding one does not mind a field that is already absent.
    const edits = changed.map((key) => ({ op: 'add', path: `/${part}/${key}`, value: fields[key] ?? null }));
    const path = this.shadowPath(shadow.nodeName) + (part === 'status' ? '/status' : '');
    return this.sawShadow(await this.client.patch(path, [precondition, ...edits], { lane }));
  }

  /**
   * `edit` is tried on the cached shadow first, since the conditional write proves that copy current. If it comes to no
   * write, it runs again on a fresh read.
   */
  async updateShadow<P extends Part>(
    node: NodeView,
    part: P,
    edit: (shadow: Shadow) => Shadow[P] | Promise<Shadow[P]>,
  ): Promise<Shadow> {
    const apply = async (shadow: Shadow): Promise<Shadow> => this.writeShadow(shadow, part, await edit(shadow));
    const cached = shadowIn(this.cache.cluster, node);
    try {
      const written = cached && (await apply(cached));
      if (written && written !== cached) return written;
    } catch (error) {
      if (!isOvertaken(error)) throw error;
    }
    return retryOnConflict(async () => apply(await this.ensureShadow(node)));
  }

  async deleteShadow({ nodeName, uid, resourceVersion }: Shadow): Promise<void> {
    this.expectNoBrupop(nodeName);
    await this.client.request('DELETE', this.shadowPath(nodeName), {
      body: { preconditions: { uid, resourceVersion } },
    });
  }

  async readState(): Promise<FleetState> {
    return (await this.readStateMap())?.read() ?? missingState();
  }

  /** Fails with 409 if the state is no longer `before`, whose instructions it takes the place of. */
  async writeState(before: StateMap | undefined, state: FleetState): Promise<void> {
    expectReadable(state);
    const taken = Object.fromEntries(before?.instructions.map((key) => [key, null]) ?? []);
    await this.writeStateMap(before, { ...taken, [STATE_KEY]: JSON.stringify(state) });
  }

  private async writeStateMap(before: StateMap | undefined, data: Record<string, string | null>): Promise<void> {
    const raw = await (before
      ? this.client.patch<V1ConfigMap>(paths.configMaps(this.namespace, STATE_MAP), {
          metadata: { resourceVersion: before.resourceVersion },
          data,
        })
      : this.client.create<V1ConfigMap>(paths.configMaps(this.namespace), { metadata: { name: STATE_MAP }, data }));
    this.cache.informers.state.accept(stateView(raw), !before);
  }

  /** Stores a person's instruction, unless it would change nothing. */
  instruct(instruction: Instruction): Promise<Carried> {
    return retryOnConflict(async () => {
      const map = await this.readStateMap();
      const [before, { data = {}, instructions = [] } = {}] = [map?.read() ?? missingState(), map];
      expectReadable(before);
      const after = structuredClone(before);
      const entries = carryOut(after, instruction);
      if (entries.length === 0) return { entries, before, after };
      const waiting = instructions.reduce((sum, key) => sum + String(data[key]).length, 0);
      if (waiting > MAX_WAITING_INSTRUCTION_BYTES && instruction.kind !== 'pause')
        throw new Error('too many commands wait for a worker to take them in. Next: gantry doctor');
      // A worker of an earlier release would overlook the instruction. It cannot read the present format, and stops.
      const isOld = valueAt(parseJson(String(data[STATE_KEY])), ['format']) === 1;
      const fence = isOld && { [STATE_KEY]: JSON.stringify(parseState(data[STATE_KEY])) };
      await this.writeStateMap(map, { ...fence, ...storedInstruction(instruction, instructions) });
      return { entries, before, after };
    });
  }

  /** `edit` changes a draft in place, and may run more than once. */
  updateState<T>(edit: (draft: FleetState) => T): Promise<T> {
    return retryOnConflict(async () => {
      const map = await this.readStateMap();
      const before = map?.read() ?? missingState();
      expectReadable(before);
      const draft = structuredClone(before);
      const result = edit(draft);
      if (!sameJson(before, draft)) await this.writeState(map, draft);
      return result;
    });
  }

  /** Puts `state` in the place of one that cannot be read, whose text stays under another key. */
  async replaceUnreadableState(state: FleetState): Promise<boolean> {
    const path = paths.configMaps(this.namespace, STATE_MAP);
    const raw = await this.client.find<V1ConfigMap>(path);
    if (raw?.data?.[STATE_KEY] === undefined || !stateView(raw).read().unreadable) return false;
    const data = { [STATE_KEY]: JSON.stringify(state), [SET_ASIDE_KEY]: raw.data[STATE_KEY] };
    await this.client.patch(path, { metadata: { resourceVersion: raw.metadata?.resourceVersion }, data });
    return true;
  }

  async restoreUnreadableState(): Promise<boolean> {
    const path = paths.configMaps(this.namespace, STATE_MAP);
    const text = (await this.client.find<V1ConfigMap>(path))?.data?.[SET_ASIDE_KEY];
    if (text !== undefined) await this.client.patch(path, { data: { [STATE_KEY]: text, [SET_ASIDE_KEY]: null } });
    return text !== undefined;
  }

  /** An attempt that was under way when Brupop came still has to be finished. */
  private expectNoBrupop(nodeName: string): void {
    const { cluster } = this.cache;
    if (sharesShadowsWithBrupop(cluster, this.namespace) && !heldNodes(cluster).some(({ name }) => name === nodeName))
      throw new Error('Brupop is running in this namespace, so Gantry writes no shadow');
  }

  async readStateMap(): Promise<StateMap | undefined> {
    const raw = await this.client.find<V1ConfigMap>(paths.configMaps(this.namespace, STATE_MAP));
    const map = raw && stateView(raw);
    if (map) this.cache.informers.state.accept(map);
    return map?.resourceVersion === this.cache.stateMap?.resourceVersion ? this.cache.stateMap : map;
  }

  private shadowPath(nodeName: string): string {
    return paths.shadows(this.namespace, shadowName(nodeName));
  }

  private sawNode(raw: V1Node): NodeView {
    const node = nodeView(raw);
    this.cache.informers.nodes.accept(node);
    return withAttempts(this.cache.cluster, node);
  }

  private sawShadow(raw: RawShadow): Shadow {
    const shadow = shadowView(raw);
    this.cache.informers.shadows.accept(shadow);
    return shadow;
  }
}
