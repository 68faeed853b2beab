import { expect, test } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import YAML from 'yaml';
import { toolPath } from '../../lab/support/tools.js';
import { render } from './render.js';

test('nothing bundled calls home, in the chart or in Compose', () => {
  const { services } = YAML.parse(readFileSync('docker-compose.yml', 'utf8'));
  for (const env of [render().env, (name) => services[name].environment]) {
    expect(env('ui')).toMatchObject({ TEMPORAL_DISABLE_NEWS_FETCH: 'true' });
    expect(env('temporal')).toMatchObject({ TEMPORAL_VERSION_CHECK_DISABLED: '1' });
  }
});

test("docker-compose.yml is valid, keeps its ports on loopback, and has the chart's images and commands", () => {
  const { stdout, stderr } = spawnSync(toolPath('docker-compose', 'checks'), ['config', '--format', 'json'], {
    encoding: 'utf8',
  });
  expect(stderr).toBe('');
  const services = Object.values(JSON.parse(stdout).services);
  expect(services.flatMap(({ ports = [] }) => ports.map(({ host_ip }) => host_ip))).toEqual(Array(4).fill('127.0.0.1'));
  expect(services.map(({ image }) => image)).toEqual(
    expect.arrayContaining(Object.values(YAML.parse(readFileSync('helm/values.yaml', 'utf8')).temporal.images)),
  );
  for (const name of ['worker', 'apiserver']) {
    const { command } = JSON.parse(stdout).services[name];
    expect(readFileSync(`helm/templates/${name}.yaml`, 'utf8')).toContain(`command: [${command.join(', ')}]`);
  }
});

test('Compose builds the image once, and no service asks a registry for it', () => {
  const { services } = YAML.parse(readFileSync('docker-compose.yml', 'utf8'), { merge: true });
  const own = Object.values(services).filter(({ image }) => image === services.worker.image);
  expect(own.map(({ build, pull_policy }) => ({ build, pull_policy }))).toEqual([
    { build: '.' },
    { pull_policy: 'never' },
  ]);
});

test("the Dockerfile runs commands only on the builder's own architecture", () => {
  const stages = readFileSync('Dockerfile', 'utf8')
    .split(/^FROM /m)
    .slice(1);
  const emulated = stages.filter((stage) => !stage.startsWith('--platform=$BUILDPLATFORM '));
  expect(emulated).toEqual([expect.not.stringMatching(/^RUN /m)]);
});
