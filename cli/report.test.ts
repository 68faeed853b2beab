import { expect, test } from '@jest/globals';
import { DAY } from '../domain/lib/time.js';
import { busyHistory, HOSTILE, START } from '../test/audit-history.js';
import { memoryFleet } from '../test/memory.js';
import { report } from './report.js';

async function reportAs(output) {
  const { fleet, cli } = await memoryFleet([], { clusterName: HOSTILE });
  const { entries, startedAt } = busyHistory(20, 30);
  await cli.kube.history.writeHead(undefined, { format: 1, number: 0, startedAt, entries, taken: [], roster: [] });
  fleet.now = START + 30 * DAY;
  return report({ ...cli, options: { output } }, { since: () => START });
}

test('the text has a row for each release and pool, and says whose name is not vouched for', async () => {
  const { text } = await reportAs('text');
  expect(text).toContain('3 releases. Deadlines, one for each release and pool: 5 met, 0 missed, 1 not due yet.');
  expect(text).toMatch(/\n1\.11\.0 +aws-k8s-1\.34 +test +2027-01-02T00:00:00Z .* 2 of 2 +1h36m +2h12m +met \(3d\)\n/);
  expect(text).toContain(`${HOSTILE} (unverified)`);
});

test('no cell of the CSV is a formula', async () => {
  const { text } = await reportAs('csv');
  expect(text).toContain(`"'=cmd|"" <img`);
  expect(text).not.toMatch(/(^|,)"?[=+@-]/m);
  expect(new Set(text.split('\n').map((line) => line.split(',')[0]))).toEqual(
    new Set(['record', 'release', 'exception']),
  );
});
