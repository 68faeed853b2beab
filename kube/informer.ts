import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, withJitter } from '../domain/lib/backoff.js';
import { mapInSlices, type Sliced } from '../domain/lib/slices.js';
import { Store, type Stored } from '../domain/lib/store.js';
import { hasCode, KubeError, type KubeClient, type Query, type Page } from './client.js';
import { inTurns } from './in-turns.js';

/** The server ends each watch after this long. One that outlives it is a dead connection. */
const WATCH_SECONDS = 60;
const CATCH_UP_SECONDS = 1;
const LOOK_FOR_CRD_EVERY_MS = 2000;

interface WatchEvent<Raw> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: Raw & { code?: number; metadata: { resourceVersion: string } };
}

export interface InformerOptions<Raw, View> {
  path: string;
  query?: Query;
  view: (raw: Raw) => View;
  /** Adds what other collections know of an item, at the moment that it is stored. */
  complete?: (item: View) => View;
  store: Store<View>;
  onChange: (item: View) => void;
  /** Gets what the same object was before, or that it is gone. */
  onTransition?: (item: View, before: View | undefined, isGone: boolean) => void;
  onStale?: () => void;
  onError: (error: unknown) => void;
  /** The collection is a custom resource, and is taken as empty while its CRD is missing. */
  custom?: boolean;
}

const isNewer = (a: string, b: string): boolean => BigInt(a) > BigInt(b);

/** Keeps a store equal to a collection: list, and watch. A broken watch goes on from where it was, if the server still can. */
export class Informer<Raw, View extends Stored> {
  /** False while the store may be missing changes. */
  live = false;
  missing = false;
  /** What the store is current up to. */
  private resourceVersion = '';

  constructor(
    private readonly client: KubeClient,
    private readonly options: InformerOptions<Raw, View>,
  ) {}

  /** Takes in the reply to a read or write of our own, ahead of the watch. Unless `isNew`, it never brings a deleted object back. */
  accept(item: View, isNew = false): void {
    const { store } = this.options;
    if (isNew || store.get(store.keyOf(item))?.uid === item.uid) this.put(item);
  }

  /** Takes in that a read of our own found the object gone. `item` is the copy that was held before that read. */
  acceptDeletion(item: View): void {
    const { store } = this.options;
    if (store.get(store.keyOf(item))?.uid === item.uid) this.remove(item);
  }

  async load(): Promise<string> {
    const { path, query, view, custom } = this.options;
    const listing = await this.client.list(path, view, query).catch((error: unknown) => {
      if (!custom || !hasCode(error, 404)) throw error;
    });
    this.missing = !listing;
    const { items = [], resourceVersion = '' } = listing ?? {};
    await inTurns(this.replaceWith(items));
    return resourceVersion;
  }

  private *replaceWith(items: View[]): Sliced<void> {
    const { store } = this.options;
    const listed = new Set<string>();
    yield* mapInSlices(items, (item) => listed.add(store.keyOf(item)));
    yield* mapInSlices(store.all(), (item) => listed.has(store.keyOf(item)) || this.remove(item));
    // A listing is believed even where it looks older, as it does after etcd is restored from a backup.
    yield* mapInSlices(items, (item) => this.put(item, true));
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      try {
        if (!(await this.catchUp(signal))) this.resourceVersion = await this.load();
        while (!this.missing) {
          await this.watch(WATCH_SECONDS, signal, () => (this.live = true));
          failures = 0;
        }
        this.live = true;
        await sleep(LOOK_FOR_CRD_EVERY_MS, undefined, { signal });
      } catch (error) {
        if (signal.aborted) return;
        if (this.live) failures = 0;
        this.live = false;
        this.options.onStale?.();
        if (hasCode(error, 410)) this.resourceVersion = '';
        // The 1st, 4th, 16th... failure, so that a long outage does not flood the log.
        if (Math.log2(++failures) % 2 === 0 && !hasCode(error, 410)) this.options.onError(error);
        await sleep(withJitter(backoffMs(failures, 200, 4000)), undefined, { signal }).catch(() => undefined);
      }
    }
  }

  /**
   * Takes in what a broken watch has missed, and says whether that worked. A resumed watch does not mark the end of its
   * backlog, so short ones are run until they reach the present, or bring nothing. Only then may the store count as live.
   */
  private async catchUp(signal: AbortSignal): Promise<boolean> {
    const { path, query } = this.options;
    if (!this.resourceVersion) return false;
    const head = await this.client
      .request<Page<unknown>>('GET', path, { query: { ...query, limit: '1' } })
      .catch((error: unknown) => (hasCode(error, 404) ? undefined : Promise.reject(error as Error)));
    const present = head?.metadata.resourceVersion;
    // Time runs backwards when etcd is restored from a backup.
    if (!present || isNewer(this.resourceVersion, present)) return false;
    try {
      for (let from = ''; from !== this.resourceVersion && isNewer(present, this.resourceVersion);) {
        from = this.resourceVersion;
        await this.watch(CATCH_UP_SECONDS, signal);
      }
      return true;
    } catch {
      return false;
    }
  }

  private async watch(seconds: number, stop: AbortSignal, onOpen?: () => void): Promise<void> {
    const { path, query, view } = this.options;
    const response = await this.client.open('GET', path, {
      query: {
        ...query,
        watch: 'true',
        resourceVersion: this.resourceVersion,
        allowWatchBookmarks: 'true',
        timeoutSeconds: `${seconds}`,
      },
      signal: stop,
      lane: 'watch',
      timeoutMs: (seconds + 10) * 1000,
    });
    onOpen?.();
    try {
      for await (const line of createInterface({ input: response, crlfDelay: Infinity })) {
        const { type, object } = JSON.parse(line) as WatchEvent<Raw>;
        if (type === 'ERROR') throw new KubeError(object.code ?? 500, JSON.stringify(object));
        if (type === 'DELETED') this.remove(view(object));
        else if (type !== 'BOOKMARK') this.put(view(object));
        this.resourceVersion = object.metadata.resourceVersion;
      }
      if (!response.complete) throw new Error('the watch was cut');
    } finally {
      if (!response.complete) response.destroy();
    }
  }

  private put(item: View, force = false): void {
    const { store, onChange, complete } = this.options;
    const known = store.get(store.keyOf(item));
    if (!force && known?.uid === item.uid && !isNewer(item.resourceVersion, known.resourceVersion)) return;
    store.put(complete?.(item) ?? item);
    this.options.onTransition?.(item, known?.uid === item.uid ? known : undefined, false);
    if (known && known.uid !== item.uid) onChange(known);
    onChange(item);
  }

  private remove(item: View): void {
    const { store, onChange, onTransition } = this.options;
    onTransition?.(item, store.get(store.keyOf(item)), true);
    store.remove(store.keyOf(item));
    onChange(item);
  }
}
