/** The agent's one HTTP helper. `fetch` would cost it a third more memory. */
import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, RequestOptions } from 'node:http';

const MAX_REPLY_BYTES = 1024 * 1024;

export interface RawReply {
  status: number;
  headers: IncomingHttpHeaders;
  body: string;
}

type Transport = (options: RequestOptions, onResponse: (response: IncomingMessage) => void) => ClientRequest;

export function send(
  transport: Transport,
  options: RequestOptions,
  timeoutMs: number,
  json?: unknown,
): Promise<RawReply> {
  const payload = json === undefined ? '' : JSON.stringify(json);
  const headers = {
    ...options.headers,
    'content-length': Buffer.byteLength(payload),
    ...(payload && { 'content-type': 'application/json' }),
  };
  return new Promise((resolve, reject) => {
    const request = transport({ ...options, headers }, (response) => {
      let body = '';
      response.setEncoding('utf8').on('error', reject);
      response.on('data', (chunk: string) => {
        body += chunk;
        if (body.length > MAX_REPLY_BYTES) request.destroy(new Error('the reply is over 1 MiB'));
      });
      response.on('end', () => resolve({ status: response.statusCode ?? 0, headers: response.headers, body }));
    });
    const timer = setTimeout(() => request.destroy(new Error(`no answer in ${timeoutMs / 1000}s`)), timeoutMs);
    request.on('error', reject).on('close', () => clearTimeout(timer));
    request.end(payload);
  });
}
