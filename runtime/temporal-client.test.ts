/** Both kinds of connection, against a gRPC server with mutual TLS and a proxy, on loopback. */
import { afterAll, afterEach, beforeAll, expect, jest, test } from '@jest/globals';
import { NativeConnection } from '@temporalio/worker';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { issueCertificate } from '../apiserver/issue.js';
import { HOUR } from '../domain/lib/time.js';
import { Temporal } from './temporal-client.js';
import { temporalConnection } from './temporal-connection.js';

const EMPTY_MESSAGE = Buffer.alloc(5);
const secret = mkdtempSync(join(tmpdir(), 'gantry-tls-'));
const sockets = [];
const seen = { tunnels: [], serverNames: [] };
let server, proxy;

async function listen(listener) {
  listener.on('connection', (socket) => sockets.push(socket.on('error', () => socket.destroy())));
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return listener;
}

beforeAll(async () => {
  const { cert, key } = await issueCertificate(['temporal.invalid', 'inner.invalid'], HOUR);
  for (const [name, text] of Object.entries({ 'ca.crt': cert, 'tls.crt': cert, 'tls.key': key }))
    writeFileSync(join(secret, name), text);
  server = await listen(createSecureServer({ cert, key, requestCert: true, rejectUnauthorized: false }));
  server.on(
    'secureConnection',
    (socket) => socket.getPeerCertificate().raw && seen.serverNames.push(socket.servername),
  );
  server.on('stream', (stream) => {
    stream.on('error', () => stream.destroy()).resume();
    stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).end(EMPTY_MESSAGE);
  });
  proxy = await listen(createServer());
  proxy.on('connect', ({ url, headers }, socket) => {
    seen.tunnels.push([url, atob(headers['proxy-authorization']?.split(' ')[1] ?? '')]);
    const upstream = connect(server.address().port, '127.0.0.1').on('error', () => socket.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(upstream).pipe(socket);
  });
});

afterEach(() => {
  for (const socket of sockets.splice(0)) socket.destroy();
  Object.assign(seen, { tunnels: [], serverNames: [] });
});

afterAll(() => {
  server.close();
  proxy.close();
  rmSync(secret, { recursive: true });
});

const KINDS = {
  client: (address) => new Temporal('default', address).pollers(),
  worker: async (address) => (await NativeConnection.connect(temporalConnection(address))).close(),
};

function setEnv(more = {}) {
  const HTTPS_PROXY = `http://me:p%40ss@127.0.0.1:${proxy.address().port}`;
  jest.replaceProperty(process, 'env', { GANTRY_TEMPORAL_TLS_DIR: secret, HTTPS_PROXY, ...more });
}

test.each([
  ['client', undefined],
  ['client', 'inner.invalid'],
  ['worker', undefined],
  ['worker', 'inner.invalid'],
])('the %s reaches an external Temporal through the proxy (server name: %s)', async (kind, serverName) => {
  setEnv({ GANTRY_TEMPORAL_SERVER_NAME: serverName });
  await KINDS[kind]('temporal.invalid:7233');
  expect(seen).toEqual({
    tunnels: [['temporal.invalid:7233', 'me:p@ss']],
    serverNames: [serverName ?? 'temporal.invalid'],
  });
});

test.each(Object.keys(KINDS))('the %s reaches an address directly, under the server name', async (kind) => {
  setEnv({ GANTRY_TEMPORAL_SERVER_NAME: 'inner.invalid' });
  await KINDS[kind](`127.0.0.1:${server.address().port}`);
  expect(seen).toEqual({ tunnels: [], serverNames: ['inner.invalid'] });
});
