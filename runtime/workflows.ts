/** Starts, wakes and replaces Gantry's workflows. They hold nothing that Kubernetes does not, so none is ever replayed by other code. */
import type { RawWorkflowExecutionInfo } from '@temporalio/client';
import type { Logger } from 'pino';
import { markdownCode } from '../domain/lib/text.js';
import {
  FLEET_WORKFLOW,
  inputShowing,
  NO_REASON,
  NODE_WORKFLOW,
  REPORT_SIGNAL,
  searchAttributes,
  WAKE_SIGNAL,
  type FleetReport,
  type WorkflowDisplay,
} from '../domain/model/messages.js';
import { FLEET_WORKFLOW_ID, nodeWorkflowId, TASK_QUEUE_PREFIX } from '../domain/model/names.js';
import { needsPerson } from '../domain/model/reasons.js';
import { isInvalidArgument, unlessNotFound, type Temporal } from './temporal-client.js';

const LIST_PAGE_SIZE = 250;
const STATUS_RUNNING = 1;
const CLOSE_EVENT_ONLY = 2;
/** Temporal itself puts off a run by up to a second, when the one before it was short. */
const MAX_START_DELAY_SECONDS = 5;
/** Who terminates a workflow that is replaced. Anyone else who terminates one wants its node back. */
const REPLACER = 'gantry-replacement';

export interface OpenWorkflow {
  phase?: string;
  reason?: string;
  /** It is on the task queue of another build of Gantry. */
  outdated?: boolean;
}

/** Of the type that goes with its id, on the queue of some build of Gantry, and not put off until later. */
const isGantrys = ({ execution, type, taskQueue, startTime, executionTime }: RawWorkflowExecutionInfo): boolean =>
  type?.name === (execution?.workflowId === FLEET_WORKFLOW_ID ? FLEET_WORKFLOW : NODE_WORKFLOW) &&
  String(taskQueue).startsWith(TASK_QUEUE_PREFIX) &&
  Number(executionTime?.seconds ?? 0) - Number(startTime?.seconds) <= MAX_START_DELAY_SECONDS;

async function describeRunning(temporal: Temporal, workflowId: string): Promise<RawWorkflowExecutionInfo | undefined> {
  // Undecoded, since another's workflow may have a memo that Gantry cannot read.
  const request = { namespace: temporal.namespace, execution: { workflowId } };
  const reply = await temporal
    .call(({ workflowService }) => workflowService.describeWorkflowExecution(request))
    .catch(unlessNotFound);
  const workflow = reply?.workflowExecutionInfo ?? undefined;
  return Number(workflow?.status) === STATUS_RUNNING ? workflow : undefined;
}

/** The task queue of the build that runs the fleet workflow, if one does. */
export async function activeTaskQueue(temporal: Temporal): Promise<string | undefined> {
  const fleet = await describeRunning(temporal, FLEET_WORKFLOW_ID);
  return fleet && isGantrys(fleet) ? String(fleet.taskQueue) : undefined;
}

/** The workflows of the build that polls `taskQueue`. */
export class Workflows {
  constructor(
    private readonly temporal: Temporal,
    readonly taskQueue: string,
  ) {}

  /** When Temporal last answered, as `performance.now()`. */
  get answeredAt(): number {
    return this.temporal.answeredAt;
  }

  /** Shows the report in the fleet workflow, and starts that if there is none. */
  async report(report: FleetReport): Promise<void> {
    await this.temporal.call((client) =>
      client.workflow.signalWithStart(FLEET_WORKFLOW, {
        workflowId: FLEET_WORKFLOW_ID,
        taskQueue: this.taskQueue,
        signal: REPORT_SIGNAL,
        signalArgs: [report],
        staticSummary: 'Shows the state of the fleet',
        staticDetails:
          'To list the nodes that need a person, filter workflows by `GantryStuck = true AND ExecutionStatus = "Running"`.',
      }),
    );
  }

