/** The lab's stand-ins for a Service, for a faulty path to Kubernetes, and for a kubelet's port-forward. */
import type { V1Secret } from '@kubernetes/client-node';
import { once } from 'node:events';
import https from 'node:https';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer as createTlsServer } from 'node:tls';
import { WebSocketServer } from 'ws';
import type { Certificate } from '../../domain/model/certificates.js';

export interface Listener {
  port: number;
  /** Breaks every open connection, and goes on listening. */
  cut(): void;
}

export async function serve(server: Server, signal: AbortSignal): Promise<Listener> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const cut = (): void => sockets.forEach((socket) => socket.destroy());
  signal.addEventListener('abort', () => server.close() && cut());
  return { port: (server.address() as AddressInfo).port, cut };
}

function forward(client: Socket, port: number | undefined): void {
  if (!port) return void client.destroy();
  const backend = connect({ port, host: '127.0.0.1', noDelay: true });
  for (const [from, to] of [
    [client, backend],
    [backend, client],
  ] as const) {
    from
      .on('error', () => to.destroy())
      .on('close', () => to.destroySoon())
      .pipe(to);
  }
}

/** Passes each connection on to the port that `nextPort` names for it. */
export const serviceProxy = (nextPort: () => number | undefined, signal: AbortSignal): Promise<Listener> =>
  serve(
    createServer({ noDelay: true }, (client) => forward(client, nextPort())),
    signal,
  );

/** Puts a gRPC server that has no TLS behind mutual TLS, with the files of a Secret. */
export function mutualTlsProxy(
  port: number,
  secret: () => V1Secret | undefined,
  signal: AbortSignal,
): Promise<Listener> {
  const options = { ALPNProtocols: ['h2'], requestCert: true, noDelay: true };
  const server = createTlsServer(options, (client) => forward(client, port));
  server.prependListener('connection', () => {
    const [ca, cert, key] = ['ca.crt', 'tls.crt', 'tls.key']
      .map((name) => secret()?.data?.[name])
      .map((pem) => pem && atob(pem));
    server.setSecureContext({ ca, cert, key });
  });
  return serve(server, signal);
}

export interface ApiFaults {
  delayMs?: number;
  /** Asked for each request. `after` lets it take effect and then loses the reply. */
  fail?: (method: string, path: string) => 'before' | 'after' | 'throttle' | undefined;
}

export function faultyApiProxy(
  upstreamPort: number,
  { cert, key }: Certificate,
  faults: () => ApiFaults,
  signal: AbortSignal,
): Promise<Listener> {
  const agent = new https.Agent({ keepAlive: true, ca: cert });
  signal.addEventListener('abort', () => agent.destroy());
  const server = https.createServer({ cert, key }, (request, response) => {
    const { method = '', url: path = '', headers } = request;
    const { delayMs = 0, fail } = faults();
    const failure = fail?.(method, path);
    if (failure === 'before') return void response.writeHead(500).end('injected failure');
    if (failure === 'throttle')
      return void response.writeHead(429, { 'retry-after': '1' }).end('Too many requests, please try again later.');
    void sleep(delayMs).then(() => {
      const forwarded = https.request(
        { host: '127.0.0.1', port: upstreamPort, method, path, headers, agent },
        (reply) => {
          if (failure === 'after') return void response.destroy();
          response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
          reply.on('error', () => response.destroy()).pipe(response);
        },
      );
      response.on('close', () => response.writableFinished || forwarded.destroy());
      request.pipe(forwarded.on('error', () => response.destroy()));
    });
  });
  return serve(server, signal);
}

/** Speaks the kubelet's WebSocket port-forward: channel 0 is data, channel 1 errors, and each opens with its port. */
export function kubeletEndpoint(
  { cert, key }: Certificate,
  localPortOf: (podPort: number) => number,
  signal: AbortSignal,
): Promise<Listener> {
  const server = https.createServer({ cert, key });
  new WebSocketServer({ server }).on('connection', (tunnel, request) => {
    const podPort = Number(new URL(request.url ?? '', 'https://kubelet').searchParams.get('port'));
    for (const channel of [0, 1]) tunnel.send(Buffer.from([channel, podPort & 0xff, podPort >> 8]));
    const backend = connect(localPortOf(podPort), '127.0.0.1');
    backend.on('data', (data) => tunnel.send(Buffer.concat([Buffer.from([0]), data])));
    backend.on('error', () => tunnel.terminate()).on('close', () => tunnel.close());
    tunnel.on('message', (frame: Buffer) => frame[0] === 0 && backend.write(frame.subarray(1)));
    tunnel.on('error', () => backend.destroy()).on('close', () => backend.destroy());
  });
  return serve(server, signal);
}
