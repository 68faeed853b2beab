/** What Gantry reads of the objects around a pod: its controller, its volumes, and the Services and webhooks that need it. */
import type { Labels, Selector } from '../lib/selector.js';
import type { Stored } from '../lib/store.js';

/** A count, or a percentage such as `25%`. */
export type Share = number | string;

export const shareOf = (share: Share, total: number, round: (value: number) => number): number =>
  typeof share === 'number' ? share : round((parseFloat(share) * total) / 100);

/** A workload with this many pods changes all the time. So no step is woken by it, and each looks again at its next poll. */
export const LARGE_WORKLOAD = 100;

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

/** Other pods that a pod must run beside, or away from. Without `namespaces` they may be in any. */
export interface PodTerm {
  selector: Selector;
  topologyKey: string;
  namespaces?: string[];
}

/** The label under which a node's name is matched. */
export const NODE_NAME_FIELD = 'metadata.name';
/** A host port counts as a resource, of which every node has one. */
export const HOST_PORT = 'host port ';

/** What the scheduler must find for a pod. Pods that need the same share one object. */
export interface Needs {
  requests: Record<string, number>;
  /** A node has to match one selector of each list. */
  nodes: Selector[][];
  tolerations: (Partial<Taint> & { operator?: string })[];
  beside: PodTerm[];
  awayFrom: PodTerm[];
  /** The topology keys over which it must spread evenly, with cordoned nodes counted. */
  spreadsOver: string[];
}

/** A Deployment, ReplicaSet or StatefulSet. */
export interface ControllerView extends Stored {
  /** `namespace/Kind/name`, as in a pod's `workload`. */
  key: string;
  /** The key of a ReplicaSet's Deployment. */
  deployment?: string;
  replicas: number;
  /** A StatefulSet's namespace, and the labels of its pods. */
  namespace?: string;
  podLabels?: Labels;
  /** What its own rollout may take down, and may add. */
  maxUnavailable: number;
  maxSurge: number;
  minReadyMs: number;
  /** Why it cannot create pods. */
  failure?: string;
}

export interface JobView extends Stored {
  key: string;
  /** How many more of its pods may be evicted before it fails for good: in all, and for each index. */
  retries: number;
  retriesPerIndex: number;
}

export interface VolumeView extends Stored {
  /** `namespace/name` */
  claim?: string;
  /** Two nodes can use it at once. */
  shared: boolean;
  nodes?: Selector[];
}

export interface ServiceView extends Stored {
  namespace: string;
  selector?: Labels;
  /** For a load balancer, the labels of the nodes that it sends traffic to. */
  balances?: Labels;
  /** A node passes the balancer's traffic only to its own pods: `externalTrafficPolicy: Local`. */
  local?: boolean;
}

/** A configuration's webhooks that fail closed. */
export interface WebhooksView extends Stored {
  /** `service` is `namespace/name`. A `vital` one judges something that a node needs to come back into service. */
  webhooks: { name: string; service: string; vital: boolean }[];
}
