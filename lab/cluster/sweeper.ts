/**
 * Holds the lock on the cache for one run, and outlives that run by a moment. Processes, mounts and network devices end
 * with their namespaces; this removes the cgroups and the files. It sweeps first too, in case the machine lost power.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { eventually } from '../support/wait.js';
import { removeCgroup } from './cgroups.js';
import { BUILDAH_NOTES, CGROUP_LIST, RUN } from './places.js';

function sweep(): true {
  const cgroups = existsSync(CGROUP_LIST) ? readFileSync(CGROUP_LIST, 'utf8').split('\n') : [];
  cgroups.filter(Boolean).forEach(removeCgroup);
  rmSync(RUN, { recursive: true, force: true });
  return true;
}

await eventually('an earlier run to be removed', sweep);
mkdirSync(RUN);
const leavesMountPoint = !existsSync(BUILDAH_NOTES);
process.stdout.on('error', () => undefined).write('ready\n');
await text(process.stdin);
await eventually('the run to be removed', sweep);
if (leavesMountPoint && existsSync(BUILDAH_NOTES) && readdirSync(BUILDAH_NOTES).length === 0) rmdirSync(BUILDAH_NOTES);
