import type { V1ValidatingAdmissionPolicyBinding } from '@kubernetes/client-node';
import type { Entry } from '../domain/model/events.js';
import { AUTHORS_POLICY } from '../domain/model/names.js';
import { unlessForbidden, type KubeClient } from './client.js';
import { paths } from './paths.js';

/** Whether the API server checks the author of each instruction. */
export async function vouchesForAuthors(client: KubeClient): Promise<boolean> {
  const [policy, binding] = await Promise.all(
    ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'].map((plural) =>
      client.find<Partial<V1ValidatingAdmissionPolicyBinding>>(`${paths.admission(plural)}/${AUTHORS_POLICY}`),
    ),
  );
  return Boolean(policy && binding?.spec?.validationActions?.includes('Deny'));
}

/** For entries that come from the fleet state. An author's word counts only while the policy is known to be in force. */
export async function withAuthorsChecked(client: KubeClient, entries: Entry[]): Promise<Entry[]> {
  const holds = entries.every(({ verified }) => !verified) || (await vouchesForAuthors(client).catch(unlessForbidden));
  return holds ? entries : entries.map((one) => (one.verified ? { ...one, verified: false } : one));
}
