import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

function findRoot(directory: string): string {
  return existsSync(join(directory, 'helm', 'Chart.yaml')) ? directory : findRoot(dirname(directory));
}

/** The checkout or the installed package. This file runs from the source in tests, and from `dist/` otherwise. */
export const ROOT = findRoot(dirname(fileURLToPath(import.meta.url)));

type ToolSet = 'lab' | 'checks' | 'cluster' | 'registry' | 'node-image' | 'postgres-image';

const binDirectories = new Map<string, string>();

/** Installs the tool set on first use. */
export function toolPath(name: string, set: ToolSet = 'lab'): string {
  if (!binDirectories.has(set)) {
    const script = join(ROOT, 'scripts', 'toolchain.sh');
    binDirectories.set(
      set,
      execFileSync('bash', [script, set], { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] }).trim(),
    );
  }
  return join(String(binDirectories.get(set)), name);
}

/** A copy of the built product, which can be changed. */
export function copyImage(from: string, to: string): void {
  for (const name of ['dist', 'package.json']) cpSync(join(from, name), join(to, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(to, 'node_modules'));
}
