/** The one part of a run that uses the network: it builds whatever the cache lacks. */
import { globSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, toolPath } from '../support/tools.js';
import { cached, run } from './cache.js';
import { copyStore, importImages } from './image-store.js';
import { buildGantry, contentsOf, REGISTRY, RELEASED_COMMIT, standIns } from './images.js';
import { IMAGE_STORE, NODE_ROOT, RELEASED_TREE, RUN } from './places.js';
import { nodeRoot } from './programs.js';

const root = await nodeRoot();
const released = await cached('released-source', [RELEASED_COMMIT], (directory) => {
  const archive = join(RUN, 'released.tar');
  run('git', ['-c', 'safe.directory=*', '-C', ROOT, 'archive', '--output', archive, RELEASED_COMMIT]);
  run('tar', ['-xf', archive, '-C', directory]);
});
const archives = await standIns(root, released);
const lasting = await cached('released-image', [root, archives, released], (store) =>
  importImages(root, store, [...globSync(join(archives, '*.tar')), buildGantry(released, REGISTRY.released, archives)]),
);
const store = await cached('current-image', [lasting, contentsOf(ROOT)], (directory) => {
  copyStore(lasting, directory);
  return importImages(root, directory, [buildGantry(ROOT, REGISTRY.current, archives)]);
});

toolPath('crane', 'registry');
const platform = `linux-${process.arch === 'x64' ? 'amd64' : process.arch}`;
const flags = ['--parent', RUN, '--platforms', platform];
run(process.execPath, ['dist/scripts/release/main.js', `${REGISTRY.current}/gantry`, ...flags], { cwd: ROOT });

symlinkSync(root, NODE_ROOT);
symlinkSync(store, IMAGE_STORE);
symlinkSync(released, RELEASED_TREE);
