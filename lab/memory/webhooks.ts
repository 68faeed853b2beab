/** Admission webhooks. One that can be reached allows everything, and one that fails closed needs a Ready pod. */
import type { V1Pod, V1Service, V1ValidatingWebhook, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import { matches, type Labels } from '../../domain/lib/selector.js';
import { isReady } from '../machines/world.js';
import { refusal, type Item, type MemoryApi, type Target } from './api.js';
import { isActive } from './objects.js';

const CONFIGURATIONS = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
const OPERATIONS: Record<string, string> = { POST: 'CREATE', PUT: 'UPDATE', PATCH: 'UPDATE', DELETE: 'DELETE' };

const labelsOf = (object: Partial<Item> | undefined): Labels => (object?.metadata?.labels ?? {}) as Labels;

/** The API in memory tells objects apart without their group, so a rule's groups are not compared. */
function hasRuleFor({ rules = [] }: V1ValidatingWebhook, method: string, { plural, subresource }: Target): boolean {
  const names = subresource ? [`${plural}/${subresource}`, `*/${subresource}`] : [plural, '*'];
  return rules.some(
    ({ operations = [], resources = [] }) =>
      operations.some((operation) => operation === '*' || operation === OPERATIONS[method]) &&
      resources.some((resource) => [...names, `${plural}/*`, '*/*'].includes(resource)),
  );
}

function selects(api: MemoryApi, webhook: V1ValidatingWebhook, target: Target, sent?: Partial<Item>): boolean {
  const { namespaceSelector = {}, objectSelector = {} } = webhook;
  const { namespace: name } = target;
  const ofNamespace = labelsOf(api.find({ plural: 'namespaces', name }));
  return (
    (!name || matches(namespaceSelector, { ...ofNamespace, 'kubernetes.io/metadata.name': name })) &&
    matches(objectSelector, labelsOf(api.find(target) ?? sent))
  );
}

function hasEndpoint(api: MemoryApi, { namespace, name }: Record<'namespace' | 'name', string>): boolean {
  const matchLabels = api.find<V1Service>({ plural: 'services', namespace, name })?.spec?.selector;
  const serves = (pod: V1Pod): boolean =>
    pod.metadata?.namespace === namespace && matches({ matchLabels }, pod.metadata.labels ?? {});
  return (
    matchLabels !== undefined && api.all<V1Pod>('pods').some((pod) => serves(pod) && isActive(pod) && isReady(pod))
  );
}

/** Throws what the real server answers. */
export function expectAdmitted(api: MemoryApi, method: string, target: Target, sent: unknown): void {
  if (CONFIGURATIONS.includes(target.plural)) return;
  const configurations = CONFIGURATIONS.flatMap((plural) => api.all<V1ValidatingWebhookConfiguration>(plural));
  for (const webhook of configurations.flatMap(({ webhooks = [] }) => webhooks)) {
    const { service } = webhook.clientConfig;
    if (!service || webhook.failurePolicy === 'Ignore' || !hasRuleFor(webhook, method, target)) continue;
    if (!selects(api, webhook, target, sent as Item | undefined) || hasEndpoint(api, service)) continue;
    const call = `Post "https://${service.name}.${service.namespace}.svc:443/?timeout=10s"`;
    throw refusal(
      500,
      `Internal error occurred: failed calling webhook "${webhook.name}": failed to call webhook: ${call}: no endpoints available for service "${service.name}"`,
    );
  }
}
