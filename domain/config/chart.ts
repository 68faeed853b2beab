/** The settings that only the chart's templates read. */
import { z } from 'zod';
import * as is from './value-types.js';
import { section, setting, strictFlag } from './value-types.js';

const map = z.record(z.string(), z.unknown()).meta({ $comment: 'a map' });
const list = z.array(map);
const port = is.count(1, 65535);

function placement(priorityClass: string, tolerations: string): z.ZodType {
  return withMisplaced(
    section({
      tolerations: setting(list, [], tolerations),
      nodeSelector: setting(map, {}, 'Node labels that the pods require.'),
      podAffinity: setting(map, {}, 'Pod affinity.'),
      podAntiAffinity: setting(map, {}, 'Replaces the default, which spreads the pods over nodes.'),
      topologySpreadConstraints: setting(list, [], 'Topology spread constraints.'),
      priorityClassName: setting(is.objectName, '', `Empty means ${priorityClass}.`),
    }),
  );
}

const besidesCordon = 'Tolerations besides the one for a cordon.';

const resources = (cpu: string, memory: string, limit: string): z.ZodType =>
  section({
    requests: setting(map, { cpu, memory }, 'Resource requests.'),
    limits: setting(map, { memory: limit }, 'Resource limits.'),
    resources: map.optional().describe('Brupop. Not applied: these figures were sized for other programs.'),
  });

const metadataFor = (kind: string): z.ZodType =>
  section({
    labels: setting(map, {}, `Labels for every ${kind}.`),
    annotations: setting(map, {}, `Annotations for every ${kind}.`),
  });

/** Helm's own check lets these pass, so that the chart can say where they belong. */
const withMisplaced = (part: z.ZodType): z.ZodType =>
  part.meta({ patternProperties: { '^(agent|controller|apiserver|temporal)$': {} } });

