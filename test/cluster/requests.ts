import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { nodeAddress } from '../../lab/cluster/addresses.js';

const NODE_PORT = 30080;

/** Each on a new connection, so that the node's proxy picks a pod anew. */
const ask = ({ number }) =>
  new Promise((resolve, reject) => {
    const options = { host: nodeAddress(number), port: NODE_PORT, agent: false, signal: AbortSignal.timeout(10_000) };
    get(options, (response) => response.resume().on('end', resolve)).on('error', reject);
  });

/** Keeps asking an app through its Service. Like a load balancer, it uses the nodes that are in service and have passed a check. */
export async function sendRequests(scene, app) {
  const spec = { type: 'NodePort', selector: { app }, ports: [{ port: 8080, nodePort: NODE_PORT }] };
  await scene.lab.apply({ apiVersion: 'v1', kind: 'Service', metadata: { name: app, namespace: 'shop' }, spec });
  const checked = new Map();
  const check = (node) =>
    ask(node).then(
      () => checked.set(node, node.reboots),
      () => undefined,
    );
  await scene.until('the Service', async () => (await Promise.all(scene.nodes.map(check))).every(Boolean));
  const result = { answered: 0, lost: [] };
  let stopped = false;
  const sending = scene.nodes.map(async (node) => {
    for (; !stopped; await sleep(200)) {
      if (scene.cordoned(node)) continue;
      if (checked.get(node) !== node.reboots) await check(node);
      else
        await ask(node).then(
          () => result.answered++,
          (error) => result.lost.push(`${new Date().toISOString()} ${node.name}: ${error.message}`),
        );
    }
  });
  return { stop: () => ((stopped = true), Promise.all(sending).then(() => result)) };
}
