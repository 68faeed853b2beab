import { afterAll, expect, jest, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { temporalConnection } from './temporal-connection.js';

const directory = mkdtempSync(join(tmpdir(), 'gantry-key-'));
afterAll(() => rmSync(directory, { recursive: true }));

test('a rotated API key is read from its file, and is sent only over TLS', () => {
  const file = join(directory, 'apiKey');
  jest.replaceProperty(process, 'env', { GANTRY_TEMPORAL_API_KEY_FILE: file });
  for (const apiKey of ['first', 'second']) {
    writeFileSync(file, `${apiKey}\n`);
    expect(temporalConnection('localhost:7233')).toEqual({ address: 'localhost:7233', apiKey, tls: true });
  }
});

function clientSecret(files = {}) {
  const secret = mkdtempSync(join(directory, 'secret-'));
  for (const [name, text] of Object.entries({ 'tls.crt': 'CRT', 'tls.key': 'KEY', ...files }))
    writeFileSync(join(secret, name), text);
  return secret;
}

function settings(env, address = 'temporal.example.com:7233') {
  jest.replaceProperty(process, 'env', env);
  return temporalConnection(address);
}

test("a client Secret's ca.crt is trusted beside the public roots", () => {
  const { tls } = settings({ GANTRY_TEMPORAL_TLS_DIR: clientSecret({ 'ca.crt': 'ISSUER' }) });
  const trusted = String(tls.serverRootCACertificate);
  expect(rootCertificates.filter((root) => !trusted.includes(root))).toEqual([]);
  expect(trusted.split('\n')).toContain('ISSUER');
});

test('a CA that is named for the server is the only one trusted', () => {
  const { tls } = settings({
    GANTRY_TEMPORAL_TLS_DIR: clientSecret({ 'ca.crt': 'ISSUER' }),
    GANTRY_TEMPORAL_CA_FILE: join(clientSecret({ 'ca.crt': 'SERVER' }), 'ca.crt'),
  });
  expect(String(tls.serverRootCACertificate)).toBe('SERVER');
});

test('a server name turns TLS on, with or without a client Secret', () => {
  const env = { GANTRY_TEMPORAL_SERVER_NAME: 'gantry-temporal' };
  expect(settings(env).tls).toEqual({ serverNameOverride: 'gantry-temporal' });
  expect(settings({ ...env, GANTRY_TEMPORAL_TLS_DIR: clientSecret() }).tls).toEqual({
    serverNameOverride: 'gantry-temporal',
    clientCertPair: { crt: Buffer.from('CRT'), key: Buffer.from('KEY') },
  });
});

const PROXY = { HTTPS_PROXY: 'http://proxy:3128' };

test.each([
  ['temporal.example.com:7233', {}, true],
  ['temporal.example.com:7233', { NO_PROXY: '.example.com' }, false],
  ['temporal.example.com', { no_proxy: 'example.com:7233' }, false],
  ['temporal.svc.example.com:7233', {}, true],
  ['10.1.2.3:7233', { GANTRY_TEMPORAL_SERVICE_HOST: '10.96.0.7' }, true],
  ['[fd00::9]:7233', {}, true],
  ['10.1.2.3:7233', { NO_PROXY: '10.0.0.0/8' }, false],
  ['10.96.0.7:7233', { GANTRY_TEMPORAL_SERVICE_HOST: '10.96.0.7' }, false],
  ['[fd00::8]:7233', { GANTRY_TEMPORAL_SERVICE_HOST: 'fd00::8' }, false],
  ['gantry-temporal.gantry.svc:7233', {}, false],
  ['frontend.temporal.svc.cluster.local:7233', {}, false],
  ['temporal:7233', {}, false],
  ['127.0.0.1:41234', {}, false],
])('whether %s is proxied with %j', (address, env, proxied) => {
  expect(settings({ ...PROXY, ...env }, address).proxy?.targetHost).toBe(proxied ? 'proxy:3128' : undefined);
});

test("a proxy's URL may leave out the port, and may hold a password", () => {
  expect(settings({ https_proxy: 'http://me:p%40ss@proxy/' }).proxy).toEqual({
    type: 'http-connect',
    targetHost: 'proxy:80',
    basicAuth: { username: 'me', password: 'p@ss' },
  });
});

test.each(['https://me:secret@proxy', 'socks5://proxy:1080', 'http://me:secret@'])('the proxy %s is refused', (url) => {
  expect(() => settings({ HTTPS_PROXY: url })).toThrow(
    /^HTTPS_PROXY is not an http:\/\/ URL, and Temporal can use no other proxy. Change it, or add temporal.example.com to NO_PROXY.$/,
  );
});
