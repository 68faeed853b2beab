/** Whether this machine can host the real cluster. */
import { spawnSync } from 'node:child_process';
import { accessSync, constants, readFileSync, statfsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { dirname } from 'node:path';
import { ROOT } from '../support/tools.js';
import { ownHierarchies } from './cgroups.js';
import { RELEASED_COMMIT } from './images.js';
import { CACHE } from './places.js';

const GIB = 2 ** 30;
const CONTROLLERS = ['cpu', 'cpuset', 'memory', 'pids'];
const PROGRAMS = ['buildah', 'flock', 'git', 'ip', 'mmdebstrap', 'nsenter', 'setpriv', 'tar', 'unshare'];

export interface MachineFacts {
  root: boolean;
  programs: string[];
  makesNamespaces: boolean;
  makesBridges: boolean;
  mountsOverlays: boolean;
  /** Those that root can make a cgroup for. */
  controllers: string[];
  memoryBytes: number;
  freeDiskBytes: number;
  hasReleasedCommit: boolean;
}

export function missing(facts: MachineFacts): string[] {
  const lacks = (wanted: string[], present: string[]): string[] => wanted.filter((name) => !present.includes(name));
  // Without root the other probes fail too, and would only mislead.
  const rights = facts.root
    ? [
        !facts.makesNamespaces && 'the right to make namespaces (in a container, run it privileged)',
        !facts.makesBridges && 'the kernel modules bridge, veth and br_netfilter (run: modprobe br_netfilter)',
        !facts.mountsOverlays && "the overlay file system, on the cache's disk (GANTRY_CACHE_DIR moves the cache)",
        ...lacks(CONTROLLERS, facts.controllers).map((name) => `a writable ${name} cgroup controller`),
      ]
    : ['root (run: sudo make test-cluster)'];
  return [
    ...rights,
    ...lacks(PROGRAMS, facts.programs).map((name) => `the program ${name}`),
    facts.memoryBytes < 6 * GIB && '6 GiB of memory',
    facts.freeDiskBytes < 10 * GIB && "10 GiB free on the cache's disk",
    !facts.hasReleasedCommit && `the released commit ${RELEASED_COMMIT} (run: git fetch --unshallow)`,
  ].filter((need) => need !== false);
}

const works = (command: string, ...args: string[]): boolean => spawnSync(command, args).status === 0;

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

const OVERLAY_PROBE = `cd "$(mktemp -dp "$0")" && trap 'rm -rf "$PWD"' EXIT && mkdir l u w &&
  unshare --mount mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay l`;

const BRIDGE_PROBE = `ip link add type bridge && ip link add type veth &&
  grep -qx 1 /proc/sys/net/bridge/bridge-nf-call-iptables`;

export const isRoot = (): boolean => process.getuid?.() === 0;

export function examineMachine(): MachineFacts {
  const { bavail, bsize } = statfsSync(dirname(CACHE));
  const controllers = ownHierarchies()
    .filter(({ parent }) => isWritable(parent))
    .flatMap(({ parent, controllers: named }) =>
      named.length > 0 ? named : readFileSync(`${parent}/cgroup.subtree_control`, 'utf8').trim().split(' '),
    );
  return {
    root: isRoot(),
    programs: PROGRAMS.filter((name) => works('sh', '-c', `command -v ${name}`)),
    makesNamespaces: works('unshare', '--net', '--mount', '--pid', '--cgroup', '--fork', '--mount-proc', 'true'),
    makesBridges: works('unshare', '--net', 'sh', '-c', BRIDGE_PROBE),
    mountsOverlays: works('sh', '-c', OVERLAY_PROBE, dirname(CACHE)),
    controllers,
    memoryBytes: totalmem(),
    freeDiskBytes: bavail * bsize,
    hasReleasedCommit: works('git', '-c', 'safe.directory=*', '-C', ROOT, 'cat-file', '-e', RELEASED_COMMIT),
  };
}
