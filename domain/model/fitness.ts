/** What a node has lost of the resources and the freedom from taints that it had before its drain. */
import type { Baseline } from './attempt.js';
import type { NodeView } from './cluster.js';
import type { Rejection } from './fleet-state.js';

export interface Loss {
  subject: string;
  text: string;
  /** The key, if it is a taint. */
  taint?: string;
  rejection?: Rejection;
}

export function fitnessLosses(node: NodeView, fitness: Baseline['fitness']): Loss[] {
  const resources = Object.entries(fitness?.resources ?? {}).flatMap(([name, before]) => {
    const now = node.resources[name] ?? 0;
    return now < before ? { subject: name, text: `it has ${now} of its ${before} ${name}` } : [];
  });
  const taints = node.taints
    .filter((key) => fitness && !fitness.taints.includes(key))
    .map((key) => ({ subject: `taint ${key}`, text: `it has the new taint ${key}`, taint: key }));
  return [...resources, ...taints];
}
