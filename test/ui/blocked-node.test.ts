import { expect, test } from '@jest/globals';
import { chromium } from 'playwright-core';
import { STUCK_FILTER } from '../../cli/ui.js';
import { budget, deployment } from '../../lab/workloads.js';
import { useLab } from '../support.js';

const scene = useLab();

test('in the web UI, an operator finds a stuck node, reads the cause, sends retry, and sees it finish', async () => {
  const { lab } = scene;
  const [blocked, hostile] = await scene.fleet([{}, {}, { labelled: false }], { drain: { timeout: '4s' } });
  // The budget lets one replica go, and its replacement has nowhere to run.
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

  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--no-first-run',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
  ];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
    const openDetails = async ({ name }, text) => {
      await page.goto(`${lab.temporal.uiUrl}/namespaces/default/workflows?query=${encodeURIComponent(STUCK_FILTER)}`);
      await page
        .getByRole('link', { name: `node-update-${name}` })
        .first()
        .click();
      await page.getByText('User Metadata').first().click();
      return scene.until(`the details of ${name}`, async () => {
        for (const frame of page.frames().slice(1))
          if ((await frame.locator('body').innerText()).includes(text)) return frame;
      });
    };

    const quoted = await openDetails(
      hostile,
      '<a href="javascript:alert(1)">click</a> [me](http://127.0.0.1:1/) **bold**',
    );
    expect([await quoted.locator('a').count(), await quoted.locator('strong').allInnerTexts()]).toEqual([
      0,
      ['Blocked: UpdateCheckFailed'],
    ]);

    await openDetails(blocked, 'PodDisruptionBudget shop/ledger allows no eviction');
    if (process.env.GANTRY_SCREENSHOT) await page.screenshot({ path: process.env.GANTRY_SCREENSHOT });

    await lab.remove(budget('ledger'));
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.getByRole('dialog');
    await dialog.getByRole('button', { name: 'Select a signal' }).click();
    await dialog.getByRole('option', { name: 'retry' }).click();
    await dialog.getByRole('button', { name: 'Submit' }).click();
    await scene.updated(blocked);
    await scene.until('the UI to show it', async () => {
      await page.reload();
      await page.getByTestId('workflow-status').first().waitFor();
      return (await page.getByTestId('workflow-status').first().innerText()).includes('Completed');
    });
  } finally {
    await browser.close();
  }
});
