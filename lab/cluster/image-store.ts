/** containerd's own directory, with images unpacked in it. Nodes start from hard-linked copies, and import nothing. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, globSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/wait.js';
import { run } from './cache.js';
import { BUILDAH_NOTES, RUN } from './places.js';

/** containerd's default for a container, which it only tells through a running daemon. */
export const BASE_SPEC = 'base-spec.json';

export function copyStore(from: string, to: string): void {
  run('cp', ['-alT', `${from}/`, to]);
  // Layers never change, but its databases do.
  for (const database of globSync('*/*.db', { cwd: to })) {
    rmSync(join(to, database));
    copyFileSync(join(from, database), join(to, database));
  }
}

export async function importImages(nodeRoot: string, store: string, archives: string[]): Promise<void> {
  const address = join(BUILDAH_NOTES, 'containerd.sock'); // Private, and short enough for a socket.
  const config = join(RUN, 'import.toml');
  writeFileSync(
    config,
    'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n',
  );
  const daemon = spawn(
    join(nodeRoot, 'usr/bin/containerd'),
    ['--config', config, '--root', store, '--state', join(RUN, 'import-state'), '--address', address],
    { stdio: 'ignore' },
  );
  const ctr = (...args: string[]): string =>
    run(join(nodeRoot, 'usr/bin/ctr'), ['--address', address, '--namespace', 'k8s.io', ...args]);
  const spec = await eventually('containerd', () => ctr('oci', 'spec'));
  rmSync(join(store, BASE_SPEC), { force: true });
  writeFileSync(join(store, BASE_SPEC), spec);
  for (const archive of archives) ctr('images', 'import', archive);
  daemon.kill('SIGTERM');
  await once(daemon, 'exit');
}
