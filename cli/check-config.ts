import { readFileSync } from 'node:fs';
import { ConfigError, hidePasswords, parseConfig, type Config } from '../domain/config/index.js';
import { poolSelecting } from '../domain/config/policies.js';
import { errorMessage, lines, oneLine } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import type { NodeView } from '../domain/model/cluster.js';
import { OPT_IN_LABEL, OPT_IN_VALUE } from '../domain/model/names.js';
import { describeOpenings } from '../domain/rules/schedule.js';
import { poolWarnings } from '../domain/report/pools.js';
import { KubeClient } from '../kube/client.js';

import { paths } from '../kube/paths.js';
import { nodeView } from '../kube/views.js';
import { table, UsageError, type Result } from './output.js';
import type { GlobalOptions } from './session.js';

/** PowerShell's `>` writes UTF-16, which Helm reads. */
function readText(file: string): string {
  const bytes = readFileSync(file === '-' ? 0 : file);
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.subarray(0, 2).toString('hex')] ?? 'utf-8';
  return new TextDecoder(encoding).decode(bytes);
}

const CLUSTER_TIMEOUT_MS = 3 * SECOND;

/** The labelled nodes, if the kubeconfig leads to a cluster that answers at once. */
async function labelledNodes(options: GlobalOptions): Promise<{ nodes?: NodeView[]; note: string }> {
  let client: KubeClient | undefined;
  try {
    // The client library takes a second to load, and a file without pools does not need it.
    const [{ kubeConfigFor }, { kubeConfigAccess }] = await Promise.all([
      import('./session.js'),
      import('../kube/kubeconfig.js'),
    ]);
    const kubeConfig = kubeConfigFor(options);
    client = new KubeClient(kubeConfigAccess(kubeConfig));
    const query = { labelSelector: `${OPT_IN_LABEL}=${OPT_IN_VALUE}` };
    const probe = { query: { ...query, limit: '1' }, timeoutMs: CLUSTER_TIMEOUT_MS, noRetry: true };
    await client.request('GET', paths.nodes(), probe);
    const { items } = await client.list(paths.nodes(), nodeView, query);
    const note = `The pools were matched against the nodes of the context ${oneLine(kubeConfig.getCurrentContext())}.`;
    return { nodes: items, note };
  } catch (error) {
    return { note: `The pools were not matched against any nodes: ${errorMessage(error)}` };
  } finally {
    client?.close();
  }
}

function poolTable(config: Config, nodes: NodeView[] | undefined): string {
  const rows = config.pools.map((policy) => [
    policy.pool,
    `${nodes?.filter(({ labels }) => poolSelecting(config, labels) === policy).length ?? '?'}`,
    policy.after.join(', '),
    policy.rollout.approval,
    describeOpenings(policy.schedule, Date.now(), 1)[0] ?? 'never',
  ]);
  return table(['POOL', 'NODES', 'AFTER', 'APPROVAL', 'NEXT WINDOW'], rows);
}

export function readValues(file: string): Config {
  try {
    return parseConfig(readText(file), { asTyped: true });
  } catch (error) {
    throw error instanceof ConfigError ? new UsageError(error.message) : error;
  }
}

export async function checkConfig(file: string, options: GlobalOptions): Promise<Result> {
  const config = readValues(file);
  const cluster = config.hasPools ? await labelledNodes(options) : undefined;
  const warnings = [...config.warnings, ...poolWarnings(config, cluster?.nodes)];
  const nextWindows = describeOpenings(config.schedule, Date.now());
  const text = lines(
    'The config is valid.',
    ...warnings.map((warning) => `Warning: ${warning}`),
    cluster ? lines(poolTable(config, cluster.nodes), cluster.note) : `Windows: ${nextWindows.join('\n         ')}`,
  );
  return {
    data: { config: JSON.parse(JSON.stringify({ ...config, warnings }, hidePasswords)) as object, nextWindows },
    text,
  };
}
