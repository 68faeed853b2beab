/** `make test-cluster`. docs/testing.md describes it. */
import { execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorMessage } from '../../domain/lib/text.js';
import { ROOT } from '../support/tools.js';
import { BUILDAH_NOTES, CACHE, RUN } from './places.js';
import { examineMachine, isRoot, missing } from './requirements.js';

const program = (name: string): string[] => [process.execPath, join(import.meta.dirname, `${name}.js`)];

const debianTool = (name: string): string =>
  execFileSync('bash', [join(ROOT, 'scripts/debian-tools.sh'), name], { stdio: ['ignore', 'pipe', 'inherit'] })
    .toString()
    .trim();

const RESULTS = join(RUN, 'results.json');

const JEST = [
  process.execPath,
  '--experimental-vm-modules',
  '--disable-warning=ExperimentalWarning',
  'node_modules/jest/bin/jest.js',
  ...['--runInBand', '--verbose', '--selectProjects=cluster', '--json', `--outputFile=${RESULTS}`],
];

/** The second line gives temporary files a path that is short enough for a socket. */
const PRIVATE_NETWORK = `ip link set lo up
  mount -t tmpfs tmpfs /run && mkdir /run/gantry && mount --bind "$TMPDIR" /run/gantry && export TMPDIR=/run/gantry`;

const PRIVATE_NOTES = `mount -t tmpfs -o X-mount.mkdir tmpfs ${BUILDAH_NOTES}`;

/** Runs a command in namespaces that the kernel empties when it ends, or when this process does, in whatever way. */
function contained(namespaces: string[], setUp: string, command: string[], env = {}): ChildProcess {
  const unshare = ['unshare', ...namespaces, '--mount', '--pid', '--mount-proc', '--fork', '--kill-child'];
  // The shell stays as the first process, to collect orphans.
  const shell = ['sh', '-ec', `${setUp}\n"$@" || exit`, 'sh', ...command];
  return spawn('setpriv', ['--pdeathsig', 'KILL', ...unshare, ...shell], {
    cwd: ROOT,
    env: { ...process.env, TMPDIR: join(RUN, 'tmp'), ...env },
    stdio: ['ignore', 'inherit', 'inherit'],
    detached: true,
  });
}

async function exitCode(child: ChildProcess, interrupted: AbortSignal): Promise<number> {
  interrupted.addEventListener('abort', () => child.kill('SIGKILL'));
  if (interrupted.aborted) child.kill('SIGKILL');
  const [code] = (await once(child, 'exit')) as [number | null];
  return code ?? 130;
}

/** Jest also succeeds when a filter has matched nothing. */
function someTestRan(): boolean {
  const results = existsSync(RESULTS) ? readFileSync(RESULTS, 'utf8') : '{}';
  const { numPassedTests = 0 } = JSON.parse(results) as { numPassedTests?: number };
  if (numPassedTests === 0) console.error('gantry: no test was run');
  return numPassedTests > 0;
}

async function run(args: string[]): Promise<number> {
  if (isRoot() && existsSync('/etc/debian_version')) debianTool('cluster');
  const needs = missing(examineMachine());
  if (needs.length > 0)
    throw new Error(`this machine cannot host the real cluster, so nothing was run. It needs ${needs.join('; ')}`);
  const CHROMIUM = debianTool('chromium');

  mkdirSync(CACHE, { recursive: true });
  const sweeper = spawn('flock', ['--timeout', '60', join(CACHE, 'lock'), ...program('sweeper')], {
    stdio: ['pipe', 'pipe', 'inherit'],
    detached: true,
  });
  const swept = once(sweeper, 'exit');
  if (!(await Promise.race([once(sweeper.stdout, 'data'), swept.then(() => false)])))
    throw new Error(`another real cluster is running from ${CACHE}, or its remains could not be removed`);

  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
  mkdirSync(join(RUN, 'tmp'));
  let code = await exitCode(contained([], PRIVATE_NOTES, program('provision')), interruption.signal);
  if (code === 0) {
    const keep = args.includes('--keep');
    const cluster = contained(['--net'], PRIVATE_NETWORK, keep ? program('explore') : [...JEST, ...args], { CHROMIUM });
    writeFileSync(join(RUN, 'pid'), `${cluster.pid}`);
    code = (await exitCode(cluster, interruption.signal)) || Number(!keep && !someTestRan());
  }
  sweeper.stdin.end();
  const [sweptCode] = (await swept) as [number | null];
  return code || (sweptCode ?? 1);
}

process.exitCode = await run(process.argv.slice(2)).catch((error: unknown) => {
  console.error(`gantry: ${errorMessage(error)}`);
  return 1;
});
