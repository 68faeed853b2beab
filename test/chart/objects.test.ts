import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { HISTORY_SIZE } from '../../kube/history-store.js';
import { helm, render } from './render.js';

test('rendering twice gives the same output, with no secret in it and no Ingress', () => {
  expect(helm({}).stdout).toBe(helm({}).stdout);
  const { objects } = render();
  expect(
    objects.filter(({ kind, data, stringData }) => kind === 'Ingress' || (kind === 'Secret' && (data ?? stringData))),
  ).toEqual([]);
  expect(
    objects
      .filter(({ kind }) => kind === 'NetworkPolicy')
      .map(({ spec }) => spec.podSelector.matchLabels['app.kubernetes.io/component']),
  ).toEqual(['temporal', 'ui']);
});

test('without a cluster to ask, the chart renders no Job, no namespace and nothing that Gantry fills', () => {
  const names = render({ namespace: 'elsewhere', enabled: true }).objects.map(
    ({ kind, metadata }) => `${kind} ${metadata.name}`,
  );
  expect(names.filter((name) => /^(Job|Namespace|Secret) |gantry-(state|ca)$/.test(name))).toEqual([]);
});

test('labels, annotations and environment reach every object of their kind, as text, and displace no selector', () => {
  const added = { team: 4711000, 'app.kubernetes.io/name': 'other' };
  const { objects, containers } = render({
    uninstallHook: 'always',
    podLabels: added,
    podAnnotations: { 'prometheus.io/scrape': false },
    service: { labels: added, annotations: { a: true } },
    serviceAccount: { labels: added, annotations: { a: true } },
    extraEnv: [{ name: 'EXTRA', value: 1 }],
  });
  const labels = { team: '4711000', 'app.kubernetes.io/name': 'gantry' };
  const plain = objects.filter(({ kind }) => kind.startsWith('Service')).map(({ metadata }) => metadata);
  expect(plain).toMatchObject(Array(6).fill({ labels, annotations: { a: 'true' } }));
  expect(objects.flatMap(({ spec }) => spec?.template?.metadata ?? [])).toMatchObject(
    Array(6).fill({ labels, annotations: { 'prometheus.io/scrape': 'false' } }),
  );
  expect(containers.filter(({ image }) => image === 'gantry:1').map(({ env }) => env.at(-1))).toEqual(
    Array(4).fill({ name: 'EXTRA', value: '1' }),
  );
});

