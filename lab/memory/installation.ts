/** Gantry in the lab in memory: the config that the chart would render, and the processes that read it. */
import { writeFileSync } from 'node:fs';
import YAML from 'yaml';
import { merged } from '../../domain/lib/json.js';
import { CONFIG_KEY, CONFIG_MAP, DEFAULT_NAMESPACE } from '../../domain/model/names.js';
import { LAB_VALUES, type Values } from '../testbed/installation.js';
import { allowancesOf, type AllowanceHistory } from '../observer/values.js';
import { pathOf } from '../machines/workloads.js';
import type { MemoryApi } from './api.js';
import { runApiserver } from './apiserver.js';
import { MemoryProcess } from './process.js';
import type { MemoryTemporal } from './temporal-server.js';
import { runWorker } from './worker.js';

export class MemoryInstallation {
  readonly processes: MemoryProcess[];

  constructor(
    private readonly api: MemoryApi,
    private readonly temporal: MemoryTemporal,
    readonly configFile: string,
    workers: number,
    private readonly allowances?: AllowanceHistory,
  ) {
    const worker = (_: unknown, index: number): MemoryProcess =>
      new MemoryProcess('worker', api, configFile, (service) => runWorker(service, temporal, `worker-${index + 1}`));
    this.processes = [
      ...Array.from({ length: workers }, worker),
      new MemoryProcess('apiserver', api, configFile, runApiserver),
    ];
  }

  /** With these values over the lab's. */
  configure(values: Values): Promise<void> {
    this.writeConfig(merged({ ...LAB_VALUES, image: undefined }, values));
    return Promise.resolve();
  }

  /** Helm's own checks are left out, and every process has the config at once. */
  writeConfig(values: Values): void {
    const all = merged({ temporal: { enabled: false, address: 'temporal.invalid:7233' } }, values);
    const text = YAML.stringify(all, { aliasDuplicateObjects: false });
    this.allowances?.push(allowancesOf(all));
    const metadata = { name: CONFIG_MAP, namespace: DEFAULT_NAMESPACE };
    const body = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [CONFIG_KEY]: text } };
    this.api.handle('PATCH', pathOf(body), { body, contentType: 'application/apply-patch+yaml' });
    writeFileSync(this.configFile, text);
    for (const process of this.processes) process.reloadConfig();
    this.allowances?.retireEarlier();
  }

  /** Errors that ended a workflow, and those that a process has retried. Only Temporal can be out of reach here. */
  errors(): string[] {
    const lines = this.processes.flatMap(({ log }) => log.split('\n'));
    const retried = lines.filter((line) => /will (keep trying|be retried)/.test(line) && !line.includes('UNAVAILABLE'));
    return [...this.temporal.bugs, ...retried];
  }

  of(component: string): MemoryProcess[] {
    return this.processes.filter((process) => process.component === component);
  }
}
