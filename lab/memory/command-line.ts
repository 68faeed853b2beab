/** The real `gantry` command, against the API in memory. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runCommandLine } from '../../cli/program.js';
// A command imports this as it starts, and the clock would run on while it loads.
import '../../cli/cluster-commands.js';
import { DEFAULT_NAMESPACE } from '../../domain/model/names.js';
import type { Ran } from '../support/processes.js';
import { ADMIN, type MemoryApi } from './api.js';
import { runAsCommand } from './command-process.js';

const KUBECONFIG = {
  'current-context': 'lab',
  clusters: [{ name: 'lab', cluster: { server: 'https://memory.invalid' } }],
  users: [{ name: ADMIN, user: {} }],
  contexts: [{ name: 'lab', context: { cluster: 'lab', user: ADMIN } }],
};

function demo(): never {
  throw new Error('the lab in memory has no demo');
}

/** Its kubeconfig goes into `directory`. */
export function runGantry(api: MemoryApi, directory: string, args: string[]): Promise<Ran> {
  const kubeconfig = join(directory, 'kubeconfig');
  writeFileSync(kubeconfig, JSON.stringify(KUBECONFIG));
  const where = ['--kubeconfig', kubeconfig, '--namespace', DEFAULT_NAMESPACE];
  return runAsCommand(api, () => runCommandLine({ args: [...where, ...args], version: '0.0.0', demo }));
}
