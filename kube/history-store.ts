/**
 * The history's ConfigMaps. `gantry-history` has the newest entries. Each full page of them moves to a numbered
 * ConfigMap, and the numbers are used in a circle, so the oldest page is the one that goes.
 */
import type { V1ConfigMap, V1OwnerReference } from '@kubernetes/client-node';
import { gunzipSync, gzipSync } from 'node:zlib';

import { errorMessage } from '../domain/lib/text.js';
import { droppedEntry, entryKey, type Entry } from '../domain/model/events.js';
import type { FleetState } from '../domain/model/fleet-state.js';
import { HISTORY_MAP } from '../domain/model/names.js';
import { parseHead, parsePage, type Head, type History } from '../domain/model/history-pages.js';
import { withAuthorsChecked } from './authors-policy.js';
import type { KubeClient } from './client.js';
import { paths } from './paths.js';

/** The chart's RBAC names each page. */
export const HISTORY_SIZE = { pages: 128, entriesPerPage: 2000 };
const KEY = 'history.json.gz';
const MAX_UNPACKED_BYTES = 32 * 2 ** 20;

export interface StoredPage<Content> {
  content: Content;
  metadata: V1ConfigMap['metadata'];
}

class Damaged extends Error {}

export class HistoryStore {
  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
    private readonly size = HISTORY_SIZE,
  ) {}

  readHead(): Promise<StoredPage<Head> | undefined> {
    return this.read(HISTORY_MAP, parseHead);
  }

  /** Fails with 409 if the head is no longer `before`. A page is made only of entries that are stored, so all writers make it alike. */
  async writeHead(before: StoredPage<Head> | undefined, head: Head): Promise<void> {
    const { entriesPerPage } = this.size;
    let { number, entries } = head;
    for (let stored = before?.content.entries.length ?? 0; stored >= entriesPerPage; stored -= entriesPerPage) {
      const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: HISTORY_MAP, uid: String(before?.metadata?.uid) };
      const name = this.pageName(number);
      const oldest = await this.client.find<V1ConfigMap>(paths.configMaps(this.namespace, name));
      await this.write(name, oldest, { format: 1, number, entries: entries.slice(0, entriesPerPage) }, [owner]);
      [number, entries] = [number + 1, entries.slice(entriesPerPage)];
    }
    await this.write(HISTORY_MAP, before, { ...head, number, entries });
  }

  /** Whatever can be read, back to the first page that is older than `since`. `state` is read first, so that an entry that moves on meanwhile is not missed. */
  async readAll(state: FleetState, since = ''): Promise<History> {
    const { pages, entriesPerPage } = this.size;
    const damage: string[] = [];
    const noting = async <Content>(read: Promise<StoredPage<Content> | undefined>): Promise<Content | undefined> =>
      (
        await read.catch((error: unknown) =>
          error instanceof Damaged ? void damage.push(errorMessage(error)) : Promise.reject(error as Error),
        )
      )?.content;
    const head = await noting(this.readHead());
    const found: Entry[][] = [];
    let dropped = 0;
    // Without the head, nothing says which pages there are.
    for (let number = (head?.number ?? (damage.length > 0 ? pages : 0)) - 1; number >= 0; number--) {
      if (head && head.number - number > pages) {
        dropped = (number + 1) * entriesPerPage;
        break;
      }
      const [name, known] = [this.pageName(number), damage.length];
      const page = await noting(this.read(name, parsePage));
      if (page && head && page.entries.every(({ time }) => time < since)) break;
      if (page && (!head || page.number === number)) found.unshift(page.entries);
      else if (head && damage.length === known) damage.push(`the ConfigMap ${name} is missing`);
    }
    const { entries: pending = [], dropped: lost } = state.history ?? {};
    const all = [
      ...found.flat(),
      ...(head?.entries ?? []),
      ...(await withAuthorsChecked(this.client, pending)),
      ...(lost ? [droppedEntry(lost)] : []),
    ];
    const asStored = [...Map.groupBy(all, entryKey).values()].map(([first]) => first as Entry);
    const entries = asStored.toSorted((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
    return { entries, asStored, directives: head?.directives, startedAt: head?.startedAt, dropped, damage };
  }

  private pageName(number: number): string {
    return `${HISTORY_MAP}-${number % this.size.pages}`;
  }

  private async read<Content>(
    name: string,
    parse: (json: string) => Content,
  ): Promise<StoredPage<Content> | undefined> {
    const raw = await this.client.find<V1ConfigMap>(paths.configMaps(this.namespace, name));
    if (!raw) return undefined;
    try {
      const json = gunzipSync(Buffer.from(raw.binaryData?.[KEY] ?? '', 'base64'), {
        maxOutputLength: MAX_UNPACKED_BYTES,
      });
      return { content: parse(json.toString()), metadata: raw.metadata };
    } catch (error) {
      const without = name === HISTORY_MAP ? 'start a new history' : 'go on without its entries';
      throw new Damaged(`the ConfigMap ${name} cannot be read (restore it, or delete it to ${without})`, {
        cause: error,
      });
    }
  }

  private async write(
    name: string,
    before: Pick<V1ConfigMap, 'metadata'> | undefined,
    content: object,
    ownerReferences?: V1OwnerReference[],
  ): Promise<void> {
    const binaryData = { [KEY]: gzipSync(JSON.stringify(content)).toString('base64') };
    const metadata = { name, ownerReferences, resourceVersion: before?.metadata?.resourceVersion };
    await (before
      ? this.client.patch(paths.configMaps(this.namespace, name), { metadata, binaryData })
      : this.client.create(paths.configMaps(this.namespace), { metadata, binaryData }));
  }
}
