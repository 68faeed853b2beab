export interface Stored {
  name: string;
  uid: string;
  resourceVersion: string;
}

/** Objects by key, and by any number of secondary keys. */
export class Store<T> {
  private readonly byKey = new Map<string, T>();
  private readonly byIndex = new Map<string, Set<T>>();
  private remembered?: WeakMap<object, unknown>;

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

  /** For a search that may end early. */
  values(): IteratorObject<T> {
    return this.byKey.values();
  }

  /** It no longer follows this store. */
  copy(): Store<T> {
    const copy = new Store(this.keyOf, this.indexesOf, this.chosenFor);
    for (const [key, item] of this.byKey) copy.byKey.set(key, item);
    for (const [index, items] of this.byIndex) copy.byIndex.set(index, new Set(items));
    return copy;
  }

  /** Computes the answer about `subject` once for as long as the store stays as it is. */
  remember<Answer extends object>(subject: object, compute: () => Answer): Answer {
    const known = (this.remembered ??= new WeakMap());
    const answer = (known.get(subject) as Answer | undefined) ?? compute();
    known.set(subject, answer);
    return answer;
  }

  find(index: string): T[] {
    return [...(this.byIndex.get(index) ?? [])];
  }

  first(index: string): T | undefined {
    return this.byIndex.get(index)?.values().next().value;
  }

  count(index: string): number {
    return this.byIndex.get(index)?.size ?? 0;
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
    this.remembered = undefined;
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
