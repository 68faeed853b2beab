/** The lab's own, unabridged view of the cluster. */
import type {
  KubernetesObject,
  V1ConfigMap,
  V1Deployment,
  V1Job,
  V1Node,
  V1PersistentVolume,
  V1Pod,
  V1PodDisruptionBudget,
  V1Secret,
  V1Service,
} from '@kubernetes/client-node';
import { EventEmitter } from 'node:events';
import { Store, type Stored } from '../../domain/lib/store.js';
import type { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { paths } from '../../kube/paths.js';
import type { RawShadow } from '../../kube/views.js';
import { stored } from '../../kube/workload-views.js';

export type Whole<T> = T & Stored;

export interface SeenAttempt extends KubernetesObject {
  spec: { node: { name: string; uid: string }; goal: { to: string; request?: string }; grantedAt: string };
  status?: Partial<Record<'bootId' | 'since' | 'deadline' | 'orderedAt', string>> & {
    stage?: { is?: string; trial?: unknown };
    waitedForPods?: boolean;
    afterUncordon?: { failed?: string };
    outcome?: { reason?: string };
  };
}

export const keyOf = ({ metadata }: KubernetesObject): string => `${metadata?.namespace}/${metadata?.name}`;

export const isReady = ({ status }: V1Pod | V1Node): boolean =>
  status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') ?? false;

export const ownerKind = ({ metadata }: V1Pod): string | undefined =>
  metadata?.ownerReferences?.find(({ controller }) => controller)?.kind;

export class Watched<T extends KubernetesObject> extends EventEmitter<{ change: [item: Whole<T>, exists: boolean] }> {
  readonly store: Store<Whole<T>>;

  constructor(
    client: KubeClient,
    path: string,
    signal: AbortSignal,
    key: (item: Whole<T>) => string = ({ name }) => name,
    index?: (item: T) => string | undefined,
  ) {
    super();
    this.setMaxListeners(0);
    const store = (this.store = new Store<Whole<T>>(key, (item) => [index?.(item)]));
    const onChange = (item: Whole<T>): void => void this.emit('change', item, store.get(key(item))?.uid === item.uid);
    const view = (raw: T): Whole<T> => ({
      ...raw,
      metadata: { ...raw.metadata, managedFields: undefined },
      ...stored(raw.metadata),
    });
    void new Informer(client, { path, view, store, onChange, onError: () => undefined }).run(signal);
  }

  get(key: string): Whole<T> | undefined {
    return this.store.get(key);
  }

  all(): Whole<T>[] {
    return this.store.all();
  }
}

export class World {
  readonly nodes;
  readonly pods;
  readonly shadows;
  /** Indexed by the UID of their Node. */
  readonly attempts;
  readonly configMaps;
  readonly secrets;
  readonly deployments;
  readonly jobs;
  readonly budgets;
  readonly services;
  readonly volumes;

  constructor(client: KubeClient, namespace: string, signal: AbortSignal) {
    this.nodes = new Watched<V1Node>(client, paths.nodes(), signal);
    this.pods = new Watched<V1Pod>(client, paths.pods(), signal, keyOf, (pod) => pod.spec?.nodeName);
    this.shadows = new Watched<RawShadow>(client, paths.shadows(namespace), signal);
    const nodeUid = ({ spec }: SeenAttempt): string => spec.node.uid;
    this.attempts = new Watched<SeenAttempt>(client, paths.attempts(namespace), signal, undefined, nodeUid);
    this.configMaps = new Watched<V1ConfigMap>(client, paths.configMaps(namespace), signal);
    this.secrets = new Watched<V1Secret>(client, paths.secrets(namespace), signal);
    this.deployments = new Watched<V1Deployment>(client, '/apis/apps/v1/deployments', signal, keyOf);
    this.jobs = new Watched<V1Job>(client, paths.jobs(), signal, keyOf);
    this.budgets = new Watched<V1PodDisruptionBudget>(client, paths.pdbs(), signal, keyOf);
    this.services = new Watched<V1Service>(client, '/api/v1/services', signal, keyOf);
    this.volumes = new Watched<V1PersistentVolume>(client, '/api/v1/persistentvolumes', signal);
  }

  /** Oldest first. */
  attemptsOf(nodeUid: string): Whole<SeenAttempt>[] {
    return this.attempts.store.find(nodeUid).toSorted((a, b) => a.spec.grantedAt.localeCompare(b.spec.grantedAt));
  }

  podsOn(nodeName: string): Whole<V1Pod>[] {
    return this.pods.store.find(nodeName);
  }
}
