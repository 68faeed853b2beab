/** Made-up snapshots, for the planner's table tests and its benchmark. */
import { newAttempt } from '../../domain/attempt/transitions.js';
import type { Attempt, Stage } from '../../domain/model/attempt.js';
import type { PdbView, NodeView, PodView } from '../../domain/model/cluster.js';
import { configFrom } from '../../domain/config/index.js';
import { policiesOf } from '../../domain/config/policies.js';
import { Incidents } from '../../domain/model/incidents.js';
import type { Reason } from '../../domain/model/reasons.js';
import { withDirectives } from '../../domain/model/state-format1.js';
import type { Needs } from '../../domain/model/workloads.js';
import { AGENT_VERSION, type HostFacts } from '../../domain/protocol/index.js';
import type { ShadowSpec, ShadowStatus } from '../../domain/model/shadow.js';
import { emptyCluster, withAttempts, type Snapshot, type Cluster } from '../../domain/model/snapshot.js';
import { parseState, type FleetState, type Grant } from '../../domain/model/fleet-state.js';
import { DAY, HOUR, iso } from '../../domain/lib/time.js';
import { AROUND_PODS } from '../../kube/cache.js';
import { VARIANT } from '../machines/host.js';
import { merged } from '../../domain/lib/json.js';
import type { Values } from '../testbed/installation.js';

/** A Wednesday noon. */
export const NOW = Date.parse('2027-01-06T12:00:00Z');

export const aHost = (facts: Partial<HostFacts> = {}): HostFacts => ({
  bootId: 'boot-1',
  version: '1.9.0',
  variant: VARIANT,
  arch: 'x86_64',
  versionLock: 'latest',
  ignoreWaves: false,
  check: { ok: true },
  available: ['1.10.0', '1.9.0'],
  chosen: '1.10.0',
  staged: '1.10.0',
  armed: false,
  agentVersion: AGENT_VERSION,
  ...facts,
});

export const NO_NEEDS: Needs = {
  requests: { pods: 1 },
  nodes: [],
  tolerations: [],
  beside: [],
  awayFrom: [],
  spreadsOver: [],
};

export const aPod = (name: string, fields: Partial<PodView> = {}): PodView => ({
  name,
  uid: `uid-${name}`,
  resourceVersion: '1',
  namespace: 'shop',
  labels: { app: 'web' },
  createdAt: NOW - DAY,
  phase: 'Running',
  ready: true,
  readyChangedAt: NOW - DAY,
  workload: 'shop/ReplicaSet/web',
  operated: false,
  nodeBound: false,
  longRunning: true,
  ignoresCordon: false,
  critical: false,
  emptyDir: false,
  volumeClaims: 0,
  needs: NO_NEEDS,
  graceMs: 30_000,
  placeholder: false,
  ...fields,
});

export const aPdb = (name: string, fields: Partial<PdbView> = {}): PdbView => ({
  name,
  uid: `uid-${name}`,
  resourceVersion: '1',
  namespace: 'shop',
  selector: { matchLabels: { app: name } },
  allowed: 1,
  healthy: 5,
  required: 4,
  expected: 5,
  alwaysAllowUnhealthy: false,
  ...fields,
});

export const aGrant = (name: string, fields: Partial<Grant> = {}): Grant => ({
  id: `attempt-${name}`,
  node: { name, uid: `uid-${name}` },
  pool: 'default',
  variant: VARIANT,
  goal: { kind: 'update', from: '1.9.0', to: '1.10.0' },
  grantedAt: iso(NOW),
  seen: 0,
  ...fields,
});

/** The fleet state's grants for these nodes. */
export const grantsFor = (...names: string[]): FleetState['grants'] =>
  Object.fromEntries(names.map((name) => [`uid-${name}`, aGrant(name)]));

type AttemptFixture = Partial<Omit<Attempt, 'stage'>> & { stage?: Stage | Stage['is'] };

/** By default it evicts the pods of node a. A snapshot gives it the id and the node that it is listed under. */
export const anAttempt = ({ stage = 'Evicting', ...fields }: AttemptFixture = {}): Attempt => ({
  ...newAttempt(aGrant('a')),
  stage: typeof stage === 'string' ? ({ is: stage } as Stage) : stage,
  runId: 'run-1',
  bootId: 'boot-1',
  deadline: iso(NOW + HOUR),
  ...fields,
});

