import type { V1ObjectMeta } from '@kubernetes/client-node';
import { APP_LABEL, COMPONENT_LABEL } from '../domain/model/names.js';
import type { KubeClient } from '../kube/client.js';

/** For objects that cannot be the chart's, since some ways of applying a chart undo what others have written to them. */
export async function findOrCreate<T extends { metadata?: V1ObjectMeta }>(
  client: KubeClient,
  collection: string,
  object: T,
): Promise<T> {
  const labels = { [APP_LABEL]: 'gantry', [COMPONENT_LABEL]: 'apiserver' };
  return (
    (await client.find<T>(`${collection}/${object.metadata?.name}`)) ??
    client.create<T>(collection, { ...object, metadata: { ...object.metadata, labels } })
  );
}
