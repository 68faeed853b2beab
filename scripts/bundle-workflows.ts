/** Builds the workflow bundle ahead of time, so that a worker starts fast and needs no bundler at run time. */
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { chmodSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const inDist = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

const { code } = await bundleWorkflowCode({
  workflowsPath: inDist('workflows/index.js'),
  payloadConverterPath: inDist('workflows/payload-converter.js'),
  logger: new DefaultLogger('WARN'),
});
writeFileSync(inDist('workflow-bundle.js'), code);
chmodSync(inDist('client.js'), 0o755);
