/** The storage of the Kubernetes API, in memory: resource versions, conditional writes, selectors and watches. */
import { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { PassThrough } from 'node:stream';
import { setImmediate as nextTick } from 'node:timers/promises';
import { isRecord, sameJson, valueAt } from '../../domain/lib/json.js';
import { matches, parseSelector, type Labels } from '../../domain/lib/selector.js';
import { iso } from '../../domain/lib/time.js';
import { KubeClient, KubeError, type Query, type RequestOptions } from '../../kube/client.js';

export const ADMIN = 'lab-admin';

export interface Item {
  metadata: { name: string; namespace?: string; uid?: string; resourceVersion?: string; [field: string]: unknown };
  [field: string]: unknown;
}

interface Change {
  plural: string;
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: Item;
}

const FORGOTTEN: Change = { plural: '', type: 'DELETED', object: { metadata: { name: '' } } };

const PATH = /^\/(?:api\/v1|apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/([^/]+))?$/;

export interface Target {
  namespace?: string;
  plural: string;
  name?: string;
  subresource?: string;
}

export function targetOf(path: string): Target {
  const [, namespace, plural = '', name, subresource] = PATH.exec(path) ?? [];
  return { namespace, plural, name, subresource };
}

export const refusal = (code: number, message: string, causes?: object[]): KubeError =>
  new KubeError(code, JSON.stringify({ message, details: { causes } }));

function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const base = isRecord(target) ? target : {};
  const changed = Object.entries(patch).map(([key, value]) => [key, mergePatch(base[key], value)] as const);
  return Object.fromEntries(
    Object.entries({ ...base, ...Object.fromEntries(changed) }).filter(([, value]) => value !== null),
  );
}

/** Knows test, add, replace and remove on the fields of objects, and not on the items of lists. */
function jsonPatch(item: Item, operations: { op: string; path: string; value: unknown }[]): Item {
  const patched = { ...item };
  for (const { op, path, value } of operations) {
    const keys = path
      .split('/')
      .slice(1)
      .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
    const key = String(keys.pop());
    const parent = keys.reduce((outer, inner) => (outer[inner] = { ...(outer[inner] as Item) }), patched);
    if (op === 'test' && !sameJson(parent[key] ?? null, value)) throw refusal(422, `${path} has another value`);
    parent[key] = value ?? undefined;
  }
  return patched;
}

const OWNED_SPEC_FIELDS = ['unschedulable', 'taints', 'nodeName'];

/** Whoever writes a field that Gantry asks the owner of owns it. Each entry here is one field, which real ones are not. */
function withOwners(item: Item, sent: Item, manager: string | undefined, time: string): Item {
  const written = [
    ...['labels', 'annotations'].flatMap((kind) =>
      Object.keys(sent.metadata?.[kind] ?? {}).map((key) => ['metadata', kind, key]),
    ),
    ...OWNED_SPEC_FIELDS.map((key) => ['spec', key]).filter((path) => valueAt(sent, path) !== undefined),
  ];
  if (written.length === 0) return item;
  const fieldsOf = (path: string[]): object => path.reduceRight((inner, key) => ({ [`f:${key}`]: inner }), {});
  const before = (item.metadata.managedFields ?? []) as { fieldsV1: object }[];
  const kept = before.filter(({ fieldsV1 }) => !written.some((path) => sameJson(fieldsOf(path), fieldsV1)));
  const present = written.filter((path) => valueAt(item, path) !== undefined);
  const managedFields = [...kept, ...present.map((path) => ({ manager, time, fieldsV1: fieldsOf(path) }))];
  return { ...item, metadata: { ...item.metadata, managedFields } };
}

function selects({ namespace }: Target, { fieldSelector, labelSelector }: Query, item: Item): boolean {
  const hasField = (term: string): boolean => {
    const [field = '', wanted] = term.split('=');
    // An Event is selected by its source's component.
    return valueAt(item, field.replace(/^source$/, 'source.component').split('.')) === wanted;
  };
  return (
    (namespace === undefined || namespace === item.metadata.namespace) &&
    (fieldSelector?.split(',').every(hasField) ?? true) &&
    (!labelSelector || matches(parseSelector(labelSelector) ?? {}, (item.metadata.labels ?? {}) as Labels))
  );
}