/** One that has rebooted its node, and ended for `reason`. */
export const anEndedAttempt = (reason?: Reason, fields: AttemptFixture = {}): Attempt =>
  anAttempt({
    stage: 'Finished',
    orderedAt: iso(NOW),
    outcome: { reason, message: 'It ended.', retry: reason ? 'backoff' : 'now' },
    ended: { at: iso(NOW), retryAt: reason && iso(NOW + HOUR) },
    events: [{ type: 'Ended', at: iso(NOW) }],
    ...fields,
  });

const IN_SERVICE = ['Granted', 'Verifying', 'AfterUncordon', 'Finished'];

/** By default a healthy node on 1.9.0 that has 1.10.0 staged. */
export interface NodeFixture extends Partial<NodeView> {
  name: string;
  /** Null: no agent has ever reported. */
  host?: Partial<HostFacts> | null;
  spec?: ShadowSpec;
  status?: ShadowStatus;
}

export interface SnapshotFixture {
  nodes: NodeFixture[];
  /** By name, the attempts of nodes that have been deleted. */
  deleted?: Record<string, Attempt>;
  pods?: PodView[];
  pdbs?: PdbView[];
  /** The objects around the pods, by store. */
  around?: { [Kind in (typeof AROUND_PODS)[number]]?: ReturnType<Cluster[Kind]['all']> };
  /** The canary is off unless these turn it on. */
  values?: Values;
  /** Directives may be given by kind, as in `{ pause, expedites }`. */
  state?: Partial<FleetState>;
  now?: number;
  incidents?: Incidents;
}

export function aSnapshot({
  nodes,
  deleted = {},
  pods = [],
  pdbs = [],
  around = {},
  values = {},
  state,
  now = NOW,
  incidents = new Incidents(),
}: SnapshotFixture): Snapshot {
  const cluster = { ...emptyCluster(), incidents };
  const putAttempt = (name: string, attempt: Attempt, id = `attempt-${name}`): void =>
    cluster.attempts.put({ ...attempt, id, name: id, uid: id, node: { name, uid: `uid-${name}` } });
  for (const [name, attempt] of Object.entries(deleted)) putAttempt(name, attempt);
  for (const { host: facts, spec = {}, status, attempt, past = [], ...fields } of nodes) {
    const host = aHost(facts ?? {});
    const identity = { name: fields.name, uid: `uid-${fields.name}`, resourceVersion: '1' };
    const healthy = {
      managed: true,
      ready: true,
      readyChangedAt: NOW - DAY,
      bootId: host.bootId,
      osVersion: host.version,
      attachedVolumes: 0,
      resources: {},
      taints: [],
      allTaints: [],
      taintedByHand: false,
    };
    const node = { ...identity, createdAt: NOW - 30 * DAY, labels: {}, annotations: {}, ...healthy, ...fields };
    for (const [index, earlier] of past.entries()) putAttempt(node.name, earlier, `earlier-${index}-${node.name}`);
    if (attempt) putAttempt(node.name, attempt);
    const marks = { labels: [], annotations: [] };
    const isOut = attempt && !IN_SERVICE.includes(attempt.stage.is);
    const claim = isOut ? { attempt: `attempt-${node.name}`, marks, giveBackBy: attempt.deadline } : undefined;
    cluster.nodes.put(withAttempts(cluster, { claim, ...node }));
    if (facts === null) continue;
    const tally = host.staged
      ? { version: host.staged, reboots: 0, setbacks: 0, stagedInBoot: host.bootId }
      : undefined;
    cluster.shadows.put({
      ...identity,
      nodeName: node.name,
      nodeUid: node.uid,
      spec,
      status: { host, reportedAt: iso(now), tally, ...status },
    });
  }
  for (const pod of pods) {
    cluster.pods.put(pod);
    cluster.incidents.notePod(pod, undefined, now);
  }
  for (const pdb of pdbs) cluster.pdbs.put(pdb);
  for (const kind of AROUND_PODS) for (const item of around[kind] ?? []) cluster[kind].put(item as never);
  const config = configFrom(merged({ rollout: { canary: { nodes: 0 } } }, values));
  return {
    ...cluster,
    now,
    namespace: 'gantry',
    ...policiesOf({ current: config }),
    state: parseState(JSON.stringify({ format: 2, ...withDirectives(state ?? {}) })),
  };
}
