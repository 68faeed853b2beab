/** The controllers, the scheduler and the kubelets of a large cluster. Each reaction costs the same at any size. */
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { clock, SECOND } from '../../domain/lib/time.js';
import { TEMPLATE_HASH_LABEL } from '../../domain/model/names.js';
import { refusal, type Item, type MemoryApi } from '../memory/api.js';
import { controllerObjects, pdbObject, podObject, podStatus, workloadsFor, type Workload } from './objects.js';

const [START_MS, STOP_MS] = [10 * SECOND, 5 * SECOND];
/** A prime, so that the pods are dealt evenly, and a workload's are scattered. */
const STRIDE = 104_729;
/** Smaller workloads would go down when a pod churns. */
const CHURNS_FROM_REPLICAS = 10;

interface Pod {
  object: Item;
  workload: Workload;
  node: string;
  ready?: boolean;
  isReplaced?: boolean;
  isStopping?: boolean;
}

export type Later = (ms: number, act: () => void) => void;

export class ProductionPods {
  /** The workloads that have lost their last Ready pod. */
  readonly outages = new Set<string>();
  private readonly byName = new Map<string, Pod>();
  private readonly byNode;
  private readonly healthy = new Map<Workload, { count: number; changedAt: number }>();
  private made = 0;

  constructor(
    private readonly api: MemoryApi,
    private readonly nodes: string[],
    private readonly later: Later,
    since: number,
  ) {
    this.byNode = new Map(nodes.map((name) => [name, new Set<Pod>()]));
    for (const workload of workloadsFor(nodes.length)) {
      if (workload.kind === 'Deployment') for (const one of controllerObjects(workload)) api.store(...one);
      for (let count = 0; count < workload.replicas; count++)
        this.setReady(this.create(workload, String(nodes[(this.made * STRIDE) % nodes.length]), since), true, since);
    }
  }

  on(node: string): Item[] {
    return this.podsOn(node).map(({ object }) => object);
  }

  /** Those that a drain should have moved. */
  leftOn(node: string): number {
    return this.podsOn(node).filter(({ workload }) => workload.kind !== 'DaemonSet').length;
  }

  evict(name: string): void {
    const pod = this.byName.get(name);
    if (!pod) throw refusal(404, `pods "${name}" not found`);
    const { replicas, maxUnavailable = Infinity } = pod.workload;
    if (pod.ready && Number(this.healthy.get(pod.workload)?.count) <= replicas - maxUnavailable)
      throw refusal(429, "It would violate the pod's disruption budget.", [{ reason: 'DisruptionBudget' }]);
    this.stop(pod);
  }

  /** A pod that has lost its hash is replaced, and goes on serving. */
  notePatched(object: Item): void {
    const pod = this.byName.get(object.metadata.name);
    if (pod) pod.object = object;
    if (pod && !(object as V1Pod).metadata?.labels?.[TEMPLATE_HASH_LABEL]) this.replace(pod);
  }

  /** Deletes a pod of the node, as a deploy or an autoscaler would. */
  churn(node: string): void {
    const mayGo = ({ workload }: Pod): boolean =>
      workload.kind === 'Deployment' && workload.replicas >= CHURNS_FROM_REPLICAS;
    const pods = this.podsOn(node).filter(mayGo);
    const pod = pods[Math.floor(Math.random() * pods.length)];
    if (pod) this.stop(pod);
  }

  /** After a boot. */
  restartOn(node: string): void {
    for (const pod of this.podsOn(node)) this.start(pod);
  }

  private podsOn(node: string): Pod[] {
    return [...(this.byNode.get(node) ?? [])];
  }

  private create(workload: Workload, node: string, now: number): Pod {
    const pod = { object: this.api.store('pods', podObject(workload, this.made++, node, now)), workload, node };
    this.byName.set(pod.object.metadata.name, pod);
    this.byNode.get(node)?.add(pod);
    return pod;
  }

  private start(pod: Pod): void {
    this.later(SECOND, () => this.setReady(pod, false));
    this.later(START_MS, () => this.setReady(pod, true));
  }

  private replace(pod: Pod): void {
    if (pod.isReplaced) return;
    pod.isReplaced = true;
    this.start(this.create(pod.workload, this.emptiestOfAFew(), Date.now()));
  }

  private emptiestOfAFew(): string {
    const choice: string[] = [];
    while (choice.length < 5) {
      const name = String(this.nodes[Math.floor(Math.random() * this.nodes.length)]);
      if (!this.api.find<V1Node>({ plural: 'nodes', name })?.spec?.unschedulable) choice.push(name);
    }
    return choice.reduce((a, b) => (Number(this.byNode.get(a)?.size) <= Number(this.byNode.get(b)?.size) ? a : b));
  }

  private stop(pod: Pod): void {
    if (pod.isStopping) return;
    pod.isStopping = true;
    const metadata = { ...pod.object.metadata, deletionTimestamp: clock(Date.now() + 30 * SECOND) };
    pod.object = this.api.store('pods', { ...pod.object, metadata });
    this.count(pod, false, Date.now());
    this.replace(pod);
    this.later(STOP_MS, () => {
      this.byName.delete(metadata.name);
      this.byNode.get(pod.node)?.delete(pod);
      this.api.discard('pods', pod.object);
    });
  }

  private setReady(pod: Pod, ready: boolean, now = Date.now()): void {
    if (pod.isStopping) return;
    pod.object = this.api.store('pods', { ...pod.object, status: podStatus(ready, now) });
    this.count(pod, ready, now);
  }

  private count(pod: Pod, ready: boolean, now: number): void {
    if (ready === (pod.ready ?? false)) return;
    pod.ready = ready;
    const { workload } = pod;
    const before = this.healthy.get(workload) ?? { count: 0, changedAt: now };
    const count = before.count + (ready ? 1 : -1);
    const isOpen = (healthy: number): boolean => healthy > workload.replicas - (workload.maxUnavailable ?? 0);
    const changedAt = isOpen(count) === isOpen(before.count) ? before.changedAt : now;
    this.healthy.set(workload, { count, changedAt });
    if (count === 0) this.outages.add(workload.name);
    if (workload.maxUnavailable) this.api.store('poddisruptionbudgets', pdbObject(workload, count, changedAt));
  }
}
