/** `gantry demo`. This file also loads on an old Node, and in the image, which has no lab. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';

export async function rerunOnToolchain(): Promise<number> {
  const { toolPath } = await import('../lab/tools.js');
  const child = spawn(toolPath('node'), process.argv.slice(1), { stdio: 'inherit' });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  const [code] = (await once(child, 'exit')) as [number | null];
  return code ?? 1;
}

export async function demo(options: { scenario: string; keep?: boolean }): Promise<number> {
  return (await import('../lab/demo.js')).runDemo(options);
}
