/** `make test-cluster ARGS=--keep`: a cluster with Gantry and a small application, until Ctrl-C. */
import { readFileSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import semver from 'semver';
import { ROOT, toolPath } from '../support/tools.js';
import { budget } from '../machines/workloads.js';
import { RealCluster } from './cluster.js';
import { app } from './manifests.js';
import { RUN } from './places.js';

const cluster = await RealCluster.start(3);
await cluster.install();
await cluster.upgrade({ updates: { checkInterval: '5s' }, rollout: { canary: { soak: '30s' } } });
await cluster.deploy(app('web', 3), budget('web'));
await cluster.whenRolledOut();

const script = (name: string, line: string): string => {
  writeFileSync(join(RUN, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
  return join(RUN, name);
};
const releases = join(RUN, 'releases');
writeFileSync(releases, '');
watch(releases, () => {
  for (const version of readFileSync(releases, 'utf8').split('\n'))
    if (semver.valid(version)) cluster.repository.publish(version);
});
script('publish', `echo "$1" >>'${releases}'`);
script('gantry', `exec node '${ROOT}/dist/client.js' "$@"`);
const enter = script(
  'enter',
  `process=/proc/$(cat '${RUN}/pid')
export KUBECONFIG='${cluster.plane.kubeconfig}' PATH='${RUN}:${toolPath('')}':"$PATH"
exec nsenter --net="$process/ns/net" --mount="$process/ns/mnt" --pid="$process/ns/pid_for_children" --wd="$PWD" "$@"`,
);

console.log(`Three real nodes run Bottlerocket 1.9.0, and Gantry is installed. For a shell in the cluster's network, run as root:

  ${enter}

It has kubectl, helm and gantry. To start a rollout and follow it:

  publish 1.10.0
  gantry status --watch

Each node's logs are in ${cluster.directory}/NODE/log. Press Ctrl-C here to remove everything.`);
