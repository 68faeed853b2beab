/** What is left on nodes that Gantry may not or cannot undo, so that a person has to. */
import { isHeld } from '../attempt/next.js';
import { appName } from '../drain/availability.js';
import { shortList } from '../lib/text.js';
import { hasOldAgent } from '../model/shadow.js';
import type { Member } from '../rules/members.js';
import { borrowedFrom } from '../model/borrowed.js';
import { SKIP_ANNOTATION } from '../model/names.js';
import type { Snapshot } from '../model/snapshot.js';

/** Once an agent of Gantry's reports, the node says so itself, as `Armed`. */
const wasActivated = ({ shadow }: Member): boolean =>
  !shadow?.status.host && shadow?.status.current_state === 'StagedAndPerformedUpdate';

const runsOldAgent = ({ node, shadow }: Member): boolean => node.ready && hasOldAgent(shadow);

export function leftoverWarnings({ state, nodes, namespace }: Snapshot, members: Member[]): string[] {
  // Nothing on a Node says that a cordon is Brupop's, except its age.
  const aloneSince = state.aloneSince ? Date.parse(state.aloneSince) : Infinity;
  const inheritsCordon = ({ node }: Member): boolean =>
    node.cordonedBy === 'other' && !node.leaving && (node.cordonedAt ?? Infinity) < aloneSince;
  const unreturned = nodes.all().filter((node) => !node.managed && !isHeld(node) && borrowedFrom(node, undefined));
  const [cordoned = [], activated = [], outdated = []] = [inheritsCordon, wasActivated, runsOldAgent].map((has) =>
    members.filter(has).map(({ node }) => node.name),
  );
  const short = Object.keys(state.leftShort ?? {}).map(appName);
  return [
    short.length > 0 &&
      `These have had fewer Ready pods ever since Gantry evicted some: ${shortList(short, 10)}. Look at their pods with kubectl.`,
    cordoned.length > 0 &&
      `Cordoned before Gantry took over, perhaps by Brupop: ${shortList(cordoned, 20)}. Gantry lifts only its own cordons. Once Brupop is gone, run kubectl uncordon ${cordoned.length === 1 ? cordoned[0] : 'NODE'}`,
    activated.length > 0 &&
      `Brupop has activated an update on ${shortList(activated, 20)}, so any reboot installs it. Gantry finishes it once Brupop is gone and the node is uncordoned. To undo it, run apiclient update cancel on the host.`,
    outdated.length > 0 &&
      `The agents on ${shortList(outdated)} are from an earlier release of Gantry. If this lasts, run kubectl -n ${namespace} rollout status daemonset gantry-agent`,
    unreturned.length > 0 &&
      `Gantry has changed the update settings of ${shortList(unreturned.map(({ name }) => name))}, and cannot put them back without the opt-in label. Put the label on again, with the annotation ${SKIP_ANNOTATION}=true if the node must not be updated.`,
  ].filter((warning) => warning !== false);
}
