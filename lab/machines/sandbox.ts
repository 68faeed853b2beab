/** Gives a container of Gantry's image what its pod spec asks for, with local paths and ports in place of the cluster's. */
import type { AuthenticationV1TokenRequest, V1Container, V1EnvVar, V1Pod, V1Volume } from '@kubernetes/client-node';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { SERVICE_ACCOUNT_DIR } from '../../kube/access.js';
import type { Site } from './site.js';
import { freePort } from '../support/processes.js';

export interface HostFiles {
  socketPath: string;
  bootIdFile: string;
}

export class Sandbox {
  readonly env: Record<string, string> = {};
  port?: number;
  private readonly directory: string;

  constructor(
    private readonly site: Site,
    private readonly pod: V1Pod,
    readonly container: V1Container,
  ) {
    this.directory = site.supervisor.path('pods', `${pod.metadata?.name}`);
  }

  /** Mounted ConfigMaps and Secrets follow their objects until the signal is aborted, as they do under a kubelet. */
  async prepare(host: HostFiles | undefined, signal: AbortSignal): Promise<void> {
    const { world, plane } = this.site;
    const { volumes = [], automountServiceAccountToken } = this.pod.spec ?? {};
    const places: [string, string][] = [];
    for (const { name, mountPath } of this.container.volumeMounts ?? []) {
      const volume = volumes.find((candidate) => candidate.name === name);
      if (!volume || name.startsWith('kube-api-access')) continue;
      places.push([mountPath, volume.hostPath ? String(host?.socketPath) : join(this.directory, name)]);
      for (const { serviceAccountToken: wanted } of volume.projected?.sources ?? []) {
        if (wanted) this.write(name, wanted.path, await this.token(wanted.audience));
      }
      const source = volume.configMap ? world.configMaps : (volume.secret ?? volume.projected) && world.secrets;
      const sync = ({ name }: { name: string }): void => {
        if (!volume.configMap || volume.configMap.name === name) this.project(volume);
      };
      source?.on('change', sync);
      signal.addEventListener('abort', () => source?.off('change', sync));
      this.project(volume);
    }
    if (host) places.push(['/proc/sys/kernel/random/boot_id', host.bootIdFile]);

    for (const variable of this.container.env ?? []) {
      const value = this.valueOf(variable);
      const [from = '', to = ''] = places.find(([mountPath]) => value.startsWith(mountPath)) ?? [];
      this.env[variable.name] = (to + value.slice(from.length)).replace(
        /gantry-(\w+)\.[\w-]+\.svc:\d+/,
        (_, service: string) => this.site.serviceAddress(service),
      );
    }
    if (this.env.GANTRY_LISTEN) this.env.GANTRY_LISTEN = `127.0.0.1:${(this.port ??= await freePort())}`;
    if (automountServiceAccountToken !== false) {
      this.write(SERVICE_ACCOUNT_DIR, 'token', await this.token());
      this.write(SERVICE_ACCOUNT_DIR, 'ca.crt', plane.certificate.cert);
      this.env.GANTRY_SERVICE_ACCOUNT_ROOT = this.directory;
      this.env.KUBERNETES_SERVICE_HOST = '127.0.0.1';
      this.env.KUBERNETES_SERVICE_PORT = `${this.site.productApiPort}`;
    }
  }

  private valueOf({ value, valueFrom }: V1EnvVar): string {
    const { fieldRef, secretKeyRef } = valueFrom ?? {};
    if (secretKeyRef)
      return Buffer.from(
        this.site.world.secrets.get(secretKeyRef.name ?? '')?.data?.[secretKeyRef.key] ?? '',
        'base64',
      ).toString();
    return (
      (fieldRef?.fieldPath === 'spec.nodeName'
        ? this.pod.spec?.nodeName
        : fieldRef
          ? this.pod.metadata?.name
          : value) ?? ''
    );
  }

  private project({ name, configMap, secret, projected }: V1Volume): void {
    const { configMaps, secrets } = this.site.world;
    for (const { secret: source } of projected?.sources ?? []) {
      for (const { key, path } of source?.items ?? []) {
        const value = secrets.get(source?.name ?? '')?.data?.[key];
        if (value !== undefined) this.write(name, path, Buffer.from(value, 'base64').toString());
      }
    }
    const data = configMap
      ? configMaps.get(configMap.name ?? '')?.data
      : secret && secrets.get(secret.secretName ?? '')?.data;
    for (const [key, value] of Object.entries(data ?? {})) {
      if (secret?.items?.some((item) => item.key === key) ?? true)
        this.write(name, key, secret ? Buffer.from(value, 'base64').toString() : value);
    }
  }

  private readonly written = new Map<string, string>();

  private write(volume: string, file: string, text: string): string {
    const path = join(this.directory, volume, file);
    if (this.written.get(path) === text) return path;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.new`, text);
    renameSync(`${path}.new`, path);
    this.written.set(path, text);
    return path;
  }

  /** A real token, bound to the pod if it is one. */
  private async token(audience?: string): Promise<string> {
    const { name, uid } = this.pod.metadata ?? {};
    const spec = {
      audiences: audience ? [audience] : [],
      expirationSeconds: 30 * 86_400,
      boundObjectRef: uid && { apiVersion: 'v1', kind: 'Pod', name, uid },
    };
    const path = `/api/v1/namespaces/${this.site.namespace}/serviceaccounts/${this.pod.spec?.serviceAccountName}/token`;
    return String((await this.site.plane.admin.create<AuthenticationV1TokenRequest>(path, { spec })).status?.token);
  }
}
