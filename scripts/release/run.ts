import { execFileSync, type ExecFileSyncOptions } from 'node:child_process';

export const run = (command: string, args: string[], options: ExecFileSyncOptions = {}): string =>
  execFileSync(command, args, { stdio: ['ignore', 'pipe', 'inherit'], maxBuffer: 64 << 20, ...options }).toString();
