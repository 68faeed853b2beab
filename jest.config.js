const typescript = {
  testEnvironment: 'node',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  modulePathIgnorePatterns: ['<rootDir>/dist/'],
  transform: { '^.+\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2023' } }] },
};

export default {
  testTimeout: 180_000,
  projects: [
    {
      ...typescript,
      displayName: 'unit',
      testMatch: ['**/*.test.ts'],
      testPathIgnorePatterns: ['/node_modules/', '<rootDir>/test/(decisions|scenarios|long|large|ui|package|cluster)/'],
    },
    {
      ...typescript,
      displayName: 'decisions',
      testMatch: ['<rootDir>/test/decisions/*.test.ts'],
      setupFilesAfterEnv: ['<rootDir>/test/decisions/stand-ins.ts'],
    },
    ...['scenarios', 'long', 'large', 'ui', 'package', 'cluster'].map((name) => ({
      ...typescript,
      displayName: name,
      testMatch: [`<rootDir>/test/${name}/*.test.ts`],
    })),
  ],
};
