/** The report in words, for the terminal and for the page alike. */
import type { Audit } from '../domain/audit/audit.js';
import type { DeadlineResult, Patching } from '../domain/audit/patching.js';
import { plural } from '../domain/lib/text.js';
import { clock, formatDuration, SECOND } from '../domain/lib/time.js';
import { describeAuthor, describeWhy } from '../domain/model/events.js';

export interface Part {
  title: string;
  header: string[];
  rows: string[][];
  /** Stands for a table without rows. */
  none: string;
}

const RESULTS: Record<DeadlineResult, string> = {
  met: 'met',
  missed: 'MISSED',
  open: 'not due yet',
  halted: 'none: halted',
  rolledBack: 'none: rolled back',
  denied: 'none: denied or pinned',
  withdrawn: 'none: withdrawn',
  unknown: 'not known',
};

const when = (time: string | null): string => (time ? clock(time) : '');
const howLong = (seconds: number | null): string => (seconds === null ? '' : formatDuration(seconds * SECOND));

export const describeApprovalTime = ({ time, storedAt }: Patching['approvals'][number]): string =>
  storedAt ? `${clock(time)}, but stored at ${clock(storedAt)}` : clock(time);

function releaseRow(row: Patching): string[] {
  const { version, variant, pool, patched, unpatched, leftUnpatched, deadline, deadlineSeconds } = row;
  const limit = ['met', 'missed', 'open'].includes(deadline) ? ` (${howLong(deadlineSeconds)})` : '';
  const nodes = [`${patched} of ${patched + unpatched + leftUnpatched}`, leftUnpatched > 0 && `${leftUnpatched} left`];
  return [
    ...[version, variant, pool, when(row.firstSeen), when(row.firstNodeAt), when(row.lastNodeAt)],
    ...[
      nodes.filter(Boolean).join(', '),
      howLong(row.medianSeconds),
      howLong(row.longestSeconds),
      RESULTS[deadline] + limit,
    ],
  ];
}

export const titleOf = ({ since, until }: Audit, clusterName: string): string =>
  `Node updates${clusterName && ` of ${clusterName}`} from ${clock(since)} to ${clock(until)}`;

export function summaryOf({ releases, exceptions, gaps }: Audit): string {
  const count = (result: DeadlineResult): number => releases.filter(({ deadline }) => deadline === result).length;
  const versions = new Set(releases.map(({ variant, version }) => `${variant} ${version}`)).size;
  return `${plural(versions, 'release')}. Deadlines, one for each release and pool: ${count('met')} met, ${count('missed')} missed, ${count('open')} not due yet. ${plural(exceptions.length, 'exception')}, and ${plural(gaps.length, 'gap')} in the record.`;
}

export const NOTES =
  'The time to patch counts from when the first host was offered the release, until a node runs it or a newer one. All times are UTC. An author is unverified unless the Kubernetes API server vouched for the name.';

export const partsOf = ({ releases, exceptions, gaps }: Audit): Part[] => [
  {
    title: 'Time to patch',
    header: [
      'Version',
      'Variant',
      'Pool',
      'First seen',
      'First node',
      'Last node',
      'Patched',
      'Median',
      'Longest',
      'Deadline',
    ],
    rows: releases.map(releaseRow),
    none: 'No node lacked a release.',
  },
  {
    title: 'Approvals',
    header: ['Version', 'Pool', 'Time', 'By', 'Why'],
    rows: releases.flatMap(({ version, pool, approvals }) =>
      approvals.map((one) => [version, pool, describeApprovalTime(one), describeAuthor(one), one.reason ?? '']),
    ),
    none: 'Nobody approved one of these releases.',
  },
  {
    title: 'Gaps in the record',
    header: ['From', 'Until', 'Why'],
    rows: gaps.map(({ from, until, message }) => [when(from), when(until), message]),
    none: 'None is known.',
  },
  {
    title: 'Exceptions',
    header: ['Time', 'Event', 'Node', 'Pool', 'Version', 'By', 'Why'],
    rows: exceptions.map(({ time, event, node, pool, version, reason, detail, ...author }) => [
      ...[clock(time), event, node ?? '', pool ?? '', version ?? '', describeAuthor(author)],
      describeWhy({ reason, detail }),
    ]),
    none: 'There were none.',
  },
];
