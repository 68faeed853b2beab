/** Puts the planner's notices into the outbox. The fleet workflow sends them, and this class only where that cannot. */
import { hasWebhook, sendNotices, storedOutbox, type Outbox } from '../activities/notices.js';
import type { FleetState } from '../domain/model/fleet-state.js';
import type { Letter, Notice } from '../domain/model/outbox.js';
import { nothingRecent, withNotices } from '../domain/report/outbox.js';
import type { Context } from '../runtime/context.js';

export class Notifier {
  private recent = nothingRecent();
  /** What has come up while the fleet state could not be read. */
  private unstored: Letter[] = [];

  constructor(private readonly context: Context) {}

  /** Has `store` write the state with these notices in it. They count as told only if that succeeds. */
  async tell(state: FleetState, notices: Notice[], store: (state: FleetState) => Promise<void>): Promise<void> {
    const { now, metrics } = this.context;
    const before = state.unreadable ? this.unstored : (state.outbox ?? []);
    const { outbox, recent, dropped } = withNotices(
      hasWebhook() ? before : [],
      hasWebhook() ? notices : [],
      this.recent,
      now(),
    );
    if (state.unreadable) this.unstored = outbox;
    else await store({ ...state, outbox: outbox.length > 0 ? outbox : undefined });
    this.recent = recent;
    if (dropped > 0) metrics?.notifications.inc({ result: 'dropped' }, dropped);
  }

  /** Bad news often comes with an outage of Temporal, and must not wait for its end. */
  async sendWithoutWorkflow(isTemporalDown: () => boolean): Promise<void> {
    const { context } = this;
    const stored = storedOutbox(context);
    const inMemory: Outbox = {
      read: () => Promise.resolve(this.unstored),
      remove: (sent) => Promise.resolve((this.unstored = this.unstored.filter(({ id }) => id !== sent.id))),
    };
    const isMine = (): unknown => context.kube.cache.state.outbox && isTemporalDown();
    await sendNotices(context, inMemory);
    await sendNotices(context, { ...stored, read: async () => (isMine() ? stored.read() : []) });
  }
}
