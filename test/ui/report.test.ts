import { expect, test } from '@jest/globals';
import { reportPage } from '../../cli/report-page.js';
import { auditOf } from '../../domain/audit/audit.js';
import { DAY } from '../../domain/lib/time.js';
import { busyHistory, HOSTILE, START } from '../audit-history.js';
import { withPage } from '../browser.js';

test("in a browser, the report draws its chart, loads nothing, and shows people's words as text", async () => {
  const audit = auditOf(busyHistory(100, 90), { since: START, until: START + 90 * DAY }, () => undefined);
  await withPage(async (page) => {
    const happened = [];
    for (const event of ['request', 'dialog', 'pageerror']) page.on(event, () => happened.push(event));
    await page.setContent(reportPage(audit, HOSTILE));
    expect(await page.title()).toContain(HOSTILE);
    expect(await page.getByRole('cell', { name: HOSTILE, exact: true }).count()).toBe(8);
    expect([await page.locator('script, img').count(), happened]).toEqual([0, []]);
    const areas = await page.locator('polygon').all();
    const heights = await Promise.all(areas.map(async (area) => (await area.boundingBox()).height));
    expect([heights.length, Math.min(...heights) > 200]).toEqual([8, true]);
  });
});
