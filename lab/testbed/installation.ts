/** Gantry in the lab: installed by the real `helm`, and run from what the chart renders. */
import type { V1ConfigMap, V1Deployment } from '@kubernetes/client-node';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { merged } from '../../domain/lib/json.js';
import { configDigest } from '../../runtime/config-file.js';
import { allowancesOf, type AllowanceHistory } from '../observer/values.js';
import { succeeded, type Ran } from '../support/processes.js';
import { componentOf, GantryProcess, type SiteWithPrograms } from '../machines/programs.js';
import { IMAGE } from '../machines/site.js';
import { ROOT, toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';

export type Values = Record<string, unknown>;

/** Short waits, but none that a slow machine could run into by accident. */
export const LAB_VALUES = {
  image: IMAGE,
  updates: { checkInterval: '1s' },
  rollout: { canary: { nodes: 0 }, retryBackoff: '1h', maxUnhealthy: '100%' },
  drain: { timeout: '60s' },
  reboot: { nodeTimeout: '60s', agentTimeout: '30s' },
  verify: { timeout: '60s' },
};

/** How long Gantry's pods may take to load a new config, or to be replaced by ones that have it. */
const POD_CONFIG_LAG_MS = 30_000;

export class Installation {
  /** The processes that run beside the cluster. */
  readonly outside: GantryProcess[] = [];

  constructor(
    private readonly site: SiteWithPrograms,
    private readonly allowances: AllowanceHistory,
  ) {}

  helm(...args: string[]): Promise<Ran> {
    const { supervisor, plane, namespace } = this.site;
    return supervisor.run({
      command: toolPath('helm'),
      args: [...args, '--namespace', namespace],
      env: { KUBECONFIG: plane.kubeconfig },
    });
  }

  /** `helm upgrade --install` with these values over the lab's. */
  async tryInstall(values: Values, ...flags: string[]): Promise<Ran> {
    const { options, temporal, supervisor } = this.site;
    const beside = { replicas: { worker: 0, apiserver: 0 }, temporal: { enabled: false, address: temporal.address } };
    const all = merged(merged(LAB_VALUES, options.gantry === 'outside' ? beside : {}), values);
    const allowances = allowancesOf(all);
    this.allowances.push(allowances);
    writeFileSync(supervisor.path('values.json'), JSON.stringify(all));
    const ran = await this.helm(
      'upgrade',
      '--install',
      'gantry',
      join(ROOT, 'helm'),
      '--create-namespace',
      '--history-max=2',
      '--values',
      supervisor.path('values.json'),
      ...flags,
    );
    if (ran.code !== 0) this.allowances.withdraw(allowances);
    else if (options.gantry === 'pods') this.allowances.retireEarlier(POD_CONFIG_LAG_MS);
    return ran;
  }

  /** Returns once every running worker and apiserver has the new config. */
  async configure(values: Values): Promise<void> {
    const { options, plane, namespace, programs, supervisor } = this.site;
    succeeded(await this.tryInstall(values));
    const stored = await plane.admin.find<V1ConfigMap>(`/api/v1/namespaces/${namespace}/configmaps/gantry-config`);
    const wanted = configDigest(stored?.data?.['config.yaml'] ?? '');
    const loaded = ({ logName }: GantryProcess): string | undefined =>
      [...supervisor.readLog(logName).matchAll(/"configDigest":"(\w+)"/g)].at(-1)?.[1];
    await eventually(`the config ${wanted} to be loaded`, () => {
      const late = this.outside.find((program) => programs.has(program) && loaded(program) !== wanted);
      if (!late) return true;
      const mounted = configDigest(readFileSync(String(late.sandbox.env.GANTRY_CONFIG), 'utf8'));
      throw new Error(`${late.logName} has ${mounted} mounted, and logged: ${late.daemon?.log.slice(-2000)}`);
    });
    if (options.gantry === 'outside') this.allowances.retireEarlier();
  }

  /** Runs a Deployment's pod template as a process that no node hosts. */
  async runOutside(component: 'worker' | 'apiserver'): Promise<GantryProcess> {
    const { plane, namespace, world } = this.site;
    const { spec } = await plane.admin.request<V1Deployment>(
      'GET',
      `/apis/apps/v1/namespaces/${namespace}/deployments/gantry-${component}`,
    );
    const name = `${component}-${this.of(component).length + 1}`;
    const pod = { ...spec?.template, metadata: { ...spec?.template.metadata, name } };
    const [container] = pod.spec?.containers ?? [];
    if (!container) throw new Error(`the chart renders no container for the ${component}`);
    await eventually('the config to be seen', () => world.configMaps.get('gantry-config'));
    const program = new GantryProcess(this.site, pod, container);
    this.outside.push(program);
    await program.start();
    return program;
  }

  of(component: string): GantryProcess[] {
    return [...new Set([...this.outside, ...this.site.programs])].filter(({ pod }) => componentOf(pod) === component);
  }

  async whenReady(): Promise<void> {
    await eventually(
      'Gantry to be ready',
      async () => (await Promise.all(this.outside.map((program) => program.isReady()))).every(Boolean),
      90_000,
      200,
    );
  }
}
