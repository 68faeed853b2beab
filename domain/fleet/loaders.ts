/** A loader is a node that is drained, and not yet rebooted, so that its pods try the release. These functions edit a draft of the state. */
import type { Candidate } from './queue.js';
import { iso, DAY } from '../lib/time.js';
import { releaseKey, canaryOf, type Grant } from '../model/fleet-state.js';
import { awaitedLimits, inDoubt } from '../rules/checkpoints.js';
import { halted } from '../rules/eligibility.js';
import type { ReleaseLimit, Situation } from '../rules/situation.js';

const waitsUntil = (limits: ReleaseLimit[], now: number): string | undefined =>
  limits.length > 0 ? iso(Math.max(...limits.map(({ until = now + DAY }) => until))) : undefined;

/** For a node that has just been given its slot. */
export function noteLoader(situation: Candidate): void {
  const { state, node, update, now } = situation;
  const [grant, release] = [state.grants[node.uid], state.releases[releaseKey(update.variant, update.to)]];
  if (!grant || !release || !situation.loads) return;
  const limits = awaitedLimits(situation);
  grant.waitsUntil = waitsUntil(limits, now) ?? iso(now);
  for (const { checkpoint } of limits.filter(({ wantsLoad }) => wantsLoad)) {
    const record = canaryOf(release, checkpoint.key);
    Object.assign(record, { loaders: (record.loaders ?? 0) + 1, provenAt: record.provenAt && iso(now) });
  }
}

/** Lets each loader go on once no checkpoint holds it, and else tells it how long that will take. */
export function followLoader(situation: Situation, grant: Grant): void {
  const { variant, goal } = grant;
  const granted = { ...situation, update: { variant, from: goal.from, to: goal.to, rollback: false } };
  const [limits, isStopped] = [awaitedLimits(granted), inDoubt(granted) ?? halted(granted)];
  if (!isStopped) grant.waitsUntil = waitsUntil(limits, Date.parse(grant.grantedAt));
}
