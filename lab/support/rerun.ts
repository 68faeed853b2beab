/** Runs `gantry demo` again on the pinned Node. This file has to load on an old one. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { toolPath } from './tools.js';

export async function rerunOnToolchain(): Promise<number> {
  const child = spawn(toolPath('node'), process.argv.slice(1), { stdio: 'inherit' });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  const [code] = (await once(child, 'exit')) as [number | null];
  return code ?? 1;
}
