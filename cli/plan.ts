/** gantry plan: a rehearsal of the whole rollout, and the planner's next decision. It writes nothing. */
import semver from 'semver';
import { plan } from '../domain/fleet/plan.js';
import { oneLine, plainLines } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import { isActive, needsPerson } from '../domain/model/reasons.js';
import type { Snapshot } from '../domain/model/snapshot.js';
import { isHarm, outlookOf, type Outlook } from '../domain/rehearsal/outlook.js';
import { setUp, type Premises } from '../domain/rehearsal/setting.js';
import { shownTarget } from '../domain/report/shadow-status.js';
import { compareVersions } from '../domain/rules/versions.js';
import { hasCode } from '../kube/client.js';
import { snapshot } from '../runtime/context.js';
import { readValues } from './check-config.js';
import { chooseNodes, isFiltered, nodeFilter, type NodeFilter } from './choose-nodes.js';
import { readVersion } from './fleet-commands.js';
import { obstaclesOf, obstacleText, reasonsOf } from './obstacles.js';
import { EXIT, paint, sections, table, UsageError, type Result } from './output.js';
import { assumptionsOf, rehearsalText, summaryOf } from './rehearsal-text.js';
import { loadRehearsed, readGuards, runRehearsal } from './rehearsal.js';
import { NotInstalled, openSession, type GlobalOptions, type Session } from './session.js';

export interface PlanOptions extends NodeFilter {
  values?: string;
  to?: string;
  exitCode?: boolean;
}

const MAX_IN_LINE = 20;
const PROGRESS_EVERY_MS = 2 * SECOND;

function nextDecision(cluster: Snapshot, isChosen?: (nodeName: string) => boolean): Result {
  const { nodes, admitted, queue } = plan(cluster);
  const { hasPools } = cluster.fleetPolicy();
  const chosen = nodes.filter(({ node }) => isChosen?.(node.name) ?? true);
  const names = new Set(chosen.map(({ node }) => node.name));
  const order = [...admitted, ...queue].filter((name) => names.has(name));
  const rows = chosen.map((planned) => ({
    name: planned.node.name,
    pool: planned.pool,
    version: planned.version ?? null,
    targetVersion: shownTarget(planned) ?? null,
    position: order.indexOf(planned.node.name) + 1 || null,
    phase: planned.status.phase,
    reason: planned.status.reason ?? null,
    message: plainLines(planned.status.message),
    rebootOnly: planned.goal?.request !== undefined,
    obstacles: obstaclesOf(planned),
    downtime: planned.downtime.map((line) => oneLine(line)),
  }));
  const inLine = rows.filter(({ position }) => position).sort((a, b) => Number(a.position) - Number(b.position));
  const updating = rows.filter(({ position, phase }) => !position && isActive(phase));
  const heldBack = rows.filter(({ position, phase, reason }) => !position && !isActive(phase) && reason);
  const when = ({ name, phase, reason, obstacles }: (typeof rows)[number]): string =>
    admitted.includes(name) ? 'now' : reasonsOf(obstacles) || (reason ?? phase);
  // A status can say more than the rules do, as for a host that is armed.
  const explained = heldBack.map(({ name, reason, message, obstacles }) => {
    const own = reason && !obstacles.some((one) => one.reason === reason) ? [{ reason, message }] : [];
    return { name, obstacles: [...own, ...obstacles] };
  });
  const text = sections(
    paint('bold', `Right now: ${inLine.length} in line, ${updating.length} in progress, ${heldBack.length} held back.`),
    inLine.length > 0 &&
      table(
        ['#', 'NODE', ...(hasPools ? ['POOL'] : []), 'FROM', 'TO', 'WAITS FOR'],
        inLine
          .slice(0, MAX_IN_LINE)
          .map((row) => [
            `${row.position}`,
            row.name,
            ...(hasPools ? [row.pool] : []),
            row.version ?? '?',
            row.rebootOnly ? 'reboot only' : (row.targetVersion ?? ''),
            when(row),
          ]),
      ),
    obstacleText(explained),
  );
  return { data: { order, nodes: rows }, text: inLine.length + updating.length + heldBack.length > 0 ? text : '' };
}

/** Says whether Gantry's own records could be read. A hypothetical rehearsal can do without them. */
async function loadRecords(session: Session, isHypothetical: boolean): Promise<boolean> {
  if (session.isRemoved && !isHypothetical)
    throw new Error(
      `${new NotInstalled(session.kube.namespace).message}. To rehearse without it: gantry plan --to VERSION`,
    );
  try {
    if (!session.isRemoved) await session.kube.cache.load(['shadows', 'state', 'attempts']);
    return !session.isRemoved;
  } catch (error) {
    if (isHypothetical && hasCode(error, 403)) return false;
    throw error;
  }
}

