import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { issueCertificate } from '../apiserver/issue.js';
import { nodeWorkflowId, shadowName } from '../domain/model/names.js';
import { serve } from '../lab/support/network.js';
import { KubeClient } from './client.js';
import { kubeConfigAccess, loadKubeConfig } from './kubeconfig.js';
import { proxyFor } from './proxy.js';
import { ServerClock } from './server-clock.js';

let directory, life;
beforeEach(() => {
  [directory, life] = [mkdtempSync(join(tmpdir(), 'gantry-')), new AbortController()];
});
afterEach(() => {
  life.abort();
  rmSync(directory, { recursive: true });
});

function file(name, content) {
  writeFileSync(join(directory, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(directory, name);
}

const config = (name, cluster, user = {}, current = name) => ({
  'current-context': current,
  clusters: [{ name, cluster }],
  users: [{ name, user }],
  contexts: [{ name, context: { cluster: name, user: name } }],
});
const at = (name, host = name, current = name) => config(name, { server: `https://${host}` }, {}, current);

test.each([
  ['the first context wins', [at('a'), at('b')], 'a'],
  ['a file without one is passed over', [at('a', 'a', ''), at('b')], 'b'],
  ['a context may be defined in a later file', [{ 'current-context': 'b' }, at('a'), at('b')], 'b'],
  ['the first of a repeated name wins', [at('a', 'first'), at('a', 'second')], 'first'],
  ['missing and empty files are ignored', [undefined, '', '# nothing\n', at('b')], 'b'],
])('with several files in KUBECONFIG, %s', (_name, contents, host) => {
  const paths = contents.map((content, index) =>
    content === undefined ? join(directory, 'gone') : file(`${index}`, content),
  );
  expect(loadKubeConfig(undefined, { KUBECONFIG: paths.join(':') }).getCurrentCluster().server).toBe(`https://${host}`);
});

test('a damaged kubeconfig is named, and not quoted', () => {
  const load = () => loadKubeConfig(file('bad', 'users:\n  - token: s3cret\n bad: ['));
  expect(load).toThrow(/cannot read the kubeconfig .*bad/);
  expect(load).not.toThrow(/s3cret/);
});

test('a request goes through HTTPS_PROXY with the token of a relative tokenFile, and outlasts a 429', async () => {
  const { cert, key } = await issueCertificate(['api.test'], 60_000);
  const [tunnels, tokens] = [[], []];
  const api = https.createServer({ cert, key }, ({ headers }, response) =>
    response.writeHead(tokens.push(headers.authorization) < 2 ? 429 : 200, { 'retry-after': '0.01' }).end('{}'),
  );
  const { port } = await serve(api, life.signal);
  const proxy = http.createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket
      .on('error', () => undefined)
      .pipe(connect(port, '127.0.0.1').on('error', () => undefined))
      .pipe(socket);
  });
  const env = { HTTPS_PROXY: `127.0.0.1:${(await serve(proxy, life.signal)).port}` };
  file('ca', cert);
  file('token', 'abc\n');
  const path = file(
    'config',
    config('a', { server: 'https://api.test', 'certificate-authority': 'ca' }, { tokenFile: 'token' }),
  );
  const client = new KubeClient(kubeConfigAccess(loadKubeConfig(path), env));
  expect([await client.request('GET', '/version'), tunnels[0], tokens]).toEqual([
    {},
    'api.test:443',
    ['Bearer abc', 'Bearer abc'],
  ]);
});

test.each([
  ['https://eks.example.com', '', true],
  ['https://eks.example.com', 'example.com', false],
  ['https://eks.example.com', 'a.org, .EXAMPLE.com', false],
  ['https://eks.example.com', '*.example.com', false],
  ['https://eks.example.com', 'ample.com', true],
  ['https://eks.example.com', 'example.com:8443', true],
  ['https://eks.example.com', '*', false],
  ['https://10.1.2.3:6443', '10.0.0.0/8', false],
  ['https://11.1.2.3:6443', '10.0.0.0/8,bad/99', true],
  ['https://[fd00::1]', 'fd00::/8', false],
  ['https://127.0.0.1:6443', '', false],
])('whether %s is proxied with NO_PROXY=%s', (server, NO_PROXY, proxied) => {
  expect(proxyFor(server, { https_proxy: 'http://proxy', NO_PROXY })).toBe(proxied ? 'http://proxy' : undefined);
});

test.each([
  ['agrees', [0], 0],
  ['is a second off', [1000], 0],
  ['is five minutes ahead', [300_000], 300],
  ['is a minute behind', [-60_000], -60],
  ['was off, and has been corrected', [60_000, 0], 0],
])("the time is the API server's when its clock %s", (_name, offsets, seconds) => {
  const clock = new ServerClock();
  for (const offset of offsets) clock.observe(10_000 + offset, 10_450, 10_500);
  expect(Math.round((clock.now() - Date.now()) / 1000) + 0).toBe(seconds);
});

test('the longest node names get shadows and workflows of their own, and others keep their names', () => {
  const names = ['a', 'b'].map((last) => 'n'.repeat(252) + last);
  expect(
    [...new Set(names.flatMap((name) => [shadowName(name), nodeWorkflowId(name)]))].map(({ length }) => length),
  ).toEqual([253, 255, 253, 255]);
  expect(shadowName('n'.repeat(249))).toBe(`brs-${'n'.repeat(249)}`);
});
