/** What a `gantry` command has to itself although it runs in the lab's process: its output, and its connections. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { MemoryClient, type MemoryApi } from './api.js';

interface Command {
  api: MemoryApi;
  clients: MemoryClient[];
  stdout: string;
  stderr: string;
}

const running = new AsyncLocalStorage<Command>();

/** Stands in for `KubeClient`, which only commands construct for themselves. */
export class CommandClient extends MemoryClient {
  constructor() {
    const command = running.getStore();
    if (!command) throw new Error('in the lab in memory, only a command may connect to Kubernetes by itself');
    super(command.api);
    command.clients.push(this);
  }
}

/** Returns the function that undoes it. What is written outside a command passes through. */
export function captureOutput(): () => void {
  const restores = (['stdout', 'stderr'] as const).map((name) => {
    const stream = process[name];
    const { isTTY } = stream;
    const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
    // Not a terminal, so that commands print no colours.
    stream.isTTY = false;
    stream.write = (...args: unknown[]) => {
      const command = running.getStore();
      if (!command) return write(...args);
      command[name] += String(args[0]);
      return true;
    };
    return () => Object.assign(stream, { write, isTTY });
  });
  return () => restores.forEach((restore) => restore());
}

export async function runAsCommand(
  api: MemoryApi,
  main: () => Promise<number>,
): Promise<{ code: number; stdout: string; stderr: string }> {
  const command: Command = { api, clients: [], stdout: '', stderr: '' };
  const code = await running.run(command, main);
  for (const client of command.clients) client.disconnect();
  return { code, stdout: command.stdout, stderr: command.stderr };
}
