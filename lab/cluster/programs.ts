/** The programs that the nodes and the stand-in images are made of. */
import { cpSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { toolPath } from '../support/tools.js';
import { cached, run } from './cache.js';
import { RUN } from './places.js';

const NODE_PACKAGES = ['containerd', 'containernetworking-plugins', 'iptables', 'conntrack', 'busybox-static'];

function bookworm(target: string, packages: string[]): void {
  run('mmdebstrap', [
    '--mode=root',
    '--variant=essential',
    '--keyring=/usr/share/keyrings/debian-archive-keyring.gpg',
    ...['doc', 'man', 'locale'].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
    ...packages.map((name) => `--include=${name}`),
    'bookworm',
    target,
  ]);
}

/** The file system that every node boots from. */
export const nodeRoot = (): Promise<string> =>
  cached('node-root', NODE_PACKAGES, (directory) => bookworm(directory, [...NODE_PACKAGES, 'mount']));

export const bookwormArchive = (): Promise<string> =>
  cached('bookworm', [], (directory) => bookworm(join(directory, 'bookworm.tar'), []));

interface GoModule {
  module: string;
  version: string;
  /** As in GOTOOLCHAIN: `local` is conda-forge's, and the go command fetches any other as a module. */
  toolchain: string;
  /** Package to program name. */
  commands: Record<string, string>;
  files: string[];
}

/** Compiles commands of a Go module, and copies files of it. */
function goPrograms(name: string, { module, version, toolchain, commands, files }: GoModule): Promise<string> {
  return cached(name, [module, version, commands, files], (directory) => {
    const env = {
      ...process.env,
      CGO_ENABLED: '0',
      GOTOOLCHAIN: toolchain,
      // The compiler is faster with no debugging data to write, and with fewer garbage collections.
      GOFLAGS: '-trimpath -modcacherw -gcflags=all=-dwarf=false',
      GOGC: '400',
      GOMEMLIMIT: '2GiB',
      GOPATH: join(RUN, 'go'),
      GOMODCACHE: join(RUN, 'go/modules'),
      GOCACHE: join(RUN, 'go/cache'),
      GOBIN: directory,
    };
    for (const [path, program] of Object.entries(commands)) {
      run(toolPath('go', 'cluster'), ['install', '-ldflags=-s -w', `${module}/${path}@v${version}`], { env, cwd: RUN });
      renameSync(join(directory, String(path.split('/').at(-1))), join(directory, program));
    }
    for (const file of files)
      cpSync(join(env.GOMODCACHE, `${module}@v${version}`, file), join(directory, file), { recursive: true });
  });
}

export const temporalServer = (version: string): Promise<string> =>
  goPrograms('temporal-server', {
    module: 'go.temporal.io/server',
    version,
    toolchain: 'go1.27.3', // It needs 1.26.4 or later.
    commands: { 'cmd/server': 'temporal-server', 'cmd/tools/sql': 'temporal-sql-tool' },
    files: ['schema/postgresql'],
  });

export const temporalUi = (version: string): Promise<string> =>
  goPrograms('temporal-ui', {
    module: 'github.com/temporalio/ui-server/v2',
    version,
    toolchain: 'local', // Its gRPC does not compile with 1.27.
    commands: { 'cmd/server': 'ui-server' },
    files: ['config/docker.yaml'],
  });
