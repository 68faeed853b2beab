/** The objects that Gantry's processes fill. They are not part of the chart, so that no way of applying it can erase them. */
import { CA_MAP, STATE_MAP, DEFAULT_NAMESPACE, TEMPORAL_CLAIM, TEMPORAL_TLS_SECRET } from '../domain/model/names.js';
import { chartAsOwner } from '../kube/chart-owner.js';
import { unlessOvertaken, KubeClient } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import { UsageError, type Result } from './output.js';
import type { Session } from './session.js';
import { findAccess } from '../kube/access.js';

/** Has Kubernetes delete them with the chart, or no longer. Only an uninstall asks for it, since some tools re-create a chart's objects. */
export async function tieToChart({ kube: { client, namespace } }: Session, tied: boolean): Promise<void> {
  const metadata = { ownerReferences: tied ? [await chartAsOwner(client, namespace)] : null };
  const objects = [
    paths.configMaps(namespace, STATE_MAP),
    paths.configMaps(namespace, CA_MAP),
    paths.secrets(namespace, TEMPORAL_TLS_SECRET),
    paths.claims(namespace, TEMPORAL_CLAIM),
  ];
  for (const path of objects) await client.patch(path, { metadata }).catch(unlessOvertaken);
}

/** The chart's pre-upgrade hook. The chart of Gantry 0.1.0 had these objects, and Helm deletes what a chart drops. */
export async function keepObjects(objects: string[]): Promise<Result> {
  const [client, namespace] = [new KubeClient(await findAccess()), process.env.GANTRY_NAMESPACE ?? DEFAULT_NAMESPACE];
  for (const object of objects) {
    const [kind, name] = object.split('/');
    if (kind !== 'configmaps' && kind !== 'secrets') throw new UsageError('allowed: configmaps/NAME or secrets/NAME');
    const path = kind === 'secrets' ? paths.secrets(namespace, name) : paths.configMaps(namespace, name);
    await client.patch(path, { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } });
  }
  return { data: { kept: objects }, text: `Helm will keep ${objects.join(' and ')}.` };
}
