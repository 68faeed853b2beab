/** What an expedite adds to what the values allow. It adds nothing to approvals, pauses, halts or `updates.deny`. */
import { matches, parseSelector, type Labels } from '../../domain/lib/selector.js';
import type { SeenExpedite, SeenState } from './records.js';
import type { Allowances } from './values.js';

export class ExpediteHistory {
  /** By its `at`. One that is cancelled ends when it is seen to be gone. */
  private readonly seen = new Map<string, { expedite: SeenExpedite; endedAt: number }>();

  /** For the watch, which sees every state in order. */
  note({ expedites = [] }: SeenState, now: number): void {
    for (const [at, known] of this.seen)
      if (!expedites.some((one) => one.at === at)) known.endedAt = Math.min(known.endedAt, now);
    for (const expedite of expedites) this.seen.set(expedite.at, { expedite, endedAt: Date.parse(expedite.until) });
  }

  /** Those in force at some moment after `time`. `state` may be newer than the watch. */
  since(time: number, state: SeenState): SeenExpedite[] {
    const unseen = state.expedites?.filter(({ at, until }) => !this.seen.has(at) && Date.parse(until) > time) ?? [];
    return [...[...this.seen.values()].flatMap(({ expedite, endedAt }) => (endedAt > time ? expedite : [])), ...unseen];
  }
}

const covers = ({ nodes, selector, pool }: SeenExpedite, name: string, labels: Labels, values: Allowances): boolean =>
  (nodes?.includes(name) ?? true) &&
  (selector === undefined || matches(parseSelector(selector) ?? {}, labels)) &&
  (pool === undefined || values.forNode(labels).pool === pool);

/** `values` are those of the node's pool or, with `topLevel`, those of the cluster. */
export function withExpedites(
  values: Allowances,
  expedites: SeenExpedite[],
  { name, labels }: { name: string; labels: Labels },
  topLevel = false,
): Allowances {
  const own = expedites.filter((one) => covers(one, name, labels, values));
  if (own.length === 0) return values;
  const raising = own.filter(({ nodes, pool }) => topLevel || !values.ownsLimit || (nodes ?? pool));
  const raised = (size: number): number[] =>
    raising.map(({ maxConcurrent: { count = 0, percent } = {} }) =>
      percent ? Math.max(1, Math.floor((percent * size) / 100)) : count,
    );
  const soak = Math.min(values.canary.soak, ...own.map(({ soakMs = Infinity }) => soakMs));
  return {
    ...values,
    after: [],
    mayCordonAt: () => true,
    canary: { ...values.canary, soak, bake: 0 },
    nodesOut: (size) => Math.max(values.nodesOut(size), ...raised(size)),
    borrows: { ...values.borrows, ignoreWaves: true },
  };
}
