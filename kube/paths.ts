const named = (collection: string, name?: string): string =>
  name === undefined ? collection : `${collection}/${encodeURIComponent(name)}`;

/** Without a namespace, the collection across all of them. */
const inGroup =
  (group: string, plural: string) =>
  (namespace?: string, name?: string): string =>
    named(`${namespace === undefined ? group : named(`${group}/namespaces`, namespace)}/${plural}`, name);

export const SHADOW_API = 'brupop.bottlerocket.aws/v2';
export const ATTEMPT_API = 'gantry.bottlerocket.aws/v1';

export const paths = {
  nodes: (name?: string): string => named('/api/v1/nodes', name),
  namespaces: '/api/v1/namespaces',
  pods: inGroup('/api/v1', 'pods'),
  events: inGroup('/api/v1', 'events'),
  configMaps: inGroup('/api/v1', 'configmaps'),
  secrets: inGroup('/api/v1', 'secrets'),
  claims: inGroup('/api/v1', 'persistentvolumeclaims'),
  pdbs: inGroup('/apis/policy/v1', 'poddisruptionbudgets'),
  leases: inGroup('/apis/coordination.k8s.io/v1', 'leases'),
  services: inGroup('/api/v1', 'services'),
  volumes: '/api/v1/persistentvolumes',
  deployments: inGroup('/apis/apps/v1', 'deployments'),
  replicaSets: inGroup('/apis/apps/v1', 'replicasets'),
  statefulSets: inGroup('/apis/apps/v1', 'statefulsets'),
  jobs: inGroup('/apis/batch/v1', 'jobs'),
  cronJobs: inGroup('/apis/batch/v1', 'cronjobs'),
  shadows: inGroup(`/apis/${SHADOW_API}`, 'bottlerocketshadows'),
  attempts: inGroup(`/apis/${ATTEMPT_API}`, 'nodeupdates'),
  admission: (plural: string): string => `/apis/admissionregistration.k8s.io/v1/${plural}`,
  tokenReviews: '/apis/authentication.k8s.io/v1/tokenreviews',
  whoAmI: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  ownAccessReviews: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
  accessReviews: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
};
