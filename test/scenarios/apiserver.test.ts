import { expect, test } from '@jest/globals';
import { X509Certificate } from 'node:crypto';
import https from 'node:https';
import { connect } from 'node:tls';
import { send } from '../../agent/http.js';
import { issueCertificate } from '../../apiserver/issue.js';
import { REJECTIONS_PER_ADDRESS, REQUESTS_PER_TOKEN } from '../../apiserver/throttle.js';
import { aHost } from '../../lab/memory/fixtures.js';
import { expendablePod } from '../../lab/machines/workloads.js';
import { OPT_IN, useLab } from '../support.js';

const scene = useLab({ faultyApi: true });

const apiserver = () => scene.lab.gantry.of('apiserver').at(-1);

function call(token, body = { host: aHost({ version: '1.2.3' }) }, path = '/v1/report', method = 'POST') {
  const ca = scene.lab.world.configMaps.get('gantry-ca').data['ca.crt'];
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return send(
    https.request,
    { host: '127.0.0.1', port: apiserver().sandbox.port, method, path, ca, headers, agent: false },
    30_000,
    body,
  );
}

async function mint({ pod, account = 'gantry-agent', audience = 'gantry-apiserver' }) {
  const spec = {
    audiences: audience ? [audience] : [],
    boundObjectRef: pod && { apiVersion: 'v1', kind: 'Pod', name: pod },
  };
  return (await scene.lab.plane.admin.create(`/api/v1/namespaces/gantry/serviceaccounts/${account}/token`, { spec }))
    .status.token;
}

/** A labelled Node with no machine behind it, so that only the test speaks for it. */
async function nodeWithPod(name, serviceAccountName = 'gantry-agent') {
  const node = { apiVersion: 'v1', kind: 'Node', metadata: { name, labels: { [OPT_IN]: '2.0.0' } } };
  await scene.lab.apply(
    node,
    expendablePod(name, name, {
      namespace: 'gantry',
      spec: { serviceAccountName, tolerations: [{ operator: 'Exists' }] },
    }),
  );
  return node;
}

const shadows = async () => JSON.parse(await scene.lab.kubectl('-n', 'gantry', 'get', 'brs', '-o', 'json')).items;

test('the node comes from the token, and its shadow is made on first contact', async () => {
  await nodeWithPod('mine');
  await nodeWithPod('theirs');
  const body = {
    node: 'theirs',
    nodeName: 'theirs',
    host: aHost({ version: '1.2.3', futureField: 1, check: { ok: false, error: 'a\u001b[2Jb' } }),
  };
  expect((await call(await mint({ pod: 'mine' }), body, '/v1/report?node=theirs')).status).toBe(204);
  const [shadow, ...others] = await shadows();
  expect(others).toEqual([]);
  expect(shadow.metadata).toMatchObject({
    name: 'brs-mine',
    ownerReferences: [{ kind: 'Node', uid: scene.lab.node('mine').uid }],
  });
  expect(shadow.status).toMatchObject({ current_version: '1.2.3', host: { check: { error: 'a [2Jb' } } });
  // Like an older agent's, the report names no interval.
});

test('bad tokens and bad bodies are refused, and change nothing', async () => {
  const { lab } = scene;
  await nodeWithPod('good');
  await nodeWithPod('foreign', 'gantry-worker');
  const replaced = await nodeWithPod('replaced');
  const [good, stale] = [await mint({ pod: 'good' }), await mint({ pod: 'replaced' })];
  await lab.remove(replaced);
  await lab.apply(replaced);

  const outcome = async (...args) => call(...args).then(({ status, body }) => [status, JSON.parse(body).error]);
  expect(await outcome(undefined)).toEqual([401, expect.stringContaining('Bearer')]);
  expect(await outcome('nonsense')).toEqual([401, expect.stringContaining('not valid')]);
  expect(await outcome(await mint({ pod: 'good', audience: '' }))).toEqual([401, expect.stringContaining('audience')]);
  expect(await outcome(await mint({ pod: 'foreign', account: 'gantry-worker' }))).toEqual([
    403,
    expect.stringContaining('does not belong'),
  ]);
  expect(await outcome(await mint({}))).toEqual([403, expect.stringContaining('not bound')]);
  expect(await outcome(stale)).toEqual([403, expect.stringContaining('no longer exists')]);
  expect(await outcome(good, { host: aHost({ version: 'banana' }) })).toEqual([
    400,
    expect.stringMatching(/^host\.version: /),
  ]);
  expect(await outcome(good, 'just text')).toEqual([400, 'body: not valid JSON']);
  expect(await outcome(good, { padding: 'x'.repeat(17_000) })).toEqual([
    413,
    'the body is over the limit of 16384 bytes',
  ]);
  expect(await outcome(good, {}, '/v2/report')).toEqual([404, expect.stringContaining('/v1/report')]);
  lab.apiFaults.fail = (_method, path) => (path.includes('tokenreviews') ? 'before' : undefined);
  expect(await outcome(await mint({ pod: 'good' }))).toEqual([503, expect.stringContaining('could not be reviewed')]);
  expect(await shadows()).toEqual([]);
});

const poll = (token, seen = '') => call(token, '', `/v1/orders?seen=${seen}`, 'GET');

