/** An external Temporal that demands a client certificate. It is here because the production server is built for this suite. */
import { afterAll, expect, test } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { configFrom } from '../../domain/config/index.js';
import { temporalServer } from '../../lab/cluster/programs.js';
import { Lab } from '../../lab/testbed/lab.js';
import { freePort } from '../../lab/support/processes.js';
import { toolPath } from '../../lab/support/tools.js';
import { Scene } from '../support.js';

const scene = new Scene();
afterAll(() => scene.lab?.stop());

const path = (name) => scene.lab.supervisor.path(name);

/** Makes the CA `name`, and a certificate signed by it. */
function issue(name) {
  const request = (file, ...more) =>
    execFileSync(
      toolPath('openssl'),
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${file} -keyout ${path(`${file}.key`)} -out ${path(`${file}.crt`)}`
        .split(' ')
        .concat(more),
      { stdio: 'pipe' },
    );
  request(`${name}-ca`);
  const extensions = ['basicConstraints=CA:FALSE', 'subjectAltName=DNS:localhost'].flatMap((one) => ['-addext', one]);
  request(name, '-CA', path(`${name}-ca.crt`), '-CAkey', path(`${name}-ca.key`), ...extensions);
}

function putSecret(name, files) {
  const stringData = Object.fromEntries(
    Object.entries(files).map(([key, file]) => [key, readFileSync(path(file), 'utf8')]),
  );
  return scene.lab.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: 'gantry' }, stringData });
}

async function serverConfig(port, trustedClient) {
  const services = {};
  for (const name of ['frontend', 'history', 'matching'])
    services[name] = {
      rpc: {
        grpcPort: name === 'frontend' ? port : await freePort(),
        membershipPort: await freePort(),
        bindOnIP: '127.0.0.1',
      },
    };
  const store = (databaseName) => ({
    sql: {
      pluginName: 'sqlite',
      databaseName,
      connectAddr: 'localhost',
      connectProtocol: 'tcp',
      connectAttributes: { mode: 'memory', cache: 'private' },
      maxConns: 1,
      maxIdleConns: 1,
    },
  });
  const own = { certFile: path('server.crt'), keyFile: path('server.key') };
  const clientCaFiles = [trustedClient, 'server'].map((name) => path(`${name}-ca.crt`));
  const tls = {
    frontend: { server: { ...own, requireClientAuth: true, clientCaFiles } },
    // The frontend is also a client of its own.
    systemWorker: { ...own, client: { serverName: 'localhost', rootCaFiles: [path('server-ca.crt')] } },
  };
  const active = { enabled: true, initialFailoverVersion: 1, rpcName: 'frontend', rpcAddress: `127.0.0.1:${port}` };
  return {
    log: { stdout: true, level: 'error' },
    persistence: {
      defaultStore: 'main',
      visibilityStore: 'search',
      numHistoryShards: 1,
      datastores: { main: store('main'), search: store('search') },
    },
    global: { membership: { broadcastAddress: '127.0.0.1' }, tls },
    services,
    publicClient: { hostPort: `127.0.0.1:${port}` },
    clusterMetadata: {
      failoverVersionIncrement: 10,
      masterClusterName: 'active',
      currentClusterName: 'active',
      clusterInformation: { active },
    },
  };
}

test('the worker connects with mTLS and a CA of its own, and follows a new certificate without a restart', async () => {
  const lab = (scene.lab = await Lab.start({ workers: 0 }));
  for (const name of ['server', 'first', 'second']) issue(name);
  const port = await freePort();
  const [, version] = configFrom({}).temporal.images.server.split(':');
  const args = [
    '--config-file',
    path('temporal.yaml'),
    '--allow-no-auth',
    'start',
    ...['frontend', 'history', 'matching'].map((name) => `--service=${name}`),
  ];
  const server = lab.supervisor.daemon('temporal-mtls', {
    command: `${await temporalServer(version)}/temporal-server`,
    args,
  });
  async function trustOnly(client) {
    await server.stop();
    writeFileSync(path('temporal.yaml'), JSON.stringify(await serverConfig(port, client)));
    server.start();
  }
  const present = (client) => putSecret('mtls', { 'tls.crt': `${client}.crt`, 'tls.key': `${client}.key` });

  await Promise.all([trustOnly('first'), present('first'), putSecret('ca', { 'ca.crt': 'server-ca.crt' })]);
  const values = { temporal: { address: `localhost:${port}`, tlsSecret: 'mtls', caSecret: 'ca' } };
  await lab.gantry.configure(values);
  const worker = await lab.gantry.runOutside('worker');
  const [machine] = await scene
    .fleet(1, values)
    .catch((error) => Promise.reject(new Error(`${error.message}\n${server.log.slice(-2000)}`)));
  scene.release();
  await scene.updated(machine);

  await trustOnly('second');
  await scene.until('the old certificate to be refused', () =>
    /cannot reach Temporal.*(alert|certificate)/.test(worker.daemon.log),
  );
  await present('second');
  scene.release('1.11.0');
  await scene.updated(machine, '1.11.0');
  expect([worker.crashes, await lab.observer.verdict()]).toEqual([0, []]);
}, 300_000);
