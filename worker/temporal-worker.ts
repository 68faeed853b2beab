/** Keeps a Temporal worker polling, through any outage of the server. */
import { DefaultLogger, makeTelemetryFilterString, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import type { Activities } from '../activities/index.js';
import type { Temporal } from '../runtime/temporal-client.js';
import { temporalConnection, temporalNamespace } from '../runtime/temporal-connection.js';
import { activeTaskQueue } from '../runtime/workflows.js';
import { errorMessage, oneLine } from '../domain/lib/text.js';
import { repeat, type Service } from '../runtime/process.js';
import type { TemporalAddress } from './temporal-address.js';
import { BUNDLE_FILE } from './workflow-bundle.js';

/** Every slot and every download holds an activity that mostly waits. */
const MAX_ACTIVITIES = 2000;
/** A server remembers a poller for minutes, so after an outage this long its word is not taken. The activities have timed out anyway. */
const LONG_OUTAGE_MS = 10_000;

export class TemporalWorker {
  /** Temporal answered the last check. */
  reachable = false;
  private poller?: { worker: Worker; running: Promise<void>; settings: object; mayHang?: boolean };

  constructor(
    private readonly service: Service,
    private readonly route: TemporalAddress,
    private readonly temporal: Temporal,
    private readonly taskQueue: string,
    private readonly activities: Activities,
  ) {
    // Activities log their own failures, and an outage is reported once below, not once per poll.
    const logger = new DefaultLogger('WARN', ({ message, meta }) => {
      const broken = message.startsWith('Workflow failed') || message.includes('Failing workflow task');
      const cause = errorMessage(meta?.error ?? meta?.failure ?? '');
      service.log[broken ? 'warn' : 'debug'](
        { workflowId: meta?.workflowId as unknown },
        oneLine(`temporal: ${message} ${cause}`, 300),
      );
    });
    const filter = makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' });
    Runtime.install({ logger, shutdownSignals: [], telemetryOptions: { logging: { filter, forward: {} } } });
  }

  get ready(): boolean {
    return this.reachable && this.poller !== undefined;
  }

  async run(): Promise<void> {
    void repeat(`reach Temporal at ${this.route.address}`, 1000, () => this.keepRegistered(), this.service);
    void repeat("follow Temporal's Service", 5000, () => this.restartIfMoved(), this.service);
    await repeat('poll Temporal', 200, () => this.reachable && this.keepPolling(), this.service);
    await this.stopPolling();
  }

  /** The connections are bound to the address, and the next container is given the new one. */
  private async restartIfMoved(): Promise<void> {
    if (this.reachable || !(await this.route.hasMoved())) return;
    this.service.log.warn("Temporal's Service has a new address; restarting to use it");
    process.kill(process.pid, 'SIGTERM');
  }

  private async keepRegistered(): Promise<void> {
    try {
      this.temporal.reloadCredentials();
      // With no fleet workflow, the database may be new.
      if (!(await activeTaskQueue(this.temporal)) || !this.reachable) await this.temporal.register();
      if (!this.reachable) {
        await this.checkPoller();
        this.service.log.info({ taskQueue: this.taskQueue }, 'connected to Temporal');
      }
      this.reachable = true;
    } catch (error) {
      this.reachable = false;
      if (this.poller && performance.now() - this.temporal.answeredAt > LONG_OUTAGE_MS) this.poller.mayHang = true;
      throw error;
    }
  }

  /** A poller that tried to connect just as Temporal's pod went gets no answer for two minutes, and the new pod has not seen it. */
  private async checkPoller(): Promise<void> {
    const { poller } = this;
    if (poller && !(await this.temporal.pollers(this.taskQueue)).includes(poller.worker.options.identity))
      poller.mayHang = true;
  }

  /** Replaces the poller when its connection is in doubt, or its credentials have changed. */
  private async keepPolling(): Promise<void> {
    const { signal, kube, log } = this.service;
    const settings = temporalConnection(this.route.address);
    const { poller } = this;
    if (poller && !poller.mayHang && isDeepStrictEqual(poller.settings, settings)) return;
    await kube.cache.whenLive(signal);
    const connection = await NativeConnection.connect(settings);
    const worker = await Worker.create({
      connection,
      namespace: temporalNamespace(),
      taskQueue: this.taskQueue,
      activities: this.activities,
      workflowBundle: { codePath: fileURLToPath(BUNDLE_FILE) },
      // As after Temporal is restored from a backup. The task would fail for ever; a failed workflow is started afresh.
      workflowFailureErrorTypes: { '*': ['NondeterminismError'] },
      maxConcurrentActivityTaskExecutions: MAX_ACTIVITIES,
      // Past the cache, every task replays its workflow's history.
      maxCachedWorkflows: MAX_ACTIVITIES,
      maxHeartbeatThrottleInterval: '2s',
      stickyQueueScheduleToStartTimeout: '2s',
    }).catch(async (error: unknown) => {
      await connection.close();
      throw error;
    });
    if (poller) log.info('polling Temporal on a new connection');
    void this.stopPolling();
    const running = worker
      .run()
      .finally(() => connection.close())
      .catch((error: unknown) => log.warn(`stopped polling Temporal: ${errorMessage(error)}`))
      .finally(() => this.poller?.worker === worker && (this.poller = undefined));
    this.poller = { worker, running, settings };
  }

  private async stopPolling(): Promise<void> {
    if (this.poller?.worker.getState() === 'RUNNING') this.poller.worker.shutdown();
    await this.poller?.running;
  }
}
