/** Sends what waits in an outbox to the webhook. A letter leaves the outbox only once it has been taken. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../domain/lib/time.js';
import type { Letter } from '../domain/model/outbox.js';
import { noticeBody } from '../domain/report/outbox.js';
import type { Context } from '../runtime/context.js';
import { post } from '../runtime/http-call.js';

const TIMEOUT_MS = 5 * SECOND;
const MAX_REPLY_BYTES = 2 ** 20;
/** These refuse the message itself, which would then hold up all others for ever. */
const FINAL_STATUSES = [400, 413, 422];

export interface Outbox {
  read: () => Promise<Letter[]>;
  remove: (letter: Letter) => Promise<unknown>;
}

export const hasWebhook = (): boolean => Boolean(process.env.GANTRY_WEBHOOK_URL_FILE);

export const storedOutbox = ({ kube: { records } }: Context): Outbox => ({
  read: async () => (await records.readState()).outbox ?? [],
  remove: (letter) =>
    records.updateState((state) => {
      const left = state.outbox?.filter(({ id }) => id !== letter.id);
      state.outbox = left?.length ? left : undefined;
    }),
});

async function send({ fleetPolicy, metrics, log, signal }: Context, letter: Letter): Promise<void> {
  const { GANTRY_WEBHOOK_URL_FILE: urlFile = '', GANTRY_WEBHOOK_FORMAT: format = 'json' } = process.env;
  const body = JSON.stringify(noticeBody(letter, format.toLowerCase(), fleetPolicy().clusterName));
  let problem: string;
  let askedMs = 0;
  try {
    const url = readFileSync(urlFile, 'utf8').trim();
    const { status, retryAfterMs = 0 } = await post({
      url,
      body,
      timeoutMs: TIMEOUT_MS,
      maxBytes: MAX_REPLY_BYTES,
      truncate: true,
      signal,
    });
    if (status < 300) return metrics?.notifications.inc({ result: 'sent' });
    if (FINAL_STATUSES.includes(status)) {
      metrics?.notifications.inc({ result: 'dropped' });
      return log.warn(
        `the webhook refused the ${letter.notice.event} notice with HTTP ${status}, so it is not sent again`,
      );
    }
    [problem, askedMs] = [`HTTP ${status}`, retryAfterMs];
  } catch (error) {
    // Never the message, which can name the host, and the URL is a secret.
    const { name, code, cause } = error as NodeJS.ErrnoException & { cause?: NodeJS.ErrnoException };
    problem = cause?.code ?? (typeof code === 'string' ? code : name);
  }
  metrics?.notifications.inc({ result: 'failed' });
  if (askedMs > 0) await sleep(Math.min(askedMs, MINUTE), undefined, { signal });
  throw new Error(`the webhook did not take the ${letter.notice.event} notice: ${problem}`);
}

/** Returns once the outbox is empty, and throws at the first failure, so that the letters keep their order. */
export async function sendNotices(context: Context, outbox: Outbox): Promise<void> {
  for (let letters; hasWebhook() && (letters = await outbox.read()).length > 0;) {
    const due = letters.find(({ dueAt }) => Date.parse(dueAt) <= context.now());
    if (due) await send(context, due).then(() => outbox.remove(due));
    else await sleep(SECOND, undefined, { signal: context.signal });
  }
}
