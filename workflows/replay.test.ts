import { expect, test } from '@jest/globals';
import { DefaultLogger, makeTelemetryFilterString, Runtime, Worker } from '@temporalio/worker';
import { globSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';

// A failed replay is a result here, not something to log.
const logging = { filter: makeTelemetryFilterString({ core: 'ERROR' }), forward: {} };
Runtime.install({ logger: new DefaultLogger('ERROR', () => undefined), telemetryOptions: { logging } });

const recorded = globSync('test/histories/*/*.json').map((file) => ({
  workflowId: basename(file, '.json'),
  history: JSON.parse(readFileSync(file, 'utf8')),
}));

async function failures(histories) {
  const options = { workflowBundle: { codePath: 'dist/workflow-bundle.js' } };
  const results = await Array.fromAsync(Worker.runReplayHistories(options, histories));
  expect(results).toHaveLength(histories.length);
  return results.flatMap(({ workflowId, error }) => (error ? `${workflowId}: ${error.message}` : []));
}

test('the built workflows replay every recorded history', async () => {
  expect(recorded.map(({ workflowId }) => workflowId)).toEqual(
    expect.arrayContaining(['fleet', 'node-update-updated']),
  );
  expect(await failures(recorded)).toEqual([]);
});

test('a history whose steps differ does not replay', async () => {
  const { workflowId, history } = recorded.find((one) => one.workflowId === 'node-update-updated');
  const changed = JSON.parse(JSON.stringify(history).replace('"name":"drain"', '"name":"reboot"'));
  expect(await failures([{ workflowId, history: changed }])).toEqual([expect.stringMatching(/nondeterminism/i)]);
});
