import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import YAML from 'yaml';
import { VERSION } from '../version.js';
import { krewManifest, taggedImage, valuesWithImage } from './manifests.js';

test.each(['registry.example/gantry', 'localhost:5000/ops/gantry', '1.dkr.ecr.eu-west-1.amazonaws.com/a_b/c-d'])(
  '%s is tagged with the version',
  (name) => expect(taggedImage(name)).toBe(`${name}:${VERSION}`),
);

test.each(['', 'gantry', 'gantry:1.0', 'r.example/gantry:1.0', 'r.example/gantry@sha256:ab', 'r.example/Ops/gantry'])(
  '%j is refused as the image of a release',
  (name) => expect(() => taggedImage(name)).toThrow(`IMAGE is "${name}"; allowed:`),
);

test("the packaged chart's values differ from the checkout's in the image alone", () => {
  const values = readFileSync('helm/values.yaml', 'utf8');
  const image = 'r.example/gantry:1.0';
  expect(YAML.parse(valuesWithImage(values, image))).toEqual({ ...YAML.parse(values), image });
});

test('krew is told the archive of each platform', () => {
  const archives = [{ platform: 'darwin-arm64', name: 'g.tar.gz', sha256: 'ab' }];
  expect(YAML.parse(krewManifest(archives, 'https://files.example/v1/')).spec.platforms).toEqual([
    {
      selector: { matchLabels: { os: 'darwin', arch: 'arm64' } },
      uri: 'https://files.example/v1/g.tar.gz',
      sha256: 'ab',
      bin: 'gantry',
    },
  ]);
});
