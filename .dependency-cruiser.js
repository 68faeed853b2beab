/** Folders import in one direction, and no file leads back to itself, not even through types. */

/** Each folder may import `below` and the folders before it. */
const inOrder = (parent, parts, below = []) =>
  parts.map((part, index) => [
    `${parent}/${part}`,
    [...below, ...parts.slice(0, index).map((one) => `${parent}/${one}`)],
  ]);

const DOMAIN = [
  'lib',
  'protocol',
  'config',
  'model',
  'attempt',
  'drain',
  'rules',
  'release',
  'fleet',
  'report',
  'audit',
  'rehearsal',
];
const LAB = [
  'support',
  'control-plane',
  'machines',
  'observer',
  'testbed',
  'neighbours',
  'memory',
  'simulation',
  'untidy',
  'production',
  'demo',
  'bench',
  'chaos',
  'cluster',
];
const shared = ['domain', 'kube', 'runtime'];

/** What each folder may import besides its own files. */
const layout = [
  ...inOrder('domain', DOMAIN),
  ['kube', ['domain']],
  ['runtime', ['domain', 'kube']],
  ['activities', shared],
  ['workflows', ['domain', 'activities']],
  ['worker', [...shared, 'activities']],
  ['agent', ['domain/lib', 'domain/protocol']],
  ['apiserver', shared],
  ['cli', [...shared, 'activities/node']],
  ['scripts', ['domain']],
  ...inOrder('lab', LAB, [...shared, 'agent', 'apiserver', 'cli', 'activities', 'workflows', 'worker']),
];

const anyOf = (folders) => `^(${folders.join('|')})/`;

export default {
  forbidden: [
    { name: 'no-cycle', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'every-folder-is-in-the-layout',
      severity: 'error',
      from: { path: '/', pathNot: anyOf(layout.map(([folder]) => folder)) },
      to: {},
    },
    ...layout.map(([folder, allowed]) => ({
      name: `imports-of-${folder}`,
      severity: 'error',
      from: { path: anyOf([folder]) },
      to: { pathNot: anyOf([folder, ...allowed]) },
    })),
  ],
  options: {
    includeOnly: '^(?!node_modules/|dist/|test/).*(?<!\\.test)\\.ts$',
    doNotFollow: '^(node_modules|dist)/',
    tsPreCompilationDeps: true,
  },
};
