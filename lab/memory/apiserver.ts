/** The apiserver's real orders and reports, without TLS, token reviews or throttling. A token is its Node's name and UID. */
import { once } from 'node:events';
import { bearerToken } from '../../apiserver/authenticate.js';
import { awaitOrders, storeReport } from '../../apiserver/orders.js';
import { Refusal } from '../../apiserver/refusal.js';
import { errorMessage } from '../../domain/lib/text.js';
import { ORDERS_PATH } from '../../domain/protocol/index.js';
import { parseReport } from '../../domain/protocol/report.js';
import type { Service } from '../../runtime/process.js';
import { listeners, type HttpReply, type HttpRequest } from './network.js';

export const APISERVER_HOST = 'gantry-apiserver.invalid';

export const tokenFor = ({ name, uid }: { name: string; uid: string }): string => `${name}/${uid}`;

async function answer(service: Service, { path, body, authorization, signal }: HttpRequest): Promise<HttpReply> {
  const [name = '', uid] = bearerToken(authorization).split('/');
  const node = service.kube.cache.cluster.nodes.get(name);
  if (!node || node.uid !== uid) throw new Refusal(403, `the token is for a node ${name} that no longer exists`);
  const url = new URL(path, `https://${APISERVER_HOST}`);
  if (url.pathname === ORDERS_PATH) {
    return {
      status: 200,
      body: JSON.stringify(await awaitOrders(service, node, url.searchParams.get('seen'), signal)),
    };
  }
  const parsed = parseReport(JSON.parse(body));
  if ('problem' in parsed) throw new Refusal(400, parsed.problem);
  await storeReport(service, node, parsed.report);
  return { status: 204 };
}

function asRefusal(error: unknown): HttpReply {
  const { status = 503, retryAfterSeconds = 0 } = error instanceof Refusal ? error : {};
  return { status, body: errorMessage(error), headers: { 'retry-after': `${retryAfterSeconds}` } };
}

export async function runApiserver(service: Service): Promise<void> {
  service.kube.cache.watch(['nodes', 'shadows', 'brupop'], service.signal);
  const stopped = once(service.signal, 'abort').then(() => ({ status: 503, body: 'the apiserver has stopped' }));
  listeners.set(APISERVER_HOST, (request) => Promise.race([answer(service, request).catch(asRefusal), stopped]));
  await stopped;
  listeners.delete(APISERVER_HOST);
}
