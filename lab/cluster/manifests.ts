/** What runs in the real cluster besides Gantry. */
import { deployment, suspendedCronJob, type Manifest, type PodOptions } from '../machines/workloads.js';
import { DNS } from './addresses.js';
import { SUPPORT_IMAGES } from './images.js';
import { DEFECT_FILE } from './node.js';

const inKubeSystem = { name: 'coredns', namespace: 'kube-system' };
const rbac = 'rbac.authorization.k8s.io';

/** One replica, so that every rollout evicts the last DNS pod. It logs every query, and forwards none. */
export const CORE_DNS: Manifest[] = [
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: inKubeSystem },
  {
    apiVersion: `${rbac}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'coredns' },
    roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'view' },
    subjects: [{ kind: 'ServiceAccount', ...inKubeSystem }],
  },
  {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: inKubeSystem,
    data: { Corefile: '.:53 {\n  log\n  ready\n  kubernetes cluster.local\n}\n' },
  },
  {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: inKubeSystem,
    spec: { clusterIP: DNS, selector: { app: 'coredns' }, ports: [{ port: 53, protocol: 'UDP' }] },
  },
  deployment('coredns', 1, {
    namespace: 'kube-system',
    spec: {
      serviceAccountName: 'coredns',
      automountServiceAccountToken: true,
      priorityClassName: 'system-cluster-critical',
      dnsPolicy: 'Default',
      containers: [
        {
          name: 'coredns',
          image: SUPPORT_IMAGES.coredns,
          args: ['-conf', '/etc/coredns/Corefile'],
          readinessProbe: { httpGet: { path: '/ready', port: 8181 }, periodSeconds: 2 },
          volumeMounts: [{ name: 'config', mountPath: '/etc/coredns' }],
        },
      ],
      volumes: [{ name: 'config', configMap: { name: 'coredns' } }],
    },
  }),
];

/** A default storage class with one volume, on a directory that all nodes share. It stands for a network disk. */
export const STORAGE: Manifest[] = [
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'network', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: 'kubernetes.io/no-provisioner',
  },
  {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: 'network-disk' },
    spec: {
      storageClassName: 'network',
      capacity: { storage: '8Gi' },
      accessModes: ['ReadWriteOnce'],
      local: { path: '/mnt/network-disk' },
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/os', operator: 'Exists' }] }] },
      },
    },
  },
];

const SERVE = "trap 'exit 0' TERM; httpd -f -p 8080 & wait";

const SCRIPTS = {
  /** Unless its node's release crashes workloads. */
  healthy: `if grep crashesWorkloads /defect; then exit 1; fi; ${SERVE}`,
  /** It serves on for a moment after its signal, as an app must while every node's proxy learns of its end. */
  lingers: "trap 'sleep 5; exit 0' TERM; httpd -f -p 8080 & wait",
  /** It has no readiness probe, so it is Ready between crashes. */
  crashloop: 'sleep 2; exit 1',
  /** The same, but Ready for long enough to be evicted. */
  flaky: 'sleep 12; exit 1',
  /** The first process of a container ignores a signal that it has no handler for. */
  neverStops: 'httpd -f -p 8080 & wait',
};

interface AppOptions extends Pick<PodOptions, 'near'> {
  behaviour?: keyof typeof SCRIPTS;
  /** Runs on this node, or not at all. */
  on?: string;
}

export function app(name: string, replicas: number, { behaviour = 'healthy', near, on }: AppOptions = {}): Manifest {
  const container = {
    name: 'app',
    image: SUPPORT_IMAGES.busybox,
    command: ['sh', '-c', SCRIPTS[behaviour]],
    readinessProbe: ['crashloop', 'flaky'].includes(behaviour)
      ? undefined
      : { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    volumeMounts: [{ name: 'defect', mountPath: '/defect', readOnly: true }],
  };
  const volumes = [{ name: 'defect', hostPath: { path: DEFECT_FILE } }];
  const nodeSelector = on ? { 'kubernetes.io/hostname': on } : undefined;
  const spec = { containers: [container], volumes, nodeSelector, terminationGracePeriodSeconds: 600 };
  return deployment(name, replicas, { behaviour: behaviour === 'lingers' ? 'healthy' : behaviour, near, spec });
}

export const hookJob = (name: string, script: string): Manifest =>
  suspendedCronJob(name, {
    spec: { containers: [{ name: 'hook', image: SUPPORT_IMAGES.busybox, command: ['sh', '-c', script] }] },
  });