export class MemoryApi extends EventEmitter<{ change: [Change]; compacted: [] }> {
  /** The change at index i has the resource version i + 1. */
  readonly history: Change[] = [];
  /** False saves CPU time in long runs: a watch outlives its timeout, and no other reply is streamed. */
  imitatesHttp = true;
  protected keptChanges = Infinity;
  private compactedAt = 0;
  /** The listings that have further pages, by the resource version that they show. */
  private readonly listings = new Map<string, Item[]>();
  private readonly collections = new Map<string, Map<string, Item>>();

  constructor(protected readonly now: () => number) {
    super();
    this.setMaxListeners(0);
  }

  /** Forgets the history, so that every watch that is behind ends in 410. */
  compact(): void {
    this.compactedAt = this.history.length;
    this.emit('compacted');
  }

  changesSince(resourceVersion: number): Change[] | undefined {
    return resourceVersion < this.compactedAt ? undefined : this.history.slice(resourceVersion);
  }

  plurals(): string[] {
    return [...this.collections.keys()];
  }

  /** The stored objects themselves, which the caller must not change. */
  all<T = Item>(plural: string): T[] {
    return [...this.collection(plural).values()] as T[];
  }

  find<T = Item>({ plural, namespace, name }: Target): T | undefined {
    return this.collection(plural).get(`${namespace}/${name}`) as T | undefined;
  }

  handle(method: string, path: string, request: RequestOptions = {}): unknown {
    const { query = {}, body } = request;
    const target = targetOf(path);
    const { namespace, plural, name, subresource } = target;
    const sent = JSON.parse(JSON.stringify(body ?? {})) as Item;
    if (plural === 'selfsubjectreviews') return { status: { userInfo: { username: ADMIN } } };
    if (plural.endsWith('reviews')) return {};
    if (!name && method === 'GET') return this.list(target, query);
    if (!name) {
      if (this.find({ ...target, name: sent.metadata.name }))
        throw refusal(409, `${sent.metadata.name} already exists`);
      const metadata = { uid: `uid-${sent.metadata.name}`, namespace, ...sent.metadata };
      return this.write(plural, withOwners({ ...sent, metadata }, sent, query.fieldManager, iso(this.now())));
    }
    const item = this.find(target);
    if (!item) throw refusal(404, `${plural} "${name}" not found`);
    if (method === 'GET') return item;
    if (method === 'DELETE' || subresource === 'eviction') return this.record(plural, 'DELETED', item);
    const object = Array.isArray(sent) ? jsonPatch(item, sent) : (mergePatch(item, sent) as Item);
    const { uid, resourceVersion } = item.metadata;
    if (object.metadata.resourceVersion !== resourceVersion || object.metadata.uid !== uid)
      throw refusal(409, `${plural} "${name}" has been modified`);
    if (sameJson(object, item)) return item;
    return this.write(plural, withOwners(object, sent, query.fieldManager, iso(this.now())));
  }

  /** Keeps the object as it is, without defaults, admission or a copy. */
  store(plural: string, object: Item): Item {
    return this.record(plural, this.find({ plural, ...object.metadata }) ? 'MODIFIED' : 'ADDED', object);
  }

  discard(plural: string, object: Item): void {
    this.record(plural, 'DELETED', object);
  }

  protected write(plural: string, object: Item): Item {
    return this.store(plural, object);
  }

  /** Every page shows the moment of the first. */
  private list(target: Target, query: Query): object {
    const [resourceVersion = `${this.history.length}`, from = '0'] = query.continue?.split(' ') ?? [];
    const key = JSON.stringify([resourceVersion, target, query.fieldSelector, query.labelSelector]);
    const items = this.listings.get(key) ?? this.all(target.plural).filter((item) => selects(target, query, item));
    const until = Number(from) + Number(query.limit ?? Infinity);
    if (until < items.length) this.listings.set(key, items);
    else this.listings.delete(key);
    const metadata = { resourceVersion, continue: until < items.length ? `${resourceVersion} ${until}` : undefined };
    return { items: items.slice(Number(from), until), metadata };
  }

