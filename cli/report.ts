/** The auditor's report. Like the history, it needs no worker and no installation. */
import { auditOf, type Audit } from '../domain/audit/audit.js';
import type { PoolTerms } from '../domain/audit/patching.js';
import { findPool } from '../domain/config/policies.js';
import { lines, oneLine } from '../domain/lib/text.js';
import { describeAuthor } from '../domain/model/events.js';
import { csv, readHistory, spanOf, type HistoryOptions } from './history.js';
import { paint, sections, table, UsageError, type Result } from './output.js';
import { reportPage } from './report-page.js';
import { describeApprovalTime, NOTES, partsOf, summaryOf, titleOf } from './report-words.js';
import type { Session } from './session.js';

const COLUMNS = [
  ...['record', 'time', 'event', 'variant', 'version', 'pool', 'node', 'by', 'verified', 'reason', 'detail'],
  ...['firstSeen', 'firstNodeAt', 'lastNodeAt', 'patched', 'unpatched', 'leftUnpatched'],
  ...['medianSeconds', 'longestSeconds', 'deadlineSeconds', 'deadline', 'until', 'clusterName'],
];

/** One table, whose first column says what each row is. */
function asCsv({ releases, exceptions, gaps }: Audit, clusterName: string): string {
  const rows = [
    ...releases.map(({ approvals, ...release }) => ({
      ...{ record: 'release', ...release },
      by: approvals.map(describeAuthor).join('; '),
      detail: approvals.map((one) => `Approved at ${describeApprovalTime(one)}`).join('; '),
      reason: approvals.flatMap(({ reason }) => reason ?? []).join('; '),
    })),
    ...gaps.map(({ from, until, message }) => ({ record: 'gap', time: from, until, detail: message })),
    ...exceptions.map((one) => ({ record: 'exception', ...one })),
  ];
  return csv(
    rows.map((row) => ({ ...row, clusterName })),
    COLUMNS,
  );
}

const asText = (audit: Audit, clusterName: string): string =>
  sections(
    lines(paint('bold', oneLine(titleOf(audit, clusterName))), summaryOf(audit)),
    ...partsOf(audit).map(({ title, header, rows, none }) =>
      lines(
        paint('bold', title),
        rows.length > 0
          ? table(
              header.map((name) => name.toUpperCase()),
              rows,
            )
          : none,
      ),
    ),
    NOTES,
  );

const FORMATS = { text: asText, csv: asCsv, html: reportPage, json: (): string => '' };

export async function report(session: Session, options: Pick<HistoryOptions, 'since' | 'until'>): Promise<Result> {
  const { since = '', until } = spanOf(session, options);
  // What has not happened yet can be neither met nor missed.
  const span = { since: Date.parse(since), until: Math.min(Date.parse(until ?? '') || Infinity, session.now() + 1) };
  if (span.since >= span.until) throw new UsageError('--since has to be in the past');
  const fleet = session.fleetPolicy();
  const termsOf: PoolTerms = (pool) => {
    const { updates } = (session.isRemoved ? undefined : findPool(fleet, pool)) ?? {};
    const denies = (version: string): boolean =>
      !!updates?.deny.includes(version) || !['latest', version].includes(String(updates?.version));
    return updates && { deadline: updates.deadline, denies };
  };
  // What the nodes ran before the span decides what they lacked in it.
  const audit = auditOf(await readHistory(session), span, termsOf);
  return {
    data: { clusterName: fleet.clusterName, ...audit },
    text: FORMATS[session.options.output](audit, fleet.clusterName),
  };
}
