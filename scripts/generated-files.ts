import { valuesJsonSchema, type JsonSchema } from '../domain/config/index.js';
import { DESCRIPTION, VERSION } from './version.js';

const NOTICE = 'Written by `make generate` from domain/config/.';

interface Setting {
  path: string[];
  schema: JsonSchema;
}

function settings({ properties = {} }: JsonSchema, parent: string[] = []): Setting[] {
  return Object.entries(properties).flatMap(([key, schema]) =>
    schema.properties ? settings(schema, [...parent, key]) : [{ path: [...parent, key], schema }],
  );
}

function valuesYaml(schema: JsonSchema, indent = ''): string[] {
  return Object.entries(schema.properties ?? {}).flatMap(([key, child]) => {
    if (child.properties) {
      const body = valuesYaml(child, `${indent}  `);
      return body.length > 0 ? [...(indent ? [] : ['']), `${indent}${key}:`, ...body] : [];
    }
    if (child.default === undefined) return [];
    return [`${indent}# ${child.description}`, `${indent}${key}: ${JSON.stringify(child.default)}`];
  });
}

function table(rows: Setting[]): string[] {
  const row = ({ path, schema }: Setting): string => {
    const byDefault = schema.default === undefined ? '' : `\`${JSON.stringify(schema.default)}\``;
    const allowed = schema.$comment ?? (schema.type === 'array' ? 'a list' : 'text or a list');
    return `| \`${path.join('.')}\` | ${byDefault} | ${schema.description?.replace(/^Brupop\. /, '')} | ${allowed} |`;
  };
  return ['| Key | Default | Meaning | Allowed |', '|---|---|---|---|', ...rows.map(row), ''];
}

function referencePage(schema: JsonSchema): string[] {
  const all = settings(schema);
  const isBrupops = ({ schema: { description } }: Setting): boolean => description?.startsWith('Brupop.') ?? false;
  return [
    `<!-- ${NOTICE} -->`,
    '',
    '# Configuration',
    '',
    "These are the chart's values. The chart passes the policy among them to the worker and the apiserver as the ConfigMap",
    '`gantry-config`. A change takes effect at the next decision, without a restart, once the kubelet has refreshed the file',
    '(usually within a minute). Deadlines that are already running keep their time.',
    '',
    'Helm refuses most bad values. If one gets past it, the processes keep running but [refuse the config](troubleshooting.md#configrefused):',
    'no node is updated, and `gantry status` names the key, the value and what is allowed.',
    '`gantry check-config values.yaml` runs the same check on a file, and catches what a JSON schema cannot, such as 30 February.',
    '',
    'Durations take `ms`, `s`, `m`, `h`, `d` and sums such as `1h30m`.',
    '',
    '## Settings',
    '',
    ...table(all.filter((setting) => !isBrupops(setting))),
    "## Brupop's keys",
    '',
    'Where one of these and the key that it replaces are both set, this one wins, with a warning. If the other key is set to',
    'its default, only `gantry check-config` can tell.',
    '',
    ...table(all.filter(isBrupops)),
  ];
}

export function generatedFiles(): Record<string, string> {
  const schema = valuesJsonSchema();
  return {
    'helm/Chart.yaml': [
      '# Written by `make generate` from package.json.',
      'apiVersion: v2',
      'name: gantry',
      `description: ${DESCRIPTION}`,
      'type: application',
      `version: ${VERSION}`,
      `appVersion: ${VERSION}`,
      '# Agent tokens name their node from 1.30 on.',
      'kubeVersion: ">=1.30.0-0"',
      '',
    ].join('\n'),
    'helm/values.schema.json': `${JSON.stringify(schema, null, 2)}\n`,
    'helm/values.yaml': [
      `# ${NOTICE} Brupop's keys are accepted too: see docs/configuration.md.`,
      '',
      ...valuesYaml(schema),
      '',
    ].join('\n'),
    'docs/configuration.md': referencePage(schema).join('\n'),
  };
}
