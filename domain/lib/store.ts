export interface Stored {
  name: string;
  uid: string;
  resourceVersion: string;
}

/** Objects by key, and by any number of secondary keys. */
export class Store<T> {
  private readonly byKey = new Map<string, T>();
  private readonly byIndex = new Map<string, Set<T>>();

  constructor(
    readonly keyOf: (item: T) => string,
    private readonly indexesOf: (item: T) => (string | undefined)[] = () => [],
    /** For a store that files an item under only some of its indexes, by how many items each has. */
    private readonly chosenFor: (item: T, sizeOf: (index: string) => number) => (string | undefined)[] = indexesOf,
  ) {}

  get(key: string): T | undefined {
    return this.byKey.get(key);
  }

  all(): T[] {
    return [...this.byKey.values()];
  }

  find(index: string): T[] {
    return [...(this.byIndex.get(index) ?? [])];
  }

  count(index: string, counts?: (item: T) => boolean): number {
    const items = this.byIndex.get(index);
    if (!items || !counts) return items?.size ?? 0;
    let total = 0;
    for (const item of items) if (counts(item)) total++;
    return total;
  }

  put(item: T): void {
    const key = this.keyOf(item);
    this.remove(key);
    this.byKey.set(key, item);
    for (const index of this.chosenFor(item, (one) => this.count(one))) {
      if (index !== undefined) this.byIndex.set(index, (this.byIndex.get(index) ?? new Set<T>()).add(item));
    }
  }

  remove(key: string): void {
    const item = this.byKey.get(key);
    if (item === undefined) return;
    this.byKey.delete(key);
    for (const index of this.indexesOf(item)) {
      if (index === undefined) continue;
      const members = this.byIndex.get(index);
      if (members?.delete(item) && members.size === 0) this.byIndex.delete(index);
    }
  }
}
