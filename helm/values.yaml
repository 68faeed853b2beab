# Written by `make generate` from domain/config/. Brupop's keys are accepted too: see docs/configuration.md.

# Gantry's image, as one string. A released chart has its own, and a checkout's needs one.
image: ""
# A name for this cluster, which every notification and the history carry.
clusterName: ""

updates:
  # Follow each host's own choice, or pin a version.
  version: "latest"
  # How often each host looks for a release.
  checkInterval: "10m"
  # Versions that are never installed.
  deny: []
  # How long after the fleet first sees a release it may be installed.
  minReleaseAge: "0s"
  # Offer a release to every host at once, instead of in Bottlerocket's waves.
  ignoreWaves: false
  # A node that has been behind for longer is overdue. That is reported, and forces nothing.
  deadline: "30d"
  # How long a download may take.
  stageTimeout: "15m"

schedule:
  # The zone of windows and freezes.
  timeZone: "UTC"
  # When nodes may be cordoned; none means always. Example: {days: [Sat, Sun], start: "22:00", duration: 6h}
  windows: []
  # When they may not, both days included. Example: {from: 2027-12-20, until: 2028-01-03}
  freezes: []

rollout:
  # Nodes out of service at once, 500 at most. A percentage rounds down, to at least 1.
  maxConcurrent: 1
  # Start nothing while more nodes are down for other causes. A percentage rounds up.
  maxUnhealthy: "25%"
  # Never have nodes of two zones out at once.
  oneZoneAtATime: false
  # Leave younger nodes alone.
  minNodeAge: "0s"
  canary:
    # Nodes that try a release before the rest. 0 turns every canary rule off.
    nodes: 1
    # How long they must run workloads before the rest follow.
    soak: "10m"
    # How long a quarter of a pool runs a release before the rest follow. auto: 12 soaks.
    bake: "auto"
  # Failed nodes that halt a version. A percentage is of the nodes tried, and at least 2. Whatever the value, 100 failed nodes halt it.
  maxFailures: "5%"
  # With rollback, Gantry at once takes nodes back from a halted release that has harmed nodes or workloads.
  onHalt: "wait"
  # With required, a version starts only after `gantry approve`.
  approval: "none"
  # Reboots per node and version. A retry grants another.
  maxAttempts: 3
  # The wait after a setback. It doubles each time, up to a day.
  retryBackoff: "5m"
  gate:
    # The base URL of a Prometheus server.
    url: ""
    # A query that must be empty before a node starts and after it returns.
    query: ""
    # A Secret with a bearer token as token, or username and password, and optionally ca.crt.
    secretName: ""

drain:
  # After this, an unfinished drain gives the node back.
  timeout: "30m"
  # How long a node that looks blocked is cordoned to see if its blockers leave; drain.timeout caps it. 0s: such a node is never cordoned.
  trialTimeout: "5m"
  # Cordon a node with protected pods, and let them end for up to this long. 0s: wait uncordoned.
  doNotDisturbWait: "0s"
  # Treat a workload without a PodDisruptionBudget as if it had one.
  keepAvailable: true
  # Start the replacement first for a Deployment that would have no Ready pod. false also takes the right to patch pods out of the chart.
  surge: true
  # How long a node waits, uncordoned, while its pods would find no room. 0s: not at all.
  roomWait: "1h"
  # Take the node out of external load balancers this long before draining. auto: only with a Service of type LoadBalancer, and 60s before the reboot.
  loadBalancerWait: "auto"
  # Wait up to this long for the evicted pods' volumes to detach.
  volumeDetachTimeout: "2m"
  # What to do about pods that nothing will re-create: bare pods, and those of a Job that would not retry them.
  podsWithoutController: "block"
  # What to do about pods whose emptyDir data would be lost.
  podsWithEmptyDir: "evict"
  # Pods that hold back their node, like those annotated karpenter.sh/do-not-disrupt.
  doNotDisturbSelector: ""
  crashLoopOverride:
    # Delete crashlooping pods that their PodDisruptionBudget will not release.
    enabled: false
    # Restarts before a pod counts as crashlooping.
    minRestarts: 5
    # Where the override applies; none means everywhere.
    namespaces: []

