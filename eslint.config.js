import js from '@eslint/js';
import tseslint from 'typescript-eslint';

const tests = ['**/*.test.ts', 'test/**'];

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
  mayUse('domain', ['(zod|semver|yaml|luxon|chrono-node/en|croner|fastest-levenshtein)$']),
  mayUse('workflows', ['@temporalio/(workflow|common)$'], ['\\.\\./activities/']),
  mayUse('activities', ['node:', '@temporalio/(activity|common)$'], kubernetesTypes),
  mayUse('kube', ['node:', '@kubernetes/client-node$'], ['pino$']),
  mayUse('apiserver', ['node:', '(express|rate-limiter-flexible|@peculiar/x509|reflect-metadata)$'], kubernetesTypes),
  mayUse('agent', ['node:', 'pino$']),
  // That file would bring zod and semver into the agent.
  { files: ['agent/*.ts'], rules: { 'no-restricted-imports': ['error', '../domain/protocol/report.js'] } },
);
