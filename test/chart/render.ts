import { expect } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import YAML from 'yaml';
import { parseConfig } from '../../domain/config/index.js';
import { toolPath } from '../../lab/support/tools.js';

export const helm = (values, ...flags) =>
  spawnSync(toolPath('helm'), ['template', 'gantry', 'helm', '-n', 'gantry', '-f', '-', ...flags], {
    input: JSON.stringify({ image: 'gantry:1', ...values }),
    encoding: 'utf8',
  });

export function render(values = {}, ...flags) {
  const { stdout, stderr } = helm(values, ...flags);
  expect(stderr).toBe('');
  const objects = YAML.parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .filter(Boolean);
  const find = (kind, name) => objects.find((object) => object.kind === kind && object.metadata.name === name);
  const pods = objects.flatMap(({ spec }) => spec?.template?.spec ?? []);
  const containers = pods.flatMap((pod) => [...(pod.initContainers ?? []), ...pod.containers]);
  const env = (name) =>
    Object.fromEntries(
      containers
        .find((container) => container.name === name)
        .env.map(({ name, value, valueFrom }) => [name, value ?? valueFrom]),
    );
  return {
    objects,
    find,
    pods,
    containers,
    env,
    config: () => parseConfig(find('ConfigMap', 'gantry-config').data['config.yaml']),
  };
}
