/** What the worker and the command line ask of Temporal as clients. */
import {
  Client,
  Connection,
  isGrpcServiceError,
  WorkflowNotFoundError,
  type RawWorkflowExecutionInfo,
  type ConnectionOptions,
} from '@temporalio/client';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import {
  FLEET_WORKFLOW,
  NO_REASON,
  NODE_WORKFLOW,
  SEARCH_ATTRIBUTES,
  searchAttributes,
  WAKE_SIGNAL,
  type Shown,
} from '../domain/model/messages.js';
import { FLEET_WORKFLOW_ID, nodeWorkflowId, TASK_QUEUE } from '../domain/model/names.js';
import { markdownCode } from '../domain/lib/text.js';
import { configuredAddress, temporalConnection, type TemporalConnection } from './temporal-connection.js';

const CALL_TIMEOUT_MS = 5000;
/** Temporal itself puts off a run by up to a second, when the one before it was short. */
const MAX_START_DELAY_SECONDS = 5;
const LIST_PAGE_SIZE = 250;
const RETENTION_SECONDS = 30 * 24 * 3600;
const GRPC = {
  deadlineExceeded: 4,
  unavailable: 14,
  notFound: 5,
  alreadyExists: 6,
  permissionDenied: 7,
  unimplemented: 12,
};
const STATUSES = { running: 1, terminated: 5 };
const INDEXED_TYPES = { KEYWORD: 2, BOOL: 5 };

const failedWith = (error: unknown, ...codes: number[]): boolean =>
  isGrpcServiceError(error) && codes.includes(error.code);

export interface OpenWorkflow {
  phase?: string;
  reason?: string;
}

const isSilence = (error: unknown): boolean =>
  failedWith(error, GRPC.unavailable, GRPC.deadlineExceeded) || (error instanceof Error && isSilence(error.cause));

/** Makes gRPC treat the address that it dials as a proxy. */
function tunnelArgs({ address, proxy }: TemporalConnection): ConnectionOptions['channelArgs'] {
  if (!proxy) return {};
  const { basicAuth } = proxy;
  return {
    'grpc.http_connect_target': `dns:${address}`,
    'grpc.default_authority': address,
    ...(basicAuth && { 'grpc.http_connect_creds': `${basicAuth.username}:${basicAuth.password}` }),
  };
}

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

/** A workflow that Gantry's workers run: of the type that goes with its id, on their queue, and not put off until later. */
const isOwn = ({ execution, type, taskQueue, startTime, executionTime }: RawWorkflowExecutionInfo): boolean =>
  type?.name === (execution?.workflowId === FLEET_WORKFLOW_ID ? FLEET_WORKFLOW : NODE_WORKFLOW) &&
  taskQueue === TASK_QUEUE &&
  Number(executionTime?.seconds ?? 0) - Number(startTime?.seconds) <= MAX_START_DELAY_SECONDS;

const hasStatus = (workflow: RawWorkflowExecutionInfo | undefined, status: keyof typeof STATUSES): boolean =>
  Number(workflow?.status) === STATUSES[status];

export class Temporal {
  private link?: { client: Client; settings: TemporalConnection };
  /** As `performance.now()`. */
  answeredAt = -Infinity;

  constructor(
    private readonly namespace: string,
    private readonly address = configuredAddress(),
  ) {}

  /** The next call connects afresh if the credentials on disk have changed. */
  reloadCredentials(): void {
    if (this.link && !isDeepStrictEqual(this.link.settings, temporalConnection(this.address))) this.drop(this.client);
  }

  private get client(): Client {
    if (this.link) return this.link.client;
    const settings = temporalConnection(this.address);
    const { proxy, ...direct } = settings;
    const connection = Connection.lazy({
      ...direct,
      address: proxy?.targetHost ?? direct.address,
      // Callers retry. The SDK's own retries would hide a DNS or TLS error behind the deadline.
      interceptors: [],
      channelArgs: {
        // Otherwise a new connection would inherit the socket of the one that it replaces.
        'grpc.use_local_subchannel_pool': 1,
        // gRPC reads only the lower-case proxy variables, and by other rules than the worker's connection follows.
        'grpc.enable_http_proxy': 0,
        ...tunnelArgs(settings),
      },
    });
    this.link = { client: new Client({ connection, namespace: this.namespace }), settings };
    return this.link.client;
  }

