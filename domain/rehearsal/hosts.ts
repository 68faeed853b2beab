/** Stands in for the hosts and their agents, which do at once what they are told. */
import type { NodePlan } from '../fleet/plan.js';
import { sameJson } from '../lib/json.js';
import { iso } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { storedTally, type Shadow, type ShadowStatus } from '../model/shadow.js';
import { AGENT_VERSION, bareVersion, type HostFacts } from '../protocol/index.js';
import { compareVersions } from '../rules/versions.js';

/** So that an agent never counts as silent. */
const ALWAYS_FRESH = iso(Date.UTC(9999, 0));

function withHost(shadow: Shadow, changes: Partial<HostFacts>, status?: ShadowStatus): Shadow {
  const host = { ...(shadow.status.host as HostFacts), ...changes };
  const lock = bareVersion(host.versionLock ?? 'latest');
  const isChosen = (listed: string): boolean =>
    lock === 'latest' ? compareVersions(listed, host.version) > 0 : listed === lock && lock !== host.version;
  return {
    ...shadow,
    status: { ...shadow.status, ...status, host: { ...host, chosen: host.available.find(isChosen) } },
  };
}

/** For a node that has no agent yet, from what its kubelet says. */
export function imaginedShadow({ name, uid, bootId, osVersion: version = '', osVariant = '' }: NodeView): Shadow {
  const host: HostFacts = {
    ...{ bootId, version, variant: osVariant, arch: 'amd64', available: [version], check: { ok: true } },
    ...{ versionLock: 'latest', ignoreWaves: false, armed: false, agentVersion: AGENT_VERSION },
  };
  return { name, uid, resourceVersion: '', nodeName: name, nodeUid: uid, spec: {}, status: { host } };
}

/** For a host whose agent reports. It lists `version`, and with `isNewest` nothing above that. */
export function withOffer(shadow: Shadow, version: string | undefined, isNewest: boolean): Shadow {
  const { available = [], check = { ok: true } } = shadow.status.host ?? {};
  const listed = [...new Set([...available, version ?? []].flat())]
    .filter((one) => !isNewest || compareVersions(one, String(version)) <= 0)
    .sort((a, b) => compareVersions(b, a));
  const idle = { ...shadow, spec: { settings: shadow.spec.settings } };
  return withHost(idle, { available: listed, check }, { reportedAt: ALWAYS_FRESH, mayStage: undefined });
}

export const afterBoot = (shadow: Shadow, bootId: string, version: string): Shadow =>
  withHost(shadow, { bootId, version, staged: undefined, armed: false });

/** The shadow once the planner has written it and the host has obeyed, if that changes it. */
export function afterPlan(planned: NodePlan): Shadow | undefined {
  const { node, shadow, settings, mayStage, budgetWaitSince, blockedSince, noRoomSince } = planned;
  const { host, ...status } = shadow?.status ?? {};
  const clocks = { budgetWaitSince, blockedSince, noRoomSince };
  const isSame = Object.entries(clocks).every(([key, since]) => status[key as keyof typeof clocks] === since);
  if (!shadow || !host || (isSame && !mayStage && sameJson(settings, shadow.spec.settings))) return undefined;
  const facts = {
    // A host in lockdown has no settings to change.
    versionLock: host.versionLock && (settings?.versionLock?.value ?? host.versionLock),
    ignoreWaves: host.ignoreWaves === undefined ? undefined : (settings?.ignoreWaves?.value ?? host.ignoreWaves),
    staged: mayStage ?? host.staged,
  };
  const tally = mayStage ? { ...storedTally(shadow, { to: mayStage }), stagedInBoot: node.bootId } : status.tally;
  return withHost({ ...shadow, spec: { settings } }, facts, { ...clocks, tally });
}