reboot:
  # From the reboot order until the node is Ready on a new boot.
  nodeTimeout: "15m"
  # From then until the agent reports that boot. Also how long an agent has to answer a command.
  agentTimeout: "2m"

verify:
  # From the uncordon until the node is as fit as before and its workloads are back. Also how long trouble must last to count against a release.
  timeout: "10m"

hooks:
  # Up to 10 URLs or Jobs that must succeed, in order, between the cordon and the drain. Example: {name: kafka, url: https://ops.example/before, secretName: ops, timeout: 10m}
  beforeDrain: []
  # The same after the uncordon, however the attempt has ended. Example: {name: kafka, cronJob: kafka/await-sync, timeout: 1h}
  afterUncordon: []

tls:
  # A Secret with tls.crt, tls.key and ca.crt for the apiserver; without one it issues its own.
  secretName: ""
  # How long a self-issued certificate is valid.
  lifetime: "365d"
  # More DNS names for a self-issued certificate.
  extraNames: []

logging:
  # The least severe level that is logged.
  level: "info"
# Up to 32 groups of nodes, each with its own updates, schedule, rollout, drain, reboot, verify, hooks. Example: {name: gpu, selector: pool=gpu, after: [default], rollout: {approval: required}}
pools: []
# Pull secrets for every pod. Example: {name: registry}
imagePullSecrets: []
# Install here instead of in the release's namespace.
namespace: ""
# Labels for every pod.
podLabels: {}
# Annotations for every pod.
podAnnotations: {}

service:
  # Labels for every Service.
  labels: {}
  # Annotations for every Service.
  annotations: {}

serviceAccount:
  # Labels for every service account.
  labels: {}
  # Annotations for every service account.
  annotations: {}
# More environment for Gantry's own containers. Example: {name: HTTPS_PROXY, value: ...}
extraEnv: []
# Whether to render the Job that gives nodes back before an uninstall. auto: only when Helm itself talks to the cluster.
uninstallHook: "auto"

agent:
  # Run the agent on the host network, so that it needs no pod IP.
  hostNetwork: false
  # The SELinux type that may use the host's API socket.
  seLinuxType: "super_t"

replicas:
  # Worker pods.
  worker: 2
  # Apiserver pods.
  apiserver: 2

placement:
  agent:
    # None means that every taint is tolerated.
    tolerations: []
    # Empty means system-node-critical.
    priorityClassName: ""
  controller:
    # Tolerations besides the one for a cordon.
    tolerations: []
    # Node labels that the pods require.
    nodeSelector: {}
    # Pod affinity.
    podAffinity: {}
    # Replaces the default, which spreads the pods over nodes.
    podAntiAffinity: {}
    # Topology spread constraints.
    topologySpreadConstraints: []
    # Empty means the class that the chart creates. These settings place the worker.
    priorityClassName: ""
  apiserver:
    # Tolerations besides the one for a cordon.
    tolerations: []
    # Node labels that the pods require.
    nodeSelector: {}
    # Pod affinity.
    podAffinity: {}
    # Replaces the default, which spreads the pods over nodes.
    podAntiAffinity: {}
    # Topology spread constraints.
    topologySpreadConstraints: []
    # Empty means the class that the chart creates.
    priorityClassName: ""
  temporal:
    # Tolerations besides the one for a cordon.
    tolerations: []
    # Node labels that the pods require.
    nodeSelector: {}
    # Pod affinity.
    podAffinity: {}
    # Replaces the default, which spreads the pods over nodes.
    podAntiAffinity: {}
    # Topology spread constraints.
    topologySpreadConstraints: []
    # Empty means the class that the chart creates. Without tolerations or a nodeSelector of its own, Temporal has the worker's.
    priorityClassName: ""

