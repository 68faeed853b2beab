import js from '@eslint/js';
import tseslint from 'typescript-eslint';
import { importRule } from './scripts/import-rule.ts';

const tests = ['**/*.test.ts', 'test/**'];

/** Each part of the domain may import those before it. */
const domain = ['lib', 'protocol', 'config', 'model', 'attempt', 'drain', 'node', 'plan', 'report'].map(
  (part) => `domain/${part}`,
);
const shared = [...domain, 'kube', 'runtime'];
const lab = [...shared, 'agent', 'apiserver', 'lab'];

/** What each folder may import. One that is not listed may import no other. */
const layout = {
  ...Object.fromEntries(domain.map((folder, index) => [folder, domain.slice(0, index)])),
  kube: domain,
  runtime: [...domain, 'kube'],
  'activities/node': shared,
  activities: [...shared, 'activities/node'],
  workflows: [...domain, 'activities'],
  worker: [...shared, 'activities', 'activities/node'],
  agent: ['domain/lib', 'domain/protocol'],
  apiserver: shared,
  cli: [...shared, 'activities/node'],
  '.': [...shared, 'activities', 'worker', 'cli', 'lab'],
  lab: [...shared, 'agent', 'apiserver', 'cli'],
  ...Object.fromEntries(['bench', 'cluster', 'neighbours'].map((part) => [`lab/${part}`, [...lab, 'cli']])),
  'lab/memory': [...lab, 'cli', 'activities', 'workflows', 'worker'],
  'lab/simulation': [...lab, 'lab/memory'],
  'lab/chaos': [...lab, 'cli', 'lab/neighbours'],
  scripts: domain,
};

/** Lets these files import the packages that `allowed` (regular expressions) matches, and no other. */
function mayUse(folder, allowed, typesOnly = []) {
  const message = `${folder}/ may not use this: see docs/architecture.md.`;
  const patterns = [
    { regex: `^(?!${['\\.', ...allowed, ...typesOnly].join('|')})`, message },
    ...typesOnly.map((regex) => ({ regex: `^${regex}`, allowTypeImports: true, message })),
  ];
  return {
    files: [`${folder}/**/*.ts`],
    ignores: tests,
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
}

const kubernetesTypes = ['@kubernetes/client-node$'];

export default tseslint.config(
  { ignores: ['dist/'] },
  js.configs.recommended,
  tseslint.configs.strict,
  {
    files: ['**/*.ts'],
    ignores: tests,
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      eqeqeq: 'error',
    },
  },
  {
    files: ['**/*.ts'],
    ignores: tests,
    plugins: { gantry: { rules: { imports: importRule(import.meta.dirname, layout) } } },
    rules: { 'gantry/imports': 'error' },
  },
  mayUse('domain', ['(zod|semver|yaml|luxon|chrono-node/en|croner|fastest-levenshtein)$']),
  mayUse('workflows', ['@temporalio/(workflow|common)$'], ['\\.\\./activities/']),
  mayUse('activities', ['node:', '@temporalio/(activity|common)$'], kubernetesTypes),
  mayUse('kube', ['node:', '@kubernetes/client-node$'], ['pino$']),
  mayUse('apiserver', ['node:', '(express|rate-limiter-flexible|@peculiar/x509|reflect-metadata)$'], kubernetesTypes),
  mayUse('agent', ['node:', 'pino$']),
  // That file would bring zod and semver into the agent.
  { files: ['agent/*.ts'], rules: { 'no-restricted-imports': ['error', '../domain/protocol/report.js'] } },
);
