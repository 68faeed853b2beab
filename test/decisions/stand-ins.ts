/** Runs before each test file, and replaces the modules through which Gantry reaches the clock and the network. */
import { jest } from '@jest/globals';

/** The order matters: a stand-in that is loaded here gets the stand-ins above it, and the real modules below it. */
async function replace(specifier, loadExports) {
  const exports = await loadExports();
  jest.unstable_mockModule(specifier, () => exports);
}

await replace('node:timers/promises', () => import('../../lab/memory/timers.js'));
await replace('@temporalio/workflow', () => import('../../lab/memory/temporal-workflow.js'));
await replace('@temporalio/activity', () => import('../../lab/memory/temporal-activity.js'));
await replace('@temporalio/client', () => import('../../lab/memory/temporal-client.js'));
await replace('../../agent/http.js', () => import('../../lab/memory/network.js'));
await replace('undici', async () => ({
  ...(await import('undici')),
  fetch: (await import('../../lab/memory/network.js')).fetch,
}));
await replace('../../kube/client.js', async () => ({
  ...(await import('../../kube/client.js')),
  KubeClient: (await import('../../lab/memory/command-process.js')).CommandClient,
}));
