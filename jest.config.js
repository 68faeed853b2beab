const typescript = {
  testEnvironment: 'node',
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  modulePathIgnorePatterns: ['<rootDir>/dist/'],
  transform: { '^.+\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2023' } }] },
};

const inMemory = { ...typescript, setupFilesAfterEnv: ['<rootDir>/test/decisions/stand-ins.ts'] };

export default {
  testTimeout: 180_000,
  projects: [
    {
      ...typescript,
      displayName: 'unit',
      testMatch: ['**/*.test.ts'],
      testPathIgnorePatterns: [
        '/node_modules/',
        '<rootDir>/lab/simulation/',
        '<rootDir>/test/(decisions|scenarios|long|large|ui|package|cluster)/',
      ],
    },
    { ...inMemory, displayName: 'decisions', testMatch: ['<rootDir>/test/decisions/*.test.ts'] },
    { ...inMemory, displayName: 'simulation', testMatch: ['<rootDir>/lab/simulation/*.test.ts'] },
    ...['scenarios', 'long', 'large', 'ui', 'package', 'cluster'].map((name) => ({
      ...typescript,
      displayName: name,
      testMatch: [`<rootDir>/test/${name}/*.test.ts`],
    })),
  ],
};
