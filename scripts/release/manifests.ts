/** The texts of a release that depend on where it is published. */
import YAML from 'yaml';
import { DESCRIPTION, VERSION } from '../version.js';

/** A registry, perhaps with a port, and a path with no tag. */
const IMAGE_NAME = /^[a-z0-9.-]+(:\d+)?(\/[a-z0-9]+([._-]+[a-z0-9]+)*)+$/;

export function taggedImage(name: string): string {
  if (IMAGE_NAME.test(name)) return `${name}:${VERSION}`;
  throw new Error(
    `IMAGE is "${name}"; allowed: a registry and a name in lower case, such as registry.example/ops/gantry, with no tag, since the tag is the version`,
  );
}

export function valuesWithImage(values: string, image: string): string {
  const document = YAML.parseDocument(values);
  document.set('image', image);
  return document.toString({ lineWidth: 0 });
}

export interface Archive {
  platform: string;
  name: string;
  sha256: string;
}

/** `downloads` is the URL of the folder that will hold the archives. */
export const krewManifest = (archives: Archive[], downloads: string): string =>
  YAML.stringify({
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'gantry' },
    spec: {
      version: `v${VERSION}`,
      shortDescription: 'See and steer the updates of Bottlerocket nodes',
      description: `${DESCRIPTION}.`,
      platforms: archives.map(({ platform, name, sha256 }) => {
        const [os, arch] = platform.split('-');
        const uri = `${downloads.replace(/\/$/, '')}/${name}`;
        return { selector: { matchLabels: { os, arch } }, uri, sha256, bin: 'gantry' };
      }),
    },
  });
