/** A client's connection to Temporal, and what Gantry needs to exist there. */
import {
  Client,
  Connection,
  isGrpcServiceError,
  WorkflowNotFoundError,
  type ConnectionOptions,
} from '@temporalio/client';
import { isDeepStrictEqual } from 'node:util';
import { SEARCH_ATTRIBUTES } from '../domain/model/messages.js';
import { configuredAddress, temporalConnection, type TemporalConnection } from './temporal-connection.js';

const CALL_TIMEOUT_MS = 5000;
const RETENTION_SECONDS = 30 * 24 * 3600;
const GRPC = {
  invalidArgument: 3,
  deadlineExceeded: 4,
  unavailable: 14,
  notFound: 5,
  alreadyExists: 6,
  permissionDenied: 7,
  unimplemented: 12,
};
const INDEXED_TYPES = { KEYWORD: 2, BOOL: 5 };

const failedWith = (error: unknown, ...codes: number[]): boolean =>
  (isGrpcServiceError(error) && codes.includes(error.code)) ||
  (error instanceof Error && failedWith(error.cause, ...codes));

/** How a server refuses a search attribute that it does not know, among other things. */
export const isInvalidArgument = (error: unknown): boolean => failedWith(error, GRPC.invalidArgument);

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

export function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError) && !failedWith(error, GRPC.notFound)) throw error;
}

export class Temporal {
  private link?: { client: Client; settings: TemporalConnection };
  /** As `performance.now()`. */
  answeredAt = -Infinity;

  constructor(
    readonly namespace: string,
    private readonly address = configuredAddress(),
  ) {}

  /** The next call connects afresh if the credentials on disk have changed. */
  reloadCredentials(): void {
    if (this.link && !isDeepStrictEqual(this.link.settings, temporalConnection(this.address))) this.drop(this.client);
  }

  get client(): Client {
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
  async call<T>(request: (client: Client) => Promise<T>, client = this.client): Promise<T> {
    try {
      const reply = await client.withDeadline(Date.now() + CALL_TIMEOUT_MS, () => request(client));
      this.answeredAt = performance.now();
      return reply;
    } catch (error) {
      if (failedWith(error, GRPC.unavailable, GRPC.deadlineExceeded)) this.drop(client);
      throw error;
    }
  }

  /** The identities of the workers that have lately asked for workflow tasks. */
  async pollers(taskQueue: string): Promise<string[]> {
    const { namespace } = this;
    const reply = await this.call(({ workflowService }) =>
      workflowService.describeTaskQueue({ namespace, taskQueue: { name: taskQueue } }),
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
}