  private collection(plural: string): Map<string, Item> {
    const collection = this.collections.get(plural) ?? new Map<string, Item>();
    this.collections.set(plural, collection);
    return collection;
  }

  private record(plural: string, type: Change['type'], object: Item): Item {
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion: `${this.history.length + 1}` } };
    const key = `${stored.metadata.namespace}/${stored.metadata.name}`;
    if (type === 'DELETED') this.collection(plural).delete(key);
    else this.collection(plural).set(key, stored);
    this.history.push({ plural, type, object: stored });
    if (this.history.length - this.compactedAt > this.keptChanges) this.history[this.compactedAt++] = FORGOTTEN;
    this.emit('change', { plural, type, object: stored });
    return stored;
  }
}

/** One process's connection. A test holds up its requests, or its watches, to put another process's work in between. */
export class MemoryClient extends KubeClient {
  /** Runs before each request takes effect. */
  before?: (method: string, path: string, query?: Query) => unknown;
  private withholding = false;
  private readonly watches = new Set<() => void>();
  private readonly replies = new Set<{ complete: boolean; end: () => void }>();

  constructor(private readonly api: MemoryApi) {
    super({ server: 'https://memory.invalid', credentials: () => Promise.resolve({}) });
  }

  /** While they are withheld, the watches stay open and say nothing. */
  withholdEvents(withholding: boolean): void {
    this.withholding = withholding;
    for (const deliver of this.watches) deliver();
  }

  /** As a lost connection would. */
  cutWatches(): void {
    for (const reply of this.replies) Object.assign(reply, { complete: false }).end();
  }

  /** As the end of its process would: nothing more is heard, and no later request lands. */
  disconnect(): void {
    this.withholdEvents(true);
    this.before = () => new Promise(() => undefined);
  }

  override async request<T>(method: string, path: string, request: RequestOptions = {}): Promise<T> {
    if (this.api.imitatesHttp) return super.request(method, path, request);
    await nextTick();
    request.signal?.throwIfAborted();
    await this.before?.(method, path, request.query);
    return JSON.parse(JSON.stringify(this.api.handle(method, path, request))) as T;
  }

  override async open(method: string, path: string, request: RequestOptions): Promise<IncomingMessage> {
    await nextTick();
    request.signal?.throwIfAborted();
    await this.before?.(method, path, request.query);
    const reply = Object.assign(new PassThrough(), { complete: true });
    if (request.query?.watch) this.watch(targetOf(path), request.query, reply, request.signal);
    else reply.end(JSON.stringify(this.api.handle(method, path, request)));
    return reply as unknown as IncomingMessage;
  }

  private watch(watched: Target, query: Query, reply: PassThrough & { complete: boolean }, signal?: AbortSignal): void {
    signal?.throwIfAborted();
    let seen = Number(query.resourceVersion);
    const end = (): void => {
      this.api.off('change', deliver).off('compacted', deliver);
      this.watches.delete(deliver);
      this.replies.delete(reply);
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      reply.end();
    };
    const timer = this.api.imitatesHttp ? setTimeout(end, Number(query.timeoutSeconds) * 1000).unref() : undefined;
    const deliver = (change?: Change): void => {
      if (reply.writableEnded) return end();
      if (this.withholding) return;
      // Most changes are of another collection.
      if (change && change.plural !== watched.plural && seen === this.api.history.length - 1) return void seen++;
      const changes = this.api.changesSince(seen);
      seen = this.api.history.length;
      const events = changes?.filter(
        ({ plural, object }) => plural === watched.plural && selects(watched, query, object),
      );
      for (const event of events ?? [{ type: 'ERROR', object: { code: 410 } }])
        reply.write(`${JSON.stringify(event)}\n`);
      if (!changes) end();
    };
    this.api.on('change', deliver).on('compacted', deliver);
    this.watches.add(deliver);
    this.replies.add(reply);
    signal?.addEventListener('abort', end);
    deliver();
  }
}
