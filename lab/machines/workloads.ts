/** Manifests for what runs on the simulated nodes. */
import type {
  V1JobSpec,
  V1PodDisruptionBudgetSpec,
  V1PodSpec,
  V1ServiceSpec,
  V1ValidatingWebhook,
} from '@kubernetes/client-node';
import { merged } from '../../domain/lib/json.js';
import { BEHAVIOUR, TIMINGS, type Behaviour } from './kubelet.js';

export const WORKLOAD_NAMESPACE = 'shop';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface PodOptions extends Partial<Record<keyof typeof TIMINGS, number>> {
  behaviour?: Behaviour;
  /** Prefers this node, and goes elsewhere once it is cordoned. */
  near?: string;
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  spec?: Partial<V1PodSpec>;
  namespace?: string;
}

function template(
  app: string,
  { behaviour = 'healthy', near, annotations, labels, spec, ...options }: PodOptions,
): { metadata: object; spec: object } {
  const timings = Object.fromEntries(
    (['startMs', 'runMs', 'stopMs'] as const).flatMap((key) =>
      options[key] ? [[TIMINGS[key], `${options[key]}`]] : [],
    ),
  );
  const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [near] }] };
  const affinity = near && {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
  };
  const containers = [{ name: 'app', image: 'app', resources: { requests: { cpu: '200m', memory: '1Gi' } } }];
  return {
    metadata: {
      labels: { app, ...labels },
      annotations: {
        [BEHAVIOUR]: behaviour,
        ...timings,
        ...(spec?.nodeName && { 'lab/pinned': 'true' }),
        ...annotations,
      },
    },
    spec: { containers, automountServiceAccountToken: false, affinity, ...spec },
  };
}

export function workload(
  kind: 'Deployment' | 'StatefulSet' | 'DaemonSet',
  name: string,
  replicas: number | undefined,
  options: PodOptions = {},
): Manifest {
  const spec = { replicas, selector: { matchLabels: { app: name } }, template: template(name, options) };
  return { apiVersion: 'apps/v1', kind, metadata: { name, namespace: options.namespace ?? WORKLOAD_NAMESPACE }, spec };
}

export const deployment = (name: string, replicas: number, options?: PodOptions): Manifest =>
  workload('Deployment', name, replicas, options);

/** For a pod's spec, as a local volume would tie it. */
export const only = (nodeName = ''): Partial<V1PodSpec> => ({ nodeSelector: { 'kubernetes.io/hostname': nodeName } });

export function barePod(name: string, nodeName: string | undefined, options: PodOptions = {}): Manifest {
  const { metadata, spec } = template(name, options);
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...metadata, name, namespace: options.namespace ?? WORKLOAD_NAMESPACE },
    spec: { ...spec, nodeName },
  };
}

/** A bare pod that Gantry may evict, for a test that only needs something to drain. */
export const expendablePod: typeof barePod = (name, nodeName, options = {}) =>
  barePod(name, nodeName, {
    ...options,
    annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true', ...options.annotations },
  });

export function budget(app: string, spec: V1PodDisruptionBudgetSpec = { maxUnavailable: 1 }, name = app): Manifest {
  const metadata = { name, namespace: WORKLOAD_NAMESPACE };
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { selector: { matchLabels: { app } }, ...spec },
  };
}

/** The manifest with these fields in its spec, such as a Deployment's `strategy`. */
export const withSpec = (manifest: Manifest, spec: object): Manifest => merged(manifest, { spec }) as Manifest;

export function job(name: string, spec: Partial<V1JobSpec> = {}, options: PodOptions = {}): Manifest {
  const pod = template(name, { ...options, spec: { restartPolicy: 'Never', ...options.spec } });
  const metadata = { name, namespace: options.namespace ?? WORKLOAD_NAMESPACE };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { ...spec, template: pod } };
}

/** A static pod, as its kubelet shows it. */
export function mirrorPod(
  app: string,
  { name, uid }: Record<'name' | 'uid', string>,
  options: PodOptions = {},
): Manifest {
  const pod = barePod(app, name, { ...options, annotations: { 'kubernetes.io/config.mirror': name } });
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid, controller: true }];
  return { ...pod, metadata: { ...pod.metadata, name: `${app}-${name}`, ownerReferences } };
}

export const service = (app: string, spec: V1ServiceSpec = {}): Manifest => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: app, namespace: WORKLOAD_NAMESPACE },
  spec: { selector: { app }, ports: [{ port: 443 }], ...spec },
});

/** Bound to the claim of this name, and reachable from the nodes with these labels. */
export function volume(claim: string, nodeLabels?: Record<string, string>, accessMode = 'ReadWriteOnce'): Manifest {
  const matchExpressions = Object.entries(nodeLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In',
    values: [value],
  }));
  const spec = {
    capacity: { storage: '1Gi' },
    csi: { driver: 'lab.invalid', volumeHandle: claim },
    accessModes: [accessMode],
    claimRef: { namespace: WORKLOAD_NAMESPACE, name: claim },
    nodeAffinity: nodeLabels && { required: { nodeSelectorTerms: [{ matchExpressions }] } },
  };
  return { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `volume-${claim}` }, spec };
}

/** A webhook behind the Service of `app`, for such requests in the core group as `CREATE` of `pods`. */
export function webhook(
  app: string,
  operation: string,
  resource: string,
  fields: Partial<V1ValidatingWebhook> = {},
): Manifest {
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: [operation], resources: [resource] }];
  const clientConfig = { service: { namespace: WORKLOAD_NAMESPACE, name: app } };
  const hook = {
    name: `${app}.lab.invalid`,
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    clientConfig,
    rules,
  };
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: app },
    webhooks: [{ ...hook, ...fields }],
  };
}

/** For a hook. It never runs by itself. */
export function suspendedCronJob(name: string, options: PodOptions = {}): Manifest {
  const pod = template(name, { behaviour: 'complete', ...options, spec: { restartPolicy: 'Never', ...options.spec } });
  const spec = { schedule: '@yearly', suspend: true, jobTemplate: { spec: { backoffLimit: 0, template: pod } } };
  return {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name, namespace: options.namespace ?? WORKLOAD_NAMESPACE },
    spec,
  };
}

/** An admission policy, with its binding, that lets nobody cordon the node. */
export function cordonBan(nodeName: string): Manifest[] {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: `no-cordon-${nodeName}` };
  const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['nodes'] };
  const policy = {
    matchConstraints: { resourceRules: [{ ...rule, resourceNames: [nodeName] }] },
    validations: [
      { expression: '!has(object.spec.unschedulable) || !object.spec.unschedulable', message: 'hands off' },
    ],
  };
  const binding = { policyName: metadata.name, validationActions: ['Deny'] };
  return [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: policy },
    { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
  ];
}

export function pathOf({ apiVersion, kind, metadata: { name, namespace } }: Manifest): string {
  const plural = `${kind.toLowerCase().replace(/ss$/, 'sse').replace(/cy$/, 'cie')}s`;
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${namespace ? `/namespaces/${namespace}` : ''}/${plural}/${name}`;
}