resources:
  agent:
    # Resource requests.
    requests: {"cpu":"5m","memory":"64Mi"}
    # Resource limits.
    limits: {"memory":"128Mi"}
  apiserver:
    # Resource requests.
    requests: {"cpu":"50m","memory":"256Mi"}
    # Resource limits.
    limits: {"memory":"1Gi"}
  controller:
    # Resource requests.
    requests: {"cpu":"100m","memory":"384Mi"}
    # Resource limits.
    limits: {"memory":"2Gi"}
  temporal:
    # Resource requests.
    requests: {"cpu":"100m","memory":"256Mi"}
    # Resource limits.
    limits: {"memory":"1Gi"}
  database:
    # Resource requests.
    requests: {"cpu":"50m","memory":"256Mi"}
    # Resource limits.
    limits: {"memory":"512Mi"}
  ui:
    # Resource requests.
    requests: {"cpu":"10m","memory":"32Mi"}
    # Resource limits.
    limits: {"memory":"256Mi"}

temporal:
  # Bundle Temporal. With false, use the one at `address`.
  enabled: true
  # host:port of an external Temporal.
  address: ""
  # The Temporal namespace.
  namespace: "default"
  # Use TLS for an external Temporal. Each Secret below implies it.
  tls: false
  # A Secret whose ca.crt verifies the server. Without one, tlsSecret's ca.crt and the public roots do.
  caSecret: ""
  # A Secret with tls.crt, tls.key and optionally ca.crt, for mTLS.
  tlsSecret: ""
  # A Secret whose key apiKey holds a Temporal Cloud API key.
  apiKeySecret: ""
  images:
    # The Temporal server.
    server: "temporalio/server:1.31.2"
    # The schema tool and the temporal CLI.
    adminTools: "temporalio/admin-tools:1.31.2"
    # The web UI.
    ui: "temporalio/ui:2.52.0"
    # The bundled database.
    postgres: "postgres:16.16-bookworm"
  persistence:
    # Keep the bundled database on a volume. Without one, history is lost when its pod moves. auto: unless Helm sees that there is no claim yet and no storage class for one.
    enabled: "auto"
    # Empty means the cluster's default class.
    storageClass: ""
    # The volume's size.
    size: "8Gi"
  externalDatabase:
    # Use this PostgreSQL server instead of the bundled one.
    host: ""
    # Its port.
    port: 5432
    # The owner of both databases.
    user: "temporal"
    # A Secret whose key password holds the password, without quotes or backslashes.
    passwordSecret: ""
    # The main database.
    database: "temporal"
    # The database for search.
    visibilityDatabase: "temporal_visibility"
    # Create them if they are missing, which needs the CREATEDB right.
    createDatabases: true
    # Encrypt the connection.
    tls: true
    # A Secret whose ca.crt verifies the server. Without one the server's identity is not checked.
    caSecret: ""

networkPolicy:
  # Also let only Gantry's worker and the web UI connect to the bundled Temporal, which always demands a certificate.
  enabled: true

notifications:
  # A Secret whose key url holds a webhook URL.
  secretName: ""
  # The shape of the request body.
  format: "json"

prometheus:
  controller:
    serviceMonitor:
      # Create a ServiceMonitor for the workers.
      enabled: false
  rules:
    # Create a PrometheusRule with the alerts.
    enabled: false
    # Where your copy of docs/ is served, for the links in alerts.
    docsUrl: "docs"
  # Labels by which your Prometheus selects both.
  labels: {}
  dashboard:
    # Create a ConfigMap with the dashboard, for Grafana's sidecar.
    enabled: false
    # Labels by which the sidecar finds it.
    labels: {"grafana_dashboard":"1"}
    # Where the sidecar looks. Empty means Gantry's namespace.
    namespace: ""
# The apiserver's port in its pod.
apiserver_internal_port: 8443
# The port of its Service.
apiserver_service_port: 443
