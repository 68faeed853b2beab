/** The operator's end of URL hooks. */
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { serve } from '../support/network.js';

export interface HookCall {
  hook: string;
  stage: string;
  node: string;
  pool: string;
  attempt: string;
  outcome?: string;
  at: number;
  authorization?: string;
}

export interface HookReply {
  status: number;
  body?: string;
  headers?: Record<string, string>;
}

export class HookServer {
  url = '';
  readonly calls: HookCall[] = [];
  /** Nothing means 200. */
  answer: (call: HookCall) => HookReply | undefined | Promise<HookReply | undefined> = () => undefined;

  async listen(signal: AbortSignal): Promise<void> {
    const server = createServer((request, response) => {
      const reply = async (): Promise<void> => {
        const { status, body, headers } = await this.receive(await json(request), request.headers.authorization);
        response.writeHead(status, headers).end(body);
      };
      // A worker may be killed in the middle of its request.
      reply().catch(() => response.destroy());
    });
    this.url = `http://127.0.0.1:${(await serve(server, signal)).port}`;
  }

  async receive(sent: unknown, authorization?: string): Promise<HookReply> {
    const call = { ...(sent as HookCall), at: Date.now(), authorization };
    this.calls.push(call);
    return (await this.answer(call)) ?? { status: 200 };
  }

  reset(): void {
    this.calls.length = 0;
    this.answer = () => undefined;
  }

  /** Values for one hook before the drain and one after the uncordon. */
  both(name: string, timeout = '60s'): Record<string, object[]> {
    const hook = { name, url: this.url, timeout };
    return { beforeDrain: [hook], afterUncordon: [hook] };
  }

  of(node: string, stage: string): HookCall[] {
    return this.calls.filter((call) => call.node === node && call.stage === stage);
  }

  /** The attempts whose last call was not a clean-up. */
  uncleaned(): HookCall[] {
    const last = new Map(this.calls.map((call) => [call.attempt, call]));
    return [...last.values()].filter(({ stage }) => stage !== 'afterUncordon');
  }
}
