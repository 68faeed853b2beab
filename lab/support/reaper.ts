/**
 * Outlives the lab by a moment. It is told the id of each process that the lab starts (`+id`) and sees end (`-id`), and
 * when its input closes, however the lab ended, it kills the rest and removes the lab's directory.
 */
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

const running = new Set<number>();
for await (const line of createInterface({ input: process.stdin })) {
  running[line.startsWith('+') ? 'add' : 'delete'](Number(line.slice(1)));
}
for (const pid of running) {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // It ended by itself meanwhile.
  }
}
const [directory] = process.argv.slice(2);
if (directory) rmSync(directory, { recursive: true, force: true, maxRetries: 10 });
