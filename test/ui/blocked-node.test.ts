import { expect, test } from '@jest/globals';
import { STUCK_FILTER } from '../../cli/ui.js';
import { budget, deployment, only } from '../../lab/machines/workloads.js';
import { openDetails, openNode, withPage } from '../browser.js';
import { useLab } from '../support.js';

const scene = useLab();

test('in the web UI, an operator finds a stuck node, reads the cause, sends retry, and sees it finish', async () => {
  const { lab } = scene;
  const [blocked, hostile] = await scene.fleet([{}, {}, { labelled: false }], { drain: { timeout: '4s' } });
  // The PDB lets one replica go, and its replacement has nowhere to run.
  await lab.deploy(
    deployment('ledger', 2, { spec: { nodeSelector: { 'kubernetes.io/hostname': blocked.name } } }),
    budget('ledger'),
  );
  hostile.host.faults.failing = ['refresh'];
  hostile.host.faults.stderr = '` <a href="javascript:alert(1)">click</a> [me](http://127.0.0.1:1/) **bold**';
  scene.release();
  await scene.reports(blocked, 'DrainBlocked', 'Blocked');
  await scene.reports(hostile, 'UpdateCheckFailed');
  await scene.until(
    'the index',
    async () =>
      (await lab.temporalCli('workflow', 'list', '-q', `${STUCK_FILTER} AND GantryPhase = "Blocked"`)).match(
        /node-update/g,
      )?.length === 2,
  );

  await withPage(async (page) => {
    const quoted = await openDetails(
      page,
      lab.temporal.uiUrl,
      hostile,
      '<a href="javascript:alert(1)">click</a> [me](http://127.0.0.1:1/) **bold**',
    );
    expect([await quoted.locator('a').count(), await quoted.locator('strong').allInnerTexts()]).toEqual([
      0,
      ['Blocked: UpdateCheckFailed'],
    ]);

    const cause = 'PodDisruptionBudget shop/ledger allows no eviction';
    await openNode(page, lab.temporal.uiUrl, blocked, cause, `gantry retry ${blocked.name}`);
    if (process.env.GANTRY_SCREENSHOT) await page.screenshot({ path: process.env.GANTRY_SCREENSHOT });

    const cordons = scene.cordonsOf(blocked).length;
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.getByRole('dialog');
    await dialog.getByRole('button', { name: 'Select a signal' }).click();
    await dialog.getByRole('option', { name: 'retry' }).click();
    await dialog.getByRole('button', { name: 'Submit' }).click();
    await scene.until('another try', () => scene.cordonsOf(blocked).length > cordons);
    await lab.remove(budget('ledger'));
    await scene.updated(blocked);
    await scene.until('the UI to show it', async () => {
      await page.goto(`${lab.temporal.uiUrl}/namespaces/default/workflows/node-update-${blocked.name}`);
      await page.getByTestId('workflow-status').first().waitFor();
      return (await page.getByTestId('workflow-status').first().innerText()).includes('Completed');
    });
  });
});

test('the page of a node whose drain is blocked right now shows the cause too, and the drain goes on', async () => {
  const { lab } = scene;
  const [blocked] = await scene.fleet([{}, { labelled: false }], { drain: { timeout: '3m', trialTimeout: '3m' } });
  await lab.deploy(deployment('ledger', 1, { spec: only(blocked.name) }), budget('ledger', { maxUnavailable: 0 }));
  scene.release();
  await scene.reports(blocked, 'DrainBlocked', 'Draining');
  await withPage((page) =>
    openNode(page, lab.temporal.uiUrl, blocked, '"Draining"', 'kubectl -n shop describe pdb ledger'),
  );
  await lab.remove(budget('ledger'));
  await scene.updated(blocked);
  expect(scene.cordonsOf(blocked)).toHaveLength(1);
});
