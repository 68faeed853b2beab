/** Serves an API in memory over HTTPS on loopback, to anyone, so that a real process can be measured against it. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { issueCertificate } from '../../apiserver/issue.js';
import { DAY } from '../../domain/lib/time.js';
import { KubeError } from '../../kube/client.js';
import { MemoryClient, type MemoryApi } from '../memory/api.js';
import { serve } from '../support/network.js';

/** Returns a kubeconfig for it. */
export async function serveApi(api: MemoryApi, signal: AbortSignal): Promise<string> {
  const client = new MemoryClient(api);
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const { pathname, searchParams } = new URL(String(request.url), 'https://localhost');
    const sent = {
      query: Object.fromEntries(searchParams),
      body: JSON.parse((await text(request)) || '{}') as unknown,
    };
    try {
      const reply = await client.open(String(request.method), pathname, { ...sent, signal });
      response.flushHeaders();
      reply.pipe(response);
    } catch (error) {
      const { code = 500, causes } = error instanceof KubeError ? error : {};
      response.writeHead(code).end(JSON.stringify({ message: String(error), details: { causes } }));
    }
  };
  const { cert, key } = await issueCertificate(['127.0.0.1'], DAY);
  const server = createServer({ cert, key, keepAliveTimeout: 60_000 }, (...both) => void answer(...both));
  const { port } = await serve(server, signal);
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': btoa(cert) };
  return JSON.stringify({
    clusters: [{ name: 'model', cluster }],
    users: [{ name: 'model', user: { token: 'any' } }],
    contexts: [{ name: 'model', context: { cluster: 'model', user: 'model' } }],
    'current-context': 'model',
  });
}