test('every container is confined and has requests, and every image can be replaced', () => {
  const images = { server: 'mirror/a', adminTools: 'mirror/b', ui: 'mirror/c', postgres: 'mirror/d' };
  const { containers, pods } = render({
    image: 'mirror/gantry',
    uninstallHook: 'always',
    imagePullSecrets: [{ name: 'mirror' }],
    temporal: { images },
  });
  expect(containers).toHaveLength(9);
  for (const container of containers) {
    expect(container).toMatchObject({
      image: expect.stringMatching(/^mirror\//),
      resources: { requests: { cpu: expect.any(String), memory: expect.any(String) } },
      securityContext: { runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false },
    });
  }
  for (const pod of pods)
    expect(pod).toMatchObject({ imagePullSecrets: [{ name: 'mirror' }], priorityClassName: expect.any(String) });
});

test('the agent tolerates every taint, has no port, and may use the socket', () => {
  const { spec } = render({ agent: { hostNetwork: true } }).find('DaemonSet', 'gantry-agent').spec.template;
  expect(spec).toMatchObject({
    tolerations: [{ operator: 'Exists' }],
    hostNetwork: true,
    dnsPolicy: 'ClusterFirstWithHostNet',
    securityContext: { supplementalGroups: [274] },
  });
  expect([spec.containers[0].ports, spec.containers[0].securityContext.seLinuxOptions.type]).toEqual([
    undefined,
    'super_t',
  ]);
});

test('the agent runs with --lite-mode, which needs no writable executable memory', () => {
  const { command } = render().containers.find(({ name }) => name === 'agent');
  expect(command.slice(0, command.indexOf('dist/agent/main.js'))).toContain('--lite-mode');
});

test("the agent and the worker get their Services' addresses, and Temporal's programs get no service links", () => {
  const linked = render().pods.filter(({ enableServiceLinks }) => enableServiceLinks !== false);
  expect(linked.map(({ containers }) => containers[0].name)).toEqual(['agent', 'worker']);
});

test.each([
  [{}, []],
  [{ enabled: 'false' }, []],
  [{ enabled: true }, ['ClusterRole', 'ClusterRoleBinding']],
  [{ enabled: true, namespaces: ['a', 'b'] }, ['ClusterRole', 'RoleBinding a', 'RoleBinding b']],
])('the right to delete pods, with the override at %j', (crashLoopOverride, expected) => {
  const granting = render({ drain: { crashLoopOverride } }).objects.filter(
    ({ metadata }) => metadata.name === 'gantry-crashloop-override',
  );
  expect(granting.map(({ kind, metadata }) => [kind, metadata.namespace].join(' ').trim())).toEqual(expected);
});

test('the database can have a storage class, no volume, or be external', () => {
  const claim = (persistence) => render({ temporal: { persistence } }).find('PersistentVolumeClaim', 'gantry-temporal');
  expect([claim({ storageClass: 'gp3' }).spec.storageClassName, claim({ enabled: false })]).toEqual(['gp3', undefined]);
  const { containers, env, find } = render({
    ipv6: true,
    temporal: { externalDatabase: { host: 'db', passwordSecret: 'pw', caSecret: 'ca' } },
  });
  const password = { secretKeyRef: { name: 'pw', key: 'password' } };
  expect([
    containers.some(({ name }) => name === 'postgres'),
    find('PersistentVolumeClaim', 'gantry-temporal'),
  ]).toEqual([false, undefined]);
  expect(env('schema')).toMatchObject({
    SQL_HOST: 'db',
    SQL_PORT: '5432',
    SQL_PASSWORD: password,
    SQL_TLS: 'true',
    SQL_TLS_DISABLE_HOST_VERIFICATION: 'false',
  });
  expect(env('temporal')).toMatchObject({
    POSTGRES_SEEDS: 'db',
    POSTGRES_PWD: password,
    SQL_HOST_VERIFICATION: 'true',
  });
});

test.each([
  ['auto', true],
  ['Auto', true],
  ['true', true],
  ['false', false],
])('without a cluster to ask, persistence %j means a claim: %s', (enabled, expected) => {
  const { find, env } = render({ temporal: { persistence: { enabled } } });
  expect(find('PersistentVolumeClaim', 'gantry-temporal') !== undefined).toBe(expected);
  expect(env('apiserver')).not.toHaveProperty('GANTRY_TEMPORAL_CLAIM');
});

test("Temporal's certificate is issued beside the operator's own, and no pod gets the CA's key", () => {
  const { env, pods } = render({ tls: { secretName: 'own' } });
  expect(env('apiserver').GANTRY_TEMPORAL_SERVER_NAME).toBe('gantry-temporal.gantry.svc');
  const mounted = pods
    .flatMap(({ volumes }) => volumes)
    .filter(({ secret }) => secret?.secretName === 'gantry-temporal-tls')
    .map(({ secret }) => secret.items.map(({ key }) => key));
  expect(mounted).toEqual(Array(3).fill(['ca.crt', 'tls.crt', 'tls.key']));
});

test('two database pods never share the volume', () => {
  const kinds = (persistence) =>
    render({ temporal: { persistence } })
      .objects.filter(({ metadata, spec }) => metadata.name === 'gantry-temporal' && spec?.template)
      .map(({ kind }) => kind);
  expect([kinds({}), kinds({ enabled: false })]).toEqual([['StatefulSet'], ['Deployment']]);
});

test('an external Temporal replaces the bundled one', () => {
  const { env, find } = render({
    temporal: {
      enabled: false,
      address: 'cloud:7233',
      namespace: 'ns.acct',
      apiKeySecret: 'key',
      tlsSecret: 'mtls',
      caSecret: 'ca',
    },
  });
  expect(env('worker')).toMatchObject({
    TEMPORAL_ADDRESS: 'cloud:7233',
    TEMPORAL_NAMESPACE: 'ns.acct',
    GANTRY_TEMPORAL_API_KEY_FILE: '/etc/gantry/temporal-key/apiKey',
    GANTRY_TEMPORAL_CA_FILE: '/etc/gantry/temporal-ca/ca.crt',
    GANTRY_TEMPORAL_TLS_DIR: expect.any(String),
  });
  expect([find('StatefulSet', 'gantry-temporal'), find('Deployment', 'gantry-ui')]).toEqual([undefined, undefined]);
});

test('the worker may write every page of the history, and no other ConfigMap by that rule', () => {
  const { rules } = render().find('Role', 'gantry-worker');
  const pages = Array.from({ length: HISTORY_SIZE.pages }, (_, number) => `gantry-history-${number}`);
  expect(rules).toContainEqual(expect.objectContaining({ resourceNames: ['gantry-history', ...pages] }));
});

test("the dashboard's ConfigMap is optional, and holds the file as it is", () => {
  expect(render().find('ConfigMap', 'gantry-dashboard')).toBeUndefined();
  const dashboard = { enabled: true, namespace: 'monitoring' };
  expect(render({ prometheus: { dashboard } }).find('ConfigMap', 'gantry-dashboard')).toMatchObject({
    metadata: { namespace: 'monitoring', labels: { grafana_dashboard: '1' } },
    data: { 'gantry.json': readFileSync('helm/dashboard.json', 'utf8') },
  });
});