  private drop(client: Client): void {
    if (this.link?.client !== client) return;
    this.link = undefined;
    // Other calls may still be using it.
    setTimeout(() => void client.connection.close().catch(() => undefined), 2 * CALL_TIMEOUT_MS).unref();
  }

  /** A connect to a pod that has gone gets no answer for two minutes, so silence is met with a new connection. */
  private async call<T>(request: (client: Client) => Promise<T>, client = this.client): Promise<T> {
    try {
      const reply = await client.withDeadline(Date.now() + CALL_TIMEOUT_MS, () => request(client));
      this.answeredAt = performance.now();
      return reply;
    } catch (error) {
      if (isSilence(error)) this.drop(client);
      throw error;
    }
  }

  /** Undecoded, since another's workflow may have a memo that Gantry cannot read. */
  private async describe(workflowId: string, runId?: string): Promise<RawWorkflowExecutionInfo | undefined> {
    const request = { namespace: this.namespace, execution: { workflowId, runId } };
    try {
      const reply = await this.call(({ workflowService }) => workflowService.describeWorkflowExecution(request));
      return reply.workflowExecutionInfo ?? undefined;
    } catch (error) {
      if (failedWith(error, GRPC.notFound)) return undefined;
      throw error;
    }
  }

  /** Whether Gantry's own workflow runs under this id. */
  async isRunning(workflowId: string): Promise<boolean> {
    const workflow = await this.describe(workflowId);
    return workflow !== undefined && hasStatus(workflow, 'running') && isOwn(workflow);
  }

  async wasTerminated(workflowId: string, runId: string): Promise<boolean> {
    return hasStatus(await this.describe(workflowId, runId), 'terminated');
  }

  /** Frees an id that Gantry needs from any workflow that is not Gantry's. */
  async reclaim(workflowId: string, log: Logger): Promise<void> {
    const workflow = await this.describe(workflowId);
    if (!workflow || !hasStatus(workflow, 'running') || isOwn(workflow)) return;
    const [runId, type, taskQueue] = [String(workflow.execution?.runId), workflow.type?.name, workflow.taskQueue];
    log.warn({ workflowId, runId, type, taskQueue }, "replacing a workflow that holds Gantry's id and is not Gantry's");
    const reason = "This workflow id is Gantry's, so Gantry replaces the workflow with its own.";
    // By its run, or another worker's replacement could be the one that ends.
    await this.call((client) => client.workflow.getHandle(workflowId, runId).terminate(reason)).catch(unlessNotFound);
  }

  /** The identities of the workers that have lately asked for workflow tasks. */
  async pollers(): Promise<string[]> {
    const { namespace } = this;
    const reply = await this.call(({ workflowService }) =>
      workflowService.describeTaskQueue({ namespace, taskQueue: { name: TASK_QUEUE } }),
    );
    return reply.pollers.map(({ identity }) => identity ?? '');
  }

