/** What a node says once it has counted against a release, or keeps one in doubt. */
import { lastUpdateOf, lastTally } from '../attempt/past.js';
import { lines } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { splitReleaseKey, failureOf, type FleetState, type Failure } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import { releaseOn, runningVersion, type Shadow } from '../model/shadow.js';
import { afterHalt } from './promotion.js';
import type { Situation } from './situation.js';

function givenUpAsLost({ releases }: FleetState, nodeName: string): Obstacle | undefined {
  const key = Object.keys(releases).find((one) => failureOf(releases[one], nodeName)?.reason === 'NodeLost');
  if (!key) return undefined;
  const message = `The node has not returned from its reboot into ${splitReleaseKey(key).version}, and no longer counts towards rollout.maxConcurrent.\nNext: read its console output, then restart the machine, or replace it and kubectl delete node ${nodeName}`;
  return { reason: 'NodeLost', message };
}

/** The failure that the node has been seen with on the version, unless a person has cleared it with a retry. */
export function unfitnessOf(
  state: FleetState,
  node: NodeView,
  shadow: Shadow | undefined,
  version: string,
): Failure | undefined {
  const release = state.releases[releaseOn(shadow, version)];
  const failure = failureOf(release, node.name);
  // The node's setback, its agent's silence or its being down tells of the other failures.
  if (!failure || !['GateFailed', 'NodeUnfit'].includes(failure.reason)) return undefined;
  const isCleared =
    !release?.doubts?.some((doubt) => doubt.node === node.name) &&
    (shadow?.status.retriedAt ?? '') > (lastUpdateOf(node, shadow)?.at ?? '');
  return release?.halt || !(failure.late ?? isCleared) ? failure : undefined;
}

/** It is no bar to leaving the release, so it applies only to a node that has nowhere to go. */
export function failedNode({ state, node, shadow, update }: Situation): Obstacle | undefined {
  const lost = node.ready ? undefined : givenUpAsLost(state, node.name);
  if (lost || (update && node.ready)) return lost;
  const version = runningVersion(node, shadow) ?? '';
  const release = state.releases[releaseOn(shadow, version)];
  const failure = unfitnessOf(state, node, shadow, version);
  if (!failure) {
    const doubt = release?.doubts?.find((one) => one.node === node.name && one.needsPerson);
    const message = `${version} has been in doubt since ${clock(doubt?.since ?? 0)}, so no further node starts on it: ${doubt?.text}.\nNext: fix that cause, or continue the rollout anyway with gantry resume --allow ${version}, or undo it with gantry rollback`;
    return doubt && { reason: 'ReleaseInDoubt', message };
  }
  const next = release?.halt
    ? `${version} is halted.\n${afterHalt(version)}`
    : `This counts against ${version}.\nNext: gantry rollback to undo it, or repair the node and clear this with gantry retry ${node.name}`;
  return failure.reason === 'GateFailed'
    ? { reason: 'GateFailed', message: lines(lastTally(node, shadow, 'update').setback?.message, next) }
    : {
        reason: 'NodeUnfit',
        message: lines(`The node is less healthy than before its update to ${version}: ${failure.text}.`, next),
      };
}
