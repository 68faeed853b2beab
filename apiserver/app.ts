import express, { type ErrorRequestHandler, type Express, type Request, type Response } from 'express';
import type { NodeView } from '../domain/cluster.js';
import { MAX_REPORT_BYTES, ORDERS_PATH, REPORT_PATH } from '../domain/protocol.js';
import { parseReport } from '../domain/report.js';
import { errorMessage } from '../domain/text.js';
import type { Service } from '../runtime/process.js';
import { authenticate, bearerToken } from './authenticate.js';
import { awaitOrders, storeReport } from './mailbox.js';
import { Refusal } from './refusal.js';
import { Throttle } from './throttle.js';

type AgentResponse = Response<unknown, { node: NodeView }>;

function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const { type, status = 503 } = error as { type?: string; status?: number };
  if (type === 'entity.too.large') return new Refusal(413, `the body is over the limit of ${MAX_REPORT_BYTES} bytes`);
  if (type === 'entity.parse.failed') return new Refusal(400, 'body: not valid JSON');
  return new Refusal(status, errorMessage(error));
}

export function createApp(service: Service): Express {
  const { kube, log } = service;
  const throttle = new Throttle();
  const app = express().disable('x-powered-by').disable('etag');

  app.get('/healthz', (_request, response) => void response.send('ok\n'));
  app.get('/readyz', (_request, response) => {
    response.status(kube.cache.live ? 200 : 503).send(kube.cache.live ? 'ok\n' : 'not watching Kubernetes\n');
  });

  // Before any body is read.
  app.use('/v1', async (request: Request, response: AgentResponse, next) => {
    const token = bearerToken(request.headers.authorization);
    response.locals.node = await throttle.guard(request.ip ?? '', token, () => authenticate(kube, token));
    next();
  });

  const json = express.json({ limit: MAX_REPORT_BYTES, inflate: false, type: () => true });
  app.post(REPORT_PATH, json, async (request: Request, response: AgentResponse) => {
    const parsed = parseReport(request.body);
    if ('problem' in parsed) throw new Refusal(400, parsed.problem);
    await storeReport(service, response.locals.node, parsed.report);
    response.status(204).end();
  });

  app.get(ORDERS_PATH, async (request: Request, response: AgentResponse) => {
    const hungUp = new AbortController();
    response.on('close', () => hungUp.abort());
    if (!request.socket.destroyed)
      response.json(await awaitOrders(service, response.locals.node, request.query.seen, hungUp.signal));
  });

  app.use(() => {
    throw new Refusal(404, `no such route; this apiserver has POST ${REPORT_PATH} and GET ${ORDERS_PATH}`);
  });

  const answerRefusal: ErrorRequestHandler = (error: unknown, request, response, next) => {
    if (request.socket.destroyed) return;
    if (response.headersSent) return next(error);
    const { status, message, retryAfterSeconds } = asRefusal(error);
    const node = (response as AgentResponse).locals.node as NodeView | undefined;
    // Those who need no valid token to be refused must not be able to fill the log.
    log[node && status !== 429 ? 'warn' : 'debug']({ node: node?.name }, `refused with ${status}: ${message}`);
    if (retryAfterSeconds) response.set('retry-after', `${retryAfterSeconds}`);
    response.status(status).json({ error: message });
  };
  return app.use(answerRefusal);
}
