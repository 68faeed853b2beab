import type { Logger } from 'pino';
import { qualified } from '../domain/model/cluster.js';
import { BRUPOP_COMPONENT_LABEL, CORDON_SEEN_LABEL, STATE_MAP } from '../domain/model/names.js';
import { emptyCluster, withAttempts, nodeOf } from '../domain/model/snapshot.js';
import { missingState, type FleetState } from '../domain/model/fleet-state.js';
import { Store, type Stored } from '../domain/lib/store.js';
import { errorMessage } from '../domain/lib/text.js';
import { attemptView } from './attempts.js';
import { Changes, topics } from './changes.js';
import type { KubeClient } from './client.js';
import { Informer, type InformerOptions } from './informer.js';
import { paths } from './paths.js';
import { stateView, type StateMap } from './state-map.js';
import { pdbView, nodeView, podView, shadowView } from './views.js';
import {
  deploymentView,
  replicaSetView,
  statefulSetView,
  jobView,
  volumeView,
  serviceView,
  webhooksView,
} from './workload-views.js';

/** `brupop` is Brupop's pods in Gantry's namespace, for a process that does without `pods`. */
export type Kind =
  'nodes' | 'attempts' | 'shadows' | 'pods' | 'brupop' | 'pdbs' | 'state' | (typeof AROUND_PODS)[number];

/** What says how many pods a workload can spare, and where they can go. */
export const AROUND_PODS = [
  'deployments',
  'replicaSets',
  'statefulSets',
  'jobs',
  'volumes',
  'services',
  'validatingWebhooks',
  'mutatingWebhooks',
] as const;

export const WITH_PODS: Kind[] = ['nodes', 'attempts', 'shadows', 'pods', 'pdbs', 'state'];
export const ALL_KINDS: Kind[] = [...WITH_PODS, ...AROUND_PODS];

/** A process's picture of the cluster. Good for waiting and planning; what disrupts a node reads afresh. */
export class ClusterCache {
  readonly cluster = emptyCluster();
  readonly changes = new Changes();
  readonly informers;
  private readonly states = new Store<StateMap>(({ name }) => name);
  private watched: Kind[] = [];

  constructor(client: KubeClient, namespace: string, log?: Logger) {
    const { now } = client.clock;
    const informer = <Raw, View extends Stored>(
      options: Pick<
        InformerOptions<Raw, View>,
        'path' | 'query' | 'view' | 'store' | 'custom' | 'complete' | 'onTransition'
      >,
      topicsOf: (item: View) => string[],
    ): Informer<Raw, View> =>
      new Informer(client, {
        ...options,
        onChange: (item) => this.changes.announce(topics.any, ...topicsOf(item)),
        onStale: () => this.changes.announce(topics.stale),
        onError: (error) => log?.warn(`cannot watch ${options.path}: ${errorMessage(error)}`),
      });
    const { nodes, attempts, shadows, pods, pdbs, incidents } = this.cluster;
    const plain = <Raw, View extends Stored>(
      path: string,
      view: (raw: Raw) => View,
      store: Store<View>,
    ): Informer<Raw, View> => informer({ path, view, store }, () => []);
    const { cluster } = this;
    const onlyState = { fieldSelector: `metadata.name=${STATE_MAP}` };
    this.informers = {
      nodes: informer(
        {
          path: paths.nodes(),
          view: nodeView,
          store: nodes,
          complete: (node) => withAttempts(this.cluster, node),
          onTransition: (node, before) => incidents.noteNode(node, before, now()),
        },
        (node) => [
          topics.node(node.name),
          ...(node.cordonedBy === 'other' && !(CORDON_SEEN_LABEL in node.labels) ? [topics.cordons] : []),
        ],
      ),
      attempts: informer(
        { path: paths.attempts(namespace), view: attemptView, store: attempts, custom: true },
        (attempt) => {
          const node = nodeOf(this.cluster, attempt);
          if (node) nodes.put(withAttempts(this.cluster, node));
          return [topics.node(attempt.node.name), topics.progress];
        },
      ),
      shadows: informer(
        { path: paths.shadows(namespace), view: shadowView, store: shadows, custom: true },
        ({ nodeName, status }) => [topics.node(nodeName), ...(status.mayStage ? [topics.progress] : [])],
      ),
      pods: informer(
        {
          path: paths.pods(),
          view: podView,
          store: pods,
          onTransition: (pod, before, isGone) =>
            isGone ? incidents.notePodGone(before ?? pod, now()) : incidents.notePod(pod, before, now()),
        },
        (pod) => [topics.node(pod.nodeName ?? ''), topics.workload(pod.workload ?? '')],
      ),
      brupop: informer(
        { path: paths.pods(namespace), query: { labelSelector: BRUPOP_COMPONENT_LABEL }, view: podView, store: pods },
        () => [],
      ),
      pdbs: informer({ path: paths.pdbs(), view: pdbView, store: pdbs }, (pdb) => [topics.pdb(qualified(pdb))]),
      deployments: plain(paths.deployments(), deploymentView, cluster.deployments),
      replicaSets: plain(paths.replicaSets(), replicaSetView, cluster.replicaSets),
      statefulSets: plain(paths.statefulSets(), statefulSetView, cluster.statefulSets),
      jobs: plain(paths.jobs(), jobView, cluster.jobs),
      volumes: plain(paths.volumes, volumeView, cluster.volumes),
      services: plain(paths.services(), serviceView, cluster.services),
      validatingWebhooks: plain(
        paths.admission('validatingwebhookconfigurations'),
        webhooksView,
        cluster.validatingWebhooks,
      ),
      mutatingWebhooks: plain(paths.admission('mutatingwebhookconfigurations'), webhooksView, cluster.mutatingWebhooks),
      state: informer(
        { path: paths.configMaps(namespace), query: onlyState, view: stateView, store: this.states },
        () => [topics.state],
      ),
    };
  }

  get stateMap(): StateMap | undefined {
    return this.states.get(STATE_MAP);
  }

  get state(): FleetState {
    return this.stateMap?.read() ?? missingState();
  }

  get live(): boolean {
    return this.watched.length > 0 && this.watched.every((kind) => this.informers[kind].live);
  }

  /** One listing, for a command that does not stay. Attempts come last, so that every claim that is seen has its attempt. */
  async load(kinds: Kind[]): Promise<void> {
    await Promise.all(kinds.filter((kind) => kind !== 'attempts').map((kind) => this.informers[kind].load()));
    if (kinds.includes('attempts')) await this.informers.attempts.load();
  }

  watch(kinds: Kind[], signal: AbortSignal): void {
    this.watched = kinds;
    for (const kind of kinds) void this.informers[kind].run(signal);
  }

  async whenLive(signal?: AbortSignal): Promise<void> {
    if (!this.live) await this.changes.until([], () => this.live || undefined, { signal, pollMs: 100 });
  }
}
