import express, { type ErrorRequestHandler, type Express, type Request, type Response } from 'express';
import { hash } from 'node:crypto';
import type { NodeView } from '../domain/model/cluster.js';
import { nodeOf } from '../domain/model/snapshot.js';
import { MAX_REPORT_BYTES, ORDERS_PATH, REPORT_PATH } from '../domain/protocol/index.js';
import { parseReport } from '../domain/protocol/report.js';
import { errorMessage } from '../domain/lib/text.js';
import type { Service } from '../runtime/process.js';
import { authenticate, bearerToken } from './authenticate.js';
import { RecentCallers, REVIEW_STANDS_MS } from './callers.js';
import { awaitOrders, storeReport } from './orders.js';
import { Refusal } from './refusal.js';
import { Throttle } from './throttle.js';

interface Caller {
  /** The node of the token's last review, if that was lately. */
  remembered?: NodeView;
  /** Set by `review`, which every route calls before it stores or reveals anything. */
  node: NodeView;
  review(): Promise<void>;
}

type AgentResponse = Response<unknown, Caller>;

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
  const callers = new RecentCallers();
  const app = express().disable('x-powered-by').disable('etag');

  app.get('/healthz', (_request, response) => void response.send('ok\n'));
  app.get('/readyz', (_request, response) => {
    response.status(kube.cache.live ? 200 : 503).send(kube.cache.live ? 'ok\n' : 'not watching Kubernetes\n');
  });

  app.use('/v1', async ({ headers, ip = '' }: Request, { locals }: AgentResponse, next) => {
    const token = bearerToken(headers.authorization);
    const digest = hash('sha256', token);
    locals.remembered = callers.recall(digest);
    await throttle.admit(ip, digest, callers.knows(digest));
    locals.review = async () => {
      const reviewed = callers.recall(digest, performance.now(), REVIEW_STANDS_MS);
      const node = reviewed && kube.cache.live ? nodeOf(kube.cache.cluster, { node: reviewed }) : undefined;
      if (node) return void (locals.node = node);
      locals.node = await throttle
        .review(ip, () => authenticate(kube, token))
        .catch((error: unknown) => {
          if (error instanceof Refusal && [401, 403].includes(error.status)) callers.forget(digest);
          throw error;
        });
      callers.remember(digest, locals.node);
    };
    next();
  });

  app.get(ORDERS_PATH, async ({ query: { seen }, socket }: Request, response: AgentResponse) => {
    const { locals } = response;
    const hungUp = new AbortController();
    response.on('close', () => hungUp.abort());
    if (socket.destroyed) return;
    // Orders that the caller has already are no secret from it, so an idle fleet's polls need no review.
    const orders = locals.remembered && (await awaitOrders(service, locals.remembered, seen, hungUp.signal));
    if (orders && orders.revision === seen) return void response.json(orders);
    await locals.review();
    response.json(await awaitOrders(service, locals.node, seen, hungUp.signal));
  });

  // Before any body is read.
  app.use('/v1', async (_request: Request, { locals }: AgentResponse, next) => {
    await locals.review();
    next();
  });

  const json = express.json({ limit: MAX_REPORT_BYTES, inflate: false, type: () => true });
  app.post(REPORT_PATH, json, async (request: Request, response: AgentResponse) => {
    const parsed = parseReport(request.body);
    if ('problem' in parsed) throw new Refusal(400, parsed.problem);
    await storeReport(service, response.locals.node, parsed.report);
    response.status(204).end();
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
