import { readFileSync } from 'node:fs';
import PQueue from 'p-queue';
import { Bursts } from '../domain/report/bursts.js';
import { noticeBody, type Notice } from '../domain/report/notices.js';
import { MINUTE, SECOND } from '../domain/lib/time.js';
import { post } from '../runtime/http-call.js';
import { sleepUnlessAborted } from '../runtime/process.js';
import type { Context } from '../runtime/context.js';

const MAX_QUEUED = 100;
const TRIES = 3;
const TIMEOUT_MS = 5 * SECOND;
const MAX_REPLY_BYTES = 2 ** 20;

/** Sends notices to a webhook, one at a time and in the background, so that a dead receiver delays no update. */
export class Webhook {
  private readonly queue = new PQueue({ concurrency: 1 });
  private readonly bursts = new Bursts();

  constructor(
    private readonly context: Context,
    private readonly urlFile = process.env.GANTRY_WEBHOOK_URL_FILE,
    private readonly format = process.env.GANTRY_WEBHOOK_FORMAT ?? 'json',
  ) {
    if (urlFile) setInterval(() => this.bursts.due(context.now()).forEach((due) => this.enqueue(due)), SECOND).unref();
  }

  send(notice: Notice): void {
    if (!this.urlFile) return;
    if (notice.node) this.bursts.add(notice, this.context.now());
    else this.enqueue(notice);
  }

  private enqueue(notice: Notice): void {
    const { fleetPolicy, metrics, now } = this.context;
    // News of the whole fleet is rare and matters most, so only that of single nodes is ever dropped.
    if (this.queue.size + this.queue.pending >= MAX_QUEUED && notice.node)
      return metrics?.notifications.inc({ result: 'dropped' });
    const body = JSON.stringify(noticeBody(notice, this.format.toLowerCase(), fleetPolicy().clusterName, now()));
    void this.queue.add(() => this.deliver(notice, body));
  }

  private async deliver(notice: Notice, body: string): Promise<void> {
    const { log, metrics, signal } = this.context;
    let problem = '';
    let askedMs = 0;
    for (let tries = 0; tries < TRIES; tries++) {
      await sleepUnlessAborted(Math.max(tries * SECOND, Math.min(askedMs, MINUTE)), signal);
      try {
        const url = readFileSync(String(this.urlFile), 'utf8').trim();
        const { status, retryAfterMs = 0 } = await post({
          url,
          body,
          timeoutMs: TIMEOUT_MS,
          maxBytes: MAX_REPLY_BYTES,
        });
        if (status < 300) return metrics?.notifications.inc({ result: 'sent' });
        [problem, askedMs] = [`HTTP ${status}`, retryAfterMs];
      } catch (error) {
        // Never the message, which can name the host, and the URL is a secret.
        const { name, code, cause } = error as NodeJS.ErrnoException & { cause?: NodeJS.ErrnoException };
        problem = cause?.code ?? (typeof code === 'string' ? code : name);
      }
    }
    metrics?.notifications.inc({ result: 'failed' });
    log.warn({ node: notice.node }, `the webhook did not take the ${notice.event} notice: ${problem}`);
  }
}
