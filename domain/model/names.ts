/** Names that operators, the chart and stored objects depend on. Changing one is a breaking change. */

export const DEFAULT_NAMESPACE = 'gantry';

export const OPT_IN_LABEL = 'bottlerocket.aws/updater-interface-version';
export const OPT_IN_VALUE = '2.0.0';
export const LABEL_COMMAND = `kubectl label node NODE ${OPT_IN_LABEL}=${OPT_IN_VALUE}`;

const PREFIX = 'gantry.bottlerocket.aws';
export const CLAIM_ANNOTATION = `${PREFIX}/hold`;
export const SKIP_ANNOTATION = `${PREFIX}/skip`;
export const KEEP_CORDONED_ANNOTATION = `${PREFIX}/keep-cordoned`;
export const UPDATING_LABEL = `${PREFIX}/updating`;
export const LEFT_CORDONED_ANNOTATION = `${PREFIX}/left-cordoned`;
export const CANARY_MARKS_ANNOTATION = `${PREFIX}/canary-marks`;
export const CORDON_SEEN_LABEL = `${PREFIX}/cordon-seen`;
export const CA_REFRESH_ANNOTATION = `${PREFIX}/ca-refreshed`;
export const BORROWED_ANNOTATION = `${PREFIX}/borrowed-settings`;
export const MAY_GO_DOWN_ANNOTATION = `${PREFIX}/may-go-down`;
export const TEMPLATE_HASH_LABEL = 'pod-template-hash';
export const TEMPLATE_HASH_ANNOTATION = `${PREFIX}/${TEMPLATE_HASH_LABEL}`;
export const AVOID_TAINT = `${PREFIX}/avoid`;
export const SAFE_TO_EVICT_ANNOTATION = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
export const HOOK_LABEL = `${PREFIX}/hook`;
export const NODE_ANNOTATION = `${PREFIX}/node`;
export const PLANNED_ANNOTATION = `${PREFIX}/planned-at`;
export const PLANNER_PROBLEM_ANNOTATION = `${PREFIX}/problem`;
export const TEMPORAL_ANSWERED_ANNOTATION = `${PREFIX}/temporal-answered-at`;
export const CANARY_LABEL = `${PREFIX}/canary`;

export const ZONE_LABEL = 'topology.kubernetes.io/zone';
export const INSTANCE_TYPE_LABEL = 'node.kubernetes.io/instance-type';
export const ARCH_LABEL = 'kubernetes.io/arch';
export const LOAD_BALANCER_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const DO_NOT_DISRUPT_ANNOTATION = 'karpenter.sh/do-not-disrupt';
export const NO_SCALE_DOWN_ANNOTATION = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';
/** The taints that Karpenter, the Cluster Autoscaler and the AWS node termination handler put on a node that they remove. */
export const LEAVING_TAINT =
  /^(karpenter\.sh\/(disrupted|disruption)|ToBeDeletedByClusterAutoscaler|aws-node-termination-handler\/.+)$/;
export const BRUPOP_COMPONENT_LABEL = 'brupop.bottlerocket.aws/component';
export const APP_LABEL = 'app.kubernetes.io/name';
export const COMPONENT_LABEL = 'app.kubernetes.io/component';

export const FIELD_MANAGER = 'gantry';
export const CONFIG_MAP = 'gantry-config';
export const CONFIG_KEY = 'config.yaml';
export const STATE_MAP = 'gantry-state';
export const HISTORY_MAP = 'gantry-history';
export const PLANNER_LEASE = 'gantry-planner';
export const AUTHORS_POLICY = 'gantry-authors';
export const CA_MAP = 'gantry-ca';
export const TLS_SECRET = 'gantry-apiserver-tls';
export const TEMPORAL_TLS_SECRET = 'gantry-temporal-tls';
export const TEMPORAL_CLAIM = 'gantry-temporal';
export const AGENT_ACCOUNT = 'gantry-agent';
export const AGENT_AUDIENCE = 'gantry-apiserver';

export const TASK_QUEUE_PREFIX = 'gantry';
export const FLEET_WORKFLOW_ID = 'fleet';

/** A name that is too long ends in a hash instead. Workflows use this, and cannot import a hash function. */
function fitted(name: string, maxLength: number): string {
  if (name.length <= maxLength) return name;
  const hash = [...name].reduce((sum, char) => (sum * 131 + char.charCodeAt(0)) % (2 ** 45 - 55), 0);
  return `${name.slice(0, maxLength - 9)}${hash.toString(36).padStart(9, '0')}`;
}

export const nodeWorkflowId = (nodeName: string): string => fitted(`node-update-${nodeName}`, 255);
export const shadowName = (nodeName: string): string => fitted(`brs-${nodeName}`, 253);

export const isNodeName = (value: unknown): value is string =>
  typeof value === 'string' && /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(value);
