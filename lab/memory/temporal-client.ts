/** Stands in for `@temporalio/client`, as far as Gantry uses it. */
import { WorkflowNotFoundError } from '@temporalio/common';
import { MemoryTemporal, type StartOptions, type WorkflowRun } from './temporal-server.js';
import { setTimeout as sleep } from './timers.js';

export { WorkflowNotFoundError };

interface Execution {
  workflowId: string;
  runId?: string;
}

const GRPC_CODES = { NOT_FOUND: 5, UNAVAILABLE: 14 };

class GrpcError extends Error {
  readonly code: number;

  constructor(status: keyof typeof GRPC_CODES) {
    super(`${GRPC_CODES[status]} ${status}`);
    this.code = GRPC_CODES[status];
  }
}

export const isGrpcServiceError = (error: unknown): boolean => error instanceof GrpcError;

async function server(): Promise<MemoryTemporal> {
  await sleep(1);
  if (!MemoryTemporal.current.up) throw new GrpcError('UNAVAILABLE');
  return MemoryTemporal.current;
}

export async function findRun({ workflowId, runId }: Execution, state: 'open' | 'any'): Promise<WorkflowRun> {
  const run = (await server()).find(workflowId, runId);
  if (!run || (state === 'open' && !run.isOpen)) throw new GrpcError('NOT_FOUND');
  return run;
}

function infoOf({ options: { workflowId, taskQueue }, runId, type, status, startedAt }: WorkflowRun): object {
  const startTime = { seconds: Math.floor(startedAt / 1000) };
  return {
    execution: { workflowId, runId },
    type: { name: type },
    taskQueue,
    status,
    startTime,
    executionTime: startTime,
  };
}

const workflowService = {
  describeTaskQueue: (): Promise<object> => server().then(() => ({ pollers: [] })),

  async describeWorkflowExecution({ execution }: { execution: Execution }): Promise<object> {
    return { workflowExecutionInfo: infoOf(await findRun(execution, 'any')) };
  },

  async terminateWorkflowExecution(request: { workflowExecution: Execution; identity: string }): Promise<void> {
    (await findRun(request.workflowExecution, 'open')).terminate(request.identity);
  },

  /** Only the event that terminated the run. */
  async getWorkflowExecutionHistory({ execution }: { execution: Execution }): Promise<object> {
    const { terminatedBy: identity } = await findRun(execution, 'any');
    return { history: { events: identity ? [{ workflowExecutionTerminatedEventAttributes: { identity } }] : [] } };
  },
};

const workflow = {
  async signalWithStart(
    type: string,
    options: StartOptions & { signal: string; signalArgs: unknown[] },
  ): Promise<void> {
    (await server()).startUnlessOpen(type, options).signal(options.signal, options.signalArgs);
  },

  getHandle: (workflowId: string): object => ({
    signal: async (name: string, ...args: unknown[]) => (await findRun({ workflowId }, 'open')).signal(name, args),
  }),

  /** The open workflows of the type that the query names. */
  async *list({ query }: { query: string }): AsyncGenerator<object> {
    for (const run of (await server()).runs.filter(({ isOpen, type }) => isOpen && query.includes(`"${type}"`))) {
      const typedSearchAttributes = { get: ({ name }: { name: string }) => run.attributes.get(name) };
      yield { ...run.options, raw: infoOf(run), typedSearchAttributes };
    }
  },
};

export const Connection = { lazy: (): undefined => undefined };

export class Client {
  readonly connection = { close: (): Promise<void> => Promise.resolve() };
  readonly workflowService = workflowService;
  readonly workflow = workflow;

  withDeadline<T>(_deadline: number, call: () => Promise<T>): Promise<T> {
    return call();
  }
}