  /** Makes whatever is missing, so that an empty database needs nobody's help. */
  async register(): Promise<void> {
    const { namespace } = this;
    const operator = ({ connection }: Client): Connection['operatorService'] =>
      (connection as Connection).operatorService;
    try {
      await this.call(({ workflowService }) => workflowService.describeNamespace({ namespace }));
    } catch (error) {
      if (!failedWith(error, GRPC.notFound)) throw error;
      const workflowExecutionRetentionPeriod = { seconds: RETENTION_SECONDS as never };
      await this.call(({ workflowService }) =>
        workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod }),
      ).catch((raced: unknown) => {
        if (!failedWith(raced, GRPC.alreadyExists)) throw raced;
      });
    }
    try {
      const { customAttributes } = await this.call((client) => operator(client).listSearchAttributes({ namespace }));
      const wanted = Object.entries(SEARCH_ATTRIBUTES).map(([name, type]) => [name, INDEXED_TYPES[type]] as const);
      const clash = wanted.find(([name, type]) => Number(customAttributes[name] ?? type) !== type);
      if (clash) throw new Error(`the search attribute ${clash[0]} exists with another type`);
      const missing = wanted.filter(([name]) => !(name in customAttributes));
      if (missing.length > 0)
        await this.call((client) =>
          operator(client).addSearchAttributes({ namespace, searchAttributes: Object.fromEntries(missing) }),
        );
    } catch (error) {
      // Temporal Cloud keeps this to its own tools. If an attribute is missing there, starting a workflow says so.
      if (!failedWith(error, GRPC.permissionDenied, GRPC.unimplemented)) throw error;
    }
  }

  async startFleet(): Promise<void> {
    await this.call((client) =>
      client.workflow.start(FLEET_WORKFLOW, {
        workflowId: FLEET_WORKFLOW_ID,
        taskQueue: TASK_QUEUE,
        workflowIdConflictPolicy: 'USE_EXISTING',
        staticSummary: 'Plans the fleet and grants slots',
        staticDetails:
          'To list the nodes that need a person, filter workflows by `GantryStuck = true AND ExecutionStatus = "Running"`.',
      }),
    );
  }

  /** Wakes a node's workflow, and starts one if there is none. */
  async wakeOrStart(nodeName: string, shown: Shown, signal = WAKE_SIGNAL): Promise<void> {
    await this.call((client) =>
      client.workflow.signalWithStart(NODE_WORKFLOW, {
        workflowId: nodeWorkflowId(nodeName),
        taskQueue: TASK_QUEUE,
        args: [{ nodeName }],
        signal,
        signalArgs: [shown],
        // An attribute that the server does not know yet fails a start, which is retried; inside a workflow it would block.
        typedSearchAttributes: searchAttributes(nodeName, shown),
        staticSummary: `Update ${markdownCode(nodeName)}`,
        staticDetails: `To try again now, send the signal \`retry\`. For the timeline, run ${markdownCode(`gantry explain ${nodeName}`)}.`,
      }),
    );
  }

  /** False if the node has no open workflow. */
  async signal(nodeName: string, name: string, ...args: unknown[]): Promise<boolean> {
    try {
      await this.call((client) => client.workflow.getHandle(nodeWorkflowId(nodeName)).signal(name, ...args));
      return true;
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    }
  }

  async terminate(nodeName: string, reason: string): Promise<void> {
    await this.call((client) => client.workflow.getHandle(nodeWorkflowId(nodeName)).terminate(reason)).catch(
      unlessNotFound,
    );
  }

  /** Gantry's own, by node name. The index behind this trails the workflows by a moment. */
  async openNodeWorkflows(): Promise<Map<string, OpenWorkflow>> {
    const open = new Map<string, OpenWorkflow>();
    const query = `WorkflowType = "${NODE_WORKFLOW}" AND ExecutionStatus = "Running"`;
    const { client } = this;
    const listing = client.workflow.list({ query, pageSize: LIST_PAGE_SIZE })[Symbol.asyncIterator]();
    for (;;) {
      // Each page has its own deadline, or a large fleet could never be listed.
      const next = await this.call(() => listing.next(), client);
      if (next.done) return open;
      if (!isOwn(next.value.raw)) continue;
      const { workflowId, typedSearchAttributes } = next.value;
      const [phase, reason, node = ''] = ['GantryPhase', 'GantryReason', 'GantryNode'].map((name) =>
        typedSearchAttributes.get({ name, type: 'KEYWORD' }),
      );
      open.set(nodeWorkflowId(node) === workflowId ? node : workflowId.slice(nodeWorkflowId('').length), {
        phase,
        reason: reason === NO_REASON ? undefined : reason,
      });
    }
  }
}
