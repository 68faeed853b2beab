/** Where the real cluster keeps its files. */
import { dirname, join } from 'node:path';
import { ROOT, toolPath } from '../support/tools.js';

export const toolSet = (set: Parameters<typeof toolPath>[1]): string => dirname(toolPath('', set));

export const SOURCES = join(ROOT, 'lab/cluster');
export const CACHE = join(dirname(toolSet('lab')), 'cluster');

/** Everything of one run, removed when it ends. It is beside the cache so that images can be hard-linked from there. */
export const RUN = join(CACHE, 'run');

/** Lists the run's cgroups, one on a line, before any of them exists. */
export const CGROUP_LIST = join(RUN, 'cgroups');

/** Links into the cache, to what this run uses. */
export const NODE_ROOT = join(RUN, 'node-root');
export const IMAGE_STORE = join(RUN, 'image-store');
export const RELEASED_TREE = join(RUN, 'released');

/** What `make release` leaves. */
export const RELEASE_FILES = join(RUN, 'release');

/** buildah keeps notes here, whatever its flags say, so a run mounts a directory of its own over it. */
export const BUILDAH_NOTES = '/var/lib/containers';
