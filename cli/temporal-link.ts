/** Reaches Temporal: at TEMPORAL_ADDRESS, at the configured external address, or through a port-forward to the bundled one. */
import { PortForward, type V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Temporal } from '../runtime/temporal-client.js';
import { activeTaskQueue, Workflows } from '../runtime/workflows.js';
import type { PodView } from '../domain/model/cluster.js';
import { APP_LABEL, COMPONENT_LABEL } from '../domain/model/names.js';
import { errorMessage } from '../domain/lib/text.js';
import { paths } from '../kube/paths.js';
import { podView } from '../kube/views.js';
import { awaitEffect, type Session } from './session.js';

export async function listOwnPods({ kube }: Session, component: string): Promise<PodView[]> {
  const labelSelector = `${APP_LABEL}=gantry,${COMPONENT_LABEL}=${component}`;
  return (await kube.client.list(paths.pods(kube.namespace), podView, { labelSelector })).items;
}

/** Listens on loopback, and returns the address. Each connection finds the pod anew, since pods move during a rollout. */
export async function forwardPort(
  session: Session,
  component: string,
  podPort: number,
  localPort = 0,
): Promise<string> {
  const { namespace } = session.kube;
  const readyPod = async (): Promise<PodView | undefined> =>
    (await listOwnPods(session, component)).find(({ ready, deletionAt }) => ready && !deletionAt);
  if (!(await readyPod())) throw new Error(`no ${component} pod in ${namespace} is Ready`);
  const forward = async (socket: Socket): Promise<void> => {
    const pod = await readyPod();
    // A pod that is moving is no error here, and the caller reports the closed connection.
    if (!pod) return void socket.destroy();
    const forwarder = new PortForward(session.kubeConfig);
    const tunnel = await forwarder.portForward(namespace, pod.name, [podPort], socket, null, socket);
    (typeof tunnel === 'function' ? tunnel() : tunnel)?.on('close', () => socket.end());
  };
  const server = createServer((socket) => {
    socket.on('error', () => socket.destroy());
    forward(socket).catch((error: unknown) => {
      process.stderr.write(`gantry: cannot forward to the ${component} pod: ${errorMessage(error)}\n`);
      socket.destroy();
    });
  });
  await once(server.listen(localPort, '127.0.0.1'), 'listening');
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const links = new WeakMap<Session, Temporal>();

async function connectTemporal(session: Session): Promise<Temporal> {
  const { enabled, address: external, namespace } = session.config.current.temporal;
  let temporal = links.get(session);
  if (!temporal) {
    const address = process.env.TEMPORAL_ADDRESS || (enabled ? await forwardPort(session, 'temporal', 7233) : external);
    temporal = new Temporal(process.env.TEMPORAL_NAMESPACE || namespace, address);
    links.set(session, temporal);
  }
  return temporal;
}

/** Those of the installed build, which need not be that of this command. */
export async function connectWorkflows(session: Session): Promise<Workflows> {
  const temporal = await connectTemporal(session);
  const taskQueue = await activeTaskQueue(temporal);
  if (!taskQueue) throw new Error('the fleet workflow is not running, so no worker has connected');
  return new Workflows(temporal, taskQueue);
}

/** Whoever may only look gets no port-forward, which could also signal and terminate workflows. */
export async function mayReachTemporal({ kube: { client, namespace }, config }: Session): Promise<boolean> {
  if (process.env.TEMPORAL_ADDRESS || !config.current.temporal.enabled) return true;
  const spec = { resourceAttributes: { verb: 'get', resource: 'pods', subresource: 'portforward', namespace } };
  return (await client.create<V1SelfSubjectAccessReview>(paths.ownAccessReviews, { spec })).status?.allowed ?? false;
}

/** Undefined if Temporal answers and runs the fleet workflow. */
export const temporalProblem = (session: Session): Promise<string | undefined> =>
  connectWorkflows(session).then(() => undefined, errorMessage);

const NO_TEMPORAL = 'Temporal is not available, so this takes effect once it is back.';

/** Waits for the worker to act on a change, unless it cannot; returns a note in that case. */
export async function awaitWorker(session: Session, what: string, check: () => boolean): Promise<string | undefined> {
  if (check()) return undefined;
  if (await temporalProblem(session)) return NO_TEMPORAL;
  await awaitEffect(session, what, () => check() || undefined);
  return undefined;
}
