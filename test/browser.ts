/** The Temporal web UI in headless Chromium. */
import { chromium } from 'playwright-core';
import { STUCK_FILTER } from '../cli/ui.js';
import { eventually } from '../lab/support/wait.js';

const ARGS = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

export async function withPage(visit) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ARGS });
  try {
    await visit(await browser.newPage({ viewport: { width: 1280, height: 860 } }));
  } finally {
    await browser.close();
  }
}

/** Finds a node among the stuck ones, as the manual says, and waits until its page shows each of `texts`. */
export async function openNode(page, uiUrl, { name }, ...texts) {
  await eventually(
    `${texts} on the page of ${name}`,
    async () => {
      await page.goto(`${uiUrl}/namespaces/default/workflows?query=${encodeURIComponent(STUCK_FILTER)}`);
      await page
        .getByRole('link', { name: `node-update-${name}` })
        .first()
        .click();
      const input = page.locator('.cm-content:visible').first();
      await input.waitFor();
      const shown = await input.innerText();
      return texts.every((text) => shown.includes(text));
    },
    60_000,
  );
}

/** Returns the frame of the tab User Metadata in which `text` appears. */
export async function openDetails(page, uiUrl, machine, text) {
  await openNode(page, uiUrl, machine, machine.name);
  await page.getByText('User Metadata').first().click();
  return frameWith(page, text);
}

export function frameWith(page, text) {
  return eventually(`"${text}" on the page`, async () => {
    for (const frame of page.frames().slice(1))
      if ((await frame.locator('body').innerText()).includes(text)) return frame;
  });
}