test('waiting costs no TokenReview, and a token that is revoked meanwhile gets no new orders', async () => {
  const { lab } = scene;
  await lab.gantry.configure({});
  const waiting = {};
  for (const name of ['kept', 'revoked']) {
    await nodeWithPod(name);
    const token = await mint({ pod: name });
    await call(token);
    const { revision } = await scene.until('the report to be stored', async () => {
      const orders = JSON.parse((await poll(token)).body);
      return !orders.reportWanted && orders;
    });
    waiting[name] = { token, revision };
  }
  // Kubernetes trusts a token for a few seconds after each look at it. This one is looked at last.
  const witness = await mint({ pod: 'revoked' });
  await call(witness);
  await lab.remove('/api/v1/namespaces/gantry/pods/revoked');
  await scene.until('the revocation', async () => (await call(witness)).status === 401, 60_000, 500);

  // Any review would now end its poll with a 503.
  lab.apiFaults.fail = (_method, path) => (path.includes('tokenreviews') ? 'before' : undefined);
  const polls = Object.values(waiting).map(({ token, revision }) => poll(token, revision));
  expect((await poll(waiting.kept.token)).status).toBe(503);
  lab.apiFaults = {};

  await lab.gantry.configure({ updates: { checkInterval: '7m' } });
  expect((await Promise.all(polls)).map(({ status, body }) => [status, JSON.parse(body)])).toEqual([
    [200, expect.objectContaining({ checkIntervalMs: 420_000 })],
    [401, { error: expect.stringContaining('not valid') }],
  ]);
  await lab.gantry.configure({});
  // The old revision is current again, but a token that has been refused may no longer wait on it.
  expect((await poll(waiting.revoked.token, waiting.revoked.revision)).status).toBe(401);
});

test('outside a cluster, the apiserver reaches Kubernetes through KUBECONFIG', async () => {
  await apiserver().stop();
  const { env } = apiserver().sandbox;
  Object.assign(env, { KUBECONFIG: scene.lab.plane.kubeconfig });
  await apiserver().start();
  await scene.until('the apiserver', () => apiserver().isReady());
  await nodeWithPod('outside');
  // This proxy is the only way in for a pod's own service account.
  scene.lab.apiFaults.fail = () => 'before';
  expect((await call(await mint({ pod: 'outside' }))).status).toBe(204);
  scene.lab.apiFaults = {};
  await restartApiserver();
});

test('a flood is refused with 429, and does not lock out an agent at the same address', async () => {
  await nodeWithPod('noisy');
  await nodeWithPod('quiet');
  const [noisy, quiet] = [await mint({ pod: 'noisy' }), await mint({ pod: 'quiet' })];
  expect((await call(quiet)).status).toBe(204);
  const replies = await Promise.all(Array.from({ length: 2 * REQUESTS_PER_TOKEN + 10 }, () => call(noisy, {})));
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([400, 429]));
  expect(Number(replies.find(({ status }) => status === 429).headers['retry-after'])).toBeGreaterThan(0);

  const statuses = [];
  while (statuses.at(-1) !== 429 && statuses.length <= 2 * REJECTIONS_PER_ADDRESS)
    statuses.push((await call(`bad-${statuses.length}`)).status);
  expect(statuses.at(-1)).toBe(429);
  expect((await call(quiet)).status).toBe(204);
  expect((await shadows()).map(({ metadata }) => metadata.name)).toEqual(['brs-quiet']);
});

function servedCertificate() {
  return new Promise((resolve, reject) => {
    const socket = connect({ host: '127.0.0.1', port: apiserver().sandbox.port, rejectUnauthorized: false }, () => {
      resolve(socket.getPeerX509Certificate().fingerprint256);
      socket.destroy();
    }).on('error', reject);
  });
}

async function restartApiserver() {
  await apiserver().stop();
  await scene.lab.gantry.runOutside('apiserver');
  await scene.until('the apiserver', () => apiserver().isReady());
}

async function expectAgentToReconnect(machine) {
  const { pid } = scene.lab.agentOf(machine).daemon;
  scene.lab.agentProxy.cut();
  const cutAt = new Date().toISOString();
  await scene.until('a report on a new connection', () => scene.status(machine).reportedAt > cutAt);
  expect(scene.lab.agentOf(machine).daemon.pid).toBe(pid);
}

test('a self-issued certificate rotates without a restart', async () => {
  await scene.lab.gantry.configure({ tls: { lifetime: '8s' } });
  await scene.lab.kubectl('-n', 'gantry', 'patch', 'secret', 'gantry-apiserver-tls', '-p', '{"data":null}');
  await restartApiserver();
  const [machine] = await scene.fleet(1, { tls: { lifetime: '8s' } });
  const first = await servedCertificate();
  await scene.until('a new certificate', async () => (await servedCertificate()) !== first);
  await expectAgentToReconnect(machine);
});

test("a certificate in the user's Secret is picked up when it changes", async () => {
  const [first, second] = await Promise.all([1, 2].map(() => issueCertificate(['127.0.0.1'], 3_600_000)));
  const store = ({ cert, key }) =>
    scene.lab.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'mine', namespace: 'gantry' },
      stringData: { 'tls.crt': cert, 'tls.key': key, 'ca.crt': cert },
    });
  await store(first);
  await apiserver().stop();
  await scene.lab.gantry.configure({ tls: { secretName: 'mine' } });
  await restartApiserver();
  const [machine] = await scene.fleet(1, { tls: { secretName: 'mine' } });
  await store(second);
  await scene.until(
    'the new certificate',
    async () => (await servedCertificate()) === new X509Certificate(second.cert).fingerprint256,
  );
  await expectAgentToReconnect(machine);
});
