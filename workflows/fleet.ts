import {
  ApplicationFailure,
  condition,
  continueAsNew,
  defineQuery,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { readFleetReport, REPORT_SIGNAL, STATUS_QUERY, type FleetReport } from '../domain/model/messages.js';
import { FLEET_WORKFLOW_ID } from '../domain/model/names.js';
import { markdownCode } from '../domain/lib/text.js';
import { clock } from '../domain/lib/time.js';
import { finishesBefore, step } from './activity-options.js';

/** Shows the planner's latest report, and sends its notifications. The planner itself runs outside Temporal, so that it works while Temporal is down. */
export async function steerFleet(carriedOver?: unknown): Promise<never> {
  if (workflowInfo().workflowId !== FLEET_WORKFLOW_ID) {
    throw ApplicationFailure.nonRetryable(`the workflow id must be ${FLEET_WORKFLOW_ID}`, 'BadInput');
  }
  let report: FleetReport = { headline: 'Starting', admitted: [], phases: {} };
  const show = (payload: unknown): void => {
    report = readFleetReport(payload) ?? report;
    const phases = Object.entries(report.phases).map(([phase, count]) => `- ${markdownCode(`${phase}: ${count}`)}`);
    setCurrentDetails([`${markdownCode(report.headline)} (as of ${clock(Date.now())})`, '', ...phases].join('\n'));
  };
  show(carriedOver);
  setHandler(defineSignal<[unknown]>(REPORT_SIGNAL), show, { description: 'Sent by the planner.' });
  setHandler(defineQuery<FleetReport>(STATUS_QUERY), () => report, { description: "The planner's last report." });

  const isLong = (): boolean => workflowInfo().continueAsNewSuggested;
  for (let handled: FleetReport | undefined; !isLong();) {
    await condition(() => isLong() || (report.hasNotices === true && report !== handled));
    handled = report;
    // They wait in Kubernetes, so whichever workflow comes next carries on with them.
    if (!isLong())
      await finishesBefore(
        () => condition(isLong),
        () => step('Send the notifications', '15s').sendNotices(),
      );
  }
  return continueAsNew<typeof steerFleet>(report);
}
