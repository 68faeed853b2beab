/** Follows which pods serve each workload, and gathers the facts that availability.ts judges when Gantry takes one. */
import type { V1Job, V1Node, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { sameJson } from '../../domain/lib/json.js';
import { matches } from '../../domain/lib/selector.js';
import { MINUTE } from '../../domain/lib/time.js';
import { crowding, mismatch, tolerates, UNSCHEDULABLE_TAINT, volumesOf } from '../machines/placement.js';
import { isReady, keyOf, ownerKind, type Whole, type World } from '../machines/world.js';
import * as rules from './availability.js';
import { brokenIf, MARGIN_MS } from './steps.js';
import type { Allowances } from './values.js';

type Pod = Whole<V1Pod>;

export interface Outage extends rules.Workload {
  node: string;
  at: number;
  /** What would have kept the workload up, if anything. */
  remedy?: string;
}

export interface WatchSite {
  world: World;
  /** Gantry's. */
  namespace: string;
  /** Gantry has cordoned the node. */
  isOut(node: string): boolean;
  valuesOn(node: string): Allowances[];
  report(broken: string[]): void;
}

interface Group {
  pods: Map<string, Pod>;
  unreplaced: rules.Loss[];
}

const nodeOf = ({ spec }: V1Pod): string => spec?.nodeName ?? '';

const restartsOf = ({ status }: V1Pod): number | undefined => status?.containerStatuses?.[0]?.restartCount;

const standsBy = (pod: V1Pod): boolean => pod.status?.phase === 'Running' && !isReady(pod);

const groupKey = ({ namespace, kind, name }: rules.Workload): string => `${namespace}/${kind}/${name}`;

const covers = ({ metadata, spec }: V1PodDisruptionBudget, pod: V1Pod): boolean =>
  metadata?.namespace === pod.metadata?.namespace &&
  spec?.selector !== undefined &&
  matches(spec.selector, pod.metadata?.labels ?? {});

/** A crashlooper is Ready between its crashes, and serves nobody. A reboot ends a container for the reason Unknown. */
const crashedLately = ({ status }: V1Pod): boolean =>
  (status?.containerStatuses ?? []).some(({ lastState: { terminated: exit } = {} }) => {
    return exit && exit.reason !== 'Unknown' && Date.now() - new Date(exit.finishedAt ?? 0).getTime() < 10 * MINUTE;
  });

export class WorkloadWatch {
  /** Each time that Gantry took a workload's last Ready pod. */
  outages: Outage[] = [];
  private readonly groups = new Map<string, Group>();
  /** The next four are by pod UID. */
  private readonly serving = new Set<string>();
  private readonly terminating = new Set<string>();
  private readonly releasedBesideStandby = new Set<string>();
  /** The restart count of a pod that rode into a reboot, while its status still describes the boot before. */
  private readonly stale = new Map<string, number | undefined>();
  /** Pods that stopped serving through no act of Gantry's, which may not have seen that yet. */
  private justLost: { pod: Pod; at: number }[] = [];
  /** By the UID of a Job, the pod that Gantry evicted, unless another has failed since. */
  private readonly evictedFromJob = new Map<string, string>();

  constructor(private readonly site: WatchSite) {
    site.world.pods.on('change', (pod, exists) => this.onPod(pod, exists));
    site.world.jobs.on('change', (job) => this.judgeJob(job));
  }

  reset(): void {
    this.outages = [];
  }

  onReboot(node: string): void {
    const { world } = this.site;
    const riding = world.podsOn(node).filter(({ uid }) => this.serving.has(uid));
    for (const pod of riding) {
      this.stale.set(pod.uid, restartsOf(pod));
      this.serving.delete(pod.uid);
      this.onTaken(pod);
    }
    for (const pdb of world.budgets.all()) {
      if (!riding.some((pod) => covers(pdb, pod) && !this.isExempt(pod))) continue;
      const left = [...world.pods.all().filter(({ uid }) => this.serving.has(uid)), ...this.lostWithinMargin()];
      this.site.report(rules.budgetBrokenByReboot(node, pdb, left.filter((pod) => covers(pdb, pod)).length));
    }
  }

  /** What must not be left once Gantry has let go of a node. */
  leftovers(): string[] {
    return this.site.world.pods.all().flatMap((pod) => (this.site.isOut(nodeOf(pod)) ? [] : rules.leftReleased(pod)));
  }

  private isExempt(pod: Pod): boolean {
    const { namespace, labels } = pod.metadata ?? {};
    const isGantrys = namespace === this.site.namespace && labels?.['app.kubernetes.io/component'] !== undefined;
    return isGantrys || rules.mayGoDown(pod);
  }

  private lostWithinMargin(): Pod[] {
    this.justLost = this.justLost.filter(({ at, pod }) => Date.now() - at < MARGIN_MS && !this.serving.has(pod.uid));
    return this.justLost.map(({ pod }) => pod);
  }

  private regroup(pod: Pod, exists: boolean): Group | undefined {
    const workload = rules.workloadOf(pod);
    if (!workload) return undefined;
    const key = groupKey(workload);
    const group: Group = this.groups.get(key) ?? { pods: new Map(), unreplaced: [] };
    const before = group.pods.get(pod.uid);
    if (before && rules.isReleased(before) !== rules.isReleased(pod))
      this.releasedBesideStandby[[...group.pods.values()].some(standsBy) ? 'add' : 'delete'](pod.uid);
    if (exists) group.pods.set(pod.uid, pod);
    else group.pods.delete(pod.uid);
    if (group.pods.size > 0) this.groups.set(key, group);
    else this.groups.delete(key);
    return group;
  }

  private onPod(pod: Pod, exists: boolean): void {
    const { uid, metadata, status } = pod;
    const group = this.regroup(pod, exists);
    if (!exists || !isReady(pod) || this.stale.get(uid) !== restartsOf(pod)) this.stale.delete(uid);
    const stays = exists && !metadata?.deletionTimestamp;
    const [served, serves] = [this.serving.has(uid), stays && isReady(pod) && !this.stale.has(uid)];
    const evicted =
      !stays &&
      !this.terminating.has(uid) &&
      this.site.isOut(nodeOf(pod)) &&
      status?.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI');
    this.terminating[exists && !stays ? 'add' : 'delete'](uid);
    this.serving[serves ? 'add' : 'delete'](uid);

    if (stays && status?.phase === 'Failed') this.evictedFromJob.delete(metadata?.ownerReferences?.[0]?.uid ?? '');
    if (evicted) this.onEvicted(pod);
    if (serves && !served) group?.unreplaced.shift();
    if (served && evicted) this.onTaken(pod);
    else if (served && !serves) this.justLost.push({ pod, at: Date.now() });
  }

  private onEvicted(pod: Pod): void {
    if (this.isExempt(pod)) return;
    const { world } = this.site;
    const values = this.site.valuesOn(nodeOf(pod));
    this.site.report(rules.workDestroyed(pod, values));
    for (const pdb of world.budgets.all()) if (covers(pdb, pod)) this.site.report(rules.surgedPastBudget(pod, pdb));
    if (ownerKind(pod) !== 'Job' || pod.status?.phase !== 'Running' || !rules.isWorkProtected(pod, values)) return;
    const { uid = '', name } = pod.metadata?.ownerReferences?.[0] ?? {};
    this.evictedFromJob.set(uid, keyOf(pod));
    // The watch on Jobs may be ahead of the one on pods.
    const job = world.jobs.get(`${pod.metadata?.namespace}/${name}`);
    if (job) this.judgeJob(job);
  }

  private judgeJob(job: Whole<V1Job>): void {
    const pod = this.evictedFromJob.get(job.uid);
    const failed = job.status?.conditions?.some(({ reason = '' }) => /BackoffLimit|PodFailurePolicy/.test(reason));
    this.site.report(brokenIf(pod && failed, 10, `Job ${keyOf(job)} failed for good, because ${pod} was evicted`));
  }

  /** An eviction or a reboot has taken a pod that served. */
  private onTaken(pod: Pod): void {
    const workload = rules.workloadOf(pod);
    if (!workload || this.isExempt(pod) || crashedLately(pod)) return;
    // A detached pod has to go once its Deployment has.
    if (rules.isReleased(pod) && !this.site.world.deployments.get(`${workload.namespace}/${workload.name}`)) return;
    const group = this.groups.get(groupKey(workload));
    const siblings = [...(group?.pods.values() ?? [])].filter(({ uid }) => uid !== pod.uid);
    const isSibling = (other: Pod): boolean => sameJson(rules.workloadOf(other), workload);
    const loss = { node: nodeOf(pod), confined: this.isConfined(pod) };
    const staysUp = siblings.some(({ uid }) => this.serving.has(uid)) || this.lostWithinMargin().some(isSibling);
    if (!staysUp)
      this.onOutage(workload, this.lastLoss(pod, workload, { ...loss, unreplaced: group?.unreplaced ?? [] }, siblings));
    if (!rules.isReleased(pod)) group?.unreplaced.push(loss);
  }

  private onOutage(workload: rules.Workload, loss: rules.LastLoss): void {
    const remedy = rules.remedyFor(loss, this.site.valuesOn(loss.node));
    this.outages.push({ ...workload, node: loss.node, at: Date.now(), remedy });
    const what = `${workload.kind} ${workload.namespace}/${workload.name} lost its last Ready pod on ${loss.node}`;
    this.site.report(brokenIf(remedy, 10, `${what}, and ${remedy} would have kept it up`));
  }

  private lastLoss(
    pod: Pod,
    { namespace, kind, name }: rules.Workload,
    loss: rules.Loss & Pick<Group, 'unreplaced'>,
    siblings: Pod[],
  ): rules.LastLoss {
    const { deployments, services, budgets, volumes } = this.site.world;
    const deployment = kind === 'Deployment' ? deployments.get(`${namespace}/${name}`) : undefined;
    const selectors = [
      ...services
        .all()
        .flatMap(({ metadata, spec }) => (metadata?.namespace === namespace ? { matchLabels: spec?.selector } : [])),
      ...budgets.all().flatMap((pdb) => (covers(pdb, pod) ? (pdb.spec?.selector ?? []) : [])),
    ].filter((selector) => matches(selector, pod.metadata?.labels ?? {}));
    return {
      ...loss,
      // A workload that has been scaled down since misses fewer pods.
      unreplaced: loss.unreplaced.slice(0, (deployment?.spec?.replicas ?? Infinity) - 1),
      released: rules.isReleased(pod),
      releasedBesideStandby: this.releasedBesideStandby.has(pod.uid) && siblings.some(standsBy),
      deployment,
      hasUnreadySibling: siblings.some((other) => !isReady(other)),
      hasExclusiveVolume: volumesOf(pod, volumes.all()).some(({ spec }) =>
        spec?.accessModes?.every((mode) => mode.startsWith('ReadWriteOnce')),
      ),
      selectedByHash: selectors.some((selector) => JSON.stringify(selector).includes(`"${rules.HASH_LABEL}"`)),
    };
  }

  private isConfined(pod: Pod): boolean {
    const { nodes, volumes } = this.site.world;
    if (pod.metadata?.annotations?.['lab/pinned'] || tolerates(pod.spec, UNSCHEDULABLE_TAINT)) return true;
    // A node that Gantry has taken out will be back.
    const inService = (node: Whole<V1Node>): V1Node =>
      this.site.isOut(node.name)
        ? { ...node, spec: { taints: node.spec?.taints?.filter(({ key }) => !key.startsWith('node.kubernetes.io/')) } }
        : node;
    const others = nodes.all().filter(({ name }) => name !== nodeOf(pod));
    return others.map(inService).every((node) => mismatch(pod, node, volumes.all()) ?? crowding(pod, node, [], []));
  }
}
