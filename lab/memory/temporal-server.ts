/**
 * Temporal's server and workers in one. A workflow is a plain async function here: it has no history and is never
 * replayed, so whatever depends on those needs the real server.
 */
import { CancelledFailure, TemporalFailure, type SearchAttributePair } from '@temporalio/common';
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from './timers.js';

export type Functions = Record<string, (...args: unknown[]) => unknown>;

/** The numbers are those of Temporal's API. */
const RUN_STATUS = { running: 1, completed: 2, failed: 3, cancelled: 4, terminated: 5, continuedAsNew: 6 };

/** What any message to or from the server takes. */
const LATENCY_MS = 5;

export interface Poller {
  taskQueue: string;
  workflows: Functions;
  activities: Functions;
  /** Aborted when its worker stops. */
  signal: AbortSignal;
}

export interface StartOptions {
  workflowId: string;
  taskQueue: string;
  args?: unknown[];
  typedSearchAttributes?: SearchAttributePair[];
}

/** As a value that went through Temporal arrives: a `Map` is empty, and a key set to undefined is gone. */
export const asPayload = <T>(value: T): T => (value === undefined ? value : (JSON.parse(JSON.stringify(value)) as T));

/** The workflow whose code runs, and the signal of its innermost cancellation scope. */
export const runningWorkflow = new AsyncLocalStorage<{ run: WorkflowRun; cancelled: AbortSignal }>();

export class ContinueAsNew extends Error {
  constructor(readonly args: unknown[]) {
    super('the workflow continues as new');
  }
}

export class WorkflowRun {
  status = RUN_STATUS.running;
  readonly startedAt = Date.now();
  readonly attributes = new Map<string, unknown>();
  readonly cancellation = new AbortController();
  /** Each is called after every signal. */
  readonly conditions = new Set<() => void>();
  activitiesMade = 0;
  terminatedBy?: string;
  private readonly handlers = new Map<string, Functions[string]>();
  private readonly unhandled: { name: string; args: unknown[] }[] = [];

  constructor(
    readonly server: MemoryTemporal,
    readonly type: string,
    readonly runId: string,
    readonly options: StartOptions,
  ) {
    this.index(options.typedSearchAttributes ?? []);
  }

  get isOpen(): boolean {
    return this.status === RUN_STATUS.running;
  }

  index(attributes: SearchAttributePair[]): void {
    for (const { key, value } of attributes) this.attributes.set(key.name, value);
  }

  /** Resolves when a worker can take the run's next task, and never once the run has ended. */
  async nextTask(): Promise<Poller> {
    for (let waitMs = LATENCY_MS; ; waitMs = 250) {
      await sleep(waitMs);
      if (!this.isOpen) return new Promise(() => undefined);
      const poller = this.server.pollerOf(this.options.taskQueue);
      if (poller) return poller;
    }
  }

  setHandler(name: string, handler: Functions[string]): void {
    this.handlers.set(name, handler);
    for (const signal of this.unhandled.splice(0)) this.signal(signal.name, signal.args);
  }

  signal(name: string, args: unknown[]): void {
    if (!this.handlers.has(name)) return void this.unhandled.push({ name, args });
    this.call(name, asPayload(args));
    for (const check of this.conditions) this.inside(check);
  }

  /** Runs the handler of a signal or a query. */
  call(name: string, args: unknown[] = []): unknown {
    return this.inside(() => this.handlers.get(name)?.(...args));
  }

  cancel(): void {
    this.cancellation.abort(new CancelledFailure('Workflow cancelled'));
  }

  terminate(identity: string): void {
    this.status = RUN_STATUS.terminated;
    this.terminatedBy = identity;
  }

  async execute(): Promise<void> {
    const { workflows } = await this.nextTask();
    try {
      await this.inside(() => workflows[this.type]?.(...asPayload(this.options.args ?? [])));
      this.status = RUN_STATUS.completed;
    } catch (error) {
      if (error instanceof ContinueAsNew) return this.continueAsNew(error.args);
      this.status = this.cancellation.signal.aborted ? RUN_STATUS.cancelled : RUN_STATUS.failed;
      if (!(error instanceof TemporalFailure)) this.server.bugs.push(`${this.options.workflowId}: ${String(error)}`);
    }
  }

  private continueAsNew(args: unknown[]): void {
    this.status = RUN_STATUS.continuedAsNew;
    const { attributes } = this.server.startUnlessOpen(this.type, { ...this.options, args });
    for (const [name, value] of this.attributes) attributes.set(name, value);
  }

  private inside<T>(work: () => T): T {
    return runningWorkflow.run({ run: this, cancelled: this.cancellation.signal }, work);
  }
}

export class MemoryTemporal {
  /** The one that clients reach. */
  static current: MemoryTemporal;
  up = true;
  readonly pollers = new Set<Poller>();
  /** Errors in workflow code, on which a real workflow would hang. */
  readonly bugs: string[] = [];
  runs: WorkflowRun[] = [];
  private started = 0;

  constructor() {
    MemoryTemporal.current = this;
  }

  pollerOf(taskQueue: string): Poller | undefined {
    return [...this.pollers].find((one) => this.up && one.taskQueue === taskQueue && !one.signal.aborted);
  }

  /** Without a run id, the latest run. */
  find(workflowId: string, runId?: string): WorkflowRun | undefined {
    return this.runs.findLast((run) => run.options.workflowId === workflowId && run.runId === (runId || run.runId));
  }

  startUnlessOpen(type: string, options: StartOptions): WorkflowRun {
    const latest = this.find(options.workflowId);
    if (latest?.isOpen) return latest;
    const run = new WorkflowRun(this, type, `run-${++this.started}`, options);
    this.runs.push(run);
    void run.execute();
    return run;
  }

  /** The server also stays down until `start`. */
  loseDatabase(): void {
    this.up = false;
    for (const run of this.runs.splice(0)) run.terminate('');
  }

  start(): void {
    this.up = true;
  }
}