export const chartShape = {
  image: setting(
    is.text,
    '',
    "Gantry's image, as one string. A released chart has its own, and a checkout's needs one.",
  ),
  imagePullSecrets: setting(
    z.array(z.strictObject({ name: is.objectName })),
    [],
    'Pull secrets for every pod. Example: {name: registry}',
  ),
  namespace: setting(is.objectName, '', "Install here instead of in the release's namespace."),
  podLabels: setting(map, {}, 'Labels for every pod.'),
  podAnnotations: setting(map, {}, 'Annotations for every pod.'),
  service: metadataFor('Service'),
  serviceAccount: metadataFor('service account'),
  extraEnv: setting(list, [], "More environment for Gantry's own containers. Example: {name: HTTPS_PROXY, value: ...}"),
  uninstallHook: setting(
    is.oneOf('auto', 'always', 'never'),
    'auto',
    'Whether to render the Job that gives nodes back before an uninstall. auto: only when Helm itself talks to the cluster.',
  ),
  agent: section({
    hostNetwork: setting(strictFlag, false, 'Run the agent on the host network, so that it needs no pod IP.'),
    seLinuxType: setting(is.text, 'super_t', "The SELinux type that may use the host's API socket."),
  }),
  replicas: section({
    worker: setting(is.count(0), 2, 'Worker pods.'),
    apiserver: setting(is.count(0), 2, 'Apiserver pods.'),
  }),
  placement: section({
    agent: withMisplaced(
      section({
        tolerations: setting(list, [], 'None means that every taint is tolerated.'),
        priorityClassName: setting(is.objectName, '', 'Empty means system-node-critical.'),
      }),
    ),
    controller: placement('the class that the chart creates. These settings place the worker', besidesCordon),
    apiserver: placement('the class that the chart creates', besidesCordon),
    temporal: placement(
      "the class that the chart creates. Without tolerations or a nodeSelector of its own, Temporal has the worker's",
      besidesCordon,
    ),
  }),
  resources: section({
    agent: resources('5m', '64Mi', '128Mi'),
    apiserver: resources('50m', '256Mi', '1Gi'),
    controller: resources('100m', '384Mi', '2Gi'),
    temporal: resources('100m', '256Mi', '1Gi'),
    database: resources('50m', '256Mi', '512Mi'),
    ui: resources('10m', '32Mi', '256Mi'),
  }),
  temporal: section({
    enabled: setting(strictFlag, true, 'Bundle Temporal. With false, use the one at `address`.'),
    address: setting(is.text, '', 'host:port of an external Temporal.'),
    namespace: setting(is.text, 'default', 'The Temporal namespace.'),
    tls: setting(strictFlag, false, 'Use TLS for an external Temporal. Each Secret below implies it.'),
    caSecret: setting(
      is.objectName,
      '',
      "A Secret whose ca.crt verifies the server. Without one, tlsSecret's ca.crt and the public roots do.",
    ),
    tlsSecret: setting(is.objectName, '', 'A Secret with tls.crt, tls.key and optionally ca.crt, for mTLS.'),
    apiKeySecret: setting(is.objectName, '', 'A Secret whose key apiKey holds a Temporal Cloud API key.'),
    images: section({
      server: setting(is.text, 'temporalio/server:1.31.2', 'The Temporal server.'),
      adminTools: setting(is.text, 'temporalio/admin-tools:1.31.2', 'The schema tool and the temporal CLI.'),
      ui: setting(is.text, 'temporalio/ui:2.52.0', 'The web UI.'),
      postgres: setting(is.text, 'postgres:16.16-bookworm', 'The bundled database.'),
    }),
    persistence: section({
      enabled: setting(
        is.flagOrAuto,
        'auto',
        'Keep the bundled database on a volume. Without one, history is lost when its pod moves. auto: unless Helm sees that there is no claim yet and no storage class for one.',
      ),
      storageClass: setting(is.objectName, '', "Empty means the cluster's default class."),
      size: setting(is.text, '8Gi', "The volume's size."),
    }),
    externalDatabase: section({
      host: setting(is.text, '', 'Use this PostgreSQL server instead of the bundled one.'),
      port: setting(port, 5432, 'Its port.'),
      user: setting(is.text, 'temporal', 'The owner of both databases.'),
      passwordSecret: setting(
        is.objectName,
        '',
        'A Secret whose key password holds the password, without quotes or backslashes.',
      ),
      database: setting(is.text, 'temporal', 'The main database.'),
      visibilityDatabase: setting(is.text, 'temporal_visibility', 'The database for search.'),
      createDatabases: setting(strictFlag, true, 'Create them if they are missing, which needs the CREATEDB right.'),
      tls: setting(strictFlag, true, 'Encrypt the connection.'),
      caSecret: setting(
        is.objectName,
        '',
        "A Secret whose ca.crt verifies the server. Without one the server's identity is not checked.",
      ),
    }),
  }),
  networkPolicy: section({
    enabled: setting(
      strictFlag,
      true,
      "Also let only Gantry's worker and the web UI connect to the bundled Temporal, which always demands a certificate.",
    ),
  }),
  notifications: section({
    secretName: setting(is.objectName, '', 'A Secret whose key url holds a webhook URL.'),
    format: setting(is.oneOf('json', 'slack'), 'json', 'The shape of the request body.'),
  }),
  prometheus: section({
    controller: section({
      serviceMonitor: section({
        enabled: setting(strictFlag, false, 'Create a ServiceMonitor for the workers.'),
      }),
    }),
    rules: section({
      enabled: setting(strictFlag, false, 'Create a PrometheusRule with the alerts.'),
      docsUrl: setting(is.text, 'docs', 'Where your copy of docs/ is served, for the links in alerts.'),
    }),
    labels: setting(map, {}, 'Labels by which your Prometheus selects both.'),
    dashboard: section({
      enabled: setting(strictFlag, false, "Create a ConfigMap with the dashboard, for Grafana's sidecar."),
      labels: setting(map, { grafana_dashboard: '1' }, 'Labels by which the sidecar finds it.'),
      namespace: setting(is.objectName, '', "Where the sidecar looks. Empty means Gantry's namespace."),
    }),
  }),
  apiserver_internal_port: setting(port, 8443, "The apiserver's port in its pod."),
  apiserver_service_port: setting(port, 443, 'The port of its Service.'),
  image_pull_secrets: z.union([z.string(), list]).optional().describe('Brupop. Added to imagePullSecrets.'),
  nameOverride: is.text.optional().describe('Brupop. No effect: names are fixed.'),
  fullnameOverride: is.text.optional().describe('Brupop. No effect.'),
  ipv6: strictFlag.optional().describe('No effect: every server listens on both IPv4 and IPv6.'),
  enabled: strictFlag.optional().describe("For a parent chart's condition."),
  global: map.optional().describe('Set by a parent chart. No effect.'),
};