  /** Wakes a node's workflow, and starts one if there is none. */
  async wakeOrStart(nodeName: string, shown: WorkflowDisplay, signal = WAKE_SIGNAL): Promise<void> {
    const started = this.temporal.call((client) =>
      client.workflow.signalWithStart(NODE_WORKFLOW, {
        workflowId: nodeWorkflowId(nodeName),
        taskQueue: this.taskQueue,
        args: [needsPerson(shown.reason) ? inputShowing(nodeName, shown) : { nodeName }],
        signal,
        signalArgs: [shown],
        // An attribute that the server does not know yet fails a start, which is retried; inside a workflow it would block.
        typedSearchAttributes: searchAttributes(nodeName, shown),
        staticSummary: `Update ${markdownCode(nodeName)}`,
        staticDetails: `To try again now, send the signal \`retry\`. For the timeline, run ${markdownCode(`gantry explain ${nodeName}`)}.`,
      }),
    );
    await started.catch(async (error: unknown) => {
      // The fleet workflow can start on a new database before any worker has noticed that it is new.
      if (isInvalidArgument(error)) await this.temporal.register();
      throw error;
    });
  }

  async wakeIfOpen(nodeName: string, shown: WorkflowDisplay): Promise<void> {
    await this.temporal
      .call((client) => client.workflow.getHandle(nodeWorkflowId(nodeName)).signal(WAKE_SIGNAL, shown))
      .catch(unlessNotFound);
  }

  /** Frees an id from any workflow that this build would not run. Says whether this build's workflow runs under it. */
  async reclaim(workflowId: string, log: Logger): Promise<boolean> {
    const workflow = await describeRunning(this.temporal, workflowId);
    if (!workflow) return false;
    const { taskQueue, type, execution } = workflow;
    if (isGantrys(workflow) && taskQueue === this.taskQueue) return true;
    const whose = isGantrys(workflow) ? "another build's" : "not Gantry's";
    log[isGantrys(workflow) ? 'info' : 'warn'](
      { workflowId, type: type?.name, taskQueue },
      `replacing a workflow that is ${whose}`,
    );
    await this.terminate(workflowId, `This workflow is ${whose}, so Gantry replaces it.`, execution?.runId);
    return false;
  }

  /** Ends a workflow so that its successor carries the attempt on. */
  async terminate(workflowId: string, reason: string, runId?: string | null): Promise<void> {
    const { namespace } = this.temporal;
    const request = { namespace, workflowExecution: { workflowId, runId }, reason, identity: REPLACER };
    await this.temporal
      .call(({ workflowService }) => workflowService.terminateWorkflowExecution(request))
      .catch(unlessNotFound);
  }

  async wasTerminatedByPerson(workflowId: string, runId: string): Promise<boolean> {
    const { namespace } = this.temporal;
    const request = { namespace, execution: { workflowId, runId }, historyEventFilterType: CLOSE_EVENT_ONLY };
    const reply = await this.temporal
      .call(({ workflowService }) => workflowService.getWorkflowExecutionHistory(request))
      .catch(unlessNotFound);
    const terminated = reply?.history?.events?.at(-1)?.workflowExecutionTerminatedEventAttributes;
    return Boolean(terminated) && terminated?.identity !== REPLACER;
  }

  /** Those of any build of Gantry, by node name. The index behind this trails the workflows by a moment. */
  async openNodeWorkflows(): Promise<Map<string, OpenWorkflow>> {
    const open = new Map<string, OpenWorkflow>();
    const query = `WorkflowType = "${NODE_WORKFLOW}" AND ExecutionStatus = "Running"`;
    const { client } = this.temporal;
    const listing = client.workflow.list({ query, pageSize: LIST_PAGE_SIZE })[Symbol.asyncIterator]();
    for (;;) {
      // Each page has its own deadline, or a large fleet could never be listed.
      const next = await this.temporal.call(() => listing.next(), client);
      if (next.done) return open;
      const { workflowId, taskQueue, typedSearchAttributes, raw } = next.value;
      if (!isGantrys(raw)) continue;
      const [phase, reason, node = ''] = ['GantryPhase', 'GantryReason', 'GantryNode'].map((name) =>
        typedSearchAttributes.get({ name, type: 'KEYWORD' }),
      );
      open.set(nodeWorkflowId(node) === workflowId ? node : workflowId.slice(nodeWorkflowId('').length), {
        phase,
        reason: reason === NO_REASON ? undefined : reason,
        outdated: taskQueue !== this.taskQueue,
      });
    }
  }
}
