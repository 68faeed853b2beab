/** The fields that kube-apiserver fills in where an object leaves them out. */
import type { V1Deployment, V1Job, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import { merged } from '../../domain/lib/json.js';
import type { Item } from './api.js';

type Fields = Record<string, unknown>;

const POD_SPEC = { restartPolicy: 'Always', terminationGracePeriodSeconds: 30 };
const template = { spec: POD_SPEC };
const ROLLING_UPDATE = { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } };

function ofDeployment({ spec }: V1Deployment): Fields {
  const strategy = spec?.strategy?.type === 'Recreate' ? {} : ROLLING_UPDATE;
  return { spec: { replicas: 1, progressDeadlineSeconds: 600, strategy, template } };
}

function ofJob({ spec }: V1Job): Fields {
  const completions = spec?.parallelism === undefined && { completions: 1 };
  const podReplacementPolicy = spec?.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed';
  return { spec: { backoffLimit: 6, parallelism: 1, ...completions, podReplacementPolicy, template } };
}

const DEFAULTS: Record<string, (object: object) => Fields> = {
  nodes: () => ({ spec: {} }),
  pods: () => ({ spec: POD_SPEC, status: { phase: 'Pending' } }),
  deployments: ofDeployment,
  replicasets: () => ({ spec: { replicas: 1, template } }),
  statefulsets: () => ({
    spec: {
      replicas: 1,
      podManagementPolicy: 'OrderedReady',
      updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition: 0 } },
      template,
    },
  }),
  jobs: ofJob,
  services: () => ({ spec: { type: 'ClusterIP' } }),
};

export function withDefaults(plural: string, object: Item): Item {
  if (plural.endsWith('webhookconfigurations')) {
    const defaults = { failurePolicy: 'Fail', namespaceSelector: {}, objectSelector: {}, timeoutSeconds: 10 };
    const { webhooks } = object as V1ValidatingWebhookConfiguration;
    return { ...object, webhooks: webhooks?.map((webhook) => ({ ...defaults, ...webhook })) };
  }
  const defaults = DEFAULTS[plural]?.(object);
  return defaults ? (merged(defaults, object) as Item) : object;
}
