import { whatComesNext, wasOrdered } from '../../domain/attempt/next.js';
import { interrupted } from '../../domain/attempt/outcomes.js';
import { beginActivation, isEvicting } from '../../domain/attempt/transitions.js';
import type { Outcome } from '../../domain/model/attempt.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import type { Context } from '../../runtime/context.js';
import { answerTimeoutMs } from '../../domain/rules/limits.js';
import { awaitAnswer, postCommand } from './agent-commands.js';
import { changeAttempt, peekHeld, readHeld, Setback } from './attempt-store.js';
import { emptyNode } from './drain.js';
import { expectPermitted, expectStillPermitted } from './permission.js';

/** Makes the attempt's version the next to boot, which for a reboot with no update is the running one. It does not trust that the drain has run. */
export async function activate(context: Context, ref: AttemptRef): Promise<void> {
  await emptyNode(context, ref);
  const earlier = context.kube.cache.cluster.shadows.get(ref.nodeName)?.spec.command;
  // The step is on record before the command exists, so whoever gives the node back knows to disarm it.
  const { node, attempt, changed } = await changeAttempt(context, ref, async (held) => {
    if (isEvicting(held.attempt)) await expectPermitted(context, held);
    return beginActivation(context.now() + 2 * answerTimeoutMs(context.policyFor(held.node)))(held);
  });
  if (wasOrdered(attempt)) return;
  const {
    id,
    bootId,
    goal: { to: version, request },
  } = attempt;
  if (changed) context.log.info('drained');

  const command = {
    id: `${id}-activate`,
    action: request ? 'disarm' : 'activate',
    version,
    bootId,
    expiresAt: Date.parse(attempt.deadline),
  } as const;
  const posted = await postCommand(
    context,
    node,
    command,
    // Whoever ends the attempt after the write above posts a disarm, which would show as another command.
    async (current) =>
      (changed && current?.id === earlier?.id) || whatComesNext((await readHeld(context, ref)).attempt) === 'reboot',
  );
  const stillPermitted = async (): Promise<void> => expectStillPermitted(context, await peekHeld(context, ref));
  const { state, error } = posted
    ? await awaitAnswer(context, node, command.id, stillPermitted)
    : { state: 'void', error: '' };
  if (state === 'done') return request ? undefined : context.log.info(`activated ${version}`);
  const failed: Outcome = {
    reason: 'ActivateFailed',
    message: request
      ? `The node was not rebooted, since the host did not confirm that no update is activated: ${error}`
      : `${version} could not be activated: ${error}`,
    retry: 'backoff',
  };
  throw new Setback(
    state === 'void'
      ? interrupted('The node was rebooted, replaced or given another command while its update was being activated.')
      : failed,
  );
}
