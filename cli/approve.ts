/** An approval is one write to the fleet state, so Kubernetes RBAC decides who may give it. */
import { lines, shortList } from '../domain/lib/text.js';
import { clock } from '../domain/lib/time.js';
import { asked, withdraw } from '../domain/model/directives.js';
import { splitReleaseKey } from '../domain/model/fleet-state.js';
import { expectPool } from './choose-nodes.js';
import { readVersion } from './fleet-commands.js';
import type { Result } from './output.js';
import type { Session } from './session.js';
import { sign } from './signature.js';

/** The oldest goes first. */
const MAX_APPROVALS = 200;

export async function approve(
  session: Session,
  typed: string,
  options: { pool?: string; reason?: string },
): Promise<Result> {
  const { records, cache } = session.kube;
  const version = readVersion('the version', typed);
  const pool = options.pool === undefined ? undefined : expectPool(session, options.pool);
  const { by, why = '', at, record } = await sign(session, options);
  const given = { kind: 'approval', version, pool, by, why, at } as const;
  const approval = await records.updateState((state) => {
    const earlier = asked(state, 'approval').find((one) => one.version === version && one.pool === pool);
    if (earlier) return earlier;
    state.directives.push(given);
    withdraw(state, asked(state, 'approval').slice(0, -MAX_APPROVALS));
    record(state, { event: 'Approved', pool, to: version });
    return given;
  });

  const { pools, hasPools } = session.fleetPolicy();
  const asking = pools.filter((one) => one.pool === (pool ?? one.pool) && one.rollout.approval === 'required');
  const where =
    hasPools && asking.length > 0
      ? ` for ${shortList(
          asking.map((one) => one.pool),
          10,
        )}`
      : '';
  const isOffered = Object.keys(cache.state.releases).some((key) => splitReleaseKey(key).version === version);
  const text = lines(
    approval === given
      ? `Approved ${version}${where}.`
      : `${version} was already approved${where}, by ${approval.by} at ${clock(approval.at)}.`,
    asking.length === 0 &&
      `This has no effect for now, since rollout.approval is not required${pool ? ` in ${pool}` : ''}.`,
    !isOffered && `No host has been offered ${version} so far. The approval applies once one is.`,
    'Earlier pools, windows and pauses still apply. Follow it with: gantry status --watch',
  );
  return { data: { approval }, text };
}