/** Values are tried on a release that no node runs yet: one that a host lists, or else a made-up one. */
function releaseForValues({ nodes, shadows, policyFor }: Snapshot): string | undefined {
  const newestOf = (versions: string[]): string | undefined => versions.sort((a, b) => compareVersions(b, a))[0];
  const hosts = nodes.all().filter(({ osVersion }) => osVersion);
  const running = newestOf(hosts.flatMap(({ osVersion }) => osVersion ?? []));
  if (!running || hosts.every((node) => policyFor(node).updates.version !== 'latest')) return undefined;
  const listed = newestOf(shadows.all().flatMap(({ status: { host } }) => host?.available ?? []));
  return listed && compareVersions(listed, running) > 0 ? listed : String(semver.inc(running, 'minor'));
}

function choose(session: Session, typed: string[], options: NodeFilter): ((nodeName: string) => boolean) | undefined {
  const keep = typed.length === 0 && isFiltered(options) ? nodeFilter(session, options) : undefined;
  const filtered = keep && session.kube.cache.cluster.nodes.all().filter(keep);
  const names = typed.length > 0 ? chooseNodes(session, typed, options) : filtered?.map(({ name }) => name);
  const chosen = new Set(names);
  return names && ((name) => chosen.has(name));
}

/** A node that still waits for a slot or a window at the end would wait for ever. */
const wouldHurt = ({ workloads, left }: Outlook): boolean =>
  workloads.some((one) => isHarm(one) && !one.accepted) ||
  left.some(({ reason }) => needsPerson(reason ?? undefined) || reason === 'Queued' || reason === 'OutsideWindow');

async function rehearseAll(
  global: GlobalOptions,
  typed: string[],
  options: PlanOptions,
  say: (text: string) => void,
): Promise<Result> {
  const values = options.values === undefined ? undefined : readValues(options.values);
  const asked = options.to === undefined ? undefined : readVersion('--to', options.to);
  const isHypothetical = Boolean(values ?? asked);
  const session = await openSession(global, ['nodes'], { evenIfRemoved: true, evenIfForbidden: isHypothetical });
  if (values) session.config.current = values;
  const { refusal } = session.config.current;
  if (refusal) throw new Error(`the config is refused: ${refusal}`);
  const isChosen = choose(session, typed, options);
  const [hasRecords, unread, guardOf] = await Promise.all([
    loadRecords(session, isHypothetical),
    loadRehearsed(session),
    readGuards(session),
  ]);

  const [observed, fleet] = [snapshot(session), session.fleetPolicy()];
  if (!hasRecords && !observed.nodes.all().some(({ osVersion }) => osVersion))
    throw new UsageError('no node of this cluster runs Bottlerocket');
  const to = asked ?? (values && releaseForValues(observed));
  const premises: Premises = { to, isUninstalled: !hasRecords, lacksPods: unread.has('pods') };
  const rehearsal = await runRehearsal(observed, premises, (attempts) =>
    say(`Rehearsing, with ${attempts} updates done`),
  );
  const doubts = { unread, guardOf: guardOf ?? ((): string => 'A webhook or a policy that you may not list') };
  const outlook = outlookOf(rehearsal, observed, doubts, isChosen);

  const unlisted = [...new Set([...unread.values(), ...(guardOf ? [] : ['validatingadmissionpolicies'])])].sort();
  const assumptions = [
    !hasRecords &&
      `Gantry is installed now, with ${values ? 'these values' : "the chart's defaults"}. You can see no installation in the namespace ${session.kube.namespace}.`,
    to !== asked && `${to} comes out now. To name another release, pass --to.`,
    ...assumptionsOf(rehearsal, outlook, fleet),
  ].filter((one) => one !== false);
  const now = nextDecision(isHypothetical ? setUp(observed, premises).snapshot : observed, isChosen);
  const warnings = values?.warnings.map((warning) => paint('yellow', `Warning: ${warning}`)) ?? [];
  return {
    data: { summary: summaryOf(outlook, fleet), ...outlook, assumptions, unread: unlisted, ...now.data },
    text: sections(...warnings, rehearsalText(outlook, assumptions, unlisted, fleet), !isHypothetical && now.text),
    exitCode: options.exitCode && (wouldHurt(outlook) || unlisted.length > 0) ? EXIT.needsAttention : EXIT.ok,
  };
}

export async function planCommand(global: GlobalOptions, typed: string[], options: PlanOptions): Promise<Result> {
  let doing = 'Reading the cluster';
  const timer = setInterval(() => process.stderr.write(`${doing}...\n`), PROGRESS_EVERY_MS);
  try {
    return await rehearseAll(global, typed, options, (text) => (doing = text));
  } finally {
    clearInterval(timer);
  }
}
