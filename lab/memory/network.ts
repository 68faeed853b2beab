/** HTTP without sockets: `send` stands in for the agent's helper, and `fetch` for undici's. */
import type { RequestOptions } from 'node:http';
import type { RawReply } from '../../agent/http.js';
import { setTimeout as sleep } from './timers.js';

export interface HttpRequest {
  method: string;
  path: string;
  body: string;
  authorization?: string;
  /** Aborted when the caller hangs up. */
  signal: AbortSignal;
}

export interface HttpReply {
  status: number;
  body?: string;
  headers?: Record<string, string>;
}

export type Listener = (request: HttpRequest) => HttpReply | Promise<HttpReply>;

/** By host name, or by the path of a unix socket. */
export const listeners = new Map<string, Listener>();

export const connectionRefused = (address: string): Error =>
  Object.assign(new Error(`connect ECONNREFUSED ${address}`), { code: 'ECONNREFUSED', syscall: 'connect' });

async function call(address: string, request: HttpRequest): Promise<HttpReply> {
  const { signal } = request;
  await sleep(1, undefined, { signal });
  const listener = listeners.get(address);
  if (!listener) throw connectionRefused(address);
  const { promise: hungUp, reject } = Promise.withResolvers<never>();
  const hangUp = (): void => reject(signal.reason);
  signal.addEventListener('abort', hangUp);
  try {
    return await Promise.race([listener(request), hungUp]);
  } finally {
    signal.removeEventListener('abort', hangUp);
  }
}

/** No listener here is slow enough to need the timeout. */
export async function send(
  _transport: unknown,
  options: RequestOptions,
  _ms: number,
  json?: unknown,
): Promise<RawReply> {
  const { socketPath, hostname, method = 'GET', path, signal = new AbortController().signal } = options;
  const { authorization } = { ...options.headers } as { authorization?: string };
  const request = { method, path: path ?? '/', body: JSON.stringify(json) ?? '', authorization, signal };
  const { status, headers = {}, body = '' } = await call(String(socketPath ?? hostname), request);
  return { status, headers, body };
}

interface FetchOptions {
  method: string;
  headers: { authorization?: string };
  body: string | URLSearchParams;
  signal: AbortSignal;
}

/** It follows no redirect. */
export async function fetch(url: URL, { method, headers, body, signal }: FetchOptions): Promise<Response> {
  const reply = await call(url.host, {
    method,
    path: url.pathname + url.search,
    body: String(body),
    ...headers,
    signal,
  });
  return new Response(reply.body, reply);
}
