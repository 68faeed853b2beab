/** What a command needs of the cluster, found the way kubectl finds it. */
import type { KubeConfig, V1ConfigMap, V1SelfSubjectReview } from '@kubernetes/client-node';
import pino from 'pino';
import type { Context } from '../runtime/context.js';

import { configInForce, hidePasswords, parseConfig, type Config } from '../domain/config/index.js';
import { policiesOf } from '../domain/config/policies.js';
import { CONFIG_KEY, CONFIG_MAP, DEFAULT_NAMESPACE, HISTORY_MAP } from '../domain/model/names.js';
import { oneLine } from '../domain/lib/text.js';
import { AROUND_PODS, type Kind } from '../kube/cache.js';
import { hasCode, KubeClient, unlessForbidden } from '../kube/client.js';
import { connectKube } from '../kube/index.js';
import { kubeConfigAccess, loadKubeConfig } from '../kube/kubeconfig.js';
import { paths } from '../kube/paths.js';
import { UsageError } from './output.js';
import { formatDuration } from '../domain/lib/time.js';
import { topics } from '../kube/changes.js';

export interface GlobalOptions {
  kubeconfig?: string;
  context?: string;
  cluster?: string;
  user?: string;
  server?: string;
  token?: string;
  namespace?: string;
  output: 'text' | 'json' | 'csv' | 'html';
  timeout: number;
}

export interface Session extends Context {
  config: { current: Config };
  options: GlobalOptions;
  kubeConfig: KubeConfig;
  /** Gantry is not installed, so the config is the default one. */
  isRemoved?: true;
}

export function kubeConfigFor({ kubeconfig, context, cluster, user, server, token }: GlobalOptions): KubeConfig {
  const config = loadKubeConfig(kubeconfig);
  if (context) config.setCurrentContext(context);
  const current = config.getContextObject(config.getCurrentContext());
  if (!current) throw new UsageError(`the kubeconfig has no context "${config.getCurrentContext()}"`);
  Object.assign(current, cluster && { cluster }, user && { user });
  Object.assign(config.getCurrentCluster() ?? {}, server && { server });
  if (token) config.users = [{ name: current.user, token }];
  return config;
}

async function findNamespace(config: KubeConfig): Promise<string> {
  const own = config.getContextObject(config.getCurrentContext())?.namespace;
  const client = new KubeClient(kubeConfigAccess(config));
  try {
    // An uninstall leaves the history.
    for (const name of [CONFIG_MAP, HISTORY_MAP]) {
      const query = { fieldSelector: `metadata.name=${name}` };
      const { items } = await client.list(
        paths.configMaps(),
        ({ metadata }: V1ConfigMap) => metadata?.namespace,
        query,
      );
      if (items[0]) return items.find((namespace) => namespace === own) ?? items[0];
    }
    return DEFAULT_NAMESPACE;
  } catch (error) {
    if (hasCode(error, 403)) return own ?? DEFAULT_NAMESPACE;
    throw error;
  }
}

export class NotInstalled extends Error {
  constructor(namespace: string) {
    super(`Gantry is not installed in the namespace ${namespace}; name another with -n`);
  }
}

export async function reloadConfig(session: Session): Promise<void> {
  const { client, namespace } = session.kube;
  const map = await client.find<V1ConfigMap>(paths.configMaps(namespace, CONFIG_MAP));
  if (!map) throw new NotInstalled(namespace);
  session.config.current = configInForce(map.data?.[CONFIG_KEY] ?? '');
}

/** What the user may not list is left out, and so are the obstacles that it would show. */
export async function loadAllowed({ kube }: Session, kinds: readonly Kind[]): Promise<void> {
  await Promise.all(kinds.map((kind) => kube.cache.load([kind]).catch(unlessForbidden)));
}

export async function openSession(
  options: GlobalOptions,
  kinds: Kind[],
  { watch = false, evenIfRemoved = false, evenIfForbidden = false } = {},
): Promise<Session> {
  const kubeConfig = kubeConfigFor(options);
  const namespace = options.namespace ?? process.env.GANTRY_NAMESPACE ?? (await findNamespace(kubeConfig));
  const config: { current: Config } = { current: parseConfig('') };
  const kube = connectKube(kubeConfigAccess(kubeConfig), namespace);
  const session: Session = {
    kube,
    kubeConfig,
    config,
    ...policiesOf(config),
    now: kube.client.clock.now,
    options,
    log: pino({ enabled: false }),
    signal: new AbortController().signal,
  };
  await reloadConfig(session).catch((error: unknown) => {
    if (!(error instanceof NotInstalled ? evenIfRemoved : evenIfForbidden && hasCode(error, 403))) throw error;
    session.isRemoved = true;
  });
  // A plain listing first, so that missing rights are an error and not an endless retry.
  await kube.cache.load(kinds);
  if (kinds.includes('pods')) await loadAllowed(session, AROUND_PODS);
  if (watch) {
    kube.cache.watch(kinds, session.signal);
    await kube.cache.whenLive(AbortSignal.timeout(options.timeout));
  }
  return session;
}

/** The cluster that the session acts on. */
export function describeContext({ kubeConfig }: Session): { context: string; server: string } {
  const server = String(hidePasswords('url', kubeConfig.getCurrentCluster()?.server));
  return { context: oneLine(kubeConfig.getCurrentContext()), server: oneLine(server) };
}

/** Exactly as the API server names the user, since it refuses a command in any other name. */
export async function whoAmI({ kube }: Session): Promise<string> {
  const review = await kube.client.create<V1SelfSubjectReview>(paths.whoAmI, {});
  return review.status?.userInfo?.username ?? '';
}

/** Waits, up to `--timeout`, for a request to show its effect. */
export async function awaitEffect<T>({ kube, options }: Session, what: string, check: () => T | undefined): Promise<T> {
  const signal = AbortSignal.timeout(options.timeout);
  try {
    return await kube.cache.changes.until([topics.any], check, { signal, pollMs: 250 });
  } catch (error) {
    throw signal.aborted
      ? new Error(
          `the request is saved and stays in force, but ${what} within ${formatDuration(options.timeout)}. Next: gantry doctor`,
        )
      : error;
  }
}
