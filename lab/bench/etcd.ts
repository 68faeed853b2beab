/**
 * The etcd for large fleets. The lab's own is too old for the API server to list one node's pods from its cache, as
 * it does in a real cluster, so each such list would decode every pod.
 */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { toolPath } from '../support/tools.js';

const MODULE = 'go.etcd.io/etcd/server/v3';
const VERSION = '3.6.17';

/** Compiles it into the cache on first use, since conda-forge has no such version. */
export function recentEtcd(): string {
  const directory = toolPath(`../../etcd-${VERSION}`);
  const [program, work] = [join(directory, 'etcd'), join(directory, 'work')];
  if (existsSync(program)) return program;
  console.error(`Compiling etcd ${VERSION}`);
  rmSync(work, { recursive: true, force: true });
  mkdirSync(work, { recursive: true });
  const env = {
    ...process.env,
    CGO_ENABLED: '0',
    GOFLAGS: '-modcacherw',
    GOPATH: join(work, 'go'),
    GOMODCACHE: join(work, 'go/modules'),
    GOCACHE: join(work, 'go/cache'),
  };
  const go = (...args: string[]): unknown =>
    execFileSync(toolPath('go', 'cluster'), args, { env, cwd: work, stdio: 'pipe' });
  go('mod', 'init', 'bench');
  go('get', `${MODULE}@v${VERSION}`);
  go('build', '-o', program, MODULE);
  rmSync(work, { recursive: true });
  return program;
}
