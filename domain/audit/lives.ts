/** Which version each node ran when, as the history tells it. */
import type { Entry } from '../model/events.js';

/** One node, from its joining to its leaving. A successor of the same name has a life of its own. */
export interface Life {
  node: string;
  pool: string;
  variant?: string;
  /** Oldest first. The first is the version that it joined with. */
  versions: { at: number; version: string; pool: string }[];
  left?: Entry;
}

export const leftAt = ({ left }: Life): number => (left ? Date.parse(left.time) : Infinity);

/** `entries` are in order. A node whose joining is no longer on record has run its first known version since the first of them. */
export function livesIn(entries: Entry[]): Life[] {
  const [lives, present] = [[] as Life[], new Map<string, Life>()];
  for (const entry of entries) {
    const { event, node, pool = '', from, to, variant } = entry;
    if (!node || !['Joined', 'Updated', 'VersionChanged', 'Left'].includes(event)) continue;
    let life = present.get(node);
    if (!life) {
      const versions = from ? [{ at: Date.parse(String(entries[0]?.time)), version: from, pool }] : [];
      lives.push((life = { node, pool, versions }));
      present.set(node, life);
    }
    Object.assign(life, { pool, variant: variant ?? life.variant });
    // A node's first update can be on record a moment before its joining.
    if (to && (event !== 'Joined' || life.versions.length === 0))
      life.versions.push({ at: Date.parse(entry.time), version: to, pool });
    if (event !== 'Left') continue;
    life.left = entry;
    present.delete(node);
  }
  // Earlier releases noted no variant for a node that was never updated.
  const variants = new Map(lives.flatMap(({ pool, variant }) => (variant ? [[pool, variant]] : [])));
  for (const life of lives) life.variant ??= variants.get(life.pool);
  return lives;
}

export interface Census {
  time: number;
  /** How many nodes ran each version. */
  nodes: Record<string, number>;
}

/** At `steps` + 1 moments, from `since` to `until`. */
export function censuses(lives: Life[], since: number, until: number, steps: number): Census[] {
  const stepMs = (until - since) / steps;
  const all = Array.from({ length: steps + 1 }, (_, step): Census => ({ time: since + step * stepMs, nodes: {} }));
  for (const life of lives)
    for (const [index, { at, version }] of life.versions.entries()) {
      const endsAt = life.versions[index + 1]?.at ?? leftAt(life);
      for (let step = Math.max(0, Math.ceil((at - since) / stepMs)); Number(all[step]?.time) < endsAt; step++) {
        const { nodes } = all[step] as Census;
        nodes[version] = (nodes[version] ?? 0) + 1;
      }
    }
  return all;
}
