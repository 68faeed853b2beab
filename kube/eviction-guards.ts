/** The admission webhooks and policies that are asked about evictions. Only a real one shows what they answer. */
import type { V1ValidatingAdmissionPolicy, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import type { Selector } from '../domain/lib/selector.js';
import type { KubeClient } from './client.js';
import { paths } from './paths.js';

export interface EvictionGuard {
  name: string;
  namespaces: Selector;
}

const KINDS = ['validatingwebhookconfigurations', 'mutatingwebhookconfigurations', 'validatingadmissionpolicies'];

function guardsIn(raw: V1ValidatingWebhookConfiguration & V1ValidatingAdmissionPolicy): EvictionGuard[] {
  const { resourceRules: rules, namespaceSelector } = raw.spec?.matchConstraints ?? {};
  const all = raw.webhooks?.map((one) => ({ ...one, name: `webhook ${one.name}` })) ?? [
    { name: `policy ${raw.metadata?.name}`, rules, namespaceSelector },
  ];
  return all
    .filter((one) => one.rules?.some(({ resources }) => resources?.some((on) => /^(pods|\*)\/(eviction|\*)$/.test(on))))
    .map((one) => ({ name: one.name, namespaces: one.namespaceSelector ?? {} }));
}

export async function listEvictionGuards(client: KubeClient): Promise<EvictionGuard[]> {
  const lists = await Promise.all(KINDS.map((plural) => client.list(paths.admission(plural), guardsIn)));
  return lists.flatMap(({ items }) => items.flat());
}
