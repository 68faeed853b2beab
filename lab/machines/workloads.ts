/** Manifests for what runs on the simulated nodes. */
import type { V1PodDisruptionBudgetSpec, V1PodSpec } from '@kubernetes/client-node';
import { BEHAVIOUR, type Behaviour } from './kubelet.js';

export const WORKLOAD_NAMESPACE = 'shop';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface PodOptions {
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
  { behaviour = 'healthy', near, annotations, labels, spec }: PodOptions,
): { metadata: object; spec: object } {
  const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [near] }] };
  const affinity = near && {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
  };
  const containers = [{ name: 'app', image: 'app', resources: { requests: { cpu: '200m', memory: '1Gi' } } }];
  return {
    metadata: {
      labels: { app, ...labels },
      annotations: { [BEHAVIOUR]: behaviour, ...(spec?.nodeName && { 'lab/pinned': 'true' }), ...annotations },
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

export function budget(app: string, spec: V1PodDisruptionBudgetSpec = { maxUnavailable: 1 }, name = app): Manifest {
  const metadata = { name, namespace: WORKLOAD_NAMESPACE };
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { selector: { matchLabels: { app } }, ...spec },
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
