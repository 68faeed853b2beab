/**
 * Gantry's pods tolerate a cordon, so that they can return to a node that only they could uncordon. The scheduler cannot
 * prefer nodes that are not cordoned, so a label stands for other people's cordons, and the chart's affinity avoids it.
 */
import type { NodeChange } from '../attempt/marks.js';
import { SECOND } from '../lib/time.js';
import type { NodeView, PodView } from '../model/cluster.js';
import { isUninstalling } from '../model/directives.js';
import { CORDON_SEEN_LABEL } from '../model/names.js';
import { isInService, ownPods, type Snapshot } from '../model/snapshot.js';

/** The label holds the second in which it was set. */
export function cordonLabelChange(snapshot: Snapshot, node: NodeView): NodeChange | undefined {
  const wanted = node.cordonedBy === 'other' && ownPods(snapshot).length > 0 && !isUninstalling(snapshot.state);
  if (wanted === CORDON_SEEN_LABEL in node.labels) return undefined;
  return { labels: { [CORDON_SEEN_LABEL]: wanted ? `${Math.floor(snapshot.now / SECOND)}` : null } };
}

/**
 * Gantry's pods that landed on a cordoned node before its label did. Their replacements are younger than the label, so a
 * pod with nowhere else to go is moved once at most.
 */
export function strayPods(snapshot: Snapshot, node: NodeView): PodView[] {
  const seenBy = Number(node.labels[CORDON_SEEN_LABEL]) * SECOND + SECOND;
  if (node.cordonedBy !== 'other' || !(snapshot.now > seenBy + SECOND)) return [];
  const strays = ownPods(snapshot).filter(
    ({ nodeName, longRunning, createdAt }) =>
      nodeName === node.name && longRunning && createdAt >= (node.cordonedAt ?? Infinity) && createdAt <= seenBy,
  );
  return strays.length > 0 && snapshot.nodes.all().some(isInService) ? strays : [];
}
