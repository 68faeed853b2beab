import type { KubeClient } from '../../kube/client.js';
import type { ControlPlane } from '../control-plane/control-plane.js';
import type { Supervisor } from '../support/processes.js';
import type { Repository } from './repository.js';
import type { TemporalServer, TemporalStorage } from '../control-plane/temporal-server.js';
import { ROOT } from '../support/tools.js';
import type { World } from './world.js';

export const IMAGE = 'gantry:lab';

export const DEFAULT_OPTIONS = {
  namespace: 'gantry',
  podStartMs: 100,
  podStopMs: 100,
  stageMs: 200,
  rebootMs: 400,
  /** After a reboot, how long pods keep their statuses from the boot before. */
  stalePodsMs: 300,
  leaseSeconds: 1,
  nodeGraceSeconds: 50,
  /** `outside`: the workers, the apiservers and Temporal run beside the cluster. `pods`: on its nodes. */
  gantry: 'outside' as 'outside' | 'pods',
  /** `shared`: all agents run in the lab's own process. */
  agents: 'processes' as 'processes' | 'shared',
  workers: 1,
  apiservers: 1,
  /** Without it, each agent is given one apiserver's own port, which halves the files that the lab holds open. */
  serviceProxy: true,
  temporalStorage: 'memory' as TemporalStorage,
  /** In place of the tool set's. */
  etcdProgram: undefined as string | undefined,
  /** Gantry reaches Kubernetes through a proxy that can delay, fail and cut its calls. */
  faultyApi: false,
  /** The directory that stands for the image's working directory. */
  imageRoot: ROOT,
};

export type LabOptions = typeof DEFAULT_OPTIONS;

/** What the simulated machines share. */
export interface MachineSite {
  options: LabOptions;
  namespace: string;
  signal: AbortSignal;
  plane: { admin: KubeClient };
  world: World;
  repository: Repository;
  kubeletPort: number;
}

/** What Gantry's processes need besides. */
export interface Site extends MachineSite {
  supervisor: Supervisor;
  plane: ControlPlane;
  temporal: TemporalServer;
  productApiPort: number;
  serviceAddress(service: string): string;
}
