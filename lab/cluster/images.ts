/** Builds images with buildah, which needs no daemon: Gantry's from its Dockerfile, and stand-ins for the rest. */
import { hash } from 'node:crypto';
import { globSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join, matchesGlob } from 'node:path';
import YAML from 'yaml';
import { ROOT, toolPath } from '../support/tools.js';
import { cached, run } from './cache.js';
import { RUN, SOURCES, toolSet } from './places.js';
import { bookwormArchive, temporalServer, temporalUi } from './programs.js';

/** The release that `helm upgrade` is tested from. */
export const RELEASED_COMMIT = '6bb1ae9';

/** What the README's REGISTRY stands for. No such host can exist, and nothing is pulled. */
export const REGISTRY = { current: 'current.invalid', released: 'released.invalid' };

export const SUPPORT_IMAGES = {
  pause: 'lab.invalid/pause:1',
  busybox: 'lab.invalid/busybox:1',
  coredns: 'lab.invalid/coredns:1',
};

const read = (...path: string[]): string => readFileSync(join(...path), 'utf8');
const tagOf = (image: string): string => String(image.split(':')[1]);
const onDockerHub = (image: string): string => `docker.io/${image.includes('/') ? '' : 'library/'}${image}`;

function buildah(...args: string[]): string {
  const storage = ['--root', join(RUN, 'buildah'), '--runroot', join(RUN, 'buildah-state'), '--storage-driver=overlay'];
  return run('buildah', [...storage, ...args]);
}

function buildArchive(image: string, archive: string, ...args: string[]): void {
  buildah('build', '--isolation=chroot', '--pull-never', '--format=docker', '--tag', image, ...args);
  buildah('push', image, `docker-archive:${archive}:${image}`);
}

type BundledImages = Record<'server' | 'adminTools' | 'ui' | 'postgres', string>;

const bundledImages = (checkout: string): BundledImages =>
  (YAML.parse(read(checkout, 'helm/values.yaml')) as { temporal: { images: BundledImages } }).temporal.images;

/** A directory with one archive for each stand-in, under each name that this chart, the released one or the Dockerfile gives it. */
export async function standIns(nodeRoot: string, releasedCheckout: string): Promise<string> {
  const bundled = bundledImages(ROOT);
  const official = [
    ...Object.entries({ ...bundled, node: String(/^FROM (node:\S+)/m.exec(read(ROOT, 'Dockerfile'))?.[1]) }),
    ...Object.entries(bundledImages(releasedCheckout)).filter(([, image]) => !Object.values(bundled).includes(image)),
  ];
  const images = [
    ...official.map(([target, image]) => [target, onDockerHub(image)] as const),
    ...Object.entries(SUPPORT_IMAGES),
  ];
  const parts = {
    'temporal-server': await temporalServer(tagOf(bundled.server)),
    'temporal-ui': await temporalUi(tagOf(bundled.ui)),
    bookworm: await bookwormArchive(),
    busybox: join(nodeRoot, 'bin/busybox'),
    node: toolSet('node-image'),
    postgres: toolSet('postgres-image'),
    coredns: toolPath('coredns', 'cluster'),
    temporal: toolPath('temporal'),
  };
  const recipes = join(SOURCES, 'stand-ins');
  return cached('stand-ins', [images, parts, contentsOf(recipes)], (directory) => {
    const context = join(RUN, 'stand-ins');
    run('cp', ['-r', recipes, context]);
    for (const [name, source] of Object.entries(parts)) run('cp', ['-al', source, join(context, name)]);
    run('rm', ['-rf', ...globSync(join(context, '{node,postgres}/{include,conda-meta,share/{doc,man},lib/*.a}'))]);
    for (const [target, image] of images)
      buildArchive(image, join(directory, `${target}-${tagOf(image)}.tar`), '--layers', '--target', target, context);
  });
}

/** A digest of what an image build can see in a directory. */
export function contentsOf(context: string): string {
  const ignored = globSync(join(context, '.dockerignore')).flatMap((file) => read(file).trim().split('\n'));
  const files = globSync('**', { cwd: context, exclude: ignored })
    .filter((file) => !ignored.some((pattern) => matchesGlob(file, pattern)) && statSync(join(context, file)).isFile())
    .sort();
  return hash('sha256', JSON.stringify(files.map((file) => [file, read(context, file)])));
}

/** Builds a checkout's own Dockerfile, and returns the archive. npm gets this machine's registry, CA and cache. */
export function buildGantry(checkout: string, registry: string, standInArchives: string): string {
  const npm = (key: string): string => run(toolPath('npm'), ['config', 'get', key]).trim();
  const { NODE_EXTRA_CA_CERTS: ca } = process.env;
  const settings = join(RUN, 'npmrc');
  const lines = [`registry=${npm('registry')}`, 'prefer-offline=true', 'audit=false', ca ? 'cafile=/root/ca.crt' : ''];
  writeFileSync(settings, lines.join('\n'));
  mkdirSync(npm('cache'), { recursive: true });
  const volumes = [`${settings}:/root/.npmrc`, `${npm('cache')}:/root/.npm`, ...(ca ? [`${ca}:/root/ca.crt:ro`] : [])];

  const { version } = JSON.parse(read(checkout, 'package.json')) as { version: string };
  const archive = join(RUN, `${registry}.tar`);
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  buildah('pull', `docker-archive:${globSync(join(standInArchives, 'node-*.tar')).join()}`);
  buildArchive(
    `${registry}/gantry:${version}`,
    archive,
    ...['TARGETARCH=' + arch, `BUILDPLATFORM=linux/${arch}`].flatMap((value) => ['--build-arg', value]),
    ...volumes.flatMap((volume) => ['--volume', volume]),
    checkout,
  );
  return archive;
}
