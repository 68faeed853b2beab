/** Long work that its caller may interrupt at each `yield`, so that the process stays responsive. */
export type Sliced<Result> = Generator<undefined, Result>;

export function* mapInSlices<Item, Result>(items: Iterable<Item>, map: (item: Item) => Result): Sliced<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    results.push(map(item));
    yield;
  }
  return results;
}

export function* filterInSlices<Item>(items: Item[], keep: (item: Item) => unknown): Sliced<Item[]> {
  const kept = yield* mapInSlices(items, keep);
  return items.filter((_, index) => kept[index]);
}

export function inOneGo<Result>(work: Sliced<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}
